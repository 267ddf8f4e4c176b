"""The paper's Figure 2: Algorithm 1's rounds on MNIST 0 against 1.

    python examples/figure2.py           # MNIST, downloaded once or found in CONSTRUCTOR_DATA
    python examples/figure2.py digits    # scikit-learn's small digits, with no download

As in the paper, all rows stand in the first round's projection, coloured by how long they stay in
the overlap. `constructor plot mnist --classes 0,1 --view rounds` gives each round its own panel.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import constructor
from constructor.construction.paper.algorithm1 import decompose_pair
from constructor.data.load import load_dataset


def main(data: str = "mnist") -> None:
    dataset = load_dataset(data, classes=[0, 1])
    X, y = dataset.X, dataset.y
    found = decompose_pair(X, np.flatnonzero(y == 0), np.flatnonzero(y == 1))
    stays = np.zeros(len(y), int)
    for number, turn in enumerate(found.rounds, 1):
        stays[np.concatenate(turn.overlap)] = number
        print(
            f"Round {number} leaves {len(turn.overlap[0])} zeros and {len(turn.overlap[1])} ones."
        )
    print("L1 = {} and L2 = {}.".format(*found.paper_counts))

    flat = constructor.ClassMeanProjection(2).fit_transform(X, y)
    figure = Figure(figsize=(9, 5.6), layout="constrained")
    axes = figure.subplots()
    for rows, colour, name in (
        ((stays == 0) & (y == 0), "#0072b2", "zeros, free after round 1"),
        ((stays == 0) & (y == 1), "#b2182b", "ones, free after round 1"),
        ((stays == 1) & (y == 0), "#56c8e9", "zeros in the first overlap only"),
        ((stays == 1) & (y == 1), "#009e73", "ones in the first overlap only"),
        (stays > 1, "#e69f00", "both, in the second overlap"),
    ):
        if rows.any():
            axes.scatter(*flat[rows].T, s=6, lw=0, color=colour, label=f"{name}: {rows.sum():,}")
    axes.set(xlabel="Along the difference of the means", ylabel="Most remaining variance")
    figure.legend(loc="outside upper center", ncols=3, frameon=False, markerscale=3, fontsize=9)
    figure.savefig("figure2.png", dpi=110)
    print("Wrote figure2.png.")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:2])
    except constructor.ConstructorError as error:
        sys.exit(str(error))
