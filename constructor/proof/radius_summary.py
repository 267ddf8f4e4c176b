"""The least and the median radius of many rows, and the share that has a given one.

Checking one radius is far quicker than searching for the best. So a sample shows about where the
two lie, all rows are checked against those marks, and only the rows that can decide are searched.
"""

from collections.abc import Sequence

import numpy as np

from constructor.data.dataset import Dataset
from constructor.model.layers import Model
from constructor.proof.certificate import Radii
from constructor.proof.radius import Certifier, check_radius

_FEW_ROWS = 128  # Up to so many, a sample saves nothing.
_FAR = 1.5  # No bound that fails at a radius is expected to hold at so many times that radius.
_CHEAP = 3e8  # In about nanoseconds, and so well under the time that a command takes to start.


def are_cheap(models: Sequence[Model], rows: int) -> bool:
    """Whether the radii of so many rows take so little time that nobody need ask for them."""
    # The factors are fitted to the time of a search. Most rows take only a third of one.
    search = sum(
        sum(model.hidden) * (350 + 20 * model.n_classes)
        + sum(3 * int(np.count_nonzero(layer.weight)) for layer in model.layers)
        for model in models
    )
    return min(rows, _FEW_ROWS + rows / 3) * search <= _CHEAP


class _Brackets:
    """For each row, the largest radius that is proved, and the least that was tried in vain."""

    def __init__(self, certifiers: Sequence[Certifier], dataset: Dataset) -> None:
        self.certifiers, self.X, self.y = certifiers, dataset.X, dataset.y
        self.low, self.high = np.zeros(len(self.y)), np.full(len(self.y), np.inf)
        self.searched = np.zeros(len(self.y), bool)

    def search(self, rows: np.ndarray) -> None:
        rows = rows[~self.searched[rows]]
        found = [each.radii(self.X[rows], self.y[rows]) for each in self.certifiers]
        self.low[rows], self.searched[rows] = np.maximum(self.low[rows], np.min(found, 0)), True

    def first_certified(self, rows: np.ndarray, marks: np.ndarray) -> np.ndarray:
        X, y, wanted = self.X[rows], self.y[rows], np.repeat(marks[:, None], len(rows), axis=1)
        return np.asarray(np.max([c.first_certified(X, y, wanted) for c in self.certifiers], 0))

    def check(self, rows: np.ndarray, marks: np.ndarray) -> None:
        marks = np.unique(marks[(marks > 0) & (marks < np.inf)])[::-1]
        if not len(marks):
            return
        place = self.first_certified(rows, marks)
        self.low[rows] = np.maximum(self.low[rows], np.append(marks, 0)[place])
        self.high[rows] = np.minimum(self.high[rows], np.append(np.inf, marks)[place])

    def undecided(self, rank: int) -> np.ndarray:
        """The rows whose search could raise the radius of this ``rank``."""
        level = np.partition(self.low, rank)[rank]
        if np.count_nonzero(self.searched & (self.low <= level)) > rank:
            return np.zeros(len(self.y), bool)
        return np.asarray(~self.searched & (self.low <= level) & (self.high > level))

    def narrow(self, ranks: list[int], marks: list[float]) -> None:
        """Check ``marks``, and search until the radii of these ``ranks`` are known."""
        rng, before = np.random.default_rng(0), np.inf
        while len(rows := np.flatnonzero(np.any([self.undecided(k) for k in ranks], axis=0))):
            # No mark parts rows with equal radii.
            if len(rows) <= _FEW_ROWS or len(rows) > 0.8 * before:
                self.search(rows)
                continue
            sample, rest = np.split(rng.permutation(rows), [round(len(rows) ** 0.5)])
            self.search(sample)
            guesses = self.low.copy()
            guesses[rest] = np.resize(self.low[sample], len(rest))
            # Two standard deviations of the rank that a sample's median has.
            doubt = round(len(rows) / len(sample) ** 0.5)
            places = [k + step for k in ranks if k for step in (-doubt, doubt)]
            places = np.clip([len(rest) // len(sample), *places], 0, len(guesses) - 1).tolist()
            guessed = np.sort(guesses)[places]
            # A far larger mark can wait, for the few rows that pass all of these.
            marks = [mark for mark in marks if mark < _FAR * guessed.max()]
            self.check(np.sort(rest), np.append(guessed, marks))
            marks, before = [], len(rows)


def summarise_radii(
    models: Sequence[Model],
    dataset: Dataset,
    asked: float | None,
    norm: str,
    units: str,
    jobs: int | None,
) -> Radii:
    """The least and the median certified radius, and the rows that lack the one ``asked`` for."""
    known = _Brackets([Certifier(model, norm, units, jobs) for model in models], dataset)
    count = len(dataset.y)
    ranks = [0, (count - 1) // 2]
    known.narrow(ranks, [] if asked is None else [asked])
    if asked is None:
        return Radii(norm, units, *np.partition(known.low, ranks)[ranks].tolist())
    short = np.flatnonzero((known.low < asked) | (known.low == 0))
    if len(short) <= _FEW_ROWS:  # A bound that fails at one radius may yet hold at a larger one.
        known.search(short)
        short = short[(known.low[short] < asked) | (known.low[short] == 0)]
    # A search stops a little under the best radius, so ask the rows that have not been asked.
    near = short[known.high[short] > asked]
    held = near[known.first_certified(near, check_radius([asked])) == 0]
    known.low[held] = asked
    short_rows = tuple(dataset.rows[np.setdiff1d(short, held)].tolist())
    least, median = np.partition(known.low, ranks)[ranks].tolist()
    return Radii(norm, units, least, median, float(asked), 1 - len(short_rows) / count, short_rows)
