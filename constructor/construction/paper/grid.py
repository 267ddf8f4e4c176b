"""The paper's network: a face for every two parts of different classes (Theorem 9)."""

import numpy as np

from constructor.construction.cells import Cells
from constructor.construction.parts.ordered import ordered_cells
from constructor.construction.parts.parts import class_order
from constructor.construction.parts.split import Separation


def grid(points: np.ndarray, separation: Separation, default: int | None = None) -> Cells:
    """Give each part a face of its own against each part of a later class (Corollary 12)."""
    parts = separation.parts
    order = class_order(parts.counts, default)
    rank = np.argsort(order)[parts.owners]
    entries = []
    for plane, (a, b, c, d) in enumerate(separation.spans.tolist()):
        flipped = rank[a] > rank[c]
        inner, outer = (range(c, d), range(a, b)) if flipped else (range(a, b), range(c, d))
        entries += [(part, other, plane, flipped) for part in inner for other in outer]
    inside, _, planes, flips = np.array(sorted(entries), np.int64).T
    with_cells, starts = np.unique(inside, return_index=True)
    bounds = tuple(np.split(np.arange(len(planes)), starts[1:]))
    normals, offsets = separation.faces(planes, flips)
    return ordered_cells(points, parts, normals, offsets, with_cells, bounds, order)
