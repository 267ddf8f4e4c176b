"""Rows as coordinates that are ready to draw: which rows, on which axes, in which frame."""

from dataclasses import dataclass

import numpy as np

from constructor.geometry.class_means import mean_axes, project

MAX_ROWS = 20_000

_TAIL = 0.01  # The share of rows at each end of an axis that may be moved to the frame,
_STRAY = 3.0  # if they make the axis this many times as long.


@dataclass(frozen=True, eq=False)
class Cloud:
    """``coordinates`` (rows, axes) of rows of the classes ``y``, with a title for each axis.

    ``means`` holds the mean of each class in ``np.unique(y)``. ``pinned`` counts the rows that
    lay so far out that they were moved to the frame. ``wrong`` marks rows that a network misses.
    """

    coordinates: np.ndarray
    y: np.ndarray
    means: np.ndarray
    titles: tuple[str, ...]
    pinned: int = 0
    wrong: np.ndarray | None = None


def choose_rows(y: np.ndarray, most: int) -> np.ndarray:
    """``most`` rows in a fixed random order, so that no class is painted over the others.

    Each class keeps its share, but a rare class keeps more, and none is left out.
    """
    order = np.random.default_rng(0).permutation(len(y))
    if len(y) <= most:
        return order
    _, groups, sizes = np.unique(y[order], return_inverse=True, return_counts=True)
    floor = np.minimum(sizes, max(1, most // (4 * len(sizes))))
    spare = np.cumsum(sizes - floor)
    quota = floor + np.diff(spare * max(0, most - floor.sum()) // max(1, spare[-1]), prepend=0)
    by_class = np.argsort(groups, kind="stable")
    place = np.arange(len(y)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return order[np.sort(by_class[place < np.repeat(quota, sizes)])]


def mean_cloud(points: np.ndarray, y: np.ndarray, rows: np.ndarray, dimensions: int) -> Cloud:
    """The class-mean view of ``rows``, on axes that are found from all of ``points``."""
    found = mean_axes(points, y, dimensions)
    titles = tuple(
        f"Mean axis {axis + 1} ({share:.0%})"
        if axis < found.from_means
        else f"Variance axis {axis + 1 - found.from_means}"
        for axis, share in enumerate(found.shares)
    )
    coordinates = project(points[rows], found.centre, found.axes)
    return framed(coordinates, y[rows], project(found.means, found.centre, found.axes), titles)


def framed(
    coordinates: np.ndarray, y: np.ndarray, means: np.ndarray, titles: tuple[str, ...]
) -> Cloud:
    """A cloud in which a few stray rows do not squeeze all the others into one dot."""
    # Rounding noise along an axis without any spread would be blown up to fill the picture.
    spread = np.ptp(coordinates, axis=0)
    flat = spread <= 1e-12 * spread.max()
    coordinates, means = np.where(flat, 0.0, coordinates), np.where(flat, 0.0, means)

    medians = [np.median(coordinates[y == k], axis=0) for k in np.unique(y)]
    bulk = np.vstack([np.quantile(coordinates, [_TAIL, 1 - _TAIL], axis=0), *medians])
    length = np.ptp(bulk, axis=0)
    room = np.where((spread > _STRAY * length) & (length > spread * 1e-9), length / 4, np.inf)
    low, high = bulk.min(axis=0) - room, bulk.max(axis=0) + room
    inside = np.clip(coordinates, low, high)
    pinned = int((inside != coordinates).any(axis=1).sum())
    return Cloud(inside, y, np.clip(means, low, high), titles, pinned)
