"""One face at a time: a plane that shuts out many rows of other classes and few of its own.

A face *holds* a row if the row's whole ball scores at most 0, and *shuts it out* if the whole
ball scores more than 0.
"""

from dataclasses import dataclass

import numpy as np

from constructor.construction.compact import constants
from constructor.construction.compact.sketch import mean_row
from constructor.construction.compact.space import Space
from constructor.errors import NotProvedError
from constructor.geometry.planes import Overlap, Plane
from constructor.geometry.products import scores
from constructor.geometry.soft import Softness, between


@dataclass(frozen=True, eq=False)
class Cut:
    """A face, which of the given rows it holds and shuts out, and how good a trade that is."""

    plane: np.ndarray
    holds: np.ndarray
    shuts_out: np.ndarray
    worth: float


def place(space: Space, inside: np.ndarray, outside: np.ndarray, plane: np.ndarray) -> Cut | None:
    """Slide ``plane`` to its best offset. None if no offset holds a row and shuts one out.

    The gain is the logarithm of the factor by which the rows outside shrink, counted from a
    number that one more face can always deal with. The loss is the same for the rows inside.
    """
    inner, outer = space.reach(inside, plane, 1), space.reach(outside, plane, -1)
    ranked = np.sort(outer)
    tops = np.sort(inner)
    first = max(int(np.searchsorted(tops, ranked[0])) - 1, 0)
    last = int(np.searchsorted(tops, ranked[-1]))
    if last == 0 or not np.isfinite(tops[-1] + ranked[-1]):
        return None
    levels = tops[first:last]
    left = np.searchsorted(ranked, levels, "right")
    kept = np.arange(first + 1, last + 1)
    easy = constants.EASY_ROWS * (space.width + 1)
    gain = np.log((len(outside) + easy) / (left + easy))
    loss = np.log(len(inside) / kept)
    merit = gain - constants.LOSS_WEIGHT * loss
    if merit.max() <= constants.WORTHWHILE:
        merit = gain / (loss + constants.WORTHWHILE) * kept
    best = merit.argmax()
    level = levels[best]
    moved = plane.copy()
    moved[-1] -= (float(level) + float(ranked[left[best]])) / 2
    worth = float(gain[best] / (constants.LOSS_WEIGHT * loss[best] + 1))
    return Cut(moved, inner <= level, outer > level, worth)


def next_face(space: Space, inside: np.ndarray, outside: np.ndarray) -> Cut:
    """A face that holds at least one row of ``inside`` and shuts out one of ``outside``."""
    points = space.points
    middle = mean_row(points, inside)
    plane = between(middle, mean_row(points, outside)) / 2
    held, left = len(inside), len(outside)
    for ridge in (3 * space.ridge, space.ridge):
        # The weights are the slopes of the merit that `place` will go by.
        weight = np.clip(
            held / (constants.LOSS_WEIGHT * (left + constants.EASY_ROWS * (space.width + 1))),
            0.1,
            50,
        )
        softness = Softness(ridge, float(weight))
        plane = space.fit(inside, outside, plane, softness, 5)
        held = max(int(np.count_nonzero(scores(points, inside, plane) < 0)), 1)
        left = int(np.count_nonzero(scores(points, outside, plane) < 0))
    cut = place(space, inside, outside, plane)
    if cut is None or cut.worth < constants.WORTHWHILE:
        # The rows outside surround those inside, so no direction is best. Start from just one.
        sample = outside[:: 1 + len(outside) // 512]
        far = sample[[np.square(points[sample] - middle).sum(axis=1).argmax()]]
        alone = Softness(space.ridge, float(len(inside)), 1.0, 1e9)
        plane = space.fit(inside, far, between(middle, points[far[0]]), alone, 4)
        if np.count_nonzero(scores(points, outside, plane) > 0) > 1:
            plane = space.fit(inside, outside, plane, softness, 5)
        other = place(space, inside, outside, plane)
        if other is not None and (cut is None or other.worth > cut.worth):
            cut = other
    return cut or _bisect(space, inside, outside)


def centred(
    space: Space, inside: np.ndarray, outside: np.ndarray, solved: Plane | Overlap
) -> np.ndarray | None:
    """A solver's plane as a face in the middle of its gap, if it clears the balls of all rows."""
    if not isinstance(solved, Plane):
        return None
    plane = 2 * np.append(solved.normal, solved.offset)
    top, bottom = space.reach(inside, plane, 1).max(), space.reach(outside, plane, -1).min()
    plane[-1] -= (float(top) + float(bottom)) / 2
    return plane if top < bottom else None


def _bisect(space: Space, inside: np.ndarray, outside: np.ndarray) -> Cut:
    """The last resort, which ends every search: the plane between two single rows."""
    row = inside[0]
    gaps = np.linalg.norm(space.points[outside] - space.points[row].astype(float), axis=1)
    rival, gap = outside[gaps.argmin()], gaps.min()
    # Rows closer than their slack give some of it up. The proof will say if that was too much.
    for pair in (row, rival):
        margin = space.radii[pair] - space.slack[pair]
        space.slack[pair] = min(space.slack[pair], max(gap / 2.1 - margin, 0) / 2)
        space.radii[pair] = margin + space.slack[pair]
    cut = place(space, inside, outside, between(space.points[row], space.points[rival]))
    if cut is None:
        raise NotProvedError("Two rows of different classes are too close.", (row, rival))
    return cut
