"""The nodes of a design beside its cells, in integers: faces that slope, scores and caps.

A score keeps its size. A cap, which is on for rows of one class alone, becomes a step.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from constructor.construction.integer import constants as c
from constructor.construction.integer.draft import split_votes
from constructor.construction.integer.faces import eight_bits, round_faces
from constructor.construction.integer.quantiser import largest_input
from constructor.model.blocks import map_blocks
from constructor.model.inference import leads
from constructor.model.integer import (
    LARGEST_INPUT,
    LARGEST_WEIGHT,
    IntegerDense,
    output_layer,
    run_layers,
)
from constructor.model.layers import Dense


@dataclass(frozen=True, eq=False)
class IntegerReadout:
    """Three layers, and the rows' logits. Of these, a row's own may be larger than stated."""

    layers: tuple[IntegerDense, IntegerDense, Dense]
    logits: np.ndarray


def round_readout(
    layers: tuple[Dense, Dense, Dense], inputs: np.ndarray, y: np.ndarray, jobs: int | None
) -> IntegerReadout:
    """The ReLU ``layers``, which take layer 1's integer ``inputs``, rounded."""
    first, second, output = layers
    chosen = slice(None, None, 1 + len(y) // c.MEASURED_ROWS)
    sample = inputs[chosen].astype(float)
    meant = np.maximum(sample @ first.weight.T + first.bias, 0)
    faces = _sloping_faces(first, inputs, meant.max())
    features = _run([faces], sample)

    heights = meant @ second.weight.T + second.bias
    owners = output.weight.argmax(axis=0)
    is_cap = ((heights <= 0) | (y[chosen, None] == owners)).all(axis=0)
    whitening = _Whitening(features)
    second = whitening.refitted(second, meant)
    scores, passed = _scores(whitening, _nodes(second, ~is_cap), output, ~is_cap, heights)
    caps = whitening.rounded(_nodes(second, is_cap))
    owners = owners[is_cap]

    def run(block: slice) -> np.ndarray:
        found = _run([faces], inputs[block])
        rivals = np.where(y[block, None] == owners, -np.inf, _run([caps], found))
        highest.append(rivals.max(axis=0))
        return _run([scores, passed], found)

    highest: list[np.ndarray] = []
    logits = map_blocks(run, [first.weight], len(y), "Rounding the readout", jobs)
    short = np.flatnonzero(leads(logits, y) <= 0)
    lifts = _run([faces, caps], inputs[short]) - np.max(highest, axis=0)
    steps, votes, logits[short] = _steps(
        caps, owners, np.max(highest, axis=0), lifts, logits[short], y[short]
    )
    last = output_layer(np.hstack([votes, passed.weight]), passed.bias)
    return IntegerReadout((faces, stacked(steps, scores), last), logits)


def stacked(upper: IntegerDense, lower: IntegerDense) -> IntegerDense:
    """One layer with the nodes of both."""
    names = "weight", "bias", "shift", "top", "gain"
    return IntegerDense.of(*(np.concatenate([getattr(upper, x), getattr(lower, x)]) for x in names))


def _run(layers: list[Dense], inputs: np.ndarray) -> np.ndarray:
    return run_layers(layers, [layer.weight.astype(float) for layer in layers], inputs)


def _nodes(layer: Dense, chosen: np.ndarray) -> Dense:
    return Dense(layer.weight[chosen], layer.bias[chosen])


def _sloping_faces(first: Dense, inputs: np.ndarray, largest: float) -> IntegerDense:
    """Layer 1, with all outputs in about one unit, so that the next weights are of one size."""
    weights, offsets = round_faces(first.weight, first.bias, inputs)
    top = largest_input(len(offsets))
    excess = eight_bits(first.weight)[:, 0] * c.OUTPUT_HEADROOM * largest / top
    shift = np.clip(np.ceil(np.log2(excess)), 0, 30)
    gain = np.clip(np.floor(1 / excess), 1, top)
    return IntegerDense.of(weights, offsets + 2**shift // 2, shift, top // gain, gain)


class _Whitening:
    """Layer 1's integer outputs on some rows, by which weights are fitted and rounded."""

    def __init__(self, features: np.ndarray) -> None:
        self.mean = features.mean(axis=0)
        self.centred = features - self.mean
        self.covariance = self.centred.T @ self.centred
        self.ridge = c.RIDGE * (self.covariance.diagonal().mean() + 1)
        self.covariance[np.diag_indices_from(self.covariance)] += self.ridge
        # In the order reversed, the factor of a matrix is the inverse of that of its inverse.
        lower = cholesky(self.covariance[::-1, ::-1], lower=True)[::-1, ::-1]
        self.factor = solve_triangular(lower, np.eye(len(lower)))

    def refitted(self, layer: Dense, meant: np.ndarray) -> Dense:
        """Weights for the integer outputs that give the sums that ``layer`` gives for ``meant``."""
        mean, centred = meant.mean(axis=0), meant - meant.mean(axis=0)
        sizes = np.linalg.norm(centred, axis=0) / (np.linalg.norm(self.centred, axis=0) + 1)
        weight = layer.weight * sizes
        pull = (layer.weight @ centred.T - weight @ self.centred.T) @ self.centred
        weight += pull @ self.factor.T @ self.factor
        return Dense(weight, layer.bias + layer.weight @ mean - weight @ self.mean)

    def rounded(self, layer: Dense, factor: np.ndarray | None = None) -> Dense:
        """``layer`` times ``factor``, in whole numbers.

        Each weight's error is made up for by those still to be rounded, as far as the outputs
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


def _scores(
    whitening: _Whitening, nodes: Dense, output: Dense, chosen: np.ndarray, heights: np.ndarray
) -> tuple[IntegerDense, Dense]:
    """The nodes that pass scores on, and their part of the output layer."""
    weights, largest = output.weight[:, chosen], np.maximum(heights[:, chosen].max(axis=0), 1e-9)
    sizes = np.abs(weights).max(axis=0)
    unit = c.LARGEST_SCORE / (sizes * largest).max()
    finest = eight_bits(nodes.weight, c.STARTING_WEIGHT)[:, 0]
    shift = np.clip(np.ceil(np.log2(finest * largest * c.OUTPUT_HEADROOM / LARGEST_INPUT)), 0, 30)
    # The factor gives way a little, so that the weight in the output is a whole number.
    passed = np.clip(np.ceil(unit * sizes * 2**shift / finest), 1, LARGEST_WEIGHT)
    whole = whitening.rounded(nodes, np.minimum(unit * sizes * 2**shift / passed, finest))
    scores = IntegerDense.of(whole.weight, whole.bias, shift, LARGEST_INPUT)
    return scores, output_layer(np.rint(weights / sizes * passed), np.rint(unit * output.bias))


def _steps(
    caps: Dense,
    owners: np.ndarray,
    highest: np.ndarray,
    lifts: np.ndarray,
    logits: np.ndarray,
    y: np.ndarray,
) -> tuple[IntegerDense, np.ndarray, np.ndarray]:
    """The caps that are needed, their weights in the output, and the new logits of the rows.

    These are the rows whose scores fall short. ``lifts`` is by how much each cap has them above
    the ``highest`` row of another class. A cap is lowered only for a row that no other holds.
    """
    level, needs = np.maximum(-highest, 0), 1 - leads(logits, y)
    lifts = np.where(y[:, None] == owners, lifts, -np.inf)
    votes = np.zeros((len(owners), logits.shape[1]))
    for lift, need in zip(lifts, needs, strict=True):
        if (lift > 0).any():
            cap = np.where(lift > 0, lift - level, -np.inf).argmax()
            level[cap] = min(level[cap], lift[cap] // 2 if lift[cap] <= level[cap] else np.inf)
            votes[cap, owners[cap]] = max(votes[cap, owners[cap]], need)
    used = votes.any(axis=1)
    gains, votes = split_votes(votes[used])
    steps = IntegerDense.of(caps.weight[used], (caps.bias - highest - level)[used], gain=gains)
    return steps, votes.T / gains, logits + (lifts > level)[:, used] @ votes
