"""Checks that a trace speaks for its module, since the exporter passes over some things."""

import copy
import pickle
import random
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from constructor.errors import InputError
from constructor.proof.graphs.enclosures import Range
from constructor.proof.graphs.reader import GraphModel

_ENDING = 1e-5  # What a Softmax or a Sigmoid may err by, and more.


class _Watch(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.faults: list[str] = []
        self.viewed: dict[int, torch.Tensor] = {}  # Held, so that no address is used again.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if args and isinstance(args[0], torch.Tensor):
            address = args[0].untyped_storage().data_ptr()
            if func.is_view:
                self.viewed[address] = args[0]
            elif func._schema.is_mutable and address in self.viewed:
                self.faults.append("it changes a tensor in place that has a view")
        if "avg_pool" in func.__name__ and len(args) > 6 and args[6] is not None:
            self.faults.append("a pool has a divisor of its own")
        return func(*args, **(kwargs or {}))


class _Training:
    """In the place of a module's ``training``, to show that its steps depend on it."""

    def __bool__(self) -> bool:
        raise TypeError("The module asked whether it is in training mode.")


def refuse_untraceable(module: nn.Module, example: torch.Tensor) -> None:
    """Run ``module`` once, and refuse it if it does what a trace would not show."""

    def states() -> tuple[Any, ...]:
        return (
            random.getstate(),
            pickle.dumps(np.random.get_state()),
            torch.get_rng_state().tolist(),
        )

    before = states()
    with torch.no_grad(), _Watch() as watch:
        module(example.clone())
    if any(part.training for part in module.modules()):
        trial = copy.deepcopy(module)
        for part in trial.modules():
            part.training = part.training and _Training()  # type: ignore[assignment]
        try:
            with torch.no_grad():
                trial(example.clone())
        except Exception:  # It ran before. torch's functions refuse a flag that is no bool.
            watch.faults.append("it has steps for training mode. Call its eval() first")
    if states() != before:
        watch.faults.append("it draws random numbers. Call its eval() first")
    for fault in watch.faults:
        raise InputError(f"Cannot verify this module: {fault}.")


def belied(model: GraphModel, logits: Range, scores: np.ndarray) -> np.ndarray:
    """For each row, whether no logits within the bounds could give the module's ``scores``."""
    low, high, scores = logits.low, logits.high, scores.astype(np.float64)
    if scores.shape[1] == 1:
        low, high = low[:, 1:], high[:, 1:]
    if model.saturating or (model.squashed and scores.shape[1] == 1):
        if model.saturating and np.allclose(scores.sum(axis=1), 1) | (scores < 0).any():
            return np.zeros(len(scores), bool)  # A Softmax follows the Sigmoid.
        low, high = (0.5 + np.tanh(end / 2) / 2 + _ENDING * s for end, s in ((low, -1), (high, 1)))
    elif model.squashed:
        if (scores >= 0).all():
            scores = np.log(np.where(scores > 1e-30, scores, np.nan))
        top = np.arange(len(scores)), np.nan_to_num(scores, nan=-np.inf).argmax(axis=1)
        scores = scores - scores[top][:, None]
        slack = _ENDING * (1 + np.abs(scores))
        low, high = low - high[top][:, None] - slack, high - low[top][:, None] + slack
    return np.asarray(((scores < low) | (scores > high)).any(axis=1))
