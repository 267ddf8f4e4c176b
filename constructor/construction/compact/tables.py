"""Looks through tables of scores, which have a line for each plane and a column for each row."""

import numpy as np

from constructor.geometry.kernels import compiled


def highest(table: np.ndarray) -> np.ndarray:
    """``table.argmax(axis=0)``, which takes many times as long."""
    ranks = np.arange(len(table), 0, -1, dtype=np.min_scalar_type(len(table)))[:, None]
    return len(table) - (~(table < table.max(axis=0)) * ranks).max(axis=0).astype(np.int64)


def _plain_held(table: np.ndarray, rows: np.ndarray, face: int, least: float) -> np.ndarray:
    others = np.delete(table, face, axis=0).max(axis=0, initial=-np.inf)
    return rows[(others < 1) & (table[face] > least)]


@compiled(plain=_plain_held)
def held_rows(table: np.ndarray, rows: np.ndarray, face: int, least: float) -> np.ndarray:
    """The ``rows`` that ``face`` scores over ``least``, and every other plane under 1."""
    chosen, bound = np.empty(len(rows), np.uint8), table.dtype.type(least)
    for i in range(len(rows)):
        chosen[i] = table[face, i] > bound
    for other in range(len(table)):
        for i in range(0 if other == face else len(rows)):
            chosen[i] &= table[other, i] < np.float32(1)
    return _compress(rows, chosen)


def _plain_assigned(table: np.ndarray, rows: np.ndarray, face: int, most: float) -> np.ndarray:
    return rows[(table[face] >= table.max(axis=0)) & (table[face] < most)]


@compiled(plain=_plain_assigned)
def assigned_rows(table: np.ndarray, rows: np.ndarray, face: int, most: float) -> np.ndarray:
    """The ``rows`` that ``face`` scores under ``most``, and no other plane higher."""
    chosen, bound = np.empty(len(rows), np.uint8), table.dtype.type(most)
    for i in range(len(rows)):
        chosen[i] = table[face, i] < bound
    for other in range(len(table)):
        for i in range(len(rows)):
            chosen[i] &= table[other, i] <= table[face, i]
    return _compress(rows, chosen)


@compiled
def _compress(rows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    result, count = np.empty(len(rows), np.int64), np.uint64(0)
    for i in range(len(rows)):
        result[count] = rows[i]
        count += chosen[i]
    return result[:count]
