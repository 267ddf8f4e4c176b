"""What the rule of an operator is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from constructor.proof.readers.onnx_file import Graph
from constructor.proof.readers.onnx_values import require

Step = Callable[..., Any]
"""From the arithmetic, and the enclosures of a node's inputs that depend on the row, to its own."""


@dataclass(frozen=True)
class Rows:
    """An input that depends on the row. ``shape`` is that of one row's part."""

    shape: tuple[int, ...]

    @property
    def rank(self) -> int:
        """The number of axes, that of the rows included."""
        return len(self.shape) + 1

    def axis(self, given: int) -> int:
        """An axis as counted from 0. That of the rows is refused: no row may affect another."""
        require(-self.rank <= given < self.rank and given % self.rank, "it works across the rows")
        return int(given % self.rank)


@dataclass(frozen=True, eq=False)
class Site:
    """A node's operator and attributes, and the graph that it stands in."""

    operator: str
    attributes: dict[str, Any]
    graph: Graph

    @property
    def dtype(self) -> np.dtype:
        """The type of the graph's numbers."""
        return self.graph.dtype

    def get(self, name: str, default: Any = None) -> Any:
        """An attribute, with text decoded."""
        value = self.attributes.get(name, default)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def weights(self, value: Any) -> np.ndarray:
        """A constant of the graph's type, in float64."""
        require(isinstance(value, np.ndarray), "it needs constant weights")
        require(value.dtype == self.dtype and value.size, f"its weights are not {self.dtype}")
        return np.asarray(value, np.float64)


def rows(value: Any) -> Rows:
    """An input that has to depend on the row."""
    require(isinstance(value, Rows), "it takes a constant where the proof expects the rows")
    return value


def integers(value: Any) -> list[int]:
    """An attribute or a constant that holds axes or sizes."""
    array = np.asarray(value)
    require(array.dtype.kind == "i" or not array.size, "its axes or sizes are not constant")
    return array.ravel().tolist()
