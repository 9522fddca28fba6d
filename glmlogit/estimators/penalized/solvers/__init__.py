"""Solvers of the penalised objective. Each takes it, a start and controls, and gives an Ascent."""
