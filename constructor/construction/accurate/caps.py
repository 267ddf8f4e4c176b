"""Caps: nodes of layer 2 that pick out a few rows which the readout gets wrong.

Among thousands of features, one plane can cut a few dozen rows off from all the others. It then
lies so close to them that hardly any unseen row falls beyond it, and it needs no node in layer 1.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from constructor.construction.accurate import constants as c
from constructor.construction.accurate.features import FeatureMatrix, Map
from constructor.construction.accurate.fit import gram_matrix
from constructor.geometry.planes import Plane, separate_sets
from constructor.support.progress import report


@dataclass(frozen=True, eq=False)
class Cap:
    """``features @ weights + offset`` is at least 1 on ``rows``, and at most 0 on other classes.

    Both hold with room for rounding.
    """

    rows: np.ndarray
    weights: np.ndarray
    offset: float


@dataclass(frozen=True, eq=False)
class _Group:
    """Rows of one class, and the rows of others that have stood in their way."""

    rows: np.ndarray
    rivals: np.ndarray
    rounds: int = 0


@dataclass(frozen=True, eq=False)
class _Whitening:
    """The Cholesky factor of the features' covariance."""

    matrix: FeatureMatrix
    factor: np.ndarray

    def whiten(self, features: np.ndarray) -> np.ndarray:
        return solve_triangular(self.factor, features.T, lower=True, check_finite=False).T

    def unwhiten(self, normals: np.ndarray) -> np.ndarray:
        return solve_triangular(self.factor, normals.T, lower=True, trans="T", check_finite=False).T


def cap_rows(
    matrix: FeatureMatrix,
    y: np.ndarray,
    wrong: np.ndarray,
    noise: np.ndarray,
    each: Map,
    *,
    solver: str,
    most: int,
) -> list[Cap]:
    """At most ``most`` caps for the rows ``wrong``. Some of the rows may be left without one."""
    whitening = _whitening(matrix, each)
    rank = np.median(np.square(whitening.whiten(matrix.kept[0][:128, :-1])).sum(axis=1))
    size = max(1, min(int(rank) // c.RANK_A_ROW, -(-len(wrong) // min(c.FEW_CAPS, max(most, 1)))))
    groups = [
        _Group(part, part[:0])
        for rows in (wrong[y[wrong] == label] for label in np.unique(y[wrong]))
        for part in np.array_split(rows, -(-len(rows) // size))
    ]
    if len(groups) > most:
        return []

    caps: list[Cap] = []
    while groups:
        report("Correcting rows", sum(len(cap.rows) for cap in caps), len(wrong))
        tried, pending = groups[: c.PASS], groups[c.PASS :]
        batches = [tried[start : start + c.BATCH] for start in range(0, len(tried), c.BATCH)]
        weights = np.vstack(list(each(lambda batch: _planes(whitening, batch, solver), batches)))
        for group, weight, height in zip(
            tried, weights, matrix.times(weights.T, each).T, strict=True
        ):
            room = noise * np.linalg.norm(weight[:-1])
            low = float((height[group.rows] - room[group.rows]).min())
            high = np.where(y == y[group.rows[0]], -np.inf, height + room)
            if low > 0 and high.max() <= c.HIGHEST_RIVAL * low:
                caps.append(
                    Cap(
                        group.rows,
                        weight / ((1 - c.CAP_START) * low),
                        -c.CAP_START / (1 - c.CAP_START),
                    )
                )
            else:
                pending += _next_tries(group, high, low)
        groups = pending[: most - len(caps)]
    return caps


def _next_tries(group: _Group, high: np.ndarray, low: float) -> list[_Group]:
    """The group with the rivals that are too high, or else its halves, if it has any."""
    rivals = np.setdiff1d(np.flatnonzero(high > c.HIGHEST_RIVAL * low), group.rivals)
    if low > 0 and len(rivals) and group.rounds < c.CAP_ROUNDS:
        highest = rivals[np.argsort(-high[rivals], kind="stable")[: c.NEW_RIVALS]]
        return [replace(group, rivals=np.append(group.rivals, highest), rounds=group.rounds + 1)]
    halves = np.array_split(group.rows, 2) if len(group.rows) > 1 else []
    return [_Group(half, half[:0]) for half in halves]


def _whitening(matrix: FeatureMatrix, each: Map) -> _Whitening:
    rows = sum(map(len, matrix.kept))
    gram = gram_matrix(matrix.kept, np.ones(rows, bool), 4 * matrix.kept[0].shape[1], each)[
        :-1, :-1
    ]
    gram[np.diag_indices_from(gram)] += c.RIDGE
    factor = cholesky(gram.T, lower=True, check_finite=False)
    return _Whitening(matrix, factor)


def _planes(whitening: _Whitening, groups: list[_Group], solver: str) -> np.ndarray:
    """The weights of a cap for each group, together since each solve reads the whole factor."""
    members = [np.append(group.rows, group.rivals) for group in groups]
    features = whitening.matrix.features(whitening.matrix.points[np.concatenate(members)])
    ends = np.cumsum([len(rows) for rows in members])[:-1]
    whitened = np.split(whitening.whiten(features[:, :-1]), ends)
    normals = [_normal(part, len(g.rows), solver) for g, part in zip(groups, whitened, strict=True)]
    return np.pad(whitening.unwhiten(np.array(normals)), ((0, 0), (0, 1)))


def _normal(whitened: np.ndarray, count: int, solver: str) -> np.ndarray:
    """A normal that puts the first ``count`` rows at 1 or more, above the rest and the mean row.

    It is 0 if there is none. Whitening makes the widest plane the one that other rows vary least
    along.
    """
    basis, coordinates = np.linalg.qr(whitened.T)
    own, rivals = np.split(coordinates.T.astype(float), [count])
    plane = separate_sets(np.vstack([rivals, np.zeros(own.shape[1])]), own, solver)
    if not isinstance(plane, Plane):
        return np.zeros(len(basis), np.float32)
    return basis @ (plane.normal / (own @ plane.normal).min()).astype(np.float32)
