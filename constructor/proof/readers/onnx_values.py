"""What the reader knows of each tensor as it follows a graph."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from constructor.model.layers import Dense
from constructor.model.schema import Label
from constructor.proof.readers.onnx_file import Graph


@dataclass(frozen=True, eq=False)
class Flow:
    """A tensor with a row for each input row: the steps that led to it, and its ``shape`` per row.

    ``bias_open`` means that the last layer is a bare product, which an Add may finish. ``head``
    says what followed the logits; "complement" is 1 - sigmoid, and "pair" is both side by side.
    The pair keeps the shape (1,) of its logit, and a logit that was squeezed has the shape ().
    """

    shape: tuple[int, ...]
    encoded: bool = False
    shift: np.ndarray | None = None
    factor: np.ndarray | None = None
    layers: tuple[Dense, ...] = ()
    bias_open: bool = False
    head: Literal["softmax", "complement", "pair"] | None = None


@dataclass(frozen=True, eq=False)
class Choice:
    """An output that stands for the largest of ``scores``, as an index or as one of ``labels``."""

    scores: Flow
    labels: tuple[Label, ...] | None = None
    across_rows: bool = False
    is_map: bool = False


@dataclass(frozen=True, eq=False)
class Above:
    """Where the ``sums`` are over ``threshold``."""

    sums: Flow
    threshold: float


@dataclass(frozen=True)
class Sizes:
    """Entries of a tensor's shape, in which None stands for the number of rows."""

    entries: tuple[int | None, ...]


Value = Flow | Choice | Above | Sizes | np.ndarray


class Unsupported(Exception):
    """An operator is used in a way that we cannot account for."""


@dataclass(frozen=True)
class Call:
    """A node's operator and attributes, and the graph that it stands in."""

    operator: str
    attributes: dict[str, Any]
    graph: Graph

    def weights(self, value: Value) -> np.ndarray:
        if not isinstance(value, np.ndarray) or value.dtype != self.graph.dtype:
            raise Unsupported(f"its weights are not constants in {self.graph.dtype}")
        return value

    def one_per_column(self, value: Value, flow: Flow) -> np.ndarray:
        array = self.weights(value)
        fitting = ((), (1,), (1, 1), flow.shape, (1, *flow.shape))
        require(array.shape in fitting, "its constant is not one value a column")
        return np.ascontiguousarray(np.broadcast_to(array.ravel(), flow.shape))

    def along_columns(self, default: int) -> bool:
        return self.attributes.get("axis", default) in (1, -1)


def require(condition: object, reason: str) -> None:
    """Refuse the node for ``reason``, unless ``condition`` holds."""
    if not condition:
        raise Unsupported(reason)


def matrix(value: Value, *heads: str) -> Flow:
    """``value``, if it has the shape [N, columns] and no head but one of ``heads``."""
    if not isinstance(value, Flow) or len(value.shape) != 1 or value.head not in (None, *heads):
        raise Unsupported("its input is not the output of a dense layer, or the rows")
    return value
