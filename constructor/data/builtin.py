"""The small data sets that need no download."""

from dataclasses import replace

import numpy as np

from constructor.data.arrays import table_from_arrays
from constructor.data.table import Table

BUILT_IN = ("xor", "moons", "circles", "spirals", "iris", "wine", "digits")

_ROWS_A_CLASS = 150


def built_in_table(name: str) -> Table:
    """One of `BUILT_IN`, the same at every call."""
    if name in ("iris", "wine", "digits"):
        return _from_scikit_learn(name)
    first, second = _shape(name)
    y = np.repeat([0, 1], [len(first), len(second)])
    # Rounding hides the last digits of sine and cosine, which differ between machines.
    return table_from_arrays(np.vstack([first, second]).round(4), y, name)


def _shape(name: str) -> tuple[np.ndarray, np.ndarray]:
    if name == "xor":
        return np.array([[0.0, 0.0], [1.0, 1.0]]), np.array([[0.0, 1.0], [1.0, 0.0]])
    along = np.linspace(0, 1, _ROWS_A_CLASS, endpoint=False)
    # Unlike the newer generators, RandomState promises the same numbers in every release.
    noise = np.random.RandomState(0).normal(size=(2, _ROWS_A_CLASS, 2))
    if name == "moons":
        arc = _on_circle(np.pi * along)
        return arc + 0.07 * noise[0], np.array([1.0, 0.5]) - arc + 0.07 * noise[1]
    if name == "circles":
        ring = _on_circle(2 * np.pi * along)
        return ring + 0.05 * noise[0], 0.5 * ring + 0.05 * noise[1]
    arm = (0.15 + 0.85 * along)[:, None] * _on_circle(3 * np.pi * along)
    return arm + 0.015 * noise[0], -arm + 0.015 * noise[1]


def _on_circle(angles: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _from_scikit_learn(name: str) -> Table:
    from sklearn import datasets

    data = getattr(datasets, f"load_{name}")()
    table = table_from_arrays(data.data, data.target_names[data.target], name)
    if name == "digits":
        return replace(table, image=True)
    return replace(table, names=tuple(data.feature_names), named=True)
