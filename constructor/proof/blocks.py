"""Work on many rows in blocks that fit the cache, on all cores. No mathematics."""

from collections.abc import Callable
from typing import Any

import numpy as np

from constructor import parallel, progress
from constructor.network.layers import Model

_BLOCK_VALUES = 2**15
_TASK_VALUES = 2**22
_TASKS_A_REPORT = 32


def is_sparse(weight: np.ndarray) -> bool:
    """Whether skipping the zeros of ``weight`` beats BLAS."""
    return weight.size > 2**14 and np.count_nonzero(weight) < weight.size / 16


def compress(weight: np.ndarray) -> Any:
    """``weight`` in the form that multiplies fastest."""
    if not is_sparse(weight):
        return weight
    from scipy.sparse import csr_array

    return csr_array(weight)


def map_blocks(
    function: Callable[[slice], np.ndarray], model: Model, rows: int, stage: str, jobs: int | None
) -> np.ndarray:
    """``function`` of each block of ``rows`` rows, joined along the first axis.

    The blocks do not depend on ``jobs``, so neither does the result.
    """
    import joblib

    widths = [model.layers[0].weight.shape[1], *(len(layer.bias) for layer in model.layers)]
    # A large dense product needs many rows at once to pay for reading its weights.
    heavy = any(
        min(layer.weight.shape) >= 64 and not is_sparse(layer.weight) for layer in model.layers
    )
    step = max(_BLOCK_VALUES // max(widths), 192 if heavy else 24)
    starts = range(0, rows, step)
    count = max(1, _TASK_VALUES // (step * sum(widths)))
    tasks = [starts[first : first + count] for first in range(0, len(starts), count)]

    def run(_: None, task: range) -> np.ndarray:
        results = []
        with np.errstate(all="ignore"):  # Overflow is looked for where it matters.
            for start in task:
                parallel.checkpoint()
                results.append(function(slice(start, min(start + step, rows))))
        return np.concatenate(results)

    done: list[np.ndarray] = []
    # The proof stays on this machine, even where a cluster made the network.
    with joblib.parallel_config(backend="threading"):
        for first in range(0, len(tasks), _TASKS_A_REPORT):
            progress.report(stage, tasks[first].start, rows)
            done += parallel.run_tasks(run, None, tasks[first : first + _TASKS_A_REPORT], jobs)
    progress.report(stage, rows, rows)
    return np.concatenate(done)
