"""Faces with 8-bit weights. One whose rounding loses rows is rounded again, against those rows."""

import numpy as np

from constructor.construction.integer import constants as c
from constructor.construction.integer.draft import Draft
from constructor.construction.integer.weights import Rounder, eight_bits
from constructor.geometry.planes import Plane, separate_sets
from constructor.model.inference import leads
from constructor.model.integer import LARGEST_WEIGHT
from constructor.model.layers import Dense
from constructor.support.parallel import checkpoint
from constructor.support.progress import report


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
        wrong, untried = draft.wrong(logits), np.ones(len(offsets), bool)
        for done, row in enumerate(wrong):
            report("Rounding faces", done, len(wrong))
            shut = draft.shuts_out(row[None])[:, 0]
            meant = normals @ draft.inputs[row] + offsets > 0
            changed = (draft.members @ shut == 0) != (draft.members @ meant == 0)
            moved = (shut != meant) & draft.members[changed].any(axis=0)
            for face in np.flatnonzero(moved & untried):
                if leads(logits[row, None], draft.y[row, None])[0] <= 0:
                    untried[face] = False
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
    inside, outside = (
        _at_risk(draft, face, rows[sides[0]], -1),
        _at_risk(draft, face, rows[sides[1]], 1),
    )
    weights, offset = _search(normal, inside, outside)
    now = np.hstack([block @ weights + offset > 0 for block in draft.blocks(rows)])
    if np.count_nonzero(np.where(now, *sides)) < np.count_nonzero(np.where(shut, *sides)):
        draft.weights[face], draft.offsets[face] = weights, offset
        logits[rows] = without + votes * ~now[:, None]


def _at_risk(draft: Draft, face: int, rows: np.ndarray, side: int) -> np.ndarray:
    """The inputs of those ``rows``, inside (-1) or outside (1), that a rounding may well move."""
    if len(rows) > c.ROWS_AT_RISK:
        away = side * draft.weights[face]
        distances = np.hstack([block @ away for block in draft.blocks(rows)])
        # No weight changes by more than a half, and the face turns about its nearest row.
        pivot = draft.inputs[rows[distances.argmin()]]
        distances -= np.hstack([np.abs(x - pivot).sum(axis=1) for x in draft.blocks(rows)]) / 2
        rows = rows[distances.argpartition(c.ROWS_AT_RISK)[: c.ROWS_AT_RISK]]
    return draft.inputs[rows].astype(float)


def _search(
    normal: np.ndarray, inside: np.ndarray, outside: np.ndarray
) -> tuple[np.ndarray, float]:
    """The best rounding of ``normal`` or, if each of those errs, of the widest plane."""
    sizes = np.arange(LARGEST_WEIGHT, c.LEAST_WEIGHT - 1, -1)
    best = _best_face(np.rint(eight_bits(normal, sizes) * normal), inside, outside)
    if best[0]:
        first, second = inside.astype(np.float32), outside.astype(np.float32)
        widest = separate_sets(first, second, tolerance=c.GAP_TOLERANCE)
        if isinstance(widest, Plane):
            roundings = _careful(eight_bits(widest.normal, sizes) * widest.normal, inside, outside)
            best = min(best, _best_face(roundings, inside, outside), key=lambda face: face[0])
    return best[1:]


def _decided_by(draft: Draft, face: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that some cell holds but for ``face``, and the votes that they get if it does."""
    everyone, found = np.arange(len(draft.y)), []
    cells = np.flatnonzero(draft.members[:, face])
    for cell in cells:
        rows = everyone
        others = np.setdiff1d(np.flatnonzero(draft.members[cell]), face)
        # With many features, fetching a row costs more than trying many faces on it.
        for some in np.array_split(others, 1 + len(others) // draft.weights.shape[1]):
            rows = rows[~draft.shuts_out(rows, some).any(axis=0)]
        found.append(rows)
    rows = np.flatnonzero(np.bincount(np.concatenate(found)))
    votes = np.zeros((len(rows), draft.votes.shape[1]))
    for cell, held in zip(cells, found, strict=True):
        votes[rows.searchsorted(held)] += draft.votes[cell]
    return rows, votes


def _careful(normals: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Roundings of parallel ``normals``: plain ones, and ones that spare the rows at the gap."""
    if normals.shape[1] > c.MOST_FEATURES:
        return np.rint(normals)
    count = normals.shape[1]
    sides = (inside, -normals[0]), (outside, normals[0])
    near = np.vstack([rows[np.argsort(rows @ away)[:count]] for rows, away in sides])
    ones = np.ones(len(normals))
    spared = Rounder(near, c.FACE_RIDGE).rounded(Dense(normals, ones), ones).weight
    return np.vstack([np.rint(normals), spared])


def _best_face(
    weights: np.ndarray, inside: np.ndarray, outside: np.ndarray
) -> tuple[int, np.ndarray, float]:
    """Errors, weights and offset of the face with the fewest errors, and then the widest gap."""
    inner, outer = weights @ inside.T, weights @ outside.T
    if not len(inside) or not len(outside):
        level = inner[0].max() if len(inside) else outer[0].min() - 1
        return 0, weights[0], -level
    top, bottom = inner.max(axis=1), outer.min(axis=1)
    best = int(((bottom - top) * eight_bits(weights)[:, 0]).argmax())
    if bottom[best] > top[best]:
        return 0, weights[best], -((top[best] + bottom[best]) // 2)
    crossing = (inner >= bottom[:, None]).sum(axis=1), (outer <= top[:, None]).sum(axis=1)
    hopeful = np.minimum(*crossing).argsort(kind="stable")[: c.CUTS_TRIED].tolist()
    cuts = {place: _cut(inner[place], outer[place]) for place in hopeful}
    best = min(cuts, key=lambda place: cuts[place][0])
    return cuts[best][0], weights[best], -cuts[best][1]


def _cut(inner: np.ndarray, outer: np.ndarray) -> tuple[int, float]:
    """The fewest errors of any level that ``inner`` should not pass and ``outer`` should."""
    lowest = outer.min()
    inner, outer = np.sort(inner[inner >= lowest]), np.sort(outer[outer <= inner.max()])
    levels = np.append(lowest - 1, inner)
    errors = len(inner) - inner.searchsorted(levels, "right") + outer.searchsorted(levels, "right")
    return int(errors.min()), float(levels[errors.argmin()])
