"""Compiled loops, and with them passes over chosen rows of a matrix, in float64 and uncopied.

Loading numba takes longer than a whole build for a small table, and compiling far longer, so such
a table does without. Its size alone decides that, and so a seed always gives the same network.
"""

import contextlib
import functools
import threading
import types
from collections.abc import Callable
from typing import Any

import numpy as np

_SMALL = 2**10  # At about this many values, compiled code wins back the time to load numba.
_LOADING = threading.RLock()


def is_small(points: np.ndarray) -> bool:
    """Whether work on ``points`` should stay in NumPy and Python."""
    return points.size <= _SMALL


class Kernel:
    """A function that is compiled on first use. Sums may be reordered, so that they vectorise."""

    def __init__(self, function: Any, fastmath: bool) -> None:
        self._function, self._freedoms = function, fastmath or {"reassoc", "contract"}
        self._dispatcher: Any = None
        functools.update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        return (self._dispatcher or self._load())(*arguments)

    @functools.cached_property
    def interpreted(self) -> Callable[..., Any]:
        """The function as plain Python, and so too the kernels that it calls."""
        code, names = self._function.__code__, dict(self._function.__globals__)
        called = (name for name in code.co_names if isinstance(names.get(name), Kernel))
        names.update({name: names[name].interpreted for name in called})
        return types.FunctionType(code, names)

    @property
    def _numba_type_(self) -> Any:
        """Lets one kernel call another."""
        return self._load()._numba_type_

    def _load(self) -> Any:
        with _LOADING:
            if self._dispatcher is None:
                import numba

                jit = numba.njit(nogil=True, error_model="numpy", fastmath=self._freedoms)
                dispatcher: Any = jit(self._function)
                # The error means that there is no folder to which a cache may be written.
                with contextlib.suppress(RuntimeError, OSError):
                    dispatcher._cache = _optional_cache(self._function)
                self._dispatcher = dispatcher
        return self._dispatcher


def compiled(function: Callable[..., Any] | None = None, *, fastmath: bool = False) -> Any:
    """Make ``function`` a `Kernel`. ``fastmath`` also assumes that no value is infinite or NaN."""
    if function is None:
        return functools.partial(compiled, fastmath=fastmath)
    return Kernel(function, fastmath)


def _optional_cache(function: Callable[..., Any]) -> Any:
    """A cache only saves time, so a full disk or a damaged entry must not end a build."""
    from numba.core.caching import FunctionCache

    class OptionalCache(FunctionCache):
        def load_overload(self, sig: Any, target_context: Any) -> Any:
            with contextlib.suppress(Exception):  # Unpickling half a file may raise anything.
                return super().load_overload(sig, target_context)
            with contextlib.suppress(OSError):
                self.flush()
            return None

        def save_overload(self, sig: Any, data: Any) -> None:
            with contextlib.suppress(Exception):  # It reads the index first.
                super().save_overload(sig, data)

    return OptionalCache(function)


def survey(
    points: np.ndarray, rows: np.ndarray, low: np.ndarray, high: np.ndarray, mean: np.ndarray
) -> None:
    """Widen ``low`` and ``high`` to hold the rows, and add the rows' mean to ``mean``."""
    if not is_small(points):
        _survey(points, rows, low, high, mean)
        return
    chosen = points[rows].astype(float)
    np.fmin(low, chosen.min(axis=0), out=low)
    np.fmax(high, chosen.max(axis=0), out=high)
    with np.errstate(all="ignore"):
        mean += (chosen / len(rows)).sum(axis=0)


def project_rows(
    points: np.ndarray, rows: np.ndarray, centre: np.ndarray, direction: np.ndarray, out: np.ndarray
) -> None:
    """``out = (points[rows] - centre) @ direction``."""
    if not is_small(points):
        _project_rows(points, rows, centre, direction, out)
        return
    with np.errstate(all="ignore"):
        np.matmul(points[rows] - centre, direction, out=out)


@compiled
def _survey(
    points: np.ndarray, rows: np.ndarray, low: np.ndarray, high: np.ndarray, mean: np.ndarray
) -> None:
    share = 1.0 / len(rows)
    for i in range(len(rows)):
        row = points[rows[i]]
        for j in range(len(row)):
            value = np.float64(row[j])
            low[j] = value if value < low[j] else low[j]
            high[j] = value if value > high[j] else high[j]
            mean[j] += value * share


@compiled
def _project_rows(
    points: np.ndarray, rows: np.ndarray, centre: np.ndarray, direction: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(rows)):
        row = points[rows[i]]
        total = 0.0
        for j in range(len(row)):
            total += (row[j] - centre[j]) * direction[j]
        out[i] = total
