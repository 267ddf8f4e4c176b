"""A user's own planes, checked against the rows and put between the parts."""

import itertools

import numpy as np

from constructor.construction.parts.parts import Parts
from constructor.construction.parts.split import Separation
from constructor.errors import InputError

_ROOM = 1 + 1e-6  # Keeps the nearest row at u <= 0 or u >= 1 however its sum is rounded.


def separation_by(
    points: np.ndarray, parts: Parts, weights: np.ndarray, biases: np.ndarray
) -> Separation:
    """For each two named parts, the plane ``weights @ x + biases = 0`` furthest from both.

    The plane stays where it is, as u = 1/2. Only its scale and its sign are chosen.
    """
    assert parts.names is not None
    lengths = np.linalg.norm(weights, axis=1)
    if not lengths.all():
        raise InputError(f"Plane {np.argmin(lengths)} has only zeros for weights.")
    weights, biases = weights / lengths[:, None], biases / lengths
    heights = (points[rows] @ weights.T + biases for rows in parts.rows)
    low, high = np.stack([(h.min(axis=0), h.max(axis=0)) for h in heights], axis=1)

    chosen, signs, spans = [], [], []
    clearances = np.full(len(biases), np.inf)
    for a, b in itertools.combinations(range(len(parts)), 2):
        if parts.owners[a] == parts.owners[b]:
            continue
        clear = np.stack([np.minimum(-high[a], low[b]), np.minimum(low[a], -high[b])])
        flipped, plane = np.unravel_index(clear.argmax(), clear.shape)
        if not clear[flipped, plane] > 0:
            raise InputError(
                f"None of the planes passes between {parts.names[a]} and {parts.names[b]} "
                "without touching a row."
            )
        clearances[plane] = min(clearances[plane], clear[flipped, plane])
        chosen.append(plane)
        signs.append(-1 if flipped else 1)
        spans.append((a, a + 1, b, b + 1))
    # One scale for all uses of a plane, so that parts can share it as one face.
    scales = np.array(signs) * _ROOM / (2 * clearances[chosen])
    normals, offsets = weights[chosen] * scales[:, None], biases[chosen] * scales + 1 / 2
    return Separation(parts, normals, offsets, np.array(spans, np.int64))
