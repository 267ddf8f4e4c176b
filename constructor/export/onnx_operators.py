"""What each operator that we understand does to a value. Anything else is refused."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from constructor.data.dataset import Label
from constructor.export.onnx_file import ML_DOMAIN, Graph, attributes_of, refusal
from constructor.network.layers import Dense, Nonlinearity


@dataclass(frozen=True, eq=False)
class Flow:
    """A tensor with a row for each input row: the steps that led to it, and its ``shape`` per row.

    ``bias_open`` means that the last layer is a bare product, which an Add may finish. ``head``
    says what followed the logits; "complement" is 1 - sigmoid, and "pair" is both side by side.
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


Value = Flow | Choice | np.ndarray


class Unsupported(Exception):
    """An operator is used in a way that we cannot account for."""


def apply_node(node: NodeProto, inputs: list[Value], graph: Graph) -> Value:
    """The value of the node's one output."""
    rule, known = _RULES.get((node.domain, node.op_type), (None, ""))
    if rule is None:
        raise refusal(node, "the proof does not cover this operator")
    attributes = attributes_of(node)
    if unknown := sorted(set(attributes) - set(known.split())):
        raise refusal(node, f"the proof does not cover its attribute {unknown[0]}")
    try:
        _require(len(node.output) == 1, "it has several outputs")
        return rule(_Call(node.op_type, attributes, graph), *inputs)
    except Unsupported as error:
        raise refusal(node, str(error)) from None


@dataclass(frozen=True)
class _Call:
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
        _require(array.shape in fitting, "its constant is not one value a column")
        return np.ascontiguousarray(np.broadcast_to(array.ravel(), flow.shape))

    def along_columns(self, default: int) -> bool:
        return self.attributes.get("axis", default) in (1, -1)


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


def _matrix(value: Value, *heads: str) -> Flow:
    if not isinstance(value, Flow) or len(value.shape) != 1 or value.head not in (None, *heads):
        raise Unsupported("its input is not the output of a dense layer, or the rows")
    return value


def _bare_sums(value: Value) -> Flow:
    flow = _matrix(value)
    _require(flow.layers and flow.layers[-1].activation is None, "it must follow a dense layer")
    return flow


def _with_last(flow: Flow, layer: Dense) -> Flow:
    return replace(flow, layers=(*flow.layers[:-1], layer), bias_open=False)


def _product(call: _Call, value: Value, weights: Value, bias: Value | None = None) -> Flow:
    flow, weight, given = _matrix(value), call.weights(weights), call.attributes
    _require(given.get("alpha", 1) == 1 == given.get("beta", 1), "alpha and beta must be 1")
    _require(given.get("transA", 0) == 0, "it transposes the rows")
    _require(given.get("transB", 0) in (0, 1), "transB must be 0 or 1")
    weight = weight if given.get("transB") else weight.T
    _require(weight.ndim == 2 and weight.shape[1:] == flow.shape, "its weights do not fit")
    layer = Dense(np.ascontiguousarray(weight), np.zeros(len(weight), weight.dtype))
    flow = replace(flow, shape=(len(weight),), layers=(*flow.layers, layer), bias_open=True)
    return flow if bias is None else _add(call, flow, bias)


def _add(call: _Call, left: Value, right: Value) -> Flow:
    left, right = (right, left) if isinstance(left, np.ndarray) else (left, right)
    flow = _matrix(left)
    constant = call.one_per_column(right, flow)
    if flow.bias_open:
        return _with_last(flow, replace(flow.layers[-1], bias=constant))
    first = not flow.layers and flow.shift is None and flow.factor is None
    _require(first, "it is neither a bias nor the first step of the scaling")
    return replace(flow, shift=-constant)


def _subtract(call: _Call, left: Value, right: Value) -> Flow:
    if not isinstance(left, np.ndarray):
        return _add(call, left, np.asarray(-call.weights(right)))
    flow = _matrix(right)
    _require(is_probability(flow), "it takes something other than one Sigmoid from a constant")
    _require(call.one_per_column(left, flow)[0] == 1, "it takes a Sigmoid from something not 1")
    return replace(flow, head="complement")


def is_probability(flow: Flow) -> bool:
    """Whether ``flow`` is the Sigmoid of a single logit."""
    last = flow.layers[-1].activation if flow.layers else None
    return flow.shape == (1,) and last is not None and last.name == "sigmoid"


def _multiply(call: _Call, left: Value, right: Value) -> Flow:
    left, right = (right, left) if isinstance(left, np.ndarray) else (left, right)
    flow = _matrix(left)
    _require(not flow.layers and flow.factor is None, "it is not the scaling of the input")
    return replace(flow, factor=call.one_per_column(right, flow))


def _scaler(call: _Call, value: Value) -> Flow:
    _require(call.graph.dtype == np.float32, "it rounds to float32")
    _require(set(call.attributes) == {"offset", "scale"}, "it lacks an offset or a scale")
    _require(not _matrix(value).layers, "it is not the scaling of the input")
    offset, scale = (np.array(call.attributes[key], np.float32) for key in ("offset", "scale"))
    return _multiply(call, _subtract(call, value, offset), scale)


def _activation(call: _Call, value: Value) -> Flow:
    flow = _bare_sums(value)
    name = "leaky_relu" if call.operator == "LeakyRelu" else call.operator.lower()
    default = {"leaky_relu": float(np.float32(0.01)), "elu": 1.0}.get(name)
    activation = Nonlinearity(name, call.attributes.get("alpha", default))
    return _with_last(flow, replace(flow.layers[-1], activation=activation))


def _negate(call: _Call, value: Value) -> Flow:
    flow = _bare_sums(value)
    return _with_last(flow, Dense(-flow.layers[-1].weight, -flow.layers[-1].bias))


