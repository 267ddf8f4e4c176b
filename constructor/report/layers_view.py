"""The rows at the input and after each hidden layer, where they come apart (Figure 1)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator
from scipy.sparse.linalg import lsmr

from constructor.errors import InputError
from constructor.geometry.class_means import mean_axes, project, variance_axes
from constructor.network.layers import Model
from constructor.proof.evaluate import logits
from constructor.report.cloud import Cloud, framed
from constructor.report.scatter import draw_cloud, draw_lanes, drawing_notes
from constructor.report.style import INK, add_legend, counted, new_figure

_NODE_VALUES = 2**24  # The most values of one layer that are held for a picture.
_FIT_STEPS = 40


def affordable_rows(model: Model) -> int:
    """How many rows the picture can follow through a network as wide as this."""
    return max(500, _NODE_VALUES // max(*model.hidden, model.layers[0].weight.shape[1]))


def layers_figure(
    model: Model, X: np.ndarray, y: np.ndarray, classes: Sequence[object], notes: Sequence[str]
) -> Figure:
    """A linear view of the input and of both hidden layers, then each row's lead at the output."""
    features = model.encoding.apply(X)
    stages = [features if model.scaling is None else model.scaling.apply(features)]
    stages += [logits(replace(model, layers=model.layers[:depth]), X) for depth in (1, 2)]
    scores = logits(model, X)
    if not all(np.isfinite(values).all() for values in (*stages, scores)):
        raise InputError(f"Some rows are so large that the network overflows {model.dtype}.")
    places = _places_on_a_ring(stages[0], y)
    clouds = [_fitted_view(stage, y, places) for stage in stages]
    words = [
        "Panels 1 to 3 are linear views, each fitted to bring every class near a place of its own. "
        "Classes that are apart can still seem to overlap in two dimensions. Rows on one spot make "
        "a larger dot."
    ]
    if len(classes) == 2:
        normal = np.diff(model.layers[-1].weight.astype(float), axis=0)[0]
        flat = _beside_variance(np.diff(scores.astype(float)), stages[2], normal)
        clouds[2] = Cloud(flat, y, flat[:0], ("",) * flat.shape[1])
        words.append("In panel 3 the dashed line is the output's own hyperplane, seen edge on.")
    words.append("In panel 4 a row is right if it lies to the right of the dashed line.")
    pinned = max(cloud.pinned for cloud in clouds)

    figure = new_figure(11, 8.2, [*words, *notes, *drawing_notes(0, 0, pinned)])
    *panels, last = figure.subplots(2, 2).ravel()
    titles = [
        f"1. The input: {counted(stages[0].shape[1], 'feature')}",
        *(f"{n + 1}. After layer {n}: {counted(model.hidden[n - 1], 'node')}" for n in (1, 2)),
    ]
    for axes, cloud, title in zip(panels, clouds, titles, strict=True):
        draw_cloud(axes, cloud, classes, piles=True)
        axes.set(xticks=[])
        axes.set_title(title)
        axes.margins(x=0.1)
        if cloud.coordinates.shape[1] > 1:
            axes.set(yticks=[])
    if len(classes) == 2:
        _mark_zero(panels[2], clouds[2].coordinates[:, 0])
        panels[2].set_xlabel("The second class's logit less the first's")
    _draw_leads(last, leads(scores, y), y, classes)
    add_legend(figure, classes, y)
    return figure


def leads(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """By how much each row's own logit exceeds the best of the others."""
    others, rows = scores.astype(float), np.arange(len(y))
    others[rows, y] = -np.inf
    return np.asarray(scores[rows, y] - others.max(axis=1))


def _places_on_a_ring(points: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Where each row should go: its class's place, with classes of close means side by side."""
    groups = np.unique(y, return_inverse=True)[1]
    if groups.max() < 2:
        return 2.0 * groups[:, None] - 1
    found = mean_axes(points, groups, 2)
    means = project(found.means, found.centre, found.axes)
    rank = np.arctan2(means[:, -1], means[:, 0]).argsort(kind="stable").argsort()
    angles = 2 * np.pi * rank[groups] / len(means)
    return np.column_stack([np.sin(angles), np.cos(angles)])


def _fitted_view(values: np.ndarray, y: np.ndarray, places: np.ndarray) -> Cloud:
    """The affine image of ``values`` that is nearest to ``places``, by least squares.

    The class-mean view would not do here: it follows the nodes with the largest values, and what
    parts the classes is often a small difference.
    """
    columns = values.astype(float) - values.min(axis=0)
    columns /= np.where(columns.any(axis=0), columns.max(axis=0), 1.0)
    columns -= columns.mean(axis=0)
    columns /= np.where(columns.any(axis=0), columns.std(axis=0), 1.0)
    if columns.shape[1] > 2:
        fits = [lsmr(columns, place, maxiter=_FIT_STEPS)[0] for place in places.T]
        flat = columns @ np.transpose(fits)
        columns = flat if len(fits) == 2 else _beside_variance(flat, columns, fits[0])
    return framed(columns, y, columns[:0], ("",) * columns.shape[1])


def _beside_variance(along: np.ndarray, values: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """The column ``along``, and one for the most variance at right angles to ``normal``."""
    if values.shape[1] == 1:
        return along
    return np.hstack([along, project(values, values[0], variance_axes(values, normal[None], 1))])


def _mark_zero(axes: Axes, values: np.ndarray) -> None:
    """A dashed line at 0, on a scale that keeps a lead of 1/2 in sight beside one of thousands."""
    axes.axvline(0, color=INK, lw=1.2, ls="--")
    axes.set_xscale("symlog", linthresh=1, linscale=1)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axes.xaxis.set_minor_locator(NullLocator())
    if np.abs(values).max() < 10:
        axes.set_xticks([-10, -5, -2, -1, -0.5, 0, 0.5, 1, 2, 5, 10])
    axes.set_xlim(1.5 * values.min(initial=-0.2), 1.5 * values.max(initial=0.75))


def _draw_leads(axes: Axes, lead: np.ndarray, y: np.ndarray, classes: Sequence[object]) -> None:
    draw_lanes(axes, lead, y, classes)
    _mark_zero(axes, lead)
    wrong = int(np.count_nonzero(~(lead > 0)))
    axes.set_title(f"4. The output: {wrong:,} of {counted(len(y), 'row')} wrong")
    axes.set_xlabel("Lead of the row's own logit over the best other one")
    axes.axvspan(axes.get_xlim()[0], 0, color="#f3f5f7", zorder=0)
