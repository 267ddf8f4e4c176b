"""The closest two rows of different sets, by a full search at the speed of a matrix product."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from constructor.geometry.sets import Sets, length
from constructor.support import progress
from constructor.support.parallel import checkpoint, run_tasks

Closest = tuple[float, int, int]

_BLOCK = 2048
_TREE_COLUMNS = 8
_MOST_SUSPECTS = 4096
_SKETCH_COLUMNS = 64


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
            pieces = 1 if points.shape[1] <= _TREE_COLUMNS else math.ceil(early.sum() / _BLOCK / 4)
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
    sketch = None
    if points.shape[1] > 3 * _SKETCH_COLUMNS and min(len(first), len(second)) > _BLOCK // 2:
        sketch = _main_axes(sets, unit)
    best = _best_of(points, first[:1], second[:1])
    ones = _blocks(points, first, sets.centre, unit, sketch)
    for other in _blocks(points, second, sets.centre, unit, sketch):
        for one in ones:
            checkpoint()
            best = _by_products(one, other, best) if best[0] else best
    return best


def _by_tree(points: np.ndarray, first: np.ndarray, second: np.ndarray, unit: float) -> Closest:
    from scipy.spatial import KDTree

    tree = KDTree(points[second].astype(float) * unit)
    _, nearest = tree.query(points[first].astype(float) * unit)
    return _best_of(points, first, second[nearest])


def _main_axes(sets: Sets, unit: float) -> np.ndarray:
    """Orthonormal axes that hold much of the spread. No distance is longer along them."""
    sample = sets.vectors(np.arange(0, len(sets), 1 + len(sets) // _BLOCK), unit)
    axes = np.random.default_rng(0).standard_normal((sample.shape[1], _SKETCH_COLUMNS))
    for _ in range(2):
        axes = np.linalg.qr(sample.T @ (sample @ axes))[0]
    return axes


@dataclass(frozen=True, eq=False)
class _Block:
    """Some rows, in ever dearer and more faithful forms."""

    points: np.ndarray
    rows: np.ndarray
    centre: np.ndarray
    unit: float
    sketch: np.ndarray | None = None

    def centred(self) -> np.ndarray:
        return np.asarray((self.points[self.rows] - self.centre) * self.unit)

    def forms(self) -> Iterator[np.ndarray]:
        if self.sketch is not None:
            yield self.sketch
        centred = self.centred()
        yield centred.astype(np.float32)
        yield centred


def _blocks(
    points: np.ndarray, rows: np.ndarray, centre: np.ndarray, unit: float, axes: np.ndarray | None
) -> list[_Block]:
    blocks = [
        _Block(points, rows[i : i + _BLOCK], centre, unit) for i in range(0, len(rows), _BLOCK)
    ]
    if axes is None:
        return blocks
    return [replace(block, sketch=(block.centred() @ axes).astype(np.float32)) for block in blocks]


def _by_products(one: _Block, other: _Block, best: Closest) -> Closest:
    """The better of ``best`` and the closest pair of two blocks."""
    points, columns = one.points, one.points.shape[1]
    for a, b in zip(one.forms(), other.forms(), strict=True):
        squares = _square_floors(a, b)
        least = squares.min(axis=1)
        i = int(least.argmin())
        best = min(best, _best_of(points, one.rows[[i]], other.rows[[squares[i].argmin()]]))
        # What underflow can hide, or the rounding of a sketch, whose entries were at most 1.
        slack = columns**2 * 2.0**-46 if a is one.sketch else 8 * columns * np.finfo(a.dtype).tiny
        limit = np.float64((best[0] * one.unit) ** 2 + float(slack))
        near = np.flatnonzero(least < limit)
        rows, others = np.nonzero(squares[near] < limit)
        if len(rows) <= _MOST_SUSPECTS:
            break
    for start in range(0, len(rows), _MOST_SUSPECTS):
        piece = slice(start, start + _MOST_SUSPECTS)
        best = min(best, _best_of(points, one.rows[near[rows[piece]]], other.rows[others[piece]]))
    return best


def _square_floors(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Lower bounds on the squared distances: the norms are shrunk by what a product can err."""
    shrink = 1 - 4 * (a.shape[1] + 8) * float(np.finfo(a.dtype).eps)
    norms = [shrink * np.einsum("ij,ij->i", rows, rows) for rows in (a, b)]
    left = np.column_stack((-2 * a, norms[0], np.ones_like(norms[0])))
    return np.asarray(left @ np.column_stack((b, np.ones_like(norms[1]), norms[1])).T)


def _best_of(points: np.ndarray, rows: np.ndarray, others: np.ndarray) -> Closest:
    """The closest of the pairs ``rows[i]``, ``others[i]``."""
    differences = points[rows].astype(float) - points[others]
    sizes = np.abs(differences).max(axis=1)
    shapes = differences / np.where(sizes > 0, sizes, 1)[:, None]
    place = int((sizes * np.sqrt(np.einsum("ij,ij->i", shapes, shapes))).argmin())
    return length(differences[place]), int(rows[place]), int(others[place])
