"""Finding the table among the rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from constructor.data import limits
from constructor.data.formats.header import has_header, title_rows
from constructor.data.numbers import is_number, parse_number
from constructor.data.reading import Reading
from constructor.data.table import TEXT, Table, column_names, made_up_names
from constructor.errors import InputError
from constructor.model.schema import Schema
from constructor.support.progress import report
from constructor.support.wording import counted, listed, quoted

Row = tuple[int, list[str]]
"""A line number and the cells that start on that line."""

_SAMPLE = 200
_BLOCK = 2**18
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def table_from_rows(
    rows: Iterable[Row], source: str, reading: Reading, schema: Schema | None, ragged: bool = False
) -> Table:
    """The table below any titles, without empty rows and columns.

    ``ragged`` is for sheets, where a row may end early without being cut short.
    """
    empty: list[int] = []
    filled = _filled_rows(rows, empty)
    start = [(line, [cell.strip() for cell in cells]) for line, cells in islice(filled, _SAMPLE)]
    if not start:
        raise InputError(f"There are no rows in {source}.")
    notes = []
    if reading.skip_rows is None and (titles := title_rows([cells for _, cells in start], schema)):
        notes.append(f"Left out above the table: {_lines([line for line, _ in start[:titles]])}.")
        start = start[titles:]
    header = reading.header
    if header is None:
        header = has_header(
            [cells for _, cells in start], schema, f"line {start[0][0]} of {source}"
        )
        notes += ["There is no header, so the columns are called x1, x2 and so on."] * (not header)
    names = start[0][1] if header else []
    widths = Counter(len(cells) for _, cells in start)
    width = max(widths) if ragged else len(names) or widths.most_common(1)[0][0]
    needed = 0 if ragged else _used_width(names) or max(_used_width(c) for _, c in start)
    cells, numbers = _gather(chain(start[header:], filled), width, min(needed, width), source)
    names = names + [""] * (width - len(names))
    if gaps := [line for line in empty if len(numbers) and numbers[0] < line < numbers[-1]]:
        notes.append(f"Left out as empty: {_lines(gaps)}.")
    if header and (again := _repeats_of(names, cells)):
        notes.append(f"Left out as the header again: {_lines(numbers[again].tolist())}.")
        cells, numbers = np.delete(cells, again, axis=0), np.delete(numbers, again)
    if _ends_in_totals(cells):
        notes.append(f"Left out as totals: line {numbers[-1]}.")
        cells, numbers = cells[:-1], numbers[:-1]
    used = _used_columns(cells, names, header, schema)
    return Table(
        column_names([names[index] for index in used]) if header else made_up_names(len(used)),
        tuple(cells[:, index] for index in used),
        np.arange(len(numbers)),
        named=header,
        lines=numbers,
        written=True,
        source=source,
        notes=tuple(notes),
    )


def _filled_rows(rows: Iterable[Row], empty: list[int]) -> Iterator[Row]:
    """The rows that hold something other than a Markdown fence. ``empty`` gets the other lines."""
    for row in rows:
        content = "".join(row[1]).strip()
        if content and not (len(row[1]) == 1 and content.startswith("```")):
            yield row
        else:
            empty.append(row[0])


def _lines(lines: list[int]) -> str:
    return f"line{'s' * (len(lines) > 1)} {listed(lines)}"


def _repeats_of(names: list[str], cells: np.ndarray) -> list[int]:
    """Rows that are the header once more, as where files were joined end to end."""
    if len(names) < 2 or any(map(is_number, names)):
        return []
    candidates = np.flatnonzero(cells[:, -1] == names[-1]).tolist()
    return [row for row in candidates if cells[row].tolist() == names]


def _used_width(cells: list[str]) -> int:
    return max((number for number, cell in enumerate(cells, 1) if cell), default=0)


def _used_columns(
    cells: np.ndarray, names: list[str], header: bool, schema: Schema | None
) -> list[int]:
    """Columns with a name or a value. Without names a column's place is all that it has."""
    used = [index for index, name in enumerate(names) if name or (cells[:, index] != "").any()]
    if header or not used:
        return used
    if schema is None:
        return list(range(used[0], used[-1] + 1))
    return list(range(min(len(names), max(used[-1] + 1, len(schema.columns)))))


def _gather(
    rows: Iterator[Row], width: int, needed: int, source: str
) -> tuple[np.ndarray, np.ndarray]:
    """All cells as one array of text, which takes a fraction of the memory of Python's strings."""
    blocks, block, lines = [], [], []
    limits.check_shape(source, 1, width)
    for line, cells in rows:
        if len(cells) != width:
            if len(cells) < needed and re.match(r"#+( |$)", cells[0]):
                continue
            cells = _fitted(cells, width, needed, f"In {source}, line {line}")
        block += cells
        lines.append(line)
        if len(block) >= _BLOCK:
            blocks.append(np.strings.strip(np.array(block, dtype=TEXT)))
            block = []
            report(f"Reading {source}", len(lines))
            limits.check_limit(source, len(lines) * width, limits.MAX_TEXT_CELLS, "cells or more")
    blocks.append(np.strings.strip(np.array(block, dtype=TEXT)))
    return np.concatenate(blocks).reshape(-1, width), np.array(lines, dtype=np.int64)


def _fitted(cells: list[str], width: int, needed: int, place: str) -> list[str]:
    if len(cells) < needed or "".join(cells[width:]).strip():
        raise InputError(
            f"{place}, which starts with {quoted(cells[0])}, has {counted(len(cells), 'cell')}, "
            f"but the table has {counted(width, 'column')}. If the layout was misjudged, "
            "give --separator or --skip-rows."
        )
    return cells[:width] + [""] * (width - len(cells))


def _ends_in_totals(cells: np.ndarray) -> bool:
    """Whether the last row is called a total, and has the sum of a column to show for it."""
    if len(cells) < 3 or not _TOTAL.fullmatch(next(filter(None, cells[-1].tolist()), "")):
        return False
    for column in cells.T:
        for decimal in ("point", "comma"):
            if total := parse_number(column[-1], decimal):
                above = sum(parse_number(cell, decimal) or 0 for cell in column[:-1].tolist())
                if abs(above - total) <= 1e-9 * abs(total) and "" in cells[-1].tolist():
                    return True
    return False
