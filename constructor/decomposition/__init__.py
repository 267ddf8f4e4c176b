"""Labelled rows to parts and their faces."""
