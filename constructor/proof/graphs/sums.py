"""The rules of the operators that multiply and add."""

import math
from typing import Any

import numpy as np

from constructor.proof.graphs.enclosures import (
    Enclosure,
    Sum,
    added,
    linear,
    multiplied,
    scaled,
    shifted,
)
from constructor.proof.graphs.steps import Rows, Site, Step, integers, rows
from constructor.proof.graphs.windows import read_windows
from constructor.proof.readers.onnx_values import require

# onnxruntime takes a constant near one of these for part of a GELU, and uses the true one instead.
_GELU = np.array([0.5, 1, 3, 2**0.5, 0.5**0.5, 0.044715, 0.7978845608028654, 0.035677408136300125])
_NORM_ROUNDINGS = 12  # Of epsilon, the sum, the root and the reciprocal, and of folding them.


def product(site: Site, x: Any, weights: Any, bias: Any = None) -> Step:
    """Gemm and MatMul."""
    x, weight = rows(x), site.weights(weights)
    require(site.get("transA", 0) == 0, "it transposes the rows")
    require(site.get("transB", 0) in (0, 1), "transB must be 0 or 1")
    weight = weight.T if site.get("transB") else weight
    require(weight.ndim == 2 and x.shape[-1:] == weight.shape[:1], "its weights do not fit")
    require(site.operator == "MatMul" or x.rank == 2, "its input is no matrix")
    absolute, cost = np.abs(weight), _cost(weight.T)
    alpha, beta = site.get("alpha", 1.0), site.get("beta", 1.0)
    require(beta == 1, "beta must be 1")
    term = None if bias is None else _same_for_all_rows(site, bias, x)

    def step(_: Any, x: Enclosure) -> Sum:
        x = linear(x, lambda a: a @ weight, lambda a: a @ absolute, *cost)
        x = x if alpha == 1 else scaled(x, alpha)
        return x if term is None else shifted(x, term)

    return step


