"""Each method as a series of plans: its own first, then those with wider gaps to fall back on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from constructor.decomposition.cells import Cells
from constructor.decomposition.parts import Parts, check_grid_size, named_parts
from constructor.errors import InputError
from constructor.network.activations import Activation
from constructor.network.assembly import assemble_layers
from constructor.network.layers import Dense
from constructor.problem import Problem

_WIDENING = (16, 256)
_WIDER = "The first planes were too narrow for rounding, so the gaps were widened."


@dataclass(frozen=True, eq=False)
class Plan:
    """The geometry of a network. ``layers`` is `assemble_layers` without its first argument."""

    cells: Cells
    hidden: tuple[int, int]
    layers: Callable[..., tuple[Dense, ...]]
    note: str | None = None

    @classmethod
    def of(cls, cells: Cells, note: str | None = None) -> "Plan":
        """The plan with a node for each face and each cell."""
        return cls(cells, cells.hidden, partial(assemble_layers, cells), note)


def plans(problem: Problem, activation: Activation) -> Iterator[Plan]:
    """The plans for the problem's method. Each is worked out only when it is asked for."""
    method, has_parts = problem.options.method, problem.dataset.parts is not None
    if method == "accurate" and has_parts:
        raise InputError(
            "--method accurate finds its own parts. Use compact or paper with --parts."
        )
    if method == "paper" or has_parts:
        return _plans_from_parts(problem)
    return _accurate_plans(problem, activation) if method == "accurate" else _compact_plans(problem)


def find_parts(problem: Problem) -> Parts:
    """The user's own parts; else Algorithm 1's for the paper's method; else few, by splitting."""
    dataset, options = problem.dataset, problem.options
    if dataset.parts is not None:
        return named_parts(dataset.y, problem.n_classes, dataset.parts, dataset.schema.classes)
    rows = (problem.points, dataset.y, problem.n_classes)
    limits: dict[str, Any] = {"max_nodes": options.node_limit, "jobs": options.jobs}
    if options.method == "paper":
        from constructor.decomposition.algorithm1 import algorithm1

        return algorithm1(*rows, seed=options.seed, **limits)
    from constructor.decomposition.split import split_classes

    return split_classes(*rows, solver=options.solver, **limits).parts


def cells_of_parts(problem: Problem, parts: Parts, narrowing: int = 1) -> Cells:
    """The paper's grid, or shared faces. ``narrowing`` cuts the room that rounding may take."""
    from constructor.decomposition.grid import grid_cells
    from constructor.decomposition.prune import pruned_cells
    from constructor.decomposition.split import ROOM

    method = grid_cells if problem.options.method == "paper" else pruned_cells
    return method(problem.points, parts, room=ROOM / narrowing, **_solving(problem))


def _solving(problem: Problem) -> dict[str, Any]:
    options = problem.options
    return {
        "solver": options.solver,
        "default": problem.default,
        "max_nodes": options.node_limit,
        "jobs": options.jobs,
    }


def _compact_plans(problem: Problem, note: str | None = None) -> Iterator[Plan]:
    from constructor.decomposition.compact import compact_cells
    from constructor.decomposition.margin import row_radii

    points, y = problem.points, problem.dataset.y
    solve = partial(
        compact_cells, points, y, problem.n_classes, seed=problem.options.seed, **_solving(problem)
    )
    cells = solve(radii=problem.radii)
    yield Plan.of(cells, note)

    for margin in _wider_margins(points, cells):
        radii, _ = row_radii(points, y, margin)
        if problem.radii is not None:
            radii = np.maximum(radii, problem.radii)
        yield Plan.of(solve(radii=radii), f"{note} {_WIDER}" if note else _WIDER)


def _wider_margins(points: np.ndarray, cells: Cells) -> list[float]:
    """Margins well above rounding and the narrowest gap. One above the usual gap is too dear."""
    with np.errstate(all="ignore"):
        gaps = 1 / np.hypot.reduce(np.abs(cells.normals), axis=1)
    narrowest, usual = float(gaps.min()), float(np.median(gaps))
    size = max(-float(points.min()), float(points.max()))
    rounding = size * (points.shape[1] + 2) * float(np.finfo(points.dtype).eps)
    return sorted({max(k * rounding, min(k * narrowest, usual) / 4) for k in _WIDENING})


def _accurate_plans(problem: Problem, activation: Activation) -> Iterator[Plan]:
    from constructor.decomposition.accurate import accurate_design
    from constructor.network.readout import readout_layers, response_of

    design = accurate_design(
        problem.points,
        problem.dataset.y,
        problem.n_classes,
        response_of(activation),
        radii=problem.radii,
        seed=problem.options.seed,
        **_solving(problem),
    )
    if design.readout is None:
        yield Plan.of(
            design.cells, "More nodes did no better here, so this is the compact network."
        )
    else:
        yield Plan(design.cells, design.hidden, partial(readout_layers, design))
    yield from _compact_plans(
        problem, "The accurate network could not be proved, so this is the compact one."
    )


def _plans_from_parts(problem: Problem) -> Iterator[Plan]:
    parts = find_parts(problem)
    if problem.options.margin:
        yield from _plans_with_margin(problem, parts, problem.options.margin)
        return
    cells = cells_of_parts(problem, parts)
    yield Plan.of(cells)
    for narrowing in _WIDENING:
        wider = cells_of_parts(problem, parts, narrowing)
        if not np.array_equal(wider.offsets, cells.offsets):
            yield Plan.of(cells := wider, _WIDER)


def _plans_with_margin(problem: Problem, parts: Parts, margin: float) -> Iterator[Plan]:
    """Split the parts until every gap holds the margin twice, or is between two single rows."""
    from constructor.decomposition.grid import grid
    from constructor.decomposition.margin import CLEARANCE
    from constructor.decomposition.prune import prune
    from constructor.decomposition.split import separate_parts

    options, points, default = problem.options, problem.points, problem.default
    separate = partial(
        separate_parts,
        points,
        solver=options.solver,
        admit=lambda counts: check_grid_size(counts, options.node_limit, default),
        jobs=options.jobs,
    )
    if parts.names is not None:
        # Without a floor first: hulls that meet are an error, but hulls that are close are not.
        parts = separate(parts).parts
    separation = separate(parts, floor=CLEARANCE * margin)
    # Sharing may give a part a narrow face that was meant for two excused rows; the grid cannot.
    for method in (grid,) if options.method == "paper" else (prune, grid):
        cells = method(points, separation, default)
        # A row's ball may enter cells that the row itself is out of, so outvote them all.
        votes = np.where(cells.votes < 0, -float(np.bincount(cells.owners).max()), cells.votes)
        yield Plan.of(replace(cells, votes=votes))
