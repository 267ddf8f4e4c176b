"""Activations, the delta condition, and layers as plain arrays."""
