"""Linear bounds on a row's lead throughout a ball, in the manner of CROWN, with rounding.

Intervals forget that nodes move together, which costs little in a constructed network and most
of the radius in a trained one. Here each activation is held between two lines, and the lead is
carried back through them to the input, where it is linear. Rounding enters as bounded noise.
"""

from dataclasses import dataclass

import numpy as np

from constructor.model.activations import Nonlinearity, activate
from constructor.proof.bounds.activations import activation_error, steepest_slope
from constructor.proof.bounds.intervals import (
    Box,
    Sums,
    between,
    cannot_overflow,
    enclose_activation,
    enclose_sums,
)
from constructor.proof.bounds.neighbourhood import TINY, Rows, Setting

_ROUNDED_UP = 1 + 2.0**-20  # More than float64 loses in a norm of 2^21 entries.
_LARGEST_GRAM = 1024


@dataclass(frozen=True, eq=False)
class _Relaxed:
    """A layer's outputs lie between two lines in its sums, and these are off by ``noise``."""

    lower_slope: np.ndarray
    lower_offset: np.ndarray
    upper_slope: np.ndarray
    upper_offset: np.ndarray
    noise: np.ndarray


@dataclass(frozen=True, eq=False)
class Norms:
    """What linear bounds need of the weights.

    spectral: for each layer, how much it can lengthen a step. The first takes a step of norm 1.
    gram: the inner products of the first layer's directions, where they save work.
    """

    spectral: list[float]
    gram: np.ndarray | None


def measure_norms(setting: Setting) -> Norms:
    """Work out `Norms` once for all rows."""
    directions, model = setting.directions, setting.model
    later = [layer.weight.astype(np.float64) for layer in model.layers[1:-1]]
    first = _spectral_bound(directions) * setting.unit + 2 * directions.size * TINY
    longest = 1.0 if setting.euclidean else np.sqrt(np.count_nonzero(setting.stretch))
    narrow = 2 * len(directions) < directions.shape[1] and not model.encoding.optional.any()
    gram = directions @ directions.T if setting.euclidean and narrow else None
    return Norms([first * longest, *map(_spectral_bound, later), np.inf], gram)


def reach_of_lines(
    setting: Setting, norms: Norms, rows: Rows, radius: np.ndarray, asked: np.ndarray
) -> np.ndarray:
    """For the ``asked`` (class, row) pairs, the distance at which the bound on the lead runs out.

    The bound is made for the ball of ``radius``. So the class stays behind the row's own within
    that distance or the radius, whichever is less. Other pairs get 0.
    """
    relaxed, sound, floor = _relax(setting, norms.spectral, rows, radius)
    rival, row = np.nonzero(asked & sound)
    pairs = np.arange(len(row))
    weights = np.zeros((len(asked), len(row)))
    weights[rows.y[row], pairs], weights[rival, pairs] = 1.0, -1.0

    def times(left: np.ndarray, by_row: np.ndarray) -> np.ndarray:
        return np.asarray(np.einsum("ij,ij->j", left, by_row.take(row, axis=1)))

    # Throughout, the lead is at least `least` plus `weights` times the current layer's values.
    least = -floor[row]
    for layer, lines in zip(setting.layers[::-1], relaxed[::-1], strict=True):
        up, down = np.maximum(weights, 0), np.minimum(weights, 0)
        least += times(up, lines.lower_offset) + times(down, lines.upper_offset)
        up *= lines.lower_slope.take(row, axis=1)
        down *= lines.upper_slope.take(row, axis=1)
        weights = up + down
        least -= times(np.abs(weights), lines.noise)
        if layer is not setting.layers[0]:
            least += layer.bias[:, 0] @ weights
            weights = layer.weight.T @ weights
    least += times(weights, rows.centre) - setting.needed_lead
    fall = _steepest_fall(setting, norms.gram, weights, rows.moves, row)
    reach = np.zeros(asked.shape)
    usable = np.isfinite(least) & np.isfinite(fall) & (least > 0)
    reach[rival, row] = np.where(usable, np.nextafter(least / fall * (1 - 2.0**-40), 0), 0)
    return reach


def _steepest_fall(
    setting: Setting,
    gram: np.ndarray | None,
    weights: np.ndarray,
    moves: np.ndarray,
    row: np.ndarray,
) -> np.ndarray:
    """The most that a step of norm 1 changes ``weights`` times layer 1's exact sums."""
    if gram is None:
        powers = setting.powers(setting.directions.T @ weights)
        if setting.model.encoding.optional.any():
            powers *= moves[:, row]
        return setting.dual_norm(powers.sum(axis=0)) * _ROUNDED_UP
    # The quadratic form may cancel, so its rounding is bounded by that of its largest terms.
    lengths = np.sqrt(gram.diagonal()) + 2.0**-400
    rounding = (len(moves) + 2 * len(gram) + 8) * 2.0**-52 * np.square(lengths @ np.abs(weights))
    squares = np.einsum("ij,ij->j", weights, gram @ weights)
    return setting.dual_norm(squares + rounding) * _ROUNDED_UP


