"""The options that shape a network, for every command that builds one."""

from typing import Annotated, Literal

import typer

from constructor.options import MAX_NODES

_PANEL = "The network"
_LIMITS = ", ".join(f"{limit:,} for {method}" for method, limit in MAX_NODES.items())


def _option(flag: str, metavar: str, text: str) -> object:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel=_PANEL)


Method = Annotated[
    str,
    _option(
        "--method",
        "NAME",
        "compact: the smallest network. accurate: more nodes, better on unseen rows. "
        "paper: a plane for each two parts of Algorithm 1.",
    ),
]
Activation = Annotated[
    str, _option("--activation", "NAME", "relu, sigmoid, tanh, leaky_relu, elu or softplus.")
]
Slope = Annotated[
    float | None,
    _option("--slope", "A", "The slope of leaky_relu. Without it, one that needs no extra nodes."),
]
Solver = Annotated[
    str,
    _option("--solver", "NAME", "What finds the planes: auto, or the cvxpy problems svm and lp."),
]
Margin = Annotated[
    float | None,
    _option("--margin", "R", "Every row keeps its label within this Euclidean distance."),
]
Scale = Annotated[
    str,
    _option(
        "--scale",
        "HOW",
        "auto, none or standard. auto standardises tables whose columns differ in scale.",
    ),
]
Dtype = Annotated[
    Literal["float32", "float64", "int8"],
    typer.Option(
        help="The type of the weights. int8: an integer network, with a float32 input.",
        rich_help_panel=_PANEL,
    ),
]
DefaultClass = Annotated[
    str | None,
    _option("--default-class", "LABEL", "The class of rows that lie in no other class's cell."),
]
MaxNodes = Annotated[
    int | None,
    _option(
        "--max-nodes",
        "N",
        "The most hidden nodes. accurate builds its best network within them, and compact "
        f"searches harder before it refuses. Default: {_LIMITS}.",
    ),
]
Jobs = Annotated[
    int | None, _option("--jobs", "N", "Cores to use; all by default. The result is the same.")
]
Seed = Annotated[int, _option("--seed", "N", "The same seed gives the same result.")]
Suspects = Annotated[
    str,
    _option("--suspects", "keep|drop", "drop: leave out rows whose labels are probably wrong."),
]
