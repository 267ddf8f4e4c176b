"""Nearest neighbours among many rows."""

import numpy as np
from scipy.spatial import KDTree

from constructor.support.parallel import checkpoint
from constructor.support.progress import report
from constructor.support.subspace import leading_axes

_TREE_WIDTH = 12  # Beyond this many features a tree is slower than matrix products.
_LEADING = 48
_BLOCK = 2048


def nearest_other_rows(points: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """For each probe, a row other than itself that is nearest, but for rounding."""
    centre = points[probes].mean(axis=0, dtype=float).astype(points.dtype)
    unit = max(np.abs(points[probes] - centre).max(), np.finfo(points.dtype).tiny)
    targets = np.column_stack(
        [(points[probes] - centre) / unit * -2, np.ones(len(probes), points.dtype)]
    )
    best, nearest = np.full(len(probes), np.inf), probes.copy()
    each = np.arange(len(probes))
    size = max(256, 2**18 // len(probes))
    for first in range(0, len(points), size):
        block = (points[first : first + size] - centre) / unit
        with np.errstate(over="ignore", invalid="ignore"):
            table = targets @ np.column_stack([block, np.einsum("ij,ij->i", block, block)]).T
        here = (probes >= first) & (probes < first + size)
        table[here, probes[here] - first] = np.inf
        closest = table.argmin(axis=1)
        better = table[each, closest] < best
        best[better], nearest[better] = table[each, closest][better], first + closest[better]
    return nearest


def rival_distances(points: np.ndarray, y: np.ndarray, limit: float) -> np.ndarray:
    """Each row's distance to the nearest row of another class; infinity if it is over ``limit``."""
    distances = np.full(len(y), np.inf)
    classes = np.unique(y)
    if points.shape[1] <= _TREE_WIDTH and len(classes) <= 64:
        for done, owner in enumerate(classes):
            report("Measuring distances between classes", done, len(classes))
            own = y == owner
            tree = KDTree(points[~own], balanced_tree=False)
            distances[own] = tree.query(points[own], distance_upper_bound=limit * (1 + 1e-9))[0]
    else:
        _scan_pairs(points, y, limit, distances)
    distances[distances > limit] = np.inf
    return distances


def _scan_pairs(points: np.ndarray, y: np.ndarray, limit: float, distances: np.ndarray) -> None:
    """Rule most pairs out in the leading axes, where no distance is longer. Measure the rest."""
    axes = leading_axes(points, _LEADING, np.random.default_rng(0)).astype(float)
    axes /= np.linalg.norm(axes, 2)
    order = np.argsort(y, kind="stable")
    blocks = np.array_split(order, 1 + len(y) // _BLOCK)
    centre = points[blocks[0]].mean(axis=0, dtype=float)
    outlines = [(points[rows] - centre) @ axes for rows in blocks]
    # Shrinking the squares a little covers the rounding of the products.
    squares = [np.square(outline).sum(axis=1) * (1 - 1e-12) for outline in outlines]
    for i, rows in enumerate(blocks):
        checkpoint()
        report("Measuring distances between classes", i, len(blocks))
        left = np.column_stack([-2 * outlines[i], squares[i], np.ones(len(rows))])
        for j in range(i, len(blocks)):
            if y[rows[0]] == y[blocks[j][-1]]:
                continue
            right = np.column_stack([outlines[j], np.ones(len(blocks[j])), squares[j]])
            near = np.flatnonzero(left @ right.T <= limit * limit * (1 + 1e-9))
            first, second = rows[near // len(right)], blocks[j][near % len(right)]
            rivals = y[first] != y[second]
            first, second = first[rivals], second[rivals]
            for start in range(0, len(first), _BLOCK):
                a, b = first[start : start + _BLOCK], second[start : start + _BLOCK]
                exact = np.linalg.norm(points[a].astype(float) - points[b], axis=1)
                np.minimum.at(distances, a, exact)
                np.minimum.at(distances, b, exact)
