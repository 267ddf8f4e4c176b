"""Parts with disjoint hulls, the planes between them, and the cells that those bound."""
