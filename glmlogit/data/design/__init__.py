"""Step 3: from those rows to a design matrix and a coded response."""
