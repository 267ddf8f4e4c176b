"""A plain torch classifier to the model that it computes, by tracing its ``forward``."""

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import fx, nn

from constructor.errors import InputError
from constructor.model.activations import Nonlinearity
from constructor.model.encoding import Encoding
from constructor.model.layers import Dense, Model, two_logits
from constructor.model.scaling import Scaling
from constructor.proof.bounds.activations import softplus_thresholds
from constructor.proof.premises import FaultyModuleError, check_model
from constructor.proof.readers.torch_trace import BATCH, Step, refusal, trace, trace_graph

_SCALING = ("add", "sub", "mul", "div")


def from_torch(module: nn.Module, shape: tuple[int, ...] = ()) -> Model:
    """The model that ``module`` computes. One that is not a chain of dense layers is refused.

    ``shape`` is that of one of the caller's rows, where they are not flat.
    """
    steps = _join_products(trace(module))
    first = next((given["weight"] for name, given in steps if name == "linear"), None)
    if not isinstance(first, torch.Tensor) or first.ndim != 2:
        raise InputError("Cannot verify a module that has no Linear layer.")
    if first.dtype not in (torch.float32, torch.float64):
        raise InputError(f"The module is in {first.dtype}. Proofs cover float32 and float64.")
    dtype, width = _array(first).dtype, first.shape[1]
    encoding, scaling, shape = Encoding.plain(width), [], _row_shape(steps, width, shape)
    layers: list[Dense] = []
    squashed = False
    for place, (name, given) in enumerate(steps):
        outputs = len(layers[-1].bias) if layers else width
        later = [step for step, _ in steps[place + 1 :]]
        if name in ("softmax", "argmax") and len(shape) > 1 and given["dim"] != -1:
            fault = f"on rows of shape {shape} it does not run along the classes"
            raise FaultyModuleError(str(refusal(name, fault)))
        if _changes_nothing(name, given, outputs, later):
            shape = (width,) if name in ("flatten", "reshape") else shape
            continue
        if name in ("float", "double", "to"):
            if given["dtype"] is not first.dtype:
                raise refusal(name, f"it does not convert to the weights' {first.dtype}")
            continue
        if squashed:
            raise refusal(name, "it follows the Softmax")
        if name == "encode" and place == 0:
            encoding = Encoding(**{key: _array(value) for key, value in given.items()})
        elif name in _SCALING and not layers:
            values = _per_feature(given["other"], shape, dtype, "scaling")
            scaling.append(("Sub", -values) if name == "add" else (name.title(), values))
        elif name == "linear":
            weight, bias = _array(given["weight"]), given["bias"]
            bias = _per_feature(0 if bias is None else bias, weight.shape[:1], dtype, "bias")
            layers.append(Dense(weight, bias))
        elif name == "softmax" and layers and outputs > 1 and given["dim"] in (1, -1, None):
            squashed = True
        elif layers and layers[-1].activation is None:
            layers[-1] = Dense(layers[-1].weight, layers[-1].bias, _activation(name, given, dtype))
        else:
            raise refusal(name, "the proof does not cover it in this place")
    if len(layers[-1].bias) == 1:
        last = layers[-1].activation
        if last is not None and last.name != "sigmoid":
            raise refusal(last.name, "as the only output it names no class")
        layers[-1], squashed = two_logits(layers[-1]), last is not None
    model = Model(encoding, Scaling.of(scaling) if scaling else None, tuple(layers), squashed)
    check_model(model)
    return model


