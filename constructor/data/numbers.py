"""Numbers as people write them."""

import re
import unicodedata

import numpy as np

MISSING = frozenset({"", "?", "na", "n/a", "nan", "null", "#n/a", "<na>", "nat"})
BOOLEANS = ("false", "true")

_MARKS = {"point": ".", "comma": ","}
_INFINITE = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)
_NO_VALUE = re.compile(
    r"[-\u2010-\u2015\u2212.\u2026?_~:/]+|\\N|[(<\[]?(n[./]? ?[ad]\.?|k\. ?a\.?|n\.v\.t\.?|s/d|#nv|"
    r"#n/d|none|nil|null|missing|unknown|undefined|blank|empty|no data|"
    r"not (available|applicable|known|recorded))[)>\]]?",
    re.IGNORECASE,
)


def _grammar(mark: str, other: str) -> re.Pattern[str]:
    groups = rf"[1-9]\d{{0,2}}(?P<gap>[{other} '\u2019])(\d{{2,3}}(?P=gap))*\d{{3}}"
    if other == ".":  # Pairs of digits between points are a date or an address.
        groups = groups.replace("{2,3}", "{3}")
    return re.compile(rf"[+-]?(({groups}|\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?", re.ASCII)


_GRAMMARS = {"point": _grammar(".", ","), "comma": _grammar(",", ".")}


def is_missing(text: str) -> bool:
    """Whether ``text`` can stand for no value in a column of any kind."""
    return text.lower() in MISSING or text == "None"


def marks_missing(text: str) -> bool:
    """Whether ``text`` stands for no value among numbers, dates or times, as a dash does."""
    return not text[-1:].isdigit() and (is_missing(text) or bool(_NO_VALUE.fullmatch(text)))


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
    return parse_number(text) is not None or parse_number(text, "comma") is not None


def plain_numbers(cells: list[str], decimal: str = "point") -> np.ndarray | None:
    """A text column as float64, quickly, if it has only blanks and numbers like -1.5e3."""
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


def decimal_shown(text: str) -> str:
    """The decimal mark with which alone ``text`` is a number, if there is one."""
    fitting = [decimal for decimal in _MARKS if parse_number(text, decimal) is not None]
    if len(fitting) == 2 and "e" in text.lower() and reads_both_ways(text):
        return "point" if "." in text else "comma"  # Nobody groups the digits of 1.234e5.
    return fitting[0] if len(fitting) == 1 else ""


def reads_both_ways(text: str) -> bool:
    """Whether ``text``, like 1,234, is one number with a decimal point and another without."""
    point, comma = parse_number(text, "point"), parse_number(text, "comma")
    return point is not None and comma is not None and point != comma


def number_text(number: float) -> str:
    """The shortest text for ``number``, with no point if it is whole."""
    return str(int(number)) if number % 1 == 0 and abs(number) < 1e19 else str(number)


def _only_wide(text: str) -> bool:
    """Full-width digits and odd spaces are plain ones, but 10² is not 102."""
    return all(ord(c) < 128 or c.isspace() or "\uff01" <= c <= "\uff5e" for c in text)
