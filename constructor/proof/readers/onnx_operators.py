"""What each operator that we understand does to a value. Anything else is refused."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from constructor.model.activations import Nonlinearity
from constructor.model.layers import Dense
from constructor.model.schema import Label
from constructor.proof.bounds.activations import softplus_thresholds
from constructor.proof.readers import onnx_shapes
from constructor.proof.readers.onnx_file import ML_DOMAIN, Graph, attributes_of, refusal
from constructor.proof.readers.onnx_values import (
    Above,
    Call,
    Choice,
    Flow,
    Sizes,
    Unsupported,
    Value,
    matrix,
    require,
)


def apply_node(node: NodeProto, inputs: list[Value], graph: Graph) -> Value:
    """The value of the node's one output."""
    rule, known = _RULES.get((node.domain, node.op_type), (None, ""))
    if rule is None:
        raise refusal(node, "the proof does not cover this operator")
    attributes = attributes_of(node)
    if unknown := sorted(set(attributes) - set(known.split())):
        raise refusal(node, f"the proof does not cover its attribute {unknown[0]}")
    try:
        require(len(node.output) == 1, "it has several outputs")
        return rule(Call(node.op_type, attributes, graph), *inputs)
    except Unsupported as error:
        raise refusal(node, str(error)) from None


def _bare_sums(value: Value) -> Flow:
    flow = matrix(value)
    require(flow.layers and flow.layers[-1].activation is None, "it must follow a dense layer")
    return flow


def _with_last(flow: Flow, layer: Dense) -> Flow:
    return replace(flow, layers=(*flow.layers[:-1], layer), bias_open=False)


def _product(call: Call, value: Value, weights: Value, bias: Value | None = None) -> Flow:
    flow, weight, given = matrix(value), call.weights(weights), call.attributes
    require(given.get("alpha", 1) == 1 == given.get("beta", 1), "alpha and beta must be 1")
    require(given.get("transA", 0) == 0, "it transposes the rows")
    require(given.get("transB", 0) in (0, 1), "transB must be 0 or 1")
    weight = weight if given.get("transB") else weight.T
    require(weight.ndim == 2 and weight.shape[1:] == flow.shape, "its weights do not fit")
    layer = Dense(np.ascontiguousarray(weight), np.zeros(len(weight), weight.dtype))
    flow = replace(flow, shape=(len(weight),), layers=(*flow.layers, layer), bias_open=True)
    return flow if bias is None else _add(call, flow, bias)


def _add(call: Call, left: Value, right: Value) -> Flow:
    left, right = (right, left) if isinstance(left, np.ndarray) else (left, right)
    flow = matrix(left)
    constant = call.one_per_column(right, flow)
    if flow.bias_open:
        return _with_last(flow, replace(flow.layers[-1], bias=constant))
    first = not flow.layers and flow.shift is None and flow.factor is None
    require(first, "it is neither a bias nor the first step of the scaling")
    return replace(flow, shift=-constant)


def _subtract(call: Call, left: Value, right: Value) -> Flow:
    if not isinstance(left, np.ndarray):
        return _add(call, left, np.asarray(-call.weights(right)))
    flow = matrix(right)
    require(is_probability(flow), "it takes something other than one Sigmoid from a constant")
    require(call.one_per_column(left, flow)[0] == 1, "it takes a Sigmoid from something not 1")
    return replace(flow, head="complement")


def is_probability(flow: Flow) -> bool:
    """Whether ``flow`` is the Sigmoid of a single logit."""
    last = flow.layers[-1].activation if flow.layers else None
    return flow.shape in ((), (1,)) and last is not None and last.name == "sigmoid"


def _multiply(call: Call, left: Value, right: Value) -> Flow:
    left, right = (right, left) if isinstance(left, np.ndarray) else (left, right)
    flow = matrix(left)
    require(not flow.layers and flow.factor is None, "it is not the scaling of the input")
    return replace(flow, factor=call.one_per_column(right, flow))


def _scaler(call: Call, value: Value) -> Flow:
    require(call.graph.dtype == np.float32, "it rounds to float32")
    require(set(call.attributes) == {"offset", "scale"}, "it lacks an offset or a scale")
    require(not matrix(value).layers, "it is not the scaling of the input")
    offset, scale = (np.array(call.attributes[key], np.float32) for key in ("offset", "scale"))
    return _multiply(call, _subtract(call, value, offset), scale)


def _activation(call: Call, value: Value) -> Flow:
    if isinstance(value, Flow) and value.shape == ():
        return replace(_activation(call, replace(value, shape=(1,))), shape=())
    flow = _bare_sums(value)
    name = "leaky_relu" if call.operator == "LeakyRelu" else call.operator.lower()
    default = {"leaky_relu": float(np.float32(0.01)), "elu": 1.0}.get(name)
    activation = Nonlinearity(name, call.attributes.get("alpha", default))
    return _with_last(flow, replace(flow.layers[-1], activation=activation))


def _greater(call: Call, value: Value, threshold: Value) -> Above:
    limit = call.weights(threshold)
    require(limit.shape in ((), (1,)), "its threshold is not one number")
    return Above(_bare_sums(value), limit.item())


