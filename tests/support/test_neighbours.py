import numpy as np
import pytest
from scipy.spatial.distance import cdist

from constructor.support import neighbours
from constructor.support.neighbours import closest_rows, rival_distances


def by_brute_force(X, y):
    return cdist(X, X)[y[:, None] != y].min()


@pytest.mark.parametrize("columns", [1, 3, 30, 200])
@pytest.mark.parametrize("classes", [2, 7])
def test_it_agrees_with_brute_force(columns, classes, monkeypatch):
    monkeypatch.setattr(neighbours, "_BLOCK", 64)
    rng = np.random.default_rng(columns)
    X, y = rng.random((600, columns), np.float32), rng.integers(0, classes, 600)
    distance, one, other = closest_rows(X, y)
    assert distance == pytest.approx(by_brute_force(X, y), rel=1e-12)
    assert y[one] != y[other]
    assert distance == pytest.approx(np.linalg.norm(X[one].astype(float) - X[other]))


@pytest.mark.parametrize("factor", [1, 2.0**600, 2.0**-600])
def test_distances_that_products_cancel_away_are_still_exact(factor):
    rng = np.random.default_rng(0)
    X, y = rng.random((400, 12)) * 1e-3, rng.integers(0, 2, 400)
    X[::2] += 1e7
    expected = by_brute_force(X, y)
    assert closest_rows(X * factor, y)[0] / factor == pytest.approx(expected, rel=1e-12)


def test_a_sketch_of_wide_rows_rules_out_no_close_pair(monkeypatch):
    monkeypatch.setattr(neighbours, "_BLOCK", 128)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 5)) @ rng.normal(size=(5, 200)) + rng.normal(size=(700, 200))
    y = rng.integers(0, 2, 700)
    assert closest_rows(X, y)[0] == pytest.approx(by_brute_force(X, y), rel=1e-12)


@pytest.mark.parametrize("columns", [1, 3, 30, 200])
@pytest.mark.parametrize("classes", [2, 7])
def test_each_rows_rival_is_found_up_to_the_limit(columns, classes, monkeypatch):
    monkeypatch.setattr(neighbours, "_BLOCK", 64)
    monkeypatch.setattr(neighbours, "_MOST_MEASURED", 8)
    rng = np.random.default_rng(columns)
    X, y = rng.integers(0, 2000, (600, columns)).astype(np.float32), rng.integers(0, classes, 600)
    nearest = np.where(y[:, None] != y, cdist(X, X), np.inf).min(axis=1)
    for limit in (np.sort(nearest)[300], 1e300):
        expected = np.where(nearest <= limit, nearest, np.inf)
        assert np.array_equal(rival_distances(X, y, float(limit)), expected)


def test_equal_rows_are_no_distance_apart():
    assert closest_rows(np.array([[1.0, 2], [5, 1], [5, 1]]), np.array([0, 0, 1])) == (0, 1, 2)
