"""Cells that shut out only the later classes, with the votes that make up for it (Corollary 12)."""

import numpy as np

from constructor.construction.cells import Cells, class_order_votes
from constructor.construction.parts.parts import Parts

VALUES_A_BLOCK = 2**22  # Faces times rows at a time, which is 32 MB.
_SURELY_OUT = 1 + 1e-6  # A row right at u = 1 must not count as out by one machine's rounding.


def ordered_cells(
    points: np.ndarray,
    parts: Parts,
    normals: np.ndarray,
    offsets: np.ndarray,
    with_cells: np.ndarray,
    bounds: tuple[np.ndarray, ...],
    order: np.ndarray,
) -> Cells:
    """`Cells` in which the part ``with_cells[i]`` has the faces ``bounds[i]``."""
    owners = parts.owners[with_cells]
    overlap = 1
    sizes = np.bincount(owners, minlength=len(order))
    rank = np.argsort(order)
    row_rank = rank[parts.owners[parts.of_rows()]]
    for k in np.argsort(-sizes, kind="stable"):
        if sizes[k] <= overlap:
            break
        own = [bounds[cell] for cell in np.flatnonzero(owners == k)]
        earlier = np.flatnonzero(row_rank < rank[k])
        overlap = max(overlap, _most_cells_entered(points, earlier, normals, offsets, own))
    votes = class_order_votes(owners, order, overlap)
    return Cells(normals, offsets, bounds, owners, votes, int(order[-1]))


def _most_cells_entered(
    points: np.ndarray,
    rows: np.ndarray,
    normals: np.ndarray,
    offsets: np.ndarray,
    bounds: list[np.ndarray],
) -> int:
    """The most of the cells ``bounds`` that one of the rows is not out of."""
    faces, places = np.unique(np.concatenate(bounds), return_inverse=True)
    starts = np.cumsum([0, *map(len, bounds[:-1])])
    normals, offsets = normals[faces], offsets[faces, None]
    step = max(1, VALUES_A_BLOCK // max(len(places), points.shape[1]))
    most = 0
    for start in range(0, len(rows), step):
        beyond = normals @ points[rows[start : start + step]].T + offsets >= _SURELY_OUT
        out = np.logical_or.reduceat(beyond[places], starts, axis=0)
        most = max(most, len(bounds) - int(out.sum(axis=0).min()))
    return most
