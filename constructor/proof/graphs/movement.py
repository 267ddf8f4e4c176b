"""The rules of the operators that only move numbers, and the constants that steer them."""

import math
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper

from constructor.proof.bounds.intervals import Arithmetic
from constructor.proof.graphs.enclosures import Enclosure, Map, Range, as_range, moved
from constructor.proof.graphs.steps import Rows, Site, Step, integers, rows
from constructor.proof.readers.onnx_values import require

BATCH = "the number of rows"
"""Stands in an array of sizes, whose type is then ``object``."""

_EXACT = {"Constant", "ConstantOfShape", "Expand", "Identity", "Reshape", "Shape", "Transpose"}
_EXACT |= {"Concat", "Flatten", "Gather", "Slice", "Squeeze", "Unsqueeze"}
_ON_INTEGERS = {"Add", "Cast", "Mod", "Mul", "Sub"}


def folded(node: NodeProto, site: Site, inputs: list[Any], opset: int) -> np.ndarray | None:
    """The value of a node that does not depend on the row. None for a node that does."""
    operator, given = node.op_type, [value for value in inputs if value is not None]
    if operator == "Shape" and isinstance(inputs[0], Rows):
        sizes = np.array([site.graph.batch or BATCH, *inputs[0].shape], object)
        return _plain(sizes[site.get("start", 0) : site.get("end")])
    if any(isinstance(value, Rows) for value in given):
        return None
    if any(value.dtype == object for value in given):
        return _plain(_move_sizes(site, *inputs))
    if operator == "Identity" or (operator == "Cast" and _same_type(site, given[0].dtype)):
        return given[0]
    if operator == "Cast" and _same_type(site, site.dtype) and given[0].dtype.kind in "if":
        return given[0].astype(site.dtype)
    whole = operator in _ON_INTEGERS and all(value.dtype.kind == "i" for value in given)
    whole &= site.get("to", TensorProto.INT64) == TensorProto.INT64
    require(operator in _EXACT or whole, "it computes a weight, which runtimes may round apart")
    if operator == "Constant" and "value" in site.attributes:
        from onnx.numpy_helper import to_array

        return to_array(site.attributes["value"])
    from onnx.reference import ReferenceEvaluator

    named = {name: value for name, value in zip(node.input, inputs, strict=True) if name}
    loose = helper.make_empty_tensor_value_info
    graph = helper.make_graph([node], "one", list(map(loose, named)), [loose(node.output[0])])
    results: Any = ReferenceEvaluator(graph, opsets={"": opset}).run(None, named)
    return np.asarray(results[0])


def unchanged(site: Site, x: Any, ratio: Any = None, training: Any = None) -> Step:
    """Identity, Dropout outside training, and a Cast to the same type."""
    rows(x)
    resting = training is None or (isinstance(training, np.ndarray) and not training.any())
    require(resting, "it is in training mode")
    require(site.operator != "Cast" or _same_type(site, site.dtype), "it changes the type")
    return lambda _, x: x


def reshape(site: Site, x: Any, given: Any = None) -> Step:
    """Reshape, Flatten, Squeeze and Unsqueeze, as long as each row stays a row."""
    x, size = rows(x), math.prod(x.shape)
    if site.operator == "Flatten":
        require(x.rank == 1 or x.axis(site.get("axis", 1)) == 1, "it works across the rows")
        require(x.rank > 1 or site.get("axis", 1) == 1, "it works across the rows")
        shape: tuple[int, ...] = (size,)
    elif site.operator == "Reshape":
        require(isinstance(given, np.ndarray) and given.ndim == 1, "its shape is not constant")
        first, *rest = given.tolist()
        if not site.get("allowzero"):
            first = first or BATCH
            rest = [x.shape[axis] if n == 0 else n for axis, n in enumerate(rest)]
        kept = first in (BATCH, site.graph.batch) or (first == -1 and -1 not in rest)
        require(kept and all(n == -1 or n > 0 for n in rest), "it works across the rows")
        shape = np.empty(size, bool).reshape(rest).shape
    else:
        axes = integers(site.get("axes", []) if given is None else given)
        require(axes, "it may drop the axis of the rows")
        growing = site.operator == "Unsqueeze"
        along = tuple(map(Rows(x.shape + (1,) * len(axes) * growing).axis, axes))
        shape = (np.expand_dims if growing else np.squeeze)(np.empty((1, *x.shape)), along).shape[
            1:
        ]
    return _moving(lambda a: a.reshape(len(a), *shape))


def transpose(site: Site, x: Any) -> Step:
    """Transpose."""
    order = site.get("perm", [])
    require(order[:1] == [0], "it works across the rows")
    return _moving(lambda a: a.transpose(order))


def pad(site: Site, x: Any, pads: Any = None, value: Any = None) -> Step:
    """Pad with zeros."""
    rank, sizes = rows(x).rank, integers(site.get("pads", []) if pads is None else pads)
    zero = not site.get("value") and (value is None or not site.weights(value).any())
    require(zero and site.get("mode", "constant") == "constant", "it does not pad with zeros")
    require(len(sizes) == 2 * rank and not sizes[0] and not sizes[rank], "it adds rows")
    return _moving(lambda a: np.pad(a, list(zip(sizes[:rank], sizes[rank:], strict=True))))


def concat(site: Site, *parts: Any) -> Step:
    """Concat."""
    (axis,) = {rows(part).axis(site.get("axis")) for part in parts}

    def step(arithmetic: Arithmetic, *parts: Enclosure) -> Range:
        ends = [as_range(part, arithmetic) for part in parts]
        low, high = [part.low for part in ends], [part.high for part in ends]
        return Range(np.concatenate(low, axis), np.concatenate(high, axis))

    return step


def _moving(move: Map) -> Step:
    return lambda _, x: moved(x, move)


def _same_type(site: Site, dtype: np.dtype) -> bool:
    return bool(site.get("to") == helper.np_dtype_to_tensor_dtype(dtype))


def _move_sizes(site: Site, sizes: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """What exporters do to a shape on its way to a Reshape."""
    match site.operator:
        case "Concat":
            return np.concatenate([sizes, *others])
        case "Gather" if sizes.ndim == 1 and others[0].dtype.kind == "i":
            return np.asarray(sizes[others[0]], object)
        case "Slice" if sizes.ndim == 1 and 2 <= len(others) <= 3:
            return sizes[others[0].item() : others[1].item()]
        case "Squeeze" if sizes.shape == (1,):
            return sizes.reshape(())
        case "Reshape":
            return sizes.reshape(integers(others[0]))
        case "Unsqueeze":
            return np.expand_dims(sizes, integers(others[0] if others else site.get("axes")))
    require(site.operator == "Identity", "it computes with the number of rows")
    return sizes


def _plain(sizes: np.ndarray) -> np.ndarray:
    return sizes if BATCH in sizes.ravel().tolist() else sizes.astype(np.int64)
