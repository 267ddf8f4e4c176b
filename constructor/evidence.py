"""Checks the saved evidence of `constructor.separable` again, in Python's own exact arithmetic.

This file imports nothing from the package, so a sceptic can read it whole and run it alone.
"""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from typing import Any

Row = dict[int, int]  # The entries that are not zero, times one common scale.


def check_evidence(
    evidence: Mapping[str, Any],
    X: Iterable[Iterable[float]],
    y: Iterable[Any],
    numbers: Iterable[int] | None = None,
) -> list[str]:
    """What is wrong with ``evidence`` for the rows ``X`` with labels ``y``; empty if nothing is.

    ``numbers`` are the rows' places in the file, if they are not 0, 1, 2 and so on.
    """
    rows, scale = _exact_rows(X, evidence["denominators"])
    dropped = set(evidence["dropped_rows"])
    numbers = range(len(rows)) if numbers is None else numbers
    classes: dict[Any, dict[int, Row]] = {label: {} for label in evidence["classes"]}
    for number, row, label in zip(numbers, rows, y, strict=True):
        if label in classes and number not in dropped:
            classes[label][int(number)] = row
    faults = []
    for pair in evidence["pairs"]:
        one, other = pair["classes"]
        others = [label for label in classes if label != one] if other is None else [other]
        sides = classes[one], {n: row for label in others for n, row in classes[label].items()}
        name = f"{one} against {'the rest' if other is None else other}"
        if not all(sides):
            faults.append(f"{name}: a class has no rows")
        elif pair["verdict"] == "separable":
            faults += [f"{name}: {fault}" for fault in _check_plane(pair, sides, scale)]
        elif pair["verdict"] == "overlapping":
            faults += [f"{name}: {fault}" for fault in _check_point(pair, sides, scale)]
        elif pair["verdict"] != "undecided":
            faults.append(f"{name}: the verdict is unknown")
    return faults


def _check_plane(
    pair: Mapping[str, Any], sides: Iterable[dict[int, Row]], scale: int
) -> Iterator[str]:
    """normal . x is below the threshold on the first class, and above it on the second."""
    (*normal, threshold), _ = _integers([*pair["normal"], pair["threshold"]])
    gap = 0
    for sign, rows in zip((-1, 1), sides, strict=True):
        margin, number = min(
            (sign * (sum(normal[j] * x for j, x in row.items()) - threshold * scale), number)
            for number, row in rows.items()
        )
        gap += margin
        if margin <= 0:
            yield f"row {number} is not on its side of the plane"
            return
    least = Fraction(math.nextafter(pair["distance"], 0))  # The distance was rounded to a float.
    if gap**2 < (least * scale) ** 2 * sum(w * w for w in normal):
        yield "the gap is narrower than the distance"


def _check_point(
    pair: Mapping[str, Any], sides: Iterable[dict[int, Row]], scale: int
) -> Iterator[str]:
    """On each side the weights are a convex combination of rows, and give the point."""
    point = [_fraction(text) for text in pair["point"]]
    for numbers, texts, rows in zip(pair["rows"], pair["weights"], sides, strict=True):
        weights, total = _integers(texts)
        if any(number not in rows for number in numbers):
            yield "a row is not of its class"
        elif sum(weights) != total or min(weights) < 0:
            yield "the weights are not a convex combination"
        else:
            sums = [0] * len(point)
            for number, weight in zip(numbers, weights, strict=True):
                for j, x in rows[number].items():
                    sums[j] += weight * x
            if sums != [entry * total * scale for entry in point]:
                yield "the weights do not give the point"


def _exact_rows(X: Iterable[Iterable[float]], denominators: list[int]) -> tuple[list[Row], int]:
    """The rows as integers over one scale. A float stands for the nearest multiple of 1/q."""

    @functools.cache
    def ratio(x: float, q: int) -> tuple[int, int]:
        value = Fraction(x) if q == 1 else Fraction(round(Fraction(x) * q), q)
        if float(value) != x:
            raise ValueError(f"{x!r} is not a multiple of 1/{q}")
        return value.as_integer_ratio()

    rows: list[dict[int, Any]] = [
        {
            j: ratio(x, q)
            for j, (x, q) in enumerate(zip(map(float, row), denominators, strict=True))
            if x
        }
        for row in X
    ]
    scale = math.lcm(*{below for row in rows for _, below in row.values()})
    for row in rows:
        row.update({j: above * (scale // below) for j, (above, below) in row.items()})
    return rows, scale


def _integers(texts: Iterable[str]) -> tuple[list[int], int]:
    """Fractions as integers over their common denominator."""
    values = [_fraction(text) for text in texts]
    common = math.lcm(*(value.denominator for value in values))
    return [value.numerator * (common // value.denominator) for value in values], common


def _fraction(text: str) -> Fraction:
    """``p`` or ``p/q``, in decimal or, after 0x, in hexadecimal."""
    return Fraction(*(int(digits, 0) for digits in text.split("/")))
