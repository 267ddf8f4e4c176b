"""Cells for the rows that no rounding keeps, grown from integer faces alone.

Two rows with different codes always have an 8-bit face between them, so this search always ends.
"""

import numpy as np

from constructor.construction.integer.draft import Draft, split_votes
from constructor.construction.integer.weights import eight_bits
from constructor.errors import TooLargeError
from constructor.model.inference import leads
from constructor.support.parallel import checkpoint
from constructor.support.progress import report


def add_corrections(draft: Draft, logits: np.ndarray, most: int) -> None:
    """Add at most ``most`` faces and cells, so that every row is right.

    A new cell shuts out all rows of other classes, so its vote can do no row any harm.
    """
    wrong, total = draft.wrong(logits), len(draft.wrong(logits))
    deficits = 1 - leads(logits[wrong], draft.y[wrong])
    faces: list[np.ndarray] = []
    votes, nodes = [], 0
    while len(wrong):
        report("Covering the rows that rounding lost", total - len(wrong), total)
        label = draft.y[wrong[0]]
        faces.append(_cell_round(draft.inputs, wrong[0], np.flatnonzero(draft.y != label)))
        if (nodes := nodes + len(faces[-1]) + 1) > most:
            raise TooLargeError(
                f"Rounding to int8 loses {total:,} rows, and the cells that win them back pass "
                "the limit on hidden nodes. Raise --max-nodes, or use --dtype float32."
            )
        held = (draft.inputs[wrong] @ faces[-1][:, :-1].T + faces[-1][:, -1] <= 0).all(axis=1)
        votes.append(np.eye(1, logits.shape[1], label)[0] * deficits[held].max())
        wrong, deficits = wrong[~held], deficits[~held]
    if not faces:
        return
    planes, (gains, rounded) = np.vstack(faces), split_votes(np.array(votes))
    own = np.repeat(np.eye(len(faces), dtype=np.float32), [len(f) for f in faces], axis=1)
    old = np.pad(draft.members, ((0, 0), (0, len(planes))))
    draft.members = np.vstack([old, np.pad(own, ((0, 0), (len(draft.offsets), 0)))])
    draft.weights = np.vstack([draft.weights, planes[:, :-1]])
    draft.offsets = np.append(draft.offsets, planes[:, -1])
    draft.gains, draft.votes = np.append(draft.gains, gains), np.vstack([draft.votes, rounded])


def _cell_round(inputs: np.ndarray, row: int, rivals: np.ndarray) -> np.ndarray:
    """Faces ``[w, b]``, each midway between ``row`` and the nearest rival that is still inside."""
    steps = inputs[rivals] - inputs[row].astype(np.float32)
    distances = np.einsum("ij,ij->i", steps, steps)
    faces = []
    while len(steps):
        checkpoint()
        nearest = steps[distances.argmin()].astype(float)
        # No weight has the opposite sign to its step and one is not 0, so the rival scores above 0.
        weights = np.rint(eight_bits(nearest)[0] * nearest)
        level = weights @ nearest // 2
        assert nearest.any(), "Rows with equal codes are refused before the search."
        faces.append(np.append(weights, -(weights @ inputs[row] + level)))
        inside = steps @ weights <= level
        steps, distances = steps[inside], distances[inside]
    return np.array(faces)
