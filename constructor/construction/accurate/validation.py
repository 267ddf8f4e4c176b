"""What the accurate method decides on held-out rows: the penalty, and whether to use a readout."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from constructor.construction.accurate import constants as c
from constructor.construction.accurate.features import (
    FeatureMatrix,
    Features,
    Map,
    Response,
    blocks_of,
)
from constructor.construction.accurate.fit import FeatureBlocks, fit_readout
from constructor.construction.accurate.planes import draw_planes
from constructor.construction.cells import Cells
from constructor.errors import NotProvedError
from constructor.model.inference import leads
from constructor.support.progress import listening, report


@dataclass(frozen=True, eq=False)
class _Fold:
    """A matrix whose kept blocks are the held-out rows and then the rows to fit."""

    matrix: FeatureMatrix
    y: np.ndarray
    held_blocks: int

    def indices(self, blocks: slice) -> np.ndarray:
        return np.concatenate(self.matrix.blocks[: len(self.matrix.kept)][blocks])

    def rows(self, blocks: slice) -> FeatureBlocks:
        return FeatureBlocks(self.matrix.kept[blocks], self.y[self.indices(blocks)])

    @property
    def held(self) -> slice:
        return slice(self.held_blocks)

    @property
    def fitted(self) -> slice:
        return slice(self.held_blocks, None)


@dataclass(frozen=True, eq=False)
class Tuned:
    """The best penalty, the first fold's weights there, and the held-out rows that it got wrong."""

    folds: list[_Fold]
    penalty: float
    weights: np.ndarray
    errors: int

    @property
    def matrix(self) -> FeatureMatrix:
        """The features of all rows."""
        return self.folds[0].matrix

    def refit(self, each: Map) -> np.ndarray:
        """The weights with the held-out rows put back."""
        report("Fitting the readout")
        return fit_readout(self.folds[0].rows(slice(None)), self.weights, self.penalty, each)


def tune_readout(
    points: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    response: Response,
    planes: int,
    each: Map,
    seed: int,
) -> Tuned | None:
    """Lower the penalty while held-out rows gain by it. None if nothing can be validated."""
    rng = np.random.default_rng(seed)
    fitted = rng.permutation(len(y))[: c.MOST_KEPT // (planes + 8 * n_classes)]
    fold_of = _stratified_folds(y[fitted])
    if np.count_nonzero(fold_of >= 0) < c.LEAST_HELD:
        return None
    folds = []
    for number in range(min(c.FOLDS, math.ceil(c.ENOUGH_HELD / np.count_nonzero(fold_of == 0)))):
        report("Drawing planes")
        held, rest = fitted[fold_of == number], fitted[fold_of != number]
        with np.errstate(all="ignore"):
            normals, offsets = draw_planes(points[rest], y[rest], planes, rng)
            features = Features.measured(normals, offsets, response, points[rest[:2048]])
        blocks = blocks_of(held) + blocks_of(rest)
        matrix = FeatureMatrix(
            features, points, blocks + blocks_of(np.setdiff1d(np.arange(len(y)), fitted)), []
        )
        matrix = replace(matrix, kept=list(each(matrix.block, range(len(blocks)))))
        if not all(np.abs([block.min(), block.max()]).max() < 1e6 for block in matrix.kept):
            return None  # Sums of squares would overflow, or have already.
        folds.append(_Fold(matrix, y, len(blocks_of(held))))
    return _best_penalty(folds, n_classes, each)


def _stratified_folds(y: np.ndarray) -> np.ndarray:
    """The fold of each row, dealt out class by class; -1 for the only row of a class."""
    order = np.argsort(y, kind="stable")
    order = order[np.bincount(y)[y[order]] > 1]
    fold_of = np.full(len(y), -1)
    fold_of[order] = np.arange(len(order)) % c.FOLDS
    return fold_of


def _best_penalty(folds: list[_Fold], n_classes: int, each: Map) -> Tuned:
    weights = [np.zeros((fold.matrix.kept[0].shape[1], n_classes), np.float32) for fold in folds]
    trials: list[tuple[float, Tuned]] = []
    for done, penalty in enumerate(map(float, c.PENALTIES)):
        report("Choosing the penalty", done, len(c.PENALTIES))
        held_leads = []
        for number, fold in enumerate(folds):
            weights[number] = fit_readout(fold.rows(fold.fitted), weights[number], penalty, each)
            held = fold.rows(fold.held)
            held_leads.append(leads(held.scores(weights[number], each), held.y))
        lead = np.concatenate(held_leads)
        # A count of errors is too coarse to choose by, and the hinge loss is swayed by outliers.
        loss = float(np.clip(1 / 2 - lead / (2 * c.BLUR), 0, 1).sum())
        trials.append((loss, Tuned(folds, penalty, weights[0], int(np.sum(lead <= 0)))))
        best = int(np.argmin([loss for loss, _ in trials]))
        if loss > trials[best][0] * (1 + c.NO_BETTER) + 1 or done - best >= 2:
            break
    return trials[best][1]


def beats_compact(
    points: np.ndarray, y: np.ndarray, tuned: Tuned, compact: Callable[..., Cells]
) -> bool:
    """False if compact networks, built on the same folds, do as well on the held-out rows."""
    allowed = tuned.errors + c.WORTH_NODES * sum(len(f.indices(f.held)) for f in tuned.folds)
    errors = 0
    for fold in tuned.folds:
        rows, held = np.sort(fold.indices(fold.fitted)), fold.indices(fold.held)
        if len(rows) * points.shape[1] > c.MOST_FOR_COMPACT or len(np.unique(y[rows])) <= y.max():
            return True
        report("Trying the compact network")
        try:
            with listening(None):
                cells = compact(points[rows], y[rows], max_nodes=_most_nodes(len(rows)))
        except NotProvedError:
            return True
        errors += int(np.sum(_labels(cells, points[held]) != y[held]))
        if errors > allowed:
            return True
    return False


def _most_nodes(rows: int) -> int:
    """A compact network that needs more nodes than this is learning its rows by heart."""
    return 64 + min(rows // 100, 512)


def _labels(cells: Cells, points: np.ndarray) -> np.ndarray:
    inside = points @ cells.normals.T + cells.offsets < 1 / 2
    logits = np.zeros((len(points), cells.votes.shape[1]))
    logits[:, cells.default] = 1 / 2
    for bound, votes in zip(cells.bounds, cells.votes, strict=True):
        logits[inside[:, bound].all(axis=1)] += votes
    return logits.argmax(axis=1)
