"""Leaves out of the proof the ReLUs that are off for a whole group of nearby rows.

In a large table of few columns, a row is near only a few of the network's cells. The others are
exactly zero in every runtime, add nothing to any sum, and need not be bounded row by row.
"""

from dataclasses import replace

import numpy as np

from constructor.model.layers import Model
from constructor.proof.bounds.intervals import (
    Sums,
    between,
    enclose_activation,
    enclose_input,
    enclose_sums,
)

GROUP = 1024


def pays(model: Model, rows: int) -> bool:
    """Whether groups of rows are likely to leave most of the network off."""
    last = model.layers[-2].activation if model.hidden else None
    wide = sum(model.hidden) >= 512 and rows >= 16 * GROUP and len(model.encoding.source) <= 12
    return wide and last is not None and last.name == "relu"


def nearby_first(model: Model, X: np.ndarray) -> np.ndarray:
    """An order of the rows in which each `GROUP` lies close together. Any order would be sound."""
    points = np.ascontiguousarray(model.points(X).T)

    def halve(rows: np.ndarray) -> list[np.ndarray]:
        if len(rows) <= GROUP:
            return [rows]
        widest = points[:, rows[:: 1 + len(rows) // 256]].std(axis=1).argmax()
        middle = GROUP * max(1, len(rows) // GROUP // 2)
        rows = rows[np.argpartition(points[widest, rows], middle)]
        return halve(rows[:middle]) + halve(rows[middle:])

    return np.concatenate(halve(np.arange(len(X))))


def prune(model: Model, layers: list[Sums], X: np.ndarray) -> list[Sums]:
    """``layers`` without the nodes that cannot affect the logits of any row of ``X``."""
    rows, _ = enclose_input(model, X, layers[0].arithmetic)
    radius = 0 if rows.radius is None else rows.radius
    low = np.nextafter((rows.middle - radius).min(axis=1, keepdims=True), -np.inf)
    high = np.nextafter((rows.middle + radius).max(axis=1, keepdims=True), np.inf)
    box = replace(between(low, high, None), underflow=rows.underflow)
    awake = []
    for layer in layers[:-1]:
        centre, spread, fits = enclose_sums(layer, box)
        if not fits.all():  # A node that overflows spoils even the sums that give it no weight.
            return layers
        box = between(*enclose_activation(layer, centre, spread), layer.activation)
        awake.append(box.size[:, 0] != 0)
    kept, outputs = [], np.arange(model.n_classes)
    for layer, is_awake in zip(layers[:0:-1], awake[::-1], strict=True):
        needed = is_awake & (layer.absolute[outputs].sum(axis=0) != 0)
        needed[0] = True  # No layer may be empty.
        inputs = np.flatnonzero(needed)
        kept.append(_restrict(layer, outputs, inputs))
        outputs = inputs
    return [_restrict(layers[0], outputs, slice(None)), *kept[::-1]]


def _restrict(layer: Sums, outputs: np.ndarray, inputs: np.ndarray | slice) -> Sums:
    weight = layer.weight[outputs][:, inputs]
    bias, underflow = layer.bias[outputs], layer.underflow[outputs]
    return replace(layer, weight=weight, absolute=abs(weight), bias=bias, underflow=underflow)
