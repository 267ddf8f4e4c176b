"""The operators that turn logits into probabilities, a class or a label."""

from dataclasses import replace
from typing import Any

import numpy as np

from constructor.model.layers import Dense
from constructor.model.schema import Label
from constructor.proof.readers import onnx_shapes
from constructor.proof.readers.onnx_values import (
    Call,
    Choice,
    Flow,
    Sizes,
    Total,
    Unsupported,
    Value,
    bare_sums,
    matrix,
    require,
    with_last,
)

_ORDERED = ("softmax", "ordered", "pair")  # The heads that keep the order of the logits.


def is_probability(flow: Flow) -> bool:
    """Whether ``flow`` is the Sigmoid of a single logit."""
    return flow.shape in ((), (1,)) and _is_sigmoid(flow)


def complement(call: Call, one: Value, value: Value) -> Flow:
    """1 - p."""
    flow = matrix(value)
    require(is_probability(flow), "it takes something other than one Sigmoid from a constant")
    require(call.one_per_column(one, flow)[0] == 1, "it takes a Sigmoid from something not 1")
    return replace(flow, head="complement")


def negate(call: Call, value: Value) -> Flow:
    """Neg, of a layer's sums."""
    flow = bare_sums(value)
    return with_last(flow, Dense(-flow.layers[-1].weight, -flow.layers[-1].bias))


def softmax(call: Call, value: Value) -> Flow:
    """Softmax or LogSoftmax."""
    flow = matrix(value)
    require(call.along_columns(1), "it does not run along the classes")
    require(flow.layers and flow.shape != (1,), "it must follow two or more logits")
    head = "ordered" if call.operator == "LogSoftmax" else "softmax"
    return replace(flow, head=head, bias_open=False)  # type: ignore[arg-type]


def sizes(call: Call, value: Value) -> Total:
    """Abs. With the next two rules, this follows skl2onnx as it makes probabilities add up to 1."""
    return Total(_probabilities(value), summed=False)


def add_up(call: Call, value: Value, axes: Value | None = None) -> Total:
    """ReduceSum, over the classes."""
    if not isinstance(value, Total) or value.summed:
        raise Unsupported("it does not add up probabilities")
    wanted = call.attributes.get("axes", ()) if axes is None else onnx_shapes.entries(axes)
    along = tuple(wanted) in ((1,), (-1,)) and call.attributes.get("keepdims", 1) == 1
    require(along, "it does not run along the classes")
    return replace(value, summed=True)


def normalise(call: Call, value: Value, total: Value | None = None) -> Flow:
    """Normalizer, or Div by the ``total``."""
    if total is None:
        require(call.attributes.get("norm") == b"L1", "its norm is not L1")
        require(call.graph.dtype == np.float32, "it rounds to float32")
    else:
        own = isinstance(total, Total) and total.summed and total.of is value
        require(own, "it does not divide probabilities by their sum")
    return replace(_probabilities(value), head="ordered")


def concat(call: Call, *values: Value) -> Flow | Sizes:
    """1 - p beside p, or the parts of a shape."""
    if isinstance(values[0], Sizes):
        return onnx_shapes.join_sizes(*values)
    require(len(values) == 2 and call.along_columns(0), "it does not join two probabilities")
    first, second = matrix(values[0], "complement"), matrix(values[1])
    same = first.head == "complement" and first.layers is second.layers
    require(same, "it does not join 1 - p and p")
    return replace(second, head="pair")


def arg_max(call: Call, value: Value) -> Choice:
    """ArgMax or ArgMin. select_last_index only settles ties, and a tie is never proved."""
    flow = negate(call, value) if call.operator == "ArgMin" else matrix(value, *_ORDERED)
    require(flow.shape != (1,) or flow.head == "pair", "it has only one value to choose from")
    return Choice(flow, across_rows=not call.along_columns(0))


def look_up(call: Call, table: Value, index: Value) -> Choice | Sizes:
    """The label of a class, or the first entry of a shape."""
    if isinstance(table, Sizes):
        return onnx_shapes.first_size(call, table, index)
    if not isinstance(table, np.ndarray) or not isinstance(index, Choice):
        raise Unsupported("it does not look up the label of a class")
    require(table.ndim == 1 and index.labels is None, "it does not look up the label of a class")
    require(call.attributes.get("axis", 0) == 0, "its axis is not 0")
    return replace(index, labels=_as_labels(table.tolist()))


def zip_map(call: Call, value: Value) -> Choice:
    """A score for each label."""
    require(
        call.graph.dtype == np.float32,
        "it takes only float32. Export with float32 rows, or with options={'zipmap': False}",
    )
    flow = matrix(value, *_ORDERED)
    require(flow.shape != (1,) or flow.head == "pair", "it has only one value to choose from")
    return Choice(flow, own_labels(call), is_map=True)


def own_labels(call: Call) -> tuple[Label, ...]:
    """The labels among a node's attributes."""
    lists = [value for key, value in call.attributes.items() if key.startswith("classlabels")]
    require(len(lists) == 1, "it must have one list of labels")
    return _as_labels(lists[0])


def _as_labels(values: list[Any]) -> tuple[Label, ...]:
    return tuple(x.decode(errors="replace") if isinstance(x, bytes) else x for x in values)


def _is_sigmoid(flow: Flow) -> bool:
    last = flow.layers[-1].activation if flow.layers else None
    return last is not None and last.name == "sigmoid"


def _probabilities(value: Value) -> Flow:
    """Values of at most 1, whose quotients by their sum can neither overflow nor vanish."""
    flow = matrix(value, "softmax")
    bounded = flow.head == "softmax" or _is_sigmoid(flow)
    require(bounded and flow.shape != (1,), "its input is not two or more probabilities")
    return flow
