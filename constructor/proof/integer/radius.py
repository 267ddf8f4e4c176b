"""The certified radius of an integer network: intervals of codes, pushed through exact layers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from constructor.model.blocks import map_blocks
from constructor.model.inference import check_rows, logits
from constructor.model.integer import LARGEST_SUM, IntegerDense, IntegerModel, exact_weights
from constructor.proof.bounds.neighbourhood import movable_features
from constructor.proof.integer.premises import check_integer_model, largest_sums
from constructor.proof.premises import check_labels

_STEPS = 16  # Of the bisection, which then ends within a few tenths of a percent.
_OCTAVES = 26  # It spans this many doublings beyond the finest and the coarsest step of a code.
_OUTWARDS = 1 + 2.0**-22  # Covers a rounding to float32, and those of our own float64.

Holds = Callable[[np.ndarray], np.ndarray]


def integer_radii(
    model: IntegerModel,
    X: np.ndarray,
    y: np.ndarray | None,
    wanted: np.ndarray | None,
    norm: str,
    units: str,
    jobs: int | None,
) -> np.ndarray:
    """Each row's certified radius or, with ``wanted``, whether it is certified at that one.

    Scaled units are those of layer 1's inputs.
    """
    check_integer_model(model)
    X = check_rows(model, X)
    if not len(X) or max(largest_sums(model)) > LARGEST_SUM:
        return np.zeros(len(X))
    labels = check_labels(X, logits(model, X, jobs).argmax(axis=1) if y is None else y)
    q = model.quantiser
    # By how many codes a distance of 1 moves each feature.
    rate = 1 / q.gain if units == "scaled" else q.factor.astype(float)
    weights = exact_weights(model.layers)
    sizes = [abs(weight) for weight in weights]
    exponents = -np.log2(rate.max()) - _OCTAVES, -np.log2(rate.min()) + _OCTAVES

    def run(block: slice) -> np.ndarray:
        moves = movable_features(model) & ~np.isnan(X[block][:, model.encoding.source])
        holds = _balls(model, weights, sizes, X[block], labels[block], moves * rate, norm == "2")
        if wanted is not None:
            return holds(wanted[block])
        radii = _search(holds, len(moves), *exponents)
        return np.where((radii > 0) & ~moves.any(axis=1), np.inf, radii)

    step = max(64, 2**16 // max(len(rate), *model.hidden, 1))
    return map_blocks(run, weights, len(X), "Certifying radii", jobs, step)


def _search(holds: Holds, rows: int, least: float, most: float) -> np.ndarray:
    """Bisection on the logarithm of the radius."""
    proved, exponent, step = np.zeros(rows), np.full(rows, (least + most) / 2), (most - least) / 2
    for _ in range(_STEPS):
        radius, step = np.exp2(exponent), step / 2
        held = holds(radius)
        proved = np.where(held, radius, proved)
        exponent += np.where(held, step, -step)
    return proved


def _balls(
    model: IntegerModel,
    weights: list[Any],
    sizes: list[Any],
    X: np.ndarray,
    y: np.ndarray,
    rate: np.ndarray,
    euclidean: bool,
) -> Holds:
    """A test of whether each row keeps the class ``y`` within its radius.

    Layer 1 is bounded on the box of codes round the ball. A Euclidean ball also has the bound of
    Cauchy and Schwarz, plus what rounding to codes can add. Clipping only brings codes closer.
    """
    q, first = model.quantiser, model.layers[0]
    features = model.encoding.apply(X)
    sound = model.encoding.valid(X) & (y >= 0) & (y < model.n_classes)
    own = np.where(sound, y, 0), np.arange(len(y))
    steps, moves = features.astype(float) * q.factor, rate > 0
    middle = weights[0] @ q.inputs(q.codes(features)).T + first.bias[:, None]
    # The product in float32 is within this share of its size, unless it is exact.
    blur = np.where(np.frexp(q.factor)[0] == 0.5, 0.0, _OUTWARDS - 1)
    if euclidean:
        reach = np.sqrt((sizes[0] * sizes[0]) @ np.square(rate * q.gain).T) * _OUTWARDS**2
        rounding = abs(steps - np.rint(steps)) + 1 / 2 + 3 * blur * abs(steps)
        rounding = sizes[0] @ (moves * rounding * q.gain).T * _OUTWARDS

    def holds(radius: np.ndarray) -> np.ndarray:
        width = radius[:, None] * rate * _OUTWARDS
        width += blur * (abs(steps) + width) + 2.0**-50 * abs(steps) * (width > 0)
        ends = (q.inputs(q.codes((steps + side * width) / q.factor)).T for side in (-1, 1))
        low, high = _sums(weights[0], sizes[0], first.bias, *ends)
        if euclidean:
            spread = np.floor(radius * reach + rounding)
            low, high = np.fmax(low, middle - spread), np.fmin(high, middle + spread)
        for number, (before, layer) in enumerate(zip(model.layers, model.layers[1:], strict=False)):
            assert isinstance(before, IntegerDense)
            box = before.outputs(low), before.outputs(high)
            low, high = _sums(weights[number + 1], sizes[number + 1], layer.bias, *box)
        high[own] = -np.inf
        return np.asarray(sound & (low[own] > high.max(axis=0)))

    return holds


def _sums(
    weight: Any, size: Any, bias: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The least and the largest sums over a box. Halves of whole numbers are exact too."""
    middle, spread = weight @ ((high + low) / 2) + bias[:, None], size @ ((high - low) / 2)
    return middle - spread, middle + spread
