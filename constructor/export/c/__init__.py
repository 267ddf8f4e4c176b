"""A model as C99: its source, its header and a self-test."""
