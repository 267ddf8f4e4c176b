"""Telling titles from a header, and a header from data."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice, pairwise, zip_longest

from constructor.data.amounts import is_amount
from constructor.data.dates import is_date, month_number
from constructor.data.numbers import BOOLEANS, is_missing, is_number, marks_missing, parse_number
from constructor.data.table import LABEL_NAMES, folded
from constructor.data.times import is_time
from constructor.errors import InputError
from constructor.model.schema import Column, Schema

_MOST_TITLES = 30
_BODY = 30  # Rows that show what a column holds.
_MANY_ROWS = 20
_YEAR = re.compile(r"(19|20)\d\d")


def title_rows(rows: list[list[str]], schema: Schema | None) -> int:
    """How many of the first rows are titles, comments or names of groups of columns."""
    top = rows[:_MOST_TITLES]
    for index, cells in enumerate(top):
        if _names_the_model(cells, schema):
            return index
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    fullest = max(map(_filled, rows))
    left = min(_filled_from(cells) for cells in rows)
    start = 0
    while start < len(top) - 1 and _is_title(rows[start], width, fullest, left):
        start += 1
    for index in range(start + 1, min(start + 8, len(rows) - 1)):
        fuller = _filled(rows[index]) > max(map(_filled, rows[start:index]))
        if fuller and _only_names(rows[index], rows[index + 1 :]):
            return index
    if _heads_words(rows[start:]):
        return start + 1
    return start


def has_header(rows: list[list[str]], schema: Schema | None, place: str) -> bool:
    """Whether the first row holds names. If it could as well be data, an error says so."""
    top, body = rows[0], rows[1:]
    if _names_the_model(top, schema):
        return True
    verdict = _by_model(top, schema) if schema is not None else None
    if verdict is None:
        verdict = _by_content(top, body) if body else not any(map(is_value, top))
    if verdict is None:
        raise InputError(
            f"Cannot tell whether {place} holds the names of the columns or a row of data. "
            "Give --header or --no-header."
        )
    return verdict


def is_value(cell: str) -> bool:
    """Whether a cell is a number, an amount, a truth, a date or a time, and so hardly a word."""
    return bool(_sort(cell))


def holds_values(cells: Sequence[str]) -> bool:
    """Whether most of a column's first cells are values."""
    present = [cell for cell in cells[:_BODY] if not marks_missing(cell)]
    half = (len(present) + 1) // 2
    return 0 < half == len(list(islice(filter(is_value, present), half)))


def _by_content(top: list[str], body: list[list[str]]) -> bool | None:
    typed, texts = [], []
    columns = list(zip(top, zip_longest(*body, fillvalue=""), strict=False))
    for cell, below in columns:
        if holds_values(below):
            typed += [(cell, below)] * (not marks_missing(cell))
        elif cell:
            texts.append((cell, below))
    values = [cell for cell, below in typed if _is_like(cell, below)]
    # No month is the name of a column of months, even if it stands only once.
    repeated = sum(cell in below or _are_months([cell, *below]) for cell, below in texts)
    if typed and not values:
        return True
    if any(folded(cell) in LABEL_NAMES[:3] and cell not in below for cell, below in columns):
        return True
    if not typed:
        # A column called y may well hold y and n.
        if not repeated or (repeated == 1 and top[-1] == "y" and len(texts) > 1):
            return True
        return False if 2 * repeated >= len(texts) else None
    years = _are_years_above_others([pair for pair in typed if _is_like(*pair)])
    if len(values) < len(typed):
        return True if not repeated and len(values) > 1 and (years or _counts_up(values)) else None
    if len(top) > 2 and top == [str(number) for number in range(len(top))]:
        # pandas writes this header for columns without names.
        return None if len(top) > 3 or "." in "".join(body[0]) else False
    if repeated:
        return False
    # Numbers can be names, as years and wavelengths are. The labels' name then stands alone.
    counts = [Counter(below) for _, below in texts]
    alone = any(1 < len(count) <= len(body) / 2 for count in counts)
    if years:
        return True if alone and len(values) > 1 else None
    # Such names differ, and are whole or in rising order.
    namelike = len(set(values)) == len(values) > 1 and (
        all(map(str.isdecimal, values)) or _rise(values)
    )
    many = len(body) >= _MANY_ROWS and all(min(count.values()) > 2 for count in counts)
    return None if (alone and namelike) or (texts and many) else False


