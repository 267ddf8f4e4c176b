"""The proof for integer networks: their graph, their rows and their radii."""
