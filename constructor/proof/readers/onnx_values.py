"""What the reader knows of each tensor as it follows a graph."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from constructor.model.layers import Dense
from constructor.model.scaling import Step
from constructor.model.schema import Label
from constructor.proof.readers.onnx_file import Graph


@dataclass(frozen=True, eq=False)
class Flow:
    """A tensor with a row for each input row: the steps that led to it, and its ``shape`` per row.

    ``steps`` are those of the scaling, and ``scalar`` means that one of their factors is a single
    number; for ``fusable`` see `Scaling`. ``bias_open`` means that the last layer is a bare
    product, which an Add may finish. ``head`` says what followed the logits: "ordered" is another
    step that keeps their order, "complement" is 1 - sigmoid, and "pair" is both side by side.
    The pair keeps the shape (1,) of its logit, and a logit that was squeezed has the shape ().
    """

    shape: tuple[int, ...]
    encoded: bool = False
    steps: tuple[Step, ...] = ()
    scalar: bool = False
    fusable: bool = False
    layers: tuple[Dense, ...] = ()
    bias_open: bool = False
    head: Literal["softmax", "ordered", "complement", "pair"] | None = None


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


@dataclass(frozen=True, eq=False)
class Total:
    """The sizes ``of`` probabilities or, if ``summed``, each row's sum of those."""

    of: Flow
    summed: bool


@dataclass(frozen=True)
class Sizes:
    """Entries of a tensor's shape, in which None stands for the number of rows."""

    entries: tuple[int | None, ...]


Value = Flow | Choice | Above | Total | Sizes | np.ndarray


class Unsupported(Exception):
    """An operator is used in a way that we cannot account for."""


@dataclass(frozen=True)
class Call:
    """A node's operator and attributes, its graph, and whether it reads that graph's input."""

    operator: str
    attributes: dict[str, Any]
    graph: Graph
    first: bool = False

    def weights(self, value: Value) -> np.ndarray:
        if not isinstance(value, np.ndarray) or value.dtype != self.graph.dtype:
            raise Unsupported(f"its weights are not constants in {self.graph.dtype}")
        return value

    def one_per_column(self, value: Value, flow: Flow) -> np.ndarray:
        """A constant that is the same for each row, flattened as the row would be."""
        try:
            return np.broadcast_to(self.weights(value), (1, *flow.shape)).flatten()
        except ValueError:
            raise Unsupported("its constant is not one value a column") from None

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


def bare_sums(value: Value) -> Flow:
    """``value``, if it ends in a dense layer without an activation."""
    flow = matrix(value)
    require(flow.layers and flow.layers[-1].activation is None, "it must follow a dense layer")
    return flow


def with_last(flow: Flow, layer: Dense) -> Flow:
    """``flow`` with another last layer."""
    return replace(flow, layers=(*flow.layers[:-1], layer), bias_open=False)
