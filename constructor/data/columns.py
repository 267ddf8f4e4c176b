"""What kind of column each one is, and its cells as the numbers that a model takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from constructor.data import limits
from constructor.data.dates import ORDERS, is_date, parse_date
from constructor.data.labels import Matcher, in_order
from constructor.data.numbers import (
    BOOLEANS,
    MISSING,
    decimal_votes,
    is_missing,
    is_number,
    number_text,
    parse_number,
    plain_numbers,
    reads_both_ways,
    unit_of,
)
from constructor.data.reading import Reading
from constructor.data.table import Table, distinct, tidy
from constructor.errors import InputError
from constructor.model.schema import Column
from constructor.support.wording import listed, quoted

_SAMPLE = 2000  # Cells that tell a column's kind. Every cell is then held to that kind.
_FEW = 10  # So few values like "36 months" are categories.


@dataclass(frozen=True)
class Habits:
    """How a whole table writes numbers and dates, for a column that does not show it itself."""

    table: Table
    reading: Reading

    @cached_property
    def decimals(self) -> set[str]:
        """The decimal marks that some column of numbers clearly uses."""
        votes = [decimal_votes(cells) for cells in self._columns_of(is_number)]
        return {max(vote, key=vote.__getitem__) for vote in votes if any(vote.values())}

    @cached_property
    def orders(self) -> set[str]:
        """The orders of day and month that some column of dates clearly uses."""
        return {order for cells in self._columns_of(is_date) if (order := _shown_order(cells))}

    def _columns_of(self, test: Callable[[str], bool]) -> list[list[str]]:
        samples = [_sample(column) for column in self.table.columns if column.dtype.kind == "T"]
        return [cells for cells in samples if _mostly(test, cells)]


@dataclass(frozen=True)
class Cells:
    """One column of a table, ready to be read as any kind."""

    habits: Habits
    index: int

    def guess(self, categorical: bool = False) -> Column:
        """The column's kind. A stray word does not turn numbers or dates into categories."""
        name = self._table.names[self.index]
        if categorical:
            return self._as_categories()
        if self._values.dtype.kind == "b":
            return Column(name, "boolean", BOOLEANS)
        declared = name in self._table.declared
        if self._values.dtype.kind != "T" or self._plain is not None:
            return self._as_categories() if declared else Column(name)
        cells = _sample(self._values) or [text for text in self._texts if not is_missing(text)]
        if not declared and (not cells or _mostly_numbers(cells)):
            return Column(name)
        if self._all_truths():
            return Column(name, "boolean", BOOLEANS)
        if all(map(is_date, cells)) if declared else _mostly(is_date, cells):
            return Column(name, "date")
        if not declared:
            self._refuse_units(cells)
        return self._as_categories()

    def read(self, column: Column, advice: str = "", strict: bool = True) -> np.ndarray:
        """The cells as ``column`` takes them, in float64: numbers, days or codes, or NaN.

        Unless ``strict``, a category that ``column`` lacks gets the code -1.
        """
        if column.kind == "category":
            return self._codes(column.categories, strict)
        if self._values.dtype.kind != "T":
            if column.kind == "date" and not np.isnan(self._values).all():
                raise self._table.fault(0, self.index, "the model takes a date, not a number.")
            return self._values.astype(np.float64)
        # A matrix of booleans gives a model columns of numbers, and a CSV file true and false.
        if column.kind == "number" and not self._all_truths():
            return self._numbers(advice)
        if column.kind == "date":
            order = self._order()
            return self._each(lambda text: parse_date(text, order), f"is not a date.{advice}")
        truth = {"false": 0.0, "true": 1.0, "0": 0.0, "1": 1.0, "0.0": 0.0, "1.0": 1.0}
        return self._each(lambda text: truth.get(text.lower()), "is neither true nor false.")

    @property
    def _table(self) -> Table:
        return self.habits.table

    @property
    def _values(self) -> np.ndarray:
        return self._table.columns[self.index]

    @cached_property
    def _plain(self) -> np.ndarray | None:
        return plain_numbers(self._values)

    @cached_property
    def _distinct(self) -> tuple[list[str], np.ndarray]:
        values, inverse = distinct(self._values)
        if self._values.dtype.kind == "T":
            return [tidy(value) for value in values], inverse
        if self._values.dtype.kind == "b":
            return [BOOLEANS[value] for value in values], inverse
        return ["" if value != value else number_text(value) for value in values], inverse

    @property
    def _texts(self) -> list[str]:
        return self._distinct[0]

    def _fault(self, text: str, problem: str) -> InputError:
        row = int(np.argmax(self._distinct[1] == self._texts.index(text)))
        return self._table.fault(row, self.index, f"{quoted(text)} {problem}")

    def _each(self, parse: Callable[[str], float | None], problem: str) -> np.ndarray:
        parsed = [parse(text) for text in self._texts]
        for text, value in zip(self._texts, parsed, strict=True):
            if value is None and not is_missing(text):
                raise self._fault(text, problem)
        return np.array(parsed, dtype=np.float64)[self._distinct[1]]

    def _all_truths(self) -> bool:
        cells = _sample(self._values) if self._plain is None else []
        if not cells or any(cell.lower() not in BOOLEANS for cell in cells):
            return False
        return all(text.lower() in BOOLEANS or is_missing(text) for text in self._texts)

    def _as_categories(self) -> Column:
        name = self._table.names[self.index]
        limits.check_limit(
            f"Column {quoted(name)} of {self._table.source}",
            len(set(self._values[self._values == self._values].tolist()) - {""}),
            limits.MAX_CATEGORIES,
            "categories",
            f"If it holds IDs or free text, leave it out with --drop {quoted(name)}.",
        )
        gaps = {text for text in self._texts if text.lower() in MISSING}
        # Beside blanks, NA may well be North America, so two spellings are never merged.
        categories = set(self._texts) - (gaps if len(gaps) == 1 else {""})
        return Column(name, "category" if categories else "number", tuple(in_order(categories)))

    def _codes(self, categories: Sequence[str], strict: bool) -> np.ndarray:
        matcher, known = Matcher(categories), listed(map(quoted, categories))

        def code(text: str) -> int | None:
            found = matcher.find(text)
            return -1 if found is None and not strict and not is_missing(text) else found

        return self._each(code, f"is not a category of the model, which knows {known}.")

    def _numbers(self, advice: str) -> np.ndarray:
        decimal = self.habits.reading.decimal
        if self._plain is not None and decimal != "comma" and not self._may_be_thousands():
            return self._plain
        decimal = decimal or self._decimal()
        if decimal == "comma" and (numbers := plain_numbers(self._values, decimal)) is not None:
            return numbers
        mark = " with a decimal comma" if decimal == "comma" else ""
        return self._each(
            lambda text: parse_number(text, decimal), f"is not a number{mark}.{advice}"
        )

    def _may_be_thousands(self) -> bool:
        """Whether points could be those of 1.234,5, as other columns have decimal commas."""
        if self.habits.reading.decimal:
            return False
        dotted = (cell for cell in self._values.tolist() if "." in cell)
        first = next(dotted, None)
        if first is None or not reads_both_ways(first):
            return False
        return all(map(reads_both_ways, dotted)) and "comma" in self.habits.decimals

    def _decimal(self) -> str:
        votes = decimal_votes(_sample(self._values))
        votes = votes if any(votes.values()) else decimal_votes(self._texts)
        if any(votes.values()):
            return max(votes, key=votes.__getitem__)
        doubt = next(filter(reads_both_ways, self._texts), None)
        if doubt is None or ("." in doubt and "comma" not in self.habits.decimals):
            return "point"
        if "," in doubt and len(self.habits.decimals) == 1:
            return next(iter(self.habits.decimals))
        raise self._fault(
            doubt, "could have a decimal or a thousands mark. Give --decimal point or comma."
        )

    def _order(self) -> str:
        if order := self.habits.reading.dates or _shown_order(self._texts):
            return order
        for text in self._texts:
            if len({parse_date(text, order) for order in ORDERS}) > 1:
                if len(self.habits.orders) == 1:
                    return next(iter(self.habits.orders))
                raise self._fault(
                    text, "could be two dates. Give --dates day-first or month-first."
                )
        return ORDERS[0]

    def _refuse_units(self, cells: list[str]) -> None:
        unit = unit_of(cells[len(cells) // 2])
        if unit is None or not _mostly(lambda cell: unit_of(cell) == unit, cells):
            return
        if len(set(cells)) > _FEW or unit in "$€£¥%" or any("." in cell for cell in cells):
            raise self._fault(
                next(cell for cell in cells if unit_of(cell) == unit),
                f"is a number with the unit {quoted(unit)}. Take the units out of the cells."
                + overrides(self._table.names[self.index]),
            )


def guessed_column(cells: Cells, categorical: bool) -> tuple[Column, np.ndarray]:
    """The kind that the cells show, and their values."""
    column = cells.guess(categorical)
    values = cells.read(column, overrides(column.name))
    return replace(column, missing=bool(np.isnan(values).any())), values


def overrides(name: str) -> str:
    """The ways round a cell that does not fit its column."""
    return (
        f" If the column holds categories, give --categorical {quoted(name)};"
        f" --drop {quoted(name)} leaves it out."
    )


def _sample(column: np.ndarray) -> list[str]:
    """Cells from all over a text column, without the missing ones."""
    cells = map(tidy, column[:: 1 + len(column) // _SAMPLE].tolist())
    return [cell for cell in cells if not is_missing(cell)]


def _mostly(test: Callable[[str], bool], cells: list[str]) -> bool:
    return bool(cells) and 2 * sum(map(test, cells)) >= len(cells)


def _mostly_numbers(cells: list[str]) -> bool:
    """By rows, or by distinct values, as where most rows hold a dash for nothing."""
    values = list(set(cells))
    return _mostly(is_number, cells) or (len(values) > 4 and _mostly(is_number, values))


def _shown_order(texts: list[str]) -> str | None:
    """The order of day and month under which more of ``texts`` are dates, if there is one."""
    doubtful = [text for text in texts if not text[:4].isdigit()]
    day, month = (sum(parse_date(text, order) is not None for text in doubtful) for order in ORDERS)
    return None if day == month else ORDERS[month > day]
