"""Maximising a likelihood over blocks: coordinates, Newton's method, separation, penalties."""
