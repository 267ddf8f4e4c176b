"""The soft-margin plane of `soft`, for rows with so many features that few rows decide it."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from constructor.geometry.soft import Softness, newton_plane, scores
from constructor.support.parallel import checkpoint

_ROUNDS = 5  # Of the working set. The caller checks the plane, so it need not converge.
_PIVOTS = 5  # Block pivoting nearly always ends by then, and may cycle if it does not.
_FEWEST_ADDED = 200  # A system of this size costs less than a further pass over the rows.
_TOLERANCE = 0.1  # Rows outside the working set may fall this far short.
_OUTLIER = 4.0  # At a shortfall of this many times its scale, a row has 0.3% of its weight.


def dual_plane(
    points: np.ndarray,
    inside: np.ndarray,
    outside: np.ndarray,
    start: np.ndarray,
    softness: Softness,
) -> np.ndarray:
    """Improve ``start`` on a working set, to which each round adds the rows that fall short."""
    rows = np.concatenate([inside, outside])
    is_outside = np.arange(len(rows)) >= len(inside)
    side = np.where(is_outside, 1.0, -1.0)
    full = softness.outside_weight ** (side / 2)
    scale = np.where(is_outside, softness.outside_scale, softness.inside_scale)
    shortfall = 1 - side * scores(points, rows, start)
    if np.count_nonzero((shortfall > 0.5) & (shortfall < 2 * scale)) > 3 * points.shape[1]:
        return newton_plane(points, inside, outside, start, softness, 2 * _PIVOTS)

    plane, working = start, np.empty(0, np.int64)
    for turn in range(_ROUNDS):
        checkpoint()
        violated = (shortfall > (_TOLERANCE if turn else -1)) & (shortfall < _OUTLIER * scale)
        violated[working] = False
        added = np.flatnonzero(violated)
        if len(added) == 0:
            break
        most = max(_FEWEST_ADDED, min(np.count_nonzero(shortfall[added] > 0.5), points.shape[1]))
        working = np.concatenate([working, added[np.argsort(-shortfall[added])[:most]]])
        if np.ptp(side[working]) == 0:
            rival = np.flatnonzero(side != side[working[0]])
            working = np.append(working, rival[shortfall[rival].argmax()])
        plane, used = _solve_working_set(
            points[rows[working]],
            side[working],
            shortfall[working],
            full[working],
            scale[working],
            softness,
        )
        working = working[used]
        shortfall = 1 - side * scores(points, rows, plane)
    return plane


def _solve_working_set(
    block: np.ndarray,
    side: np.ndarray,
    shortfall: np.ndarray,
    full: np.ndarray,
    scale: np.ndarray,
    softness: Softness,
) -> tuple[np.ndarray, np.ndarray]:
    """The plane for these rows, by block pivoting on their Gram matrix, and its support."""
    centre = block.mean(axis=0)
    block -= centre
    gram = (block @ block.T).astype(float)
    size = max(float(gram.diagonal().mean()), 1e-24)
    # The floor keeps the matrix positive definite in spite of the rounding in its entries.
    ridge = size * max(softness.ridge / block.shape[1], 1e-4)
    used = np.ones(len(side), bool)
    pivots = 0
    while pivots < _PIVOTS:
        weight = full / (1 + (np.maximum(shortfall, 0) / scale) ** 2) ** 2
        system = gram[used][:, used]
        system[np.diag_indices_from(system)] += ridge / weight[used]
        factor = cho_factor(system.T, overwrite_a=True, check_finite=False)
        targets = np.column_stack([side[used], np.ones(len(system))])
        to_sides, to_ones = cho_solve(factor, targets, check_finite=False).T
        offset = to_sides.sum() / to_ones.sum()
        dual = np.zeros(len(side))
        dual[used] = to_sides - offset * to_ones
        projected = gram @ dual
        steepness = dual @ projected / softness.steepest**2
        if steepness > 1:
            ridge *= min(max(steepness, 1.5), 100.0)
            continue
        pivots += 1
        shortfall = 1 - side * (projected + offset)
        if np.array_equal(shortfall > 0, used) or np.unique(side[shortfall > 0]).size < 2:
            break
        used = shortfall > 0
    normal = (dual.astype(block.dtype) @ block).astype(float)
    return np.append(normal, offset - normal @ centre), used | (dual != 0)
