"""A torch module to the graph that it computes, through torch's own exporter."""

import copy
import io
import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from onnx import ModelProto
from torch import nn

from constructor.errors import InputError
from constructor.model.torch_patch import ENDINGS, PATCHED, Head, Patched
from constructor.proof.bounds.intervals import Arithmetic
from constructor.proof.graphs.prove import enclose_rows
from constructor.proof.graphs.reader import GraphModel, read_graph
from constructor.proof.graphs.runtime import classes_in
from constructor.proof.graphs.tracing import belied, refuse_untraceable
from constructor.proof.readers.torch_trace import _refuse_hidden_behaviour
from constructor.support import progress

_BLOCK_VALUES = 2**18  # Of the input. A convolution makes some tens of times as many.
# The export drops the threshold of the first, and rounds the others' settings to float32.
_NOT_KEPT = {"float32": {"Softplus"}}
_NOT_KEPT["float64"] = {"Softplus", "BatchNormalization", "LeakyRelu", "Elu", "HardSigmoid"}


class _Scores(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module, self.training = module, False

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return scores_of(self.module(rows))


def scores_of(output: Any) -> torch.Tensor:
    """A module's output, or its ``logits``, as the models of Hugging Face give them."""
    scores = getattr(output, "logits", output)
    if not isinstance(scores, torch.Tensor):
        raise InputError(f"The module gives a {type(output).__name__}, not one tensor of logits.")
    return scores


def number_type(module: nn.Module) -> np.dtype:
    """The type of a module's weights."""
    found = {t.dtype for t in (*module.parameters(), *module.buffers()) if t.is_floating_point()}
    if found not in ({torch.float32}, {torch.float64}):
        raise InputError("The module's weights must all be float32, or all float64.")
    return np.dtype(np.float32 if found == {torch.float32} else np.float64)


def shape_of_rows(X: Any) -> tuple[int, ...]:
    """The shape of one row of an array, a tensor, a frame or a list."""
    try:
        shape = tuple(X.shape if hasattr(X, "shape") else (len(X), *np.shape(X[0])))[1:]
    except (TypeError, ValueError, LookupError):
        shape = ()
    if not shape:
        raise InputError("A module takes rows of numbers, with the shape (rows, ...).")
    return shape


def input_shape(module: nn.Module, given: tuple[int, ...]) -> tuple[int, ...]:
    """The shape of a row that ``module`` takes. Rows of the shape ``given`` may be flat images."""
    trial, first = copy.deepcopy(module).cpu().eval(), None
    for shape in _shapes(given):
        try:
            with torch.no_grad():
                output = trial(torch.from_numpy(np.zeros((5, *shape), number_type(module))))
        except InputError:
            raise
        except Exception as error:  # A user's forward() may raise anything.
            first = first or error
            continue
        if scores_of(output).shape[:1] == (5,) and scores_of(output).ndim <= 2:
            return shape
        if shape == given:  # The user's own calls would run, so no other shape may stand in.
            break
    cause = str(first).strip().partition("\n")[0] if first else "it gives no logits for each row"
    raise InputError(
        f"The module does not take rows of the shape {given}: {cause}. Give the rows in the shape "
        "of its input."
    ) from first


def read_module(module: nn.Module, shape: tuple[int, ...], dtype: np.dtype) -> GraphModel:
    """What ``module`` computes for rows of ``shape`` and ``dtype``."""
    _refuse_hidden_behaviour(module)
    for part in module.modules():
        norm = isinstance(part, nn.modules.batchnorm._NormBase)
        if norm and part.running_mean is None:
            raise InputError(f"Cannot verify a {type(part).__name__} without stored statistics.")
        if part.training and (norm or isinstance(part, nn.modules.dropout._DropoutNd)):
            raise InputError("Cannot verify a module in training mode. Call its eval() first.")
    content = io.BytesIO()
    example = torch.from_numpy(np.zeros((2, *shape), dtype))
    module = copy.deepcopy(module).cpu()
    refuse_untraceable(module, example)
    try:
        with warnings.catch_warnings(record=True) as doubts, torch.random.fork_rng([]):
            warnings.simplefilter("ignore")
            warnings.simplefilter("always", torch.jit.TracerWarning)
            torch.onnx.export(
                _Scores(module),
                (example,),
                content,  # type: ignore[arg-type]
                input_names=["rows"],
                dynamic_axes={"rows": {0: "N"}},
                opset_version=17,
                dynamo=False,
                do_constant_folding=False,
                training=torch.onnx.TrainingMode.PRESERVE,
            )
    except Exception as error:  # A user's forward() may raise anything.
        cause = str(error).strip().partition("\n")[0].partition(". ")[0][:160]
        raise InputError(f"Cannot verify a module that torch cannot trace: {cause}.") from error
    if any(issubclass(doubt.category, torch.jit.TracerWarning) for doubt in doubts):
        # A trace holds only the branch that these rows took.
        raise InputError("Cannot verify a module that torch cannot trace: its steps may vary.")
    model = read_graph(ModelProto.FromString(content.getvalue()))
    for operator in sorted(model.operators & _NOT_KEPT[dtype.name]):
        raise InputError(
            f"Cannot verify this {dtype} module: its {operator} is not traced exactly."
        )
    return model


def read_head(module: Patched, shape: tuple[int, ...], tolerance: float) -> GraphModel:
    """The head of a module whose patches read nothing but its features."""
    dtype = number_type(module)
    (features,) = tap_values(module, np.zeros((2, math.prod(shape)), dtype), shape, [module.tap])
    model = read_module(Head(module), features.shape[1:], dtype)
    squashed, saturating = module.ending not in ("logits", "argmax"), module.ending == "sigmoid"
    saturating &= getattr(Head(module).layer, "out_features", 1) != 1
    return replace(model, tolerance=tolerance, squashed=squashed, saturating=saturating)


def tap_values(
    module: Patched, X: np.ndarray, shape: tuple[int, ...], names: list[str]
) -> list[np.ndarray]:
    """The taps ``names`` of the rows ``X``, flat."""
    found: list[list[np.ndarray]] = []
    with torch.no_grad():
        for rows in blocks(module, X, shape):
            progress.report("Running the network", len(found) * len(rows), len(X))
            seen = module.tapped(rows, [name for name in names if name != PATCHED])[1]
            found.append([seen[name].reshape(len(rows), -1).cpu().numpy() for name in names])
    return [np.concatenate(parts) for parts in zip(*found, strict=True)]


def head_classes(module: Patched, X: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The class of each row; -1 where the output is not just the ending of the head's logits."""
    found = []
    with torch.no_grad():
        for rows in blocks(module, X, shape):
            output, seen = module.tapped(rows, ())
            both = scores_of(output), ENDINGS[module.ending](seen[PATCHED])
            scores, expected = (x.reshape(len(rows), -1).cpu().numpy() for x in both)
            classes = classes_in(scores, module.ending == "sigmoid")
            found.append(np.where((scores == expected).all(axis=1), classes, -1))
    return np.concatenate(found)


def module_scores(module: nn.Module, X: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The module's output for the rows ``X``, flat."""
    with torch.no_grad():
        outputs = [scores_of(module(rows)).cpu() for rows in blocks(module, X, shape)]
    return torch.cat(outputs).reshape(len(X), -1).numpy()


def blocks(module: nn.Module, X: np.ndarray, shape: tuple[int, ...]) -> Iterator[torch.Tensor]:
    """The rows ``X`` as ``module`` takes them, some at a time."""
    device = next(iter((*module.parameters(), *module.buffers())), torch.empty(0)).device
    step = max(4, _BLOCK_VALUES // X.shape[1])
    for start in range(0, len(X), step):
        yield torch.tensor(X[start : start + step].reshape(-1, *shape), device=device)


def module_classes(
    module: nn.Module,
    model: GraphModel,
    X: np.ndarray,
    shape: tuple[int, ...],
    jobs: int | None = None,
) -> np.ndarray:
    """The class that ``module`` itself gives each row; -1 where its logits belie ``model``."""
    scores = module_scores(module, X, shape)
    classes = classes_in(scores, model.squashed)
    if scores.dtype.kind == "f":
        with np.errstate(all="ignore"):
            classes[
                belied(model, enclose_rows(model, X, Arithmetic(model.dtype), jobs), scores)
            ] = -1
    return classes


def _shapes(given: tuple[int, ...]) -> list[tuple[int, ...]]:
    size = math.prod(given)
    sides = {channels: math.isqrt(size // channels) for channels in (1, 3)}
    images = [(channels, n, n) for channels, n in sides.items() if channels * n * n == size]
    # Only flat rows are taken for images: others may hold their channels last.
    return [given, (1, *given), *(images if len(given) == 1 else [(size,)])]
