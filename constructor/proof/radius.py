"""The certified radius: how far a row can move and keep its class, in any runtime.

Only numbers and dates that are present in a row move. Categories and missing values stay.
Nothing is sampled: each radius that is returned was proved for its whole ball.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from constructor.errors import InputError
from constructor.model.blocks import block_rows, map_blocks
from constructor.model.inference import check_rows, logits
from constructor.model.integer import IntegerModel
from constructor.model.layers import Model
from constructor.proof.bounds.neighbourhood import (
    Rows,
    Setting,
    beaten_by_intervals,
    choose_setting,
    enclose_rows,
)
from constructor.proof.bounds.norms import Norms, measure_norms
from constructor.proof.bounds.relaxation import Centres, Lines
from constructor.proof.integer.radius import integer_radii
from constructor.proof.premises import check_labels, check_model, has_finite_weights

UNITS = ("file", "scaled")

_OCTAVES = 64  # The search spans this many doublings either side of the steepest node's width.
_INTERVAL_STEPS = 19  # Leaves a radius within 0.02% of what intervals can prove.
_LINE_STEPS = 5
_LEAST_BLOCK = 2**18  # Values of a layer. The bounds take many short steps, each with its overhead.
_PASSES = 32  # Through the weights, which a radius costs very roughly.
_WORTH_A_SEARCH = 1.02
_MANY_ROWS = 16  # A search for fewer does not repay the outline of a layer.
_MOST_LINE_VALUES = 2**18  # Of classes times nodes, for each row.


def norm_name(norm: float | str) -> str:
    """The name, "2" or "inf", of a norm given as a number or as text."""
    name = {"2": "2", "2.0": "2", "inf": "inf"}.get(str(norm))
    if name is None:
        raise InputError(f"Unknown norm {norm!r}. Choose 2 (Euclidean) or inf (maximum).")
    return name


def check_units(units: str) -> str:
    """``units``, if they are known."""
    if units not in UNITS:
        raise InputError(f"Unknown units {units!r}. Choose from {', '.join(UNITS)}.")
    return units


def check_radius(radius: Any) -> np.ndarray:
    """One radius, or one a row, as float64."""
    try:
        radii = np.asarray(radius, dtype=np.float64)
    except (TypeError, ValueError):
        radii = np.asarray(np.nan)
    if not (np.isfinite(radii) & (radii >= 0)).all():
        raise InputError(f"A radius must be a finite number, 0 or more, not {radius!r}.")
    return radii


def certified_radii(
    model: Model,
    X: np.ndarray,
    y: np.ndarray | None = None,
    norm: float | str = 2,
    units: str = "file",
    jobs: int | None = None,
) -> np.ndarray:
    """For each row, a radius within which every input gets the class ``y``.

    Without ``y`` it is the class that the row is predicted to have. The radius is 0 for a row
    that is not certified, and infinite for a certified row in which nothing can move.
    """
    return Certifier(model, norm, units, jobs).radii(X, y)


def certified_at(
    model: Model,
    X: np.ndarray,
    y: np.ndarray | None,
    radii: np.ndarray | float,
    norm: float | str = 2,
    units: str = "file",
    jobs: int | None = None,
) -> np.ndarray:
    """For each row, whether it is certified at its radius. Much quicker than a search."""
    wanted = np.broadcast_to(check_radius(radii), len(X))
    return Certifier(model, norm, units, jobs).first_certified(X, y, wanted[None]) == 0


class Certifier:
    """Certifies radii of one kind. What it works out of the weights serves all its calls."""

    def __init__(
        self, model: Model, norm: float | str = 2, units: str = "file", jobs: int | None = None
    ) -> None:
        self.model, self.jobs = model, jobs
        self.norm, self.units = norm_name(norm), check_units(units)

    def radii(self, X: np.ndarray, y: np.ndarray | None) -> np.ndarray:
        """See `certified_radii`."""
        y = _of_valid_rows(self.model, X, y)
        if isinstance(self.model, IntegerModel):
            return integer_radii(self.model, X, y, None, self.norm, self.units, self.jobs)

        def search(setting: Setting, norms: Norms | None, rows: Rows, _: slice) -> np.ndarray:
            radii = _search_with_intervals(setting, rows)
            if norms is not None:
                radii = _search_with_lines(setting, norms, rows, radii)
            return np.where((radii > 0) & ~rows.moves.any(axis=0), np.inf, radii)

        return self._over_rows(search, X, y).astype(np.float64)

    def first_certified(self, X: np.ndarray, y: np.ndarray | None, radii: np.ndarray) -> np.ndarray:
        """For each row, the place of the first of its k ``radii`` at which it is certified, or k.

        ``radii`` has the shape (k, rows), and falls along the first axis.
        """
        y = _of_valid_rows(self.model, X, y)
        if isinstance(self.model, IntegerModel):
            kind = self.norm, self.units, self.jobs
            held = [integer_radii(self.model, X, y, wanted, *kind) > 0 for wanted in radii]
            return np.argmax([*held, np.ones(len(X), bool)], axis=0)

        def check(setting: Setting, norms: Norms | None, rows: Rows, at: slice) -> np.ndarray:
            return _radii_held(setting, norms, rows, radii[:, at])

        return len(radii) - self._over_rows(check, X, y).astype(np.int64)

    @cached_property
    def _prepared(self) -> tuple[Setting, Norms | None, np.ndarray]:
        """The setting, the norms if lines are affordable, and the reach of a row with no gaps."""
        with np.errstate(all="ignore"):
            setting = choose_setting(self.model, self.norm == "2", self.units == "scaled")
            powers = setting.powers(setting.directions).sum(axis=1, keepdims=True)
            affordable = self.model.n_classes * sum(self.model.hidden) <= _MOST_LINE_VALUES
            return (
                setting,
                measure_norms(setting) if affordable else None,
                setting.dual_norm(powers),
            )

    def _over_rows(
        self,
        function: Callable[[Setting, Norms | None, Rows, slice], np.ndarray],
        X: np.ndarray,
        y: np.ndarray | None,
    ) -> np.ndarray:
        model, jobs = self.model, self.jobs
        if model.python_only:
            raise InputError(
                "A Python-only activation has no error bound, so no radius is certified."
            )
        check_model(model)
        X = check_rows(model, X)
        if not len(X) or not has_finite_weights(model):
            return np.zeros(len(X))
        labels = check_labels(X, logits(model, X, jobs).argmax(axis=1) if y is None else y)
        setting, norms, reach = self._prepared

        def run(block: slice) -> np.ndarray:
            rows = enclose_rows(setting, X[block], labels[block], reach)
            return function(setting, norms, rows, block)

        weights = [layer.weight for layer in setting.layers]
        least = _LEAST_BLOCK // max(max(w.shape) for w in weights)
        # The rows of one block are halved, so that a second core gets some.
        step = min(max(block_rows(weights), least), max(-(-len(X) // 2), least // 4))
        return map_blocks(run, weights, len(X), "Certifying radii", jobs, step, _PASSES)


def _of_valid_rows(model: Model, X: np.ndarray, y: np.ndarray | None) -> np.ndarray | None:
    """The classes, with none for a row that lies in a gap or outside the model's domain."""
    if model.domain is None:
        return y
    values = logits(model, X := check_rows(model, X))
    return np.where(model.domain.answers(X, values), values.argmax(axis=1) if y is None else y, -1)


