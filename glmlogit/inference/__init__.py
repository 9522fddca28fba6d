"""What can be said from a fit: covariance, tests, intervals, contrasts, margins, predictions."""
