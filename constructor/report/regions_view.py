"""For two columns of numbers: the parts, their hulls, the faces and the decision regions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from constructor.api import Network
from constructor.proof.evaluate import logits
from constructor.report.outlines import (
    NO_PART,
    cell_classes,
    cell_edges,
    face_planes,
    hull,
    parts_of_rows,
)
from constructor.report.scatter import draw_dots
from constructor.report.style import INK, add_legend, counted, drawable, new_figure, palette

_PIXELS = (120, 640)  # The least and the most along one side of the decision regions,
_NODE_VALUES = 1.5e8  # and the work that they may take.
_TINT = 0.24


@dataclass(frozen=True, eq=False)
class Plan:
    """A network seen from above, in the file's units. The frame runs from ``low`` to ``high``.

    hulls: the corners of each part, whose classes are ``hull_classes``.
    edges: (edges, 2, 2), the stretches of faces that bound a cell.
    regions: the network's class at each pixel, from the bottom row up.
    """

    low: np.ndarray
    high: np.ndarray
    hulls: list[np.ndarray]
    hull_classes: np.ndarray
    edges: np.ndarray
    regions: np.ndarray


def lies_in_a_plane(network: Network) -> bool:
    """Whether the network's input is two columns of numbers, none of them ever missing."""
    return network.model.encoding.is_plain and len(network.schema.columns) == 2


def plan_of(network: Network, X: np.ndarray, y: np.ndarray) -> Plan:
    """Everything that the picture shows of ``network``, in a frame round the rows ``X``."""
    flat, scaling = X.astype(float), network.model.scaling
    spread = np.ptp(flat, axis=0)
    border = np.where(spread > 0, 0.1 * spread, np.maximum(1.0, 1e-3 * np.abs(flat[0])))
    low, high = flat.min(axis=0) - border, flat.max(axis=0) + border
    points, frame = flat, np.array([low, high])
    if scaling is not None:
        points, frame = scaling.apply(X).astype(float), scaling.apply(frame)

    parts = parts_of_rows(network, points, y)
    members = [np.flatnonzero(parts == part) for part in np.unique(parts[parts != NO_PART])]
    normals, offsets = face_planes(network)
    in_square = normals * (frame[1] - frame[0]), offsets + normals @ frame[0]
    edges = [cell_edges(*in_square, faces) for faces in network.faces_of_parts]
    return Plan(
        low,
        high,
        [hull(flat[rows]) for rows in members],
        y[[rows[0] for rows in members]],
        low + np.concatenate([np.empty((0, 2, 2)), *edges]) * (high - low),
        _decide(network, low, high),
    )


def regions_figure(network: Network, X: np.ndarray, y: np.ndarray, notes: Sequence[str]) -> Figure:
    """The parts in their hulls on the left, and the faces over the regions on the right."""
    plan, classes = plan_of(network, X, y), network.classes
    words = [
        "A part is the rows of one class that one cell holds, drawn with their convex hull. "
        "The dark lines are the faces that bound the cells, and the shading is the network's "
        "answer."
    ]
    if len(classes) > 2:
        words.append("A cell may reach under those of other classes, which then overrule it.")
    without = sorted(set(range(len(classes))) - set(cell_classes(network).tolist()))
    if len(without) == 1 and network.options.get("method") != "accurate":
        words.append(f"Class {drawable(classes[without[0]])} needs no cells: it gets the rest.")
    elif network.options.get("method") == "accurate":
        words.append("Outside the cells, further nodes of the accurate method decide.")
    figure = new_figure(11, 5.2, [*words, *notes])
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    draw_hulls(left, plan.hulls, palette(len(classes))[plan.hull_classes])
    draw_regions(right, plan, len(classes))
    draw_faces(right, plan)
    faces = {face for faces in network.faces_of_parts for face in faces}
    left.set_title(f"{counted(len(plan.hulls), 'part')} in convex hulls")
    right.set_title(f"{counted(len(faces), 'face')} and the decision regions")
    left.set_ylabel(drawable(network.schema.columns[1].name, 50))
    for axes in (left, right):
        draw_dots(axes, X, y, len(classes), zorder=3)
        axes.set_xlabel(drawable(network.schema.columns[0].name, 50))
        axes.set(xlim=(plan.low[0], plan.high[0]), ylim=(plan.low[1], plan.high[1]))
        axes.locator_params(axis="x", nbins=6)
    add_legend(figure, classes, np.union1d(y, plan.regions))
    return figure


def draw_hulls(axes: Axes, hulls: Sequence[np.ndarray], colours: np.ndarray) -> None:
    """Each hull in its colour, lightly filled."""
    fills = np.column_stack([colours, np.full(len(colours), 0.16)])
    width = 1.2 if len(hulls) < 60 else 0.6
    axes.add_collection(PolyCollection(hulls, fc=fills, ec=colours, lw=width, zorder=4))


def draw_regions(axes: Axes, plan: Plan, n_classes: int) -> None:
    """The network's answer everywhere in the frame, in a tint of the class's colour."""
    tints = 1 - _TINT * (1 - palette(n_classes))
    extent = (plan.low[0], plan.high[0], plan.low[1], plan.high[1])
    axes.imshow(tints[plan.regions], origin="lower", extent=extent, aspect="auto")


def draw_faces(axes: Axes, plan: Plan) -> None:
    """The cells' edges: the more there are, the finer."""
    width = float(np.clip(5 / np.sqrt(1 + len(plan.edges)), 0.2, 1.2))
    axes.add_collection(LineCollection(list(plan.edges), colors=INK, lw=width, zorder=4))


def _decide(network: Network, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    model = network.model
    work = sum(len(layer.bias) + layer.weight.size / 100 for layer in model.layers)
    side = int(np.clip(np.sqrt(_NODE_VALUES / work), *_PIXELS))
    steps = (np.arange(side) + 1 / 2) / side
    pixels = low + np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2) * (high - low)
    return np.asarray(logits(model, pixels.astype(model.dtype)).argmax(axis=1).reshape(side, side))
