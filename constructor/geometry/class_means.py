"""The class-mean view (Graute): the directions along which the means of groups lie far apart."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import sparse

_BLOCK = 2**22  # Values in one float64 copy of a block of rows.
_ROUNDING = 64 * np.finfo(float).eps  # What a mean can be off by, as a share of its column.
_SPARE_DIRECTIONS = 12  # They speed up the subspace iteration, and make it exact on narrow data.
_ITERATIONS = 4  # A picture needs much of the variance, and not the exact axes.

Matrix: TypeAlias = np.ndarray | sparse.csr_array | sparse.csr_matrix


@dataclass(frozen=True, eq=False)
class MeanAxes:
    """Orthonormal ``axes`` of shape (axes, features), through ``centre``, the mean of ``means``.

    M is the sum of d d^T over the differences d of all pairs of means. The first ``from_means``
    axes are its leading eigenvectors. Any others follow the variance that those leave over, and
    have the eigenvalue 0. ``shares`` are the eigenvalues as parts of M's trace.
    """

    means: np.ndarray
    centre: np.ndarray
    axes: np.ndarray
    eigenvalues: np.ndarray
    shares: np.ndarray
    from_means: int


def mean_axes(points: Matrix, groups: np.ndarray, count: int) -> MeanAxes:
    """The best ``count`` axes for the rows ``points``, or as many as there are features.

    M is n C^T C for the n centred means C, so its eigenvectors are C's right singular vectors
    and M itself is never formed. ``means`` are in the order of ``np.unique(groups)``.
    """
    count = min(count, points.shape[1])
    means = group_means(points, np.unique(groups, return_inverse=True)[1])
    centre = (means / len(means)).sum(axis=0)
    # Columns in which all means agree up to rounding must not pose as a direction.
    centred = means - centre
    centred[:, np.abs(centred).max(axis=0) <= _ROUNDING * _column_sizes(points)] = 0.0
    unit = np.abs(centred).max() or 1.0
    _, singular, directions = np.linalg.svd(centred / unit, full_matrices=False)
    rank = np.count_nonzero(singular > singular[0] * _ROUNDING * max(means.shape))
    found = int(min(count, rank, len(means) - 1))
    axes = directions[:found]
    if found < count:
        axes = np.vstack([axes, variance_axes(points, axes, count - found)])
    squares = np.pad(singular[:found] ** 2, (0, count - found))
    with np.errstate(over="ignore"):
        eigenvalues = len(means) * squares * unit * unit
    shares = squares / (np.sum(singular**2) or 1.0)
    return MeanAxes(means, centre, _fix_signs(axes), eigenvalues, shares, found)


def project(points: Matrix, centre: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """The coordinates of ``points`` on ``axes`` through ``centre``, in float64."""
    if sparse.issparse(points):
        return np.asarray(points @ axes.T - axes @ centre)
    return np.vstack([(block - centre) @ axes.T for _, block in _blocks(points)])


def _blocks(points: Matrix) -> Iterator[tuple[slice, np.ndarray]]:
    step = max(1, _BLOCK // points.shape[1])
    for start in range(0, max(1, points.shape[0]), step):
        rows = slice(start, start + step)
        yield rows, points[rows].astype(float)


def _column_sizes(points: Matrix) -> np.ndarray:
    if sparse.issparse(points):
        return np.asarray(abs(sparse.csr_array(points)).max(axis=0).toarray(), float).ravel()
    return np.maximum(points.max(axis=0).astype(float), -points.min(axis=0).astype(float))


def group_means(points: Matrix, groups: np.ndarray) -> np.ndarray:
    """The mean of each group, in float64. ``groups`` runs from 0 without a gap."""
    sizes = np.bincount(groups)
    averages = sparse.csc_array((1 / sizes[groups], (groups, np.arange(len(groups)))))
    if sparse.issparse(points):
        return np.asarray((averages @ points).toarray())
    # Summing differences from one row keeps the digits of a column that lies far from zero.
    first = points[0].astype(float)
    return first + sum(averages[:, rows] @ (block - first) for rows, block in _blocks(points))


def variance_axes(points: Matrix, taken: np.ndarray, count: int) -> np.ndarray:
    """The directions of most variance at right angles to ``taken``, by subspace iteration."""
    features = points.shape[1]
    mean = group_means(points, np.zeros(points.shape[0], int))[0]
    unit = _column_sizes(points).max() or 1.0

    def scatter_times(basis: np.ndarray) -> np.ndarray:
        if sparse.issparse(points):
            along = (points @ basis - mean @ basis) / unit
            return np.asarray((points.T @ along - np.outer(mean, along.sum(axis=0))) / unit)
        centred = ((block - mean) / unit for _, block in _blocks(points))
        return np.asarray(sum(block.T @ (block @ basis) for block in centred))

    width = min(count + _SPARE_DIRECTIONS, features - len(taken))
    image = np.random.default_rng(0).standard_normal((features, width))
    for _ in range(1 if width == features - len(taken) else _ITERATIONS):
        basis = np.linalg.qr(np.hstack([taken.T, image]))[0][:, len(taken) :]
        image = scatter_times(basis)
    _, rotation = np.linalg.eigh(basis.T @ image)
    return np.asarray((basis @ rotation[:, ::-1][:, :count]).T)


def _fix_signs(axes: np.ndarray) -> np.ndarray:
    """Make each axis's largest entry positive, so that a picture is never mirrored by chance."""
    largest = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
    return np.asarray(axes * np.sign(largest)[:, None])
