"""Totals and remarks below a table."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from constructor.data.amounts import is_amount, split_amount
from constructor.data.formats.header import holds_values, is_value
from constructor.data.numbers import marks_missing, parse_number

MOST_ROWS = 30

_SAMPLE = 200
_BLOCK = 6  # Rows of totals and statistics that stand together.
_SUM = (
    r"(grand |sub-?|overall )?(totals?|totale|totaal|totalt|totaux|sum|summe|suma|somme|soma|summa|"
    r"gesamt\w*|insgesamt|ergebnis|razem|toplam|итого|всего|合计|合計|总计|합계)"
)
_MEAN = r"(average|avg|mean|mittelwert|durchschnitt|moyenne|promedio)"
_TOTAL = re.compile(rf"({_SUM}|{_MEAN})\b.{{0,20}}", re.IGNORECASE)
_BARE_TOTAL = re.compile(rf"({_SUM}|(?P<mean>{_MEAN}))( general| général| \(.*\))?\W*", re.I)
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
    label: the column of labels, if there is one.
    """

    cells: np.ndarray
    apart: Collection[int]
    misfits: Collection[int]
    known: Collection[str]
    label: int | None

    def footer(self) -> dict[int, str]:
        """The last rows that are no data, each as "totals" or as "a remark".

        A row that could be data is left out only as totals that add up.
        """
        found = {}
        for row in range(len(self.cells) - 1, max(0, len(self.cells) - 1 - MOST_ROWS), -1):
            filled = np.flatnonzero(self.cells[row] != "").tolist()
            if not filled or self._goes_on_as_data(row, filled):
                break
            if self._could_be_data(row, filled):
                if not self._adds_up(row, filled):
                    break
                found[row] = "totals"
            elif self._is_total(row, filled):
                found[row] = "totals"
            elif self._is_remark(row, filled):
                found[row] = "a remark"
            else:
                break
        return found

    def named_as_totals(self, end: int) -> list[int]:
        """The last rows above ``end`` that alone in their column are called a total or a mean."""
        return [
            row
            for row in range(max(2, end - _BLOCK), end)
            if any(
                _BARE_TOTAL.fullmatch(self.cells[row, at]) and not self._stands_above(row, at)
                for at in (0, self.label or 0)
            )
        ]

    def _goes_on_as_data(self, row: int, filled: list[int]) -> bool:
        """Whether a word after the first cell, such as a label, stands in its column above too."""
        words = ((at, cell) for at in filled[1:] if not is_value(cell := self.cells[row, at]))
        return any(not marks_missing(cell) and cell in self._sample(at, row) for at, cell in words)

    def _could_be_data(self, row: int, filled: list[int]) -> bool:
        """Whether a row is whole, has a label if others do, and has no word among values."""
        cells = self.cells[row].tolist()
        if row in self.misfits or len(filled) < 2:
            return False
        if self.label is not None:
            if self._stands_above(row, self.label):
                # Labels of 0 and 1 are summed too, so Total or Max among numbers outweighs one.
                filled = [at for at in filled if _is_summary(cells[at])]
            elif marks_missing(cells[self.label]):
                return False
        words = (at for at in filled if not (is_value(cells[at]) or marks_missing(cells[at])))
        return not any(at != self.label and holds_values(self._sample(at, row)) for at in words)

    def _adds_up(self, row: int, filled: list[int]) -> bool:
        """Whether a row has no label of the table, and has sums or means by name or throughout."""
        cells = self.cells[row].tolist()
        place = next((at for at in filled if not is_value(cells[at])), None)
        if place is None:
            return self._is_nameless_total(row, filled)
        if not _TOTAL.fullmatch(cells[place]) or self._stands_above(row, place):
            return False
        if self.label is not None and self._stands_above(row, self.label):
            return False
        numbers = [at for at in filled if is_amount(cells[at])]
        bare = _BARE_TOTAL.fullmatch(cells[place])
        if bare and not bare["mean"]:
            return any(self._is_sum(row, at) for at in numbers) or self._has_gap(row)
        # Average may be a grade, and Total Recall a film.
        agree = (self._is_sum(row, at, mean=bool(bare)) for at in numbers)
        return row > 2 and bool(numbers) and all(agree)

    def _is_total(self, row: int, filled: list[int]) -> bool:
        """For a row that could not be data, the name is enough."""
        cells = self.cells[row].tolist()
        place = next((at for at in filled if not is_value(cells[at])), filled[0])
        named = _TOTAL.fullmatch(cells[place])
        if not (named or _STATISTIC.fullmatch(cells[place])):
            return self._is_nameless_total(row, filled)
        if row < 2 or len(cells) < 2:
            return False
        if holds_values(self._sample(place, row)):
            return True
        if self._stands_above(row, place):
            return bool(named) and any(self._is_sum(row, at) for at in filled)
        return bool(named) or row in self.apart or self._below_totals(row)  # Max may be a name.

    def _is_nameless_total(self, row: int, filled: list[int]) -> bool:
        sums = (self._is_sum(row, at) and not self._stands_above(row, at) for at in filled)
        return row > 3 and self._has_gap(row) and all(sums)

    def _has_gap(self, row: int) -> bool:
        """Whether a value is missing in a column that has all its others."""
        gaps = (at for at, cell in enumerate(self.cells[row].tolist()) if marks_missing(cell))
        return any(not any(map(marks_missing, self._sample(at, row))) for at in gaps)

    def _stands_above(self, row: int, column: int) -> bool:
        """Whether a cell is filled, and stands in its column above or in the model."""
        cell = self.cells[row, column]
        return bool(cell) and (cell in self.known or bool((self.cells[:row, column] == cell).any()))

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
        above = self.cells[max(0, row - _BLOCK) : row].tolist()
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
        end = min(self.named_as_totals(row), default=row)
        count, tolerance = (end, 0.01) if mean else (1, 1e-9)
        for decimal in ("point", "comma"):
            if total := count * _number(self.cells[row, column], decimal):
                above = 0.0
                # Most rows that are asked about are data, which the first cells above outweigh.
                for cell in self.cells[:end, column]:
                    above += _number(cell, decimal)
                    if abs(above) > 1000 * abs(total):
                        break
                if abs(above - total) <= tolerance * abs(total):
                    return True
        return False


def _is_summary(cell: str) -> bool:
    return bool(_BARE_TOTAL.fullmatch(cell) or _STATISTIC.fullmatch(cell))


def _number(cell: str, decimal: str) -> float:
    amount = split_amount(cell)
    return (parse_number(amount.number, decimal) or 0) if amount else 0
