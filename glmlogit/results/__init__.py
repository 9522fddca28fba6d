"""What a fit returns: immutable facades, built up one job at a time, that only delegate."""
