"""What stands beside a table: the names of its rows, comments and empty columns."""

import numpy as np

from constructor.data.formats.header import is_value
from constructor.data.numbers import is_number
from constructor.data.reading import Reading
from constructor.data.table import split_lists
from constructor.model.schema import Schema


def have_row_names(rows: list[list[str]], separator: str, quoted: bool) -> bool:
    """Whether the header has no cell above a first column of keys, as R's write.table has it."""
    top, body = rows[0], [cells for cells in rows[1:] if len(cells) == len(rows[0]) + 1]
    if 2 * len(body) < len(rows) or all(map(is_value, top)) or not any(row[-1] for row in body):
        return False
    keys = [cells[0] for cells in body]
    # With commas, a cell too many is as likely a decimal comma.
    plausible = separator != "," and all(
        key == str(number) or not is_number(key) for number, key in enumerate(keys, 1)
    )
    return len(set(keys)) == len(keys) and (quoted or plausible)


def comment_columns(
    cells: np.ndarray, names: list[str], reading: Reading, schema: Schema | None
) -> list[int]:
    """Mostly empty columns to the right of the table: past its last name, or an empty column."""
    own = {column.name for column in schema.columns} if schema else set()
    asked = (reading.label, reading.parts, *reading.keep, *reading.drop, *reading.categorical)
    own.update(split_lists((item for item in asked if isinstance(item, str)), names.__contains__))
    least = len(schema.columns) if schema and not any(names) else 1
    last = max((index for index, name in enumerate(names) if name), default=len(names))
    comments: list[int] = []
    # Most tables end in a named or full column, so the search runs from the right.
    found: list[int] = []
    for index in range(len(names) - 1, least - 1, -1):
        filled = cells[cells[:, index] != "", index]
        if 2 * len(filled) >= len(cells) or (names[index] or f"column{index + 1}") in own:
            break
        if names[index] and len(set(filled.tolist())) < len(filled):
            break  # Categories repeat, and comments do not.
        if len(filled) or names[index]:
            found.append(index)
        nameless = index > last
        # A row that has slipped to the right ends in a value of the column before.
        if nameless and len(filled) and filled[0] in cells[:, index - 1].tolist():
            break
        if nameless or not (
            len(filled) or names[index] or any(map(is_value, _texts(cells, found)))
        ):
            comments = found.copy()
    rest = range(min(comments, default=0))
    return comments if any(names[i] or (cells[:, i] != "").any() for i in rest) else []


def used_columns(
    cells: np.ndarray, names: list[str], header: bool, schema: Schema | None
) -> list[int]:
    """Columns with a name or a value. Without names a column's place is all that it has."""
    used = [index for index, name in enumerate(names) if name or (cells[:, index] != "").any()]
    if header or not used:
        return used
    if schema is None:
        return list(range(used[0], used[-1] + 1))
    return list(range(min(len(names), max(used[-1] + 1, len(schema.columns)))))


def _texts(cells: np.ndarray, columns: list[int]) -> list[str]:
    return list(filter(None, cells[:1000, columns].ravel().tolist()))
