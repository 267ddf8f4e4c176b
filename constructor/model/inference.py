"""Running a network with NumPy, in its own type. This is one of the runtimes, not a proof."""

import numpy as np

from constructor.errors import InputError
from constructor.model.activations import activate
from constructor.model.blocks import compress, map_blocks
from constructor.model.integer import IntegerModel, integer_logits
from constructor.model.layers import Model


def logits(model: Model, X: np.ndarray, jobs: int | None = None) -> np.ndarray:
    """The logits of the rows ``X``, of shape (N, classes)."""
    X = check_rows(model, X)
    if isinstance(model, IntegerModel):
        return integer_logits(model, X, jobs)
    if not len(X):
        return np.empty((0, model.n_classes), model.dtype)
    weights = [compress(layer.weight) for layer in model.layers]

    def run(block: slice) -> np.ndarray:
        values = model.points(X[block]).T
        for layer, weight in zip(model.layers, weights, strict=True):
            values = activate(layer.activation, weight @ values + layer.bias[:, None])
        return values.T

    # A user's own function need not be safe to call from two threads.
    jobs = 1 if model.python_only else jobs
    return np.ascontiguousarray(map_blocks(run, weights, len(X), "Running the network", jobs))


def valid(model: Model, X: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """The graph's output ``valid``, for rows with these logits."""
    known = model.encoding.valid(X)
    return known if model.domain is None else known & model.domain.answers(X, logits)


def leads(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """By how much each row's own logit exceeds the best of the others."""
    others, rows = logits.astype(float), np.arange(len(y))
    others[rows, y] = -np.inf
    return np.asarray(logits[rows, y] - others.max(axis=1))


def check_rows(model: Model, X: np.ndarray) -> np.ndarray:
    """The rows, rounded to the model's type."""
    with np.errstate(over="ignore"):
        X = np.ascontiguousarray(X, dtype=model.dtype)
    if X.ndim != 2 or X.shape[1] != model.columns:
        raise InputError(f"The network takes rows of {model.columns} columns, not {X.shape}.")
    return X
