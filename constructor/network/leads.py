"""How far a row's own logit is ahead, in plain arithmetic. The proof has bounds of its own."""

import numpy as np


def leads(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """By how much each row's own logit exceeds the best of the others."""
    others, rows = logits.astype(float), np.arange(len(y))
    others[rows, y] = -np.inf
    return np.asarray(logits[rows, y] - others.max(axis=1))
