"""What each operator that we understand does to a value. Anything else is refused."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from constructor.model.activations import Nonlinearity
from constructor.model.layers import Dense
from constructor.proof.bounds.activations import softplus_thresholds
from constructor.proof.readers import onnx_heads, onnx_shapes
from constructor.proof.readers.onnx_file import ML_DOMAIN, Graph, attributes_of, refusal
from constructor.proof.readers.onnx_values import (
    Above,
    Call,
    Choice,
    Flow,
    Total,
    Unsupported,
    Value,
    bare_sums,
    matrix,
    require,
    with_last,
)


def apply_node(node: NodeProto, inputs: list[Value], graph: Graph) -> tuple[Value, ...]:
    """The values of the node's outputs."""
    rule, known = _RULES.get((node.domain, node.op_type), (None, ""))
    if rule is None:
        raise refusal(node, "the proof does not cover this operator")
    attributes = attributes_of(node)
    if unknown := sorted(set(attributes) - set(known.split())):
        raise refusal(node, f"the proof does not cover its attribute {unknown[0]}")
    try:
        found = rule(Call(node.op_type, attributes, graph, graph.input in node.input), *inputs)
        outputs = found if isinstance(found, tuple) else (found,)
        require(len(node.output) == len(outputs), "it has several outputs")
    except Unsupported as error:
        raise refusal(node, str(error)) from None
    return outputs


def _product(call: Call, value: Value, weights: Value, bias: Value | None = None) -> Flow:
    flow, weight, given = matrix(value), call.weights(weights), call.attributes
    require(given.get("alpha", 1) == 1 == given.get("beta", 1), "alpha and beta must be 1")
    require(given.get("transA", 0) == 0, "it transposes the rows")
    require(given.get("transB", 0) in (0, 1), "transB must be 0 or 1")
    weight = weight if given.get("transB") else weight.T
    require(weight.ndim == 2 and weight.shape[1:] == flow.shape, "its weights do not fit")
    layer = Dense(np.ascontiguousarray(weight), np.zeros(len(weight), weight.dtype))
    # onnxruntime moves a scalar factor into the MatMul that follows it, but not into a Gemm.
    if flow.scalar and not flow.layers and call.operator == "MatMul":
        flow = replace(flow, fusable=True)
    flow = replace(flow, shape=(len(weight),), layers=(*flow.layers, layer), bias_open=True)
    return flow if bias is None else _biased(call, flow, bias)


def _biased(call: Call, flow: Flow, bias: Value) -> Flow:
    return with_last(flow, replace(flow.layers[-1], bias=call.one_per_column(bias, flow)))


def _unlayered(value: Value, reason: str = "it is not the scaling of the input") -> Flow:
    if not isinstance(value, Flow) or value.layers:
        raise Unsupported(reason)
    return value


def _add(call: Call, left: Value, right: Value) -> Flow:
    left, right = (right, left) if isinstance(left, np.ndarray) else (left, right)
    constant = call.weights(right)
    # onnxruntime looks for sums that change nothing in float32, except right behind the input.
    dropped = constant.size == 1 and constant.any() and not _narrowed(constant).any()
    require(call.first or not dropped, "onnxruntime leaves out a number this close to 0")
    if isinstance(left, Flow) and left.bias_open:
        return _biased(call, matrix(left), constant)
    flow = _unlayered(left, "it is neither a bias nor a step of the scaling")
    return replace(flow, steps=(*flow.steps, ("Sub", -call.one_per_column(constant, flow))))


def _subtract(call: Call, left: Value, right: Value) -> Flow:
    if isinstance(left, np.ndarray):
        return onnx_heads.complement(call, left, right)
    return _add(call, left, np.asarray(-call.weights(right)))


def _multiply(call: Call, left: Value, right: Value) -> Flow:
    left, right = (right, left) if isinstance(left, np.ndarray) else (left, right)
    return _scale(call, "Mul", left, right)


def _divide(call: Call, left: Value, right: Value) -> Flow:
    if isinstance(right, Total):
        return onnx_heads.normalise(call, left, right)
    return _scale(call, "Div", left, right)


def _scale(call: Call, name: str, value: Value, by: Value) -> Flow:
    flow, constant = _unlayered(value), call.weights(by)
    scalar = constant.size == 1
    # onnxruntime leaves out a factor that is 1 in float32, whatever follows it.
    dropped = scalar and _narrowed(constant).item() == 1 != constant.item()
    steps = (*flow.steps, (name, call.one_per_column(constant, flow)))
    return replace(flow, steps=steps, scalar=flow.scalar or scalar, fusable=flow.fusable or dropped)


