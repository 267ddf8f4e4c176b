"""Linear bounds on a row's lead throughout a ball, in the manner of CROWN, with rounding.

Intervals forget that nodes move together, which costs little in a constructed network and most
of the radius in a trained one. Here each activation is held between two lines, and the lead is
carried back through them to the input, where it is linear. Rounding enters as bounded noise.
Large arrays are in Fortran order, in which a data row can be picked out quickly.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from constructor.model.activations import Nonlinearity, activate
from constructor.proof.bounds.activations import activation_error, steepest_slope
from constructor.proof.bounds.intervals import (
    Sums,
    between,
    cannot_overflow,
    enclose_activation,
    enclose_sums,
    rounding_of_sums,
)
from constructor.proof.bounds.neighbourhood import TINY, Rows, Setting
from constructor.proof.bounds.norms import Norms, lengths

_ROUNDED_UP = 1 + 2.0**-20  # More than float64 loses in a norm of 2^21 entries.
_PAIRS = 128  # The (class, row) pairs to carry back at once, in a wide network.


@dataclass(frozen=True, eq=False)
class _Relaxed:
    """A layer's outputs lie between two lines, whose offsets allow for all rounding.

    They run over what a step adds to the exact sums in layer 1, and over ``weight @ x`` later.
    """

    lower_slope: np.ndarray
    lower_offset: np.ndarray
    upper_slope: np.ndarray
    upper_offset: np.ndarray


@dataclass(frozen=True, eq=False)
class Centres:
    """Some ``rows``, and the centre and spread of each later layer's ``sums`` right at them."""

    rows: Rows
    sums: list[tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of(cls, setting: Setting, rows: Rows) -> "Centres":
        """What the bounds for every radius start from."""
        sums = [(rows.centre, rows.spread)]
        for layer, following in zip(setting.layers, setting.layers[1:], strict=False):
            ends = enclose_activation(layer, sums[-1][0], sums[-1][1].copy())
            sums.append(enclose_sums(following, between(*ends, layer.activation))[:2])
        centre, spread = map(np.asfortranarray, sums[0])
        return cls(replace(rows, centre=centre, spread=spread), sums[1:])

    def take(self, chosen: np.ndarray) -> "Centres":
        """Only the ``chosen`` rows."""
        sums = [(centre[:, chosen], spread[:, chosen]) for centre, spread in self.sums]
        return Centres(self.rows.take(chosen), sums)

    def strongest(self, asked: np.ndarray) -> np.ndarray:
        """Of the ``asked`` (class, row) pairs, that with each row's largest logit."""
        logits = self.sums[-1][0] if self.sums else self.rows.centre
        best = np.where(asked, logits, -np.inf).argmax(axis=0)
        return np.asarray(asked & (np.arange(len(asked))[:, None] == best))


class Lines:
    """Linear bounds for a ball of the given ``radius`` round each of some rows.

    ``wanted`` has two distances for each row. A reach that is not between them may be given as
    less, which saves time. One that is over the second stays over it.
    """

    def __init__(
        self,
        setting: Setting,
        norms: Norms,
        centres: Centres,
        radius: np.ndarray,
        wanted: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        self.setting, self.norms, self.centres = setting, norms, centres
        self.radius, self.wanted = radius, wanted
        self.relaxed, self.sound, self.floor, self.ends = _relax(setting, norms, centres, radius)

    def beaten_by_intervals(self) -> np.ndarray:
        """The (class, row) pairs that the intervals settle which the lines were drawn for."""
        (low, high), y = self.ends, self.centres.rows.y
        return np.asarray(
            self.sound & (low[y, np.arange(len(y))] - high > self.setting.needed_lead)
        )

    def reach(self, asked: np.ndarray) -> np.ndarray:
        """For the ``asked`` (class, row) pairs, the distance at which the bound on the lead ends.

        The class stays behind the row's own within that distance or the radius, whichever is
        less. Other pairs get 0.
        """
        asked, reach, each = asked & self.sound, np.zeros(asked.shape), np.arange(asked.shape[1])
        # A rival of every row at once needs no copy of the lines, so do that while most have one.
        while 3 * asked.any(axis=0).sum() > 2 * len(each):
            rival = asked.argmax(axis=0)
            found = self._carry_back(rival, slice(None))
            reach[rival, each] = np.where(asked[rival, each], found, reach[rival, each])
            asked[rival, each] = False
        rivals, rows = np.nonzero(asked)
        for first in range(0, len(rows), step := max(_PAIRS, len(each))):
            rival, row = rivals[first : first + step], rows[first : first + step]
            reach[rival, row] = self._carry_back(rival, row)
        return reach

    def reach_if_hopeful(self, asked: np.ndarray) -> np.ndarray:
        """`reach`, but a row's other pairs get 0 if its strongest rival is not beaten."""
        reach = self.reach(strongest := self.centres.strongest(asked))
        return reach + self.reach(asked & ~strongest & (reach.max(axis=0) > self.radius))

    def _carry_back(self, rival: np.ndarray, row: np.ndarray | slice) -> np.ndarray:
        setting, rows, pairs = self.setting, self.centres.rows, np.arange(len(rival))
        weights = np.zeros((len(pairs), setting.model.n_classes))
        weights[pairs, rows.y[row]], weights[pairs, rival] = 1.0, -1.0
        # Throughout, the lead is at least `least` plus `weights` times the current layer's values.
        least = -self.floor[row] - setting.needed_lead
        for layer, lines in zip(setting.layers[::-1], self.relaxed[::-1], strict=True):
            up = np.maximum(weights, 0)
            weights -= up
            least += np.vecdot(up, lines.lower_offset.T[row])
            least += np.vecdot(weights, lines.upper_offset.T[row])
            up *= lines.lower_slope.T[row]
            weights *= lines.upper_slope.T[row]
            weights += up
            if layer is not setting.layers[0]:
                weights = np.ascontiguousarray(weights @ layer.weight)
        gram = self.norms.gram
        if self.wanted is None or (outline := self.norms.outline) is None:
            return _reach(least, _steepest_fall(setting, gram, weights.T, rows.moves, row))
        hope, reach = (
            _reach(least, setting.dual_norm(squares) * _ROUNDED_UP)
            for squares in outline.squares(weights.T)
        )
        # The outline lets missing values move too, so with them a row may do better than its hope.
        hopeful = (least > 0) if rows.has_gaps else (hope > self.wanted[0][row])
        short = np.flatnonzero(hopeful & (reach <= self.wanted[1][row]))
        row = np.arange(len(self.radius))[row][short]
        fall = _steepest_fall(setting, gram, weights[short].T, rows.moves, row)
        reach[short] = _reach(least[short], fall)
        return reach


def _reach(least: np.ndarray, fall: np.ndarray) -> np.ndarray:
    usable = np.isfinite(least) & np.isfinite(fall) & (least > 0)
    return np.where(usable, np.nextafter(least / fall * (1 - 2.0**-40), 0), 0)


def _steepest_fall(
    setting: Setting,
    gram: np.ndarray | None,
    weights: np.ndarray,
    moves: np.ndarray,
    row: np.ndarray | slice,
) -> np.ndarray:
    """The most that a step of norm 1 changes ``weights`` times layer 1's exact sums."""
    if gram is None:
        powers = setting.powers(setting.directions.T @ weights)
        if setting.model.encoding.optional.any():
            powers *= moves[:, row]
        return setting.dual_norm(powers.sum(axis=0)) * _ROUNDED_UP
    # The quadratic form may cancel, so its rounding is bounded by that of its largest terms.
    sizes = np.sqrt(gram.diagonal()) + 2.0**-400
    rounding = (len(moves) + 2 * len(gram) + 8) * 2.0**-52 * np.square(sizes @ np.abs(weights))
    squares = np.einsum("ij,ij->j", weights, gram @ weights)
    return setting.dual_norm(squares + rounding) * _ROUNDED_UP


def _relax(
    setting: Setting, norms: Norms, centres: Centres, radius: np.ndarray
) -> tuple[list[_Relaxed], np.ndarray, np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Each layer's lines, the rows that they hold for, our own underflow, and the logits' ends."""
    first, rows = setting.layers[0], centres.rows
    # The backward pass adds up fewer terms than this, each rounded a few times.
    terms = 4 * (len(setting.stretch) + sum(len(layer.bias) for layer in setting.layers) + 8)
    ours = terms * first.arithmetic.v
    # Where all rows have the same radius, one column of products serves them all.
    radii = radius[:1] if (radius == radius[:1]).all() else radius
    noise = np.add(np.multiply(radii, rows.growth, order="F"), rows.spread, order="F")
    spread = np.add(np.multiply(radii, rows.reach, order="F"), noise, order="F")
    centre = rows.centre
    sound = rows.sound & (radius <= setting.cap) & cannot_overflow(first, spread)
    # A layer's inputs stray from their values at the row itself by at most `length`, in the
    # Euclidean norm, and so each exact sum by `distance`.
    length, distance = radius, radius
    relaxed, largest = [], 1 + radius * setting.unit
    for number, layer in enumerate(setting.layers):
        low, high = centre - spread, np.add(centre, spread, out=spread)
        if number:
            at_row = centres.sums[number - 1]
            stray = (at_row[1] + noise + distance) * _ROUNDED_UP
            low, high = np.fmax(low, at_row[0] - stray), np.fmin(high, at_row[0] + stray)
        origin = layer.bias if number else centre
        lines, bottom, top, error, sizes = _relax_layer(layer, low, high, origin, noise, ours)
        relaxed.append(_Relaxed(*map(np.asfortranarray, lines)))
        largest = largest + sizes
        if layer is setting.layers[-1]:
            break
        length = norms.spectral[number] * length + lengths(noise)
        length = (steepest_slope(layer.activation) * length + error) * _ROUNDED_UP
        following, box = setting.layers[number + 1], between(bottom, top, layer.activation)
        centre, spread, fits = enclose_sums(following, box)
        sound &= fits
        noise = rounding_of_sums(following, box.size)
        # A ReLU that is off throughout the ball passes on no part of the step.
        awake = (box.size != 0).astype(np.float64)
        distance = length * np.sqrt(norms.squares[number] @ awake + 2 * len(awake) * TINY)
    return relaxed, sound, terms * terms * TINY * largest, (bottom, top)


def _relax_layer(
    layer: Sums,
    low: np.ndarray,
    high: np.ndarray,
    origin: np.ndarray,
    noise: np.ndarray,
    ours: float,
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray, Any, np.ndarray]:
    """The fields of `_Relaxed`, for sums that are ``origin`` plus the variable, plus ``noise``.

    Then the ends of the outputs, the length of the activation's error, and the sum of all sizes.
    """
    f, below = layer.activation, -low
    extent = np.maximum(high, below)
    sizes = extent.sum(axis=0)
    extent *= ours
    extent += noise * (1 + ours / layer.gamma)
    least, most = origin - extent, np.add(origin, extent, out=extent)
    if f is not None and f.name == "relu":
        # Most of a radius's time goes here. These are the lines of `_lines`, in half the passes.
        zeros = np.zeros_like(low)  # NumPy's maximum is twice as quick with these as with a 0.
        bottom, top = np.maximum(low, zeros), np.maximum(high, zeros)
        tangent, chord, slack = (high > below).astype(np.float64), top - bottom, ours * top
        below += high
        chord /= np.maximum(below, TINY, out=below)
        least *= tangent
        least -= slack
        most -= high
        most *= chord
        most += top
        most += slack
        return [tangent, least, chord, most], bottom, top, 0.0, 2 * sizes
    (flat, under, steep, over), bottom, top = _lines(f, low, high)
    size = np.maximum(top, -bottom)
    error = activation_error(f, size, layer.arithmetic.u + 4 * layer.arithmetic.v)
    slack = error + ours * size
    lines = [flat, under - slack + flat * least, steep, over + slack + steep * most]
    return lines, bottom - error, top + error, lengths(error), sizes + size.sum(axis=0)


def _lines(
    activation: Nonlinearity | None, low: np.ndarray, high: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """The slope and offset of a line under f on [low, high] and of one over it; f at the ends."""
    bottom, top = activate(activation, low.copy()), activate(activation, high.copy())
    if activation is None:
        return [np.ones_like(low), np.zeros_like(low)] * 2, bottom, top
    # Any slope will do, as the offsets are worked out for the slope that is used.
    chord = np.maximum(top - bottom, 0) / np.maximum(high - low, TINY)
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
