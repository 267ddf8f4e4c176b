"""Times of day and lengths of time as people write them, to seconds."""

import re
from datetime import timedelta

DAY = timedelta(days=1)
SECOND = timedelta(seconds=1)

_TIME = re.compile(
    r"(?:(?P<days>-?\d{1,6}) days?,? \+?|T)?(?P<hours>\d{1,3})"
    r"(?:(?P<mark>:| ?h ?|\.)(?P<minutes>[0-5]\d)(?:[:.](?P<seconds>[0-5]\d(?:[.,]\d+)?))?)?"
    r" ?(?:(?P<half>[ap])\.? ?m\.?|(?P<word>uhr|uur|h|hrs?))?"
    r" ?(?:Z|UTC|GMT)?(?:(?P<east>[+-])(?P<zone>[01]\d)(?::?(?P<part>[0-5]\d))?)?",
    re.IGNORECASE | re.ASCII,
)
_SPELLED = re.compile(
    r"(?=\d)(?:(\d+) ?d(?:ays?)? ?)?(?:(\d+) ?h(?:ours?|rs?)? ?)?"
    r"(?:(\d+) ?m(?:in(?:ute)?s?)? ?)?(?:(\d+) ?s(?:ec(?:ond)?s?)?)?",
    re.ASCII,
)
_ISO = re.compile(r"P(?=.*\d)(?:(\d+)D)?T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?", re.ASCII)
_PAIR = re.compile(r"([1-9]\d{0,5}):([1-9]\d{0,5})", re.ASCII)
_LAP = re.compile(r"(\d{1,3}):([0-5]\d[.,]\d+)", re.ASCII)


def parse_time(text: str, dated: bool = False) -> float | None:
    """The seconds from midnight UTC to ``text``, or None. A length of time may run past a day.

    ``dated`` says that a date stood before it, so that it can only be a time of day.
    """
    if not dated and (lap := _LAP.fullmatch(text)):
        return 60 * int(lap[1]) + float(lap[2].replace(",", "."))
    if (
        not dated
        and len(text) < 60
        and (spelled := _SPELLED.fullmatch(text) or _ISO.fullmatch(text))
    ):
        counts = zip(spelled.groups("0"), (86_400, 3600, 60, 1), strict=True)
        return sum(float(count) * seconds for count, seconds in counts)
    match = _TIME.fullmatch(text)
    if match is None:
        return None
    hours, half, mark = int(match["hours"]), (match["half"] or "").lower(), match["mark"]
    named = half or (match["word"] or "").lower() in ("uhr", "uur")
    # 8.30 alone is a number, and 08:00-10:00 a range.
    if not (named or (mark and (dated or mark != "."))) or (dated and hours > 24):
        return None
    if match["east"] == "-" and not (dated or match["seconds"]):
        return None
    if half:
        if hours > 12 and (half == "a" or hours > 23):
            return None
        hours = hours % 12 + 12 * (half == "p")
    zone = (60 * int(match["zone"] or 0) + int(match["part"] or 0)) * int(f"{match['east'] or ''}1")
    minutes = 60 * hours + int(match["minutes"] or 0) - zone
    seconds = float((match["seconds"] or "0")[:9].replace(",", "."))  # To the microsecond.
    return 86_400 * int(match["days"] or 0) + 60 * minutes + seconds


def are_ratios(texts: list[str]) -> bool:
    """Whether these are like 16:9, 1:20 or 60:40, without the leading zeros of times."""
    pairs = [(int(pair[1]), int(pair[2])) for pair in map(_PAIR.fullmatch, texts) if pair]
    if not pairs or len(pairs) < len(texts):
        return False
    odd = any(not 10 <= right < 60 for _, right in pairs)
    return odd or all(left == 1 for left, _ in pairs) or all(sum(pair) == 100 for pair in pairs)


def is_time(text: str) -> bool:
    """Whether ``text`` is a time of day or a length of time, and no amount, as 5 m or 2 h is."""
    return parse_time(text) is not None and not re.fullmatch(r"\d+ ?[dhms][a-z]*", text)
