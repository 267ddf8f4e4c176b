"""The paper's method: Algorithm 1, then a plane for every two parts."""
