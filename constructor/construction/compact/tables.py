"""Looks through tables of scores, which have a line for each plane and a column for each row."""

import numpy as np


def highest(table: np.ndarray) -> np.ndarray:
    """``table.argmax(axis=0)``, which takes many times as long."""
    ranks = np.arange(len(table), 0, -1, dtype=np.min_scalar_type(len(table)))[:, None]
    return len(table) - (~(table < table.max(axis=0)) * ranks).max(axis=0).astype(np.int64)
