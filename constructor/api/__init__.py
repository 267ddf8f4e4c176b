"""The public functions and classes, each a thin shell. `constructor` itself exports them."""

from constructor._moved import forward

__getattr__ = forward("api")
