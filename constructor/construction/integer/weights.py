"""Rounding weights to 8 bits so that their sums on given rows change little."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from constructor.construction.integer import constants as c
from constructor.model.integer import LARGEST_WEIGHT
from constructor.model.layers import Dense


def eight_bits(normals: np.ndarray, largest: np.ndarray | int = LARGEST_WEIGHT) -> np.ndarray:
    """The factor that gives each of the ``normals`` the ``largest`` weight, as a column."""
    size = np.abs(normals).max(axis=-1, keepdims=True)
    return np.reshape(largest, (-1, 1)) / np.where(size > 0, size, 1)


class Rounder:
    """Fits and rounds the weights of a layer that gets these ``inputs``, one row each."""

    def __init__(self, inputs: np.ndarray, ridge: float) -> None:
        self.mean = inputs.mean(axis=0)
        self.centred = inputs - self.mean
        covariance = self.centred.T @ self.centred
        covariance[np.diag_indices_from(covariance)] += ridge * (covariance.diagonal().mean() + 1)
        # Factoring in reverse order gives the inverse of the inverse's upper Cholesky factor.
        upper = cholesky(covariance[::-1, ::-1], lower=True)[::-1, ::-1]
        self.factor = solve_triangular(upper, np.eye(len(upper)))

    def refitted(self, layer: Dense, meant: np.ndarray) -> Dense:
        """Weights for the inputs that give the sums that ``layer`` gives for ``meant``."""
        mean, centred = meant.mean(axis=0), meant - meant.mean(axis=0)
        sizes = np.linalg.norm(centred, axis=0) / (np.linalg.norm(self.centred, axis=0) + 1)
        weight = layer.weight * sizes
        pull = (layer.weight @ centred.T - weight @ self.centred.T) @ self.centred
        weight += pull @ self.factor.T @ self.factor
        return Dense(weight, layer.bias + layer.weight @ mean - weight @ self.mean)

    def rounded(self, layer: Dense, factor: np.ndarray | None = None) -> Dense:
        """``layer`` times ``factor``, in whole numbers.

        Each weight's error is made up for by those still to be rounded, as far as the inputs
        vary together. This is Babai's nearest-plane algorithm.
        """
        factor = eight_bits(layer.weight, c.STARTING_WEIGHT)[:, 0] if factor is None else factor
        meant = factor[:, None] * layer.weight
        weight, errors = np.empty_like(meant.T), np.empty_like(meant.T)
        for k, column in enumerate(self.factor.T):
            wanted = meant[:, k] - column[:k] @ errors[:k]
            weight[k] = np.clip(np.rint(wanted), -LARGEST_WEIGHT, LARGEST_WEIGHT)
            errors[k] = (wanted - weight[k]) / column[k]
        return Dense(weight.T, np.rint(factor * layer.bias + (meant - weight.T) @ self.mean))
