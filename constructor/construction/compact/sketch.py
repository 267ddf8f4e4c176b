"""A first, soft outline of a cell: a few planes that together fence off most other rows."""

from dataclasses import dataclass

import numpy as np

from constructor.construction.compact.space import Space, score_table
from constructor.geometry.least_change import Whitening, whitening
from constructor.geometry.soft import Softness, between, newton_plane, scores
from constructor.support.parallel import checkpoint

# The ridge of a sketch, against that of a face, and the rows a plane must win for each unknown.
# In leading axes the noisiest directions are gone already, so both can be lower.
_NARROW_TERMS = (12.0, 0.3)
_WIDE_TERMS = (5.0, 0.2)
_NUDGE_WIDTHS = range(256, 4097)
_STAGES = 3
_FAR = 1.0  # A row that clears its margin by this much has no say in a few warm steps.


@dataclass(eq=False)
class _Fence:
    """Planes, with their scores on the rows inside and outside, of shape (planes, rows)."""

    points: np.ndarray
    inside: np.ndarray
    outside: np.ndarray
    planes: np.ndarray
    inner: np.ndarray
    outer: np.ndarray

    def refit(self, face: int, softness: Softness, steps: int) -> None:
        """Solve one plane again, against the rows outside that it serves best."""
        own_inner, own_outer = self.inner[face].copy(), self.outer[face].copy()
        self.inner[face] = -np.inf
        held = (self.inner.max(axis=0) < 1) & (own_inner > -1 - 2 * _FAR)
        served = (own_outer >= self.outer.max(axis=0)) & (own_outer < 1 + _FAR)
        plane = self.planes[face]
        if held.any() and served.any():
            inside, outside = self.inside[held], self.outside[served]
            plane = newton_plane(self.points, inside, outside, plane, softness, steps)
        self.put(face, plane)

    def put(self, face: int, plane: np.ndarray) -> None:
        self.planes[face] = plane
        self.inner[face] = scores(self.points, self.inside, plane)
        self.outer[face] = scores(self.points, self.outside, plane)

    def loss(self) -> float:
        """About the number of rows on the wrong side, or close to it."""
        return float(_cost(1 + self.inner.max(axis=0)).sum() + _cost(1 - self.outer.max(0)).sum())


@dataclass(frozen=True, eq=False)
class Sketch:
    """Soft planes in a space's outline, and the rows' whitening where they can be nudged."""

    planes: np.ndarray
    cloud: Whitening | None


def sketch_cell(space: Space, inside: np.ndarray, outside: np.ndarray, seed: int) -> Sketch:
    """A sketch of a cell round ``inside``."""
    planes = _soft_fence(space, inside, outside, seed)
    # A nudge clears rows by little, and needs many features and many more rows.
    if space.owed or space.width not in _NUDGE_WIDTHS or len(inside) < 2 * space.width:
        return Sketch(planes, None)
    best = score_table(space.outline, outside, planes).max(axis=0)
    if np.count_nonzero(best < 0) > len(inside) / 2:
        return Sketch(planes, None)  # It is wrong so often that there is nothing to preserve.
    near = np.concatenate([inside, outside[best < 1]])
    sample = near[:: max(len(near) // (4 * space.width), 1)]
    return Sketch(planes, whitening(space.points[sample]))


def _soft_fence(space: Space, inside: np.ndarray, outside: np.ndarray, seed: int) -> np.ndarray:
    """Soft planes in the space's outline, with ``inside`` under all and ``outside`` over one.

    The plane with the most loss is split in two, and all are solved again in turn, for as long
    as a further plane wins enough rows to be worth a node.
    """
    rng = np.random.default_rng(seed)
    points = space.outline
    ridge, price = _NARROW_TERMS if space.axes is None else _WIDE_TERMS
    price *= points.shape[1] + 1
    softness = Softness(ridge * space.ridge, 1.0, 2.0, 2.0, space.steepest(inside))
    start = between(mean_row(points, inside), mean_row(points, outside)) / 2
    convex = softness._replace(inside_patience=1e9, outside_patience=1e9)
    planes = newton_plane(points, inside, outside, start, convex, 6)[None]
    while True:
        checkpoint()
        # Far rows are left out for two splits at a time, which saves most of the work.
        fence = _near_fence(points, inside, outside, planes)
        losses = [fence.loss()]
        for _ in range(2):
            if losses[-1] < price or not _split_worst(fence, softness, rng):
                return fence.planes
            losses.append(fence.loss())
            if space.axes is None and losses[-2] - losses[-1] < price:
                return fence.planes
        if losses[0] - losses[-1] < 2 * price:
            return fence.planes
        planes = fence.planes


def sharpen(
    space: Space, inside: np.ndarray, outside: np.ndarray, planes: np.ndarray
) -> np.ndarray:
    """Turn a sketch into planes on all features that leave few rows outside on the wrong side."""
    fence = _near_fence(space.outline, inside, outside, planes.copy())
    for stage in range(1, _STAGES + 1):
        ridge = _NARROW_TERMS[0] * space.ridge * 0.3**stage
        softness = Softness(ridge, 1.4**stage, 1.0, 2.0, space.steepest(inside))
        for face in range(len(planes)):
            fence.refit(face, softness, 3)
    return fence.planes


def mean_row(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The mean of ``points[rows]``, from a sample if there are many."""
    return np.asarray(points.take(rows[:: 1 + len(rows) // 512], axis=0).mean(axis=0))


def _near_fence(
    points: np.ndarray, inside: np.ndarray, outside: np.ndarray, planes: np.ndarray
) -> _Fence:
    outer = score_table(points, outside, planes)
    near = outer.max(axis=0) < 1 + _FAR
    inner = score_table(points, inside, planes)
    return _Fence(points, inside, outside[near], planes, inner, outer.compress(near, axis=1))


def _split_worst(fence: _Fence, softness: Softness, rng: np.random.Generator) -> bool:
    """Share the troublesome rows of the worst plane between two planes, and refit them all."""
    count = len(fence.planes)
    shortfall = 1 - fence.outer.max(axis=0)
    short = np.flatnonzero(shortfall > 0)
    if len(short) < 4:
        return False
    server = fence.outer[:, short].argmax(axis=0)
    worst = int(np.bincount(server, _cost(shortfall[short])).argmax())
    rows = fence.outside[short[server == worst]]
    half = spread_along(fence.points[rows], rng) > 0
    if half.all() or not half.any():
        return False
    parent = fence.planes[worst].copy()
    fence.planes = np.vstack([fence.planes, parent])
    fence.inner = np.vstack([fence.inner, fence.inner[worst]])
    fence.outer = np.vstack([fence.outer, fence.outer[worst]])
    firm = softness._replace(outside_patience=1e9)
    for face, share in ((worst, rows[half]), (count, rows[~half])):
        fence.put(face, newton_plane(fence.points, fence.inside, share, parent, firm, 2))
    for face in (worst, count, *range(count + 1)):
        fence.refit(face, softness, 2)
    return True


def spread_along(block: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Where the rows lie, from their mean, along a direction in which they spread far."""
    block = block - block.mean(axis=0)
    along = rng.standard_normal(len(block)).astype(block.dtype)
    for _ in range(4):
        along = block @ (along @ block)
        along /= max(np.abs(along).max(), np.finfo(block.dtype).tiny)
    return along


def _cost(shortfall: np.ndarray) -> np.ndarray:
    squared = np.square(np.clip(shortfall, 0, 1e3))
    return np.asarray(squared / (1 + squared))
