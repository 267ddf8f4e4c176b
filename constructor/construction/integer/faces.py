"""Faces with 8-bit weights. One whose rounding loses rows is rounded again, against those rows."""

import numpy as np

from constructor.construction.integer import constants as c
from constructor.construction.integer.draft import Draft
from constructor.geometry.planes import Plane, separate_sets
from constructor.model.inference import leads
from constructor.model.integer import LARGEST_WEIGHT
from constructor.support.parallel import checkpoint
from constructor.support.progress import report


def eight_bits(normals: np.ndarray, largest: np.ndarray | int = LARGEST_WEIGHT) -> np.ndarray:
    """The factor that gives each of the ``normals`` the ``largest`` weight, as a column."""
    size = np.abs(normals).max(axis=-1, keepdims=True)
    return np.reshape(largest, (-1, 1)) / np.where(size > 0, size, 1)


def round_faces(
    normals: np.ndarray, offsets: np.ndarray, inputs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Weights and offsets for the planes ``normals @ input + offsets = 0``.

    Rounding turns a plane. It is turned about the mean of the rows near it, which then move least.
    """
    factor = eight_bits(normals)
    normals, offsets = factor * normals, factor[:, 0] * offsets
    weights = np.rint(normals)
    sample = inputs[:: 1 + len(inputs) // c.PIVOT_ROWS].astype(float)
    distances = np.abs(normals @ sample.T + offsets[:, None])
    rank = int(c.NEAR_SHARE * len(sample))
    near = distances <= np.partition(distances, rank, axis=1)[:, rank, None]
    pivots = near @ sample / near.sum(axis=1, keepdims=True)
    offsets = np.ceil(offsets + ((normals - weights) * pivots).sum(axis=1))
    return weights, np.clip(offsets, -c.PRODUCTS + 1, c.PRODUCTS - 1)


def mend_faces(draft: Draft, normals: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Round again the faces that have moved over wrong rows. Gives the logits of all rows.

    ``normals`` and ``offsets`` are the planes that the faces were rounded from.
    """
    logits = draft.logits()
    for _ in range(c.SWEEPS):
        wrong = draft.wrong(logits)
        for done, row in enumerate(wrong):
            report("Rounding faces", done, len(wrong))
            shut = draft.shuts_out(row[None])[:, 0]
            meant = normals @ draft.inputs[row] + offsets > 0
            changed = (draft.members @ shut == 0) != (draft.members @ meant == 0)
            for face in np.flatnonzero((shut != meant) & draft.members[changed].any(axis=0)):
                if leads(logits[row, None], draft.y[row, None])[0] <= 0:
                    _mend(draft, int(face), normals[face], logits)
        if len(draft.wrong(logits)) == len(wrong):
            break
    return logits


def _mend(draft: Draft, face: int, normal: np.ndarray, logits: np.ndarray) -> None:
    """Give ``face`` the rounding that leaves the fewest rows wrong, and update ``logits``."""
    checkpoint()
    rows, votes = _decided_by(draft, face)
    shut = draft.shuts_out(rows, np.array([face]))[0]
    without = logits[rows] - votes * ~shut[:, None]
    right_in, right_out = (leads(x, draft.y[rows]) > 0 for x in (without + votes, without))
    sides = right_in & ~right_out, right_out & ~right_in
    if not np.any(sides):
        return
    errors = np.count_nonzero(np.where(shut, *sides))
    inside, outside = (draft.inputs[rows[side]].astype(float) for side in sides)
    best = _best_rounding(normal, inside, outside)
    if best[0] and len(inside) and len(outside):
        widest = separate_sets(inside, outside, tolerance=c.GAP_TOLERANCE)
        if isinstance(widest, Plane):
            best = min(best, _best_rounding(widest.normal, inside, outside), key=lambda b: b[0])
    if best[0] < errors:
        draft.weights[face], draft.offsets[face] = best[1:]
        logits[rows] = without + votes * ~draft.shuts_out(rows, np.array([face])).T


def _decided_by(draft: Draft, face: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that some cell holds but for ``face``, and the votes that they get if it does."""
    everyone, found = np.arange(len(draft.y)), []
    cells = np.flatnonzero(draft.members[:, face])
    for cell in cells:
        rows = everyone
        for other in np.flatnonzero(draft.members[cell]):
            if other != face:
                rows = rows[~draft.shuts_out(rows, np.array([other]))[0]]
        found.append(rows)
    rows = np.unique(np.concatenate(found))
    votes = np.zeros((len(rows), draft.votes.shape[1]))
    for cell, held in zip(cells, found, strict=True):
        votes[rows.searchsorted(held)] += draft.votes[cell]
    return rows, votes


def _best_rounding(
    normal: np.ndarray, inside: np.ndarray, outside: np.ndarray
) -> tuple[int, np.ndarray, float]:
    """Of the roundings of ``normal``, that with the fewest errors and then the widest gap."""
    sizes = np.arange(LARGEST_WEIGHT, c.LEAST_WEIGHT - 1, -1)
    weights = np.rint(eight_bits(normal, sizes) * normal)
    inner, outer = weights @ inside.T, weights @ outside.T
    if not len(inside) or not len(outside):
        level = inner[0].max() if len(inside) else outer[0].min() - 1
        return 0, weights[0], -level
    top, bottom = inner.max(axis=1), outer.min(axis=1)
    best = int(((bottom - top) / sizes).argmax())
    if bottom[best] > top[best]:
        return 0, weights[best], -((top[best] + bottom[best]) // 2)
    cuts = [_cut(*pair) for pair in zip(inner, outer, strict=True)]
    best = min(range(len(cuts)), key=lambda size: cuts[size][0])
    return cuts[best][0], weights[best], -cuts[best][1]


def _cut(inner: np.ndarray, outer: np.ndarray) -> tuple[int, float]:
    """The fewest errors of any level that ``inner`` should not pass and ``outer`` should."""
    lowest = outer.min()
    inner, outer = np.sort(inner[inner >= lowest]), np.sort(outer[outer <= inner.max()])
    levels = np.append(lowest - 1, inner)
    errors = len(inner) - inner.searchsorted(levels, "right") + outer.searchsorted(levels, "right")
    return int(errors.min()), float(levels[errors.argmin()])
