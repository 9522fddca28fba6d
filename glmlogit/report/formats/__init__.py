"""A grid of cells as text, Markdown, HTML, LaTeX, Word or a spreadsheet. Nothing is computed."""
