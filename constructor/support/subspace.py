"""How rows vary, and the few directions in which they vary most."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from constructor.support.parallel import in_threads

_SAMPLE = 4096  # Many times the axes that are asked for, and cheap at any number of rows.
_SPARE = 16  # Further directions make two rounds of subspace iteration enough.
_BLOCK = 2**20  # So many values make a part of a covariance worth a thread.


def leading_axes(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Orthonormal columns, ``count`` at most, close to the first principal axes of a sample."""
    sample = points[np.sort(rng.permutation(len(points))[:_SAMPLE])]
    sample -= sample.mean(axis=0)
    sample /= max(np.abs(sample).max(), np.finfo(sample.dtype).tiny)
    return _iterate(lambda axes: sample.T @ (sample @ axes), sample, count, rng)


def moments(sample: np.ndarray, jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the covariance of the rows ``sample``, the same for any ``jobs``."""
    centre = sample.mean(axis=0)

    def scatter(block: np.ndarray) -> np.ndarray:
        centred = block - centre
        return centred.T @ centred

    blocks = np.array_split(sample, min(1 + sample.size // _BLOCK, 4))
    return centre, reduce(np.add, in_threads(scatter, blocks, jobs)) / len(sample)


def leading_axes_of(covariance: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`leading_axes` for rows whose covariance is at hand, which is quicker."""
    scaled = covariance / max(covariance.diagonal().max(), np.finfo(covariance.dtype).tiny)
    return _iterate(lambda axes: scaled @ axes, covariance, count, rng)


def _iterate(
    scatter: Callable[[np.ndarray], np.ndarray],
    like: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    axes = rng.standard_normal((like.shape[1], count + _SPARE)).astype(like.dtype)
    for _ in range(2):
        axes = np.linalg.qr(scatter(axes))[0]
    turn = np.linalg.eigh(axes.T.astype(float) @ scatter(axes))[1][:, ::-1]
    return np.ascontiguousarray((axes @ turn[:, :count]).astype(like.dtype))
