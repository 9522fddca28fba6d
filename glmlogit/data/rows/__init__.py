"""Step 2: from checked columns to the rows that a fit uses."""
