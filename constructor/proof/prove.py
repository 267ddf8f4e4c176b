"""The two claims about rows, decided for each row by the cheapest bound that is tight enough."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from constructor.errors import InputError
from constructor.model.blocks import block_rows, map_blocks
from constructor.model.inference import check_rows
from constructor.model.integer import IntegerModel
from constructor.model.layers import Model
from constructor.proof.bounds import pruning
from constructor.proof.bounds.intervals import (
    Arithmetic,
    Sums,
    enclose_logits,
    lead,
    needed_lead,
    prepare,
)
from constructor.proof.bounds.screen import Screen
from constructor.proof.certificate import Certificate
from constructor.proof.claims import Claim, Outcome
from constructor.proof.hashes import hash_data, hash_weights
from constructor.proof.integer.prove import prove_integer
from constructor.proof.premises import (
    assumptions,
    check_labels,
    check_model,
    check_not_flushed,
    has_finite_weights,
)
from constructor.proof.rules.answers import decide_rows
from constructor.support import progress

_WORTH_SCREENING = 512  # Rows.
_NEARLY = 0.999  # The share of the least lead that a coarse bound on it must reach.


def prove(model: Model, X: np.ndarray, y: np.ndarray, *, jobs: int | None = None) -> Certificate:
    """Prove that ``model`` gives each row of ``X`` the class index ``y``, or say where it fails.

    ``X`` has shape (N, columns), with categories as codes and NaN for a missing value. A row
    fails if it is not valid, or if the model has no class with its index.
    """
    if isinstance(model, IntegerModel):
        return prove_integer(model, X, y, jobs)
    if model.python_only:
        raise InputError("A Python-only activation has no error bound, so nothing can be proved.")
    check_model(model)
    X = check_rows(model, X)
    if not len(X):
        raise InputError("There are no rows to prove.")
    check_not_flushed([X])
    y = check_labels(X, y)
    with ThreadPoolExecutor(1) as background, np.errstate(all="ignore"):
        data_hash = background.submit(hash_data, X, y)
        exact, floating, wrong, least_leads = _decide_rows(model, X, y, jobs)
    findings = tuple(
        Claim("rows", arithmetic, Outcome.of(holds, wrong))
        for arithmetic, holds in (("exact", exact), (model.dtype.name, floating))
    )
    return Certificate(
        rows=len(X),
        dtype=model.dtype.name,
        findings=findings,
        margin=float(least_leads.min()) if np.isfinite(least_leads.min()) else None,
        weights_sha256=hash_weights(model),
        data_sha256=data_hash.result(),
        assumptions=assumptions(model),
        classes=tuple(range(model.n_classes)),
        hidden=model.hidden,
    )


def _decide_rows(
    model: Model, X: np.ndarray, y: np.ndarray, jobs: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each row: the two claims, whether it is known to be wrong, and a bound on its lead."""
    wrong = (y < 0) | (y >= model.n_classes)
    least_leads = np.full(len(X), -np.inf)
    floating = np.zeros(len(X), bool)
    if not has_finite_weights(model):
        return floating, floating, wrong, least_leads
    if model.domain is not None:
        return decide_rows(model, X, y)

    # These intervals hold the exact logits too, so they decide both claims at once.
    rows, least = _screen_rows(model, X, y, np.flatnonzero(~wrong), jobs)
    least_leads[rows], floating[rows] = least, True
    tiers = [Arithmetic(model.dtype), Arithmetic(model.dtype, tight=True)]
    if model.dtype == np.float64:
        # Worked out in float64, a bound on float64 is mostly our own rounding.
        tiers.append(Arithmetic(model.dtype, tight=True, work=np.longdouble))
    for arithmetic in tiers:
        rows = np.flatnonzero(~floating & ~wrong)
        least, most = _lead_bounds(model, X, y, rows, arithmetic, jobs)
        least_leads[rows], wrong[rows] = least, most < 0
        floating[rows] = least > needed_lead(model, arithmetic)

    if len(rows := np.flatnonzero(~floating & ~wrong)) and _may_step(model):
        floating[rows], _, _, leads = decide_rows(model, X[rows], y[rows])
        least_leads[rows] = np.fmax(least_leads[rows], leads)

    exact = floating.copy()
    rows = np.flatnonzero(~exact & ~wrong)
    least, most = _lead_bounds(model, X, y, rows, Arithmetic(None, tight=True), jobs)
    exact[rows], wrong[rows] = least > 0, most < 0

    # This is slow, and the rows left have failed anyway, so stop once the exact claim is lost.
    rows = np.flatnonzero(~exact)
    if len(rows) and not wrong.any() and _are_numbers(model, X[rows]):
        from constructor.proof.bounds.exact import right_in_real_arithmetic

        for done, right in enumerate(right_in_real_arithmetic(model, X[rows], y[rows])):
            progress.report("Proving close rows exactly", done + 1, len(rows))
            if not right:
                break
            exact[rows[done]] = True
    return exact, floating, wrong, least_leads


