"""The rules of the activations and the maxima."""

import functools
import math
from typing import Any

import numpy as np

from constructor.model.activations import Nonlinearity, activate
from constructor.proof.bounds.activations import activation_error
from constructor.proof.bounds.intervals import Arithmetic
from constructor.proof.graphs.enclosures import (
    Enclosure,
    Map,
    Range,
    Sum,
    added,
    as_range,
    multiplied,
    scaled,
    shifted,
)
from constructor.proof.graphs.steps import Site, Step, rows
from constructor.proof.graphs.sums import reduced_axes
from constructor.proof.graphs.windows import read_windows
from constructor.proof.readers.onnx_values import require

# In units of u, and with room for the other arrangements of a fused GELU. tract's erf errs most.
GELU_ERROR = 64


def activation(site: Site, x: Any) -> Step:
    """The activations of dense networks, with the same allowance for error."""
    name = "leaky_relu" if site.operator == "LeakyRelu" else site.operator.lower()
    alpha = site.get("alpha", {"leaky_relu": float(np.float32(0.01)), "elu": 1.0}.get(name))
    require(alpha in (None, 0) or 1e-30 < alpha <= 1, "its alpha is not between 0 and 1")
    f = Nonlinearity(name, alpha)

    def step(arithmetic: Arithmetic, x: Enclosure) -> Range:
        if name == "relu":
            return _increasing(x, lambda a: np.maximum(a, 0), arithmetic)
        x = _increasing(x, lambda a: activate(f, a.copy()), arithmetic)
        unit = arithmetic.u + 4 * arithmetic.v
        below, above = (activation_error(f, end, unit) + arithmetic.tiny for end in (x.low, x.high))
        return Range(x.low - below, x.high + above)

    return step


def sigmoidal(site: Site, x: Any) -> Step:
    """Erf and Tanh, either of which may be part of a GELU."""
    return lambda arithmetic, x: _sigmoidal(site.operator, x, arithmetic)


def gelu(site: Site, x: Any) -> Step:
    """Gelu, step by step as the older exporter writes it."""
    form = site.get("approximate", "none")
    require(form in ("none", "tanh"), "its approximation is not known")

    def step(arithmetic: Arithmetic, x: Enclosure) -> Sum:
        x = as_range(x, arithmetic)
        # For float64, onnxruntime expands the operator, with constants that it holds in float32.
        off = 2.0**-22 * (arithmetic.runtime == np.float64 and arithmetic.u > 0)
        if form == "none":
            inner = _sigmoidal("Erf", scaled(x, math.sqrt(0.5), off), arithmetic)
        else:
            cube = multiplied(multiplied(x, x, arithmetic), x, arithmetic)
            argument = scaled(added(x, scaled(cube, 0.044715, off)), math.sqrt(2 / math.pi), off)
            inner = _sigmoidal("Tanh", argument, arithmetic)
        return scaled(multiplied(x, shifted(inner, 1.0), arithmetic), 0.5)

    return step


def hard_sigmoid(site: Site, x: Any) -> Step:
    """HardSigmoid, and HardSwish, which multiplies its input by one."""
    swish = site.operator == "HardSwish"
    slope = 1 / 6 if swish else site.get("alpha", float(np.float32(0.2)))
    offset = site.get("beta", 0.5)

    def step(arithmetic: Arithmetic, x: Enclosure) -> Enclosure:
        line = shifted(scaled(x, slope), offset)
        gate = _increasing(line, lambda a: np.clip(a, 0, 1), arithmetic)
        # The slope of HardSwish is 1/6 to some, and its float32 to others.
        slack = 2.0**-23 if swish else 4 * arithmetic.u
        gate = Range(gate.low - slack, gate.high + slack)
        return multiplied(x, gate, arithmetic) if swish else gate

    return step


def clip(site: Site, x: Any, least: Any = None, most: Any = None) -> Step:
    """Clip, as in ReLU6."""
    rows(x)
    low = site.get("min", -np.inf) if least is None else site.weights(least).item()
    high = site.get("max", np.inf) if most is None else site.weights(most).item()
    tiny = np.finfo(site.dtype).tiny
    require(low <= high and not any(0 < abs(end) < tiny for end in (low, high)), "bad limits")
    return lambda arithmetic, x: _increasing(x, lambda a: np.clip(a, low, high), arithmetic)


def absolute(site: Site, x: Any) -> Step:
    """Abs."""

    def step(arithmetic: Arithmetic, x: Enclosure) -> Range:
        x = as_range(x, arithmetic)
        low = np.maximum(x.low, -x.high)
        return Range(np.maximum(low, 0, out=low), np.maximum(x.high, -x.low))

    return step


def maximum(site: Site, x: Any, axes: Any = None) -> Step:
    """MaxPool, GlobalMaxPool and ReduceMax."""
    if site.operator == "MaxPool":
        windows = read_windows(site, rows(x))
        return lambda arithmetic, x: _increasing(
            x, lambda a: functools.reduce(np.maximum, windows.taps(a, -np.inf)), arithmetic
        )
    along, keep = reduced_axes(site, rows(x), axes)
    return lambda arithmetic, x: _increasing(x, lambda a: a.max(along, keepdims=keep), arithmetic)


def _increasing(x: Enclosure, f: Map, arithmetic: Arithmetic) -> Range:
    x = as_range(x, arithmetic)
    return Range(f(x.low), f(x.high))


def _sigmoidal(operator: str, x: Enclosure, arithmetic: Arithmetic) -> Range:
    from scipy.special import erf

    x = _increasing(x, erf if operator == "Erf" else np.tanh, arithmetic)
    error = GELU_ERROR * (arithmetic.u + 4 * arithmetic.v)
    return Range(x.low - error, x.high + error)
