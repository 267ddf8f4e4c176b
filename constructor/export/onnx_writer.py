"""A model to the bytes of an ONNX file."""

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from constructor.errors import InputError
from constructor.model.integer import IntegerModel
from constructor.model.layers import Dense, Model
from constructor.model.scaling import Step
from constructor.proof.integer.graph import integer_graph
from constructor.proof.readers.metadata import METADATA_KEY, Metadata, dump_metadata
from constructor.proof.readers.onnx_domain import guarded_graph
from constructor.proof.readers.onnx_encoding import FEATURES, INPUT, VALID

OPERATORS = {
    "relu": "Relu",
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "leaky_relu": "LeakyRelu",
    "elu": "Elu",
    "softplus": "Softplus",
}

_LARGEST_WEIGHTS = 2**31 - 2**26  # Protocol buffers end at 2 GiB, and the metadata needs room.


def why_not_savable(model: Model) -> str | None:
    """The reason that ``model`` cannot be an ONNX file, or None if it can."""
    if model.python_only:
        return "A network with a Python-only activation cannot be saved: ONNX has no such operator."
    for name in sorted(_activations(model) & {"elu", "softplus"}):
        if model.dtype == np.float64:
            return (
                f"A float64 network with {name} cannot be saved: runtimes have no kernel for it. "
                "Use float32 or another activation."
            )
    if sum(layer.weight.nbytes for layer in model.layers) > _LARGEST_WEIGHTS:
        return "The network cannot be saved: its weights pass the 2 GiB that an ONNX file holds."
    return None


def write_graph(model: Model) -> bytes:
    """The graph from ``X`` to ``logits``, ``class_index`` and ``valid``, without metadata."""
    if isinstance(model, IntegerModel):
        nodes, constants = integer_graph(model)
        logits = helper.make_tensor_value_info("logits", TensorProto.INT32, ["N", model.n_classes])
    else:
        nodes, guard, constants = guarded_graph(model.encoding, model.domain, model.dtype)
        nodes += _layer_nodes(model, INPUT if model.encoding.is_plain else FEATURES, constants)
        nodes += guard
        index = "class_index"
        nodes.append(helper.make_node("ArgMax", ["logits"], [index], index, axis=1, keepdims=0))
        logits = _matrix(model, "logits", "N", model.n_classes)
    outputs = [
        logits,
        helper.make_tensor_value_info("class_index", TensorProto.INT64, ["N"]),
        helper.make_tensor_value_info(VALID, TensorProto.BOOL, ["N"]),
    ]
    return _serialise(model, nodes, constants, _matrix(model, INPUT, "N", model.columns), outputs)


def write_logits_graph(model: Model) -> bytes:
    """The graph that verifiers read: one row of encoded features to its logits."""
    if isinstance(model, IntegerModel):
        raise InputError(
            "Verifiers that read VNN-LIB have no rounding or integer layers, so an int8 network "
            "cannot be exported to them. `constructor verify --radius R` certifies its radii."
        )
    constants: dict[str, np.ndarray] = {}
    if model.scaling is None:
        nodes = _layer_nodes(model, INPUT, constants)
    elif model.scaling.written:
        layers = (*map(_as_layer, model.scaling.written), *model.layers)
        nodes = _layer_nodes(Model(model.encoding, None, layers), INPUT, constants)
    else:
        # Marabou's Python reader has no Mul by a vector, and reads Sub as an addition.
        constants["offset"] = -model.scaling.shift[None, :]
        layers = _with_factors(model.layers, model.scaling.factor)
        nodes = [helper.make_node("Add", [INPUT, "offset"], ["centred"], "centred")]
        nodes += _layer_nodes(Model(model.encoding, None, layers), "centred", constants)
    features = _matrix(model, INPUT, 1, len(model.encoding.source))
    outputs = [_matrix(model, "logits", 1, model.n_classes)]
    return _serialise(model, nodes, constants, features, outputs)


