"""The radius that each row is owed when the user asks for a margin."""

import numpy as np

from constructor.geometry.neighbours import rival_distances

# Two balls of radius R need 2 R between their centres. The rest is room for a face's own gap.
CLEARANCE = 2.2


def row_radii(points: np.ndarray, y: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row's radius, and the rows that get less because another class is within 2.2 margins."""
    distances = rival_distances(points, y, CLEARANCE * margin)
    return np.minimum(margin, distances / CLEARANCE), np.flatnonzero(np.isfinite(distances))
