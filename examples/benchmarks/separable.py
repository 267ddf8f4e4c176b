"""Decide all 45 pairs of MNIST's digits exactly, beside one whole cvxpy solve of 0 against 1.

    python examples/benchmarks/separable.py DATA_FOLDER [--float32]

The folder holds the IDX files in mnist/. If pair-distances.csv is beside them, the distances are
compared with it. Exits with 1 if a pair is undecided or disagrees, or the evidence fails its check.
"""

import argparse
import csv
import json
import math
import sys
import time
from collections import Counter
from pathlib import Path

from plane_solver import IMAGES, by_constructor, by_whole_cvxpy, measure

import constructor
from constructor.api.separability import Pair
from constructor.data.load import load_dataset
from constructor.evidence import check_evidence

KNOWN = "mnist/pair-distances.csv"
KNOWN_TO = 2.5e-3  # The table is good to 0.2%, and then rounded.


def disagreements(pairs: tuple[Pair, ...], table: Path) -> list[str]:
    with open(table) as file:
        known = {(int(a), int(b)): float(d) for a, b, d in list(csv.reader(file))[1:]}
    return [
        f"{pair.classes}: {pair.distance} against {known[pair.classes]} in {table.name}"
        for pair in pairs
        if pair.distance is None
        or not math.isclose(pair.distance, known[pair.classes], rel_tol=KNOWN_TO)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--float32", action="store_true", help="round the pixels to float32 first")
    arguments = parser.parse_args()
    dtype = "float32" if arguments.float32 else "float64"
    dataset = load_dataset(arguments.folder / IMAGES, dtype=dtype)
    X, y = dataset.X, dataset.y
    by_constructor(X[y == 0][:99].astype(float), X[y == 1][:99].astype(float))

    start = time.perf_counter()
    found = constructor.separable(X, y)
    seconds = time.perf_counter() - start
    tally = Counter(pair.verdict for pair in found.pairs)
    overlapping = [pair.classes for pair in found.pairs if pair.verdict == "overlapping"]
    print(f"{dict(tally)} in {seconds:.1f} s, on {found.numbers}.")
    print(f"Overlapping: {', '.join(f'{a}-{b}' for a, b in overlapping)}.", flush=True)

    whole, _ = measure(by_whole_cvxpy, X[y == 0], X[y == 1], runs=1)
    print(f"One whole cvxpy solve takes {whole:.1f} s, so that is {seconds / whole:.2f} solves.")

    start, text = time.perf_counter(), json.dumps(found.evidence())
    faults = check_evidence(json.loads(text), X, y)
    seconds = time.perf_counter() - start
    print(f"The {len(text) / 1e6:.0f} MB of evidence were checked again in {seconds:.0f} s.")
    if (arguments.folder / KNOWN).exists():
        faults += disagreements(found.pairs, arguments.folder / KNOWN)
        print(f"The distances were compared with {KNOWN}.")
    print("\n".join(faults) or "No faults.")
    return int(bool(faults) or "undecided" in tally)


if __name__ == "__main__":
    sys.exit(main())
