"""What stands between the names and the rows: units, or Orange's types and roles."""

import re
from collections.abc import Collection
from itertools import zip_longest

from constructor.data.amounts import is_unit
from constructor.data.formats.header import holds_values, is_value
from constructor.data.numbers import marks_missing
from constructor.data.table import Declared

_ORANGE_TYPE = re.compile(r"[cdst]?|continuous|discrete|string|text|time|(?P<values>\S+( \S+)+)")
_ORANGE_FLAG = re.compile(r"[cmiw]|class|meta|ignore|weight|\w+=\S*")
_ORANGE_NAME = re.compile(r"([cmi]?[CDTS]|[CDTS]?[cmi])#(\D.*)")
_TYPE = re.compile(
    r"[(\[<].*[^\W\d].*[)\]>]|[(\[](%|-|1)?[)\]]|(u?int|float)\d*|integer|numeric|number|real|double|"
    r"str|string|text|object|category|categorical|nominal|bool|boolean|date|datetime|units?|"
    r"continuous|discrete|class",
    re.IGNORECASE,
)
_NUMBER_IN_TEXT = re.compile(r"(?<![\w^/-])\d+(?![\d/^])|^#.*[!?]$|^\W+$")


def orange_names(names: list[str]) -> tuple[list[str], dict[int, Declared]]:
    """Names like ``cD#play`` without their letters, and what those declare."""
    found = {at: match for at, name in enumerate(names) if (match := _ORANGE_NAME.fullmatch(name))}
    if len(found) < 2 and not any(match[1][0].islower() for match in found.values()):
        return names, {}
    declared = {
        at: _declared(re.sub("[a-z]", "", match[1]).lower(), re.findall("[a-z]", match[1]))
        for at, match in found.items()
    }
    return [found[at][2] if at in found else name for at, name in enumerate(names)], declared


def are_orange_letters(cells: list[str]) -> bool:
    """Whether a row has the letters of names like ``cD#play``, as in a header of two lines."""
    letters = all(_ORANGE_NAME.fullmatch(f"{cell}#name") for cell in cells if cell)
    return letters and any(len(cell) == 2 for cell in cells)


def orange_rows(rows: list[list[str]], no_flags: bool) -> dict[int, Declared]:
    """What the first two of ``rows`` declare, if they are Orange's types and flags.

    ``no_flags`` says that the line below the first row was empty.
    """
    if len(rows) < 2:
        return {}
    types, flags = rows[0], [] if no_flags else rows[1]
    matches = [_ORANGE_TYPE.fullmatch(cell) for cell in types]
    words = [word for cell in flags for word in cell.split()]
    if not all(matches) or not all(map(_ORANGE_FLAG.fullmatch, words)):
        return {}
    # Letters are values too, so something must stand here that a row of data would not have.
    spelled = any(len(word) > 1 for word in words)
    keywords = any(match and match[0] and not match["values"] for match in matches)
    if not (spelled or (keywords and "" not in types and len(words) < len(types) / 2 + 0.5)):
        return {}
    pairs = zip_longest(types, flags, fillvalue="")
    return {at: _declared(kind, cell.split()) for at, (kind, cell) in enumerate(pairs)}


def are_units(cells: list[str], below: list[list[str]], categorical: Collection[int]) -> bool:
    """Whether a row describes the columns ``below``: it has words where they have values.

    The ``categorical`` columns may hold any word.
    """
    marks = set(filter(None, cells))
    if len(cells) > 1 and all(set(mark) == {"-"} or _TYPE.fullmatch(mark) for mark in marks):
        # Among words alone, a row of words like text and real is data, unless they repeat.
        valued = any(map(holds_values, zip_longest(*below, fillvalue="")))
        evident = valued or len(marks) < len(cells) or all(set(mark) == {"-"} for mark in marks)
        return evident and not any(marks & set(row) for row in below)
    words, others, unusual = [], [], False
    columns = zip_longest(cells, zip_longest(*below, fillvalue=""), fillvalue="")
    for at, (cell, column) in enumerate(columns):
        if at not in categorical and holds_values(column):
            if is_value(cell):
                return False
            words += [cell] * (not marks_missing(cell))
        elif not marks_missing(cell) and cell in column:
            return False
        else:
            others += [cell] * (not marks_missing(cell))
            unusual |= marks_missing(cell) and cell not in column
    if not words:
        return False
    if all(map(_is_unit_or_type, words)) or (unusual and not others and any(map(is_unit, words))):
        return True
    if any(_NUMBER_IN_TEXT.search(word) and not _is_unit_or_type(word) for word in words):
        return False
    return len(set(words)) > 1 or (unusual and all(map(_is_unit_or_type, others)))


def _is_unit_or_type(cell: str) -> bool:
    return is_unit(cell) or bool(_TYPE.fullmatch(cell))


def _declared(kind: str, flags: list[str]) -> Declared:
    letters = {flag[0] for flag in flags if "=" not in flag}
    text = kind in ("s", "string", "text")
    return Declared(
        categorical=text or kind in ("d", "discrete") or " " in kind,
        role="label" if "c" in letters else "unused" if letters or text else "",
    )
