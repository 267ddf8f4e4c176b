"""From bounds on the logits to what a network answers, for boxes and for single rows."""

import numpy as np

from constructor.model.domain import LEAST_VOTE
from constructor.model.layers import Model
from constructor.proof.bounds.intervals import Arithmetic, lead, needed_lead
from constructor.proof.rules.enclosure import Enclosure, Ends, enclosure_of
from constructor.support import progress

NO_ANSWER = -1
"""In the place of a class: the output ``valid`` is false."""


def abstains(model: Model) -> bool:
    """Whether the model's output ``valid`` depends on its logits."""
    return model.domain is not None and model.domain.abstains


def judge(model: Model, logits: Ends, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For boxes inside the domain: whether every runtime gives ``label``, and whether none does."""
    low, high = logits.low, logits.high
    known = (label >= 0) & (label < model.n_classes)
    own, needed = np.where(known, label, 0), needed_lead(model, Arithmetic(model.dtype))
    right = known & (np.nextafter(lead(low, high, own), -np.inf) > needed)
    # A tie is neither, as an ArgMax may give it to the first class or to the last.
    wrong = ~known | (lead(high, low, own) < -needed)
    silent = (high < LEAST_VOTE).all(axis=0) & abstains(model)
    speaks = (low >= LEAST_VOTE).any(axis=0) | (not abstains(model))
    right = np.where(label == NO_ANSWER, silent, right & speaks)
    wrong = np.where(label == NO_ANSWER, speaks, wrong | silent)
    return right & logits.sound, wrong & logits.sound


def row_logits(enclosure: Enclosure, X: np.ndarray) -> Ends:
    """Bounds on the logits of rows."""
    found = []
    for first in range(0, len(X), enclosure.block):
        features = enclosure.model.encoding.apply(X[first : first + enclosure.block])
        values = features.T.astype(np.float64, order="C")
        found.append(enclosure.run(values, values)[-1])
        if len(X) > 4 * enclosure.block:
            progress.report("Proving rows", first, len(X))
    return Ends(*(np.concatenate([vars(x)[key] for x in found], -1) for key in vars(found[0])))


def decide_rows(
    model: Model, X: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For a network with steps, as a rule's faces are: the two claims for each row, whether it is
    known to be wrong, and a bound on its lead. A row whose ``valid`` is false is wrong."""
    logits = row_logits(enclosure_of(model), X)
    known = (y >= 0) & (y < model.n_classes)
    right, wrong = judge(model, logits, np.where(known, y, model.n_classes))
    valid = model.encoding.valid(X)
    if model.domain is not None:
        valid &= model.domain.holds(X).all(axis=1)
    leads = np.nextafter(lead(logits.low, logits.high, np.where(known, y, 0)), -np.inf)
    right &= valid
    return right, right, wrong | ~valid | ~known, np.where(logits.sound & known, leads, -np.inf)
