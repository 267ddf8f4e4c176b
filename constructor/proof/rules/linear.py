"""Linear bounds on a class's lead throughout a box, in the manner of CROWN, with rounding.

These are for trained networks, whose nodes move together. Arrays have a first axis of boxes.
"""

from dataclasses import dataclass

import numpy as np

from constructor.model.integer import IntegerModel
from constructor.model.layers import Model
from constructor.proof.bounds.activations import activation_error
from constructor.proof.bounds.relaxation import _lines
from constructor.proof.rules.enclosure import Enclosure, Ends

_MOST_WEIGHTS = 2**23  # Past this the dense products cost more than splitting does.
_MOST_WORK = 2**26  # Products a box, up to which hidden sums get linear bounds too.
_BLOCK_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class _Relaxed:
    """A layer's outputs lie between two lines in its sums, which are off by ``noise`` at most."""

    weight: np.ndarray
    bias: np.ndarray
    noise: np.ndarray
    lines: tuple[np.ndarray, ...] = ()


def is_affordable(model: Model) -> bool:
    """Whether `least_leads` applies, and is worth trying."""
    weights = sum(layer.weight.size for layer in model.layers)
    return weights <= _MOST_WEIGHTS and not isinstance(model, IntegerModel)


def least_leads(
    enclosure: Enclosure, inputs: Ends, label: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For boxes that cannot overflow, a bound under the lead of ``label``; and that bound's slope
    in each input of layer 1, with a row for each box."""
    widest = max(max(layer.weight.shape) for layer in enclosure.model.layers)
    step = 1 + _BLOCK_VALUES // (widest * min(widest, 128))
    blocks = [slice(first, first + step) for first in range(0, len(label), step)]
    found = [_bound(enclosure, inputs.low.T[at], inputs.high.T[at], label[at]) for at in blocks]
    return np.concatenate([x[0] for x in found]), np.concatenate([x[1] for x in found])


def _bound(
    enclosure: Enclosure, first: np.ndarray, last: np.ndarray, label: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    model, arithmetic = enclosure.model, enclosure.arithmetic
    # The backward pass adds up fewer terms than this, each rounded a few times.
    terms = 4 * (first.shape[1] + sum(len(layer.bias) for layer in model.layers) + 8)
    ours, unit = terms * arithmetic.v, arithmetic.u + 4 * arithmetic.v
    relaxed: list[_Relaxed] = []
    bottom, top, work = first, last, 0
    largest = 1 + np.maximum(top, -bottom).sum(axis=1, keepdims=True)

    def least(weights: np.ndarray, layers: list[_Relaxed]) -> tuple[np.ndarray, np.ndarray]:
        bound, slopes = _substitute(weights, layers)
        bound += _dot(np.maximum(slopes, 0), first) + _dot(np.minimum(slopes, 0), last)
        return bound - terms * terms * np.finfo(float).tiny * largest, slopes

    for layer in model.layers:
        weight, bias = layer.weight.astype(np.float64), layer.bias.astype(np.float64)
        size, absolute = np.maximum(top, -bottom), np.abs(weight)
        noise = (arithmetic.gamma(weight.shape[1] + 1) + 2 * ours) * (
            size @ absolute.T + np.abs(bias)
        )
        noise += 8 * arithmetic.tiny * (absolute.sum(axis=1) + (1 + size).sum(axis=1)[:, None] + 1)
        noise += 0 if relaxed else enclosure.lost
        centre, spread = (bottom + top) / 2 @ weight.T + bias, (top - bottom) / 2 @ absolute.T
        low, high = centre - spread - noise, centre + spread + noise
        if relaxed and 2 * len(bias) * work <= _MOST_WORK and layer is not model.layers[-1]:
            both = np.broadcast_to(
                np.vstack([weight, -weight]), (len(first), 2 * len(bias), size.shape[1])
            )
            under, over = np.split(least(both, relaxed)[0], 2, axis=1)
            low, high = np.fmax(low, bias + under - noise), np.fmin(high, bias - over + noise)
        lines, bottom, top = _lines(layer.activation, low, high)
        size, extent = np.maximum(top, -bottom), np.maximum(high, -low)
        error = activation_error(layer.activation, size, unit)
        slack = error + ours * (size + extent * np.maximum(lines[0], lines[2])) + arithmetic.tiny
        lines = [lines[0], lines[1] - slack, lines[2], lines[3] + slack]
        relaxed.append(_Relaxed(weight, bias, noise, tuple(lines)))
        bottom, top, work = bottom - error, top + error, work + weight.size
        largest = largest + (size + extent).sum(axis=1, keepdims=True)

    classes, boxes = np.eye(model.n_classes), np.arange(len(label))
    leads, slopes = least(classes[label][:, None, :] - classes, relaxed)
    leads[boxes, label] = np.inf
    leads[np.isnan(leads)] = -np.inf
    rival = leads.argmin(axis=1)
    return leads[boxes, rival], slopes[boxes, rival]


def _substitute(weights: np.ndarray, layers: list[_Relaxed]) -> tuple[np.ndarray, np.ndarray]:
    """``weights`` times the last outputs is at least a constant plus slopes times the inputs."""
    bound = np.zeros(weights.shape[:2])
    for layer in reversed(layers):
        lower_slope, lower_offset, upper_slope, upper_offset = layer.lines
        up, down = np.maximum(weights, 0), np.minimum(weights, 0)
        bound += _dot(up, lower_offset) + _dot(down, upper_offset)
        weights = up * lower_slope[:, None, :] + down * upper_slope[:, None, :]
        bound += weights @ layer.bias - _dot(np.abs(weights), layer.noise)
        flat = weights.reshape(-1, weights.shape[2]) @ layer.weight
        weights = flat.reshape(*bound.shape, -1)
    return bound, weights


def _dot(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.asarray((weights @ values[:, :, None])[:, :, 0])
