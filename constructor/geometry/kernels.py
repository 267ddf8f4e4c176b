"""Compiled passes over chosen rows of a matrix, in float64 and without copying the rows."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache


class _OptionalCache(FunctionCache):
    """A cache only saves time, so a full disk or a damaged entry must not end a build."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with contextlib.suppress(Exception):  # Unpickling half a file may raise anything.
            return super().load_overload(sig, target_context)
        with contextlib.suppress(OSError):
            self.flush()
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):  # It reads the index first.
            super().save_overload(sig, data)


def compiled(function: Callable[..., Any] | None = None, *, fastmath: bool = False) -> Any:
    """Compile ``function`` on first use. Sums may be reordered, so that they vectorise.

    ``@compiled(fastmath=True)`` also assumes that no value is infinite or NaN.
    """
    if function is None:
        return functools.partial(compiled, fastmath=fastmath)
    freedoms = fastmath or {"reassoc", "contract"}
    kernel = numba.njit(nogil=True, error_model="numpy", fastmath=freedoms)(function)
    # The error means that there is no folder to which a cache may be written.
    with contextlib.suppress(RuntimeError, OSError):
        kernel._cache = _OptionalCache(function)
    return kernel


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
