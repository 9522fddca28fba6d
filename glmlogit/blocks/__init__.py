"""Blocks of rows, their matrix products, and the sources that hold them."""
