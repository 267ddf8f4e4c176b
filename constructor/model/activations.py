"""The six activations, on arrays. All are increasing, so an interval's ends bound its image."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

ACTIVATIONS = ("relu", "sigmoid", "tanh", "leaky_relu", "elu", "softplus")


@dataclass(frozen=True)
class Nonlinearity:
    """One of `ACTIVATIONS`, or a Python ``function`` on arrays, which has no error bound.

    ``alpha`` is leaky_relu's slope or elu's factor, as the float32 value that ONNX stores.
    """

    name: str
    alpha: float | None = None
    function: Callable[[np.ndarray], np.ndarray] | None = None


def activate(activation: Nonlinearity | None, values: np.ndarray) -> np.ndarray:
    """The activation of ``values``, in their type. May overwrite them."""
    if activation is None:
        return values
    if activation.function is not None:
        return np.asarray(activation.function(values), dtype=values.dtype)
    alpha = values.dtype.type(activation.alpha or 0)
    match activation.name:
        case "relu":
            return np.maximum(values, 0, out=values)
        case "leaky_relu":
            return np.maximum(values, alpha * values, out=values)
        case "tanh":
            return np.tanh(values, out=values)
        case "sigmoid":
            return (1 + np.tanh(values / 2)) / 2
        case "elu":
            return np.maximum(values, 0) + alpha * np.expm1(np.clip(values, -80, 0))
        case "softplus":
            # Clipping spares slow subnormals, and moves the result by less than 2e-35.
            return np.maximum(values, 0) + np.log1p(np.exp(-np.minimum(np.abs(values), 80)))
    raise ValueError(f"Unknown activation {activation.name!r}.")
