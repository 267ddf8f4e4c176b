"""The widest plane between MNIST's zeros and ones: our solvers, libsvm and one whole cvxpy problem.

    python examples/benchmarks/plane_solver.py DATA_FOLDER

The folder holds the IDX files in mnist/. Imports, compiling and reading are not timed.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
from sklearn.svm import SVC

from constructor.data.load import load_dataset
from constructor.geometry.planes import Plane, separate_sets

IMAGES = "mnist/train-images-idx3-ubyte.gz"
LARGE_C = 1e6


def by_constructor(A: np.ndarray, B: np.ndarray, solver: str = "auto") -> np.ndarray:
    plane = separate_sets(A, B, solver)
    assert isinstance(plane, Plane)
    return plane.normal


def by_libsvm(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    y = np.repeat([0, 1], [len(A), len(B)])
    return SVC(kernel="linear", C=LARGE_C).fit(np.vstack((A, B)), y).coef_[0]


def by_whole_cvxpy(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    w, b = cp.Variable(A.shape[1]), cp.Variable()
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w)), [A @ w + b <= -1, B @ w + b >= 1])
    problem.solve(solver=cp.CLARABEL)
    return w.value


def measure(
    solve: Callable[..., np.ndarray], A: np.ndarray, B: np.ndarray, runs: int
) -> tuple[float, float]:
    """The median seconds, and the gap that the rows really leave along the solver's normal."""
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        normal = solve(A, B)
        seconds.append(time.perf_counter() - start)
    gap = ((B @ normal).min() - (A @ normal).max()) / np.linalg.norm(normal)
    return statistics.median(seconds), float(gap)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    dataset = load_dataset(parser.parse_args().folder / IMAGES, classes=[0, 1])
    A, B = dataset.X[dataset.y == 0], dataset.X[dataset.y == 1]
    by_constructor(A[:99], B[:99])
    print("| Solver | Seconds | Times auto's | Gap |\n|---|---|---|---|")
    ours = None
    for name, solve, runs in [
        ("`auto`", by_constructor, 5),
        ("`svm`", partial(by_constructor, solver="svm"), 1),
        ("`lp`", partial(by_constructor, solver="lp"), 1),
        (f"scikit-learn's linear SVC, C = {LARGE_C:,.0f}", by_libsvm, 5),
        ("One whole cvxpy problem (Clarabel)", by_whole_cvxpy, 1),
    ]:
        seconds, gap = measure(solve, A, B, runs)
        ours = ours or seconds
        print(f"| {name} | {seconds:.3g} | {seconds / ours:.0f} | {gap:.3f} |", flush=True)


if __name__ == "__main__":
    main()
