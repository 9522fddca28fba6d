"""What a fit returns: immutable faces that only delegate."""
