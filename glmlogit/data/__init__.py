"""From a frame to blocks: `reading` checks columns, `rows` selects, and `design` encodes."""
