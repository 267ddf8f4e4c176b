"""Layers and rows to a certificate. Imports no construction code."""
