"""Integrating a likelihood over random effects."""
