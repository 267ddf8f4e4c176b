"""For cases that lie apart from the preserved rows: one plane, and beyond it a linear readout."""

from dataclasses import dataclass

import numpy as np

from constructor.geometry.planes import Overlap, Plane, separate_sets
from constructor.model.inference import leads

LEAST_CASES = 12  # Fewer cannot show that a readout carries over to other rows.

_WORKING, _ENTERING, _ROUNDS = 1024, 256, 12
_NARROW = 0.02  # A gap under this share of the rows' spread is no gate, and slow to find.
_STRAYS = 0.25  # The share of the cases that may lie among the preserved rows, and be left out.
_RAMP = 0.1  # The gate opens over this share of the gap, in its middle.
_RIDGES = 10.0 ** np.arange(-3, 1.1, 0.5)
_STRENGTHS = 2.0 ** np.arange(0, 7)  # In units of the usual range of a row's logits.
_SLACK = 0.02  # The weakest readout is taken that is wrong on at most a hundredth more cases.


@dataclass(frozen=True, eq=False)
class Divide:
    """``points @ normal + offset`` is over 1 on ``cases``, and under 0 on the preserved rows.

    ``working`` holds the preserved rows that were near it.
    """

    normal: np.ndarray
    offset: np.ndarray
    cases: np.ndarray
    working: np.ndarray


def find_divide(
    points: np.ndarray, cases: np.ndarray, preserved: np.ndarray, rng: np.random.Generator
) -> Divide | None:
    """A plane with most ``cases`` beyond it, if cases that it was not fitted to lie there too."""
    working = rng.choice(preserved, min(_WORKING, len(preserved)), replace=False)
    sample, least = points[working], max(LEAST_CASES, (1 - _STRAYS) * len(cases))
    floor = _floor(sample)
    while not isinstance(found := _widest(sample, points[cases], floor), Plane):
        weights = found.weights[1]
        cases = np.delete(cases, found.support[1][weights >= weights.max() / 2])
        if len(cases) < least:
            return None
    held, known = np.split(rng.permutation(cases), [len(cases) // 3])
    trial = _widest(sample, points[known], floor)
    if not isinstance(trial, Plane) or np.median(points[held] @ trial.normal + trial.offset) < 0.5:
        return None
    return fit_divide(points, cases, preserved, working)


def fit_divide(
    points: np.ndarray, cases: np.ndarray, preserved: np.ndarray, working: np.ndarray
) -> Divide | None:
    """The widest plane, nearly: the ``preserved`` rows that come too near join the ``working``."""
    floor, start = _floor(points[working]), None
    for _ in range(_ROUNDS):
        plane = separate_sets(
            points[working], points[cases], "auto", floor, tolerance=0.02, start=start
        )
        if not isinstance(plane, Plane):
            return None
        scores = (points @ plane.normal.astype(points.dtype))[preserved] + plane.offset
        top = max(0.0, float(scores.max()))
        if top < _RAMP:
            width = _RAMP * (1 - top)
            normal, offset = plane.normal / width, (plane.offset - (1 + top) / 2) / width + 0.5
            dtype = points.dtype
            return Divide(normal[:, None].astype(dtype), np.array([offset], dtype), cases, working)
        worst = np.argsort(-scores)[:_ENTERING]
        working, start = np.append(working, preserved[worst[scores[worst] > 0]]), plane.support
    return None


def fit_readout(
    taps: list[np.ndarray], logits: np.ndarray, y: np.ndarray
) -> tuple[tuple[np.ndarray, ...], np.ndarray] | None:
    """The weights and the bias of a ridge readout, if it clearly helps cases that were left out.

    Each case's score under a fit to all others has a closed form. Those scores choose the ridge,
    and how strongly the readout is added to the logits.
    """
    count, dtype = len(y), taps[0].dtype
    means = [tap.mean(axis=0, dtype=float) for tap in taps]
    sizes = [
        np.linalg.norm(tap - m) / count**0.5 or 1.0 for tap, m in zip(taps, means, strict=True)
    ]
    features = np.hstack([(t - m) / s for t, m, s in zip(taps, means, sizes, strict=True)])
    left, values, right = np.linalg.svd(features, full_matrices=False)
    targets = (y[:, None] == np.arange(logits.shape[1])).astype(float)
    centred = left.T @ (targets - targets.mean(axis=0))
    unit = float(np.median(np.ptp(logits, axis=1))) or 1.0
    trials = []
    for ridge in _RIDGES * len(taps):
        kept = values**2 / (values**2 + ridge)
        residual = targets - targets.mean(axis=0) - left @ (kept[:, None] * centred)
        left_out = targets - residual / (1 - 1 / count - left**2 @ kept)[:, None]
        for strength in unit * _STRENGTHS:
            lead = leads(logits + strength * left_out, y)
            # A smooth count of the right cases, so that a single one does not decide.
            trials.append((np.tanh(8 * lead / (strength + unit)).sum(), ridge, strength, lead > 0))
    enough = max(trial[0] for trial in trials) - _SLACK * count
    good = (trial for trial in trials if trial[0] >= enough)
    _, ridge, strength, right_after = min(good, key=lambda trial: (trial[2], -trial[0]))
    right_before = leads(logits, y) > 0
    gained, lost = (right_after > right_before).sum(), (right_after < right_before).sum()
    if gained - lost <= 2 * np.sqrt(gained + lost):  # McNemar's test.
        return None
    solution = right.T @ ((strength * values / (values**2 + ridge))[:, None] * centred)
    parts = np.split(solution, np.cumsum([tap.shape[1] for tap in taps])[:-1])
    weights = [part / size for part, size in zip(parts, sizes, strict=True)]
    bias = strength * targets.mean(axis=0) - sum(m @ w for m, w in zip(means, weights, strict=True))
    return tuple(weight.astype(dtype) for weight in weights), bias.astype(dtype)


def _floor(sample: np.ndarray) -> float:
    return _NARROW * float(np.sqrt(sample.var(axis=0).sum()))


def _widest(preserved: np.ndarray, cases: np.ndarray, floor: float) -> Plane | Overlap:
    return separate_sets(preserved, cases, "auto", floor, tolerance=0.05)
