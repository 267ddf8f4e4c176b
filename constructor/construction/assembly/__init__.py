"""Cells to layers, scaled to the delta condition of an activation."""
