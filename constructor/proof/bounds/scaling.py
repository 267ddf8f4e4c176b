"""Bounds on a scaling made elsewhere: any chain of subtractions, products and quotients.

A runtime may multiply the chain out, fold its constants, and divide by way of a reciprocal. Each
term is then rounded at most thrice a step, so the error is a share of the chain's result on sizes.
A `Scaling` that is ``fusable`` may also have its factors rounded to float32 and applied late.
"""

import numpy as np

from constructor.model.layers import Model
from constructor.model.scaling import OPERATIONS, Scaling

# A factor is rounded to float32, inverted there, and multiplied by the others: 3 of these 4 units.
_NARROWING = 4 * 2.0**-24


def is_foreign(scaling: Scaling | None) -> bool:
    """Whether ``scaling`` needs these bounds, and not those for ``(x - m) * s``."""
    return scaling is not None and (bool(scaling.written) or scaling.fusable)


def roundings(scaling: Scaling) -> int:
    """How often a term can be rounded on its way through the scaling."""
    return 3 * len(scaling.steps) + 1


def narrowing(scaling: Scaling, runtime: np.dtype | None) -> float:
    """The share by which a runtime may change each factor before it uses it."""
    if runtime != np.float64 or not scaling.fusable:
        return 0.0
    exact = all(np.isin(np.frexp(factor)[0], (0, 0.5)).all() for factor in _factors(scaling))
    return 0.0 if exact else _NARROWING


def gain(scaling: Scaling, runtime: np.dtype | None) -> float:
    """The most that any of the factors together enlarge a value.

    It is infinite if they could leave the normal numbers of the type that they are folded in.
    """
    sizes = np.array([np.where(factor == 0, 1, factor) for factor in _factors(scaling)], ndmin=2)
    up, down = np.maximum(sizes, 1).prod(axis=0), np.minimum(sizes, 1).prod(axis=0)
    kind = np.float64 if runtime is None else np.float32 if scaling.fusable else runtime
    least = 2 * float(np.finfo(kind).tiny)
    largest = float(up.max(initial=1))
    return largest if down.min(initial=1) >= least and largest <= 1 / least else np.inf


def headroom(model: Model, runtime: np.dtype | None) -> float:
    """A size for a feature with all shifts added, twice which nothing overflows in any order."""
    assert model.scaling is not None
    room = float(np.finfo(runtime or np.float64).max) / 8 / gain(model.scaling, runtime)
    if model.scaling.fusable:  # The first layer may sum what has not yet been scaled down.
        room /= max(1.0, float(np.abs(model.layers[0].weight).sum(axis=1, dtype=float).max()))
    return room


def run_steps(
    scaling: Scaling, values: np.ndarray, change: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Scale ``values``, which have a row for each feature.

    Also returns the result on sizes, how far a ``change`` of each factor by that share can move
    the result, and for each data row the size to compare with `headroom`.
    """
    total, drift = np.abs(values), np.zeros_like(values)
    largest = total.max(axis=0)
    for name, constants in scaling.steps:
        column = constants.astype(values.dtype)[:, None]
        values, size = OPERATIONS[name](values, column), np.abs(column)
        if name == "Sub":
            total, largest = total + size, largest + size.max()
            continue
        total = OPERATIONS[name](total, size)
        if change:
            drift = OPERATIONS[name](drift, size)
            drift += change * (np.abs(values) + drift)
    return values, total, drift, largest


def _factors(scaling: Scaling) -> list[np.ndarray]:
    """The size of what each product or quotient multiplies by. Never 0 unless it is exactly so."""
    sizes = ((name, np.abs(values, dtype=float)) for name, values in scaling.steps)
    return [1 / size if name == "Div" else size for name, size in sizes if name != "Sub"]
