"""From a formula and a frame to blocks: columns, schema, response and rows left out."""
