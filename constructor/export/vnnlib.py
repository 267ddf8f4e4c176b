"""Robustness properties in VNN-LIB, for verifiers such as Marabou and alpha-beta-CROWN."""

import numpy as np

from constructor.errors import InputError
from constructor.export.onnx_writer import write_logits_graph
from constructor.model.layers import Model
from constructor.proof.bounds.neighbourhood import movable_features

GRAPH_NAME = "network.onnx"
_TIMEOUT = 300  # Seconds for each instance; the list's format asks for one.


def vnnlib_files(
    model: Model, X: np.ndarray, y: np.ndarray, rows: np.ndarray, radius: float, units: str
) -> dict[str, bytes]:
    """By name: the logits-only graph, a property for each row, and the list of instances.

    A property describes a counterexample, so "unsat" means that the row keeps its class
    throughout the box. ``rows`` holds the numbers by which the rows are named.
    """
    files = {GRAPH_NAME: write_logits_graph(model)}
    for values, own, row in zip(X, y.tolist(), rows.tolist(), strict=True):
        title = f"Row {row} keeps class {own} within {radius!r} (maximum norm, {units} units)"
        text = _property(title, *_box(model, values, radius, units), own, model.n_classes)
        files[f"row_{row}.vnnlib"] = text.encode()
    instances = [f"{GRAPH_NAME},row_{row}.vnnlib,{_TIMEOUT}\n" for row in rows.tolist()]
    return files | {"instances.csv": "".join(instances).encode()}


def _box(model: Model, row: np.ndarray, radius: float, units: str) -> tuple[np.ndarray, np.ndarray]:
    """The ends of each encoded feature. As for radii, only numbers that are present move."""
    centre = model.encoding.apply(row[None])[0].astype(np.float64)
    moves = movable_features(model) & ~np.isnan(row[model.encoding.source]) & (radius > 0)
    step = np.full(len(centre), float(radius))
    with np.errstate(all="ignore"):
        if units == "scaled" and model.scaling is not None:
            step = np.nextafter(step / np.abs(model.scaling.factor), np.inf)
        low = np.where(moves, _outwards(centre - step, -np.inf), centre)
        high = np.where(moves, _outwards(centre + step, np.inf), centre)
    if not (np.isfinite(low) & np.isfinite(high)).all():
        raise InputError(f"A radius of {radius:g} gives a box without ends.")
    return low, high


def _outwards(ends: np.ndarray, direction: float) -> np.ndarray:
    """Keeps the whole ball in the box. A zero is exact, and parsers reject its neighbours."""
    return np.where(ends == 0, 0.0, np.nextafter(ends, direction))


def _property(title: str, low: np.ndarray, high: np.ndarray, own: int, classes: int) -> str:
    lines = [f"; {title}, if this is unsat."]
    lines += [f"(declare-const X_{i} Real)" for i in range(len(low))]
    lines += [f"(declare-const Y_{k} Real)" for k in range(classes)]
    for i, (least, most) in enumerate(zip(low, high, strict=True)):
        lines.append(f"(assert (>= X_{i} {_decimal(least)}))")
        lines.append(f"(assert (<= X_{i} {_decimal(most)}))")
    rivals = [f"(>= Y_{k} Y_{own})" for k in range(classes) if k != own]
    cases = " ".join(f"(and {rival})" for rival in rivals)
    lines.append(f"(assert {rivals[0]})" if len(rivals) == 1 else f"(assert (or {cases}))")
    return "\n".join(lines) + "\n"


def _decimal(value: float) -> str:
    # SMT-LIB has no exponents.
    return np.format_float_positional(value, trim="0")