def attach_metadata(graph: bytes, metadata: Metadata) -> bytes:
    """The whole file. Protocol buffers merge when joined, so the proved bytes stay as they are."""
    tail = ModelProto()
    tail.metadata_props.add(key=METADATA_KEY, value=dump_metadata(metadata))
    return graph + tail.SerializeToString()


def _as_layer(step: Step) -> Dense:
    """A step of a scaling. It is exact, but for the rounding of a divisor's reciprocal."""
    name, values = step
    if name == "Sub":
        return Dense(np.eye(len(values), dtype=values.dtype), -values)
    return Dense(np.diag(1 / values if name == "Div" else values), np.zeros_like(values))


def _with_factors(layers: tuple[Dense, ...], factor: np.ndarray) -> tuple[Dense, ...]:
    """Layers that first multiply by ``factor``. In real arithmetic nothing changes."""
    first = layers[0]
    with np.errstate(all="ignore"):
        weight = first.weight * factor
        exact = (np.frexp(factor)[0] == 0.5).all() and np.array_equal(weight / factor, first.weight)
    if exact:
        return (Dense(weight, first.bias, first.activation), *layers[1:])
    return (Dense(np.diag(factor), np.zeros_like(factor)), *layers)


def _layer_nodes(model: Model, value: str, constants: dict[str, np.ndarray]) -> list[NodeProto]:
    """The scaling and the layers, from ``value`` to ``logits``. Adds their ``constants``."""
    if (reason := why_not_savable(model)) is not None:
        raise InputError(reason)
    steps: list[tuple[str, str, dict[str, np.ndarray], dict]] = []
    if model.scaling is not None and model.scaling.written:
        for number, (name, values) in enumerate(model.scaling.written, 1):
            steps.append((name, f"scaled{number}", {f"step{number}": values[None, :]}, {}))
    elif model.scaling is not None:
        steps.append(("Sub", "centred", {"shift": model.scaling.shift[None, :]}, {}))
        steps.append(("Mul", "scaled", {"factor": model.scaling.factor[None, :]}, {}))
    for number, layer in enumerate(model.layers, 1):
        arrays = {f"weight{number}": layer.weight, f"bias{number}": layer.bias}
        steps.append(("Gemm", f"sums{number}", arrays, {"transB": 1}))
        if (f := layer.activation) is not None:
            alpha = {"alpha": float(f.alpha or 0)} if f.name in ("leaky_relu", "elu") else {}
            steps.append((OPERATORS[f.name], f"layer{number}", {}, alpha))
    nodes = []
    for place, (operator, name, arrays, attributes) in enumerate(steps, 1):
        output = "logits" if place == len(steps) else name
        nodes.append(helper.make_node(operator, [value, *arrays], [output], output, **attributes))
        constants.update(arrays)
        value = output
    return nodes


def _activations(model: Model) -> set[str]:
    return {layer.activation.name for layer in model.layers if layer.activation is not None}


def _matrix(model: Model, name: str, rows: int | str, columns: int) -> ValueInfoProto:
    number = helper.np_dtype_to_tensor_dtype(model.dtype)
    return helper.make_tensor_value_info(name, number, [rows, columns])


def _serialise(
    model: Model,
    nodes: list[NodeProto],
    constants: dict[str, np.ndarray],
    source: ValueInfoProto,
    outputs: list[ValueInfoProto],
) -> bytes:
    # Opset 13 loads everywhere, but runtimes have a float64 LeakyRelu only from 16 on.
    newer = model.dtype == np.float64 and "leaky_relu" in _activations(model)
    proto = helper.make_model(
        helper.make_graph(nodes, "constructor", [source], outputs),
        opset_imports=[helper.make_opsetid("", 16 if newer else 13)],
        ir_version=8 if newer else 7,
        producer_name="constructor",
    )
    for name, array in constants.items():
        proto.graph.initializer.append(numpy_helper.from_array(array, name))
    return proto.SerializeToString()
