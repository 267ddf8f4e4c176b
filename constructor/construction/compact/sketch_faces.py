"""From a soft sketch to faces, each of which holds a row or shuts it out, and no in-between."""

from dataclasses import dataclass

import numpy as np

from constructor.construction.compact.face import WORTHWHILE, place
from constructor.construction.compact.margin_faces import margin_faces, needed
from constructor.construction.compact.sketch import Sketch, sharpen, spread_along
from constructor.construction.compact.space import Space, score_table
from constructor.geometry.least_change import Whitening, nudge
from constructor.geometry.soft import Softness
from constructor.support.parallel import Workers

_LEAST_HELD = 0.3  # A sketch that holds a smaller share of its rows has missed their shape.
_NEAR = 2.0  # Rows that clear a sketched plane by more than this have no say in its fate.
_LOAD = 0.02  # About the variance that nudging may add to the scores of unseen rows.
_FEATURES_PER_CAPPED_ROW = 32
_CLEARANCE = 0.05  # What a nudged face gives each row, where the sketch's margin is 1.


@dataclass(frozen=True, eq=False)
class Faces:
    """Planes, the rows inside that they hold, and the rows outside that they still let in."""

    planes: list[np.ndarray]
    held: np.ndarray
    left: np.ndarray


@dataclass(frozen=True, eq=False)
class _Task:
    inside: np.ndarray
    outside: np.ndarray
    plane: np.ndarray
    cloud: Whitening | None = None
    inner_clearance: float = _CLEARANCE


def faces_from_sketch(
    workers: Workers[Space], inside: np.ndarray, outside: np.ndarray, sketch: Sketch
) -> Faces:
    """Faces that follow ``sketch``, or none if it is of no use."""
    space = workers.shared
    if space.axes is None:
        faces = _slide(space, inside, outside, sharpen(space, inside, outside, sketch.planes))
    elif space.owed:
        server = score_table(space.outline, outside, sketch.planes).argmax(axis=0)
        groups = [(inside, outside[server == face]) for face in np.unique(server)]
        planes = [plane for some in workers.run(_margin_faces, groups) for plane in some]
        faces = _as_they_are(space, inside, outside, needed(space, outside, planes))
    else:
        inner = score_table(space.outline, inside, sketch.planes)
        outer = score_table(space.outline, outside, sketch.planes)
        lifted = np.column_stack([sketch.planes[:, :-1] @ space.axes.T, sketch.planes[:, -1]])
        if sketch.cloud is None:
            tasks = _near_rows(inside, inner, outside, outer, lifted, None)
            faces = _slide(space, inside, outside, np.array(list(workers.run(_widen, tasks))))
        else:
            tasks = _nudges(space, inside, inner, outside, outer, lifted, sketch.cloud)
            faces = _as_they_are(space, inside, outside, list(workers.run(_nudge, tasks)))
    useful = faces.planes and len(faces.held) and len(faces.left) < len(outside)
    return faces if useful else Faces([], inside, outside)


def _slide(space: Space, inside: np.ndarray, outside: np.ndarray, planes: np.ndarray) -> Faces:
    """Give each plane its best offset against the rows outside that it serves best."""
    held = inside[score_table(space.points, inside, planes).max(axis=0) < 0.5]
    if len(held) < _LEAST_HELD * len(inside):
        return Faces([], inside, outside)
    outer = space.reaches(outside, planes, -1)
    server, stays = outer.argmax(axis=0), np.ones(len(outside), bool)
    faces = []
    for face, plane in enumerate(planes):
        served = np.flatnonzero(stays & (server == face))
        cut = place(space, held, outside[served], plane) if len(served) else None
        if cut is not None and cut.worth >= WORTHWHILE:
            faces.append(cut.plane)
            held = held[cut.holds]
            stays &= outer[face] <= plane[-1] - cut.plane[-1]
    return Faces(faces, held, outside[stays])


