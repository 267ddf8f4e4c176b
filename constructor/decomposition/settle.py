"""From a cover to finished faces: each solved again for the widest margin, then normalised."""

from dataclasses import dataclass, replace

import numpy as np

from constructor.decomposition.cover import Cover
from constructor.decomposition.space import Space, T, score_table
from constructor.geometry.planes import Plane, separate_rows
from constructor.geometry.soft import Softness
from constructor.parallel import Workers, checkpoint


@dataclass(frozen=True, eq=False)
class _Duty:
    """A face with the rows that it must hold, and those that it shuts out best."""

    plane: np.ndarray
    inside: np.ndarray
    outside: np.ndarray
    solver: str
    lost: np.ndarray


def settle(workers: Workers[Space], y: np.ndarray, found: Cover, solver: str) -> Cover:
    """The same cover without idle faces, scaled to u <= 0 on rows held and u >= 1 on the others."""
    space = workers.shared
    if not found.bounds:
        return found
    planes = found.planes / np.linalg.norm(found.planes[:, :-1], axis=1)[:, None]
    distances = score_table(space.points, np.arange(len(y)), planes)
    held = np.zeros(distances.shape, bool)
    shut = np.zeros(distances.shape, bool)
    lost = np.zeros(distances.shape, bool)
    bounds = []
    open_rows = np.arange(len(y))
    for cell, (faces, owner) in enumerate(zip(found.bounds, found.owners, strict=True)):
        checkpoint()
        home = found.homes[open_rows] == cell
        inside, open_rows = open_rows[home], open_rows[~home]
        outside = open_rows[y[open_rows] != owner]
        server = faces[distances[faces].take(outside, axis=1).argmax(axis=0)]
        shut[server, outside] = True
        bounds.append(np.flatnonzero(np.bincount(server)))
        held[np.ix_(bounds[-1], inside)] = True
        lost[np.ix_(bounds[-1], open_rows[y[open_rows] == owner])] = True

    used = np.flatnonzero(shut.any(axis=1))
    duties = (
        _Duty(
            found.planes[f],
            np.flatnonzero(held[f]),
            np.flatnonzero(shut[f]),
            solver,
            np.flatnonzero(lost[f]),
        )
        for f in used
    )
    settled = np.array(list(workers.run(_settle_face, duties)))
    return replace(found, planes=settled, bounds=[np.searchsorted(used, b) for b in bounds])


def _settle_face(space: Space, duty: _Duty) -> np.ndarray:
    plane = duty.plane
    low, high = _gap(space, duty, plane)
    if duty.solver != "auto" or (space.axes is None and T.pol):
        if T.lost:
            c = plane
            for r in (1, 0.1, 0.01):
                c = space.fit(
                    np.concatenate([duty.inside] * T.lost + [duty.lost]),
                    np.tile(duty.outside, T.lost),
                    c,
                    Softness(space.ridge * r * T.lost, 1.0, 1.0, 1e9),
                    5,
                )
                a, b = _gap(space, duty, c)
                if b - a > 0.5:
                    plane, low, high = c, a, b
                    break
            return np.append(plane[:-1], plane[-1] - low) / (high - low)
        solved = separate_rows(space.points, duty.inside, duty.outside, duty.solver, tolerance=0.05)
        if isinstance(solved, Plane):
            candidate = np.append(solved.normal, solved.offset)
            top, bottom = _gap(space, duty, candidate, slack=1.0)
            if top < bottom:
                plane = candidate
                low, high = _gap(space, duty, plane)
    return np.append(plane[:-1], plane[-1] - low) / max(high - low, np.finfo(float).eps)


def _gap(space: Space, duty: _Duty, plane: np.ndarray, slack: float = 0.0) -> tuple[float, float]:
    """The top score of the rows held and the least of those shut out, with their margins."""
    spare = (1 - slack) * np.linalg.norm(plane[:-1])
    inner = space.reach(duty.inside, plane, 1) - spare * space.slack[duty.inside]
    outer = space.reach(duty.outside, plane, -1) + spare * space.slack[duty.outside]
    return float(inner.max()), float(outer.min())
