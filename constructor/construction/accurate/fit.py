"""The readout: one convex problem in the weights that score the classes.

It minimises ``penalty * |W|^2`` plus the sum, over rows and wrong classes, of the squared amount
by which the right score fails to lead by 1 (the loss of Weston and Watkins). Past an amount of 1,
where the row is wrong and will be corrected anyway, the loss grows only linearly, as Huber's does.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from constructor.construction.accurate import constants as c


def fit_readout(
    features: np.ndarray, y: np.ndarray, start: np.ndarray, penalty: float, rounds: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Weights of shape (features, classes) nearer the minimum than ``start``, and the shortfall.

    That is 1 less each row's lead over each class, and -inf for its own. Each round solves for the
    rows whose lead is near or under 1, then goes as far that way as is best for all rows.
    """
    weights = start
    shortfall = _behind(features @ weights, y, own=-np.inf) + 1
    for _ in range(rounds):
        near = np.flatnonzero(shortfall.max(axis=1) > -c.NEAR)
        step = _descend(features[near], y[near], weights, shortfall[near], penalty) - weights
        change = _behind(features @ step, y, own=0)
        length = _best_length(shortfall, change, weights, step, penalty)
        weights = weights + length * step
        shortfall += length * change
    return weights, shortfall


def loss_slopes(shortfall: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Half the derivative of the loss by each score."""
    slopes = np.clip(shortfall, 0, 1)
    slopes[np.arange(len(y)), y] = -slopes.sum(axis=1)
    return slopes


def shared_hessian(features: np.ndarray, shortfall: np.ndarray, penalty: float) -> np.ndarray:
    """Half the objective's Hessian for one class, as a mean over the classes, from a sample."""
    short = shortfall > 0
    rows = np.flatnonzero(short.any(axis=1))
    sample = features[rows[:: 1 + len(rows) // (4 * features.shape[1] + 500)]]
    hessian = sample.T @ sample * float(2 * short.sum() / short.shape[1] / max(len(sample), 1))
    return with_ridge(hessian, penalty)


def with_ridge(gram: np.ndarray, ridge: float) -> np.ndarray:
    """``gram`` with ``ridge`` on its diagonal, and positive definite in spite of float32."""
    gram[np.diag_indices_from(gram)] += ridge + (1e-5 + 1e-7 * len(gram)) * gram.diagonal()
    return gram


def _descend(
    features: np.ndarray, y: np.ndarray, weights: np.ndarray, shortfall: np.ndarray, penalty: float
) -> np.ndarray:
    """Conjugate gradients (Polak-Ribiere), preconditioned by one Hessian for all classes."""
    factor = cho_factor(shared_hessian(features, shortfall, penalty), check_finite=False)
    direction, last, last_size = np.zeros_like(weights), np.zeros_like(weights), 1.0
    for _ in range(c.STEPS):
        gradient = (loss_slopes(shortfall, y).T @ features).T + penalty * weights
        descent = cho_solve(factor, gradient, check_finite=False)
        size = float(np.vdot(gradient, descent))
        if not size > 1e-20:
            break
        direction = (
            max(0.0, size - float(np.vdot(gradient, last))) / last_size * direction - descent
        )
        last, last_size = descent, size
        change = _behind(features @ direction, y, own=0)
        length = _best_length(shortfall, change, weights, direction, penalty)
        weights = weights + length * direction
        shortfall = shortfall + length * change
    return weights


def _best_length(
    shortfall: np.ndarray, change: np.ndarray, weights: np.ndarray, step: np.ndarray, penalty: float
) -> float:
    """The multiple of ``step`` that is best, by Newton's method within a shrinking bracket."""
    slope, curvature = (penalty * float(np.vdot(step, other)) for other in (weights, step))
    length, low, high = 0.0, -np.inf, np.inf
    for _ in range(12 if curvature > 0 else 0):
        moved = np.clip(shortfall + length * change, 0, 1)
        felt = change * (moved > 0)
        derivative = float(np.vdot(moved, change)) + slope + length * curvature
        low, high = (low, length) if derivative > 0 else (length, high)
        correction = derivative / (float(np.vdot(felt, felt)) + curvature)
        if abs(correction) <= 0.05 * abs(length):
            return length - correction
        length = length - correction if low <= length - correction <= high else (low + high) / 2
    return length


def _behind(scores: np.ndarray, y: np.ndarray, own: float) -> np.ndarray:
    """Each score less the row's own, with ``own`` in the place of that one."""
    rows = np.arange(len(y))
    behind = scores - scores[rows, y][:, None]
    behind[rows, y] = own
    return behind