def _softmax(call: _Call, value: Value) -> Flow:
    flow = _matrix(value)
    _require(call.along_columns(1), "it does not run along the classes")
    _require(flow.layers and flow.shape != (1,), "it must follow two or more logits")
    return replace(flow, head="softmax", bias_open=False)


def _concat(call: _Call, *values: Value) -> Flow:
    _require(len(values) == 2 and call.along_columns(0), "it does not join two probabilities")
    first, second = _matrix(values[0], "complement"), _matrix(values[1])
    same = first.head == "complement" and first.layers is second.layers
    _require(same, "it does not join 1 - p and p")
    return replace(second, head="pair")


def _arg_max(call: _Call, value: Value) -> Choice:
    # select_last_index only settles ties, and a tie is never proved.
    flow = _negate(call, value) if call.operator == "ArgMin" else _matrix(value, "softmax", "pair")
    _require(flow.shape != (1,) or flow.head == "pair", "it has only one value to choose from")
    return Choice(flow, across_rows=not call.along_columns(0))


def _look_up(call: _Call, table: Value, index: Value) -> Choice:
    if not isinstance(table, np.ndarray) or not isinstance(index, Choice):
        raise Unsupported("it does not look up the label of a class")
    _require(table.ndim == 1 and index.labels is None, "it does not look up the label of a class")
    _require(call.attributes.get("axis", 0) == 0, "its axis is not 0")
    return replace(index, labels=_as_labels(table.tolist()))


def _zip_map(call: _Call, value: Value) -> Choice:
    _require(len(call.attributes) == 1, "it must have one list of labels")
    _require(call.graph.dtype == np.float32, "it rounds to float32")
    flow = _matrix(value, "softmax", "pair")
    _require(flow.shape != (1,) or flow.head == "pair", "it has only one value to choose from")
    return Choice(flow, _as_labels(*call.attributes.values()), is_map=True)


def _as_labels(values: list[Any]) -> tuple[Label, ...]:
    return tuple(x.decode(errors="replace") if isinstance(x, bytes) else x for x in values)


def _cast(call: _Call, value: Value) -> Value:
    target = call.attributes["to"]
    if isinstance(value, Choice) and not value.is_map:
        # An index that goes through float32 on its way is exact up to 2^24.
        labels = value.labels or ()
        largest = max((abs(x) if type(x) is int else np.inf for x in labels), default=0)
        exact = (TensorProto.INT64, TensorProto.INT32, TensorProto.FLOAT, TensorProto.DOUBLE)
        limit = 2**63 if target == TensorProto.INT64 else 2**24
        _require(target in exact and largest < limit, "it may change the labels")
        return value
    same = target == helper.np_dtype_to_tensor_dtype(call.graph.dtype)
    _require(isinstance(value, Flow) and same, "it changes the type of the numbers")
    return value


def _reshape(call: _Call, value: Value, shape: Value | None = None) -> Value:
    if shape is not None and (not isinstance(shape, np.ndarray) or shape.ndim != 1):
        raise Unsupported("its shape is not a constant")
    wanted = None if shape is None else shape.tolist()
    if isinstance(value, Choice) and not value.is_map:
        _require(wanted in ([-1], [-1, 1]), "it does not leave one label a row")
        return value
    if not isinstance(value, Flow):
        raise Unsupported("its input is not the rows")
    width = int(np.prod(value.shape, dtype=object))
    firsts = [call.graph.batch] + ([] if call.attributes.get("allowzero") else [0])
    rows_kept = [[-1, width], *([n, m] for n in firsts for m in (width, -1))]
    flattens = call.attributes.get("axis", 1) == 1 if wanted is None else wanted in rows_kept
    _require(flattens, "it does more than flatten each row")
    return replace(value, shape=(width,))


def _constant(call: _Call) -> np.ndarray:
    _require("value" in call.attributes, "it has no value")
    return numpy_helper.to_array(call.attributes["value"])


# For each operator, its rule and the attributes that the rule accounts for.
_RULES: dict[tuple[str, str], tuple[Callable[..., Value], str]] = {
    ("", "Gemm"): (_product, "alpha beta transA transB"),
    ("", "MatMul"): (_product, ""),
    ("", "Add"): (_add, ""),
    ("", "Sub"): (_subtract, ""),
    ("", "Mul"): (_multiply, ""),
    ("", "Neg"): (_negate, ""),
    ("", "Relu"): (_activation, ""),
    ("", "Sigmoid"): (_activation, ""),
    ("", "Tanh"): (_activation, ""),
    ("", "LeakyRelu"): (_activation, "alpha"),
    ("", "Elu"): (_activation, "alpha"),
    ("", "Softplus"): (_activation, ""),
    ("", "Softmax"): (_softmax, "axis"),
    ("", "LogSoftmax"): (_softmax, "axis"),
    ("", "Concat"): (_concat, "axis"),
    ("", "ArgMax"): (_arg_max, "axis keepdims select_last_index"),
    ("", "ArgMin"): (_arg_max, "axis keepdims select_last_index"),
    ("", "Gather"): (_look_up, "axis"),
    ("", "Cast"): (_cast, "to"),
    ("", "Flatten"): (_reshape, "axis"),
    ("", "Reshape"): (_reshape, "allowzero"),
    ("", "Identity"): (lambda call, value: value, ""),
    ("", "Constant"): (_constant, "value"),
    (ML_DOMAIN, "Scaler"): (_scaler, "offset scale"),
    (ML_DOMAIN, "ArrayFeatureExtractor"): (_look_up, ""),
    (ML_DOMAIN, "ZipMap"): (_zip_map, "classlabels_int64s classlabels_strings"),
}
