"""Java's date patterns, which ARFF declares, as patterns for `strptime`."""

import re

from constructor.support.wording import quoted

# For each letter, its directive when it stands once, twice and so on. The last serves for more.
_DIRECTIVES = {
    **dict.fromkeys("yYu", "YyY"),
    **dict.fromkeys("ML", "mmbB"),
    **dict.fromkeys("ZXz", "z"),
    **{"d": "d", "D": "j", "E": "aaaA", "a": "p"},
    **{"H": "H", "k": "H", "h": "I", "m": "M", "s": "S", "S": "f"},
}
_TOKEN = re.compile(r"'((?:[^']|'')*)'|([A-Za-z])\2*|%")


def strptime_pattern(pattern: str) -> str:
    """The same pattern in Python's terms, or a `ValueError` that says why there is none."""

    def translate(token: re.Match[str]) -> str:
        if token[2] is None:
            literal = token[0] if token[1] is None else token[1].replace("''", "'") or "'"
            return literal.replace("%", "%%")
        if token[2] not in _DIRECTIVES:
            raise ValueError(f"{quoted(token[0])} in the date pattern cannot be read")
        directives = _DIRECTIVES[token[2]]
        return "%" + directives[min(len(token[0]), len(directives)) - 1]

    translated = _TOKEN.sub(translate, pattern)
    used = re.findall("%([A-Za-z])", translated.replace("%%", ""))
    if len(set(used)) < len(used) or ("d" in used and not set(used) & set("mbB")):
        raise ValueError(
            f"the date pattern {quoted(pattern)} lacks the month or repeats a field; "
            "MM is the month, and mm the minutes"
        )
    return translated
