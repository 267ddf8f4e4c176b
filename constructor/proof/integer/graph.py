"""The graph of an integer network.

The reader recovers a model from the constants, and accepts it only if the file holds exactly the
nodes and constants that this module writes for it. They belong to format 2 and must not change.
"""

from dataclasses import fields
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper

from constructor.errors import InputError
from constructor.model.integer import CAST_LIMIT, IntegerDense, IntegerModel, Quantiser
from constructor.model.layers import Dense
from constructor.proof.integer.premises import check_integer_model
from constructor.proof.readers.onnx_domain import guarded_graph, guess_domain
from constructor.proof.readers.onnx_encoding import FEATURES, INPUT, VALID, guess_encoding
from constructor.proof.readers.onnx_file import Graph


def integer_graph(model: IntegerModel) -> tuple[list[NodeProto], dict[str, np.ndarray]]:
    """The nodes and constants from ``X`` to ``logits``, ``class_index`` and ``valid``."""
    nodes, guard, constants = guarded_graph(model.encoding, model.domain, model.dtype)
    if "least_vote" in constants:  # It is compared with the logits.
        constants["least_vote"] = np.ceil(constants["least_vote"]).astype(np.int32)

    def node(operator: str, inputs: list[str], output: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    def row(name: str, values: np.ndarray) -> str:
        constants[name] = values[None, :]
        return name

    q = {name: row(f"code_{name}", array) for name, array in vars(model.quantiser).items()}
    least = row("cast_least", np.array([-CAST_LIMIT], np.float32))
    most = row("cast_most", np.array([CAST_LIMIT], np.float32))
    x = node("Mul", [INPUT if model.encoding.is_plain else FEATURES, q["factor"]], "steps")
    # Casting NaN or a value out of range is undefined. NaN fails the comparison.
    x = node("Where", [node("GreaterOrEqual", [x, least], "is_castable"), x, least], "steps_raised")
    x = node("Round", [node("Min", [x, most], "steps_cut")], "steps_rounded")
    x = node("Sub", [node("Cast", [x], "whole", to=TensorProto.INT32), q["origin"]], "moved")
    x = node("Min", [node("Max", [x, q["low"]], "codes_raised"), q["high"]], "codes")
    x = node("Mul", [node("Sub", [x, q["centre"]], "centred"), q["gain"]], "inputs")
    for n, layer in enumerate(model.layers, 1):
        # MatMulInteger takes only 8-bit inputs, and saturates on some processors.
        constants[f"weight{n}"] = np.ascontiguousarray(layer.weight.T)
        weight = node("Cast", [f"weight{n}"], f"wide_weight{n}", to=TensorProto.INT32)
        x = node("MatMul", [x, weight], f"products{n}")
        hidden = isinstance(layer, IntegerDense)
        x = node("Add", [x, row(f"bias{n}", layer.bias)], f"sums{n}" if hidden else "logits")
        if isinstance(layer, IntegerDense):
            x = node("Max", [x, row("zero", np.zeros(1, np.int32))], f"positive{n}")
            x = node("Div", [x, row(f"divisor{n}", np.int32(1) << layer.shift)], f"shifted{n}")
            x = node("Min", [x, row(f"top{n}", layer.top)], f"clipped{n}")
            x = node("Mul", [x, row(f"gain{n}", layer.gain)], f"layer{n}")
    node("ArgMax", [x], "class_index", axis=1, keepdims=0)
    return nodes + guard, constants


def is_integer_graph(graph: Graph) -> bool:
    """Whether ``graph`` sets out to be one of our integer networks."""
    return "code_factor" in graph.constants


def read_integer_graph(graph: Graph) -> IntegerModel:
    """The model that ``graph`` computes, if it is the very graph of that model."""
    changed = InputError("The graph of this integer network was changed, so it cannot be read.")
    try:
        model = _guess_model(graph.constants, graph.shape[0])
    except (KeyError, ValueError, TypeError):
        raise changed from None
    check_integer_model(model)
    nodes, constants = integer_graph(model)
    same_constants = constants.keys() == graph.constants.keys() and all(
        array.dtype == graph.constants[name].dtype and np.array_equal(array, graph.constants[name])
        for name, array in constants.items()
    )
    ends = graph.input, graph.dtype, graph.shape, graph.outputs
    same_ends = ends == (INPUT, model.dtype, (model.columns,), ["logits", "class_index", VALID])
    if not (same_constants and same_ends and nodes == graph.nodes):
        raise changed
    return model


def _guess_model(constants: dict[str, np.ndarray], columns: int) -> IntegerModel:
    def row(name: str) -> np.ndarray:
        return constants[name].ravel()

    if row("highest").size != columns or (encoding := guess_encoding(constants, columns)) is None:
        raise ValueError("These constants belong to no encoding.")
    quantiser = Quantiser(*(row(f"code_{field.name}") for field in fields(Quantiser)))
    layers: list[Dense] = []
    while f"top{(n := len(layers) + 1)}" in constants:
        shift = (np.frexp(row(f"divisor{n}"))[1] - 1).astype(np.int32)
        weight, bias, top, gain = (f"{name}{n}" for name in ("weight", "bias", "top", "gain"))
        layers.append(
            IntegerDense(constants[weight].T, row(bias), shift=shift, top=row(top), gain=row(gain))
        )
    layers.append(Dense(constants[f"weight{n}"].T, row(f"bias{n}")))
    return IntegerModel.of(encoding, quantiser, layers, guess_domain(constants, columns))
