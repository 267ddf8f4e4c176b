"""What the proof takes for granted about an integer model, and the bound on its sums."""

import numpy as np

from constructor.errors import InputError
from constructor.model.integer import CAST_LIMIT, LARGEST_INPUT, IntegerDense, IntegerModel
from constructor.proof.premises import check_encoding

# Up to this factor a subnormal input has the code of 0, whether or not it is flushed to zero.
LARGEST_FACTOR = 2.0**100
LEAST_FACTOR = 2.0**-126
_LONGEST_SUM = 2**21  # Keeps every sum under 2^53, so that float64 holds it exactly.
_LARGEST_SHIFT = 30


def check_integer_model(model: IntegerModel) -> None:
    """Refuse a model unless its weights have 8 bits, and every layer's inputs have 16."""
    check_encoding(model.encoding)
    q, width = model.quantiser, len(model.encoding.source)
    _check_arrays("The quantiser", (width,), np.float32, q.factor)
    _check_arrays("The quantiser", (width,), np.int32, q.origin, q.low, q.high, q.centre, q.gain)
    if not (
        _within(q.factor, LEAST_FACTOR, LARGEST_FACTOR)
        and _within(q.origin, 1 - CAST_LIMIT, CAST_LIMIT - 1)
        and all(_within(x, -LARGEST_INPUT, LARGEST_INPUT) for x in (q.low, q.high, q.centre))
        and (q.low <= q.high).all()
        and (q.gain >= 1).all()
    ):
        raise InputError("The quantiser has a factor, an origin or a code that is out of range.")
    for number, layer in enumerate(model.layers, 1):
        name, nodes = f"Layer {number}", len(layer.bias)
        _check_arrays(name, (nodes, width), np.int8, layer.weight)
        _check_arrays(name, (nodes,), np.int32, layer.bias)
        if not 0 < width <= _LONGEST_SUM:
            raise InputError(f"{name} must have from 1 to {_LONGEST_SUM:,} inputs.")
        if isinstance(layer, IntegerDense) == (number == len(model.layers)):
            raise InputError("All layers of an integer network but the last must clip their sums.")
        if isinstance(layer, IntegerDense):
            _check_arrays(name, (nodes,), np.int32, layer.shift, layer.top, layer.gain)
            positive = (layer.top >= 1).all() and (layer.gain >= 1).all()
            if not (positive and _within(layer.shift, 0, _LARGEST_SHIFT)):
                raise InputError(f"{name} has a shift, a top or a gain that is out of range.")
        width = nodes
    if not model.layers or width < 2:
        raise InputError("The network must have a logit for each of at least two classes.")
    for number, sizes in enumerate(largest_inputs(model), 1):
        if sizes.max() > LARGEST_INPUT:
            raise InputError(f"An input of layer {number} can pass 16 bits.")


def largest_inputs(model: IntegerModel) -> list[np.ndarray]:
    """For each layer, the size that each of its inputs can reach, whatever the row."""
    q = model.quantiser
    first = np.maximum(abs(q.low - q.centre), abs(q.high - q.centre)).astype(np.int64) * q.gain
    hidden = (layer for layer in model.layers if isinstance(layer, IntegerDense))
    return [first, *(layer.top.astype(np.int64) * layer.gain for layer in hidden)]


def largest_sums(model: IntegerModel) -> list[int]:
    """For each layer, a bound on every partial sum, in any order and for any row."""
    return [
        int((np.abs(layer.weight.astype(float)) @ sizes + np.abs(layer.bias.astype(float))).max())
        for layer, sizes in zip(model.layers, largest_inputs(model), strict=True)
    ]


def _check_arrays(name: str, shape: tuple[int, ...], dtype: type, *arrays: np.ndarray) -> None:
    if any(array.shape != shape or array.dtype != dtype for array in arrays):
        raise InputError(f"{name} must hold {np.dtype(dtype)} values of the shape {shape}.")


def _within(values: np.ndarray, least: float, most: float) -> bool:
    return bool(((values >= least) & (values <= most)).all())
