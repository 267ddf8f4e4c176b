"""The exact claim in ball arithmetic, for the rows that floating-point bounds leave open.

Sums and products of floats are exact once the precision is high enough, so a piecewise linear
network is evaluated exactly. A tie is never proved, at any precision.
"""

from collections.abc import Iterator

import numpy as np
from flint import arb, arb_mat, ctx

from constructor.model.activations import Nonlinearity
from constructor.model.layers import Model
from constructor.model.scaling import OPERATIONS

_PRECISIONS = (256, 2048, 16384)  # Bits.


def right_in_real_arithmetic(model: Model, X: np.ndarray, y: np.ndarray) -> Iterator[bool]:
    """For each valid row, whether its class's logit is certainly the strictly largest."""
    layers = [
        (arb_mat(layer.weight.tolist()), layer.bias.tolist(), layer.activation)
        for layer in model.layers
    ]
    # A last sigmoid or tanh keeps the order of its inputs, however saturated it is.
    if (last := layers[-1][2]) is not None and last.name in ("sigmoid", "tanh"):
        layers[-1] = (*layers[-1][:2], None)
    for row, own in zip(X, y.tolist(), strict=True):
        for precision in _PRECISIONS:
            with ctx.workprec(precision):
                values = _scaled(model, row)
                for weight, bias, activation in layers:
                    sums = (weight * arb_mat(len(values), 1, values)).entries()
                    values = [_activate(activation, s + b) for s, b in zip(sums, bias, strict=True)]
                rivals = values[:own] + values[own + 1 :]
                # A comparison of balls is true only if it holds for all of their points.
                right = all(values[own] > rival for rival in rivals)
                if right or any(values[own] <= rival for rival in rivals):
                    break
        yield right


def _scaled(model: Model, row: np.ndarray) -> list[arb]:
    values = [arb(value) for value in model.encoding.apply(row[None])[0].tolist()]
    for name, constants in () if model.scaling is None else model.scaling.steps:
        values = list(map(OPERATIONS[name], values, constants.tolist()))
    return values


def _activate(activation: Nonlinearity | None, x: arb) -> arb:
    if activation is None:
        return x
    positive, negative = x.max(arb(0)), x.min(arb(0))
    alpha = arb(activation.alpha or 0)
    match activation.name:
        case "relu":
            return positive
        case "leaky_relu":
            return positive + negative * alpha
        case "elu":
            return positive + negative.expm1() * alpha
        case "tanh":
            return x.tanh()
        case "sigmoid":
            return 1 / (1 + (-x).exp())
        case "softplus":
            return positive + (-abs(x)).exp().log1p()
    raise ValueError(f"Unknown activation {activation.name!r}.")
