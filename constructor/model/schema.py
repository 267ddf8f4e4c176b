"""The names that tie a table to a model."""

from dataclasses import dataclass
from typing import Literal

Label = str | int | float | bool


@dataclass(frozen=True)
class Column:
    """One column of the model's input. A category's code is its place in ``categories``."""

    name: str
    kind: Literal["number", "category", "boolean", "date"] = "number"
    categories: tuple[str, ...] = ()
    missing: bool = False


@dataclass(frozen=True)
class Schema:
    """The names that tie a table to a model. ``named`` is false if we made up the column names."""

    columns: tuple[Column, ...]
    classes: tuple[Label, ...]
    label: str | None = None
    named: bool = False
