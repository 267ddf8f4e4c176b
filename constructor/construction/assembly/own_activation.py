"""Finds out, by sampling, which theorem covers a user's own activation function.

Sampling can be fooled, but a wrong guess only makes a network that fails on its rows.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from constructor.construction.assembly.shape import COVERED, Activation
from constructor.errors import InputError
from constructor.model.activations import ACTIVATIONS, Nonlinearity

_PER_OCTAVE = 64
_RIGHT = np.exp2(np.arange(-24 * _PER_OCTAVE, 40 * _PER_OCTAVE + 1) / _PER_OCTAVE)
_GRID = np.concatenate([-_RIGHT[::-1], [0.0], _RIGHT])
_LEVEL = 1e-5  # A tail has levelled off if its last octave moves less than this share.
_NOISE = 1e-12
_FURTHEST_USED = 2.0**20


@dataclass(frozen=True)
class OnArrays:
    """A function of arrays, tensors or single numbers, as a function of arrays."""

    function: Callable[[Any], Any]
    takes: Literal["arrays", "tensors", "numbers"]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        # In float64, where exp overflows much later. A copy, as the function may work in place.
        wide = np.array(x, np.float64)
        with np.errstate(all="ignore"):
            return np.asarray(self._apply(wide), x.dtype)

    def _apply(self, x: np.ndarray) -> Any:
        if self.takes == "tensors":
            import torch

            with torch.no_grad():
                return self.function(torch.from_numpy(x)).numpy()
        return self.function(x) if self.takes == "arrays" else np.vectorize(self.function, "d")(x)


def examine(function: Callable[[Any], Any]) -> Activation:
    """The `Activation` for ``function``, or an error that names the condition that it breaks."""
    name = _name_of(function)
    f = _on_arrays(function, name)
    x, values = _sample(f, name)
    nonlinearity = Nonlinearity(name, function=f)
    floor = float(values[0])
    rise = partial(_rise, f, floor)
    if values.min() == values.max():
        raise InputError(f"Cannot build with {name}: it is constant. {COVERED}")

    highest = np.maximum.accumulate(values)
    falls = highest - values > _NOISE * np.maximum(np.abs(highest), min(1.0, np.ptp(values)))
    if falls.any():
        near = (x > 2.0**-4) & (x < 2.0**4)  # Further out, a positive value may underflow.
        if not values[x <= 0].any() and values.min() >= 0 and values[near].all():
            return Activation(nonlinearity, 0.0, rise, None)
        place = x[np.argmax((highest - values) / (1 + np.abs(x)))]
        raise InputError(
            f"Cannot build with {name}: it is not increasing (at x = {place:.3g} it is lower "
            f"than further left). {COVERED}"
        )

    span = values[-1] - floor
    if values[_PER_OCTAVE] - floor > _LEVEL * min(span, max(1.0, abs(floor))):
        raise InputError(f"Cannot build with {name}: it has no left asymptote. {COVERED}")
    saturates = bool(values[-1] - values[-1 - _PER_OCTAVE] <= _LEVEL * span)
    top = span if saturates else values[x <= _FURTHEST_USED][-1] - floor
    reach = partial(_reach, f, floor, x, highest)
    return Activation(nonlinearity, floor, rise, reach, float(top), saturates)


def _name_of(function: object) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    # The names of the built-in activations promise an error bound, which this one lacks.
    return f"own {name}" if name in ACTIVATIONS else "own function" if name == "<lambda>" else name


def _on_arrays(function: Callable[[Any], Any], name: str) -> OnArrays:
    trial = np.linspace(-1.0, 1.0, 6).reshape(2, 3)
    ways = [OnArrays(function, "arrays"), OnArrays(function, "numbers")]
    if "torch" in sys.modules:
        ways.insert(1, OnArrays(function, "tensors"))
    cause = None
    for f in ways:
        try:
            values = f(trial)
            if values.shape == trial.shape and np.allclose(
                values[:1, :1], f(trial[:1, :1]), equal_nan=True
            ):
                return f
        except Exception as error:  # The user's code may fail in any way on the wrong type.
            cause = cause or error
    raise InputError(
        f"Cannot build with {name}: an activation has to map each number of an array or tensor "
        "to one number, whatever the others are."
    ) from cause


def _sample(f: OnArrays, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The widest stretch of the grid round 0 on which ``f`` does not overflow, with its values."""
    for limit in 2.0 ** np.arange(40, 4, -1):
        x = _GRID[np.abs(_GRID) <= limit]
        try:
            values = f(x)
        except (OverflowError, ValueError, ZeroDivisionError):
            continue
        if np.isfinite(values).all():
            return x, values
    raise InputError(f"Cannot build with {name}: it is not finite everywhere from -32 to 32.")


def _rise(f: OnArrays, floor: float, x: float) -> float:
    return float(f(np.array([x]))[0]) - floor


def _reach(f: OnArrays, floor: float, x: np.ndarray, values: np.ndarray, level: float) -> float:
    """Where ``f - floor`` passes ``level``: between two samples, then in finer and finer ones."""
    for _ in range(6):
        after = int(np.clip(np.searchsorted(values - floor, level, side="right"), 1, len(x) - 1))
        x = np.linspace(x[after - 1], x[after], 65)
        values = f(x)
    return float(x[0])