def _are_years_above_others(columns: list[tuple[str, tuple[str, ...]]]) -> bool:
    """Whether the first cells are different years, and no year stands below them."""
    tops = {cell for cell, below in columns if not any(map(_YEAR.fullmatch, below))}
    return len(tops) == len(columns) > 0 and all(map(_YEAR.fullmatch, tops))


def _rise(numbers: list[str]) -> bool:
    parsed = [parse_number(number.replace(",", ".")) or 0 for number in numbers]
    return all(a < b for a, b in pairwise(parsed))


def _by_model(top: list[str], schema: Schema) -> bool | None:
    """False if every cell is a value that the model's column in that place could hold."""
    if schema.named and any(cell == column.name for cell in top for column in schema.columns):
        return None
    fits = [_could_hold(column, cell) for cell, column in zip(top, schema.columns, strict=False)]
    if len(top) > len(fits):
        fits.append(top[-1] in map(str, schema.classes))
    counting = top[: len(schema.columns)] == [str(n) for n in range(len(schema.columns))]
    return False if all(fits) and not (counting and len(top) > 2) else None


def _could_hold(column: Column, cell: str) -> bool:
    if cell in column.categories or is_missing(cell):
        return True
    if column.kind == "month":
        return month_number(cell) is not None
    sorts = {"number": ("number", "amount", "boolean"), "category": ()}
    return _sort(cell) in sorts.get(column.kind, (column.kind,))


def _names_the_model(cells: list[str], schema: Schema | None) -> bool:
    if schema is None or not schema.named or len(cells) < len(schema.columns):
        return False
    names = set(map(folded, cells))
    return all(folded(column.name) in names for column in schema.columns)


def _is_title(cells: list[str], width: int, fullest: int, left: int) -> bool:
    first = cells[_filled_from(cells)]
    if first.startswith("#") and _filled(cells) < fullest and first != "#":
        return len(cells) < width or first.startswith("# ")
    if is_value(first) and (_filled(cells) > 1 or is_number(first)):
        return False
    if _filled(cells) == 1:
        return fullest > 2 or (fullest == 2 and _filled_from(cells) == left)
    return 2 * len(cells) <= width


def _only_names(cells: list[str], body: list[list[str]]) -> bool:
    """Whether a row has no value at all, above columns that do."""
    columns = zip(cells, zip_longest(*body[:_BODY], fillvalue=""), strict=False)
    typed = [(cell, below) for cell, below in columns if holds_values(below)]
    values = any(map(is_number, cells)) or any(_is_like(*pair) for pair in typed)
    return not values and any(not marks_missing(cell) for cell, _ in typed)


def _heads_words(rows: list[list[str]]) -> bool:
    """Whether a half-empty row stands above the names of columns in which words repeat."""
    if len(rows) < 4 or "" not in rows[0] or "" in rows[1] or any(map(is_value, rows[1])):
        return False
    columns = list(zip_longest(*rows[2:], fillvalue=""))
    return all(
        name not in below and len(set(below)) < len(below)
        for name, below in zip(rows[1], columns, strict=False)
    )


@lru_cache(maxsize=2**12)
def _sort(cell: str) -> str:
    if is_number(cell):
        return "number"
    if cell.lower() in BOOLEANS:
        return "boolean"
    return "date" if is_date(cell) else "time" if is_time(cell) else "amount" * is_amount(cell)


def _is_like(cell: str, below: Sequence[str]) -> bool:
    """Whether a cell could be one of the values ``below``, as a date above numbers could not."""
    if not (sort := _sort(cell)):
        return False
    sorts = set(map(_sort, below[:_BODY]))
    if sort == "amount" and cell.startswith("("):
        sorts.add("amount" * ("number" in sorts))
    return sort in sorts or (sort == "number" and "amount" in sorts)


def _are_months(cells: list[str]) -> bool:
    return all(map(month_number, cells[:_BODY]))


def _counts_up(cells: list[str]) -> bool:
    """Whether these are years, or the numbers of the columns."""
    whole = all(cell.isascii() and cell.isdigit() and len(cell) < 9 for cell in cells)
    return whole and all(int(b) - int(a) == 1 for a, b in pairwise(cells)) and len(cells) > 2


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _filled_from(cells: list[str]) -> int:
    return next(index for index, cell in enumerate(cells) if cell)
