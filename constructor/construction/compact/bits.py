"""Sets of rows as bits, so that a table with a set for each face stays small and quick."""

import numpy as np


def pack(table: np.ndarray) -> np.ndarray:
    """Each line of truth values, packed into words."""
    words = np.zeros((*table.shape[:-1], (table.shape[-1] + 63) // 64), np.uint64)
    packed = np.packbits(table, axis=-1)
    words.view(np.uint8)[..., : packed.shape[-1]] = packed
    return words


def unpack(words: np.ndarray, length: int) -> np.ndarray:
    """The ``length`` truth values of one line."""
    return np.unpackbits(words.view(np.uint8), count=length).view(bool)
