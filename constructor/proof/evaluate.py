"""Running a network with NumPy, in its own type. This is one of the runtimes, not a proof."""

import numpy as np

from constructor.network.layers import Model
from constructor.proof.activations import activate
from constructor.proof.blocks import compress, map_blocks
from constructor.proof.premises import check_rows


def logits(model: Model, X: np.ndarray, jobs: int | None = None) -> np.ndarray:
    """The logits of the rows ``X``, of shape (N, classes)."""
    X = check_rows(model, X)
    if not len(X):
        return np.empty((0, model.n_classes), model.dtype)
    weights = [compress(layer.weight) for layer in model.layers]

    def run(block: slice) -> np.ndarray:
        features = model.encoding.apply(X[block])
        values = (features if model.scaling is None else model.scaling.apply(features)).T
        for layer, weight in zip(model.layers, weights, strict=True):
            values = activate(layer.activation, weight @ values + layer.bias[:, None])
        return values.T

    # A user's own function need not be safe to call from two threads.
    jobs = 1 if model.python_only else jobs
    return np.ascontiguousarray(map_blocks(run, weights, len(X), "Running the network", jobs))
