"""Test rows for data that comes without any."""

from dataclasses import replace
from numbers import Real

import numpy as np

from constructor.data.dataset import Dataset
from constructor.data.features import choose_encoding
from constructor.errors import InputError


def hold_out(dataset: Dataset, share: float, seed: int) -> tuple[Dataset, Dataset]:
    """Training rows and test rows, with ``share`` of each class among the test rows.

    Each class keeps a row to train on, and gives a test row if it has another.
    """
    if not isinstance(share, Real) or not 0 < share < 1:
        raise InputError(f"--holdout must be a share between 0 and 1, not {share!r}.")
    shuffled = np.random.default_rng(seed).permutation(len(dataset.y))
    by_class = shuffled[np.argsort(dataset.y[shuffled], kind="stable")]
    held = np.zeros(len(dataset.y), bool)
    for rows in np.split(by_class, np.cumsum(np.bincount(dataset.y))[:-1]):
        held[rows[: min(max(1, round(share * len(rows))), len(rows) - 1)]] = True
    if not held.any():
        raise InputError(
            f"Each class of {dataset.source} has a single row, so none can be held out. "
            "Give test rows with --test."
        )
    # What fills in for a missing value is learnt from the training rows alone.
    encoding = choose_encoding(dataset.source, dataset.schema.columns, dataset.X[~held])
    dataset = replace(dataset, encoding=encoding)
    return with_rows(dataset, ~held), with_rows(dataset, held)


def with_rows(dataset: Dataset, chosen: np.ndarray) -> Dataset:
    """The ``chosen`` rows alone."""
    return replace(
        dataset,
        X=dataset.X[chosen],
        y=dataset.y[chosen],
        rows=dataset.rows[chosen],
        lines=None if dataset.lines is None else dataset.lines[chosen],
        parts=None if dataset.parts is None else dataset.parts[chosen],
    )
