"""The part of the graph that expands columns to features and computes ``valid``.

The reader recovers an `Encoding` from the constants, and accepts it only if the graph holds
exactly the nodes that this module writes for it. They belong to format 1 and must not change.
"""

from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper

from constructor.model.encoding import Encoding, Feature

INPUT = "X"
FEATURES = "features"
VALID = "valid"


def encoding_graph(
    encoding: Encoding, dtype: np.dtype, valid: str = VALID
) -> tuple[list[NodeProto], dict[str, np.ndarray]]:
    """The nodes and constants from `INPUT` to ``valid`` and, unless it is plain, to `FEATURES`."""
    nodes: list[NodeProto] = []
    constants: dict[str, np.ndarray] = {}

    def node(operator: str, inputs: list[str], output: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    def constant(name: str, values: np.ndarray) -> str:
        constants[name] = values
        return name

    def row(name: str, values: np.ndarray) -> str:
        return constant(name, values.astype(bool if values.dtype == bool else dtype)[None, :])

    number = helper.np_dtype_to_tensor_dtype(dtype)
    coded, largest = encoding.codes > 0, float(np.finfo(dtype).max)
    lowest = row("lowest", np.where(coded, 0, -largest))
    highest = row("highest", np.where(coded, encoding.codes - 1, largest))
    # NaN fails both comparisons, and an infinity fails one.
    above = node("GreaterOrEqual", [INPUT, lowest], "not_too_low")
    below = node("LessOrEqual", [INPUT, highest], "not_too_high")
    known = node("And", [above, below], "in_range")
    if coded.any():
        whole = node("Equal", [node("Floor", [INPUT], "floor"), INPUT], "is_whole")
        fitting = node("Or", [whole, row("is_number", ~coded)], "is_whole_or_number")
        known = node("And", [known, fitting], "is_known")
    if encoding.optional.any():
        absent = node("IsNaN", [INPUT], "is_absent")
        excused = node("And", [absent, row("is_optional", encoding.optional)], "is_excused")
        known = node("Or", [known, excused], "is_known_or_excused")
    flags = node("Cast", [known], "column_is_valid", to=TensorProto.FLOAT)
    least = node("ReduceMin", [flags], "row_is_valid", axes=[1], keepdims=0)
    node("Cast", [least], valid, to=TensorProto.BOOL)
    if encoding.is_plain:
        return nodes, constants

    kind = encoding.kind
    used = (kind == Feature.FILLED) | (kind == Feature.EQUALS)
    value = row("constant", np.where(used, encoding.constant, 0))
    source = constant("source", encoding.source.astype(np.int64))
    x = node("Gather", [INPUT, source], "gathered", axis=1)
    missing = node("IsNaN", [x], "is_missing")
    fill = node("And", [missing, row("fills", kind == Feature.FILLED)], "is_filled")
    filled = node("Where", [fill, value, x], "filled")
    equal = node("Cast", [node("Equal", [x, value], "is_equal")], "equal", to=number)
    compared = node("Where", [row("compares", kind == Feature.EQUALS), equal, filled], "compared")
    flag = node("Cast", [missing], "missing", to=number)
    node("Where", [row("flags", kind == Feature.MISSING), flag, compared], FEATURES)
    return nodes, constants


def guess_encoding(constants: dict[str, np.ndarray], columns: int) -> Encoding | None:
    """The encoding that these constants would belong to. The caller must compare the graphs."""
    try:
        coded = ~constants.get("is_number", np.ones(columns, bool)).reshape(columns)
        highest = np.where(coded, constants["highest"].reshape(columns), -1)
        if not (np.abs(highest) < 2**31).all():
            return None
        codes = highest.astype(np.int64) + 1
        optional = constants.get("is_optional", np.zeros(columns)).reshape(columns).astype(bool)
        if "source" not in constants:
            plain = Encoding.plain(columns)
            return Encoding(plain.source, plain.kind, plain.constant, codes, optional)
        source = constants["source"].astype(np.int64).ravel()
        kind = np.zeros(len(source), np.int64)
        kind[constants["fills"].reshape(source.shape)] = Feature.FILLED
        kind[constants["compares"].reshape(source.shape)] = Feature.EQUALS
        kind[constants["flags"].reshape(source.shape)] = Feature.MISSING
        value = constants["constant"].reshape(source.shape).astype(np.float64)
        return Encoding(source, kind, value, codes, optional)
    except (KeyError, ValueError, TypeError, IndexError):
        return None
