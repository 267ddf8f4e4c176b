"""Layer 1 of the accurate method: planes drawn from the rows, with nothing solved."""

import numpy as np

from constructor.construction.accurate import constants as c
from constructor.support.subspace import leading_axes


def draw_planes(
    points: np.ndarray, y: np.ndarray, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """At most ``most`` planes, as float64 normals and offsets.

    Most lie midway between two nearby rows of different classes, and their values on the rows
    have deviation 1. Where there are few columns, the others cut one column each, which lets the
    readout bend a column with a heavy tail.
    """
    rows = _sample(y, rng)
    sample, labels = points[rows].astype(float), y[rows]
    centre = sample.mean(axis=0)
    sample -= centre
    unit = np.abs(sample).max() or 1.0
    sample /= unit

    columns = points.shape[1]
    thresholds = min(c.CUTS, most // (4 * columns))
    cuts = (
        _column_cuts(sample, thresholds) if 2 * thresholds >= c.CUTS else (sample[:0], np.empty(0))
    )
    wanted = min(c.PAIRS_A_COLUMN * columns, max(c.LEAST_PAIRS, len(y) // 4))
    pairs = _pair_planes(sample, labels, min(wanted, most - len(cuts[1])), rng)
    # A pair's plane keeps less than half of its deviation once the activation has cut it off.
    weight = 0.4 * c.CUT_WEIGHT * np.sqrt(max(len(pairs[1]), 1) / max(len(cuts[1]), 1))
    normals = np.vstack([pairs[0], weight * cuts[0]]) / unit
    return normals, np.concatenate([pairs[1], weight * cuts[1]]) - normals @ centre


def _sample(y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows at random, and one of each class, however rare."""
    order = rng.permutation(len(y))
    return np.union1d(order[: c.SAMPLE], order[np.unique(y[order], return_index=True)[1]])


def _pair_planes(
    sample: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    basis = leading_axes(sample, c.DIRECTIONS, rng)
    view = sample @ basis
    first, second = _near_pairs(view, y, count, rng).T
    normals = view[first] - view[second]
    offsets = -np.einsum("ij,ij->i", normals, view[first] + view[second]) / 2
    values = view[:: 1 + len(view) // 2048] @ normals.T + offsets
    # Facing away from most rows makes a node local, and so more use to a linear readout.
    scale = values.std(axis=0) * np.where((values > 0).mean(axis=0) > 0.5, -1, 1)
    kept = np.abs(scale) > 1e-100
    return (normals[kept] / scale[kept, None]) @ basis.T, offsets[kept] / scale[kept]


def _near_pairs(
    view: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Up to ``count`` distinct pairs of rows, each near together and of different classes."""
    squares = np.einsum("ij,ij->i", view, view)
    pairs = []
    for anchors in np.array_split(
        np.resize(rng.permutation(len(y)), count), 1 + count // c.ANCHORS
    ):
        # On a small set, a full search would give the same few pairs again and again.
        rivals = rng.integers(len(y), size=min(c.RIVALS, 2 + len(y) // 4))
        distance = squares[rivals] - 2 * view[anchors] @ view[rivals].T
        distance[y[anchors, None] == y[rivals]] = np.inf
        found = np.column_stack([anchors, rivals[distance.argmin(axis=1)]])
        pairs.append(found[y[found[:, 0]] != y[found[:, 1]]])
    return np.unique(np.sort(np.vstack(pairs), axis=1), axis=0)


def _column_cuts(sample: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Planes at quantiles of each column, facing both ways, whose positive parts have deviation 1.

    The ends of a column are left out of its quantiles, as a sparse column is mostly at one end.
    """
    columns, slopes, offsets = [], [], []
    for column, values in enumerate(sample.T):
        low, high = values.min(), values.max()
        inner = values[(values > low) & (values < high)]
        shares = (np.arange(count) + 0.5) / count
        for cut in np.unique(np.quantile(inner, shares)) if len(inner) else [(low + high) / 2]:
            for sign in (1, -1):
                deviation = np.maximum(sign * (values - cut), 0).std()
                if deviation > 1e-100:
                    columns.append(column)
                    slopes.append(sign / deviation)
                    offsets.append(-cut * slopes[-1])
    normals = np.zeros((len(columns), sample.shape[1]))
    normals[np.arange(len(columns)), np.array(columns, dtype=int)] = slopes
    return normals, np.array(offsets)
