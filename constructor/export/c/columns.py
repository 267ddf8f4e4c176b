"""A model's columns as the C code checks and codes them, and as its header describes them."""

from dataclasses import dataclass

import numpy as np

from constructor.errors import InputError
from constructor.export.c.text import string
from constructor.model.encoding import Feature
from constructor.model.integer import LARGEST_INPUT, IntegerModel
from constructor.model.layers import Model
from constructor.model.schema import Schema

MISSING = -LARGEST_INPUT - 1  # The code of a missing value, which no number gets.

_MEANINGS = {"date": "days since 1970-01-01", "time": "seconds since midnight", "month": "1 to 12"}


@dataclass(frozen=True, eq=False)
class Codes:
    """An integer model's quantiser, by column: the code is ``round(x * factor) - origin``.

    A code beyond ``low`` or ``high`` counts as that end. ``rule`` and ``constant`` are those of
    `Encoding`, on codes: the test for a missing value is one for the code `MISSING`.
    """

    factor: np.ndarray
    origin: np.ndarray
    low: np.ndarray
    high: np.ndarray
    rule: np.ndarray
    constant: np.ndarray

    @classmethod
    def of(cls, model: IntegerModel) -> "Codes":
        """The codes of ``model``'s columns."""
        encoding, q = model.encoding, model.quantiser
        source, optional = encoding.source, encoding.optional[encoding.source]
        tests = np.isin(encoding.kind, (Feature.EQUALS, Feature.MISSING))
        as_it_is = (q.factor == 1) & (q.origin == 0)
        if (
            not as_it_is[tests | (encoding.codes[source] > 0)].all()
            or not optional[encoding.kind == Feature.MISSING].all()
            or encoding.codes.max() > LARGEST_INPUT
        ):
            raise InputError("The C code cannot carry the way this network codes its categories.")
        by_column = [
            np.full(model.columns, x) for x in (np.float32(1), 0, -LARGEST_INPUT, LARGEST_INPUT)
        ]
        for array, values in zip(by_column, (q.factor, q.origin, q.low, q.high), strict=True):
            array[source[~tests]] = values[~tests]
        filler = q.codes(encoding.apply(np.full((1, model.columns), np.nan, np.float32)))[0]
        # Every category lies in this range, so a constant outside it equals none before or after.
        category = np.clip(encoding.constant, -1, LARGEST_INPUT).astype(np.int64)
        tested = np.where(encoding.kind == Feature.MISSING, MISSING, category)
        rule = np.select([tests, optional], [Feature.EQUALS, Feature.FILLED], Feature.VALUE)
        factor, origin, low, high = by_column
        return cls(factor, origin, low, high, rule, np.where(tests, tested, filler * optional))

    def of_rows(self, X: np.ndarray) -> np.ndarray:
        """What ``predict_codes`` takes for these valid rows."""
        with np.errstate(over="ignore"):
            codes = np.rint(X * self.factor).astype(float) - self.origin
        return np.where(np.isnan(X), MISSING, codes.clip(self.low, self.high)).astype(np.int16)


def describe_columns(model: Model, schema: Schema, codes: Codes | None) -> list[str]:
    """The header's lines on the columns."""
    lines = []
    for place, column in enumerate(schema.columns):
        words = [column.kind, *([_MEANINGS[column.kind]] if column.kind in _MEANINGS else [])]
        if model.encoding.optional[place]:
            words.append("may be missing")
        if codes is not None and not model.encoding.codes[place]:
            factor, origin = float(codes.factor[place]), int(codes.origin[place])
            formula = "round(x)" if factor == 1 else f"round(x * {factor:.17g})"
            formula += f" {'-' if origin > 0 else '+'} {abs(origin)}" * bool(origin)
            words.append(f"code {formula}, from {codes.low[place]} to {codes.high[place]}")
        lines.append(f"{place:5}  {string(column.name)}: {'; '.join(words)}")
        lines += [f"{code:11}  {string(name)}" for code, name in enumerate(column.categories)]
    return lines
