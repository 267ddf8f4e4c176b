"""What the assembly needs to know of an activation, for each one that the theorems cover."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from constructor.errors import InputError
from constructor.network.layers import ACTIVATIONS, Nonlinearity

COVERED = (
    "The theorems cover increasing functions with a left asymptote, semi-positive functions "
    "(0 up to 0, and positive after it) and leaky_relu."
)
_DIPS = "it dips below its left asymptote before it rises, so it is not increasing"
_NOT_COVERED = {
    **dict.fromkeys(("gelu", "silu", "swish", "mish", "hardswish"), _DIPS),
    **dict.fromkeys(("identity", "linear"), "it has no left asymptote"),
    **dict.fromkeys(("sin", "cos", "abs", "gaussian"), "it is not increasing"),
}


@dataclass(frozen=True)
class Activation:
    """A function f with the left asymptote ``floor``, seen as g = f - floor (Corollary 13).

    ``rise`` is g, and ``reach`` its inverse: where g passes a level. ``reach`` is None for a
    semi-positive function that is not increasing. ``top`` is the limit of g if it ``saturates``,
    and otherwise the highest level that ``reach`` can be asked for.
    """

    nonlinearity: Nonlinearity
    floor: float
    rise: Callable[[float], float]
    reach: Callable[[float], float] | None
    top: float = math.inf
    saturates: bool = False

    @property
    def name(self) -> str:
        """One of `ACTIVATIONS`, or the name of the user's function."""
        return self.nonlinearity.name


def _sigmoid(x: float) -> float:
    return (1 + math.tanh(x / 2)) / 2


def _logit(p: float) -> float:
    return math.log(p / (1 - p))


_RELU = Activation(Nonlinearity("relu"), 0.0, lambda x: max(x, 0.0), lambda level: level)
_BUILT_IN = {
    "relu": _RELU,
    "sigmoid": Activation(Nonlinearity("sigmoid"), 0.0, _sigmoid, _logit, 1.0, saturates=True),
    "tanh": Activation(
        Nonlinearity("tanh"),
        -1.0,
        lambda x: 1 + math.tanh(x),
        lambda level: _logit(level / 2) / 2,
        2.0,
        saturates=True,
    ),
    # It has no asymptote. It gets ReLU's weights, and network.leak deals with the difference.
    "leaky_relu": replace(_RELU, nonlinearity=Nonlinearity("leaky_relu")),
    "elu": Activation(
        Nonlinearity("elu", 1.0),
        -1.0,
        lambda x: x + 1 if x > 0 else math.exp(x),
        lambda level: level - 1 if level > 1 else math.log(level),
    ),
    "softplus": Activation(
        Nonlinearity("softplus"),
        0.0,
        lambda x: float(np.logaddexp(0, x)),
        lambda level: level + math.log(-math.expm1(-level)),
    ),
}


def resolve_activation(
    activation: str | Callable[[Any], Any], slope: float | None = None
) -> Activation:
    """The `Activation` for a name or a Python function, or an error that says why there is none."""
    if callable(activation):
        from constructor.network.own_activation import examine

        resolved = examine(activation)
    else:
        resolved = _by_name(activation)
    if slope is None:
        return resolved
    if resolved.name != "leaky_relu":
        raise InputError(f"--slope belongs to --activation leaky_relu, not to {resolved.name}.")
    if not isinstance(slope, Real) or not (0 < slope < 1 and 0 < np.float32(slope) < 1):
        raise InputError(f"The slope of leaky_relu must lie between 0 and 1, not at {slope!r}.")
    return with_slope(resolved, float(slope))


def with_slope(leaky_relu: Activation, slope: float) -> Activation:
    """Leaky ReLU with ``slope`` as ONNX stores it, which is in float32 for any type of model."""
    return replace(leaky_relu, nonlinearity=Nonlinearity("leaky_relu", float(np.float32(slope))))


def _by_name(name: object) -> Activation:
    key = str(name).lower().replace("-", "_")
    if key in _BUILT_IN:
        return _BUILT_IN[key]
    choices = f"Choose from {', '.join(ACTIVATIONS)}."
    if key in _NOT_COVERED:
        raise InputError(f"Cannot build with {name}: {_NOT_COVERED[key]}. {COVERED} {choices}")
    raise InputError(f"Unknown activation {name!r}. {choices}")
