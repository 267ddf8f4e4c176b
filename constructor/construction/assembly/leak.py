"""Makes ReLU's weights work for leaky ReLU, f(t) = a*t + (1 - a) * relu(t).

No scaling helps, since the leak grows with the gap (Theorem 11). Either the slope a is so small
that the leak does no harm, or further nodes cancel it.
"""

import math
from typing import Literal

import numpy as np

from constructor.model.layers import Dense

Cancel = Literal["none", "groups", "nodes"]

_LEAST_EXPONENT = -100


def harmless_slope(first: Dense, second: Dense, points: np.ndarray, leak: float) -> float:
    """A power of two at which no node of the layer ``second`` moves by more than ``leak``.

    It holds in a box twice as wide as the one round ``points``, and so for unseen rows too.
    """
    low, high = points.min(axis=0).astype(float), points.max(axis=0).astype(float)
    extent = np.abs(first.weight @ (low / 2 + high / 2) + first.bias)
    extent += np.abs(first.weight) @ (high - low)
    swing = float((np.abs(second.weight) @ extent).max(initial=1.0))
    # Layer 1's leak shifts a node by up to a * swing, and its own leak by as much again.
    exponent = math.log2(leak / 2) - math.log2(swing) if 0 < swing < math.inf else _LEAST_EXPONENT
    return 2.0 ** min(max(math.floor(exponent), _LEAST_EXPONENT), -2)


def cancel_leak(layer: Dense, reader: Dense, slope: float, how: Cancel) -> tuple[Dense, Dense]:
    """Add nodes to ``layer``, so that the next layer, ``reader``, gets what ReLU would give it.

    With "groups", whichever way takes fewer nodes is used. "nodes" rounds less.
    """
    groups = np.flatnonzero(reader.weight.any(axis=1))
    if how == "groups" and 2 * len(groups) < len(layer.bias):
        # The leak into a group is a * s, for its linear sum s, and f(s) - f(-s) = (1 + a) * s.
        weight, bias = reader.weight[groups] @ layer.weight, reader.weight[groups] @ layer.bias
        weight, bias = np.vstack([weight, -weight]), np.concatenate([bias, -bias])
        pair = np.zeros((len(reader.bias), len(groups)))
        pair[groups, np.arange(len(groups))] = slope / (1 + slope)
        reading = np.hstack([reader.weight, -pair, pair]) / (1 - slope)
    else:
        # f(t) + a * f(-t) = (1 - a^2) * relu(t).
        weight, bias = -layer.weight, -layer.bias
        reading = np.hstack([reader.weight, slope * reader.weight]) / (1 - slope**2)
    wider = Dense(np.vstack([layer.weight, weight]), np.concatenate([layer.bias, bias]))
    return wider, Dense(reading, reader.bias)
