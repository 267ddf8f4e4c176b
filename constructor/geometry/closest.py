"""The closest two rows of different sets, by a full search at the speed of a matrix product."""

import math

import numpy as np

from constructor import progress
from constructor.geometry.sets import Sets, length
from constructor.parallel import checkpoint, run_tasks

Closest = tuple[float, int, int]

_BLOCK = 2048
_TREE_COLUMNS = 8
_MOST_SUSPECTS = 4096


def closest_rows(points: np.ndarray, y: np.ndarray, jobs: int | None = None) -> Closest:
    """The least distance between rows with different ``y``, and two rows that have it."""
    tasks = []
    groups = [np.arange(len(y))]
    # Halving the classes again and again meets each pair of them once, in few and large searches.
    while groups:
        rows = groups.pop()
        classes = np.unique(y[rows])
        if len(classes) > 1:
            early = y[rows] < classes[len(classes) // 2]
            groups += [rows[early], rows[~early]]
            pieces = 1 if points.shape[1] <= _TREE_COLUMNS else math.ceil(early.sum() / _BLOCK / 2)
            tasks += [(piece, groups[-1]) for piece in np.array_split(groups[-2], pieces)]
    found = []
    for done, closest in enumerate(run_tasks(_search, points, tasks, jobs), 1):
        progress.report("Finding the closest rows", done, len(tasks))
        found.append(closest)
    distance, one, other = min(found)
    return distance, min(one, other), max(one, other)


def _search(points: np.ndarray, task: tuple[np.ndarray, np.ndarray]) -> Closest:
    return closest_pair(points, *task)


def closest_pair(points: np.ndarray, first: np.ndarray, second: np.ndarray) -> Closest:
    """The least distance from a row in ``first`` to one in ``second``, and those two rows.

    The distance is that of the rows' own differences in float64. Faster arithmetic only rules
    pairs out, with a bound on its error.
    """
    sets = Sets.of(points, first, points, second)
    unit = sets.common_unit()
    if points.shape[1] <= _TREE_COLUMNS and min(len(first), len(second)) > 64:
        return _by_tree(points, first, second, unit)
    best = _best_of(points, first[:1], second[:1])
    for i in range(0, len(first), _BLOCK):
        for j in range(0, len(second), _BLOCK):
            checkpoint()
            rows, others = first[i : i + _BLOCK], second[j : j + _BLOCK]
            best = _by_products(points, rows, others, sets.centre, unit, best)
    return best


def _by_tree(points: np.ndarray, first: np.ndarray, second: np.ndarray, unit: float) -> Closest:
    from scipy.spatial import KDTree

    tree = KDTree(points[second].astype(float) * unit)
    _, nearest = tree.query(points[first].astype(float) * unit)
    return _best_of(points, first, second[nearest])


def _by_products(
    points: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    centre: np.ndarray,
    unit: float,
    best: Closest,
) -> Closest:
    """The better of ``best`` and the closest pair of two blocks."""
    for dtype in (np.float32, np.float64):
        if best[0] == 0:
            return best
        a, b = (((points[rows] - centre) * unit).astype(dtype) for rows in (first, second))
        # Shrinking the norms by the products' error makes each entry a lower bound on a square.
        shrink = 1 - 2 * (points.shape[1] + 8) * float(np.finfo(dtype).eps)
        squares = (-2 * a) @ b.T
        squares += shrink * np.einsum("ij,ij->i", a, a)[:, None]
        squares += shrink * np.einsum("ij,ij->i", b, b)
        i, j = divmod(int(squares.argmin()), len(second))
        best = min(best, _best_of(points, first[i : i + 1], second[j : j + 1]))
        underflow = 8 * points.shape[1] * float(np.finfo(dtype).tiny)
        suspects = np.flatnonzero(squares < (best[0] * unit) ** 2 + underflow)
        if len(suspects) <= _MOST_SUSPECTS:
            break
    for start in range(0, len(suspects), _MOST_SUSPECTS):
        rows, others = np.divmod(suspects[start : start + _MOST_SUSPECTS], len(second))
        best = min(best, _best_of(points, first[rows], second[others]))
    return best


def _best_of(points: np.ndarray, rows: np.ndarray, others: np.ndarray) -> Closest:
    """The closest of the pairs ``rows[i]``, ``others[i]``."""
    differences = points[rows].astype(float) - points[others]
    place = int(np.hypot.reduce(differences, axis=1, initial=0.0).argmin())
    return length(differences[place]), int(rows[place]), int(others[place])
