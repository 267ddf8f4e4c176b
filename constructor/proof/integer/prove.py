"""The claims about an integer network's rows: one exact evaluation, and a bound on every sum."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from constructor.errors import InputError
from constructor.model.blocks import map_blocks
from constructor.model.inference import check_rows, leads, valid
from constructor.model.integer import LARGEST_SUM, IntegerModel, exact_weights, run_layers
from constructor.proof.certificate import Certificate
from constructor.proof.claims import Claim, Outcome
from constructor.proof.hashes import hash_data, hash_weights
from constructor.proof.integer.premises import check_integer_model, largest_sums
from constructor.proof.premises import check_labels

ASSUMPTIONS = (
    "The claims are about these rows, as rounded to float32, and about no others.",
    "The runtime multiplies each feature by its factor in IEEE float32 or better, rounds that to "
    "the nearest whole number with ties to even, and computes all the rest in 32-bit integers.",
)


def prove_integer(
    model: IntegerModel, X: np.ndarray, y: np.ndarray, jobs: int | None = None
) -> Certificate:
    """Prove that each row of ``X`` gets the class ``y``, and that no input overflows a sum.

    The claim "exact" is about unbounded integers, and "int8" about sums of 32 bits.
    """
    check_integer_model(model)
    X = check_rows(model, X)
    if not len(X):
        raise InputError("There are no rows to prove.")
    y = check_labels(X, y)
    known = (y >= 0) & (y < model.n_classes)
    with ThreadPoolExecutor(1) as background:
        data_hash = background.submit(hash_data, X, y)
        lead = np.where(known, _leads(model, X, np.where(known, y, 0), jobs), -np.inf)
    right, wrong, largest = lead > 0, lead < 0, max(largest_sums(model))
    fits = largest <= LARGEST_SUM
    findings = (
        Claim("rows", "exact", Outcome.of(right, wrong)),
        Claim("rows", model.arithmetic, Outcome.of(right & fits, wrong)),
    )
    bound = (
        f"No sum overflows, for any input and in any order: none passes {largest:,}."
        if fits
        else f"A sum may reach {largest:,} and overflow 32 bits, so nothing is proved in int8."
    )
    return Certificate(
        rows=len(X),
        dtype=model.arithmetic,
        findings=findings,
        margin=float(lead.min()) if fits and np.isfinite(lead).all() else None,
        weights_sha256=hash_weights(model),
        data_sha256=data_hash.result(),
        assumptions=(*ASSUMPTIONS, bound),
        classes=tuple(range(model.n_classes)),
        hidden=model.hidden,
    )


def _leads(model: IntegerModel, X: np.ndarray, y: np.ndarray, jobs: int | None) -> np.ndarray:
    """Each row's lead. It is NaN if the row is not valid, or if its codes hang on a rounding."""
    weights, quantiser = exact_weights(model.layers), model.quantiser
    products_are_exact = (np.frexp(quantiser.factor)[0] == 0.5).all()

    def run(block: slice) -> np.ndarray:
        features = model.encoding.apply(X[block])
        codes = quantiser.codes(features)
        logits = run_layers(model.layers, weights, quantiser.inputs(codes))
        sound = valid(model, X[block], logits)
        if not products_are_exact:  # In float64 they are.
            sound &= (codes == quantiser.codes(features.astype(float))).all(axis=1)
        return np.where(sound, leads(logits, y[block]), np.nan)

    return map_blocks(run, weights, len(X), "Proving rows", jobs)