def run_module(
    module: nn.Module, model: Model, X: np.ndarray, shape: tuple[int, ...] = ()
) -> np.ndarray:
    """The class index that ``module`` itself gives each row; -1 where its trace differs at all.

    The two call the same kernels, so they differ only if the module does more than the trace shows.
    """
    traced = fx.GraphModule(*trace_graph(module))
    device = next(module.parameters(), torch.empty(0)).device
    X = X.reshape(len(X), *_row_shape(_join_products(trace(module)), X.shape[1], shape))
    found = []
    for block in np.array_split(X, 1 + len(X) * max(model.hidden, default=1) // 2**22):
        with torch.no_grad():
            scores, expected = (
                run(torch.tensor(block, device=device)).reshape(len(block), -1).cpu()
                for run in (module, traced)
            )
        if not scores.is_floating_point():
            index = scores[:, 0]
        elif scores.shape[1] == 1:
            index = (scores[:, 0] > (0.5 if model.squashed else 0)).long()
        else:
            index = scores.argmax(dim=1)
        same = scores.shape == expected.shape and (scores == expected).all(dim=1).numpy()
        found.append(np.where(same, index.numpy(), -1))
    return np.concatenate(found).astype(np.int64)


def _join_products(steps: Iterator[Step]) -> list[Step]:
    """``x @ weight + bias`` as one linear step."""
    joined: list[Step] = []
    for name, given in steps:
        if name == "matmul" and _array(given["other"]).ndim == 2:
            joined.append(("linear", {"weight": given["other"].T, "bias": None}))
        elif (
            name == "add" and joined and joined[-1][0] == "linear" and joined[-1][1]["bias"] is None
        ):
            joined[-1][1]["bias"] = given["other"]
        else:
            joined.append((name, given))
    return joined


def _row_shape(steps: list[Step], width: int, given: tuple[int, ...]) -> tuple[int, ...]:
    """The shape of a row before it is flattened: the ``given`` one, or what the scaling asks for.

    A constant of shape (3, 1, 1), say, has a value for each of the 3 channels of an image.
    """
    names = [name for name, _ in steps]
    flat = min(names.index(name) for name in ("flatten", "reshape", "linear") if name in names)
    constants = [step["other"] for name, step in steps[:flat] if name in _SCALING]
    shapes = [tuple(constant.shape) for constant in constants if isinstance(constant, torch.Tensor)]
    # A Linear takes rows with further axes of length 1 as they are.
    fits = len(given) > 1 and math.prod(given) == width
    if fits and (names[flat] != "linear" or given[-1] == width):
        return given
    if names[flat] == "linear" or not shapes:
        return (width,)
    shape = list(itertools.dropwhile(lambda size: size == 1, max(shapes, key=math.prod))) or [width]
    if shape[-1] == 1:
        shape[-1] = width // math.prod(shape)
    elif math.prod(shape) < width:
        shape.insert(0, width // math.prod(shape))
    shape = [1] * (max(map(len, shapes)) - 1 - len(shape)) + shape
    if math.prod(shape) != width:
        raise refusal("scaling", f"its constants do not fit {width} features")
    return tuple(shape)


def _changes_nothing(name: str, given: dict[str, Any], width: int, later: list[str]) -> bool:
    # One logit may lose its axis, if all that follows works on each number alone.
    lone = width == 1 and later in ([], ["sigmoid"])
    match name:
        case "dropout" if given["training"] and given["p"] > 0:
            raise refusal("Dropout", "the module is in training mode. Call its eval() first")
        case "flatten":
            return given["start_dim"] in ((0, 1) if lone else (1,)) and given["end_dim"] == -1
        case "reshape" if given["columns"] is None:
            return lone and given["rows"] in (-1, BATCH)
        case "reshape":
            return tuple(given.values()) in ((-1, width), (BATCH, width), (BATCH, -1))
        case "squeeze":
            return (lone or not later) and given["dim"] in (1, -1)
        case "argmax":
            return not later and width > 1 and given["dim"] in (1, -1)
    return name in ("identity", "dropout")


def _activation(name: str, given: dict[str, Any], dtype: np.dtype) -> Nonlinearity:
    match name:
        case "relu" | "sigmoid" | "tanh":
            return Nonlinearity(name)
        case "leaky_relu" | "elu":
            alpha = given["alpha" if name == "elu" else "negative_slope"]
            return Nonlinearity(name, float(dtype.type(alpha)))
        case "python":
            return given["activation"]
        case "softplus":
            # Above the threshold torch returns x, which must be within rounding of softplus.
            least, most = softplus_thresholds(dtype)
            if given["beta"] != 1 or not least <= given["threshold"] <= most:
                raise refusal(name, f"it needs beta 1 and a threshold from {least} to {most}")
            return Nonlinearity(name)
    raise refusal(name, "the proof does not cover it in this place")


def _per_feature(value: Any, shape: tuple[int, ...], dtype: np.dtype, step: str) -> np.ndarray:
    """A constant that is the same for each row, flattened as a row of this ``shape`` would be."""
    array = np.asarray(value, dtype) if type(value) in (int, float) else _array(value)
    if array.dtype == dtype:
        with contextlib.suppress(ValueError):
            return np.broadcast_to(array, (1, *shape)).flatten()
    raise refusal(step, f"it needs one {dtype} value a feature")


def _array(tensor: Any) -> np.ndarray:
    plain = type(tensor) in (torch.Tensor, nn.Parameter) and tensor.layout == torch.strided
    if not plain or tensor.is_meta or tensor.dtype == torch.bfloat16:
        raise InputError("Cannot verify a module whose weights are not plain, constant tensors.")
    return tensor.detach().cpu().numpy().copy()
