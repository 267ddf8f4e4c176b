"""The compact method: the smallest list of cells that we can find, and quickly."""

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from constructor.decomposition.cells import Cells
from constructor.decomposition.cover import Cover, OverBudget, cover
from constructor.decomposition.face import TooClose
from constructor.decomposition.regions import Region, divide
from constructor.decomposition.settle import settle
from constructor.decomposition.space import Space, T, make_space
from constructor.decomposition.votes import list_votes, ordered_votes, touched_rows
from constructor.errors import NotProvedError, TooLargeError
from constructor.geometry.planes import Plane, separate_rows
from constructor.parallel import Workers, one_blas_thread
from constructor.progress import listening, report

# A class's votes multiply the error of a sigmoid, 16 units of 2^-24, and have to leave a lead.
_MOST_VOTES = 2**15
_HEAVY = 2**20  # Below this many numbers in the rows, threads cost more than they save.
_PILOT = 4  # The regions that are solved before the size of the whole is foretold.


@dataclass(frozen=True, eq=False)
class _Problem:
    points: np.ndarray
    y: np.ndarray
    n_classes: int
    radii: np.ndarray | None
    aside: np.ndarray
    solver: str
    seed: int
    budget: float


@dataclass(frozen=True, eq=False)
class _Piece:
    """The cells of one region, without its walls. ``rest`` is the class of the rows left over."""

    normals: np.ndarray
    offsets: np.ndarray
    bounds: list[np.ndarray]
    owners: np.ndarray
    votes: np.ndarray
    rest: int | None


def compact_cells(
    points: np.ndarray,
    y: np.ndarray,
    n_classes: int,
    *,
    solver: str = "auto",
    radii: np.ndarray | None = None,
    default: int | None = None,
    max_nodes: int | None = None,
    jobs: int | None = None,
    seed: int = 0,
) -> Cells:
    """Few cells that decide every row, and the whole ball of ``radii`` round it, correctly.

    The class ``default`` gets no cells, and with that all that lies outside the others' cells.
    Raises `TooLargeError` as soon as it is clear that more than ``max_nodes`` are needed.
    """
    budget = np.inf if max_nodes is None else max_nodes
    problem = _Problem(points, y, n_classes, radii, y == default, solver, seed, budget)
    with one_blas_thread():
        cells = _one_plane(problem, default) or _solve(problem, default, jobs)
    if sum(cells.hidden) > budget:
        raise _too_large(f"needs {sum(cells.hidden):,} hidden nodes", budget)
    return cells


def cover_rows(
    points: np.ndarray,
    own: np.ndarray,
    others: np.ndarray,
    *,
    radii: np.ndarray | None = None,
    seed: int = 0,
) -> tuple[np.ndarray, np.ndarray, tuple[np.ndarray, ...]]:
    """Normals, offsets and bounds of cells that hold the rows ``own`` and shut out ``others``."""
    rows = np.concatenate([own, others])
    y = (np.arange(len(rows)) >= len(own)).astype(np.int64)
    margins = None if radii is None else radii[rows]
    try:
        cells = compact_cells(points[rows], y, 2, radii=margins, default=1, jobs=1, seed=seed)
    except NotProvedError as error:
        raise NotProvedError(str(error), rows[list(error.rows)]) from error
    return cells.normals, cells.offsets, cells.bounds


def _one_plane(problem: _Problem, default: int | None) -> Cells | None:
    """The widest plane, if there are two classes and it leaves room for margins and rounding."""
    points, y = problem.points, problem.y
    if problem.n_classes != 2 or y.min() == y.max():
        return None
    last = 1 if default is None else default
    inside, outside = np.flatnonzero(y != last), np.flatnonzero(y == last)
    report("Trying one plane")
    plane = separate_rows(points, inside, outside, tolerance=1e-3)
    if isinstance(plane, Plane) and problem.solver != "auto":
        plane = separate_rows(points, inside, outside, problem.solver)
    if not isinstance(plane, Plane):
        return None
    low, high = 0.0, 1.0
    if problem.radii is not None:
        u, reach = points @ plane.normal + plane.offset, problem.radii / plane.gap
        low, high = (u + reach)[inside].max(), (u - reach)[outside].min()
    if high - low < 4 * plane.rounding(points.dtype):
        return None
    normal, offset = plane.normal / (high - low), (plane.offset - low) / (high - low)
    owners = np.array([1 - last])
    face = (np.zeros(1, np.int64),)
    return Cells(normal[None], np.array([offset]), face, owners, np.eye(2)[owners], last)


