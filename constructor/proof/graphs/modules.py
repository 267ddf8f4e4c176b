"""A torch module to the graph that it computes, through torch's own exporter."""

import copy
import io
import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from onnx import ModelProto
from torch import nn

from constructor.errors import InputError
from constructor.proof.bounds.intervals import Arithmetic
from constructor.proof.graphs.reader import GraphModel, read_graph
from constructor.proof.readers.torch_trace import _refuse_hidden_behaviour

_BLOCK_VALUES = 2**18  # Of the input. A convolution makes some tens of times as many.
_COMPARED = 8  # A trace that is wrong is wrong for nearly every row.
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
    cause = str(first).strip().partition("\n")[0] if first else "it gives no logits for each row"
    raise InputError(
        f"The module does not take rows of the shape {given}: {cause}. Give the rows in the shape "
        "of its input."
    ) from first


def read_module(module: nn.Module, shape: tuple[int, ...], dtype: np.dtype) -> GraphModel:
    """What ``module`` computes for rows of ``shape`` and ``dtype``."""
    _refuse_hidden_behaviour(module)
    for part in module.modules():
        if part.training and isinstance(part, nn.modules.batchnorm._BatchNorm):
            raise InputError("Cannot verify a module in training mode. Call its eval() first.")
    content = io.BytesIO()
    example = torch.from_numpy(np.zeros((2, *shape), dtype))
    try:
        with warnings.catch_warnings(), torch.random.fork_rng([]):
            warnings.simplefilter("ignore")
            # A trace holds only the branch that these rows took.
            warnings.simplefilter("error", torch.jit.TracerWarning)
            torch.onnx.export(
                _Scores(copy.deepcopy(module).cpu()),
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
        cause = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise InputError(f"Cannot verify a module that torch cannot trace: {cause}.") from error
    model = read_graph(ModelProto.FromString(content.getvalue()))
    for operator in sorted(model.operators & _NOT_KEPT[dtype.name]):
        raise InputError(
            f"Cannot verify this {dtype} module: its {operator} is not traced exactly."
        )
    return model


def blocks(module: nn.Module, X: np.ndarray, shape: tuple[int, ...]) -> Iterator[torch.Tensor]:
    """The rows ``X`` as ``module`` takes them, some at a time."""
    device = next(iter((*module.parameters(), *module.buffers()))).device
    step = max(4, _BLOCK_VALUES // X.shape[1])
    for start in range(0, len(X), step):
        yield torch.tensor(X[start : start + step].reshape(-1, *shape), device=device)


def module_classes(
    module: nn.Module, model: GraphModel, X: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """The class index that ``module`` itself gives each row of that ``shape``.

    ``model`` is its trace, or its head's. A row gets -1 where its logits belie the trace.
    """
    with torch.no_grad():
        outputs = [scores_of(module(rows)).cpu() for rows in blocks(module, X, shape)]
    scores = torch.cat(outputs).reshape(len(X), -1).numpy()
    if scores.dtype.kind == "i":
        return scores[:, 0]
    if scores.shape[1] == 1:
        scores = np.hstack([np.full_like(scores, 0.5 if model.squashed else 0), scores])
    classes = np.asarray(scores.argmax(axis=1))
    if not model.squashed and not model.tolerance:
        with np.errstate(all="ignore"):
            ends = model.enclose(X[:_COMPARED], Arithmetic(model.dtype))
        outside = (scores[:_COMPARED] < ends.low) | (scores[:_COMPARED] > ends.high)
        classes[np.flatnonzero(outside.any(axis=1))] = -1
    return classes


def _shapes(given: tuple[int, ...]) -> list[tuple[int, ...]]:
    size = math.prod(given)
    sides = {channels: math.isqrt(size // channels) for channels in (1, 3)}
    images = [(channels, n, n) for channels, n in sides.items() if channels * n * n == size]
    # Only flat rows are taken for images: others may hold their channels last.
    return [given, (1, *given), *(images if len(given) == 1 else [(size,)])]
