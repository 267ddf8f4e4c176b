import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from constructor.construction.paper import algorithm1 as module
from constructor.construction.paper.algorithm1 import algorithm1, decompose_pair
from constructor.errors import NotProvedError, TooLargeError


def hulls_meet(A, B):
    """Decided by scipy, so that our solver does not vouch for our parts."""
    sums = [[1] * len(A) + [0] * len(B), [0] * len(A) + [1] * len(B)]
    equations = np.vstack((np.vstack((A, -B)).T, sums))
    right = [0] * A.shape[1] + [1, 1]
    return linprog(np.zeros(len(A) + len(B)), A_eq=equations, b_eq=right).status == 0


def assert_decomposition(parts, X, y):
    assert sorted(np.concatenate(parts.rows)) == list(range(len(X)))
    assert np.array_equal(parts.owners[parts.of_rows()], y)
    for i, j in itertools.combinations(range(len(parts)), 2):
        A, B = X[parts.rows[i]], X[parts.rows[j]]
        boxes_meet = (A.max(0) >= B.min(0)).all() and (B.max(0) >= A.min(0)).all()
        assert not (parts.owners[i] != parts.owners[j] and boxes_meet and hulls_meet(A, B))


def sides(y):
    return np.flatnonzero(y == 0), np.flatnonzero(y == 1)


def test_the_rounds_are_recorded():
    X, y = np.arange(6.0)[:, None], np.array([0, 0, 1, 0, 1, 1])
    found = decompose_pair(X, *sides(y))
    first, second = found.rounds
    assert (first.direction, first.cx, first.cy) == ([1], pytest.approx(3), pytest.approx(2))
    assert [rows.tolist() for rows in first.overlap] == [[3], [2]]
    assert second.direction == [-1] and not any(map(len, second.overlap))
    assert found.direction is None and found.paper_counts == (2, 2)


def test_coinciding_means_go_to_random_projections():
    X, y = np.array([[0.0, 0], [1, 1], [0, 1], [1, 0]]), np.array([0, 0, 1, 1])
    found = decompose_pair(X, *sides(y))
    assert not found.rounds and found.changes == 2
    assert sorted(map(len, found.parts)) == [1, 2] and found.paper_counts == (2, 3)
    assert_decomposition(algorithm1(X, y, 2), X, y)


def test_rows_that_tie_in_every_projection_are_parted():
    X = np.array([[-1, 0], [1, 0], [0, 1], [0, -1], [1e-30, 0], [-1e-30, 0], [0, 0]])
    y = np.array([0, 0, 1, 1, 0, 0, 1])
    part = algorithm1(X, y, 2).of_rows()
    assert len({part[4], part[5], part[6]}) == 3


def test_equal_rows_of_two_classes_are_named():
    X, y = np.array([[0.0], [1], [1], [2]]), np.array([0, 0, 1, 1])
    with pytest.raises(NotProvedError, match="equal") as caught:
        algorithm1(X, y, 2)
    assert caught.value.rows == (1, 2)


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 4), st.integers(2, 4), st.sampled_from([2, 4, 100]))
def test_parts_of_different_classes_have_disjoint_hulls(seed, columns, classes, levels):
    rng = np.random.default_rng(seed)
    X = np.unique(rng.integers(0, levels, (30, columns)), axis=0).astype(float)
    y = rng.permutation(len(X)) % classes
    assert_decomposition(algorithm1((X / 10).astype(np.float32), y, classes, seed=seed), X, y)


def test_the_parts_depend_on_the_seed_and_not_on_the_jobs():
    rng = np.random.default_rng(0)
    X, y = rng.random((4500, 3)), rng.integers(0, 3, 4500)
    one, two = (algorithm1(X, y, 3, jobs=jobs).of_rows() for jobs in (1, 2))
    assert np.array_equal(one, two)
    assert not np.array_equal(one, algorithm1(X, y, 3, seed=1).of_rows())


def test_random_labels_are_refused_after_a_few_pairs(monkeypatch):
    calls = []
    cut = module._cut_classes
    monkeypatch.setattr(module, "_cut_classes", lambda *task: calls.append(1) or cut(*task))
    rng = np.random.default_rng(0)
    X, y = rng.random((100_000, 5), np.float32), rng.integers(0, 20, 100_000)
    with pytest.raises(TooLargeError, match="max_nodes="):
        algorithm1(X, y, 20, max_nodes=50_000)
    assert len(calls) < 10
