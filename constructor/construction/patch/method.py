"""The steps of a patch, in order: the scope of the proof, a gate, cubes, and the proof."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from constructor.construction.patch import cubes
from constructor.construction.patch.host import Attached, Host
from constructor.construction.patch.options import PatchOptions
from constructor.construction.patch.reach import (
    LEAST_HELD_OUT,
    Reach,
    Split,
    choose_gate,
    choose_share,
    gate_change,
    split_rows,
)
from constructor.construction.patch.rows import Demands, earlier_cases, gather
from constructor.data.dataset import Dataset
from constructor.errors import InputError, NotProvedError, TooLargeError
from constructor.model.inference import leads
from constructor.model.patch import Gate, Patch
from constructor.proof.bounds.intervals import lead
from constructor.proof.certificate import Certificate
from constructor.proof.specification import Specification, certify
from constructor.support import progress

_SAMPLE = 32  # Rows that show how wide the bounds on the logits are.
_TRIES = 3
_SOFTMAX_LEAD = 2.0**10  # In units of the type's epsilon. A Softmax can round away a smaller lead.
# Features differ between runtimes by about 1e-6 of the largest, in a ResNet.
_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Repair:
    """A patch that is proved.

    rows: the rows that have a cube.
    why_head: why the whole network is not proved, if only its head is.
    why_tight: why the cubes are as small as rounding allows, if that was not the trial's choice.
    lacking, hashes: from `earlier_cases`.
    """

    demands: Demands
    attached: Attached
    certificate: Certificate
    reach: Reach
    rows: np.ndarray
    why_head: str | None = None
    why_tight: str | None = None
    lacking: int = 0
    hashes: Sequence[str] = ()


def repair(
    host: Host, cases: Dataset, preserved: Sequence[Dataset], options: PatchOptions
) -> Repair:
    """The patch that gives the ``cases`` their labels, and keeps the ``preserved`` answers."""
    why_head = _choose_scope(host, [cases, *preserved], options.scope)
    demands, rng = gather(host, cases, preserved), np.random.default_rng(options.seed)
    if why_head is not None:
        largest = float(np.abs(demands.points).max()) or 1.0
        host.tolerance = options.tolerance or float(f"{_TOLERANCE * largest:.0e}")
    split, (lacking, hashes) = split_rows(demands, rng), earlier_cases(host, demands)
    reasons = {
        "--tight asks for that": options.tight,
        "there is no --preserve to show what is safe": not preserved,
        "the preserved rows are too few to show what is safe": len(split.choosing) < LEAST_HELD_OUT,
        "the cases of an earlier patch are not all preserved": lacking,
    }
    why_tight = next((reason for reason, holds in reasons.items() if holds), None)
    progress.report("Looking for a gate")
    gated = None if why_tight or not host.takes_gates else choose_gate(host, demands, split, rng)
    found = None
    if gated is not None:
        try:
            found = _with_cubes(host, demands, split, gated[0], True, options, rng)
            found = replace(
                found, reach=replace(found.reach, changed=found.reach.changed + gated[1])
            )
        except NotProvedError:
            progress.report("Trying without a gate")
    found = found or _with_cubes(host, demands, split, None, not why_tight, options, rng)
    return replace(found, why_head=why_head, why_tight=why_tight, lacking=lacking, hashes=hashes)


def _choose_scope(host: Host, datasets: list[Dataset], scope: str) -> str | None:
    """Keeps ``host`` to its head where that is asked for or needed, and says why."""
    reason: str | None = "--scope head asks for that."
    if scope != "head":
        X = np.concatenate([d.X[:: 1 + len(d.X) * len(datasets) // _SAMPLE] for d in datasets])
        reason = _why_not_whole(host, X) if host.has_head else None
    if reason is not None and scope == "whole":
        raise NotProvedError(f"The whole network cannot be proved. {reason} Try --scope head.")
    if reason is not None:
        host.keep_to_head()
    return reason


def _why_not_whole(host: Host, X: np.ndarray) -> str | None:
    try:
        bare = host.attach(Patch())
    except InputError as error:
        return str(error)
    # The first rows settle it for a deep network, whose bounds are dear.
    for rows, slack in ((X[:2], 1e3), (X, 1.0)):
        width = float(np.median(_widths(*host.enclose(bare, rows))))
        if not width <= slack * max(_usual_lead(host.run(X)[1]) / 2, 0.5):
            return f"It is too deep: the bounds on its rounding leave a logit open by {width:.1g}."
    return None


def _with_cubes(
    host: Host,
    demands: Demands,
    split: Split,
    gate: Gate | None,
    free: bool,
    options: PatchOptions,
    rng: np.random.Generator,
) -> Repair:
    """Give a cube to each row that is wrong, or too close to call, and prove the result."""
    points, y, tolerance = demands.points, demands.y, host.tolerance or 0.0
    inputs = demands.X if host.tolerance is None else points
    bare, logits, cases = host.attach(Patch(gate)), demands.logits.copy(), np.arange(demands.cases)
    if gate is not None:
        logits[cases] += gate_change(host, demands, gate, cases)
    usual, floor = _usual_lead(demands.logits), _SOFTMAX_LEAD * float(np.finfo(host.dtype).eps)
    progress.report("Finding the rows that need room")
    # Beyond a gate the bounds are wider, so there every case is looked at.
    gated = 0 if gate is None else demands.cases
    widest = _widths(*host.enclose(bare, inputs[gated :: 1 + len(y) // _SAMPLE])).max()
    close = np.union1d(cases[:gated], np.flatnonzero(~(leads(logits, y) > 3 * widest + 2 * floor)))
    least, width = _lead_bounds(host, bare, inputs[close], y[close])
    # Adding the patch rounds too, so a row needs a little more than a lead.
    rows = close[~(least > width / 4 + floor)]
    rows = rows[np.sort(np.unique(points[rows], axis=0, return_index=True)[1])]
    projection, reach = cubes.project(points, demands.cases, rng), None
    for attempt in range(_TRIES):
        attached = bare
        if len(rows):
            progress.report("Placing cubes")
            projection = cubes.sharpened(projection, points, y, rows, tolerance)
            _check_size(len(rows) * (projection.values.shape[1] + 1), host, options)
            least, width = _lead_bounds(host, bare, inputs[rows], y[rows])
            own = rows < demands.cases
            # A case gets a lead that rows near it can share, and a preserved row only room.
            wanted = 4.0**attempt * (width + 2 * floor + usual * np.where(own, 1 / 4, 1 / 1024))
            votes = np.zeros((len(rows), logits.shape[1]))
            votes[np.arange(len(rows)), y[rows]] = np.maximum(-least, 0) * (1 + 1 / 64) + wanted
            if not np.isfinite(votes).all():
                lost = rows[~np.isfinite(votes).all(axis=1)]
                raise NotProvedError(f"The network may overflow on {demands.where(lost)}.", lost)
            radii = cubes.least_radii(projection, points[rows], tolerance)
            if reach is None and own.any() and len(split.measuring):
                reach = choose_share(
                    demands, split, projection, rows[own], radii[own], votes[own], free
                )
            room = cubes.nearest_rivals(projection.values, y, rows, np.arange(len(y)))[0]
            radii = np.maximum(radii, np.minimum(host.least_radius, room / 2))
            if reach is not None:
                radii = np.maximum(radii, own * reach.share * np.minimum(room, reach.spacing))
            attached = host.attach(Patch(gate, cubes.make_cubes(projection, rows, radii, votes)))
            _check_size(attached.nodes, host, options)
        demanded = Dataset(inputs, y, host.schema, host.encoding, np.arange(len(y)))
        certificate = certify([attached.model], Specification(demanded), options.jobs)
        if certificate.proved:
            _check_by_running(host, attached, demands)
            reach = replace(reach or Reach(held_out=len(split.measuring)), gate=gate)
            return Repair(demands, attached, certificate, reach, rows)
        rows = np.union1d(rows, certificate.failed_rows).astype(np.intp)
    raise _failure(host, demands, projection, np.array(certificate.failed_rows))


def _lead_bounds(
    host: Host, attached: Attached, inputs: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The least lead of each row's own logit, and the width of the widest bound on its logits."""
    if not len(y):
        return np.empty(0), np.empty(0)
    low, high = host.enclose(attached, inputs)
    return lead(low.T, high.T, y), _widths(low, high)


