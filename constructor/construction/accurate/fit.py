"""The readout: one convex problem in the weights that score the classes.

It minimises ``penalty * |W|^2`` plus the sum, over rows and wrong classes, of the squared amount
by which the right score fails to lead by 1 (the loss of Weston and Watkins).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from constructor.construction.accurate import constants as c
from constructor.construction.accurate.features import Map


@dataclass(frozen=True, eq=False)
class FeatureBlocks:
    """Blocks of float32 features, and the classes of all their rows in the same order."""

    blocks: Sequence[np.ndarray]
    y: np.ndarray

    def scores(self, weights: np.ndarray, each: Map) -> np.ndarray:
        """The scores, of shape (rows, classes)."""
        return np.concatenate(list(each(lambda block: block @ weights, self.blocks)))


def fit_readout(rows: FeatureBlocks, start: np.ndarray, penalty: float, each: Map) -> np.ndarray:
    """Weights of shape (features, classes) near the minimum, from the weights ``start``.

    Each round solves for the rows whose lead is near or under 1, then goes as far towards that
    solution as is best for all rows, so the objective never rises.
    """
    weights = start
    shortfall = _behind(rows.scores(weights, each), rows.y, own=-np.inf) + 1
    for _ in range(c.WORKING_SETS):
        near = shortfall.max(axis=1) > -c.NEAR
        if not 0 < near.mean() < 0.4:  # Copying so many rows would cost more than it saves.
            near[:] = True
        working = (
            rows if near.all() else FeatureBlocks(_chosen(rows.blocks, near, each), rows.y[near])
        )
        step = _descend(working, weights, shortfall[near], penalty, each) - weights
        change = _behind(rows.scores(step, each), rows.y, own=0)
        losses = np.square(np.maximum(shortfall + change, 0)).sum(axis=1)
        length = _best_length(shortfall, change, weights, step, penalty)
        weights = weights + length * step
        shortfall += length * change
        if losses[~near].sum() <= c.OUTSIDE * (losses.sum() + penalty * np.vdot(weights, weights)):
            break
    return weights


def gram_matrix(
    blocks: Sequence[np.ndarray], chosen: np.ndarray, most: int, each: Map
) -> np.ndarray:
    """The mean of f f^T over the rows that ``chosen`` marks, from about ``most`` of them."""
    taken = chosen & (np.cumsum(chosen) % max(1, round(chosen.sum() / most)) == 0)
    sample = np.concatenate(_chosen(blocks, taken, each))
    return np.asarray(sample.T @ sample) / max(len(sample), 1)


def _descend(
    rows: FeatureBlocks, weights: np.ndarray, shortfall: np.ndarray, penalty: float, each: Map
) -> np.ndarray:
    """Conjugate gradients (Polak-Ribiere), preconditioned by one Hessian for all classes."""
    inside = shortfall > 0
    hessian = gram_matrix(rows.blocks, inside.sum(axis=1) > 0, 2 * len(weights), each)
    hessian *= 2 * inside.sum() / weights.shape[1]
    # The second term keeps the matrix positive definite whatever float32 has done to it.
    hessian[np.diag_indices_from(hessian)] += penalty + 1e-6 * np.trace(hessian)
    factor = cho_factor(hessian.T, overwrite_a=True, check_finite=False)

    direction, last, last_size = np.zeros_like(weights), np.zeros_like(weights), 1.0
    for _ in range(c.STEPS):
        gradient = _loss_gradient(rows, shortfall, each) + penalty * weights
        descent = cho_solve(factor, gradient, check_finite=False)
        size = float(np.vdot(gradient, descent))
        if not size > 1e-20:
            break
        direction = (
            max(0.0, size - float(np.vdot(gradient, last))) / last_size * direction - descent
        )
        last, last_size = descent, size
        change = _behind(rows.scores(direction, each), rows.y, own=0)
        length = _best_length(shortfall, change, weights, direction, penalty)
        weights = weights + length * direction
        shortfall = shortfall + length * change
    return weights


def _loss_gradient(rows: FeatureBlocks, shortfall: np.ndarray, each: Map) -> np.ndarray:
    pull = np.maximum(shortfall, 0)
    pull[np.arange(len(pull)), rows.y] = -pull.sum(axis=1)

    return np.transpose(sum(each(lambda pair: pair[1].T @ pair[0], _paired(rows.blocks, pull))))


def _best_length(
    shortfall: np.ndarray, change: np.ndarray, weights: np.ndarray, step: np.ndarray, penalty: float
) -> float:
    """The multiple of ``step`` that is best, by Newton's method on a piecewise quadratic."""
    slope, curvature = (penalty * float(np.vdot(step, other)) for other in (weights, step))
    length = 0.0
    for _ in range(12 if curvature > 0 else 0):
        moved = shortfall + length * change
        felt = change * (moved > 0)
        derivative = float(np.vdot(np.maximum(moved, 0), change)) + slope + length * curvature
        correction = derivative / (float(np.vdot(felt, felt)) + curvature)
        length -= correction
        if abs(correction) <= 0.02 * abs(length):
            break
    return length


def _paired(
    blocks: Sequence[np.ndarray], values: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each block with its share of ``values``, which has an entry for each row."""
    ends = np.cumsum([len(block) for block in blocks])
    return zip(blocks, np.split(values, ends[:-1]), strict=True)


def _chosen(blocks: Sequence[np.ndarray], mask: np.ndarray, each: Map) -> list[np.ndarray]:
    return list(each(lambda pair: pair[0][pair[1]], _paired(blocks, mask)))


def _behind(scores: np.ndarray, y: np.ndarray, own: float) -> np.ndarray:
    """Each score less the row's own, with ``own`` in the place of that one."""
    rows = np.arange(len(y))
    behind = scores - scores[rows, y][:, None]
    behind[rows, y] = own
    return behind
