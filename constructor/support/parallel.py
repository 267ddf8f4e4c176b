"""Independent solves, through joblib, with results that do not depend on the number of jobs."""

import functools
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, Generic, TypeVar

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


class _BlasLimit:
    """The thread count is the process's, so only the last block to end may put it back."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._blocks = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if self._blocks == 0:
                self._limit = _thread_pools().limit(limits=1)
            self._blocks += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._blocks -= 1
            if self._blocks == 0:
                self._limit.restore_original_limits()


_blas_limit = _BlasLimit()


def one_blas_thread() -> AbstractContextManager[None]:
    """Keep BLAS to one thread inside the block, since its sums depend on the thread count."""
    return _blas_limit


def checkpoint() -> None:
    """Let a long task end early after Ctrl-C, or after another task has failed."""
    stop = getattr(_worker, "stop", None)
    if stop is not None and stop.is_set():
        raise Abandoned


class Workers(Generic[Shared]):
    """Runs batches of tasks that all read the same ``shared`` data.

    Threads do the work, on all cores if ``jobs`` is None; ``light`` work, for which threads cost
    more than they save, stays in the calling one. Inside ``joblib.parallel_config(backend="dask")``
    the cluster does it, and gets ``shared`` once for all batches.
    """

    def __init__(self, shared: Shared, jobs: int | None = None, light: bool = False) -> None:
        self.shared = shared
        self._jobs = jobs
        self._light = light
        self._sent: Any = None

    def run(
        self, function: Callable[[Shared, Task], Result], tasks: Iterable[Task]
    ) -> Iterator[Result]:
        """Yield ``function(shared, task)`` for each task, in order, with one BLAS thread a task."""
        import joblib
        from joblib.parallel import get_active_backend

        pending = list(tasks)
        backend, _ = get_active_backend(prefer="threads")
        remote = not getattr(backend, "supports_sharedmem", False)
        with one_blas_thread():
            if self._jobs == 1 or (not remote and (self._light or len(pending) < 2)):
                for task in pending:
                    yield function(self.shared, task)
                return
            shared = self._share(getattr(backend, "client", None))
            stop = None if remote else threading.Event()
            pool = joblib.Parallel(
                n_jobs=self._jobs or -1, prefer="threads", batch_size=1, return_as="generator"
            )
            results = pool(joblib.delayed(_run)(function, shared, task, stop) for task in pending)
            try:
                # "yield from" would close the results itself, before the tasks are told to stop.
                for result in results:  # noqa: UP028
                    yield result
            finally:
                if stop is not None:
                    stop.set()
                with warnings.catch_warnings():
                    # joblib warns of the tasks that a caller who has seen enough leaves undone.
                    warnings.simplefilter("ignore", UserWarning)
                    results.close()

    def _share(self, client: Any) -> Any:
        if client is None:
            return self.shared
        if self._sent is None:
            self._sent = client.scatter([self.shared], broadcast=True, hash=False)[0]
        return self._sent


def run_tasks(
    function: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Iterable[Task],
    jobs: int | None = None,
) -> Iterator[Result]:
    """One batch of tasks: see `Workers`."""
    return Workers(shared, jobs).run(function, tasks)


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
