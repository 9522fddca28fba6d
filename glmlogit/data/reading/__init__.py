"""Step 1: from a frame of any library to checked columns."""
