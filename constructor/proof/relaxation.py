"""Linear bounds on a row's lead throughout a ball, in the manner of CROWN, with rounding.

Intervals forget that nodes move together, which costs little in a constructed network and most
of the radius in a trained one. Here each activation is held between two lines, and the lead is
carried back through them to the input, where it is linear. Rounding enters as bounded noise.
"""

from dataclasses import dataclass

import numpy as np

from constructor.network.layers import Nonlinearity
from constructor.proof.activations import activate, activation_error, steepest_slope
from constructor.proof.intervals import (
    Box,
    Sums,
    between,
    cannot_overflow,
    enclose_activation,
    enclose_sums,
)
from constructor.proof.neighbourhood import TINY, Rows, Setting

_CURVATURE = {"sigmoid": 0.0963, "tanh": 0.77, "softplus": 0.25, "elu": 1.0}  # Bounds on |f''|.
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


def spectral_bounds(setting: Setting) -> list[float]:
    """For each layer, how much it can lengthen a step. The first takes a step of norm 1."""
    later = [layer.weight.astype(np.float64) for layer in setting.model.layers[1:-1]]
    first = _spectral_bound(setting.directions) + len(setting.stretch) * TINY / setting.unit
    longest = 1.0 if setting.euclidean else np.sqrt(np.count_nonzero(setting.stretch))
    return [first * setting.unit * longest, *map(_spectral_bound, later), np.inf]


def beaten_by_lines(
    setting: Setting, spectral: list[float], rows: Rows, radius: np.ndarray, asked: np.ndarray
) -> np.ndarray:
    """Which of the ``asked`` (class, row) pairs stay behind the row's own class in its ball."""
    relaxed, sound, floor = _relax(setting, spectral, rows, radius)
    rival, row = np.nonzero(asked & sound)
    pairs = np.arange(len(row))
    weights = np.zeros((len(asked), len(row)))
    weights[rows.y[row], pairs], weights[rival, pairs] = 1.0, -1.0
    # Throughout, the lead is at least `least` plus `weights` times the current layer's values.
    least = -floor[row]
    for layer, lines in zip(setting.layers[::-1], relaxed[::-1], strict=True):
        rising = weights > 0
        offsets = np.where(rising, lines.lower_offset[:, row], lines.upper_offset[:, row])
        least += (weights * offsets).sum(axis=0)
        weights *= np.where(rising, lines.lower_slope[:, row], lines.upper_slope[:, row])
        least -= (np.abs(weights) * lines.noise[:, row]).sum(axis=0)
        if layer is not setting.layers[0]:
            least += (weights * layer.bias).sum(axis=0)
            weights = layer.weight.T @ weights
    least += (weights * rows.centre[:, row]).sum(axis=0)
    powers = setting.powers(setting.directions.T @ weights)
    if setting.model.encoding.optional.any():
        powers *= rows.moves[:, row]
    least -= radius[row] * setting.dual_norm(powers.sum(axis=0))
    beaten = np.zeros_like(asked)
    beaten[rival, row] = np.isfinite(least) & (least > setting.needed_lead)
    return beaten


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
    # A function strays from its chord by at most max |f''| * width^2 / 8.
    bulge = _CURVATURE[activation.name] * np.square(high - low) * (_ROUNDED_UP / 8)
    has_kink = activation.name == "elu" and activation.alpha != 1
    flat = ~(2 * bulge < top - bottom) | has_kink
    slope = np.where(flat, 0.0, chord)
    lines = [slope, np.where(flat, bottom, under - bulge), slope, np.where(flat, top, over + bulge)]
    return lines, bottom, top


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
