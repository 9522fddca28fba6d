"""What is estimated: coefficients, contrasts, margins and predictions, each as `Quantities`."""
