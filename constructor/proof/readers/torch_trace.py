"""A torch module's ``forward`` as a list of steps, each of which takes the result of the last."""

import operator
import pickle
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import fx, nn
from torch.nn import functional
from torch.nn.modules import module as all_modules

from constructor.errors import InputError
from constructor.model.torch_layers import Encode, PythonActivation
from constructor.proof.premises import FaultyModuleError

Step = tuple[str, dict[str, Any]]

# For each step: the modules, functions and methods that mean it, and its arguments' defaults.
_STEPS: dict[str, tuple[tuple[Any, ...], dict[str, Any]]] = {
    "linear": ((nn.Linear, functional.linear), {"weight": None, "bias": None}),
    "matmul": ((operator.matmul, torch.matmul, "matmul"), {"other": None}),
    "add": ((operator.add, torch.add, "add"), {"other": None}),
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
    "sub": ((operator.sub, torch.sub, "sub"), {"other": None}),
    "mul": ((operator.mul, torch.mul, "mul"), {"other": None}),
    "div": ((operator.truediv, torch.div, "div"), {"other": None}),
    "float": (("float",), {"dtype": torch.float32}),
    "double": (("double",), {"dtype": torch.float64}),
    "to": (("to", "type"), {"dtype": None}),
    "identity": ((nn.Identity, "contiguous"), {}),
    "encode": ((Encode,), dict.fromkeys(("source", "kind", "constant", "codes", "optional"))),
    "python": ((PythonActivation,), {"activation": None}),
}
_NAMES = {target: name for name, (targets, _) in _STEPS.items() for target in targets}
BATCH = "the number of rows"


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return type(module) in _NAMES or super().is_leaf_module(module, name)


def trace(module: nn.Module) -> Iterator[Step]:
    """The steps from input to output. Each must take the result of the one before."""
    _refuse_hidden_behaviour(module)
    root, graph = trace_graph(module)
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
            raise refusal(title, "the proof does not cover it")
        commutes = _NAMES.get(target) in ("add", "mul") and node.args[1:] == (current,)
        arguments = node.args[::-1] if commutes else node.args
        extras = fx.node.map_arg((arguments[1:], node.kwargs), lambda n: known.get(n, n))
        others = [n for n in node.all_input_nodes if n is not current and n not in known]
        if not arguments or arguments[0] is not current or others:
            raise refusal(title, "the module is not one chain of steps")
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
        return BATCH
    if node.target is getattr and source is None and rest == ("shape",):
        return "shape"
    is_shape = isinstance(source, str) and source == "shape"
    return BATCH if node.target is operator.getitem and is_shape and rest == (0,) else None


def _bind(title: str, defaults: dict[str, Any], values: Any, named: Any) -> dict[str, Any]:
    if title in ("view", "reshape") and len(values) == 1 and isinstance(values[0], tuple | list):
        values = values[0]
    named = {k: v for k, v in named.items() if k != "_stacklevel" and (k, v) != ("dtype", None)}
    if len(values) > len(defaults) or not set(named) <= set(defaults):
        raise refusal(title, "the proof does not cover its arguments")
    return defaults | dict(zip(defaults, values, strict=False)) | named


def trace_graph(module: nn.Module) -> tuple[nn.Module, fx.Graph]:
    """What torch.fx makes of ``module``, and the module that its names start from."""
    root, before = nn.Sequential(module), _random_state(module)
    try:
        return root, _Tracer().trace(root)
    except Exception as error:  # A user's forward() may raise anything.
        raise InputError(f"Cannot verify a module that torch.fx cannot trace: {error}") from error
    finally:
        if _random_state(module) != before:
            raise FaultyModuleError(
                "Cannot verify a module that draws random numbers: it need not compute what its "
                "trace says. If it is in training mode, call its eval() first."
            )


def _random_state(module: nn.Module) -> bytes:
    held = [value for part in module.modules() for value in vars(part).values()]
    kinds = random.Random, np.random.Generator, np.random.RandomState
    own = [value for value in held if type(value) in kinds]
    states = random.getstate(), np.random.get_state(), torch.get_rng_state().numpy(), own
    return pickle.dumps(states)


def _refuse_hidden_behaviour(module: nn.Module) -> None:
    """Hooks and replaced methods change what a module computes, unseen by a trace."""
    if isinstance(module, torch.jit.ScriptModule):
        raise InputError("Cannot verify TorchScript. Give the module that it was made from.")
    if all_modules._global_forward_hooks or all_modules._global_forward_pre_hooks:
        raise InputError("Cannot verify a module while torch has global forward hooks.")
    for part in module.modules():
        title = type(part).__name__
        if part._forward_hooks or part._forward_pre_hooks:
            raise refusal(title, "it has a forward hook")
        own_call = type(part).__call__ is not nn.Module.__call__
        if own_call or "forward" in vars(part) or part._compiled_call_impl is not None:
            raise refusal(title, "its forward or __call__ was replaced")


def refusal(step: str, reason: str) -> InputError:
    """The error for a step that the proof cannot account for."""
    return InputError(f"Cannot verify a module with this {step} step: {reason}.")
