"""From a data set, and perhaps a network, to each of the views."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from constructor.api.network import Network, load
from constructor.data.dataset import Dataset
from constructor.data.load import arrays_for_model, from_arrays
from constructor.data.scaling import choose_scaling
from constructor.errors import InputError
from constructor.report.cloud import MAX_ROWS, Cloud, choose_rows, framed, mean_cloud
from constructor.report.scatter import drawing_notes
from constructor.report.style import drawable, house_style
from constructor.report.views.layers import affordable_rows, layers_figure
from constructor.report.views.means import means_figure
from constructor.report.views.regions import lies_in_a_plane, regions_figure
from constructor.report.views.rounds import rounds_figure
from constructor.support import progress
from constructor.support.wording import counted

VIEWS = ("means", "regions", "layers", "rounds")
READING: dict[str, Any] = {"conflicts": "keep"}  # Equal rows of two classes can well be drawn.


@dataclass(frozen=True, eq=False)
class Scene:
    """What is drawn. ``points`` are the features of ``dataset``, ``scaled`` or as they came."""

    dataset: Dataset
    points: np.ndarray
    scaled: bool
    network: Network | None
    max_rows: int
    notes: tuple[str, ...]


def plot(
    X: Any,
    y: Any,
    *,
    network: Network | str | os.PathLike[str] | None = None,
    view: str | None = None,
    dimensions: int = 2,
    scale: str = "auto",
    max_rows: int = MAX_ROWS,
    **reading: Any,
) -> Figure:
    """Draw the rows ``X`` with the labels ``y``, as `constructor plot` does.

    ``view`` is "means", "rounds" or, with a ``network`` or the path of one, "regions" or "layers".
    ``reading`` takes the options for data that `constructor.build` takes, such as ``classes``.
    The figure belongs to no window: call its ``savefig``, or leave it as a notebook cell's value.
    """
    check_view(view, dimensions, network is not None)
    reading = READING | reading
    if network is None:
        dataset = from_arrays(X, y, **reading)
    else:
        network = network if isinstance(network, Network) else load(network)
        model = network.model
        dataset = arrays_for_model(X, y, network.schema, model.encoding, model.dtype, **reading)
    scene = scene_of(dataset, network, scale, max_rows)
    return draw(scene, view or usual_view(scene, dimensions), dimensions)


def scene_of(
    dataset: Dataset, network: Network | None = None, scale: str = "auto", max_rows: int = MAX_ROWS
) -> Scene:
    """Scale the rows as ``network`` does, or else as a build with ``scale`` would."""
    if not isinstance(max_rows, Integral) or max_rows < 1:
        raise InputError(f"--max-rows must be a whole number from 1, not {max_rows!r}.")
    notes: tuple[str, ...] = ()
    if network is not None:
        if scale != "auto":
            raise InputError("--scale does not go with --model, which brings its own scaling.")
        known = dataset.y >= 0
        if not known.any():
            raise InputError(f"No row of {dataset.source} has a label that the model knows.")
        if not known.all():
            left_out = counted(int((~known).sum()), "row")
            notes = (f"Left out, for a label that the model lacks: {left_out}.",)
            dataset = replace(dataset, X=dataset.X[known], y=dataset.y[known])
    features = dataset.encoding.apply(dataset.X)
    if network is None:
        scaling = choose_scaling(features, scale, dataset.image)
    else:
        scaling = network.model.scaling
    points = features if scaling is None else scaling.apply(features)
    return Scene(dataset, points, scaling is not None, network, int(max_rows), notes)


def usual_view(scene: Scene, dimensions: int) -> str:
    """The view for someone who names none."""
    if scene.network is None or dimensions == 3:
        return "means"
    return "regions" if lies_in_a_plane(scene.network) else "layers"


def check_view(view: str | None, dimensions: int, has_network: bool) -> None:
    """Refuse choices that cannot be drawn, whatever the rows are."""
    if view is not None and view not in VIEWS:
        raise InputError(f"Unknown view {view!r}. Choose from {', '.join(VIEWS)}.")
    if dimensions not in (2, 3):
        raise InputError(f"--dimensions must be 2 or 3, not {dimensions!r}.")
    if dimensions == 3 and view not in (None, "means"):
        raise InputError(f"The {view} view is flat. Only --view means has three dimensions.")
    if view in ("regions", "layers") and not has_network:
        raise InputError(f"The {view} view shows a network. Name one with --model.")


def draw(scene: Scene, view: str, dimensions: int = 2) -> Figure:
    """The figure of a view that `check_view` has let through."""
    progress.report(f"Drawing the {view} view")
    dataset, network, classes = scene.dataset, scene.network, scene.dataset.schema.classes
    with house_style():
        if view == "means":
            cloud = cloud_of(scene, dimensions, scene.max_rows)
            return means_figure(cloud, classes, cloud_notes(scene, cloud))
        if view == "rounds":
            if len(np.unique(dataset.y)) < 2:
                raise InputError("Algorithm 1 needs rows of two classes, and these have one.")
            notes = [*_scaling_notes(scene), *scene.notes]
            return rounds_figure(scene.points, dataset.y, classes, scene.max_rows, notes)
        assert network is not None
        if view == "regions" and not lies_in_a_plane(network):
            raise InputError(
                "The regions view needs two columns of numbers with no missing values. "
                "--view layers works for any model."
            )
        rows = choose_rows(dataset.y, min(scene.max_rows, affordable_rows(network.model)))
        notes = [*drawing_notes(len(rows), len(dataset.y)), *scene.notes]
        if view == "regions":
            return regions_figure(network, dataset.X[rows], dataset.y[rows], notes)
        return layers_figure(network.model, dataset.X[rows], dataset.y[rows], classes, notes)


def cloud_of(scene: Scene, dimensions: int, most: int) -> Cloud:
    """The class-mean view of up to ``most`` rows. A lone column is shown as it is."""
    dataset, features = scene.dataset, scene.points.shape[1]
    if dimensions == 3 and features < 3:
        raise InputError(
            f"Three dimensions need three features, and {dataset.source} has {features}. "
            "Use --dimensions 2."
        )
    rows = choose_rows(dataset.y, most)
    if features > 1:
        return mean_cloud(scene.points, dataset.y, rows, dimensions)
    values = dataset.encoding.apply(dataset.X[rows]).astype(float)
    title = drawable(dataset.schema.columns[0].name, 50)
    return framed(values, dataset.y[rows], values[:0], (title,))


def cloud_notes(scene: Scene, cloud: Cloud) -> Sequence[str]:
    """What a reader has to know of how ``cloud`` was made."""
    drawing = drawing_notes(len(cloud.y), len(scene.points), cloud.pinned)
    scaling = _scaling_notes(scene) if len(cloud.titles) > 1 else []
    return [*scaling, *drawing, *scene.notes]


def _scaling_notes(scene: Scene) -> list[str]:
    return ["The columns are centred and scaled."] if scene.scaled else []