def _where(call: Call, test: Value, over: Value, under: Value) -> Flow:
    """torch's softplus, which passes on the sums themselves where they are large."""
    if not isinstance(test, Above) or over is not test.sums:
        raise Unsupported("it is not the threshold of a Softplus")
    flow = matrix(under)
    # Each layer that is read gets a bias of its own, by which it can be told from all others.
    same = flow.layers and flow.layers[-1].bias is test.sums.layers[-1].bias
    activation = flow.layers[-1].activation if same else None
    require(activation == Nonlinearity("softplus"), "it is not the threshold of a Softplus")
    least, most = softplus_thresholds(call.graph.dtype)
    require(least <= test.threshold <= most, f"Softplus needs a threshold from {least} to {most}")
    return flow


def _negate(call: Call, value: Value) -> Flow:
    flow = _bare_sums(value)
    return _with_last(flow, Dense(-flow.layers[-1].weight, -flow.layers[-1].bias))


def _softmax(call: Call, value: Value) -> Flow:
    flow = matrix(value)
    require(call.along_columns(1), "it does not run along the classes")
    require(flow.layers and flow.shape != (1,), "it must follow two or more logits")
    return replace(flow, head="softmax", bias_open=False)


def _concat(call: Call, *values: Value) -> Flow | Sizes:
    if isinstance(values[0], Sizes):
        return onnx_shapes.join_sizes(*values)
    require(len(values) == 2 and call.along_columns(0), "it does not join two probabilities")
    first, second = matrix(values[0], "complement"), matrix(values[1])
    same = first.head == "complement" and first.layers is second.layers
    require(same, "it does not join 1 - p and p")
    return replace(second, head="pair")


def _arg_max(call: Call, value: Value) -> Choice:
    # select_last_index only settles ties, and a tie is never proved.
    flow = _negate(call, value) if call.operator == "ArgMin" else matrix(value, "softmax", "pair")
    require(flow.shape != (1,) or flow.head == "pair", "it has only one value to choose from")
    return Choice(flow, across_rows=not call.along_columns(0))


def _look_up(call: Call, table: Value, index: Value) -> Choice | Sizes:
    if isinstance(table, Sizes):
        return onnx_shapes.first_size(call, table, index)
    if not isinstance(table, np.ndarray) or not isinstance(index, Choice):
        raise Unsupported("it does not look up the label of a class")
    require(table.ndim == 1 and index.labels is None, "it does not look up the label of a class")
    require(call.attributes.get("axis", 0) == 0, "its axis is not 0")
    return replace(index, labels=_as_labels(table.tolist()))


def _zip_map(call: Call, value: Value) -> Choice:
    require(len(call.attributes) == 1, "it must have one list of labels")
    require(
        call.graph.dtype == np.float32,
        "it takes only float32. Export with float32 rows, or with options={'zipmap': False}",
    )
    flow = matrix(value, "softmax", "pair")
    require(flow.shape != (1,) or flow.head == "pair", "it has only one value to choose from")
    return Choice(flow, _as_labels(*call.attributes.values()), is_map=True)


def _as_labels(values: list[Any]) -> tuple[Label, ...]:
    return tuple(x.decode(errors="replace") if isinstance(x, bytes) else x for x in values)


def _cast(call: Call, value: Value) -> Value:
    target = call.attributes["to"]
    if isinstance(value, Choice) and not value.is_map:
        # An index that goes through float32 on its way is exact up to 2^24.
        labels = value.labels or ()
        largest = max((abs(x) if type(x) is int else np.inf for x in labels), default=0)
        exact = (TensorProto.INT64, TensorProto.INT32, TensorProto.FLOAT, TensorProto.DOUBLE)
        limit = 2**63 if target == TensorProto.INT64 else 2**24
        require(target in exact and largest < limit, "it may change the labels")
        return value
    same = target == helper.np_dtype_to_tensor_dtype(call.graph.dtype)
    require(isinstance(value, Flow) and same, "it changes the type of the numbers")
    return value


def _constant(call: Call) -> np.ndarray:
    require("value" in call.attributes, "it has no value")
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
    ("", "Greater"): (_greater, ""),
    ("", "Where"): (_where, ""),
    ("", "Softmax"): (_softmax, "axis"),
    ("", "LogSoftmax"): (_softmax, "axis"),
    ("", "Concat"): (_concat, "axis"),
    ("", "ArgMax"): (_arg_max, "axis keepdims select_last_index"),
    ("", "ArgMin"): (_arg_max, "axis keepdims select_last_index"),
    ("", "Gather"): (_look_up, "axis"),
    ("", "Cast"): (_cast, "to"),
    ("", "Flatten"): (onnx_shapes.reshape, "axis"),
    ("", "Reshape"): (onnx_shapes.reshape, "allowzero"),
    ("", "Squeeze"): (onnx_shapes.squeeze, "axes"),
    ("", "Shape"): (onnx_shapes.shape_of, ""),
    ("", "Unsqueeze"): (onnx_shapes.unsqueeze, "axes"),
    ("", "Identity"): (lambda call, value: value, ""),
    ("", "Constant"): (_constant, "value"),
    (ML_DOMAIN, "Scaler"): (_scaler, "offset scale"),
    (ML_DOMAIN, "ArrayFeatureExtractor"): (_look_up, ""),
    (ML_DOMAIN, "ZipMap"): (_zip_map, "classlabels_int64s classlabels_strings"),
}
