"""Dates as people write them, to days since 1970-01-01 UTC."""

import re
from datetime import UTC, datetime, timedelta

ORDERS = ("day-first", "month-first")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_YEAR_FIRST = re.compile(r"(?P<y>\d{4})([-/.])(?P<m>\d\d?)\2(?P<d>\d\d?)")
_DOTTED = re.compile(r"(?P<d>\d\d?)\.(?P<m>\d\d?)\.(?P<y>\d{4})")
_DAY_NAME = re.compile(r"(?P<d>\d\d?)\.?[ -](?P<m>[A-Za-z]{3,9})\.?[ -](?P<y>\d{4}|\d\d)")
_NAME_DAY = re.compile(r"(?P<m>[A-Za-z]{3,9})\.? (?P<d>\d\d?),? (?P<y>\d{4})")
_YEAR_LAST = r"(?P<{}>\d\d?)([-/])(?P<{}>\d\d?)\2(?P<y>\d{{4}}|(?<=/)\d\d)"
_FORMS = {
    order: (_YEAR_FIRST, re.compile(_YEAR_LAST.format(*fields)), _DOTTED, _DAY_NAME, _NAME_DAY)
    for order, fields in zip(ORDERS, ("dm", "md"), strict=True)
}
_CLOCK = re.compile(
    r"(?:T|,? )(?P<hour>\d\d?)(?P<rest>:\d\d(:\d\d([.,]\d+)?)?) ?(?P<half>[AP]M)?"
    r" ?(?:Z|UTC|(?P<zone>[+-]\d\d(:?\d\d)?))?",
    re.IGNORECASE,
)


def parse_date(text: str, order: str = "day-first") -> float | None:
    """The days from 1970-01-01 UTC to ``text``, or None. A time with no zone counts as UTC."""
    for form in _FORMS[order]:
        if match := form.match(text):
            try:
                day = f"{_year(match['y']):04}-{_month(match['m']):02}-{int(match['d']):02}"
                moment = datetime.fromisoformat(day + _clock(text[match.end() :]))
            except ValueError:
                return None
            return (moment - _EPOCH) / timedelta(days=1)
    return None


def is_date(text: str) -> bool:
    """Whether ``text`` is a date in either order."""
    return any(parse_date(text, order) is not None for order in ORDERS)


def _year(text: str) -> int:
    """Two digits are a year from 1969 to 2068, as in POSIX."""
    return int(text) if len(text) == 4 else 1969 + (int(text) - 69) % 100


def _month(text: str) -> int:
    if text.isdigit():
        return int(text)
    return [name.startswith(text.lower()) for name in _MONTHS].index(True) + 1


def _clock(text: str) -> str:
    match = _CLOCK.fullmatch(text or " 0:00")
    if match is None:
        raise ValueError(text)
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].upper() == "PM")
    return f"T{hour:02}{match['rest']}{match['zone'] or 'Z'}"
