"""The operators that only rearrange a tensor. Each row must stay a row of its own."""

import math
from dataclasses import replace

import numpy as np

from constructor.proof.readers.onnx_values import (
    Call,
    Choice,
    Flow,
    Sizes,
    Unsupported,
    Value,
    require,
)


def reshape(call: Call, value: Value, shape: Value | None = None) -> Value:
    """Reshape, or Flatten where there is no ``shape``."""
    wanted = None if shape is None else entries(shape)
    if isinstance(value, Choice) and not value.is_map:
        require(wanted in ((-1,), (-1, 1)), "it does not leave one label a row")
        return value
    flow = _rows(value)
    width = math.prod(flow.shape)
    firsts = [None, call.graph.batch] + ([] if call.attributes.get("allowzero") else [0])
    if wanted in [(n,) for n in (-1, *firsts)]:
        return _squeezed(flow)
    rows_kept = [(-1, width), *((n, m) for n in firsts for m in (width, -1))]
    flattens = call.attributes.get("axis", 1) == 1 if wanted is None else wanted in rows_kept
    require(flattens, "it does more than flatten each row")
    return replace(flow, shape=(width,))


def squeeze(call: Call, value: Value, axes: Value | None = None) -> Flow:
    """One logit a row, from the shape [N, 1] to [N]."""
    wanted = tuple(call.attributes.get("axes", [1])) if axes is None else entries(axes)
    require(wanted in ((1,), (-1,)), "it does not run along the classes")
    return _squeezed(_rows(value))


def shape_of(call: Call, value: Value) -> Sizes:
    """With the next three rules, this follows torch's export of ``x.view(x.size(0), -1)``."""
    flow = _rows(value)
    require(flow.shape, "its input is not the rows")
    return Sizes((None, *flow.shape))


def first_size(call: Call, sizes: Sizes, index: Value) -> Sizes:
    """Gather, of a shape's first entry."""
    first = isinstance(index, np.ndarray) and index.tolist() in (0, [0])
    require(first and call.attributes.get("axis", 0) == 0, "it does not take the number of rows")
    return Sizes(sizes.entries[:1])


def unsqueeze(call: Call, value: Value, axes: Value | None = None) -> Sizes:
    """A size, as a list of one."""
    if not isinstance(value, Sizes):
        raise Unsupported("its input is not the number of rows")
    return value


def join_sizes(*values: Value) -> Sizes:
    """Concat, of the parts of a shape."""
    return Sizes(tuple(entry for value in values for entry in entries(value)))


def entries(value: Value) -> tuple[int | None, ...]:
    """The entries of a shape, or of a list of axes."""
    if isinstance(value, Sizes):
        return value.entries
    if not isinstance(value, np.ndarray) or value.ndim != 1 or value.dtype != np.int64:
        raise Unsupported("its shape is not a constant")
    return tuple(value.tolist())


def _rows(value: Value) -> Flow:
    # A pair has two columns, although its shape says one.
    if not isinstance(value, Flow) or value.head == "pair":
        raise Unsupported("its input is not the output of a dense layer, or the rows")
    return value


def _squeezed(flow: Flow) -> Flow:
    require(flow.layers and flow.shape == (1,), "its input is not one logit a row")
    return replace(flow, shape=(), bias_open=False)
