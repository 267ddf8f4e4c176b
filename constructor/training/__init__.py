"""Gradient baselines and the comparison."""
