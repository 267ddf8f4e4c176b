"""Intervals for a network's values on a box, tight enough to see a step one float wide.

Rounding and flushing to zero are monotone. So, in any order of summation, a sum is least at one
corner of the box of its inputs, and only the error at that corner counts. There is none if all
terms are small whole numbers, and a single rounding if a power of two times one input meets the
bias. Any other sum gets the usual bound. Arrays have a row for each node and a column for each box.
"""

from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np
from scipy import sparse

from constructor.model.activations import activate
from constructor.model.blocks import compress
from constructor.model.encoding import Encoding
from constructor.model.integer import LARGEST_SUM, IntegerDense, IntegerModel, Quantiser
from constructor.model.layers import Dense, Model
from constructor.proof.bounds.activations import activation_error
from constructor.proof.bounds.intervals import Arithmetic, enclose_input
from constructor.proof.bounds.scaling import is_foreign
from constructor.proof.integer.premises import check_integer_model, largest_sums
from constructor.proof.premises import check_model

_BLOCK_VALUES = 2**17


@dataclass(frozen=True, eq=False)
class Ends:
    """Values from ``low`` to ``high``, in the boxes that are ``sound``: free of overflow."""

    low: np.ndarray
    high: np.ndarray
    sound: np.ndarray


class Enclosure:
    """Bounds that hold a model's exact values, and those of every runtime of its type."""

    def __init__(self, model: Model) -> None:
        check_model(model)
        self.model, self.arithmetic = model, Arithmetic(model.dtype, tight=True)
        # What a sum of layer 1 may lose, if a runtime scales only after it.
        origin = np.zeros((1, model.columns), model.dtype)
        self.lost = enclose_input(model, origin, self.arithmetic)[0].underflow
        self.lost *= len(model.encoding.source)
        losses = [self.lost] + [0.0] * len(model.hidden)
        self.layers = list(map(_Layer, model.layers, repeat(self.arithmetic), losses))
        widest = max(len(model.encoding.source), *(len(layer.bias) for layer in model.layers))
        self.block = min(max(_BLOCK_VALUES // widest, 16), 2048)
        self.unscaled = np.ones(len(model.encoding.source), bool)
        if model.scaling is not None:
            same = (model.scaling.shift == 0) & (model.scaling.factor == 1)
            self.unscaled = same & (not is_foreign(model.scaling))

    def run(self, low: np.ndarray, high: np.ndarray, silent: Any = None) -> list[Ends]:
        """The inputs of layer 1 and the outputs of each layer, for features between two ends.

        ``silent`` marks the nodes of layer 2 that the caller knows to be 0.
        """
        values = [self.inputs(low, high)]
        for number in range(len(self.layers)):
            values.append(self.outputs(number, values[-1]))
            if number == 1 and silent is not None:
                values[-1].low[silent] = values[-1].high[silent] = 0
        return values

    def inputs(self, low: np.ndarray, high: np.ndarray) -> Ends:
        """What layer 1 gets. The ends must be numbers of the model's type."""
        sound = (np.isfinite(low) & np.isfinite(high)).all(axis=0)
        if self.model.scaling is None:
            return Ends(low, high, sound)
        plain, ends = replace(self.model, encoding=Encoding.plain(len(low))), []
        for corner in (low, high):
            box, fits = enclose_input(plain, corner.T.astype(plain.dtype), self.arithmetic)
            ends += [box.middle - box.radius, box.middle + box.radius]
            sound &= fits
        same = self.unscaled[:, None]
        return Ends(
            np.where(same, low, np.min(ends, 0)), np.where(same, high, np.max(ends, 0)), sound
        )

    def outputs(self, number: int, inputs: Ends) -> Ends:
        """The outputs of the layer ``number``, from 0."""
        layer = self.layers[number]
        low, size = layer.least(np.vstack([inputs.low, -inputs.high]), 1)
        high, other = layer.least(np.vstack([-inputs.high, inputs.low]), -1)
        low, high = self.activated(number, low, np.negative(high, out=high))
        return Ends(low, high, inputs.sound & (size + other < self.arithmetic.huge / 4))

    def activated(self, number: int, low: np.ndarray, high: np.ndarray) -> tuple[Any, Any]:
        """The ends of a layer's outputs, from those of its sums. All activations are increasing."""
        f = self.model.layers[number].activation
        low, high = activate(f, low), activate(f, high)
        if f is not None and f.name != "relu":
            unit = self.arithmetic.u + 4 * self.arithmetic.v
            low -= activation_error(f, low, unit) + self.arithmetic.tiny
            high += activation_error(f, high, unit) + self.arithmetic.tiny
        return low, high

    def steps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The ReLUs of layer 1 that `reaches_one` can judge, their features, and which rise."""
        first, width = self.layers[0], len(self.unscaled)
        known = self.unscaled[first.source % width]
        return first.single[known], first.source[known] % width, first.source[known] < width

    def reaches_one(self, x: np.ndarray) -> np.ndarray:
        """For each of the `steps`, whether it is at least 1 where its feature is ``x``."""
        first, (nodes, _, rising) = self.layers[0], self.steps()
        factor = first.factor[first.single.searchsorted(nodes), 0]
        least = _least_rounded(
            factor, np.where(rising, x, -x), first.bias[nodes, 0], self.arithmetic
        )
        return np.asarray(least >= 1)


class _IntegerEnclosure(Enclosure):
    """The same for an integer network. Its steps are monotone, and float64 holds its sums."""

    def __init__(self, model: IntegerModel) -> None:
        check_integer_model(model)
        wide = (Dense(x.weight.astype(float), x.bias.astype(float)) for x in model.layers)
        super().__init__(Model(model.encoding, None, tuple(wide)))
        self.model, self.quantiser = model, model.quantiser
        self.fits = max(largest_sums(model)) <= LARGEST_SUM

    def inputs(self, low: np.ndarray, high: np.ndarray) -> Ends:
        sound = (np.isfinite(low) & np.isfinite(high)).all(axis=0) & self.fits
        least, most = _coded(self.quantiser, low.T)[0], _coded(self.quantiser, high.T)[1]
        return Ends(least.T, most.T, sound)

    def activated(self, number: int, low: np.ndarray, high: np.ndarray) -> tuple[Any, Any]:
        layer = self.model.layers[number]
        return (
            (layer.outputs(low), layer.outputs(high))
            if isinstance(layer, IntegerDense)
            else (low, high)
        )

    def reaches_one(self, x: np.ndarray) -> np.ndarray:
        (nodes, features, rising), first = self.steps(), self.model.layers[0]
        least, most = _coded(Quantiser(*(a[features] for a in vars(self.quantiser).values())), x)
        sums = first.weight[nodes, features] * np.where(rising, least, most) + first.bias[nodes]
        return np.asarray(
            sums >= np.exp2(first.shift[nodes] if isinstance(first, IntegerDense) else 0)
        )


def _coded(quantiser: Quantiser, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the most that layer 1 gets, whether the product is rounded or is exact."""
    both = [quantiser.inputs(quantiser.codes(features.astype(t))) for t in (np.float32, float)]
    return np.min(both, axis=0).astype(float), np.max(both, axis=0).astype(float)


def enclosure_of(model: Model) -> Enclosure:
    """The bounds for the arithmetic of ``model``."""
    return _IntegerEnclosure(model) if isinstance(model, IntegerModel) else Enclosure(model)


class _Layer:
    """A layer as one matrix without negative entries, for the inputs and then their negatives."""

    def __init__(self, layer: Dense, arithmetic: Arithmetic, lost: float) -> None:
        weight = compress(layer.weight).astype(np.float64)
        join: Any = np.hstack if isinstance(weight, np.ndarray) else sparse.hstack
        matrix = join([weight * (weight > 0), -weight * (weight < 0)])
        entries = sparse.csr_array(matrix)
        entries.eliminate_zeros()
        self.arithmetic, self.bias = arithmetic, layer.bias.astype(np.float64)[:, None]
        count, first = np.diff(entries.indptr), np.append(entries.data, 0)[entries.indptr[:-1]]
        normal = (self.bias[:, 0] == 0) | (np.abs(self.bias[:, 0]) >= arithmetic.tiny)
        single = (count == 1) & (np.frexp(first)[0] == 0.5) & (first >= arithmetic.tiny) & normal
        single &= not lost
        self.single, self.rest = np.flatnonzero(single), np.flatnonzero(~single)
        self.source, self.factor = entries.indices[entries.indptr[self.single]], first[single, None]

        node = np.repeat(np.arange(len(count)), count)
        fractions = np.bincount(node, entries.data % 1 != 0, len(count))
        self.whole = ((fractions == 0) & (self.bias[:, 0] % 1 == 0) & (not lost))[self.rest, None]
        self.has_subnormals = bool((entries.data < arithmetic.tiny).any())
        self.matrix = (matrix if isinstance(matrix, np.ndarray) else entries)[self.rest]
        self.pattern = (self.matrix != 0).astype(np.float32)
        # Each input, product and partial sum may be flushed to zero, in the runtime and here.
        self.underflow = 8 * arithmetic.tiny * (entries.sum(axis=1) + count + 1)[self.rest, None]
        self.underflow += lost

    def least(self, corner: np.ndarray, sign: int) -> tuple[np.ndarray, np.ndarray]:
        """A lower bound on ``sign`` times the sums, and each box's largest sum of terms' sizes."""
        least, bias = np.empty((len(self.bias), corner.shape[1])), sign * self.bias
        size = np.zeros(corner.shape[1])
        if len(self.single):
            x, offset = corner[self.source], bias[self.single]
            least[self.single] = _least_rounded(self.factor, x, offset, self.arithmetic)
            size = (self.factor * np.abs(x)).max(axis=0) + np.abs(offset).max()
        if not len(self.rest):
            return least, size
        bias, sizes = bias[self.rest], np.abs(corner)
        total = self.matrix @ sizes + np.abs(bias)
        terms = self.pattern @ (corner != 0).astype(np.float32) + (bias != 0)
        error = self.arithmetic.gamma(terms) * total + self.underflow
        if self.has_subnormals:
            error += 2 * self.arithmetic.tiny * sizes.sum(axis=0)
        if self.whole.any():
            fractions = self.pattern @ (np.floor(corner) != corner).astype(np.float32)
            error[self.whole & (fractions == 0) & (total * self.arithmetic.u < 0.5)] = 0
        least[self.rest] = self.matrix @ corner + bias - error
        return least, np.maximum(size, total.max(axis=0))


def _least_rounded(factor: Any, x: np.ndarray, bias: Any, arithmetic: Arithmetic) -> np.ndarray:
    """A lower bound on ``factor * x + bias``, exact or as computed, for a power of two ``factor``.

    The product is exact unless it underflows. The sum is rounded once, to no less than the number
    of the runtime's type below it.
    """
    tiny = arithmetic.tiny
    product = factor * _flushed_down(x, tiny)
    product = np.where(x < 0, np.minimum(product, -2 * tiny), product * (product >= 2 * tiny))
    total = product + bias
    part = total - product
    too_high = (product - (total - part)) + (bias - part) < 0  # Knuth's two-sum.
    rounded = total.astype(arithmetic.runtime)
    over = (rounded > total) | (too_high & (rounded == total))
    np.nextafter(rounded, -np.inf, out=rounded, where=over)
    return _flushed_down(rounded.astype(np.float64), tiny)


def _flushed_down(values: np.ndarray, tiny: float) -> np.ndarray:
    """A bound under each value that holds whether or not subnormal numbers become 0."""
    return np.where(np.abs(values) < tiny, -tiny * (values < 0), values)
