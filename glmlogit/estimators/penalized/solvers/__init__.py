"""Solvers. Each takes an objective, a start and settings, and returns a PenalizedRun."""