def _relax(
    setting: Setting, spectral: list[float], rows: Rows, radius: np.ndarray
) -> tuple[list[_Relaxed], np.ndarray, np.ndarray]:
    """Each layer's lines, the rows for which they hold, and a bound on our own underflow."""
    first = setting.layers[0]
    # The backward pass adds up fewer terms than this, each rounded a few times.
    terms = 4 * (len(setting.stretch) + sum(len(layer.bias) for layer in setting.layers) + 8)
    ours, unit = terms * first.arithmetic.v, first.arithmetic.u + 4 * first.arithmetic.v
    noise = rows.spread + radius * rows.growth
    centre, spread = rows.centre, noise + radius * rows.reach
    sound = rows.sound & (radius <= setting.cap) & cannot_overflow(first, spread)
    # `at_row` encloses the exact sums at the row itself. A layer's inputs stray from their values
    # there by at most `length`, in the Euclidean norm, and so each exact sum by `distance`.
    at_row, length, distance = (rows.centre, rows.spread.copy()), radius, radius
    relaxed, largest = [], 1 + radius * setting.unit
    for number, layer in enumerate(setting.layers):
        low, high = centre - spread, centre + spread
        if number:
            stray = (at_row[1] + noise + distance) * _ROUNDED_UP
            low, high = np.fmax(low, at_row[0] - stray), np.fmin(high, at_row[0] + stray)
        lines, bottom, top = _lines(layer.activation, low, high)
        size, extent = np.maximum(top, -bottom), np.maximum(high, -low)
        error = activation_error(layer.activation, size, unit)
        slack = error + ours * size
        sums_noise = noise + ours * (noise / layer.gamma + extent)
        relaxed.append(_Relaxed(lines[0], lines[1] - slack, lines[2], lines[3] + slack, sums_noise))
        largest = largest + (size + extent).sum(axis=0)
        if layer is setting.layers[-1]:
            break
        length = steepest_slope(layer.activation) * (spectral[number] * length + _length(noise))
        length = (length + _length(error)) * _ROUNDED_UP
        following = setting.layers[number + 1]
        box = between(bottom - error, top + error, layer.activation)
        centre, spread, fits = enclose_sums(following, box)
        sound &= fits
        noise = enclose_sums(following, Box(box.middle, None, box.size))[1]
        at_row = _next_sums(layer, following, *at_row)
        # A ReLU that is off throughout the ball passes on no part of the step.
        awake = (box.size != 0).astype(np.float64)
        distance = length * np.sqrt(following.absolute**2 @ awake + 2 * len(awake) * TINY)
    return relaxed, sound, terms * terms * TINY * largest


def _next_sums(
    layer: Sums, following: Sums, centre: np.ndarray, spread: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    box = between(*enclose_activation(layer, centre, spread), layer.activation)
    return enclose_sums(following, box)[:2]


def _lines(
    activation: Nonlinearity | None, low: np.ndarray, high: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """The slope and offset of a line under f on [low, high] and of one over it; f at the ends."""
    bottom, top = activate(activation, low.copy()), activate(activation, high.copy())
    if activation is None:
        return [np.ones_like(low), np.zeros_like(low)] * 2, bottom, top
    # Any slope will do, as the offsets are worked out for the slope that is used.
    chord = (top - bottom) / np.maximum(high - low, TINY)
    at_low, at_high = bottom - chord * low, top - chord * high
    under, over = np.minimum(at_low, at_high), np.maximum(at_low, at_high)
    if activation.name in ("relu", "leaky_relu"):
        leak = activation.alpha if activation.name == "leaky_relu" else 0.0
        tangent = np.where(high > -low, 1.0, leak or 0.0)
        return [tangent, np.zeros_like(low), chord, over], bottom, top
    for point in _points_with_slope(activation, chord):
        point = np.clip(point, low, high)
        offset = activate(activation, point.copy()) - chord * point
        under, over = np.minimum(under, offset), np.maximum(over, offset)
    # At the rounded points the slope is off by far less than 2^-30.
    miss = 2.0**-30 * (high - low)
    return [chord, under - miss, chord, over + miss], bottom, top


def _points_with_slope(activation: Nonlinearity, slope: np.ndarray) -> list[np.ndarray]:
    """Where f has this slope or a kink: all the places where f(z) - slope * z can turn."""
    slope = np.maximum(slope, 0)
    if activation.name == "softplus":
        return [np.log(slope) - np.log1p(-np.minimum(slope, 1))]
    if activation.name == "elu":
        return [np.zeros_like(slope), np.log(slope) - np.log(activation.alpha or TINY)]
    width = 2 if activation.name == "sigmoid" else 1  # The sigmoid is a tanh, twice as wide.
    point = width * np.arccosh(np.maximum(1 / (width * np.sqrt(slope)), 1))
    return [point, -point]


def _length(columns: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(np.square(columns).sum(axis=0) + 2 * len(columns) * TINY))


def _spectral_bound(matrix: np.ndarray) -> float:
    """An upper bound on the largest singular value, which needs no eigensolver.

    It is at most the Frobenius norm, and its square is the largest of the Gram matrix. Each of
    the four products loses under 2^-21 of it, as the matrix has norm 1 and at most 1024 rows.
    """
    matrix = matrix if len(matrix) <= matrix.shape[1] else matrix.T
    bound = 1.0
    for squarings in range(5 if len(matrix) <= _LARGEST_GRAM else 1):
        if squarings:
            matrix = matrix @ matrix.T
        norm = float(_length(_length(matrix)[:, None])[0])
        bound, matrix = bound * norm ** (0.5**squarings), matrix / norm
    return bound * (1 + 2.0**-16)
