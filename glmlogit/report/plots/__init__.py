"""Figures on matplotlib. Each takes `ax=` and returns it, and none changes a global style."""
