"""The accurate method: a readout for unseen rows, and corrections that make it exact.

Layer 1 is many planes drawn from the rows. A convex problem turns their outputs into a score for
each class. The rows that these scores get wrong, or right by too little for the proof, are then
outvoted by caps, and failing that by cells.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from constructor.decomposition.accurate_caps import Cap, cap_rows
from constructor.decomposition.accurate_features import Map, Response, block_map, rounding_noise
from constructor.decomposition.accurate_fit import leads
from constructor.decomposition.accurate_validation import Tuned, compact_errors, tune_readout
from constructor.decomposition.cells import Cells
from constructor.decomposition.compact import compact_cells, cover_rows
from constructor.errors import NotProvedError, TooLargeError
from constructor.progress import report

LEAST_LEAD = 1 / 32
"""A row is left to the readout if its score leads by this much after rounding."""

_MOST_PLANES = 2560
_PLANES_A_COLUMN = 192
_MOST_CAPS = 1024
_MOST_HEIGHTS = 2**26  # Rows times caps. Each try at a cap is checked on all rows.
_SPARE = 1.25  # The scores measured here are rounded too.


@dataclass(frozen=True, eq=False)
class Readout:
    """The nodes that the accurate method puts beside its cells, in float64.

    Layer 1 is ``z = response(normals @ x + offsets)``. The scores ``score_weight @ z + score_bias``
    sum to 0, and stay under ``highest`` on the rows. ``cap_weight @ z + cap_bias`` is at least 1
    on the rows of a cap, and at most 0 on the rows of all classes but its owner.
    """

    normals: np.ndarray
    offsets: np.ndarray
    score_weight: np.ndarray
    score_bias: np.ndarray
    highest: float
    cap_weight: np.ndarray
    cap_bias: np.ndarray
    cap_owners: np.ndarray


@dataclass(frozen=True, eq=False)
class Design:
    """A readout and the cells that outvote it. With no readout, the cells are a compact network."""

    cells: Cells
    readout: Readout | None

    @property
    def hidden(self) -> tuple[int, int]:
        """The sizes of the two hidden layers."""
        faces, cells = self.cells.hidden
        if (readout := self.readout) is None:
            return faces, cells
        return faces + len(readout.offsets), cells + len(readout.cap_bias) + len(readout.score_bias)


def accurate_design(
    points: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    response: Response | None,
    *,
    solver: str = "auto",
    radii: np.ndarray | None = None,
    default: int | None = None,
    max_nodes: int,
    jobs: int | None = None,
    seed: int = 0,
) -> Design:
    """The design that does best on held-out rows, with every row of ``points`` right.

    That is the compact network where it validates as well as the readout, where the rows are too
    few to validate anything, where the corrections would pass ``max_nodes``, and for an
    activation that cannot pass scores on, whose ``response`` is None.
    """
    compact = partial(
        compact_cells, n_classes=n_classes, solver=solver, default=default, jobs=jobs, seed=seed
    )
    planes = min(
        _MOST_PLANES,
        _PLANES_A_COLUMN * points.shape[1],
        max(256, len(y) // 3),
        (max_nodes - n_classes) * 2 // 3,
    )
    if response is not None and planes >= n_classes**0.5 + 8:
        cover = partial(cover_rows, points, radii=radii, seed=seed)
        with block_map(jobs) as each:
            tuned = tune_readout(points, y, n_classes, response, planes, each, seed)
            if tuned is not None and tuned.errors < compact_errors(points, y, tuned, compact):
                try:
                    return _mended(tuned, y, each, cover, solver, radii, max_nodes)
                except NotProvedError:
                    pass
            del tuned
    return Design(compact(points, y, radii=radii, max_nodes=max_nodes), None)


def _mended(
    tuned: Tuned,
    y: np.ndarray,
    each: Map,
    cover: Callable[..., tuple],
    solver: str,
    radii: np.ndarray | None,
    max_nodes: int,
) -> Design:
    """The readout on all rows, with its corrections."""
    table, weights = tuned.table, tuned.refit(each)
    features, n_classes = table.features, weights.shape[1]
    score_weight, score_bias = features.on_outputs(weights)
    scores = table.times(weights, each)
    noise = _SPARE * rounding_noise(table, each)
    room = noise[:, None] * np.linalg.norm(weights, axis=0)
    if radii is not None:
        # Interval bounds on a dense readout are too loose for any radius, so cells take every row.
        room += radii[:, None] * (np.abs(score_weight) @ np.linalg.norm(features.normals, axis=1))
    highest = float((scores + room).max())
    if not np.isfinite(highest):
        raise NotProvedError("The readout overflows.")
    own = np.arange(n_classes) == y[:, None]
    sure = leads(scores + np.where(own, -room, room), y) >= LEAST_LEAD
    wrong = np.flatnonzero(~sure) if radii is None else np.arange(len(y))

    spare = max_nodes - len(features.offsets) - n_classes
    caps: list[Cap] = []
    if len(wrong) and radii is None:
        most = min(_MOST_CAPS, _MOST_HEIGHTS // len(y), spare)
        caps = cap_rows(table, y, wrong, noise, each, solver=solver, most=most)
    left = np.setdiff1d(wrong, [row for cap in caps for row in cap.rows])
    cells = _correction_cells(table.points, y, n_classes, left, cover, spare - len(caps))
    cap_weight, cap_bias = features.on_outputs(
        np.column_stack([weights[:, :0], *(cap.weights for cap in caps)])
    )
    readout = Readout(
        features.normals.astype(float),
        features.offsets.astype(float),
        score_weight,
        score_bias,
        highest,
        cap_weight,
        cap_bias + [cap.offset for cap in caps],
        y[[cap.rows[0] for cap in caps]],
    )
    return Design(cells, readout)


def _correction_cells(
    points: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    wrong: np.ndarray,
    cover: Callable[..., tuple],
    most: int,
) -> Cells:
    """Cells that hold the rows ``wrong``, each shutting out the rows of all other classes."""
    normals, offsets = np.empty((0, points.shape[1])), np.empty(0)
    bounds: list[np.ndarray] = []
    owners: list[int] = []
    labels = np.unique(y[wrong])
    for done, label in enumerate(labels):
        report("Covering rows", done, len(labels))
        new_normals, new_offsets, new_bounds = cover(
            wrong[y[wrong] == label], np.flatnonzero(y != label)
        )
        bounds += [bound + len(offsets) for bound in new_bounds]
        owners += [label] * len(new_bounds)
        normals, offsets = np.vstack([normals, new_normals]), np.append(offsets, new_offsets)
        if len(offsets) + len(bounds) > most:
            raise TooLargeError("The corrections need too many nodes.")
    votes = (np.array(owners)[:, None] == np.arange(n_classes)).astype(float)
    return Cells(normals, offsets, tuple(bounds), np.array(owners, dtype=int), votes, default=0)
