"""The mathematics of each model, for one block of rows."""
