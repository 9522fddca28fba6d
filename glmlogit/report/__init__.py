"""What readers see: the summary, tables, figures and reports."""
