"""The sketch of a cell: a few soft-margin planes that together shut out most other rows."""

from dataclasses import dataclass

import numpy as np

from constructor.construction.compact import constants
from constructor.construction.compact.space import Space
from constructor.construction.compact.tables import assigned_rows, held_rows, highest
from constructor.geometry.products import score_table, scores
from constructor.geometry.soft import Softness, between, newton_plane
from constructor.support.parallel import checkpoint


@dataclass(eq=False)
class _SoftCell:
    """Planes, with their scores on the rows inside and outside, of shape (planes, rows)."""

    points: np.ndarray
    inside: np.ndarray
    outside: np.ndarray
    planes: np.ndarray
    inner: np.ndarray
    outer: np.ndarray

    def refit(self, face: int, softness: Softness, steps: int) -> None:
        """Solve one plane again, against the rows outside that it scores highest."""
        points, plane, far = self.points, self.planes[face], constants.FAR
        inside = held_rows.on(points)(self.inner, self.inside, face, -1 - 2 * far)
        outside = assigned_rows.on(points)(self.outer, self.outside, face, 1 + far)
        if len(inside) and len(outside):
            plane = newton_plane(points, inside, outside, plane, softness, steps)
        self.put(face, plane)

    def put(self, face: int, plane: np.ndarray) -> None:
        self.planes[face] = plane
        self.inner[face] = scores(self.points, self.inside, plane)
        self.outer[face] = scores(self.points, self.outside, plane)

    def loss(self) -> float:
        """About the number of rows on the wrong side, or close to it."""
        return float(_cost(1 + self.inner.max(axis=0)).sum() + _cost(1 - self.outer.max(0)).sum())


def sketch_cell(space: Space, inside: np.ndarray, outside: np.ndarray, seed: int) -> np.ndarray:
    """Soft planes on the reduced rows, with ``inside`` under all and ``outside`` over one.

    The plane with the most loss is split in two, and all are solved again in turn, for as long
    as a further plane wins enough rows to be worth a node.
    """
    if space.axes is None:
        ridge, price = constants.SKETCH_RIDGE, constants.SKETCH_PRICE * (space.width + 1)
    else:
        ridge, price = constants.WIDE_RIDGE, constants.WIDE_PRICE * np.sqrt(space.thrift)
    points = space.reduced
    softness = Softness(ridge * space.ridge, 1.0, 2.0, 2.0, space.steepest(inside))
    start = between(mean_row(points, inside), mean_row(points, outside)) / 2
    convex = softness._replace(inside_scale=1e9, outside_scale=1e9)
    planes = newton_plane(points, inside, outside, start, convex, 6)[None]
    if len(inside) + len(outside) <= space.width:
        return planes  # One plane fits any labels of so few rows, so they cannot ask for more.
    planes = _split_planes(space, inside, outside, planes, softness, price, seed)
    if space.axes is not None and space.thrift > 1:
        softness = softness._replace(ridge=2 * softness.ridge)
        for _ in range(constants.THRIFTY_SWEEPS):
            cell = _soft_cell(points, inside, outside, planes)
            for face in [*range(len(planes))] * 2:
                cell.refit(face, softness, 2)
    return planes


def _split_planes(
    space: Space,
    inside: np.ndarray,
    outside: np.ndarray,
    planes: np.ndarray,
    softness: Softness,
    price: float,
    seed: int,
) -> np.ndarray:
    """Split planes in two until a further one would lower the loss by less than ``price``."""
    rng, points = np.random.default_rng(seed), space.reduced
    while True:
        checkpoint()
        # Far rows are left out for two splits at a time, which saves most of the work.
        cell = _soft_cell(points, inside, outside, planes)
        losses = [cell.loss()]
        for _ in range(2):
            if losses[-1] < price or not _split_worst(cell, softness, rng):
                return cell.planes
            losses.append(cell.loss())
            if space.axes is None and losses[-2] - losses[-1] < price:
                return cell.planes
        if losses[0] - losses[-1] < 2 * price:
            return cell.planes
        planes = cell.planes


def sharpen(
    space: Space, inside: np.ndarray, outside: np.ndarray, planes: np.ndarray
) -> np.ndarray:
    """Turn a sketch into planes that leave few rows outside on the wrong side."""
    cell = _soft_cell(space.reduced, inside, outside, planes.copy())
    for stage in range(1, constants.SHARPENING_STAGES + 1):
        ridge = constants.SKETCH_RIDGE * space.ridge * 0.3**stage
        softness = Softness(ridge, 1.4**stage, 1.0, 2.0, space.steepest(inside))
        for face in range(len(planes)):
            cell.refit(face, softness, 2)
    return cell.planes


def mean_row(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The mean of ``points[rows]``, from a sample if there are many."""
    return _mean(points.take(rows[:: 1 + len(rows) // 512], axis=0))


def _soft_cell(
    points: np.ndarray, inside: np.ndarray, outside: np.ndarray, planes: np.ndarray
) -> _SoftCell:
    outer = score_table(points, outside, planes)
    near = np.flatnonzero(outer.max(axis=0) < 1 + constants.FAR)
    inner = score_table(points, inside, planes)
    return _SoftCell(points, inside, outside[near], planes, inner, outer.take(near, axis=1))


def _split_worst(cell: _SoftCell, softness: Softness, rng: np.random.Generator) -> bool:
    """Share the troublesome rows of the worst plane between two planes, and refit them all."""
    count = len(cell.planes)
    shortfall = 1 - cell.outer.max(axis=0)
    short = np.flatnonzero(shortfall > 0)
    if len(short) < 4:
        return False
    assigned = highest(cell.outer.take(short, axis=1))
    worst = int(np.bincount(assigned, _cost(shortfall[short])).argmax())
    rows = cell.outside.take(short.compress(assigned == worst))
    half = scores(cell.points, rows, _halving_plane(cell.points, rows, rng)) > 0
    if half.all() or not half.any():
        return False
    parent = cell.planes[worst].copy()
    cell.planes = np.vstack([cell.planes, parent])
    cell.inner = np.vstack([cell.inner, cell.inner[worst]])
    cell.outer = np.vstack([cell.outer, cell.outer[worst]])
    firm = softness._replace(outside_scale=1e9)
    for face, share in ((worst, rows.compress(half)), (count, rows.compress(~half))):
        cell.put(face, newton_plane(cell.points, cell.inside, share, parent, firm, 2))
    for face in (worst, count, *range(count + 1)):
        cell.refit(face, softness, 2)
    return True


def _halving_plane(points: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The plane through the rows' mean, across a direction in which a sample spreads far."""
    block = points.take(rows[:: 1 + len(rows) // 1024], axis=0)
    mean = _mean(block)
    block -= mean
    normal = spread_along(block, rng) @ block
    return np.concatenate([normal, [-normal @ mean]], dtype=float)


def _mean(block: np.ndarray) -> np.ndarray:
    return np.full(len(block), 1 / len(block), block.dtype) @ block


def spread_along(block: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Where the rows lie, from their mean, along a direction in which they spread far."""
    block, tiny = block - _mean(block), np.finfo(block.dtype).tiny
    along = rng.standard_normal(len(block), block.dtype)
    for _ in range(4):
        along = block @ (along @ block)
        along /= max(np.abs(along).max(), tiny)
    return along


def _cost(shortfall: np.ndarray) -> np.ndarray:
    squared = np.square(shortfall.clip(0, 1e3))
    return np.asarray(squared / (1 + squared))
