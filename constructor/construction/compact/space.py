"""The rows as the compact search sees them: centred, of unit size, each with a ball round it."""

import math
from dataclasses import dataclass

import numpy as np

from constructor.construction.compact import constants
from constructor.geometry.least_change import Whitening, fit_whitening
from constructor.geometry.soft import Softness, newton_plane, scores
from constructor.support.subspace import leading_axes


@dataclass(frozen=True, eq=False)
class Space:
    """``points`` are ``(rows - centre) / unit``, and lengths are in the same units.

    A face has to clear each row by ``radii``: the row's margin, plus ``slack``
    for rounding. ``reduced`` is ``points @ axes`` for wide rows, and else ``points`` itself.
    There is a ``whitening`` where soft planes can be made exact by least changes. A ``thrift``
    over 1 gives up accuracy on unseen rows for fewer nodes.
    """

    points: np.ndarray
    radii: np.ndarray
    slack: np.ndarray
    centre: np.ndarray
    unit: float
    reduced: np.ndarray
    axes: np.ndarray | None
    whitening: Whitening | None
    has_margin: bool
    thrift: float

    @property
    def width(self) -> int:
        """The number of features."""
        return int(self.points.shape[1])

    @property
    def ridge(self) -> float:
        """The price of a steep face. A plane with few unknowns has little room to overfit."""
        thrift = self.thrift if self.axes is None else 1.0
        return min(1.0, (self.width + 1) / constants.NARROW) ** 4 / thrift

    def steepest(self, rows: np.ndarray) -> float:
        """The largest ``|w|`` at which scores of -1 and 1 still clear most of these rows' balls."""
        radii = self.radii.take(rows[:256])
        return 0.8 * len(radii) / max(float(radii.sum()), 1e-18)

    def fit(
        self,
        inside: np.ndarray,
        outside: np.ndarray,
        start: np.ndarray,
        softness: Softness,
        steps: int,
    ) -> np.ndarray:
        """A soft plane between two sets of rows, solved on the reduced rows."""
        softness = Softness(*softness[:4], self.steepest(inside))
        if self.axes is not None:
            normal = start[:-1] @ self.axes
            lost = self.points[inside[0]] @ (start[:-1] - self.axes @ normal)
            start = np.append(normal, start[-1] + lost)
        return self.lift(newton_plane(self.reduced, inside, outside, start, softness, steps))

    def lift(self, planes: np.ndarray) -> np.ndarray:
        """One or more planes on the reduced rows, as planes on all features."""
        if self.axes is None:
            return planes
        return np.concatenate([planes[..., :-1] @ self.axes.T, planes[..., -1:]], axis=-1)

    def reach(self, rows: np.ndarray, plane: np.ndarray, side: int) -> np.ndarray:
        """The highest (``side`` 1) or lowest (-1) score in the ball round each of ``rows``."""
        length = side * math.sqrt(plane[:-1] @ plane[:-1])
        # A plane that is all but level has scores that differ by the rounding of its offset alone.
        blur = side * 4 * float(np.spacing(self.points.dtype.type(abs(plane[-1]))))
        return scores(self.points, rows, plane) + (length * self.radii.take(rows) + blur)

    def reaches(self, rows: np.ndarray, planes: np.ndarray, side: int) -> np.ndarray:
        """`reach` for several planes, with shape (planes, rows)."""
        lengths = side * np.linalg.norm(planes[:, :-1], axis=1).astype(self.points.dtype)
        result = score_table(self.points, rows, planes)
        result += lengths[:, None] * self.radii.take(rows)
        return result

    def restore(self, planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The normals and offsets of ``planes``, for rows in their own units."""
        normals = planes[:, :-1] / self.unit
        return normals, planes[:, -1] - normals @ self.centre


def score_table(points: np.ndarray, rows: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """The scores of ``points[rows]`` under each plane, with shape (planes, rows)."""
    planes = planes.astype(points.dtype)
    table = np.empty((len(planes), len(rows)), points.dtype)
    block = max(64, 2**17 // points.shape[1])
    whole = len(rows) == len(points) and (np.diff(rows) == 1).all()
    for first in range(0, len(rows), block):
        chosen = slice(first, first + block)
        part = points[chosen] if whole else points.take(rows[chosen], axis=0)
        table[:, chosen] = planes[:, :-1] @ part.T
    table += planes[:, -1:]
    return table


def make_space(
    rows: np.ndarray, margins: np.ndarray | None, thrift: float, rng: np.random.Generator
) -> Space:
    """The space of ``rows``, each with its entry of ``margins`` as its radius."""
    width, dtype = rows.shape[1], rows.dtype
    sample = rows[:: 1 + len(rows) // 512].astype(float)
    centre = np.median(sample, axis=0) if width <= constants.WIDE else sample.mean(axis=0)
    centre = centre.astype(dtype)
    size = max(float(rows.max()), -float(rows.min()))
    spread = float(np.abs(sample - centre).mean())
    # A power of two divides exactly. The floor keeps the squares of outliers finite.
    unit = float(np.exp2(np.round(np.log2(max(spread, size * 2.0**-40, np.finfo(dtype).tiny)))))
    unit = min(unit, float(np.finfo(dtype).max) / 4)
    if width > constants.WIDE and 2**-8 <= unit <= 2**8 and np.abs(centre).mean() <= 2 * spread:
        # Such rows, as of images, are fine as they are, and a copy would be large.
        centre, unit, points = np.zeros_like(centre), 1.0, np.ascontiguousarray(rows)
        lengths = np.sqrt(np.einsum("ij,ij->i", points, points))
    else:
        points = np.divide(rows, dtype.type(unit), order="C")
        lengths = np.sqrt(np.einsum("ij,ij->i", points, points))
        points -= centre / dtype.type(unit)

    # Both the search's sums, about the centre, and the network's, about 0, have to be safe.
    lengths += np.linalg.norm(centre / unit) + np.median(lengths[:512])
    slack = lengths * dtype.type(
        (width + 4) * np.finfo(dtype).eps * (0.25 if width > constants.WIDE else 1)
    )
    scaled_margins = np.zeros_like(slack) if margins is None else (margins / unit).astype(dtype)
    # A gap that is thin beside the margin makes a face so steep that bounds on a ball get loose.
    slack += scaled_margins / 64
    radii = slack + scaled_margins
    count = constants.LEADING_AXES if thrift == 1 else constants.THRIFTY_AXES
    axes = leading_axes(points, count, rng) if width > constants.WIDE else None
    reduced = points if axes is None else points @ axes
    # A least change clears rows by little, and needs rows enough to tell where they seldom vary.
    whitening = None
    most = min(len(rows) / 2, constants.MOST_WHITENED)
    if margins is None and constants.VERY_NARROW <= width <= most:
        whitening = fit_whitening(points[:: max(len(rows) // max(8 * width, 2048), 1)])
    centre, has_margin = centre.astype(float), margins is not None
    return Space(points, radii, slack, centre, unit, reduced, axes, whitening, has_margin, thrift)
