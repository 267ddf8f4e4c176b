"""A matrix as C tables, in the form that takes least room, and the loop over one of its rows."""

from dataclasses import dataclass

import numpy as np

from constructor.export.c.text import Tables

# Compilers vectorise the loop over a whole row, so another form has to save an eighth.
_WORTH_IT = 7 / 8


@dataclass(frozen=True)
class Loop:
    """``head`` runs ``k`` over a row's entries, each of which has a ``weight`` and a ``column``."""

    head: str
    weight: str
    column: str
    entries: int


def row_loop(tables: Tables, name: str, matrix: np.ndarray, row: str) -> Loop:
    """The loop over the row ``row`` of ``matrix``, whose tables are added under ``name``."""
    forms = {_whole: _WORTH_IT, _stretches: 1.0, _entries: 1.0} if matrix.any() else {_whole: 1.0}
    sizes = {}
    for form, share in forms.items():
        form(trial := Tables(), name, matrix, row)
        sizes[form] = share * trial.size
    return min(sizes, key=sizes.__getitem__)(tables, name, matrix, row)


def _whole(tables: Tables, name: str, matrix: np.ndarray, row: str) -> Loop:
    head = f"for (k = 0; k < {matrix.shape[1]}; k++)"
    return Loop(head, tables(name, matrix, row, "k"), "k", matrix.size)


def _stretches(tables: Tables, name: str, matrix: np.ndarray, row: str) -> Loop:
    """Each row from its first entry that is not 0 to its last."""
    used = matrix != 0
    kept = (
        np.maximum.accumulate(used, axis=1) & np.maximum.accumulate(used[:, ::-1], axis=1)[:, ::-1]
    )
    start, end = row_ends(tables, name, kept, row)
    first = tables(f"{name}_first", used.argmax(axis=1), row, index=True)
    head = f"for (k = {start}; k < {end}; k++)"
    column = first if kept.sum(axis=1).max() == 1 else f"{first} + (k - {start})"
    return Loop(head, tables(name, matrix[kept], "k"), column, kept.sum())


def _entries(tables: Tables, name: str, matrix: np.ndarray, row: str) -> Loop:
    """Only the entries that are not 0, each with its column."""
    kept = matrix != 0
    start, end = row_ends(tables, name, kept, row)
    column = tables(f"{name}_column", kept.nonzero()[1], "k", index=True)
    head = f"for (k = {start}; k < {end}; k++)"
    return Loop(head, tables(name, matrix[kept], "k"), column, kept.sum())


def row_ends(tables: Tables, name: str, kept: np.ndarray, row: str) -> tuple[str, str]:
    """Where a row starts and ends among the entries that ``kept`` marks. There must be some."""
    counts = kept.sum(axis=1)
    if (counts == counts[0]).all():
        start = row if counts[0] == 1 else f"{counts[0]} * {row}"
        return start, f"{start} + {counts[0]}"
    start = tables(f"{name}_start", np.append(0, counts.cumsum()), row, index=True)
    return start, f"{name}_start[{row} + 1]"
