"""Ridge, lasso and elastic net: one objective, its solvers, paths and cross-validation."""
