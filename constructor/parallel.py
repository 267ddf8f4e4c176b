"""Independent solves, through joblib, with results that do not depend on the number of jobs."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

_worker = threading.local()


class Abandoned(Exception):
    """Ends a task whose result nobody waits for any more."""


@functools.cache
def _thread_pools() -> ThreadpoolController:
    # scipy brings a BLAS of its own, which the controller finds only once it is loaded.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController().select(user_api="blas")


def one_blas_thread() -> AbstractContextManager[Any]:
    """Keep BLAS to one thread inside the block, since its sums depend on the thread count."""
    return _thread_pools().limit(limits=1)


def checkpoint() -> None:
    """Let a long task end early after Ctrl-C, or after another task has failed."""
    stop = getattr(_worker, "stop", None)
    if stop is not None and stop.is_set():
        raise Abandoned


def run_tasks(
    function: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Iterable[Task],
    jobs: int | None = None,
) -> Iterator[Result]:
    """Yield ``function(shared, task)`` for each task, in order, with one BLAS thread a task.

    Threads do the work, on all cores if ``jobs`` is None. Inside
    ``joblib.parallel_config(backend="dask")`` the cluster does, and gets ``shared`` once.
    """
    import joblib
    from joblib.parallel import get_active_backend

    pending = list(tasks)
    backend, _ = get_active_backend(prefer="threads")
    remote = not getattr(backend, "supports_sharedmem", False)
    with one_blas_thread():
        if not remote and (jobs == 1 or len(pending) < 2):
            for task in pending:
                yield function(shared, task)
            return
        client = getattr(backend, "client", None)
        sent = shared if client is None else client.scatter([shared], broadcast=True, hash=False)[0]
        stop = None if remote else threading.Event()
        pool = joblib.Parallel(n_jobs=jobs or -1, prefer="threads", batch_size=1)
        try:
            yield from pool(joblib.delayed(_run)(function, sent, task, stop) for task in pending)
        finally:
            if stop is not None:
                stop.set()


def _run(
    function: Callable[[Shared, Task], Result],
    shared: Shared,
    task: Task,
    stop: threading.Event | None,
) -> Result:
    if stop is None:
        with one_blas_thread():
            return function(shared, task)
    _worker.stop = stop
    try:
        return function(shared, task)
    finally:
        _worker.stop = None
