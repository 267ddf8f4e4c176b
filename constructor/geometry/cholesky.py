"""Solves with a Gram matrix, inside compiled loops. At these sizes LAPACK takes longer."""

import numpy as np

from constructor.geometry.kernels import compiled, simd
from constructor.geometry.products import padded


def _plain_solve(matrix: np.ndarray, ridge: float, floor: float, vector: np.ndarray) -> np.ndarray:
    system = matrix[: len(vector), : len(vector)].astype(float)
    system[np.diag_indices_from(system)] += ridge + floor * system.diagonal()
    return np.linalg.solve(np.triu(system) + np.triu(system, 1).T, vector)


@compiled(plain=_plain_solve)
def solve(matrix: np.ndarray, ridge: float, floor: float, vector: np.ndarray) -> np.ndarray:
    """``(matrix + ridge I)^-1 @ vector`` in float64, by Cholesky, from the upper triangle.

    The diagonal grows by the share ``floor`` too, which absorbs the matrix's rounding errors.
    """
    size = len(vector)
    # The factor is U' D U with U's rows unscaled. The vector rides along as a last column.
    factor = np.zeros((padded(size), padded(size + 1)))
    above, inverses, lanes = np.zeros(padded(size)), np.empty(size), simd.lanes(factor)
    for i in range(size):
        row, given = factor[i, i:], matrix[i, i:size]
        for j in range(len(given)):
            row[j] = given[j]
        factor[i, size] = vector[i]
    for i in range(size):
        for j in range(i):
            above[j] = -factor[j, i] * inverses[j]
        for k in range(i - i % lanes, size + 1, lanes):
            total = simd.zeros(factor)
            for j in range(0, i, simd.HEIGHT):
                total += simd.spread(above, (j,)) * simd.load_lines(factor, (j, k))
            simd.add_lines(factor, (i, k), total)
        inverses[i] = 1 / (max(factor[i, i], 0.0) + ridge + floor * matrix[i, i])
    result = np.empty(size)
    for i in range(size):
        result[i] = factor[i, size]
    for i in range(size - 1, -1, -1):
        result[i] = value = result[i] * inverses[i]
        for j in range(i):
            result[j] -= factor[j, i] * value
    return result
