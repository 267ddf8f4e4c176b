"""The class-mean view in two or three dimensions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d.proj3d import proj_transform

from constructor.report.cloud import Cloud
from constructor.report.scatter import draw_cloud, draw_dots, mark_wrong, name_means
from constructor.report.style import add_legend, new_figure

AXES_NOTE = (
    "Diamonds are class means. A percentage is that axis's share of the squared distances "
    "between the means."
)


def means_figure(cloud: Cloud, classes: Sequence[object], notes: Sequence[str]) -> Figure:
    """The cloud on as many axes as it has: in lanes, in the plane or in space."""
    dimensions = cloud.coordinates.shape[1]
    if dimensions == 1:
        height = float(np.clip(1.5 + 0.4 * len(np.unique(cloud.y)), 3, 6.5))
        figure = new_figure(8.5, height, ["With one feature, each class gets a lane.", *notes])
    else:
        figure = new_figure(8.5, 6.2 if dimensions == 2 else 7, [AXES_NOTE, *notes])
        add_legend(figure, classes, cloud.y)
    axes: Any = figure.add_subplot(projection="3d" if dimensions == 3 else None)
    axes.set_title("The class-mean view")
    if dimensions == 3:
        _draw_in_space(axes, cloud, classes)
    else:
        draw_cloud(axes, cloud, classes)
    if dimensions > 1:
        # Names are kept apart on the page, so the layout has to be settled first.
        figure.draw_without_rendering()
        places = cloud.means
        if dimensions == 3:
            places = np.column_stack(proj_transform(*places.T, axes.get_proj())[:2])
        name_means(axes, cloud, classes, places)
    return figure


def _draw_in_space(axes: Any, cloud: Cloud, classes: Sequence[object]) -> None:
    axes.computed_zorder = False
    draw_dots(axes, cloud.coordinates, cloud.y, len(classes))
    if cloud.wrong is not None:
        mark_wrong(axes, cloud.coordinates[cloud.wrong])
    axes.set(xlabel=cloud.titles[0], ylabel=cloud.titles[1], zlabel=cloud.titles[2])
    for axis in (axes.xaxis, axes.yaxis, axes.zaxis):
        axis.set_pane_color("#fafbfc")
    axes.locator_params(nbins=5)
    axes.view_init(elev=22, azim=-58)
    axes.set_box_aspect((1, 1, 0.85), zoom=1.05)
    axes.margins(0)
    axes.autoscale(False)
