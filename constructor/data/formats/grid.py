"""Finding the table among the rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import numpy as np

from constructor.data import limits
from constructor.data.formats import footer, sides, subheader
from constructor.data.formats.header import has_header, title_rows
from constructor.data.numbers import is_missing, is_number
from constructor.data.reading import Reading
from constructor.data.roles import likely_label
from constructor.data.table import TEXT, Declared, Table, column_names, made_up_names, split_lists
from constructor.errors import InputError
from constructor.model.schema import Schema
from constructor.support.progress import report
from constructor.support.wording import counted, listed, quoted

Row = tuple[int, list[str]]
"""A line number and the cells that start on that line."""

_SAMPLE = 200
_BLOCK = 2**18


@dataclass(frozen=True)
class Layout:
    """What a reader knows of its rows.

    separator: empty for a sheet, where a row may end early without being cut short.
    quoted: whether rows start with a quote.
    declared: by the place of the column. It is looked at once all rows have been read.
    """

    separator: str = ""
    quoted: bool = False
    declared: Mapping[int, Declared] = field(default_factory=dict)


@dataclass(frozen=True)
class _Head:
    """The header, if any, what it declares, and the first rows below it."""

    names: list[str]
    declared: dict[int, Declared]
    rows: list[Row]
    row_names: bool = False


def table_from_rows(
    rows: Iterable[Row], source: str, reading: Reading, schema: Schema | None, layout: Layout
) -> Table:
    """The table without its titles, units, totals, comments, and empty rows and columns."""
    empty: list[int] = []
    notes: list[str] = []
    filled = _filled_rows(rows, empty)
    start = [(line, [cell.strip() for cell in cells]) for line, cells in islice(filled, _SAMPLE)]
    if not start:
        raise InputError(f"There are no rows in {source}.")
    limits.check_shape(source, 1, max(len(cells) for _, cells in start))
    head = _head(start, source, reading, schema, layout, notes)
    if head.row_names:
        filled = ((line, cells[1:] or cells) for line, cells in filled)
    header, first = bool(head.names), [head.names, *(cells for _, cells in head.rows)]
    widths = Counter(map(len, filter(None, first)))
    width, needed = max(widths), 0
    if layout.separator:
        width = len(head.names) or widths.most_common(1)[0][0]
        needed = min(width, _used_width(head.names) or max(map(_used_width, first)))
    sheet = header and not layout.separator
    cells, lines, misfits = _gather(chain(head.rows, filled), width, needed, source, sheet)
    names = head.names + [""] * (width - len(head.names))

    guess = len(cells) and not reading.verbatim
    # In a text file with no header, nothing shows where the table ends.
    bounded = guess and (header or not layout.separator)
    if comments := sides.comment_columns(cells, names, reading, schema) if bounded else []:
        beside = lines[(cells[:, comments] != "").any(axis=1)].tolist()
        notes.append(f"Left out beside the table: {_lines(beside or [start[0][0]])}.")
        if headed := [quoted(names[index]) for index in comments if names[index]]:
            notes[-1] += f" If {listed(headed)} names a column, give it to --keep."
        cells[:, comments] = ""
        names = ["" if index in comments else name for index, name in enumerate(names)]
        kept = (cells != "").any(axis=1)
        cells, lines = cells[kept], lines[kept]
    if sheet and misfits:
        notes.append(f"Left out beside the table: {_lines(list(misfits))}.")
        misfits = {}
    if header and (again := _repeats_of(names, cells)):
        notes.append(f"Left out as the header again: {_lines(lines[again].tolist())}.")
        cells, lines = np.delete(cells, again, axis=0), np.delete(lines, again)
    used = sides.used_columns(cells, names, header, schema)
    if used and guess:
        span = slice(used[0], used[-1] + 1)
        label = _label_place(names[span], cells[:, span], head, reading, schema)
        body = _body(cells[:, span], lines, empty, misfits, schema, label)
        if (end := _data_rows(body, lines, notes)) < len(lines):
            cells, lines = cells[:end], lines[:end]
            used = sides.used_columns(cells, names, header, schema)
    if misfits and min(misfits) <= lines[-1]:
        raise _misfit(misfits, width, source)
    if gaps := [line for line in empty if len(lines) and lines[0] < line < lines[-1]]:
        notes.append(f"Left out as empty: {_lines(gaps)}.")

    for index, declared in head.declared.items():
        if declared.categorical and index < width:
            cells[cells[:, index] == "?", index] = ""
    titles = column_names([names[index] for index in used]) if header else made_up_names(len(used))
    said = {**layout.declared, **head.declared}
    return Table(
        titles,
        tuple(cells[:, index] for index in used),
        np.arange(len(lines)),
        named=header,
        lines=lines,
        declared={name: said[at] for name, at in zip(titles, used, strict=True) if at in said},
        written=True,
        source=source,
        notes=tuple(notes),
        separator=layout.separator,
    )


def _head(
    start: list[Row],
    source: str,
    reading: Reading,
    schema: Schema | None,
    layout: Layout,
    notes: list[str],
) -> _Head:
    if reading.skip_rows is None and (titles := title_rows([cells for _, cells in start], schema)):
        notes.append(f"Left out above the table: {_lines([line for line, _ in start[:titles]])}.")
        start = start[titles:]
    rows = [cells for _, cells in start]
    keyed = bool(layout.separator) and reading.header is not False
    if keyed and sides.have_row_names(rows, layout.separator, layout.quoted):
        notes.append("Left out as the names of the rows: the first column, which has no header.")
        return _Head(
            rows[0], {}, [(line, cells[1:] or cells) for line, cells in start[1:]], row_names=True
        )
    header = reading.header
    if header is None and subheader.orange_rows(rows[1:], no_flags=False):
        header = True  # A label called "class" stands in its own column again, as its role.
    if header is None:
        header = has_header(rows, schema, f"line {start[0][0]} of {source}")
        notes += ["There is no header, so the columns are called x1, x2 and so on."] * (not header)
    if not header:
        return _Head([], {}, start)
    head = _Head(rows[0], {}, start[1:])
    return head if reading.verbatim else _below_names(head, reading, schema, notes)


def _below_names(head: _Head, reading: Reading, schema: Schema | None, notes: list[str]) -> _Head:
    """``head`` without the rows that describe the columns."""
    lines, rows = [line for line, _ in head.rows], [cells for _, cells in head.rows]
    # A model from before these rows were known has taken them for data.
    older = schema is not None and any(column.notation is None for column in schema.columns)
    if schema is None or not {column.name for column in schema.columns} & set(head.names):
        head = _Head(*subheader.orange_names(head.names), head.rows)
    if len(rows) < 2 or (older and _known(schema) & set(rows[0])):
        return head
    if subheader.are_orange_letters(rows[0]):
        notes.append(f"Read as the columns' types and roles: line {lines[0]}.")
        declared = subheader.orange_names([f"{cell}#name" for cell in rows[0]])[1]
        return _Head(head.names, declared, head.rows[1:])
    no_flags = lines[1] == lines[0] + 2 and lines[2:3] != [lines[1] + 2]
    if declared := subheader.orange_rows(rows, no_flags):
        notes.append(f"Read as the columns' types and roles: {_lines([lines[0], lines[0] + 1])}.")
        return _Head(head.names, declared, head.rows[2 - no_flags :])
    worded = split_lists(map(str, reading.categorical), head.names.__contains__)
    worded += [column.name for column in schema.columns if column.categories] if schema else []
    categorical = {at for at, name in enumerate(head.names) if name in worded}
    if subheader.are_units(rows[0], rows[1:], categorical):
        notes.append(f"Left out as units or descriptions of the columns: line {lines[0]}.")
        return replace(head, rows=head.rows[1:])
    return head


def _label_place(
    names: list[str], cells: np.ndarray, head: _Head, reading: Reading, schema: Schema | None
) -> int | None:
    """The column that will be the label, if the table has labels."""
    titles = column_names(names) if head.names else made_up_names(len(names))
    said = {titles[at]: each for at, each in head.declared.items() if at < len(titles)}
    outline = Table(titles, (), np.arange(0), named=bool(head.names), declared=said)
    place = None if reading.labels else likely_label(outline, reading, schema)
    filled = place is not None and not all(map(is_missing, cells[:_SAMPLE, place].tolist()))
    return place if filled else None


def _data_rows(body: footer.Body, lines: np.ndarray, notes: list[str]) -> int:
    """How many rows stand above the footer."""
    below = body.footer()
    for kind in ("totals", "a remark"):
        if chosen := [int(lines[row]) for row in sorted(below) if below[row] == kind]:
            notes.append(f"Left out as {kind}: {_lines(chosen)}.")
    end = min(below, default=len(lines))
    if doubtful := body.named_as_totals(end):
        where = _lines(lines[doubtful].tolist())
        notes.append(f"Warning: Named like totals, but read as data: {where}. Delete any totals.")
    return end


def _body(
    cells: np.ndarray,
    lines: np.ndarray,
    empty: list[int],
    misfits: Mapping[int, list[str]],
    schema: Schema | None,
    label: int | None,
) -> footer.Body:
    last = range(max(0, len(lines) - footer.MOST_ROWS), len(lines))
    blank = set(empty[-10 * footer.MOST_ROWS :])
    # Where every other line is empty, one more sets nothing apart.
    apart = [row for row in last if lines[row] - 1 in blank and len(empty) < len(lines) - 1]
    unfit = [row for row in last if lines[row] in misfits]
    return footer.Body(cells, apart, unfit, _known(schema), label)


def _known(schema: Schema | None) -> set[str]:
    if schema is None:
        return set()
    return {text for column in schema.columns for text in column.categories} | {
        str(label) for label in schema.classes
    }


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
    if len(names) < 2 or all(map(is_number, filter(None, names))):
        return []
    candidates = np.flatnonzero(cells[:, -1] == names[-1]).tolist()
    return [row for row in candidates if cells[row].tolist() == names]


def _used_width(cells: list[str]) -> int:
    return max((number for number, cell in enumerate(cells, 1) if cell), default=0)


def _gather(
    rows: Iterator[Row], width: int, needed: int, source: str, lenient: bool
) -> tuple[np.ndarray, np.ndarray, dict[int, list[str]]]:
    """All cells as one array of text, their lines, and by line the rows that had to be fitted.

    The array takes a fraction of the memory of Python's strings. Unless ``lenient``, a row that
    does not fit is an error as soon as it is too far from the end for a footer.
    """
    blocks, block = [], []
    lines: list[int] = []
    misfits: dict[int, list[str]] = {}
    deadline = 0
    for line, cells in rows:
        if len(cells) != width:
            if len(cells) < needed and re.match(r"#+( |$)", cells[0]):
                continue
            if len(cells) < needed or "".join(cells[width:]).strip():
                misfits[line] = cells
                deadline = deadline or len(lines) + footer.MOST_ROWS + 1
            cells = cells[:width] + [""] * (width - len(cells))
        block += cells
        lines.append(line)
        if len(lines) == deadline and not lenient:
            raise _misfit(misfits, width, source)
        if len(block) >= _BLOCK:
            blocks.append(np.strings.strip(np.array(block, dtype=TEXT)))
            block = []
            report(f"Reading {source}", len(lines))
            limits.check_limit(source, len(lines) * width, limits.MAX_TEXT_CELLS, "cells or more")
    blocks.append(np.strings.strip(np.array(block, dtype=TEXT)))
    return np.concatenate(blocks).reshape(-1, width), np.array(lines, dtype=np.int64), misfits


def _misfit(misfits: Mapping[int, list[str]], width: int, source: str) -> InputError:
    line = min(misfits)
    cells = misfits[line] or [""]
    return InputError(
        f"In {source}, line {line}, which starts with {quoted(cells[0])}, has "
        f"{counted(len(cells), 'cell')}, but the table has {counted(width, 'column')}. If the "
        "layout was misjudged, give --separator or --skip-rows."
    )
