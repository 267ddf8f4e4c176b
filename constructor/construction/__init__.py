"""Rows to a proved network: a folder for each method, and what they share."""