def _radii_held(setting: Setting, norms: Norms | None, rows: Rows, radii: np.ndarray) -> np.ndarray:
    """How many of its falling ``radii`` each row has."""
    held, left = np.zeros(len(rows.y)), np.arange(len(rows.y))
    # For each rival and row, the largest radius at which it was beaten: no need to ask again.
    record = np.where(np.arange(setting.model.n_classes)[:, None] == rows.y, np.inf, -1.0)
    # Lines do all that intervals do, so these are only worth a try while they settle rows.
    probe = beaten_by_intervals(setting, rows.take(left[::8]), radii[0, ::8])
    centres, intervals_help = None, bool(probe.all(axis=0).any())

    def drop_certified(place: int) -> None:
        nonlocal left, record, rows, centres
        done = record.min(axis=0) >= radii[place, left]
        if done.any():
            held[left[done]], still = len(radii) - place, np.flatnonzero(~done)
            left, record = left[still], record[:, still]
            centres = centres and centres.take(still)
            rows = centres.rows if centres else rows.take(still)

    for place in range(len(radii)):
        drop_certified(place)
        if len(left) and (intervals_help or norms is None):
            radius, before = radii[place, left], len(left)
            beaten = beaten_by_intervals(setting, rows, radius)
            record = np.maximum(record, np.where(beaten, radius, -1))
            drop_certified(place)
            intervals_help = len(left) < before
        if len(left) and norms is not None:
            radius, centres = radii[place, left], centres or Centres.of(setting, rows)
            lines = Lines(setting, norms, centres, radius, (radius, radius))
            record = np.maximum(record, np.where(lines.beaten_by_intervals(), radius, -1))
            reach = lines.reach_if_hopeful(record < radius)
            record = np.maximum(record, np.where(reach > 0, np.minimum(reach, radius), -1))
            drop_certified(place)
    return held


def _search_with_intervals(setting: Setting, rows: Rows) -> np.ndarray:
    """Bisection on the logarithm of the radius."""
    proved = np.zeros(len(rows.y))
    exponent, step = np.full(len(rows.y), -np.log2(setting.unit)), float(_OCTAVES)
    for _ in range(_INTERVAL_STEPS):
        radius, step = np.exp2(np.maximum(exponent, -1000)), step / 2
        holds = beaten_by_intervals(setting, rows, radius).all(axis=0)
        proved = np.where(holds, radius, proved)
        exponent += np.where(holds, step, -step)
    return proved


def _search_with_lines(setting: Setting, norms: Norms, rows: Rows, radii: np.ndarray) -> np.ndarray:
    """Raise the ``radii`` that intervals gave, in the rows where linear bounds do better.

    Bounds made for a larger ball reach less far, so the best radius lies between one that is
    tried and the reach that it gives.
    """
    radius = radii * _WORTH_A_SEARCH
    asked = ~beaten_by_intervals(setting, rows, radius) & (radii > 0)
    centres = Centres.of(setting, rows)
    reaches = Lines(setting, norms, centres, radius).reach_if_hopeful(asked)
    reach = np.where(asked, reaches, np.inf).min(axis=0)
    better = np.flatnonzero((reach > radius) & (radii > 0))
    if not len(better):
        return radii
    centres, low = centres.take(better), radius[better]
    high = np.minimum(reach[better], low * 16.0 ** min(len(setting.layers), 16))
    # For each rival and row, the largest radius at which it was beaten: no need to ask again.
    record = np.tile(low, (len(asked), 1))
    record[centres.rows.y, np.arange(len(better))] = np.inf
    for _ in range(_LINE_STEPS):
        radius = np.sqrt(low) * np.sqrt(high)
        asked = record < radius
        wanted = (np.zeros(len(high)), high) if len(high) >= _MANY_ROWS else None
        reaches = Lines(setting, norms, centres, radius, wanted).reach(asked)
        record = np.maximum(record, np.minimum(reaches, radius))
        low, reach = record.min(axis=0), np.where(asked, reaches, np.inf).min(axis=0)
        high = np.maximum(low, np.minimum(high, np.maximum(reach, radius)))
    radii[better] = low
    return radii
