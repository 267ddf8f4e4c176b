"""A torch module, as the host of a patch."""

import copy
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from constructor.construction.patch.host import (
    MOST_TAPS,
    WIDEST_TAP,
    Attached,
    Host,
    are_probabilities,
    two_columns,
)
from constructor.errors import InputError
from constructor.export.onnx_patch import one_logit
from constructor.export.torch_module import to_torch
from constructor.model.encoding import Encoding
from constructor.model.layers import Model
from constructor.model.patch import Patch
from constructor.model.schema import Label
from constructor.model.torch_patch import (
    ENDINGS,
    INPUT,
    PATCHED,
    Branch,
    Ending,
    Patched,
    watching,
)
from constructor.proof.certificate import Certificate
from constructor.proof.graphs import modules
from constructor.proof.graphs.head import HeadClaim
from constructor.proof.graphs.runtime import classes_in
from constructor.proof.readers.torch_reader import from_torch
from constructor.proof.verification import foreign_schema


class InModule(Host):
    """The patch is a branch beside a copy of the module."""

    def __init__(
        self,
        module: nn.Module,
        shape: tuple[int, ...],
        class_names: Sequence[Label] | None,
        jobs: int | None,
    ) -> None:
        if isinstance(module, torch.jit.ScriptModule):
            raise InputError("Cannot patch TorchScript. Give the module that it was made from.")
        module = copy.deepcopy(module).eval()
        self.jobs, self.dtype = jobs, modules.number_type(module)
        self.shape = modules.input_shape(module, shape)
        self.encoding = Encoding.plain(math.prod(self.shape))
        original = module.original if isinstance(module, Patched) else module
        probe = np.random.default_rng(0).random((5, *self.shape)).astype(self.dtype)
        self.probe = next(modules.blocks(original, probe.reshape(5, -1), self.shape))
        widths, head, self.ending = _survey(original, self.probe)
        if isinstance(getattr(module, "certificate", None), Certificate | HeadClaim):
            options: Any = module.options
            self.earlier, self.obeyed = (
                tuple(options["patches"]),
                getattr(module.certificate, "rules", None),
            )
        self.module = module = module if isinstance(module, Patched) else Patched(module, head, [])
        useful = [
            n for n, width in widths.items() if len(self.encoding.codes) != width <= WIDEST_TAP
        ]
        self.names = [INPUT, *useful[-MOST_TAPS:]]
        with torch.no_grad():
            self.width = module.tapped(self.probe, ())[1][PATCHED][0].numel()
        self.schema, self.guessed_labels = foreign_schema(
            self.encoding, max(2, self.width), None, class_names
        )

    def run(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits, *features = self._values(X, [PATCHED, *self.names[: self.tolerance is not None]])
        return features[0] if features else X, two_columns(logits)

    def taps(self, X: np.ndarray) -> list[np.ndarray]:
        return self._values(X, self.names)

    def keep_to_head(self) -> None:
        self.tolerance, self.names = 0.0, [self.module.tap]
        if any(branch.taps != tuple(self.names) for branch in self.module.branches):
            raise InputError("The module's earlier patch reads more than the features of its head.")
        self.premises = ("The head is the last Linear layer. What follows it was only run.",)

    def attach(self, patch: Patch) -> Attached:
        new = (
            [Branch(patch, self.names, self.width == 1).to(self.probe.device)]
            if patch.nodes
            else []
        )
        module = Patched(self.module.original, self.module.head, [*self.module.branches, *new])
        module.ending = self.ending
        if self.tolerance is None:
            model = modules.read_module(module, self.shape, self.dtype)
        else:
            model = modules.read_head(module, self.shape, self.tolerance)
        return Attached(module, model, patch.nodes, patch.parameters)

    def dense(self) -> Model:
        return from_torch(self.module if self.module.branches else self.module.original, self.shape)

    def saved(self, model: Model) -> tuple[Any, Model]:
        if self.width == 1:
            model = replace(model, layers=(*model.layers[:-1], one_logit(model)))
        with torch.no_grad():
            flat = modules.scores_of(self.module(self.probe)).ndim == 1
        ending = Ending(self.ending, flat)
        module = nn.Sequential(nn.Flatten(), *to_torch(model), ending).to(self.probe.device).eval()
        return module, from_torch(module, self.shape)

    def classes(self, attached: Attached, X: np.ndarray) -> np.ndarray | None:
        if self.tolerance is not None:
            return modules.head_classes(attached.network, X, self.shape)
        return modules.module_classes(attached.network, attached.model, X, self.shape, self.jobs)

    def answers(self, X: np.ndarray, logits: np.ndarray) -> np.ndarray:
        if not len(X):
            return np.empty(0, np.intp)
        # The probe may have missed a step after the logits, such as a clamp.
        scores = modules.module_scores(self.module, X, self.shape)
        return classes_in(scores, self.ending not in ("logits", "argmax"))

    def _values(self, X: np.ndarray, names: list[str]) -> list[np.ndarray]:
        return modules.tap_values(self.module, X, self.shape, names)


def _survey(module: nn.Module, probe: torch.Tensor) -> tuple[dict[str, int], str | None, str]:
    """The width of each Linear layer's input, the layer that gives the logits, and the ending."""
    calls: list[tuple[str, torch.Size, torch.Tensor]] = []
    layers = [name for name, part in module.named_modules() if isinstance(part, nn.Linear)]

    def watch(name: str, given: torch.Tensor, result: torch.Tensor) -> None:
        calls.append((name, given.shape, result.clone()))

    with torch.no_grad(), watching(module, layers, watch):
        output = module(probe.clone())
    scores, counts = modules.scores_of(output), Counter(name for name, _, _ in calls)
    plain = [c for c in calls if counts[c[0]] == 1 and c[1][:-1] == (len(probe),)]
    widths = {name: shape[1] for name, shape, _ in plain}
    for name, _, logits in plain[-1:]:
        for ending, apply in ENDINGS.items():
            expected = apply(logits).flatten()
            alike = expected.shape == scores.flatten().shape and expected.dtype == scores.dtype
            if alike and torch.allclose(expected, scores.flatten(), rtol=1e-5, atol=1e-7):
                return widths, name, ending
    several = scores is output and scores.is_floating_point() and scores[0].numel() > 1
    if not several or are_probabilities(scores.cpu().numpy()):
        raise InputError(
            "Cannot patch this module: its output is not one tensor of logits, nor does it come "
            "from a last Linear layer."
        )
    return widths, None, "logits"
