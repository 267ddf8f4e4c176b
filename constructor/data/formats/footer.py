"""Totals and remarks below a table."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from constructor.data.amounts import split_amount
from constructor.data.formats.header import holds_values, is_value
from constructor.data.numbers import marks_missing, parse_number

MOST_ROWS = 30

_SAMPLE = 200
_TOTAL = re.compile(
    r"(grand |sub-?|overall )?(totals?|totale|totaal|totalt|totaux|sum|summe|suma|somme|soma|summa|"
    r"gesamt\w*|insgesamt|ergebnis|итого|всего|合计|合計|总计|합계|average|avg|mean|mittelwert|"
    r"durchschnitt|moyenne|promedio)\b.{0,20}",
    re.IGNORECASE,
)
_STATISTIC = re.compile(
    r"(count|min|minimum|max|maximum|median|std|st\.? ?dev|sd)\W*", re.IGNORECASE
)
_CAPTION = re.compile(r"[^\W\d][^:]{0,40}[:\uff1a](\s|$)")
_REMARK = re.compile(r"[#*(\[†©]|//|--|==")
_ERROR = re.compile(r"#\S+[!?]")


@dataclass(frozen=True)
class Body:
    """A table's cells, which may end in rows that are no data.

    apart: the rows that follow an empty line.
    misfits: the rows that had too few or too many cells.
    known: the model's categories and classes.
    """

    cells: np.ndarray
    apart: Collection[int]
    misfits: Collection[int]
    known: Collection[str]

    def footer(self) -> dict[int, str]:
        """The last rows that are no data, each as "totals" or as "a remark"."""
        found = {}
        for row in range(len(self.cells) - 1, max(0, len(self.cells) - 1 - MOST_ROWS), -1):
            filled = np.flatnonzero(self.cells[row] != "").tolist()
            if not filled or self._goes_on_as_data(row, filled):
                break
            if self._is_total(row, filled):
                found[row] = "totals"
            elif self._is_remark(row, filled):
                found[row] = "a remark"
            else:
                break
        return found

    def _goes_on_as_data(self, row: int, filled: list[int]) -> bool:
        """Whether a word after the first cell, such as a label, stands in its column above too."""
        words = ((at, cell) for at in filled[1:] if not is_value(cell := self.cells[row, at]))
        return any(not marks_missing(cell) and cell in self._sample(at, row) for at, cell in words)

    def _is_total(self, row: int, filled: list[int]) -> bool:
        """By its name and a gap or a sum, or without a name by a gap and nothing but sums."""
        cells = self.cells[row].tolist()
        place = next((at for at in filled if not is_value(cells[at])), filled[0])
        first = cells[place]
        named = _TOTAL.fullmatch(first)
        if not (named or _STATISTIC.fullmatch(first) or "" in cells) or row < 2:
            return False
        gaps = [at for at, cell in enumerate(cells) if marks_missing(cell)]
        gap = any(not any(map(marks_missing, self._sample(at, row))) for at in gaps)
        if not (named or _STATISTIC.fullmatch(first)):
            return gap and row > 3 and all(self._is_sum(row, at) for at in filled)
        if holds_values(self._sample(place, row)):
            return len(cells) > 1
        if first in self.known or (self.cells[:row, place] == first).any():
            return bool(named) and "" in cells and any(self._is_sum(row, at) for at in filled)
        # Max may be a name and Total a company, but not with a gap in a column that has none.
        evident = gap and (named or row in self.apart or self._below_totals(row))
        numbers = [
            at for at in filled if _number(cells[at], "point") or _number(cells[at], "comma")
        ]
        return bool(evident) or (
            bool(named and numbers)
            and (
                any(self._is_sum(row, at) for at in numbers)
                or all(self._is_sum(row, at, mean=True) for at in numbers)
            )
        )

    def _is_remark(self, row: int, filled: list[int]) -> bool:
        """Text that is unlike its column, in a row that has little else."""
        first, width = self.cells[row, filled[0]], self.cells.shape[1]
        column = self._sample(filled[0], row)
        if is_value(first) or _ERROR.fullmatch(first) or first in self.known or first in column:
            return False
        if marks_missing(first) or not any(map(str.isalpha, first)):
            return row in self.misfits and len(filled) == 1 and len(first) > 2
        caption, valued = bool(_CAPTION.match(first)), holds_values(column)
        if caption and valued:
            return True
        longest = max((len(cell.split()) for cell in column), default=0)
        sentence = len(first.split()) > longest + 1
        marked = caption or _REMARK.match(first) or row in self.apart
        if row in self.misfits:
            return bool(marked or sentence or (valued and len(filled) == 1))
        if filled[-1] == width - 1:
            alone = len(filled) == 1 and width > 1 and (caption or _REMARK.match(first))
            return bool(alone) or (width == 1 and valued and sentence)
        if len(filled) == 1:
            word = valued and width > 2 and (" " in first or not first[0].isdigit())
            return bool(marked or sentence or word)
        evident = caption or row in self.apart or (marked and valued)
        return bool(evident) and len(filled) <= max(2, width // 2)

    def _below_totals(self, row: int) -> bool:
        above = self.cells[max(0, row - 6) : row].tolist()
        return any(_TOTAL.fullmatch(next(filter(None, cells), "")) for cells in above)

    def _sample(self, column: int, row: int) -> list[str]:
        """The first cells of a column above ``row``."""
        return list(self.cells[self._usual[self._usual < row], column].tolist())

    @cached_property
    def _usual(self) -> np.ndarray:
        """The first rows, without those that may be part of the footer themselves."""
        usual = [0]
        for row, cells in enumerate(self.cells[1:_SAMPLE].tolist(), 1):
            first, *rest = [*filter(None, cells), ""]
            named = _TOTAL.fullmatch(first) or _STATISTIC.fullmatch(first) or _CAPTION.match(first)
            usual += [row] * (len(rest) > (len(cells) > 1) and not named)
        return np.array(usual)

    def _is_sum(self, row: int, column: int, mean: bool = False) -> bool:
        """Whether a cell is the sum of those above it, or their mean, which is often rounded."""
        count, tolerance = (row, 0.01) if mean else (1, 1e-9)
        for decimal in ("point", "comma"):
            if total := count * _number(self.cells[row, column], decimal):
                above = 0.0
                # Most rows that are asked about are data, which the first cells above outweigh.
                for cell in self.cells[:row, column]:
                    above += _number(cell, decimal)
                    if abs(above) > 1000 * abs(total):
                        break
                if abs(above - total) <= tolerance * abs(total):
                    return True
        return False


def _number(cell: str, decimal: str) -> float:
    amount = split_amount(cell)
    return (parse_number(amount.number, decimal) or 0) if amount else 0