def _widths(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.asarray((high - low).max(axis=1))


def _usual_lead(logits: np.ndarray) -> float:
    return float(np.median(leads(logits, logits.argmax(axis=1)))) or 1.0


def _check_size(nodes: int, host: Host, options: PatchOptions) -> None:
    if nodes > (limit := options.max_nodes or host.most_nodes):
        raise TooLargeError(
            f"The patch needs at least {nodes:,} nodes, which is over the limit of {limit:,}. "
            "Raise --max-nodes to make it anyway."
        )


def _check_by_running(host: Host, attached: Attached, demands: Demands) -> None:
    found = host.classes(attached, demands.X)
    if found is not None and len(wrong := np.flatnonzero(found != demands.y)):
        raise InputError(
            f"Cannot patch this module: on {demands.where(wrong)} it does not compute what was "
            "proved. Look for randomness, state or reduced precision in it."
        )


def _failure(
    host: Host, demands: Demands, projection: cubes.Projection, rows: np.ndarray
) -> NotProvedError:
    message = f"No patch could be proved in {host.dtype} on {demands.where(rows)}."
    every = np.arange(len(demands.y))
    distances, rivals = cubes.nearest_rivals(projection.values, demands.y, rows, every)
    radii = cubes.least_radii(projection, demands.points[rows], host.tolerance or 0.0)
    for place in np.flatnonzero((distances < 2 * radii) & (rivals >= 0))[:1]:
        cause = "Rounding" if host.tolerance is None else f"--tolerance {host.tolerance:g}"
        message += (
            f" {cause} cannot keep {demands.where([rows[place]])} apart from "
            f"{demands.where([rivals[place]])}, which has another class."
        )
    return NotProvedError(message, rows)
