"""Algorithm 1 on two classes, one panel a round (Figure 2)."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist

from constructor.construction.paper.algorithm1 import Round, decompose_pair
from constructor.errors import InputError, NotProvedError
from constructor.geometry.class_means import group_means, project, variance_axes
from constructor.report.cloud import choose_rows, framed
from constructor.report.scatter import draw_cloud, drawing_notes
from constructor.report.style import FAINT, add_legend, drawable, new_figure
from constructor.support.wording import counted

_MOST_PANELS = 9


def rounds_figure(
    points: np.ndarray, y: np.ndarray, classes: Sequence[object], most: int, notes: Sequence[str]
) -> Figure:
    """The rounds for the two classes whose means are closest, then the random projection."""
    pair = _closest_classes(points, y)
    first, second = (np.flatnonzero(y == k) for k in pair)
    try:
        found = decompose_pair(points, first, second)
    except NotProvedError as error:
        raise InputError(
            "Algorithm 1 cannot part equal rows that have different labels. "
            "Settle them with --conflicts drop or --conflicts majority."
        ) from error
    rounds = list(enumerate(found.rounds, 1))
    room = _MOST_PANELS - (found.direction is not None)
    shown = rounds if len(rounds) <= room else [*rounds[: room - 1], rounds[-1]]
    panels = len(shown) + (found.direction is not None)
    across = 2 if panels == 4 else min(3, panels)
    down = -(-panels // across)

    names = [drawable(classes[k]) for k in pair]
    words = [
        "A round projects the rows on the line through the two means. Those outside the grey band "
        "become parts, and those in it are left for the next. Upwards is the direction of most "
        "remaining variance.",
        f"Class {names[0]} ends with {counted(len(found.parts[0]), 'part')}, "
        f"and class {names[1]} with {len(found.parts[1]):,}.",
    ]
    if found.direction is not None:
        words.insert(1, "When no round frees a row, each run of one class on a line is a part.")
    if len(np.unique(y)) > 2:
        words.append("Of all classes these two have the closest means; --classes picks others.")
    if len(shown) < len(rounds):
        words.append(f"Rounds {room} to {len(rounds) - 1} are left out.")
    if len(first) + len(second) > most:
        words.append(f"A panel draws at most {most:,} rows.")
    width, height = (7.5, 4.5) if panels == 1 else (11, 3.1 * down + 0.5)
    figure = new_figure(width, height, [*words, *notes])
    grid = [figure.add_subplot(down, across, place + 1) for place in range(panels)]
    for axes, (number, turn) in zip(grid, shown, strict=False):
        _draw_rows(axes, points, y, turn.rows, turn.direction, classes, most)
        _mark_round(axes, number, turn)
    if found.direction is not None:
        left = found.rounds[-1].overlap if found.rounds else (first, second)
        _draw_rows(grid[-1], points, y, left, found.direction, classes, most)
        grid[-1].set_title(f"The rest: {counted(found.changes + 1, 'run')}", size=10)
        grid[-1].set_xlabel("Along the best random direction")
    add_legend(figure, classes, pair)
    return figure


def _closest_classes(points: np.ndarray, y: np.ndarray) -> np.ndarray:
    present, groups = np.unique(y, return_inverse=True)
    means = group_means(points, groups)
    closest = pdist(means / (np.abs(means).max() or 1.0)).argmin()
    return present[[side[closest] for side in np.triu_indices(len(present), 1)]]


def _draw_rows(
    axes: Axes,
    points: np.ndarray,
    y: np.ndarray,
    sides: tuple[np.ndarray, np.ndarray],
    direction: np.ndarray,
    classes: Sequence[object],
    most: int,
) -> None:
    rows = np.concatenate(sides)
    rows = rows[choose_rows(y[rows], most)]
    drawn = points[rows]
    coordinates = project(drawn, np.zeros_like(direction), direction[None])
    if len(direction) > 1:
        upwards = variance_axes(drawn, direction[None], 1)
        coordinates = np.hstack([coordinates, project(drawn, drawn[0], upwards)])
    titles = ("Along the difference of the means", "")[: coordinates.shape[1]]
    cloud = framed(coordinates, y[rows], coordinates[:0], titles)
    draw_cloud(axes, cloud, classes)
    if len(direction) > 1:
        axes.set_yticks([])
    for note in drawing_notes(0, 0, cloud.pinned):
        axes.text(0.01, 0.01, note, transform=axes.transAxes, size=7, color=FAINT, va="bottom")


def _mark_round(axes: Axes, number: int, turn: Round) -> None:
    limits = axes.get_xlim()
    left = [len(rows) for rows in turn.overlap]
    if any(left):
        axes.axvspan(turn.cy, turn.cx, color="#e9edf1", zorder=0)
    for mark in (turn.cy, turn.cx):
        axes.axvline(mark, color=FAINT, lw=0.8, ls="--")
    axes.set_xlim(limits)
    outcome = f"{left[0]:,} + {left[1]:,}" if any(left) else "no overlap"
    axes.set_title(f"Round {number} leaves {outcome}", size=10)