def _screen_rows(
    model: Model, X: np.ndarray, y: np.ndarray, rows: np.ndarray, jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Those of ``rows`` that the coarsest bounds prove, and the least by which each leads."""
    worth_it = len(rows) >= _WORTH_SCREENING and not pruning.pays(model, len(rows))
    if not worth_it or (screen := Screen.of(model)) is None:
        return rows[:0], np.empty(0)

    def run(block: slice) -> np.ndarray:
        chosen = block if len(rows) == len(X) else rows[block]
        return _leads(*screen.enclose(X[chosen]), y[chosen])

    weights = [layer.weight for layer in model.layers]
    leads = map_blocks(run, weights, len(rows), "Proving rows", jobs, 2 * block_rows(weights))
    # The subtraction rounded in float32.
    least = leads[:, 0] * (1 - 2.0**-23)
    # A row that could spoil the certificate's margin is left to the finer bounds.
    enough = max(needed_lead(model, Arithmetic(model.dtype)), _NEARLY * leads[:, 1].min())
    return rows[least > enough], least[least > enough]


def _leads(low: np.ndarray, high: np.ndarray, sound: np.ndarray, y: np.ndarray) -> np.ndarray:
    least = np.where(sound, lead(low, high, y), -np.inf)
    most = np.where(sound, lead(high, low, y), np.inf)
    return np.stack([least, most], axis=1, dtype=np.float64)


def _lead_bounds(
    model: Model,
    X: np.ndarray,
    y: np.ndarray,
    rows: np.ndarray,
    arithmetic: Arithmetic,
    jobs: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The least and the most by which the own logit of each of ``rows`` can lead."""
    if not len(rows):
        return np.empty(0), np.empty(0)
    whole = [prepare(layer, arithmetic) for layer in model.layers]
    grouped = not arithmetic.tight and pruning.pays(model, len(rows))
    order = pruning.nearby_first(model, X[rows]) if grouped else np.arange(len(rows))

    def bound(layers: list[Sums], chosen: np.ndarray) -> np.ndarray:
        return _leads(*enclose_logits(model, layers, X[chosen]), y[chosen])

    def run(block: slice) -> np.ndarray:
        chosen = rows[order[block]]
        if not grouped:
            return bound(whole, chosen)
        layers = pruning.prune(model, whole, X[chosen])
        pieces = -(-len(chosen) // block_rows([layer.weight for layer in layers]))
        return np.concatenate([bound(layers, piece) for piece in np.array_split(chosen, pieces)])

    weights, step = [layer.weight for layer in whole], pruning.GROUP if grouped else None
    leads = np.empty((len(rows), 2))
    leads[order] = map_blocks(run, weights, len(rows), "Proving rows", jobs, step)
    return np.nextafter(leads[:, 0], -np.inf), np.nextafter(leads[:, 1], np.inf)


def _may_step(model: Model) -> bool:
    """Whether a node reads one feature alone, as the face of a rule in a patched network does."""
    relus = all(f.activation and f.activation.name == "relu" for f in model.layers[:-1])
    single = np.count_nonzero(model.layers[0].weight, axis=1) == 1
    return relus and len(model.hidden) > 1 and bool(single.any())


def _are_numbers(model: Model, X: np.ndarray) -> bool:
    return bool(model.encoding.valid(X).all() and np.isfinite(model.encoding.apply(X)).all())