def _solve(problem: _Problem, default: int | None, jobs: int | None) -> Cells:
    rng = np.random.default_rng(problem.seed)
    walls, regions = divide(problem.points, problem.y, problem.radii, rng)
    if len(regions) == 1:
        piece = _solve_region(problem, (regions[0], 1), jobs)
        last = default if default is not None else piece.rest
        assert last is not None
        bounds = tuple(piece.bounds)
        return Cells(piece.normals, piece.offsets, bounds, piece.owners, piece.votes, last)

    # In a shuffled order, the first regions are a fair sample of them all.
    regions = [regions[place] for place in rng.permutation(len(regions))]
    tasks = [(region, len(regions)) for region in regions]
    pieces, nodes = [], 0
    for piece in Workers(problem, jobs).run(_solve_region, tasks):
        pieces.append(piece)
        report("Growing cells, box by box", len(pieces), len(regions))
        nodes += len(piece.offsets) + len(piece.bounds)
        if nodes + len(walls) > problem.budget or _foretold_over(pieces, len(regions), problem):
            estimate = round(nodes * len(regions) / len(pieces) + len(walls), -2)
            raise _too_large(
                f"would need about {max(estimate, nodes):,.0f} hidden nodes", problem.budget
            )
    commonest = int(np.bincount(problem.y).argmax())
    return _join(walls, regions, pieces, commonest if default is None else default)


def _foretold_over(pieces: list[_Piece], regions: int, problem: _Problem) -> bool:
    """Whether the regions so far, less four standard errors, point to more than the budget."""
    if len(pieces) < _PILOT:
        return False
    sizes = np.array([len(piece.offsets) + len(piece.bounds) for piece in pieces])
    doubt = 4 * max(sizes.std(ddof=1), sizes.mean() / 16) / np.sqrt(len(sizes))
    return bool(sizes.sum() + (sizes.mean() - doubt) * (regions - len(sizes)) > problem.budget)


def _solve_region(problem: _Problem, task: tuple[Region, int], jobs: int | None = 1) -> _Piece:
    region, regions = task
    rows = np.concatenate([region.rows, region.fringe])
    points = problem.points if regions == 1 else problem.points[rows]
    rng = np.random.default_rng([problem.seed, rows[0]])
    space = make_space(points, None if problem.radii is None else problem.radii[rows], rng)
    workers = Workers(space, jobs, light=points.size < _HEAVY)
    y, aside = problem.y[rows], problem.aside[rows] | (np.arange(len(rows)) >= len(region.rows))
    # Rounds make the list short, but its votes large. Without them the votes stay small.
    for rounds in (T.rounds, 2, 0):
        try:
            with listening(None) if regions > 1 else nullcontext():
                found = cover(workers, y, aside, rounds, problem.budget, rng)
        except OverBudget as over:
            state = f"still had {over.args[0]:,} rows to cover when it ran out of hidden nodes"
            raise _too_large(state, problem.budget) from None
        except TooClose as close:
            raise NotProvedError(str(close), rows[list(close.rows)]) from None
        found = settle(workers, y, found, problem.solver)
        touched = touched_rows(space, found)
        if regions > 1 and found.rest is not None:
            found, touched = _with_last_cell(found, touched)
        if rounds:
            votes = list_votes(found.owners, touched, found.homes, problem.n_classes)
        else:
            votes = ordered_votes(found.owners, touched, len(y), problem.n_classes)
        if votes.sum(axis=0).max() <= _MOST_VOTES / np.sqrt(regions):
            break
    return _Piece(*space.restore(found.planes), found.bounds, found.owners, votes, found.rest)


def _with_last_cell(found: Cover, touched: list[np.ndarray]) -> tuple[Cover, list[np.ndarray]]:
    """Give the rows left over a cell of their own: the whole box."""
    bounds = [*found.bounds, np.empty(0, np.int64)]
    earlier = np.flatnonzero(found.homes < len(found.bounds))
    owners = np.append(found.owners, found.rest)
    return Cover(found.planes, bounds, owners, found.homes, None), [*touched, earlier]


def _join(walls: np.ndarray, regions: list[Region], pieces: list[_Piece], default: int) -> Cells:
    """All regions' cells in one list, each bounded by the walls of its box too."""
    bounds, first = [], len(walls)
    for region, piece in zip(regions, pieces, strict=True):
        bounds += [np.concatenate([region.walls, first + faces]) for faces in piece.bounds]
        first += len(piece.offsets)
    return Cells(
        np.vstack([walls[:, :-1], *(piece.normals for piece in pieces)]),
        np.concatenate([walls[:, -1], *(piece.offsets for piece in pieces)]),
        tuple(bounds),
        np.concatenate([piece.owners for piece in pieces]),
        np.vstack([piece.votes for piece in pieces]),
        default,
    )


def _too_large(state: str, budget: float) -> TooLargeError:
    return TooLargeError(
        f"The network {state}, and --max-nodes allows {budget:,.0f}. That many are needed where "
        "neighbouring rows often have different labels, as with random or noisy labels. "
        "Check the label column, or raise --max-nodes."
    )
