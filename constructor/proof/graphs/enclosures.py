"""Enclosures of tensors that hold their exact values, and all that a runtime can make of them.

Runtimes rearrange a run of linear operators: they fold a BatchNorm into a Conv, start a sum from
a residual, or move a factor past a product. Multiplied out, each such form adds up the same terms.
So a `Sum` keeps the size of the terms and the count of roundings until a non-linear operator needs
the value, and only then is charged for them. The first axis of every array runs over the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from constructor.proof.bounds.intervals import Arithmetic

_MOST_ROUNDINGS = 2**21  # Keeps n * u, in float32, well under 1.
_STEP = 3  # The roundings of an elementwise step: its own, a constant's, and a reciprocal's.


@dataclass(frozen=True, eq=False)
class Range:
    """Values from ``low`` to ``high``. NaN in a row says that nothing is known of it."""

    low: np.ndarray
    high: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.low.shape


@dataclass(frozen=True, eq=False)
class Sum:
    """Sums of terms that are, but for their rounding, within ``radius`` of ``middle``.

    size: a bound on the sum of the terms' absolute values.
    roundings: the most that any term can meet, in any arrangement.
    gain: for each row, a bound on ``size`` with each factor under 1 counted as 1. No partial
        result is larger, and nothing that was flushed to zero is magnified by more.
    """

    middle: np.ndarray
    radius: np.ndarray | None
    size: np.ndarray
    roundings: int
    gain: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.middle.shape


Enclosure = Range | Sum
Map = Callable[[np.ndarray], np.ndarray]


def around(values: np.ndarray, radius: float = 0.0) -> Sum:
    """All tensors that differ from ``values`` by at most ``radius`` in each entry."""
    middle, size = values.astype(np.float64), np.abs(values)
    gain = _gain(size).astype(np.float64) + radius
    size = size.astype(np.float64, copy=False)
    if not radius:
        return Sum(middle, None, size, 0, gain)
    return Sum(middle, np.full(values.shape, radius), size + radius, 0, gain)


def as_sum(x: Enclosure) -> Sum:
    """``x`` as the first term of a sum. A ReLU that is off stays exactly zero."""
    if isinstance(x, Sum):
        return x
    middle, size = x.low + x.high, np.maximum(x.high, -x.low)
    middle *= 0.5
    return Sum(middle, x.high - middle, size, 0, _gain(size))


def as_range(x: Enclosure, arithmetic: Arithmetic) -> Range:
    """The ends of ``x``, with all rounding charged. A row that could overflow becomes NaN."""
    if isinstance(x, Range):
        return x
    fits = (x.gain < arithmetic.huge / 4) & (x.roundings <= _MOST_ROUNDINGS)
    flushed = np.where(fits, 8 * arithmetic.tiny * (x.roundings + 1) * x.gain, np.nan)
    spread = x.size * arithmetic.gamma(min(x.roundings, _MOST_ROUNDINGS))
    spread += flushed.reshape(-1, *[1] * (spread.ndim - 1))
    if x.radius is not None:
        spread += x.radius
    return Range(x.middle - spread, np.add(x.middle, spread, out=spread))


def linear(x: Enclosure, signed: Map, absolute: Map, roundings: int, gain: float) -> Sum:
    """A linear map of ``x``. ``absolute`` is the same map with its weights' absolute values."""
    x = as_sum(x)
    radius = None if x.radius is None else absolute(x.radius)
    return Sum(signed(x.middle), radius, absolute(x.size), x.roundings + roundings, x.gain * gain)


def scaled(x: Enclosure, factor: np.ndarray | float, error: float = 0.0) -> Sum:
    """``x`` times a constant, which a runtime may change by the share ``error``."""
    size = np.abs(factor) * (1 + error)
    x = linear(x, lambda a: a * factor, lambda a: a * size, _STEP, float(np.max(size)) + 1)
    if error:
        return replace(x, radius=error * x.size + (0 if x.radius is None else x.radius))
    return x


def shifted(x: Enclosure, term: np.ndarray | float) -> Sum:
    """``x`` plus a constant."""
    x, size = as_sum(x), np.abs(term)
    middle = x.middle + term
    radius = None if x.radius is None else np.broadcast_to(x.radius, middle.shape)
    return Sum(middle, radius, x.size + size, x.roundings + 1, x.gain + np.max(size) + 1)


def added(x: Enclosure, y: Enclosure) -> Sum:
    """``x + y``. Either sum may start from the other, and so round the other's terms again."""
    x, y = as_sum(x), as_sum(y)
    middle, radii = x.middle + y.middle, [r for r in (x.radius, y.radius) if r is not None]
    radius = np.broadcast_to(sum(radii[1:], radii[0]), middle.shape) if radii else None
    return Sum(middle, radius, x.size + y.size, x.roundings + y.roundings + 1, x.gain + y.gain)


def multiplied(x: Enclosure, y: Enclosure, arithmetic: Arithmetic) -> Sum:
    """``x * y``, entry by entry."""
    x, y = as_sum(as_range(x, arithmetic)), as_sum(as_range(y, arithmetic))
    radius = np.abs(x.middle) * y.radius + y.size * x.radius
    return Sum(x.middle * y.middle, radius, x.size * y.size, _STEP, x.gain * y.gain)


def moved(x: Enclosure, move: Map) -> Enclosure:
    """``x`` with its entries rearranged within each row, or with zeros put between them."""
    if isinstance(x, Range):
        return Range(move(x.low), move(x.high))
    return linear(x, move, move, 0, 1.0)


def _gain(size: np.ndarray) -> np.ndarray:
    return np.asarray(size.reshape(len(size), -1).max(axis=1, initial=1.0))
