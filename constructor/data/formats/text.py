"""Bytes to text, in whatever encoding they were saved."""

import codecs
import re

from constructor.errors import InputError
from constructor.support.wording import quoted

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_CONTROL = re.compile("[\x01-\x08\x0e-\x19]")
# Western words have few accents. Other scripts, misread, give runs of them or signs in words.
_NOT_WESTERN = re.compile(r"[^\x00-\x7f]{3}|[^\W\d][\x81-\x90\x9d£¥³¹¼¾¿±¶ƒ][^\W\d]|Ã[\x80-\xbf]")


def decode(content: bytes, source: str, encoding: str | None) -> tuple[str, tuple[str, ...]]:
    """The text of a file, and a note if its encoding had to be guessed."""
    known = encoding or _evident_encoding(content)
    notes: tuple[str, ...] = ()
    try:
        text = content.decode(known or "utf-8")
    except LookupError:
        raise InputError(f"Unknown --encoding {quoted(encoding)}.") from None
    except UnicodeError as error:
        start = getattr(error, "start", 0)
        line = content.count(b"\n", 0, start) + 1
        if known:
            raise InputError(
                f"{source} is not valid {known} on line {line}. It is damaged, or needs "
                "another --encoding."
            ) from None
        text = _windows_text(content, source, line, start)
        notes = ("The text is not UTF-8, and was read as Windows-1252; --encoding overrides that.",)
    _refuse_binary(text, source)
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\0", ""), notes


def _evident_encoding(content: bytes) -> str | None:
    for mark, name in _MARKS:
        if content.startswith(mark):
            return name
    even, odd = content[0:4096:2], content[1:4096:2]
    for high, low, name in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if 3 * high.count(0) > len(high) and 10 * low.count(0) < high.count(0):
            return name
    return None


def _refuse_binary(text: str, source: str) -> None:
    start = text[:4096]
    if 50 * len(_CONTROL.findall(start)) > len(start) or 2 * start.count("\0") > len(start):
        raise InputError(f"{source} is neither text nor an Excel, Parquet, NPY, NPZ or IDX file.")


def _windows_text(content: bytes, source: str, line: int, start: int) -> str:
    text = content.decode("cp1252", "replace")
    _refuse_binary(text, source)
    if "\ufffd" not in text and not _NOT_WESTERN.search(text):
        return text
    from charset_normalizer import from_bytes

    guess = from_bytes(content[content.rfind(b"\n", 0, start) + 1 :][: 2**16]).best()
    raise InputError(
        f"{source} is not UTF-8 on line {line}, and its encoding is not certain. Give it with "
        f"--encoding{f' (it may be {guess.encoding})' if guess else ''}, or save the file as UTF-8."
    )
