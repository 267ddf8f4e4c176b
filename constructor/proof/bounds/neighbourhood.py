"""Intervals for every input within a radius of a row. Only the first layer has to be widened."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from constructor.model.encoding import Feature
from constructor.model.layers import Model
from constructor.proof.bounds import scaling as foreign
from constructor.proof.bounds.intervals import (
    Arithmetic,
    Sums,
    between,
    cannot_overflow,
    enclose_activation,
    enclose_input,
    enclose_sums,
    needed_lead,
    prepare,
)

TINY = float(np.finfo(np.float64).tiny)


@dataclass(frozen=True, eq=False)
class Setting:
    """A model, a norm and units, with what follows from them for every row.

    A step ``delta`` of the features moves layer 1's exact sums by ``unit * directions @ delta``.
    ``stretch`` is how far a step of 1 moves each scaled feature: 0 for one that cannot move.
    No radius over ``cap`` is certified, lest the scaling overflow. The scaling errs by less than
    ``rounding`` times a step.
    """

    model: Model
    layers: list[Sums]
    euclidean: bool
    stretch: np.ndarray
    directions: np.ndarray
    unit: float
    cap: float
    rounding: float
    needed_lead: float

    def dual_norm(self, sums: np.ndarray) -> np.ndarray:
        """``unit`` times the dual norm, from sums of `powers`. Allows for their underflow."""
        floor = 2 * len(self.stretch) * TINY
        return self.unit * (np.sqrt(sums + floor) if self.euclidean else sums + floor) + floor

    def powers(self, vectors: np.ndarray) -> np.ndarray:
        """The entries whose sum gives the dual norm: squares for norm 2, sizes for norm inf."""
        return np.square(vectors) if self.euclidean else np.abs(vectors)


@dataclass(frozen=True, eq=False)
class Rows:
    """Layer 1 near some rows, which run along the last axis.

    Within a radius r, a step moves the exact sums by at most ``r * reach`` from ``centre``, and
    rounding adds at most ``spread + r * growth``. ``moves`` marks the features that can move.
    Where no value is ever missing, those three have one column for all rows.
    """

    y: np.ndarray
    sound: np.ndarray
    moves: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    reach: np.ndarray
    growth: np.ndarray
    has_gaps: bool

    def take(self, chosen: np.ndarray) -> "Rows":
        """Only the ``chosen`` rows."""
        shared = () if self.has_gaps else ("moves", "reach", "growth")
        arrays = {k: v for k, v in vars(self).items() if k not in (*shared, "has_gaps")}
        return replace(self, **{name: array[..., chosen] for name, array in arrays.items()})


def choose_setting(model: Model, euclidean: bool, scaled_units: bool) -> Setting:
    """Prepare ``model`` for balls of one kind."""
    arithmetic = Arithmetic(model.dtype)
    factor = np.ones(len(model.encoding.source))
    if model.scaling is not None:
        factor = model.scaling.factor.astype(np.float64)
    stretch = (np.sign(factor) if scaled_units else factor) * movable_features(model)
    moving = stretch != 0
    file_steps = np.abs(stretch[moving] / factor[moving])
    cap = 0.005 * arithmetic.huge / max(file_steps.max(initial=1), np.abs(stretch).max())
    rounding = 4 * arithmetic.u
    if model.scaling is not None and foreign.is_foreign(model.scaling):
        cap = min(cap, foreign.headroom(model, model.dtype) / file_steps.max(initial=1))
        drift = len(model.scaling.steps) * foreign.narrowing(model.scaling, model.dtype)
        rounding = 1.5 * float(arithmetic.gamma(foreign.roundings(model.scaling)) + drift)
    directions = model.layers[0].weight * stretch
    # A power of two brings the entries near 1, where their squares are safe.
    unit = float(np.ldexp(0.5, np.frexp(np.abs(directions).max())[1]))
    layers = [prepare(layer, arithmetic) for layer in model.layers]
    lead = needed_lead(model, arithmetic)
    return Setting(model, layers, euclidean, stretch, directions / unit, unit, cap, rounding, lead)


def movable_features(model: Model) -> np.ndarray:
    """The features that pass on a number or a date. Categories and flags stay as they are."""
    encoding = model.encoding
    passed_on = (encoding.kind == Feature.VALUE) | (encoding.kind == Feature.FILLED)
    return np.asarray(passed_on & (encoding.codes[encoding.source] == 0))


def enclose_rows(setting: Setting, X: np.ndarray, y: np.ndarray, reach: np.ndarray) -> Rows:
    """Layer 1 near the rows ``X``. ``reach`` is that of a row in which no value is missing."""
    model, first = setting.model, setting.layers[0]
    box, sound = enclose_input(model, X, first.arithmetic)
    centre, spread, _ = enclose_sums(first, box)
    moves, has_gaps = movable_features(model)[:, None], bool(model.encoding.optional.any())
    if has_gaps:
        moves = moves & ~np.isnan(X[:, model.encoding.source]).T
        reach = setting.dual_norm(setting.powers(setting.directions) @ moves)
    # A step adds at most r * reach to sum |w||x|, which the scaling and the sum then round.
    growth = (
        1.01 * first.gamma + setting.rounding + (len(moves) + 16) * first.arithmetic.v
    ) * reach
    if first.has_subnormals:
        growth += 4 * first.arithmetic.tiny * np.abs(setting.stretch).sum()
    known = (y >= 0) & (y < model.n_classes)
    own = np.where(known, y, 0)
    return Rows(own, sound & known, moves, centre, spread, reach, growth, has_gaps)


def beaten_by_intervals(setting: Setting, rows: Rows, radius: np.ndarray) -> np.ndarray:
    """For each class and row, whether it stays behind the row's own throughout the ball."""
    first, *later = setting.layers
    spread = (rows.reach + rows.growth) * radius
    spread += rows.spread
    sound = rows.sound & (radius <= setting.cap) & cannot_overflow(first, spread)
    low, high = enclose_activation(first, rows.centre, spread)
    for before, layer in zip(setting.layers, later, strict=False):
        centre, spread, fits = enclose_sums(layer, between(low, high, before.activation))
        sound &= fits
        low, high = enclose_activation(layer, centre, spread)
    own: Any = (rows.y, np.arange(len(rows.y)))
    beaten = low[own] - high > setting.needed_lead
    beaten[own] = True
    return np.asarray(beaten & sound)
