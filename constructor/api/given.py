"""A user's own network, of whatever make, as pictures and comparisons take it."""

import copy
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from constructor.api.network import Network, load
from constructor.api.patching import open_host
from constructor.data.dataset import Dataset
from constructor.data.table import made_up_names
from constructor.errors import InputError
from constructor.model.encoding import Encoding
from constructor.model.inference import logits
from constructor.model.layers import Model
from constructor.model.schema import Column, Label, Schema
from constructor.proof.verification import Subject, open_any

Classify = Callable[[np.ndarray], np.ndarray]

_BLOCK = 4096  # Rows that a module is run on at a time.


@dataclass(frozen=True, eq=False)
class Given:
    """``classify`` gives the class index of each row, or -1 where the logits are not numbers.

    subject: what the proof takes; None for a module that it cannot read, which is only run.
    network: the same network with its faces, if this package made it.
    """

    schema: Schema
    encoding: Encoding
    dtype: np.dtype
    classify: Classify
    guessed_labels: bool
    subject: Subject | None = None
    network: Network | None = None

    @property
    def model(self) -> Model | None:
        """The layers, if they are a chain of dense ones."""
        return (
            self.subject.model if self.subject and isinstance(self.subject.model, Model) else None
        )

    def check_labels(self, dataset: Dataset) -> None:
        """Refuse rows whose labels cannot be tied to the logits."""
        if self.guessed_labels and (dataset.y < 0).any():
            raise InputError(
                f"The network has no labels, and those of {dataset.source} are not all among 0 to "
                f"{len(self.schema.classes) - 1}. Name its classes in logit order with "
                "--class-names."
            )


def open_given(network: Any, class_names: Sequence[Label] | None = None, X: Any = None) -> Given:
    """A `Network`, an ONNX file or an ``nn.Module``. ``X`` shows an unreadable module's width."""
    torch = sys.modules.get("torch")  # Whoever holds a module has imported torch.
    is_module = torch is not None and isinstance(network, torch.nn.Module)
    if not (is_module or hasattr(network, "to_onnx") or isinstance(network, str | os.PathLike)):
        raise InputError(
            f"A {type(network).__name__} is no network. Give a Network, the path of an ONNX file "
            "or a torch.nn.Module."
        )
    try:
        subject = open_any(network, class_names, X)
    except InputError:
        if not is_module:
            raise
        return _only_run(network, class_names, X)
    if subject.classifier.fault is not None:
        raise InputError(f"The graph gives no class for a row: {subject.classifier.fault}.")
    if subject.classifier.metadata is not None:
        network = load(network)
    model, own = subject.model, network if isinstance(network, Network) else None
    reading = subject.schema, model.encoding, model.dtype
    classify: Classify = partial(answers, model)
    if not isinstance(model, Model):
        classify = subject.run or partial(_graph_answers, open_host(network))
    return Given(*reading, classify, subject.guessed_labels, subject, own)


def answers(model: Model, X: np.ndarray, jobs: int | None = None) -> np.ndarray:
    """The `Classify` of a model."""
    return _winners(logits(model, X, jobs))


def _graph_answers(host: Any, X: np.ndarray) -> np.ndarray:
    return _winners(host.run(X)[1])


def _winners(scores: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(scores).any(axis=1), -1, scores.argmax(axis=1))


def _only_run(module: Any, class_names: Sequence[Label] | None, X: Any) -> Given:
    double = any(weight.element_size() == 8 for weight in module.parameters())
    try:
        module = copy.deepcopy(module).cpu().eval()
        module, dtype = (module.double(), "float64") if double else (module.float(), "float32")
        columns = np.shape(X)[1]
        count = _module_logits(module, np.zeros((2, columns), dtype)).shape[1]
    except Exception as error:  # The module is the user's own code, and may raise anything.
        raise InputError(f"The module must map rows of X to logits, but fails: {error}") from error
    names = range(count) if class_names is None else class_names
    labels = tuple(np.asarray(name).item() for name in names)
    if not len(labels) == len(set(labels)) == count:
        raise InputError(f"--class-names must give {count} different labels.")
    schema = Schema(tuple(map(Column, made_up_names(columns))), labels)
    classify = partial(_module_answers, module)
    return Given(schema, Encoding.plain(columns), np.dtype(dtype), classify, class_names is None)


def _module_answers(module: Any, X: np.ndarray) -> np.ndarray:
    return _winners(_module_logits(module, X))


def _module_logits(module: Any, X: np.ndarray) -> np.ndarray:
    """A lone output means the second class above 0 or, after a final sigmoid, above 1/2."""
    import torch

    with torch.no_grad():
        scores = torch.cat([module(block) for block in torch.tensor(X).split(_BLOCK)]).numpy()
    if (scores := scores.reshape(len(X), -1)).shape[1] > 1:
        return scores
    level = 0.5 * isinstance([*module.modules()][-1], torch.nn.Sigmoid)
    return np.hstack([np.full_like(scores, level), scores])
