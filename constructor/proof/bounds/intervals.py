"""Intervals that hold a network's exact values, and all that a runtime can make of them.

Arrays have a row for each node and a column for each data row. u is the runtime's rounding
unit, and v the unit of the type that the bounds themselves are worked out in.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from constructor.model.activations import Nonlinearity, activate
from constructor.model.blocks import compress
from constructor.model.layers import Dense, Model
from constructor.model.scaling import Scaling
from constructor.proof.bounds import scaling as foreign
from constructor.proof.bounds.activations import activation_error


@dataclass(frozen=True)
class Arithmetic:
    """The arithmetic to enclose: a runtime's type, or None for the real numbers alone.

    ``tight`` counts each sum's non-zero terms row by row, at about twice the cost.
    """

    runtime: np.dtype | None
    tight: bool = False
    work: type[np.floating] = np.float64

    @property
    def u(self) -> float:
        return 0.0 if self.runtime is None else float(np.finfo(self.runtime).eps) / 2

    @property
    def v(self) -> float:
        return float(np.finfo(self.work).eps) / 2

    @property
    def tiny(self) -> float:
        """Under this size a number may be flushed to zero."""
        return float(np.finfo(np.float64 if self.runtime is None else self.runtime).tiny)

    @property
    def huge(self) -> float:
        """Over this size a number overflows."""
        return float(np.finfo(np.float64 if self.runtime is None else self.runtime).max)

    def gamma(self, terms: Any) -> Any:
        """The error of a dot product with so many non-zero terms, as a share of sum |w||x|.

        The first part is the runtime's, for any order of summation (Higham's gamma_n). The
        second is our own: n v for the centre, under 1.4 (n + 4) v for the spread, and under
        10 v for going between ends and midpoints.
        """
        n = np.asarray(terms, dtype=self.work)
        return n * self.u / (1 - n * self.u) + (3 * n + 24) * self.v


@dataclass(frozen=True, eq=False)
class Box:
    """Values within ``radius`` of ``middle`` (None: exactly there), at most ``size`` in size.

    ``underflow`` is what each term of a sum over them may lose, if they are scaled only after it.
    """

    middle: np.ndarray
    radius: np.ndarray | None
    size: np.ndarray
    underflow: float = 0.0


@dataclass(frozen=True, eq=False)
class Sums:
    """A dense layer, with the parts of its error bound that are the same for every row."""

    arithmetic: Arithmetic
    weight: Any
    absolute: Any
    pattern: Any
    bias: np.ndarray
    underflow: np.ndarray
    has_subnormals: bool
    gamma: Any  # That of the layer's longest sum.
    activation: Nonlinearity | None


def prepare(layer: Dense, arithmetic: Arithmetic) -> Sums:
    """Work out once what `enclose_sums` needs of a layer."""
    weight = compress(layer.weight).astype(arithmetic.work)
    absolute, nonzero = abs(weight), weight != 0
    terms = nonzero.sum(axis=1)[:, None] + 1
    # Each input, product and partial sum may be flushed to zero, in the runtime and here.
    underflow = 8 * arithmetic.tiny * (absolute.sum(axis=1)[:, None] + terms)
    return Sums(
        arithmetic,
        weight,
        absolute,
        nonzero.astype(np.float32) if arithmetic.tight else None,
        layer.bias.astype(arithmetic.work)[:, None],
        underflow,
        bool((absolute >= arithmetic.tiny).sum() < nonzero.sum()),
        arithmetic.gamma(terms.max()),
        layer.activation,
    )


def enclose_logits(
    model: Model, layers: list[Sums], X: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lower and upper ends of the logits, and for which rows they hold.

    They do not hold for a row that is not valid, or where a value might overflow.
    """
    box, sound = enclose_input(model, X, layers[0].arithmetic)
    for layer in layers:
        centre, spread, fits = enclose_sums(layer, box)
        sound &= fits
        low, high = enclose_activation(layer, centre, spread)
        if layer is not layers[-1]:
            box = between(low, high, layer.activation)
    return low, high, sound


def enclose_input(model: Model, X: np.ndarray, arithmetic: Arithmetic) -> tuple[Box, np.ndarray]:
    """The inputs of the first layer, and which rows are valid and free of overflow."""
    features = model.encoding.apply(X)
    sound = model.encoding.valid(X)
    if features is not X:
        sound &= np.isfinite(features).all(axis=1)
    # Short rows are worth transposing in memory; BLAS takes long ones as they lie.
    values = features.T.astype(arithmetic.work, order="C" if features.shape[1] < 64 else "K")
    if model.scaling is None:
        return Box(values, None, np.abs(values)), sound
    if foreign.is_foreign(model.scaling):
        box, fits = _enclose_foreign_scaling(model, model.scaling, values, arithmetic)
    else:
        box, fits = _enclose_scaling(model.scaling, features, values, arithmetic)
    return box, sound & fits


