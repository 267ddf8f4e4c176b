"""Holding a file to the limits as its bytes go by, before any of them is kept or parsed."""

import numpy as np

from constructor.data import limits

# Packed files, archives, old workbooks, Parquet, NPY and IDX have no lines to count.
_BINARY = (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"PK\3\4", b"\xd0\xcf", b"PAR1", b"\x93NUM", b"\0\0")
_SEPARATORS = (b" ", b",", b";", b"\t", b"|")


class Meter:
    """Counts bytes, and in text the lines, the cells and the cells of the line that is open.

    A line with too many cells is longer than a chunk, so it is always open at a chunk's end.
    """

    def __init__(self, source: str) -> None:
        self.source = source
        self.bytes = self.lines = self.cells = self.width = 0
        self._separator = self._last = b""

    def add(self, chunk: bytes) -> None:
        """Count the next ``chunk``, or refuse the file."""
        if not self.bytes and not chunk.startswith(_BINARY):
            self._separator = max(_SEPARATORS[1:], key=chunk.count)
            self._separator = self._separator if self._separator in chunk else b" "
        self.bytes += len(chunk)
        limits.check_limit(self.source, self.bytes, limits.MAX_BYTES, "bytes or more")
        if not self._separator:
            return
        chunk, self._last = self._last + chunk, b" " * chunk.endswith(b" ")
        end = b"\n" if b"\n" in chunk else b"\r"
        self.lines += chunk.count(end)
        self.cells += self._separators(chunk)
        self.width += self._separators(chunk.partition(end)[0])
        limits.check_limit(self.source, self.width + 1, limits.MAX_FEATURES, "columns or more")
        limits.check_limit(self.source, self.lines - 1, limits.MAX_ROWS, "rows or more")
        limits.check_limit(self.source, self.cells, limits.MAX_TEXT_CELLS, "cells or more")
        if end in chunk:
            self.width = self._separators(chunk.rpartition(end)[2])

    def _separators(self, piece: bytes) -> int:
        if self._separator != b" " or b" " not in piece:
            return piece.count(self._separator)
        codes = np.frombuffer(piece, np.uint8)
        return int(np.count_nonzero((codes[:-1] == 32) & (codes[1:] > 32)))
