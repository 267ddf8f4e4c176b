import time

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import constructor
from constructor.support.parallel import Abandoned, Workers, checkpoint, one_blas_thread, run_tasks


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def wide_rows():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4200, 260)).astype(np.float32)
    X[:, :2] *= 6
    return X, (X[:, 0] * X[:, 1] > 0) + (X[:, 0] > 5)


def intricate_rows():
    X = np.random.default_rng(0).random((30_000, 2))
    return X, np.sin(40 * X[:, 0]) > 4 * X[:, 1] - 2


def test_blas_gets_its_threads_back_when_the_last_block_ends():
    with one_blas_thread():
        pass
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with one_blas_thread():
            assert list(run_tasks(lambda *_: min(blas_threads()), None, range(3), 2)) == [1] * 3
            assert 1 in blas_threads()
        assert blas_threads() == before


@pytest.mark.parametrize("backend", ["multiprocessing", "loky", "sequential", "threading"])
def test_any_back_end_gives_the_results_in_order(backend):
    with joblib.parallel_config(backend=backend):
        assert list(run_tasks(pow, 2, range(5), 2)) == [1, 2, 4, 8, 16]


def test_threads_treat_overflow_as_their_caller_does():
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        list(run_tasks(np.multiply, np.float32(1e30), np.float32([1e30, 1e30]), 2))


def test_a_failure_ends_the_other_tasks():
    ended = []

    def work(_, task):
        if task == 0:
            time.sleep(0.2)
            raise ValueError("failed")
        for _ in range(1000):
            time.sleep(0.01)
            try:
                checkpoint()
            except Abandoned:
                ended.append(task)
                raise

    with pytest.raises(ValueError, match="failed"):
        list(run_tasks(work, None, range(2), 2))
    for _ in range(500):
        if not ended:
            time.sleep(0.01)
    assert ended == [1]


@pytest.mark.parametrize("rows", [wide_rows, intricate_rows])
def test_the_network_does_not_depend_on_the_jobs(rows, monkeypatch):
    monkeypatch.setattr("constructor.construction.compact.constants.THREADED_BOX_SIZE", 0)
    X, y = rows()
    one, two = (constructor.build(X, y, scale="none", jobs=jobs).to_onnx() for jobs in (1, 2))
    assert one == two


def test_a_dask_cluster_gets_the_data_once_and_builds_the_same_network(monkeypatch):
    distributed = pytest.importorskip("distributed")
    X = np.random.default_rng(0).random((3000, 3))
    y = np.sin(6 * X[:, 0]) > X[:, 1] * X[:, 2]
    alone = constructor.build(X, y, jobs=1)
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster) as client, joblib.parallel_config(backend="dask"):
        sent, scatter = [], client.scatter
        monkeypatch.setattr(client, "scatter", lambda *a, **k: sent.append(1) or scatter(*a, **k))

        def where(shared, task):
            time.sleep(0.1)
            return distributed.get_worker().address, shared["rows"][task, 0]

        workers = Workers({"rows": X})
        results = [*workers.run(where, range(6)), *workers.run(where, range(6, 12))]
        assert len({address for address, _ in results}) == 2
        assert [value for _, value in results] == X[:12, 0].tolist()
        assert len(sent) == 1

        assert constructor.build(X, y).to_onnx() == alone.to_onnx()
        assert len(sent) > 1
