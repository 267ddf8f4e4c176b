"""A plain torch classifier to the model that it computes, by tracing its ``forward``."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import fx, nn
from torch.nn import functional
from torch.nn.modules import module as all_modules

from constructor.errors import InputError
from constructor.model.activations import Nonlinearity
from constructor.model.encoding import Encoding
from constructor.model.layers import Dense, Model, two_logits
from constructor.model.scaling import Scaling
from constructor.model.torch_layers import Encode, PythonActivation
from constructor.proof.bounds.activations import softplus_thresholds
from constructor.proof.premises import check_model

Step = tuple[str, dict[str, Any]]

# For each step: the modules, functions and methods that mean it, and its arguments' defaults.
_STEPS: dict[str, tuple[tuple[Any, ...], dict[str, Any]]] = {
    "linear": ((nn.Linear, functional.linear), {"weight": None, "bias": None}),
    "matmul": ((operator.matmul, torch.matmul, "matmul"), {"other": None}),
    "add": ((operator.add, torch.add), {"other": None}),
    "argmax": ((torch.argmax, "argmax"), {"dim": None, "keepdim": False}),
    "relu": ((nn.ReLU, functional.relu, torch.relu, "relu"), {"inplace": False}),
    "sigmoid": ((nn.Sigmoid, torch.sigmoid, "sigmoid"), {}),
    "tanh": ((nn.Tanh, torch.tanh, "tanh"), {}),
    "leaky_relu": (
        (nn.LeakyReLU, functional.leaky_relu),
        {"negative_slope": 0.01, "inplace": False},
    ),
    "elu": ((nn.ELU, functional.elu), {"alpha": 1.0, "inplace": False}),
    "softplus": ((nn.Softplus, functional.softplus), {"beta": 1, "threshold": 20}),
    "softmax": (
        (
            *(nn.Softmax, functional.softmax, torch.softmax, "softmax"),
            *(nn.LogSoftmax, functional.log_softmax, torch.log_softmax, "log_softmax"),
        ),
        {"dim": None},
    ),
    "dropout": ((nn.Dropout, functional.dropout), {"p": 0.5, "training": True, "inplace": False}),
    "flatten": ((nn.Flatten, torch.flatten, "flatten"), {"start_dim": 0, "end_dim": -1}),
    "reshape": (("view", "reshape"), {"rows": None, "columns": None}),
    "squeeze": ((torch.squeeze, "squeeze"), {"dim": -1}),
    "shift": ((operator.sub, torch.sub), {"other": None}),
    "factor": ((operator.mul, torch.mul), {"other": None}),
    "identity": ((nn.Identity,), {}),
    "encode": ((Encode,), dict.fromkeys(("source", "kind", "constant", "codes", "optional"))),
    "python": ((PythonActivation,), {"activation": None}),
}
_NAMES = {target: name for name, (targets, _) in _STEPS.items() for target in targets}
_BATCH = "the number of rows"


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return type(module) in _NAMES or super().is_leaf_module(module, name)


def from_torch(module: nn.Module) -> Model:
    """The model that ``module`` computes. One that is not a chain of dense layers is refused."""
    steps = _join_products(_trace(module))
    first = next((given["weight"] for name, given in steps if name == "linear"), None)
    if not isinstance(first, torch.Tensor) or first.ndim != 2:
        raise InputError("Cannot verify a module that has no Linear layer.")
    if first.dtype not in (torch.float32, torch.float64):
        raise InputError(f"The module is in {first.dtype}. Proofs cover float32 and float64.")
    dtype, width = _array(first).dtype, first.shape[1]
    encoding, shift, factor = Encoding.plain(width), None, None
    layers: list[Dense] = []
    squashed = False
    for place, (name, given) in enumerate(steps):
        outputs = len(layers[-1].bias) if layers else width
        later = [step for step, _ in steps[place + 1 :]]
        if _changes_nothing(name, given, outputs, later):
            continue
        if squashed:
            raise _refusal(name, "it follows the Softmax")
        if name == "encode" and place == 0:
            encoding = Encoding(**{key: _array(value) for key, value in given.items()})
        elif name == "shift" and not layers and shift is None and factor is None:
            shift = _per_feature(given["other"], width, dtype)
        elif name == "factor" and not layers and factor is None:
            factor = _per_feature(given["other"], width, dtype)
        elif name == "linear":
            weight, bias = _array(given["weight"]), given["bias"]
            bias = np.zeros(len(weight), dtype) if bias is None else _array(bias)
            layers.append(Dense(weight, bias))
        elif name == "softmax" and layers and outputs > 1 and given["dim"] in (1, -1, None):
            squashed = True
        elif layers and layers[-1].activation is None:
            layers[-1] = Dense(layers[-1].weight, layers[-1].bias, _activation(name, given, dtype))
        else:
            raise _refusal(name, "the proof does not cover it in this place")
    if len(layers[-1].bias) == 1:
        last = layers[-1].activation
        if last is not None and last.name != "sigmoid":
            raise _refusal(last.name, "as the only output it names no class")
        layers[-1], squashed = two_logits(layers[-1]), last is not None
    scaling = None
    if shift is not None or factor is not None:
        ones = np.ones(width, dtype)
        scaling = Scaling(0 * ones if shift is None else shift, ones if factor is None else factor)
    model = Model(encoding, scaling, tuple(layers), squashed)
    check_model(model)
    return model


def run_module(module: nn.Module, model: Model, X: np.ndarray) -> np.ndarray:
    """The class index that ``module`` itself gives each row; -1 where its trace differs at all.

    The two call the same kernels, so they differ only if the module does more than the trace shows.
    """
    traced = fx.GraphModule(*_graph(module))
    device = next(module.parameters(), torch.empty(0)).device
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


def _graph(module: nn.Module) -> tuple[nn.Module, fx.Graph]:
    root = nn.Sequential(module)
    try:
        return root, _Tracer().trace(root)
    except Exception as error:  # A user's forward() may raise anything.
        raise InputError(f"Cannot verify a module that torch.fx cannot trace: {error}") from error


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


def _trace(module: nn.Module) -> Iterator[Step]:
    """The steps from input to output. Each must take the result of the one before."""
    _refuse_hidden_behaviour(module)
    root, graph = _graph(module)
    current, *nodes = graph.nodes
    known: dict[fx.Node, Any] = {}
    for node in nodes:
        if node.op == "get_attr":
            known[node] = operator.attrgetter(node.target)(root)
            continue
        if (size := _size(node, known)) is not None:
            known[node] = size
            continue
        target = type(root.get_submodule(node.target)) if node.op == "call_module" else node.target
        title = getattr(target, "__name__", str(target))
        if node.op != "output" and target not in _NAMES:
            raise _refusal(title, "the proof does not cover it")
        extras = fx.node.map_arg((node.args[1:], node.kwargs), lambda n: known.get(n, n))
        others = [n for n in node.all_input_nodes if n is not current and n not in known]
        if not node.args or node.args[0] is not current or others:
            raise _refusal(title, "the module is not one chain of steps")
        if node.op == "output":
            return
        name, defaults = _NAMES[target], _STEPS[_NAMES[target]][1]
        if node.op == "call_module":
            given = {key: getattr(root.get_submodule(node.target), key) for key in defaults}
        else:
            given = _bind(title, defaults, *extras)
        yield name, given
        current = node


def _size(node: fx.Node, known: dict[fx.Node, Any]) -> str | None:
    """Follows ``x.size(0)`` and ``x.shape[0]``, which are used to flatten rows."""
    if node.kwargs or not node.args or not isinstance(node.args[0], fx.Node):
        return None
    source, rest = known.get(node.args[0]), node.args[1:]
    if node.op == "call_method" and node.target == "size" and source is None and rest == (0,):
        return _BATCH
    if node.target is getattr and source is None and rest == ("shape",):
        return "shape"
    is_shape = isinstance(source, str) and source == "shape"
    return _BATCH if node.target is operator.getitem and is_shape and rest == (0,) else None


def _bind(title: str, defaults: dict[str, Any], values: Any, named: Any) -> dict[str, Any]:
    if title in ("view", "reshape") and len(values) == 1 and isinstance(values[0], tuple | list):
        values = values[0]
    named = {k: v for k, v in named.items() if k != "_stacklevel" and (k, v) != ("dtype", None)}
    if len(values) > len(defaults) or not set(named) <= set(defaults):
        raise _refusal(title, "the proof does not cover its arguments")
    return defaults | dict(zip(defaults, values, strict=False)) | named


def _changes_nothing(name: str, given: dict[str, Any], width: int, later: list[str]) -> bool:
    # One logit may lose its axis, if all that follows works on each number alone.
    lone = width == 1 and later in ([], ["sigmoid"])
    match name:
        case "dropout" if given["training"] and given["p"] > 0:
            raise _refusal("Dropout", "the module is in training mode. Call its eval() first")
        case "flatten":
            return given["start_dim"] in ((0, 1) if lone else (1,)) and given["end_dim"] == -1
        case "reshape" if given["columns"] is None:
            return lone and given["rows"] in (-1, _BATCH)
        case "reshape":
            return tuple(given.values()) in ((-1, width), (_BATCH, width), (_BATCH, -1))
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
                raise _refusal(name, f"it needs beta 1 and a threshold from {least} to {most}")
            return Nonlinearity(name)
    raise _refusal(name, "the proof does not cover it in this place")


def _per_feature(value: Any, width: int, dtype: np.dtype) -> np.ndarray:
    array = np.asarray(value, dtype) if type(value) in (int, float) else _array(value)
    if array.dtype != dtype or array.shape not in ((), (1,), (width,), (1, width)):
        raise _refusal("scaling", f"it needs one {dtype} value a feature")
    return np.broadcast_to(array.ravel(), width).copy()


def _array(tensor: Any) -> np.ndarray:
    plain = type(tensor) in (torch.Tensor, nn.Parameter) and tensor.layout == torch.strided
    if not plain or tensor.is_meta or tensor.dtype == torch.bfloat16:
        raise InputError("Cannot verify a module whose weights are not plain, constant tensors.")
    return tensor.detach().cpu().numpy().copy()


def _refuse_hidden_behaviour(module: nn.Module) -> None:
    """Hooks and replaced methods change what a module computes, unseen by a trace."""
    if isinstance(module, torch.jit.ScriptModule):
        raise InputError("Cannot verify TorchScript. Give the module that it was made from.")
    if all_modules._global_forward_hooks or all_modules._global_forward_pre_hooks:
        raise InputError("Cannot verify a module while torch has global forward hooks.")
    for part in module.modules():
        title = type(part).__name__
        if part._forward_hooks or part._forward_pre_hooks:
            raise _refusal(title, "it has a forward hook")
        own_call = type(part).__call__ is not nn.Module.__call__
        if own_call or "forward" in vars(part) or part._compiled_call_impl is not None:
            raise _refusal(title, "its forward or __call__ was replaced")


def _refusal(step: str, reason: str) -> InputError:
    return InputError(f"Cannot verify a module with this {step} step: {reason}.")
