"""Multiple imputation that agrees with the analysis model."""
