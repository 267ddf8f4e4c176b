"""Compiled passes over chosen rows of a matrix, in float64 and without copying the rows."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile ``function`` on first use. Sums may be reordered, so that they vectorise."""
    options: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"reassoc", "contract"},
    }
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # There is no folder that the cache may be written to.
        return numba.njit(**options)(function)


@compiled
def survey(
    points: np.ndarray, rows: np.ndarray, low: np.ndarray, high: np.ndarray, mean: np.ndarray
) -> None:
    """Widen ``low`` and ``high`` to hold the rows, and add the rows' mean to ``mean``."""
    share = 1.0 / len(rows)
    for i in range(len(rows)):
        row = points[rows[i]]
        for j in range(len(row)):
            value = np.float64(row[j])
            low[j] = value if value < low[j] else low[j]
            high[j] = value if value > high[j] else high[j]
            mean[j] += value * share


@compiled
def project_rows(
    points: np.ndarray, rows: np.ndarray, centre: np.ndarray, direction: np.ndarray, out: np.ndarray
) -> None:
    """``out = (points[rows] - centre) @ direction``."""
    for i in range(len(rows)):
        row = points[rows[i]]
        total = 0.0
        for j in range(len(row)):
            total += (row[j] - centre[j]) * direction[j]
        out[i] = total
