"""What the construction of a patch needs of the network that it is added to."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from constructor.errors import InputError
from constructor.model.encoding import Encoding
from constructor.model.inference import leads
from constructor.model.layers import Model
from constructor.model.patch import Patch
from constructor.model.schema import Schema
from constructor.proof.bounds.intervals import Arithmetic
from constructor.proof.graphs.prove import enclose_rows
from constructor.proof.graphs.runtime import classes_in
from constructor.proof.rules.coverage import Coverage
from constructor.proof.rules.prove import Obedience

_CLOSE = 1e-5
MOST_TAPS, WIDEST_TAP = 3, 4096
"""A readout reads the inputs of so many of the last dense layers, if they are no wider."""


@dataclass(frozen=True, eq=False)
class Attached:
    """A patched network as the user gets it, and the ``model`` that the proof reads from that."""

    network: Any
    model: Any
    nodes: int
    parameters: int


class Host(ABC):
    """A network to patch.

    tolerance: None while the whole network is proved. Else only its head is, for all features
        within this of the computed ones.
    earlier: the records of the patches that it has already.
    premises: what its proof rests on, beyond what the certificate says.
    rules, obeyed: the rules that it must obey, and those that it states it does.
    """

    schema: Schema
    encoding: Encoding
    dtype: np.dtype
    jobs: int | None
    earlier: tuple[dict[str, Any], ...] = ()
    guessed_labels = False
    tolerance: float | None = None
    takes_gates = has_head = True
    most_nodes = 100_000
    least_radius = 0.0
    premises: tuple[str, ...] = ()
    rules: Obedience | None = None
    obeyed: Coverage | None = None

    @abstractmethod
    def run(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first tap and the logits of the rows. One logit z counts as (0, z)."""

    @abstractmethod
    def attach(self, patch: Patch) -> Attached:
        """The network with ``patch``. Raises `InputError` if the proof cannot read it."""

    @abstractmethod
    def dense(self) -> Model:
        """The network as a chain of dense layers. Raises `InputError` if it is none."""

    @abstractmethod
    def saved(self, model: Model) -> tuple[Any, Model]:
        """The network with the layers of ``model``, and what the proof reads from that."""

    def taps(self, X: np.ndarray) -> list[np.ndarray]:
        """All taps of the rows."""
        return [self.run(X)[0]]

    def answers(self, X: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """The classes that the network gives rows with these ``logits``."""
        return np.asarray(logits.argmax(axis=1))

    def keep_to_head(self) -> None:
        """From now on, read only the features that enter the head, and prove only the head."""
        raise InputError("Our own networks, and those with --rules, are proved whole.")

    def classes(self, attached: Attached, X: np.ndarray) -> np.ndarray | None:
        """The classes that the patched network gives when run, where its proof needs that check."""
        return None

    def enclose(self, attached: Attached, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ends of the logits, of shape (N, classes), for rows as the proof takes them."""
        with np.errstate(all="ignore"):
            ends = enclose_rows(attached.model, rows, Arithmetic(self.dtype), self.jobs)
        return ends.low, ends.high


def settled(
    X: np.ndarray, logits: np.ndarray, run: Callable[[np.ndarray], np.ndarray], squashed: bool
) -> np.ndarray:
    """The class of the largest logit; or, where an ending could tie them, that of the output."""
    classes = logits.argmax(axis=1)
    # A Sigmoid on each logit ties those that are far from 0, however far apart.
    close = leads(np.tanh(logits / 2) if squashed else logits, classes) < _CLOSE
    if close.any():
        classes[close] = classes_in(run(X[close]), squashed)
    return np.asarray(classes)


def are_probabilities(scores: np.ndarray) -> bool:
    """Whether all rows add up to 1, or are the logarithms of such rows."""
    rows = scores.reshape(len(scores), -1).astype(float)
    forms = (rows, np.exp(rows.clip(None, 1))) if rows.shape[1] > 1 else ()
    return any((x >= 0).all() and (np.abs(x.sum(axis=1) - 1) < 1e-4).all() for x in forms)


def two_columns(logits: np.ndarray) -> np.ndarray:
    """Logits of the shape (N, classes), with one logit z as (0, z)."""
    logits = logits.reshape(len(logits), -1)
    return logits if logits.shape[1] > 1 else np.pad(logits, ((0, 0), (1, 0)))
