"""What can go wrong in a fit: checks, influence, collinearity, and the words for separation."""