def convolution(site: Site, x: Any, weights: Any, bias: Any = None) -> Step:
    """Conv, in any number of dimensions."""
    x, weight, groups = rows(x), site.weights(weights), site.get("group", 1)
    fits = weight.ndim == x.rank > 2 and weight.shape[1] * groups == x.shape[0]
    require(fits and len(weight) % groups == 0, "its weights do not fit")
    windows = read_windows(site, x, weight.shape[2:])
    signed = weight.reshape(groups, len(weight) // groups, -1)
    absolute, cost = np.abs(signed), _cost(signed)
    term = None if bias is None else _per_channel(site, bias, len(weight), x)

    def convolve(kernels: np.ndarray, a: np.ndarray) -> np.ndarray:
        columns = np.stack(windows.taps(a, 0.0), axis=2)
        sums = kernels @ columns.reshape(len(a), groups, kernels.shape[2], -1)
        return sums.reshape(len(a), len(weight), *windows.counts)

    def step(_: Any, x: Enclosure) -> Sum:
        x = linear(x, lambda a: convolve(signed, a), lambda a: convolve(absolute, a), *cost)
        return x if term is None else shifted(x, term)

    return step


def batch_norm(site: Site, x: Any, *statistics: Any) -> Step:
    """BatchNormalization with its stored statistics."""
    require(not site.get("training_mode"), "it is in training mode")
    require(rows(x).rank > 1, "its input has no channels")
    factor, bias, mean, variance = (_per_channel(site, s, x.shape[0], x) for s in statistics)
    epsilon = site.get("epsilon", float(np.float32(1e-5)))
    usable = min(epsilon, variance.min()) >= 0 and variance.min() + epsilon > 1e-30
    require(usable and variance.max() + epsilon < 1e37, "its variance is out of range")
    reciprocal = 1 / np.sqrt(variance + epsilon)
    gain = float((reciprocal.max() + 1) * (np.abs(factor).max() + 1))
    factor = factor * reciprocal
    size = np.abs(factor)

    def step(_: Any, x: Enclosure) -> Sum:
        x = shifted(x, -mean)
        x = linear(x, lambda a: a * factor, lambda a: a * size, _NORM_ROUNDINGS, gain)
        return shifted(x, bias)

    return step


def average_pool(site: Site, x: Any) -> Step:
    """AveragePool."""
    windows = read_windows(site, rows(x))
    with_padding = bool(site.get("count_include_pad"))
    require(not (with_padding and windows.overhang), "runtimes differ on its last window")
    counts = sum(windows.taps(np.ones((1, 1, *x.shape[1:])), float(with_padding)))
    terms = math.prod(windows.kernel)

    def mean(a: np.ndarray) -> np.ndarray:
        return np.asarray(sum(windows.taps(a, 0.0)) / counts)

    return lambda _, x: linear(x, mean, mean, terms + 3, terms)


def total(site: Site, x: Any, axes: Any = None) -> Step:
    """ReduceSum, ReduceMean and GlobalAveragePool."""
    along, keep = reduced_axes(site, rows(x), axes)
    terms = math.prod(x.shape[axis - 1] for axis in along)
    divisor = 1 if site.operator == "ReduceSum" else terms

    def reduce(a: np.ndarray) -> np.ndarray:
        return np.asarray(a.sum(axis=along, keepdims=keep) / divisor)

    return lambda _, x: linear(x, reduce, reduce, terms + 3 * len(along), terms)


def reduced_axes(site: Site, x: Rows, axes: Any) -> tuple[tuple[int, ...], bool]:
    """The axes that a reduction runs along, and whether it keeps them."""
    if site.operator.startswith("Global"):
        return tuple(range(2, x.rank)), True
    given = integers(site.get("axes", []) if axes is None else axes)
    require(given, "it works across the rows")
    return tuple(x.axis(axis) for axis in given), bool(site.get("keepdims", 1))


def elementwise(site: Site, left: Any, right: Any) -> Step:
    """Add, Sub, Mul and Div."""
    operator = site.operator
    if isinstance(left, Rows) and isinstance(right, Rows):
        require(left.rank == right.rank, "it works across the rows")
        require(operator != "Div", "it divides by something that depends on the row")
        if operator == "Mul":
            return lambda arithmetic, x, y: multiplied(x, y, arithmetic)
        return lambda _, x, y: added(x, y if operator == "Add" else scaled(y, -1.0))
    first = isinstance(left, Rows)
    constant = _same_for_all_rows(site, *((right, left) if first else (left, right)))
    if constant.size == 1 and any(n.op_type in ("Erf", "Tanh") for n in site.graph.nodes):
        off = np.abs(constant.item() / _GELU - 1).min()
        near = np.finfo(site.dtype).eps < off < 1e-4
        require(not near, "a runtime may replace its constant by that of a GELU")
    # onnxruntime takes a lone factor or term for a float32, whatever the graph's type.
    narrowed = constant.size == 1 and site.dtype != np.float32 and constant.any()
    require(not narrowed or 1e-18 < abs(constant.item()) < 1e18, "its constant is too extreme")
    if operator in ("Mul", "Div"):
        require(first or operator == "Mul", "it divides by something that depends on the row")
        factor = constant if operator == "Mul" else 1 / constant
        return lambda arithmetic, x: scaled(x, factor, 2.0**-22 * bool(narrowed and arithmetic.u))
    if operator == "Sub" and not first:
        return lambda _, x: shifted(scaled(x, -1.0), constant)
    term = constant if operator == "Add" else -constant
    return lambda _, x: shifted(x, term)


def power(site: Site, x: Any, exponent: Any) -> Step:
    """Pow, for the square and the cube."""
    rows(x)
    small = isinstance(exponent, np.ndarray) and exponent.shape in ((), (1,))
    require(small and exponent.item() in (2, 3), "its exponent is not 2 or 3")

    def step(arithmetic: Any, x: Enclosure) -> Sum:
        square = multiplied(x, x, arithmetic)
        return square if exponent.item() == 2 else multiplied(square, x, arithmetic)

    return step


def negation(site: Site, x: Any) -> Step:
    """Neg."""
    return lambda _, x: scaled(x, -1.0)


def _cost(weight: np.ndarray) -> tuple[int, float]:
    """The roundings and the gain of dot products along the last axis. A zero term adds no error."""
    terms = np.count_nonzero(weight, axis=-1)
    return int(terms.max()) + 1, float((np.abs(weight).sum(axis=-1) + terms).max()) + 1


def _same_for_all_rows(site: Site, value: Any, x: Rows) -> np.ndarray:
    constant = site.weights(value)
    same = constant.ndim < x.rank or (constant.ndim == x.rank and len(constant) == 1)
    require(same, "its constant differs from row to row")
    return constant


def _per_channel(site: Site, value: Any, channels: int, x: Rows) -> np.ndarray:
    constant = site.weights(value)
    require(constant.shape == (channels,), "it needs one value a channel")
    return constant.reshape(-1, *[1] * (x.rank - 2))
