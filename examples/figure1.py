"""The paper's Figure 1: how one layer makes two sets linearly separable.

    python examples/figure1.py

X2 curls round X1, so their hulls meet. Cut in two, each part of X2 gets a plane against X1. The
planes are the layer's two nodes, and after the activation a single line parts the sets.
"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Polygon, Rectangle
from scipy.spatial import ConvexHull
from scipy.special import expit

import constructor

COLOURS = ("#0072b2", "#d55e00", "#e69f00")
L2 = 2
DELTA = 2.5  # Above the sigmoid's 2 ln L2. A build goes far steeper, which hides the shapes.
SLOPE = 0.05


def sets() -> list[np.ndarray]:
    """X1, and the two parts of X2."""
    random = np.random.default_rng(2)

    def sector(radii: tuple[float, float], degrees: tuple[float, float]) -> np.ndarray:
        radius, angle = random.uniform(*radii, 40), np.radians(random.uniform(*degrees, 40))
        return radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])

    return [
        sector((0.2, 1), (0, 360)),
        sector((1.7, 2.3), (50, 125)),
        sector((1.7, 2.3), (-35, 40)),
    ]


def planes(parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """A plane for each part of X2: at most -1/2 on X1, and at least 1/2 on that part."""
    names = np.repeat([0, 1, 2], [len(part) for part in parts])
    labels = np.where(names == 0, "X1", "X2")
    decomposition = constructor.decompose(np.vstack(parts), labels, parts=names, method="paper")
    weights, biases = constructor.separate(decomposition, default_class="X2").planes
    return weights[::-1], biases[::-1]


def threshold(images: list[np.ndarray]) -> float:
    """Where the sum of the two nodes parts X1 from all of X2."""
    highest, lowest = images[0].sum(axis=1).max(), np.vstack(images[1:]).sum(axis=1).min()
    if not highest < lowest:
        raise SystemExit("The sets have not come apart: the delta condition does not hold.")
    return (highest + lowest) / 2


def draw(axes: Axes, title: str, parts: list[np.ndarray], hulls: bool = True) -> None:
    for part, colour in zip(parts, COLOURS, strict=False):
        axes.scatter(*part.T, s=9, color=colour)
        if hulls:
            corners = part[ConvexHull(part).vertices]
            axes.add_patch(Polygon(corners, fc=(colour, 0.12), ec=colour))
    axes.set_title(title, loc="left", size=11)
    axes.set_aspect("equal", adjustable="datalim")
    axes.tick_params(labelsize=8)


def main() -> None:
    X = sets()
    weights, biases = planes(X)
    Y = [DELTA * (part @ weights.T + biases) for part in X]
    figure = Figure(figsize=(11, 7.2), layout="constrained")
    (a, b, c), (d, e, key) = figure.subplots(2, 3)

    draw(a, "A. The hulls meet", [X[0], np.vstack(X[1:])])
    draw(b, "B. Two parts, two planes", X)
    draw(c, "C. The planes as axes: gaps of δ", Y)
    for normal, bias in zip(weights, biases, strict=True):
        foot = -bias * normal / (normal @ normal)
        b.axline(foot, foot + normal[::-1] * (1, -1) / 100, color="black", lw=0.8)
    for band in (c.axvspan, c.axhspan):
        band(-DELTA / 2, DELTA / 2, color="#e9edf1", zorder=0)

    leaky = [np.maximum(part, SLOPE * part) for part in Y]
    for axes, title, Z in (
        (d, "D. After the sigmoid", [expit(part) for part in Y]),
        (e, f"E. After leaky ReLU, slope {SLOPE}", leaky),
    ):
        draw(axes, title, Z, hulls=False)
        axes.axline((threshold(Z) / 2,) * 2, slope=-1, color="black", lw=1, ls="--")
        print(f"{title}, the line z1 + z2 = {threshold(Z):.3f} parts the sets.")
    epsilon = expit(-DELTA / 2)
    for side, name in ((epsilon, "ε"), (L2 * epsilon, "$L_2$ ε")):
        d.add_patch(Rectangle((0, 0), side, side, fill=False, ec="grey"))
        d.text(side + 0.01, side, name, color="grey")
    e.axhline(0, color="grey", lw=0.5)
    e.axvline(0, color="grey", lw=0.5)

    names = ["$X_1$", "$X_2$, and its first part", "$X_2$'s second part", "The separating line"]
    key.legend([*b.collections, d.lines[0]], names, loc="center", frameon=False, markerscale=2)
    key.set_axis_off()
    figure.savefig("figure1.png", dpi=110)
    print("Wrote figure1.png.")


if __name__ == "__main__":
    main()
