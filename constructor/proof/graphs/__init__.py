"""The proof for graphs that are no chain of dense layers: convolutions, branches, patches."""
