"""Assemble, prove, and where rounding spoils the proof, mend: steeper first, then wider gaps."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from constructor import progress
from constructor.errors import NotProvedError, TooLargeError
from constructor.export.metadata import margin_units
from constructor.export.onnx_reader import read_onnx
from constructor.export.onnx_writer import why_not_savable, write_graph
from constructor.methods import Plan
from constructor.network.activations import Activation
from constructor.network.layers import Model
from constructor.network.leak import Cancel
from constructor.problem import Problem
from constructor.proof.certificate import Certificate, Guarantee
from constructor.proof.prove import prove

_STEEPER = 64.0
_GENTLER = 1 / 4
_SAMPLE = 256


@dataclass(frozen=True, eq=False)
class Proved:
    """A model that is right on every row, as read back from ``graph`` if it can be saved."""

    plan: Plan
    model: Model
    graph: bytes | None
    certificate: Certificate


@dataclass(frozen=True, eq=False)
class _Failure:
    """The rows that a model is not proved on, or, with ``short``, that lack their margin."""

    model: Model
    rows: np.ndarray
    short: bool = False


class ProofFailedError(NotProvedError):
    """No mending helped. ``certificate`` is that of the network that came closest."""

    certificate: Certificate


def first_proved(problem: Problem, activation: Activation, plans: Iterable[Plan]) -> Proved:
    """The first scaling of the first plan that the proof holds for."""
    failures: dict[Plan, _Failure] = {}
    failure = None
    try:
        for plan in plans:
            for model in _models(problem, activation, plan):
                suspects = _suspects(problem, activation, failure)
                outcome = _screen(problem, model, suspects) or _settle(problem, plan, model)
                if isinstance(outcome, Proved):
                    return outcome
                failure = failures[plan] = outcome
                progress.report("Mending the network")
    except _CancellingTooLargeError as error:
        if len(failures) == 1:
            raise TooLargeError(str(error)) from None
    except NotProvedError as error:
        # A plan to fall back on may be out of reach, which is not what the user needs to hear.
        if not failures:
            raise located(problem, error) from None
    errors = (_explain(problem, activation, last) for last in failures.values())
    raise min(errors, key=lambda error: len(error.rows))


def located(problem: Problem, error: NotProvedError) -> NotProvedError:
    """An error about the points, in terms of the rows of the user's own source."""
    if not error.rows:
        return error
    dataset, rows = problem.dataset, sorted(error.rows)
    message = f"{error} See {dataset.where(rows)}."
    if dataset.X.dtype == np.float32 and "--dtype float64" not in message:
        message += " --dtype float64 may tell them apart."
    return type(error)(message, dataset.rows[rows])


class _CancellingTooLargeError(Exception):
    """The nodes that cancel a leak pass the limit. Wider gaps would only add more."""


def _models(problem: Problem, activation: Activation, plan: Plan) -> Iterator[Model]:
    """The plan's networks, smallest and least extreme first."""
    limit, points = problem.options.node_limit, problem.points
    if sum(plan.hidden) > limit:
        raise TooLargeError(
            f"The network needs {sum(plan.hidden):,} hidden nodes, which is over the limit of "
            f"{limit:,}. Raise --max-nodes to build it anyway."
        )
    for cancel, steepness in _scalings(activation, bool(problem.options.margin)):
        if cancel == "nodes" and 2 * sum(plan.hidden) > limit:
            return
        layers = plan.layers(activation, points.dtype, points, steepness=steepness, cancel=cancel)
        model = Model(problem.dataset.encoding, problem.scaling, layers)
        if sum(model.hidden) > limit:
            raise _CancellingTooLargeError(
                f"With the nodes that cancel the leak of this slope, the network needs "
                f"{sum(model.hidden):,} hidden nodes, which is over the limit of {limit:,}. "
                "Leave out --slope, or raise --max-nodes."
            )
        yield model


def _scalings(activation: Activation, margin: bool) -> list[tuple[Cancel, float]]:
    if _has_given_slope(activation):
        # Steeper faces magnify a leak, and the rounding in cancelling it, so here go gentler.
        ways: tuple[Cancel, ...] = ("none", "groups", "nodes")
        return [(cancel, steepness) for cancel in ways for steepness in (1.0, _GENTLER)]
    if margin or activation.nonlinearity.function is not None:
        # Steep faces loosen the bounds on a ball, and take a user's function to where it overflows.
        return [("none", 1.0), ("none", _STEEPER), ("none", _GENTLER)]
    return [("none", 1.0), ("none", _STEEPER)]


def _has_given_slope(activation: Activation) -> bool:
    return activation.name == "leaky_relu" and activation.nonlinearity.alpha is not None


