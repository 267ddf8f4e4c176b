"""A first, coarse bound on the logits of a float32 ReLU network, worked out in float32 itself.

The ends of a layer's sums are linear in the ends of its inputs, as those are never negative. So a
network of twice the width computes them, at little more than the cost of a run. Its weights are
moved outwards by enough to cover a runtime's rounding and our own. The bounds hold the exact
logits too. Arrays have a row for each node, lower ends first, and a column for each data row.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from constructor.model.blocks import compress, is_sparse
from constructor.model.layers import Dense, Model
from constructor.proof.bounds.scaling import is_foreign

_U = 2.0**-24
_WIDEST = 2**14  # Keeps all errors of second order under 1% of those of the first.
_MOST_WEIGHTS = 2**22  # Of a dense layer, whose weights are held four times over.
_RANGE = 2.0**32  # The most that a scaled row's length, a shift, a factor or its inverse may be.
_FLUSHED = 2.0**-80  # Far more than a weight, an input or a term loses if it is flushed to zero.
_LARGEST = 2.0**120  # Well short of overflow.


@dataclass(frozen=True, eq=False)
class Screen:
    """The network that computes the bounds.

    first: turns a row's length, and a 1, into what the ends of layer 1's sums add to its products.
    later: the weights and the biases that take the ends through each further layer.
    """

    model: Model
    first: np.ndarray
    later: list[tuple[Any, np.ndarray]]

    @classmethod
    def of(cls, model: Model) -> "Screen | None":
        """The screen of ``model``, if these bounds cover it."""
        if not (_is_plain(model) and _scales_exactly(model) and _stays_in_range(model)):
            return None
        # By Cauchy and Schwarz, sum |w||x| is at most the product of the two lengths.
        weight, share, biases = _widened(model.layers[0])
        rate = share * np.sqrt((weight * weight).sum(axis=1))[:, None] + _FLUSHED
        first = np.hstack([np.vstack([-rate, rate]), biases], dtype=np.float32)
        later = []
        for weight, share, biases in map(_widened, model.layers[1:]):
            up, down = (weight + abs(weight)) / 2, (weight - abs(weight)) / 2
            error = abs(weight) * share + (weight != 0) * _FLUSHED
            both = _joined([[up, down - error], [down, up + error]])
            later.append((both.astype(np.float32), biases.astype(np.float32)))
        return cls(model, first, later)

    def enclose(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The lower and upper ends of the logits, and for which of the rows ``X`` they hold."""
        points, lengths = self.model.points(X), np.ones((2, len(X)), np.float32)
        # The addition covers what underflow takes from the squares, and from the scaling.
        lengths[0] = np.sqrt(np.einsum("ij,ij->i", points, points)) + 1 / _RANGE
        ends = self.first @ lengths
        halves = ends.reshape(2, -1, len(X))
        halves += self.model.layers[0].weight @ points.T
        for weight, biases in self.later:
            ends = weight @ np.maximum(ends, 0, out=ends)
            ends += biases
        low, high = ends.reshape(2, -1, len(X))
        return low, high, self.model.encoding.valid(X) & (lengths[0] < _RANGE)


def _widened(layer: Dense) -> tuple[Any, np.ndarray, np.ndarray]:
    """The weights, each sum's error as a share of sum |w||x|, and the ends of the biases.

    For n non-zero terms a runtime errs by n u, and we by 2 n u, as a weight meets both ends of
    its input. The scaling adds u on each side, and rounding the widened weights another u.
    """
    weight, bias = compress(layer.weight).astype(np.float64), layer.bias.astype(np.float64)[:, None]
    terms = (weight != 0).sum(axis=1)[:, None] + 1
    share = 1.02 * (3 * terms + 4) * _U
    error = share * np.abs(bias) + _FLUSHED * (abs(weight).sum(axis=1)[:, None] + terms)
    return weight, share, np.vstack([bias - error, bias + error])


def _joined(blocks: list[list[Any]]) -> Any:
    if isinstance(blocks[0][0], np.ndarray):
        return np.block(blocks)
    from scipy.sparse import bmat, csr_array

    return csr_array(bmat(blocks))


def _is_plain(model: Model) -> bool:
    *hidden, last = (layer.activation and layer.activation.name for layer in model.layers)
    small = all(
        weight.shape[1] <= _WIDEST and (weight.size <= _MOST_WEIGHTS or is_sparse(weight))
        for weight in (layer.weight for layer in model.layers)
    )
    return model.dtype == np.float32 and set(hidden) <= {"relu"} and last is None and small


def _scales_exactly(model: Model) -> bool:
    """Whether ``(x - m) * s`` and ``x*s - m*s`` round only once, and overflow on no short row."""
    if (scaling := model.scaling) is None:
        return True
    factor = np.abs(scaling.factor)
    powers = (np.frexp(factor)[0] == 0.5) & (factor <= _RANGE) & (factor >= 1 / _RANGE)
    near = np.abs(scaling.shift) <= _RANGE
    return not is_foreign(scaling) and bool((near & (powers | (factor == 0))).all())


def _stays_in_range(model: Model) -> bool:
    """Whether no sum can overflow, in a runtime or here, for a row within `_RANGE`."""
    largest = _RANGE
    for layer in model.layers:
        gain = 1 + float(np.abs(layer.weight).sum(axis=1, dtype=np.float64).max())
        largest = 2 * (gain * largest + float(np.abs(layer.bias).max()))
    return largest < _LARGEST
