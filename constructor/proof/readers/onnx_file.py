"""Parsing an ONNX file, and refusing all that would let a runtime read it another way than we."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import ModelProto, NodeProto, TensorProto, external_data_helper, helper, numpy_helper

from constructor.errors import InputError
from constructor.proof.premises import check_not_flushed
from constructor.proof.readers.metadata import METADATA_KEY, Metadata, parse_metadata

ML_DOMAIN = "ai.onnx.ml"

# Before 7, broadcasting and Cast had other rules. What comes after the last may change them again.
_OPSETS = {"": range(7, 30), ML_DOMAIN: range(1, 6)}
_NUMBERS = {TensorProto.FLOAT: np.float32, TensorProto.DOUBLE: np.float64}
_DAMAGE = (
    *(DecodeError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError),
    *(ValueError, TypeError, KeyError, OSError),
)


@dataclass(frozen=True, eq=False)
class Graph:
    """A well-formed graph: each name is defined once, before it is used.

    ``dtype`` is the input's type, or float32 where the graph first of all casts the input to that.
    ``batch`` is the input's first dimension where that is fixed, and ``shape`` holds the others.
    """

    nodes: list[NodeProto]
    constants: dict[str, np.ndarray]
    input: str
    dtype: np.dtype
    batch: int | None
    shape: tuple[int, ...]
    outputs: list[str]
    metadata: Metadata | None


def parse_graph(content: bytes, folder: Path | None = None) -> Graph:
    """The graph in ``content``. Weights in files of their own are looked for in ``folder``."""
    try:
        proto = ModelProto.FromString(content)
        # First of all, since a newer format may have a graph that we would find fault with.
        entries = [entry.value for entry in proto.metadata_props if entry.key == METADATA_KEY]
        metadata = parse_metadata(entries[0]) if entries else None
        _refuse_extras(proto)
        outside = [t for t in proto.graph.initializer if t.data_location == TensorProto.EXTERNAL]
        for tensor in outside:
            if folder is None:
                raise InputError("The model keeps its weights in another file: give its path.")
            external_data_helper.load_external_data_for_tensor(tensor, str(folder))
            tensor.data_location = TensorProto.DEFAULT
            del tensor.external_data[:]
        # Exporters often declare loose shapes, but in our own files a false one is damage.
        onnx.checker.check_model(proto if outside else content, full_check=bool(entries))
        constants = {t.name: numpy_helper.to_array(t) for t in proto.graph.initializer}
        in_nodes = (a.t for node in proto.graph.node for a in node.attribute if a.HasField("t"))
        check_not_flushed(chain(constants.values(), map(numpy_helper.to_array, in_nodes)))
    except InputError:
        raise
    except _DAMAGE as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"The model is not a whole, valid ONNX file: {cause}") from error
    graph = proto.graph
    # Up to IR 3 all weights had to be listed as inputs, and runtimes let nothing replace them.
    inputs = [v for v in graph.input if proto.ir_version > 3 or v.name not in constants]
    names = [value.name for value in (*inputs, *graph.initializer)]
    names += [name for node in graph.node for name in node.output]
    if len(set(names)) < len(names) or "" in names:
        raise InputError(
            "The graph defines a name twice, or lets an input replace its weights. "
            "Runtimes could then compute something other than what is proved."
        )
    if len(inputs) != 1:
        raise InputError(f"The graph has {len(inputs)} inputs, and a classifier has one.")
    kind = inputs[0].type.tensor_type
    if kind.elem_type not in _NUMBERS:
        raise InputError("The graph's input is neither float32 nor float64.")
    sizes = [dimension.dim_value for dimension in kind.shape.dim]
    if len(sizes) < 2 or min(sizes[1:]) < 1:
        raise InputError("The graph's input must have the shape [N, features], features fixed.")
    narrowed = not entries and _is_cast_to_float32(inputs[0].name, graph.node)
    return Graph(
        list(graph.node),
        constants,
        inputs[0].name,
        np.dtype(np.float32 if narrowed else _NUMBERS[kind.elem_type]),
        sizes[0] if sizes[0] > 0 else None,
        tuple(sizes[1:]),
        [value.name for value in graph.output],
        metadata,
    )


def attributes_of(node: NodeProto) -> dict[str, Any]:
    """A node's attributes as Python values."""
    if any(attribute.ref_attr_name for attribute in node.attribute):
        raise refusal(node, "an attribute refers to something outside it")
    values = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    if len(values) < len(node.attribute):
        raise refusal(node, "an attribute stands twice")
    return values


def refusal(node: NodeProto, reason: str) -> InputError:
    """The error for a node that the proof cannot account for."""
    return InputError(
        f"Cannot verify a graph with this {node.op_type} node ({node.name or 'unnamed'}): {reason}."
    )


def _is_cast_to_float32(source: str, nodes: Iterable[NodeProto]) -> bool:
    """Whether nothing computes with ``source`` before it is cast, as by torch's ``x.float()``."""
    uncast, cast = {source}, False
    for node in nodes:
        if node.op_type == "Shape" or uncast.isdisjoint(node.input):
            continue
        if node.op_type in ("Flatten", "Reshape", "Identity"):
            uncast.update(node.output)
        elif node.op_type == "Cast" and attributes_of(node).get("to") == TensorProto.FLOAT:
            cast = True
        else:
            return False
    return cast


def _refuse_extras(proto: ModelProto) -> None:
    if proto.functions:
        raise InputError(f"Cannot verify a graph with its own function {proto.functions[0].name}.")
    if proto.graph.sparse_initializer or proto.training_info:
        raise InputError("Cannot verify a graph with sparse initializers or training steps.")
    versions: dict[str, set[int]] = {}
    for entry in proto.opset_import:
        domain = "" if entry.domain == "ai.onnx" else entry.domain
        versions.setdefault(domain, set()).add(entry.version)
    for node in proto.graph.node:
        if node.domain not in _OPSETS or node.overload:
            raise refusal(node, f"it is not a standard operator (domain {node.domain!r})")
        found = sorted(versions.get(node.domain, ()))
        if len(found) != 1 or found[0] not in _OPSETS[node.domain]:
            known = _OPSETS[node.domain]
            raise refusal(node, f"it needs one opset from {known[0]} to {known[-1]}, not {found}")
        if any(a.t.data_location == TensorProto.EXTERNAL for a in node.attribute):
            raise refusal(node, "its value is in another file")
