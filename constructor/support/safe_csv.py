"""Writing CSV that no spreadsheet runs."""

import re
from collections.abc import Iterable
from itertools import chain
from typing import TextIO

_FORMULA = re.compile(r"['\s]*[=+\-@]")
# Whatever some program takes for the end of a cell or a row. The csv module lets a bare CR through.
_BREAK = re.compile(r'[,;"\x00-\x1f\x85\u2028\u2029]')
_HARMLESS = re.compile(r"[+-]+|[+-]((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|inf)")


def as_text(value: object) -> str:
    """The cell for ``value``, with an apostrophe before anything that could start a formula."""
    text = str(value)
    return f"'{text}" if _needs_guard(text) else text


def unguarded(cell: str) -> str:
    """The text that `as_text` turned into ``cell``."""
    return cell[1:] if cell.startswith("'") and _needs_guard(cell[1:]) else cell


def write_csv(file: TextIO, header: Iterable[object], rows: Iterable[Iterable[object]]) -> None:
    """Write a table in which every name and value stays text or a number."""
    for row in chain([header], rows):
        file.write((",".join(map(_cell, row)) or '""') + "\n")


def _cell(value: object) -> str:
    text = as_text(value)
    return '"' + text.replace('"', '""') + '"' if _BREAK.search(text) else text


def _needs_guard(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _HARMLESS.fullmatch(text)