def _as_they_are(
    space: Space, inside: np.ndarray, outside: np.ndarray, planes: list[np.ndarray]
) -> Faces:
    if not planes:
        return Faces([], inside, outside)
    held = inside[space.reaches(inside, np.array(planes), 1).max(axis=0) <= 0]
    left = outside[space.reaches(outside, np.array(planes), -1).max(axis=0) <= 0]
    return Faces(planes if len(held) >= _LEAST_HELD * len(inside) else [], held, left)


def _near_rows(
    inside: np.ndarray,
    inner: np.ndarray,
    outside: np.ndarray,
    outer: np.ndarray,
    planes: np.ndarray,
    cloud: Whitening | None,
) -> list[_Task]:
    """For each plane that serves a row outside best, the rows on both sides that are near it."""
    server, best = outer.argmax(axis=0), outer.max(axis=0)
    tasks = []
    for face in np.unique(server):
        served = server == face
        near_inside = inner[face] >= min(-_NEAR, inner[face].max())
        near_outside = served & (best <= max(_NEAR, best[served].min()))
        tasks.append(_Task(inside[near_inside], outside[near_outside], planes[face], cloud))
    return tasks


def _nudges(
    space: Space,
    inside: np.ndarray,
    inner: np.ndarray,
    outside: np.ndarray,
    outer: np.ndarray,
    planes: np.ndarray,
    cloud: Whitening,
) -> list[_Task]:
    """Make the sketch exact in a way that leaves its answer on unseen rows almost as it is.

    Each plane is nudged over the rows that are just on its wrong side. Deeper rows would bend it
    too much: those inside are left to a later cell, and those outside are cut off by caps, planes
    that pass just under a few rows and well over all rows inside.
    """
    server, best = outer.argmax(axis=0), outer.max(axis=0)
    kept, shallow = np.ones(len(inside), bool), np.ones(len(outside), bool)
    for face in range(len(planes)):
        served = server == face
        depths = np.concatenate([inner[face], -best[served]])
        depths = np.sort(depths[depths > 0])
        too_deep = depths[np.cumsum(depths**2) > _LOAD * space.width]
        limit = too_deep[0] if len(too_deep) else np.inf
        kept &= inner[face] < limit
        shallow &= ~served | (-best < limit)
    if np.count_nonzero(kept) < _LEAST_HELD * len(inside) or not shallow.any():
        return []
    held = inside[kept]
    tasks = _near_rows(held, inner[:, kept], outside[shallow], outer[:, shallow], planes, cloud)
    level = np.append(np.zeros(space.width), -1.0)
    groups = _groups(space.outline, outside[~shallow], space.width // _FEATURES_PER_CAPPED_ROW)
    return tasks + [_Task(held, group, level, cloud, 0.5) for group in groups]


def _groups(points: np.ndarray, rows: np.ndarray, most: int) -> list[np.ndarray]:
    """``rows`` in groups of ``most`` or fewer, with like rows together."""
    count = -(-len(rows) // most)
    if count <= 1:
        return [rows] * count
    ranked = rows[np.argsort(spread_along(points[rows], np.random.default_rng(0)))]
    cut = len(rows) * (count // 2) // count
    return _groups(points, ranked[:cut], most) + _groups(points, ranked[cut:], most)


def _widen(space: Space, task: _Task) -> np.ndarray:
    """A plane sketched in the leading axes, solved again on all features."""
    softness = Softness(space.ridge / 10, 2.7, 1.0, 2.0)
    return space.fit(task.inside, task.outside, task.plane, softness, 1)


def _margin_faces(space: Space, sides: tuple[np.ndarray, np.ndarray]) -> list[np.ndarray]:
    return margin_faces(space, *sides)


def _nudge(space: Space, task: _Task) -> np.ndarray:
    assert task.cloud is not None
    sizes = len(task.inside), len(task.outside)
    rows = np.concatenate([task.inside, task.outside])
    clearance = np.repeat([task.inner_clearance, _CLEARANCE], sizes)
    return nudge(space.points, rows, np.repeat([-1, 1], sizes), clearance, task.plane, task.cloud)
