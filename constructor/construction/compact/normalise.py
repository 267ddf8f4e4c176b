"""From a cover to finished faces: each solved again for the widest margin, then normalised."""

from dataclasses import dataclass, replace

import numpy as np

from constructor.construction.compact import constants
from constructor.construction.compact.cover import Cover
from constructor.construction.compact.face import centred
from constructor.construction.compact.space import Space, score_table
from constructor.geometry.planes import separate_rows
from constructor.support.parallel import Workers, checkpoint


@dataclass(frozen=True, eq=False)
class _Sides:
    """A face with the rows that it must hold, and those that it shuts out best."""

    plane: np.ndarray
    inside: np.ndarray
    outside: np.ndarray
    solver: str


def normalise_faces(workers: Workers[Space], y: np.ndarray, found: Cover, solver: str) -> Cover:
    """The same cover without idle faces, scaled to u <= 0 on rows held and u >= 1 on the others."""
    space = workers.shared
    if not found.bounds:
        return found
    planes = found.planes / np.linalg.norm(found.planes[:, :-1], axis=1)[:, None]
    distances = score_table(space.points, np.arange(len(y)), planes)
    held = np.zeros(distances.shape, bool)
    shut = np.zeros(distances.shape, bool)
    bounds = []
    open_rows = np.arange(len(y))
    for cell, (faces, owner) in enumerate(zip(found.bounds, found.owners, strict=True)):
        checkpoint()
        in_cell = found.cell_of[open_rows] == cell
        inside, open_rows = open_rows[in_cell], open_rows[~in_cell]
        outside = open_rows[y[open_rows] != owner]
        assigned = faces[distances[faces].take(outside, axis=1).argmax(axis=0)]
        shut[assigned, outside] = True
        bounds.append(np.flatnonzero(np.bincount(assigned)))
        held[np.ix_(bounds[-1], inside)] = True

    used = np.flatnonzero(shut.any(axis=1))
    tasks, margins = [], space.radii - space.slack
    for face in used:
        inside, outside = np.flatnonzero(held[face]), np.flatnonzero(shut[face])
        if not _solves_again(space, solver):
            # Only the closest row on each side is needed, to measure the gap.
            inside = inside[[(distances[face, inside] + margins[inside]).argmax()]]
            outside = outside[[(distances[face, outside] - margins[outside]).argmin()]]
        tasks.append(_Sides(found.planes[face], inside, outside, solver))
    normalised = np.array(list(workers.run(_normalise_face, tasks)))
    return replace(found, planes=normalised, bounds=[np.searchsorted(used, b) for b in bounds])


def _solves_again(space: Space, solver: str) -> bool:
    """With many features, a soft plane does better on unseen rows than the widest one."""
    return solver != "auto" or space.width < constants.NARROW


def _normalise_face(space: Space, sides: _Sides) -> np.ndarray:
    """The face with its gap from u = 0 to u = 1."""
    plane = sides.plane
    if _solves_again(space, sides.solver):
        solved = separate_rows(
            space.points, sides.inside, sides.outside, sides.solver, tolerance=0.05
        )
        widest = centred(space, sides.inside, sides.outside, solved)
        plane = plane if widest is None else widest
    low, high = _gap(space, sides, plane)
    if space.axes is not None and plane is sides.plane and low < 0 < high:
        # The search chose where in its gap this face lies, so that stays the middle.
        half = max(min(-low, high), (high - low) / 32)
        low = min(max(-half, low), high - 2 * half)
        high = low + 2 * half
    return np.append(plane[:-1], plane[-1] - low) / max(high - low, np.finfo(float).eps)


def _gap(space: Space, sides: _Sides, plane: np.ndarray) -> tuple[float, float]:
    """The top score of the rows held and the least of those shut out, with their margins."""
    length = np.linalg.norm(plane[:-1])
    inner = space.reach(sides.inside, plane, 1) - length * space.slack[sides.inside]
    outer = space.reach(sides.outside, plane, -1) + length * space.slack[sides.outside]
    return float(inner.max()), float(outer.min())
