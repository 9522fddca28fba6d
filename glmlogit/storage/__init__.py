"""A fitted model as a JSON file, and back."""