def _enclose_foreign_scaling(
    model: Model, scaling: Scaling, values: np.ndarray, arithmetic: Arithmetic
) -> tuple[Box, np.ndarray]:
    runtime, roundings = arithmetic.runtime, foreign.roundings(scaling)
    change = foreign.narrowing(scaling, runtime)
    values, total, drift, largest = foreign.run_steps(scaling, values, change)
    flushed = 8 * arithmetic.tiny * foreign.gain(scaling, runtime)
    radius = arithmetic.gamma(roundings) * total + drift + roundings * flushed
    box = Box(values, radius, np.abs(values) + radius, flushed * scaling.fusable)
    return box, largest < foreign.headroom(model, runtime)


def _enclose_scaling(
    scaling: Scaling, features: np.ndarray, values: np.ndarray, arithmetic: Arithmetic
) -> tuple[Box, np.ndarray]:
    """Covers both (x - m) * s and x*s - m*s, into which some runtimes rewrite it."""
    shift = scaling.shift.astype(arithmetic.work)[:, None]
    factor = scaling.factor.astype(arithmetic.work)[:, None]
    offset, limit = np.abs(shift * factor), 0.99 * arithmetic.huge
    values -= shift
    fits = np.abs(values).max(axis=0) < limit
    values *= factor
    size = np.abs(values)
    fits &= (size < limit - 2 * offset).all(axis=0)
    fits &= ((factor == 0) | (np.abs(factor) >= arithmetic.tiny)).all()
    if not np.isin(np.frexp(scaling.factor)[0], (-0.5, 0, 0.5)).all():
        radius = 3 * arithmetic.u * (size + 2 * offset)
    elif arithmetic.tight and arithmetic.runtime is not None:
        # With powers of two both forms round once, and to the same number.
        radius = np.abs(scaling.apply(features).T - values)
    else:
        radius = arithmetic.u * size
    radius += 8 * arithmetic.v * size
    radius += 8 * arithmetic.tiny * (1 + np.abs(factor))
    size += radius
    return Box(values, radius, size), fits


def enclose_sums(layer: Sums, box: Box) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sums lie within ``spread`` of ``centre``, in the rows where nothing can overflow."""
    centre = layer.weight @ box.middle
    centre += layer.bias
    if layer.arithmetic.tight:
        terms = layer.pattern @ (box.size != 0).astype(np.float32) + (layer.bias != 0)
        total = layer.absolute @ box.size + np.abs(layer.bias)
        spread = layer.arithmetic.gamma(terms) * total + layer.underflow
        if box.radius is not None:
            spread += layer.absolute @ box.radius
        fits = total.max(axis=0) < layer.arithmetic.huge / 4
    else:
        slack = layer.gamma * box.size
        if box.radius is not None:
            slack += box.radius
        spread = layer.absolute @ slack
        spread += layer.gamma * np.abs(layer.bias) + layer.underflow
        fits = cannot_overflow(layer, spread)
    if layer.has_subnormals:
        spread += 2 * layer.arithmetic.tiny * box.size.sum(axis=0)
    if box.underflow:
        spread += box.underflow * len(box.size)
    return centre, spread, fits


def rounding_of_sums(layer: Sums, size: np.ndarray) -> np.ndarray:
    """The part of a spread that is rounding, for inputs of at most this ``size``."""
    error = layer.absolute @ (layer.gamma * size)
    error += layer.gamma * np.abs(layer.bias) + layer.underflow
    if layer.has_subnormals:
        error += 2 * layer.arithmetic.tiny * size.sum(axis=0)
    return np.asarray(error)


def cannot_overflow(layer: Sums, spread: np.ndarray) -> np.ndarray:
    """A spread that is not tight is at least gamma * sum |w||x|, so it bounds all partial sums."""
    limit = layer.gamma * (layer.arithmetic.huge / 4)
    if spread.max() < limit:
        return np.ones(spread.shape[1], bool)
    return np.asarray(spread.max(axis=0) < limit)


def enclose_activation(
    layer: Sums, centre: np.ndarray, spread: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper ends of the layer's outputs. Overwrites ``spread``."""
    low = activate(layer.activation, centre - spread)
    high = activate(layer.activation, np.add(centre, spread, out=spread))
    if layer.activation is not None and layer.activation.name != "relu":
        unit = layer.arithmetic.u + 4 * layer.arithmetic.v
        low -= activation_error(layer.activation, low, unit)
        high += activation_error(layer.activation, high, unit)
    return low, high


def between(low: np.ndarray, high: np.ndarray, activation: Nonlinearity | None) -> Box:
    """The box with these ends. A ReLU that is off stays exactly zero. Overwrites ``low``."""
    positive = activation is not None and activation.name == "relu"
    size = high if positive else np.maximum(high, -low)
    low += high
    low *= 0.5
    return Box(low, high - low, size)


def lead(own: np.ndarray, others: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each row, its class's entry in ``own`` less the largest other entry in ``others``."""
    rows = np.arange(len(y))
    rivals = others.copy()
    rivals[y, rows] = -np.inf
    return np.asarray(own[y, rows] - rivals.max(axis=0))


def needed_lead(model: Model, arithmetic: Arithmetic) -> float:
    """The lead that survives the last step. Softmax and Sigmoid can round a smaller one away."""
    if arithmetic.runtime is None:
        return 0.0
    return 128 * arithmetic.u if model.squashed else 4 * arithmetic.tiny
