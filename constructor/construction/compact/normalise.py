"""From a cover to finished faces: each solved again for the widest margin, then normalised."""

from dataclasses import dataclass, replace

import numpy as np

from constructor.construction.compact.cover import Cover
from constructor.construction.compact.face import centred
from constructor.construction.compact.space import NARROW, Space, score_table
from constructor.geometry.planes import separate_rows
from constructor.support.parallel import Workers, checkpoint


@dataclass(frozen=True, eq=False)
class _Duty:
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
        home = found.cell_of[open_rows] == cell
        inside, open_rows = open_rows[home], open_rows[~home]
        outside = open_rows[y[open_rows] != owner]
        server = faces[distances[faces].take(outside, axis=1).argmax(axis=0)]
        shut[server, outside] = True
        bounds.append(np.flatnonzero(np.bincount(server)))
        held[np.ix_(bounds[-1], inside)] = True

    used = np.flatnonzero(shut.any(axis=1))
    duties, owed = [], space.radii - space.slack
    for face in used:
        inside, outside = np.flatnonzero(held[face]), np.flatnonzero(shut[face])
        if not _solves_again(space, solver):
            # Only the closest row on each side is needed, to measure the gap.
            inside = inside[[(distances[face, inside] + owed[inside]).argmax()]]
            outside = outside[[(distances[face, outside] - owed[outside]).argmin()]]
        duties.append(_Duty(found.planes[face], inside, outside, solver))
    normalised = np.array(list(workers.run(_normalise_face, duties)))
    return replace(found, planes=normalised, bounds=[np.searchsorted(used, b) for b in bounds])


def _solves_again(space: Space, solver: str) -> bool:
    """With many features, a soft plane does better on unseen rows than the widest one."""
    return solver != "auto" or space.width < NARROW


def _normalise_face(space: Space, duty: _Duty) -> np.ndarray:
    """The face with its gap from u = 0 to u = 1."""
    plane = duty.plane
    if _solves_again(space, duty.solver):
        solved = separate_rows(space.points, duty.inside, duty.outside, duty.solver, tolerance=0.05)
        widest = centred(space, duty.inside, duty.outside, solved)
        plane = plane if widest is None else widest
    low, high = _gap(space, duty, plane)
    if space.axes is not None and plane is duty.plane and low < 0 < high:
        # The search chose where in its gap this face lies, so that stays the middle.
        half = max(min(-low, high), (high - low) / 32)
        low = min(max(-half, low), high - 2 * half)
        high = low + 2 * half
    return np.append(plane[:-1], plane[-1] - low) / max(high - low, np.finfo(float).eps)


def _gap(space: Space, duty: _Duty, plane: np.ndarray) -> tuple[float, float]:
    """The top score of the rows held and the least of those shut out, with their margins."""
    spare = np.linalg.norm(plane[:-1])
    inner = space.reach(duty.inside, plane, 1) - spare * space.slack[duty.inside]
    outer = space.reach(duty.outside, plane, -1) + spare * space.slack[duty.outside]
    return float(inner.max()), float(outer.min())
