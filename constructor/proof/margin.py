"""A margin: a ball round each row, in which its label holds. Rows near another class get less."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from constructor.data.dataset import Dataset
from constructor.model.layers import Model
from constructor.model.scaling import Scaling
from constructor.proof.bounds.neighbourhood import movable_features
from constructor.proof.certificate import Guarantee
from constructor.proof.radius import certified_at, certified_radii
from constructor.support.neighbours import rival_distances

# Two balls of radius R need 2 R between their centres. The rest is room for a face's own gap.
CLEARANCE = 2.2
_BLURRED = 16  # Rows this many roundings of a sum apart may be left with no radius at all.


@dataclass(frozen=True, eq=False)
class Balls:
    """A Euclidean ``radius`` round every row but those at the places ``excused``.

    Those must have their ``excused_radii``. Where that is None, theirs are only measured.
    """

    radius: float
    units: str
    excused: np.ndarray
    excused_radii: np.ndarray | None = None


def row_radii(points: np.ndarray, y: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row's radius, and the rows that get less because another class is within 2.2 margins."""
    distances = rival_distances(points, y, CLEARANCE * margin)
    return np.minimum(margin, distances / CLEARANCE), np.flatnonzero(np.isfinite(distances))


def stated_balls(model: Model, dataset: Dataset, stated: Guarantee) -> Balls:
    """The margin that a file states, with only those rows excused that lie too close for it.

    Nor can a file excuse a row from all of it: the row must keep half of what its distance allows.
    """
    close, least = np.empty(0, np.int64), np.zeros(len(dataset.y))
    if stated.excused_rows and np.isfinite(points := _points(model, dataset, stated.units)).all():
        allowed, close = row_radii(points, dataset.y, stated.radius)
        size = np.abs(points).max(axis=1) * points.shape[1] ** 0.5
        least = allowed / 2 - _BLURRED * (points.shape[1] + 1) * np.finfo(model.dtype).eps * size
    radii = list(stated.excused_radii)
    # The same rows have other numbers in a file without those that the build left out.
    if len(close) != len(radii):
        by_row = dict(zip(stated.excused_rows, radii, strict=True))
        close = close[np.isin(dataset.rows[close], stated.excused_rows)]
        radii = [by_row[row] for row in dataset.rows[close].tolist()]
    return Balls(stated.radius, stated.units, close, np.maximum(radii, least[close]))


def _points(model: Model, dataset: Dataset, units: str) -> np.ndarray:
    """The points that a build measures, so that a distance at the limit falls the same way.

    A changed graph must not bring rows nearer, by a far shift or by leaving out a column.
    """
    encoding, scaling = model.encoding, model.scaling
    points = encoding.apply(dataset.X)
    if scaling is not None and (units == "scaled" or (scaling.factor == 1).all()):
        shift = np.clip(scaling.shift, points.min(axis=0), points.max(axis=0))
        with np.errstate(all="ignore"):
            points = Scaling(shift, scaling.factor).apply(points)
    unread = encoding.codes == 0
    unread[encoding.source[movable_features(model)]] = False
    return np.hstack([points, np.nan_to_num(dataset.X[:, unread])]) if unread.any() else points


def prove_balls(
    models: Sequence[Model], dataset: Dataset, balls: Balls, jobs: int | None
) -> Guarantee:
    """Which of the ``balls`` every one of ``models`` is proved to keep the label in."""
    X, y, excused, units = dataset.X, dataset.y, balls.excused, balls.units
    wanted = np.full(len(y), float(balls.radius))
    wanted[excused] = 0 if balls.excused_radii is None else balls.excused_radii
    short = np.zeros(len(y), bool)
    for model in models:
        failed = ~certified_at(model, X, y, wanted, 2, units, jobs) & (wanted > 0)
        if balls.excused_radii is not None:
            # A bound that holds at one radius may still fail at a smaller one.
            best = certified_radii(model, X[failed], y[failed], 2, units, jobs)
            failed[failed] = best < wanted[failed]
        short |= failed
    if balls.excused_radii is None and not short.any():
        found = [certified_radii(m, X[excused], y[excused], 2, units, jobs) for m in models]
        wanted[excused] = np.minimum(np.min(found, axis=0), balls.radius)
    excused_rows, short_rows = (tuple(dataset.rows[rows].tolist()) for rows in (excused, short))
    return Guarantee(balls.radius, units, excused_rows, tuple(wanted[excused].tolist()), short_rows)
