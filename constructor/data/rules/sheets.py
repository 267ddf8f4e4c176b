"""A decision table in a spreadsheet or a data frame: one rule a row, below a header."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from constructor.data.arrays import cell_text
from constructor.data.labels import read_labels
from constructor.data.reading import Reading
from constructor.data.rules.feel import Dialect, Unreadable, parse_condition
from constructor.data.rules.table import (
    Input,
    Rule,
    RuleTable,
    cell_fault,
    check_count,
    combined,
)
from constructor.data.table import (
    LABEL_NAMES,
    TEXT,
    Table,
    column_names,
    find_name,
    folded,
    split_lists,
)
from constructor.errors import InputError
from constructor.model.schema import Label, Schema
from constructor.support.wording import listed, quoted

_REMARKS = re.compile(r"#|rule(id|no|number|name)?|id|comments?|notes?|description|annotations?")
_NUMBERS = re.compile(r"column1|unnamed:0|index|no\.?|nr\.?")


def cells_in_memory(source: Any) -> Table:
    """The cells of a data frame, or of anything that pandas makes one of."""
    import pandas as pd

    try:
        frame = pd.DataFrame(source.to_pandas() if hasattr(source, "to_pandas") else source)
    except (ValueError, TypeError) as error:
        raise InputError("--rules takes a path, or a data frame with one rule a row.") from error
    check_count("the rules", len(frame))
    columns = tuple(np.array(frame.iloc[:, at].tolist(), object) for at in range(frame.shape[1]))
    names, named = column_names(list(map(str, frame.columns))), frame.columns.dtype.kind != "i"
    return Table(names, columns, np.arange(len(frame)), named, source="the rules")


def from_cells(cells: Table, reading: Reading, schema: Schema | None) -> RuleTable:
    """The rules in a table's cells. A network's ``schema`` helps to tell the columns' roles."""
    check_count(cells.source, len(cells.rows))
    results, tested, notes = _roles(cells, reading, schema)
    places = [cells.where([row]) for row in range(len(cells.rows))]
    dialect = Dialect(False, reading.decimal, reading.dates)
    parse = cache(lambda text: parse_condition(text, dialect))
    columns = []
    for index in tested:
        column = []
        for text, place in zip(map(cell_text, cells.columns[index].tolist()), places, strict=True):
            try:
                column.append(parse(text))
            except Unreadable as why:
                raise cell_fault(cells.source, place, cells.names[index], text, str(why)) from None
        columns.append(column)
        if reading.decimal is None and (
            lists := [c.text for c in column if re.fullmatch(r"-?\d+,\d+", c.text)]
        ):
            if cells.separator == ";":
                raise InputError(
                    f"In {cells.source}, {quoted(lists[0])} may be a list or one number. "
                    "Give --decimal point for a list, or --decimal comma."
                )
            notes.append(f"{quoted(lists[0])} is read as a list of two numbers; see --decimal.")
    outputs = zip(*(_labels(cells, index) for index in results), strict=True)
    labels, words = combined(cells.source, list(outputs)), _named(cells, reading.categorical)
    return RuleTable(
        tuple(Input(cells.names[at], "category" if at in words else None) for at in tested),
        tuple(map(Rule, zip(*columns, strict=True), labels, places)),
        " / ".join(cells.names[index] for index in results),
        cells.source,
        named=cells.named,
        notes=(*cells.notes, *notes),
    )


def _named(cells: Table, items: Iterable[Any], flag: str = "--categorical") -> list[int]:
    items = split_lists(items, lambda item: cells.look_up(item) is not None)
    return [cells.find(item, flag) for item in items]


def _roles(
    cells: Table, reading: Reading, schema: Schema | None
) -> tuple[list[int], list[int], list[str]]:
    """The output columns, the input columns, and a note on those that are left out."""
    results = _named(
        cells, [] if reading.label is None else np.atleast_1d(reading.label).tolist(), "--label"
    )
    for name in filter(None, () if results else (schema and schema.label, *LABEL_NAMES[:3])):
        if not results and (found := find_name(cells.names, name)) is not None:
            results = [found]
    kept: set[int | None] = {*results, *_named(cells, reading.keep, "--keep")}
    for column in schema.columns if schema and schema.named else ():
        kept.add(find_name(cells.names, column.name))
    remarks = [at for at in range(len(cells.names)) if _is_remark(cells, at)]
    dropped = sorted({*remarks} - kept | {*_named(cells, reading.drop, "--drop")})
    free = [at for at in range(len(cells.names)) if at not in dropped]
    results = results or free[-1:]
    if not (tested := [at for at in free if at not in results]):
        raise InputError(f"{cells.source} needs at least one input column and one output column.")
    left_out = listed(quoted(cells.names[at]) for at in dropped)
    return results, tested, [f"No inputs of the rules: {left_out}; see --keep."] * bool(dropped)


def _is_remark(cells: Table, index: int) -> bool:
    """Whether a column comments on the rules, or numbers them."""
    name = folded(cells.names[index])
    if not _NUMBERS.fullmatch(name):
        return bool(_REMARKS.fullmatch(name))
    texts = list(map(cell_text, cells.columns[index].tolist()))
    return any(texts == [str(first + row) for row in range(len(texts))] for first in (0, 1))


def _labels(cells: Table, index: int) -> list[Label]:
    values = cells.columns[index].tolist()
    values = [re.sub(r'^"([^"]*)"$', r"\1", v) if isinstance(v, str) else v for v in values]
    for row, text in enumerate(map(cell_text, values)):
        if text.strip() in ("", "-"):
            raise cells.fault(row, index, "the rule has no output.")
    column = np.array(values, object)
    if cells.written:
        column = np.array([cell_text(value) for value in column], TEXT)
    classes, y = read_labels(replace(cells, labels=column, label=cells.names[index]))
    return [classes[k] for k in y]
