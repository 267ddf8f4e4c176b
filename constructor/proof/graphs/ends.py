"""Where a graph's logits are, and the part of a graph that follows a given value."""

from collections.abc import Sequence

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper

from constructor.errors import InputError
from constructor.proof.readers.onnx_reader import Classifier, read_onnx

_DECIDING = {"Softmax", "LogSoftmax", "Sigmoid", "ArgMax", "ZipMap"}
# The operators that may follow those, each with the input that comes from the logits.
_PASSING = dict.fromkeys(("Identity", "Cast", "Reshape", "Flatten", "Squeeze"), 0)
_PASSING |= dict.fromkeys(("Normalizer", "Div"), 0)
_PASSING |= dict.fromkeys(("Gather", "ArrayFeatureExtractor", "Concat", "Sub"), -1)
# The operators that may stand between a last layer and its one logit, and their inputs to follow.
_SIGNED = dict.fromkeys(("Add", "Sub", "Mul", "Div"), 2) | dict.fromkeys(
    [
        "Identity",
        "Cast",
        "Reshape",
        "Flatten",
        "Squeeze",
        "Unsqueeze",
        "Transpose",
        "Dropout",
        "Neg",
        "BatchNormalization",
        "AveragePool",
        "GlobalAveragePool",
        "MaxPool",
        "GlobalMaxPool",
        "ReduceMean",
        "ReduceSum",
        "ReduceMax",
    ],
    1,
)


def find_logits(proto: ModelProto) -> str:
    """The name of the value from which every output takes the class."""
    makers = _makers(proto)
    found = set()
    for output in proto.graph.output:
        logits = name = output.name
        while (node := makers.get(name)) and node.op_type in _DECIDING | set(_PASSING):
            place = _PASSING.get(node.op_type, 0)
            if node.op_type in _DECIDING or (node.op_type == "Identity" and logits == name):
                logits = node.input[place]
            name = node.input[place]
        found.add(logits)
    if len(found) != 1 or not found <= set(makers):
        raise InputError("The graph has an output that is neither logits nor a class.")
    return found.pop()


def part_after(proto: ModelProto, name: str, shape: Sequence[int], dtype: np.dtype) -> ModelProto:
    """The graph from the value ``name``, whose rows have ``shape``, to the outputs."""
    whole, makers = proto.graph, _makers(proto)
    needed, pending = {name, ""}, [output.name for output in whole.output]
    while pending:
        if (value := pending.pop()) not in needed:
            needed.add(value)
            pending += makers[value].input if value in makers else []
    needed -= {name, ""}
    constants = {tensor.name for tensor in whole.initializer}
    source = next(value for value in whole.input if value.name not in constants)
    if source.name in needed:
        raise InputError(f"The graph's outputs do not follow from its value {name!r} alone.")
    kind = source.type.tensor_type
    batch = (kind.shape.dim[0].dim_value if kind.shape.dim else 0) or "N"
    graph = helper.make_graph(
        [node for node in whole.node if not needed.isdisjoint(node.output)],
        "part",
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(dtype), [batch, *shape]
            )
        ],
        whole.output,
        [tensor for tensor in whole.initializer if tensor.name in needed],
    )
    version = max(proto.ir_version, 4)  # Before 4, weights had to be inputs too.
    return helper.make_model(graph, opset_imports=proto.opset_import, ir_version=version)


def read_ending(
    proto: ModelProto, logits: str, shape: tuple[int, ...], dtype: np.dtype
) -> Classifier:
    """How the outputs follow from the logits: the reading of a dense layer that passes them on."""
    if len(shape) > 1:
        raise InputError(f"The graph's logits have the shape [N, {str(shape)[1:-1]}], not [N, C].")
    width, start = shape[0] if shape else 1, f"{logits}/start"
    if width == 1:
        _check_lone_logit(proto, logits)
    part = part_after(proto, logits, (width,), dtype)
    graph, source = part.graph, part.graph.input[0]
    source.name = start
    sums = logits if shape else f"{start}/sums"
    graph.initializer.append(numpy_helper.from_array(np.eye(width, dtype=dtype), f"{start}/eye"))
    graph.node.insert(0, helper.make_node("MatMul", [start, f"{start}/eye"], [sums]))
    if not shape:
        graph.initializer.append(numpy_helper.from_array(np.array([-1]), f"{start}/flat"))
        graph.node.insert(1, helper.make_node("Reshape", [sums, f"{start}/flat"], [logits]))
    ending = read_onnx(part.SerializeToString())
    expected = np.eye(width) if width > 1 else np.array([[0], [1]])
    for model in ending.models:
        layer, *more = model.layers
        same = np.array_equal(layer.weight, expected) and not layer.bias.any()
        ordered = layer.activation is None or layer.activation.name == "sigmoid"
        if more or model.scaling or not same or not ordered:
            raise InputError("The graph has an output that is neither logits nor a class.")
    return ending


def deciding_value(proto: ModelProto) -> str:
    """The name of the class index, or else of the scores, that a user of the graph goes by."""
    after = part_after(proto, find_logits(proto), (), np.dtype(np.float32)).graph.node
    indices = [node.output[0] for node in after if node.op_type == "ArgMax"]
    scores = [node.input[0] for node in after if node.op_type == "ZipMap"]
    return str([*indices, *scores, proto.graph.output[0].name][0])


def is_clipped_probability(proto: ModelProto, name: str) -> bool:
    """Whether the value ``name`` comes from a Sigmoid or a Softmax, and is at most clipped."""
    makers = _makers(proto)
    while (node := makers.get(name)) and node.op_type in ("Clip", "Max", "Min"):
        name = node.input[0]
    return node is not None and node.op_type in ("Sigmoid", "HardSigmoid", "Softmax")


def _check_lone_logit(proto: ModelProto, logits: str) -> None:
    """One number names a class by its sign, which a probability or an activation does not."""
    makers, pending, seen = _makers(proto), [logits], set()
    while pending:
        if (name := pending.pop()) in seen or (node := makers.get(name)) is None:
            continue
        seen.add(name)
        if node.op_type in _SIGNED:
            pending += node.input[: _SIGNED[node.op_type]]
        elif node.op_type == "MatMul" and _are_shares(proto, node.input[1]):
            pending.append(node.input[0])
        elif node.op_type not in ("Gemm", "MatMul", "Conv", "Constant"):
            raise InputError(
                f"The graph ends in one number from a {node.op_type} node, which names no class. "
                "Let it end in a logit, or in the plain Sigmoid of one."
            )


def _are_shares(proto: ModelProto, name: str) -> bool:
    """Whether a product with the value ``name`` is only a weighted mean."""
    tensors = [tensor for tensor in proto.graph.initializer if tensor.name == name]
    if (node := _makers(proto).get(name)) and node.op_type == "Constant":
        tensors += [entry.t for entry in node.attribute if entry.name == "value"]
    weights = map(numpy_helper.to_array, tensors)
    return any(w.size > 1 and (w >= 0).all() and np.isclose(w.sum(), 1) for w in weights)


def _makers(proto: ModelProto) -> dict[str, NodeProto]:
    return {name: node for node in proto.graph.node for name in node.output}
