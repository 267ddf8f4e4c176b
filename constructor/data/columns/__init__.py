"""What kind of column each one is, and its cells as the numbers that a model takes."""

from constructor._moved import forward

__getattr__ = forward("data.columns")
