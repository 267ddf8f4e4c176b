"""The rows at the input and after each hidden layer, where they come apart (Figure 1)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from constructor.network.layers import Model
from constructor.proof.evaluate import logits
from constructor.report.cloud import Cloud, mean_cloud
from constructor.report.scatter import draw_cloud, draw_lanes, drawing_notes
from constructor.report.style import INK, add_legend, counted, new_figure

_NODE_VALUES = 2**25  # The most values of one layer that are held for a picture.


def affordable_rows(model: Model) -> int:
    """How many rows the picture can follow through a network as wide as this."""
    return max(500, _NODE_VALUES // max(model.hidden))


def layers_figure(
    model: Model, X: np.ndarray, y: np.ndarray, classes: Sequence[object], notes: Sequence[str]
) -> Figure:
    """The class-mean view of the input and of both hidden layers, then each row's lead."""
    features = model.encoding.apply(X)
    stages = [features if model.scaling is None else model.scaling.apply(features)]
    stages += [logits(replace(model, layers=model.layers[:depth]), X) for depth in (1, 2)]
    clouds = [mean_cloud(stage, y, np.arange(len(y)), 2) for stage in stages]
    lead = leads(logits(model, X), y)
    words = (
        "Panels 1 to 3 are class-mean views, so they flatten many dimensions into two, and classes "
        "that are apart can still seem to overlap. Rows on one spot make a larger dot. Panel 4 "
        "flattens nothing: a row is right if its own class leads, to the right of the dashed line."
    )
    pinned = max(cloud.pinned for cloud in clouds)
    figure = new_figure(11, 8.2, [words, *notes, *drawing_notes(0, 0, pinned)])
    *panels, last = figure.subplots(2, 2).ravel()
    titles = [
        f"1. The input: {counted(stages[0].shape[1], 'feature')}",
        *(f"{n + 1}. After layer {n}: {counted(model.hidden[n - 1], 'node')}" for n in (1, 2)),
    ]
    for axes, cloud, title in zip(panels, clouds, titles, strict=True):
        _draw_stage(axes, cloud, classes, title)
    _draw_leads(last, lead, y, classes)
    add_legend(figure, classes, y)
    return figure


def leads(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """By how much each row's own logit exceeds the best of the others."""
    others, rows = scores.astype(float), np.arange(len(y))
    others[rows, y] = -np.inf
    return np.asarray(scores[rows, y] - others.max(axis=1))


def _draw_stage(axes: Axes, cloud: Cloud, classes: Sequence[object], title: str) -> None:
    draw_cloud(axes, cloud, classes, piles=True)
    axes.set_title(title)
    axes.margins(x=0.12)


def _draw_leads(axes: Axes, lead: np.ndarray, y: np.ndarray, classes: Sequence[object]) -> None:
    draw_lanes(axes, lead, y, classes)
    axes.axvline(0, color=INK, lw=1.2, ls="--")
    wrong = int(np.count_nonzero(~(lead > 0)))
    axes.set_title(f"4. The output: {wrong:,} of {counted(len(y), 'row')} wrong")
    axes.set_xlabel("Lead of the row's own logit over the best other one")
    left, right = axes.get_xlim()
    axes.set_xlim(min(left, -0.15 * right), right)
    axes.axvspan(axes.get_xlim()[0], 0, color="#f3f5f7", zorder=0)
