"""The accurate method: a readout for unseen rows, and corrections that make it exact.

Layer 1 is many planes drawn from the rows. A convex problem turns their outputs into a score for
each class. The rows that these scores get wrong, or right by too little for the proof, are then
outvoted by caps, and failing that by cells.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from constructor.construction.accurate import constants as c
from constructor.construction.accurate.caps import Cap, cap_rows
from constructor.construction.accurate.cells import correction_cells
from constructor.construction.accurate.features import Map, Response, block_map, rounding_noise
from constructor.construction.accurate.validation import Tuned, beats_compact, tune_readout
from constructor.construction.cells import Cells
from constructor.construction.compact.attempts import compact_cells
from constructor.errors import NotProvedError
from constructor.model.inference import leads


@dataclass(frozen=True, eq=False)
class Readout:
    """The accurate method's nodes, in float64, and the ``cells`` that outvote them.

    Layer 1 is ``z = response(normals @ x + offsets)``. The scores ``score_weight @ z + score_bias``
    sum to 0, and stay under ``highest`` on the rows. ``cap_weight @ z + cap_bias`` is at least 1
    on the rows of a cap, and at most 0 on the rows of all classes but its owner. Its rows' scores
    trail by up to ``cap_needs``.
    """

    normals: np.ndarray
    offsets: np.ndarray
    score_weight: np.ndarray
    score_bias: np.ndarray
    highest: float
    cap_weight: np.ndarray
    cap_bias: np.ndarray
    cap_owners: np.ndarray
    cap_needs: np.ndarray
    cells: Cells

    @property
    def hidden(self) -> tuple[int, int]:
        """The sizes of the two hidden layers."""
        faces, cells = self.cells.hidden
        return faces + len(self.offsets), cells + len(self.cap_bias) + len(self.score_bias)


def find_readout(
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
) -> Readout | None:
    """A readout with every row of ``points`` right, or None where the compact network is better.

    That is where the compact one validates as well as the readout, where the rows are too
    few to validate anything, where the corrections would pass ``max_nodes``, and for an
    activation that cannot pass scores on, whose ``response`` is None.
    """
    compact = partial(compact_cells, solver=solver, jobs=jobs, seed=seed)
    whole = partial(compact, n_classes=n_classes, default=default)
    planes = min(c.MOST_PLANES, (max_nodes - n_classes) * 2 // 3)
    if response is not None and planes >= c.LEAST_PLANES:
        with block_map(jobs) as each:
            tuned = tune_readout(points, y, n_classes, response, planes, each, seed)
            if tuned is not None and beats_compact(points, y, tuned, whole):
                try:
                    return _corrected(tuned, y, each, compact, solver, radii, max_nodes)
                except NotProvedError:
                    pass  # The compact network may still fit, or else says why nothing does.
    return None


def _corrected(
    tuned: Tuned,
    y: np.ndarray,
    each: Map,
    compact: Callable[..., Cells],
    solver: str,
    radii: np.ndarray | None,
    max_nodes: int,
) -> Readout:
    """The readout on all rows, with its corrections."""
    matrix, weights = tuned.matrix, tuned.refit(each)
    features, n_classes = matrix.features, weights.shape[1]
    score_weight, score_bias = features.on_outputs(weights)
    scores = matrix.times(weights, each)
    noise = c.NOISE_FACTOR * rounding_noise(matrix, each)
    room = noise[:, None] * np.linalg.norm(weights, axis=0)
    if radii is not None:
        # Interval bounds on a dense readout are too loose for any radius, so cells take every row.
        room += radii[:, None] * (np.abs(score_weight) @ np.linalg.norm(features.normals, axis=1))
    highest = float((scores + room).max())
    if not np.isfinite(highest):
        raise NotProvedError("The readout overflows.")
    own = np.arange(n_classes) == y[:, None]
    lead = leads(scores + np.where(own, -room, room), y)
    wrong = np.flatnonzero(lead < c.LEAST_LEAD) if radii is None else np.arange(len(y))

    spare = max_nodes - len(features.offsets) - n_classes
    caps: list[Cap] = []
    if len(wrong) and radii is None:
        most = min(c.MOST_HEIGHTS // len(y), spare)
        caps = cap_rows(matrix, y, wrong, noise, each, solver=solver, most=most)
    left = np.setdiff1d(wrong, [row for cap in caps for row in cap.rows])
    cells = correction_cells(matrix.points, y, n_classes, left, compact, radii, spare - len(caps))
    cap_weight, cap_bias = features.on_outputs(
        np.column_stack([weights[:, :0], *(cap.weights for cap in caps)])
    )
    return Readout(
        features.normals.astype(float),
        features.offsets.astype(float),
        score_weight,
        score_bias,
        highest,
        cap_weight,
        cap_bias + [cap.offset for cap in caps],
        y[[cap.rows[0] for cap in caps]],
        np.array([c.LEAST_LEAD - lead[cap.rows].min() for cap in caps]),
        cells,
    )