def _narrowed(constant: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return constant.astype(np.float32)


def _scaler(call: Call, value: Value) -> Flow:
    require(call.graph.dtype == np.float32, "it rounds to float32")
    require(set(call.attributes) == {"offset", "scale"}, "it lacks an offset or a scale")
    _unlayered(matrix(value))
    offset, scale = (np.array(call.attributes[key], np.float32) for key in ("offset", "scale"))
    return _multiply(call, _subtract(call, value, offset), scale)


def _linear_classifier(call: Call, value: Value) -> tuple[Choice, Flow]:
    """The label of the largest sum, and the scores."""
    require(call.graph.dtype == np.float32, "it rounds to float32")
    given, labels = call.attributes, onnx_heads.own_labels(call)
    weight, bias = (np.array(given.get(k, ()), np.float32) for k in ("coefficients", "intercepts"))
    # Given one sum, runtimes disagree on the scores, and those need not agree with the label.
    require(len(bias) == len(labels) > 1, "it must have an intercept for each of its labels")
    require(len(weight) % len(bias) == 0, "its weights do not fit")
    plain = replace(call, attributes={})
    sums = _product(plain, value, weight.reshape(len(bias), -1).T, bias)
    match given.get("post_transform", b"NONE"):
        case b"NONE":
            scores = sums
        case b"SOFTMAX":
            scores = onnx_heads.softmax(plain, sums)
        case b"LOGISTIC":
            scores = _activation(replace(plain, operator="Sigmoid"), sums)
        case _:
            raise Unsupported("its post_transform is not NONE, SOFTMAX or LOGISTIC")
    return Choice(sums, labels), scores


def _activation(call: Call, value: Value) -> Flow:
    if isinstance(value, Flow) and value.shape == ():
        return replace(_activation(call, replace(value, shape=(1,))), shape=())
    flow = bare_sums(value)
    name = "leaky_relu" if call.operator == "LeakyRelu" else call.operator.lower()
    default = {"leaky_relu": float(np.float32(0.01)), "elu": 1.0}.get(name)
    activation = Nonlinearity(name, call.attributes.get("alpha", default))
    return with_last(flow, replace(flow.layers[-1], activation=activation))


def _greater(call: Call, value: Value, threshold: Value) -> Above:
    limit = call.weights(threshold)
    require(limit.shape in ((), (1,)), "its threshold is not one number")
    return Above(bare_sums(value), limit.item())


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
_RULES: dict[tuple[str, str], tuple[Callable[..., Value | tuple[Value, ...]], str]] = {
    ("", "Gemm"): (_product, "alpha beta transA transB"),
    ("", "MatMul"): (_product, ""),
    ("", "Add"): (_add, ""),
    ("", "Sub"): (_subtract, ""),
    ("", "Mul"): (_multiply, ""),
    ("", "Div"): (_divide, ""),
    ("", "Abs"): (onnx_heads.sizes, ""),
    ("", "ReduceSum"): (onnx_heads.add_up, "axes keepdims"),
    ("", "Neg"): (onnx_heads.negate, ""),
    ("", "Relu"): (_activation, ""),
    ("", "Sigmoid"): (_activation, ""),
    ("", "Tanh"): (_activation, ""),
    ("", "LeakyRelu"): (_activation, "alpha"),
    ("", "Elu"): (_activation, "alpha"),
    ("", "Softplus"): (_activation, ""),
    ("", "Greater"): (_greater, ""),
    ("", "Where"): (_where, ""),
    ("", "Softmax"): (onnx_heads.softmax, "axis"),
    ("", "LogSoftmax"): (onnx_heads.softmax, "axis"),
    ("", "Concat"): (onnx_heads.concat, "axis"),
    ("", "ArgMax"): (onnx_heads.arg_max, "axis keepdims select_last_index"),
    ("", "ArgMin"): (onnx_heads.arg_max, "axis keepdims select_last_index"),
    ("", "Gather"): (onnx_heads.look_up, "axis"),
    ("", "Cast"): (_cast, "to"),
    ("", "Flatten"): (onnx_shapes.reshape, "axis"),
    ("", "Reshape"): (onnx_shapes.reshape, "allowzero"),
    ("", "Squeeze"): (onnx_shapes.squeeze, "axes"),
    ("", "Shape"): (onnx_shapes.shape_of, ""),
    ("", "Unsqueeze"): (onnx_shapes.unsqueeze, "axes"),
    ("", "Identity"): (lambda call, value: value, ""),
    ("", "Constant"): (_constant, "value"),
    (ML_DOMAIN, "Scaler"): (_scaler, "offset scale"),
    (ML_DOMAIN, "LinearClassifier"): (
        _linear_classifier,
        "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform",
    ),
    (ML_DOMAIN, "Normalizer"): (onnx_heads.normalise, "norm"),
    (ML_DOMAIN, "ArrayFeatureExtractor"): (onnx_heads.look_up, ""),
    (ML_DOMAIN, "ZipMap"): (onnx_heads.zip_map, "classlabels_int64s classlabels_strings"),
}