def _suspects(problem: Problem, activation: Activation, failure: _Failure | None) -> np.ndarray:
    """A few rows to try first, where an attempt is likely to fail and a whole proof is dear."""
    count = len(problem.points)
    if count <= 4 * _SAMPLE or (failure is None and not _has_given_slope(activation)):
        return np.empty(0, np.int64)
    spread = np.arange(0, count, count // _SAMPLE)
    return spread if failure is None else np.union1d(spread, failure.rows[:_SAMPLE])


def _screen(problem: Problem, model: Model, rows: np.ndarray) -> _Failure | None:
    if not len(rows):
        return None
    failed = prove(model, problem.dataset.X[rows], problem.dataset.y[rows], jobs=1).failed_rows
    return _Failure(model, rows[list(failed)]) if failed else None


def _settle(problem: Problem, plan: Plan, model: Model) -> Proved | _Failure:
    """Prove the very bytes that will be saved, on every row."""
    dataset, graph = problem.dataset, None
    if why_not_savable(model) is None and _is_finite(model):
        graph = write_graph(model)
        model = read_onnx(graph).model
    certificate = prove(model, dataset.X, dataset.y, jobs=problem.options.jobs)
    if certificate.failed_rows or not (certificate.proved or certificate.evaluated_only):
        return _Failure(model, np.array(certificate.failed_rows, np.int64))
    certificate = certificate.for_dataset(dataset)
    if problem.options.margin:
        guarantee = _guarantee(problem, model, float(problem.options.margin))
        if isinstance(guarantee, _Failure):
            return guarantee
        certificate = replace(certificate, guarantee=guarantee)
    return Proved(plan, model, graph, certificate)


def _is_finite(model: Model) -> bool:
    return all(np.isfinite(x).all() for layer in model.layers for x in (layer.weight, layer.bias))


def _guarantee(problem: Problem, model: Model, margin: float) -> Guarantee | _Failure:
    """Check the margin on every row that is not excused, and measure what the excused ones got."""
    from constructor.proof.radius import certified_at, certified_radii

    dataset, excused, jobs = problem.dataset, problem.excused, problem.options.jobs
    assert excused is not None
    X, y = dataset.X, dataset.y
    units = margin_units(vars(problem.options))
    held = certified_at(model, X, y, margin, units=units, jobs=jobs)
    held[excused] = True
    if not held.all():
        return _Failure(model, np.flatnonzero(~held), short=True)
    got = np.empty(0)
    if len(excused):
        got = certified_radii(model, X[excused], y[excused], units=units, jobs=jobs)
    rows = tuple(dataset.rows[excused].tolist())
    return Guarantee(margin, units, rows, tuple(np.minimum(got, margin).tolist()))


def _explain(problem: Problem, activation: Activation, failure: _Failure) -> ProofFailedError:
    dataset, dtype = problem.dataset, problem.points.dtype
    # The failure may come from a sample of the rows, and the user should get them all.
    certificate = prove(failure.model, dataset.X, dataset.y, jobs=problem.options.jobs)
    rows = failure.rows.tolist() if failure.short else list(certificate.failed_rows)
    where = f"{len(rows):,} of {len(dataset.y):,} rows: {dataset.where(rows)}"
    if failure.short:
        fault = (
            f"With {activation.name} in {dtype}, the margin {problem.options.margin:g} cannot "
            f"be certified on {where}."
        )
    elif certificate.evaluated_only:
        fault = f"With this activation, the network is wrong on {where}."
    else:
        fault = f"The proof in {dtype} does not hold, even after mending, on {where}."
    advice = "; or ".join(_advice(problem, activation, failure))
    error = ProofFailedError(f"{fault} Try {advice}.", dataset.rows[rows])
    error.certificate = replace(certificate, failed_rows=tuple(rows)).for_dataset(dataset)
    return error


def _advice(problem: Problem, activation: Activation, failure: _Failure) -> Iterator[str]:
    if failure.short and _has_given_slope(activation):
        # The bounds round a row cannot see that a leak cancels, in any precision.
        yield from ("leaving out --slope", "a smaller --margin")
        return
    if problem.points.dtype == np.float32:
        has_kernel = activation.name not in ("elu", "softplus")
        yield "--dtype float64" + ("" if has_kernel else ", with another activation")
    if activation.nonlinearity.function is not None:
        yield "a form of the function that stays finite and precise for large arguments"
    if _has_given_slope(activation):
        yield "leaving out --slope"
    elif activation.name != "relu":
        yield "--activation relu, which rounds least"
    if problem.options.scale == "none":
        yield "--scale auto"
    yield "a smaller --margin" if failure.short else "leaving out rows that almost coincide"
