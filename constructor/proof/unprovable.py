"""Networks with a Python activation, which has no error bound: they are run, and not proved."""

import numpy as np

from constructor.model.inference import leads, logits
from constructor.model.layers import Model
from constructor.proof.certificate import Certificate, row_claims
from constructor.proof.hashes import hash_data, hash_weights


def evaluate_only(model: Model, X: np.ndarray, y: np.ndarray) -> Certificate:
    """A certificate in which no claim is proved, and whose failed rows are those that ran wrong."""
    known = (y >= 0) & (y < model.n_classes) & model.encoding.valid(X)
    with np.errstate(all="ignore"):
        right = known & (leads(logits(model, X), np.where(known, y, 0)) > 0)
    wrong = tuple(np.flatnonzero(~right).tolist())
    return Certificate(
        rows=len(X),
        dtype=model.dtype.name,
        findings=row_claims(model.dtype.name, False, False, wrong, wrong),
        margin=None,
        weights_sha256=hash_weights(model),
        data_sha256=hash_data(X, y),
        assumptions=(
            "The activation is a Python function with no error bound: nothing is proved.",
        ),
        hidden=model.hidden,
        evaluated_only=True,
    )
