"""The ways to estimate a model. Each takes a dataset and returns a `Fit`."""
