"""A dense classifier as plain arrays: what construction makes, and what the proof reads."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from constructor.data.encoding import Encoding
from constructor.data.scaling import Scaling

ACTIVATIONS = ("relu", "sigmoid", "tanh", "leaky_relu", "elu", "softplus")


@dataclass(frozen=True)
class Nonlinearity:
    """One of `ACTIVATIONS`, or a Python ``function`` on arrays, which has no error bound.

    ``alpha`` is leaky_relu's slope or elu's factor, as the float32 value that ONNX stores.
    """

    name: str
    alpha: float | None = None
    function: Callable[[np.ndarray], np.ndarray] | None = None


@dataclass(frozen=True, eq=False)
class Dense:
    """``activation(x @ weight.T + bias)``, with ``weight`` of shape (outputs, inputs)."""

    weight: np.ndarray
    bias: np.ndarray
    activation: Nonlinearity | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """Rows to logits: the encoding, the scaling if there is one, then the layers."""

    encoding: Encoding
    scaling: Scaling | None
    layers: tuple[Dense, ...]

    @property
    def dtype(self) -> np.dtype:
        """The type of the input and of every weight."""
        return self.layers[0].weight.dtype

    @property
    def hidden(self) -> tuple[int, ...]:
        """The sizes of the hidden layers."""
        return tuple(len(layer.bias) for layer in self.layers[:-1])
