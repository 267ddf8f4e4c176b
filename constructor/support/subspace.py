"""The few directions in which rows vary most."""

import numpy as np

_SAMPLE = 4096  # Many times the axes that are asked for, and cheap at any number of rows.
_SPARE = 16  # Further directions make two rounds of subspace iteration enough.


def leading_axes(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Orthonormal columns, ``count`` at most, close to the first principal axes of a sample."""
    sample = points[np.sort(rng.permutation(len(points))[:_SAMPLE])]
    sample -= sample.mean(axis=0)
    sample /= max(np.abs(sample).max(), np.finfo(sample.dtype).tiny)
    axes = rng.standard_normal((points.shape[1], count + _SPARE)).astype(points.dtype)
    for _ in range(2):
        axes = np.linalg.qr(sample.T @ (sample @ axes))[0]
    projected = (sample @ axes).astype(float)
    turn = np.linalg.eigh(projected.T @ projected)[1][:, ::-1]
    return np.ascontiguousarray((axes @ turn[:, :count]).astype(points.dtype))
