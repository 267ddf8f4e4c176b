"""Numbers as people write them."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np

MISSING = frozenset({"", "?", "na", "n/a", "nan", "null", "#n/a", "<na>", "nat"})
BOOLEANS = ("false", "true")

_MARKS = {"point": ".", "comma": ","}
_INFINITE = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)
_WITH_UNIT = re.compile(r"[+-]?([$€£¥]?) ?[+-]?\d[\d.,]*( ?[^\d\s.,]\D{0,11})?")


def _grammar(mark: str, other: str) -> re.Pattern[str]:
    groups = rf"[1-9]\d{{0,2}}(?P<gap>[{other} '\u2019])(\d{{2,3}}(?P=gap))*\d{{3}}"
    if other == ".":  # Pairs of digits between points are a date or an address.
        groups = groups.replace("{2,3}", "{3}")
    return re.compile(rf"[+-]?(({groups}|\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?", re.ASCII)


_GRAMMARS = {"point": _grammar(".", ","), "comma": _grammar(",", ".")}


def is_missing(text: str) -> bool:
    """Whether ``text`` stands for no value in a column of numbers, dates or booleans."""
    return text.lower() in MISSING or text == "None"


def parse_number(text: str, decimal: str = "point") -> float | None:
    """The float64 nearest to ``text``, or None if it is no number with that decimal mark."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text) if _only_wide(text) else text
        text = text.replace("\u2212", "-")
    match = _GRAMMARS[decimal].fullmatch(text)
    if match is None:
        return float(text) if _INFINITE.fullmatch(text) else None
    if match["gap"]:
        text = text.replace(match["gap"], "")
    return float(text.replace(_MARKS[decimal], "."))


def is_number(text: str) -> bool:
    """Whether ``text`` is a number with either decimal mark."""
    return any(parse_number(text, decimal) is not None for decimal in _MARKS)


def plain_numbers(column: np.ndarray, decimal: str = "point") -> np.ndarray | None:
    """A text column as float64, quickly, if it has only blanks and numbers like -1.5e3."""
    cells = column.tolist()
    whole = "".join(cells)
    # Python reads 1_2 as twelve, which no table means.
    if "_" in whole or (decimal == "comma" and "." in whole):
        return None
    if decimal == "comma":
        cells = [cell.replace(",", ".") for cell in cells]
    if "" in cells:
        cells = [cell or "nan" for cell in cells]
    try:
        return np.fromiter(map(float, cells), np.float64, len(cells))
    except ValueError:
        return None


def decimal_votes(texts: Iterable[str]) -> dict[str, int]:
    """For each decimal mark, how many of ``texts`` are numbers with that mark alone."""
    votes = dict.fromkeys(_MARKS, 0)
    for text in texts:
        fitting = [decimal for decimal in _MARKS if parse_number(text, decimal) is not None]
        if len(fitting) == 1:
            votes[fitting[0]] += 1
    return votes


def reads_both_ways(text: str) -> bool:
    """Whether ``text``, like 1,234, is one number with a decimal point and another without."""
    point, comma = parse_number(text, "point"), parse_number(text, "comma")
    return point is not None and comma is not None and point != comma


def unit_of(text: str) -> str | None:
    """The unit in ``$5``, ``5%`` or ``5 kg``."""
    match = _WITH_UNIT.fullmatch(text)
    return (match[1] + (match[2] or "")).strip() or None if match else None


def number_text(number: float) -> str:
    """The shortest text for ``number``, with no point if it is whole."""
    return str(int(number)) if number % 1 == 0 and abs(number) < 1e19 else str(number)


def _only_wide(text: str) -> bool:
    """Full-width digits and odd spaces are plain ones, but 10² is not 102."""
    return all(ord(c) < 128 or c.isspace() or "\uff01" <= c <= "\uff5e" for c in text)
