"""Upper bounds on how much a layer's weights can lengthen a vector."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from constructor.proof.bounds.neighbourhood import TINY, Setting

_LARGEST_GRAM = 1024
_WORTH_AN_OUTLINE = 256  # Nodes, and features.
_LOST = 2.0**-28  # Over what float64 loses in a product of 2^21 terms, as a share of the two norms.


@dataclass(frozen=True, eq=False)
class Norms:
    """What linear bounds need of the weights.

    spectral: for each layer, how much it can lengthen a step. The first takes a step of norm 1.
    squares: the squared weights of each layer after the first.
    gram: the inner products of the first layer's directions, where they save work.
    """

    setting: Setting
    spectral: list[float]
    squares: list[Any]
    gram: np.ndarray | None

    @cached_property
    def outline(self) -> "Outline | None":
        """That of the first layer, which a few rows have no use for."""
        return Outline.of(self.setting) if self.gram is None else None


def measure_norms(setting: Setting) -> Norms:
    """Work out `Norms` once for all rows."""
    directions, model = setting.directions, setting.model
    later = [layer.weight.astype(np.float64) for layer in model.layers[1:-1]]
    first = spectral_bound(directions) * setting.unit + 2 * directions.size * TINY
    longest = 1.0 if setting.euclidean else np.sqrt(np.count_nonzero(setting.stretch))
    narrow = 2 * len(directions) < directions.shape[1] and not model.encoding.optional.any()
    gram = directions @ directions.T if setting.euclidean and narrow else None
    squares = [layer.absolute**2 for layer in setting.layers[1:]]
    return Norms(setting, [first * longest, *map(spectral_bound, later), np.inf], squares, gram)


@dataclass(frozen=True, eq=False)
class Outline:
    """Layer 1's directions D as A Q' + E, with few columns in A, for a quick bound on |D' w|.

    As E Q is almost 0, the two parts of D' w are almost at right angles. Any Q would be sound.

    thin: A. gain, rest: bounds on the spectral norms of Q and of E.
    slip: covers rounding, and what the angle lacks. With a = |A' w|, the parts' inner product is at
        most a |E Q| |w|, which adds at most |E Q| |w| / gain to a length of ``gain * a`` or more.
    """

    thin: np.ndarray
    gain: float
    rest: float
    slip: float

    @classmethod
    def of(cls, setting: Setting) -> "Outline | None":
        """The outline, where the norm is Euclidean and the layer is large enough to repay it."""
        whole = setting.directions
        if not setting.euclidean or min(whole.shape) < _WORTH_AN_OUTLINE:
            return None
        start = np.random.default_rng(0).standard_normal((len(whole), min(whole.shape) // 6))
        basis = np.linalg.qr(whole.T @ (whole @ (whole.T @ start)))[0]
        return cls.along(whole, basis)

    @classmethod
    def along(cls, whole: np.ndarray, basis: np.ndarray) -> "Outline":
        """The outline of D, ``whole``, with ``basis`` as Q."""
        thin, size = whole @ basis, _frobenius(basis)
        rest = whole - thin @ basis.T
        skew = _frobenius(basis.T @ basis - np.eye(basis.shape[1])) + _LOST * size * size
        gain = float(np.sqrt(1 + skew))
        # Of working out E, and of a product with A.
        rounding = _LOST * (_frobenius(whole) + _frobenius(thin) * size)
        cross = _frobenius(rest @ basis) + _LOST * _frobenius(rest) * size
        return cls(thin, gain, spectral_bound(rest), rounding + cross / gain)

    def squares(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each column w of ``weights``, a low guess at |D' w|^2, and a bound on it.

        The bound leaves out the rounding of the norms.
        """
        main, whole = lengths(self.thin.T @ weights), lengths(weights)
        bound = np.hypot(self.gain * main, self.rest * whole) + self.slip * whole
        return np.square(main), np.square(bound)


def lengths(columns: np.ndarray) -> np.ndarray:
    """The Euclidean length of each column. Allows for the underflow of its squares."""
    return np.asarray(np.sqrt(np.einsum("ij,ij->j", columns, columns) + 2 * len(columns) * TINY))


def spectral_bound(matrix: np.ndarray) -> float:
    """An upper bound on the largest singular value, which needs no eigensolver.

    It is at most the Frobenius norm, and its square is the largest of the Gram matrix. Each of
    the four products loses under 2^-21 of it, as the matrix has norm 1 and at most 1024 rows.
    """
    matrix = matrix if len(matrix) <= matrix.shape[1] else matrix.T
    bound = 1.0
    for squarings in range(5 if len(matrix) <= _LARGEST_GRAM else 1):
        if squarings:
            matrix = matrix @ matrix.T
        norm = _frobenius(matrix)
        bound, matrix = bound * norm ** (0.5**squarings), matrix / norm
    return bound * (1 + 2.0**-16)


def _frobenius(matrix: np.ndarray) -> float:
    return float(lengths(lengths(matrix)[:, None])[0])
