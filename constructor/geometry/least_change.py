"""Move a plane just enough to put given rows on their sides, and other rows hardly at all."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, get_lapack_funcs
from scipy.linalg.lapack import dposv

from constructor.geometry.soft import scores
from constructor.support.parallel import checkpoint

_SHRINKAGE = 0.01  # Directions count as having at least this share of the mean variance.
_ROUNDS = 6  # Of the working set. The caller checks the plane, so it need not converge.
_PIVOTS = 5  # Block pivoting nearly always ends by then, and may cycle if it does not.
_MOST_ADDED = 300  # In a round. Moving the worst rows moves most of the others too.


@dataclass(frozen=True, eq=False)
class Whitening:
    """Coordinates ``(x - centre) @ matrix``, in which a sample of rows has unit variance."""

    centre: np.ndarray
    matrix: np.ndarray


def fit_whitening(sample: np.ndarray) -> Whitening:
    """The whitening of the rows ``sample``."""
    centre = sample.mean(axis=0)
    centred = sample - centre
    covariance = centred.T @ centred / len(sample)
    floor = _SHRINKAGE * max(covariance.diagonal().mean(), 1e-24)
    floor += 1e-5 * covariance.trace()  # Keeps it positive definite in spite of rounding.
    covariance[np.diag_indices_from(covariance)] += floor
    factor = cholesky(covariance.T, overwrite_a=True, check_finite=False)
    return Whitening(centre, get_lapack_funcs("trtri", (factor,))(factor, overwrite_c=True)[0])


def least_change_plane(
    points: np.ndarray,
    rows: np.ndarray,
    side: np.ndarray,
    clearance: np.ndarray,
    plane: np.ndarray,
    whitening: Whitening,
) -> np.ndarray:
    """The plane closest to ``plane`` that scores each row its ``clearance`` on its ``side`` (±1).

    Closest means that the scores of the whitened sample change least in the mean square. With
    many features, whitened rows are almost orthogonal, so each can be moved almost alone. The
    caller has to check the result: rows that ask too much are left short.
    """
    start = scores(points, rows, plane)
    short = clearance - side * start
    working, block = np.empty(0, np.int64), np.empty((0, points.shape[1]), points.dtype)
    moved = plane
    for _ in range(_ROUNDS):
        checkpoint()
        short[working] = 0
        added = np.flatnonzero(short > clearance / 2)
        if len(added) == 0:
            break
        added = added[np.argsort(-short[added])[:_MOST_ADDED]]
        working = np.concatenate([working, added])
        block = np.vstack([block, (points[rows[added]] - whitening.centre) @ whitening.matrix])
        wanted = (side * clearance - start)[working]
        dual = _least_change(block, side[working], wanted)
        change = (whitening.matrix @ (dual.astype(block.dtype) @ block)).astype(float)
        moved = plane + np.append(change, -change @ whitening.centre)
        working, block = working[dual != 0], block[dual != 0]
        short = clearance - side * scores(points, rows, moved)
    return moved


def _least_change(block: np.ndarray, side: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Weights of the rows whose sum moves each by ``wanted`` or further, by block pivoting."""
    gram = (block @ block.T).astype(float)
    gram.flat[:: len(gram) + 1] += 1e-3 * gram.trace() / len(gram) + 1e-12
    used = np.ones(len(gram), bool)
    for _ in range(_PIVOTS):
        dual = np.zeros(len(gram))
        # The systems are so small that scipy's checks would cost more than LAPACK does.
        system = gram.compress(used, axis=0).compress(used, axis=1)
        dual[used] = dposv(system.T, wanted[used], overwrite_a=True)[1]
        needed = np.where(used, dual * side > 0, (wanted - gram @ dual) * side > 0)
        if (needed == used).all() or not needed.any():
            break
        used = needed
    return dual
