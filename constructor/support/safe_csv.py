"""Writing CSV that no spreadsheet runs."""

import csv
import re
from collections.abc import Iterable
from typing import TextIO

_FORMULA = re.compile(r"['\s]*[=+\-@]")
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
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(as_text, header))
    writer.writerows(map(as_text, row) for row in rows)


def _needs_guard(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _HARMLESS.fullmatch(text)
