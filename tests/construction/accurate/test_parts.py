"""The steps of the accurate method, each checked without the code that it is made of."""

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.datasets import load_digits, make_moons

from constructor.construction.accurate import constants
from constructor.construction.accurate.cells import correction_cells
from constructor.construction.accurate.fit import FeatureBlocks, fit_readout
from constructor.construction.accurate.planes import draw_planes
from constructor.construction.accurate.readout import find_readout
from constructor.construction.compact.attempts import compact_cells
from constructor.errors import TooLargeError
from constructor.model.inference import leads


def relu(u):
    return np.maximum(u, 0)


def noisy_digits(rows):
    X, y = load_digits(return_X_y=True)
    y[::8] = (y[::8] + 3) % 10
    return X[:rows].astype(np.float32), y[:rows]


def test_leads():
    scores = np.array([[3.0, 1.0, 2.5], [0.0, 1.0, 4.0]])
    assert leads(scores, np.array([0, 1])).tolist() == [0.5, -3.0]


@pytest.mark.parametrize("penalty", [3.0, 0.1])
def test_the_readout_reaches_the_minimum_that_a_general_solver_finds(penalty):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    features = (rng.normal(size=(300, 6)) + 3 * np.eye(3, 6)[y]).astype(np.float32)

    def objective(flat):
        scores = features @ flat.reshape(6, 3).astype(float)
        hinge = relu(1 + scores - scores[np.arange(300), y, None])
        return np.square(hinge).sum() - 300 + penalty * flat @ flat

    weights = np.zeros((6, 3), np.float32)
    for _ in range(3):
        weights = fit_readout(FeatureBlocks(np.array_split(features, 4), y), weights, penalty, map)
    assert objective(weights.ravel()) == pytest.approx(minimize(objective, np.zeros(18)).fun, 1e-3)


def test_each_plane_passes_between_rows_of_different_classes():
    rng = np.random.default_rng(1)
    points, y = rng.normal(size=(200, 150)), rng.integers(2, size=200)
    normals, offsets = draw_planes(points, y, 60, rng)
    u = points @ normals.T + offsets
    assert 50 <= len(offsets) <= 60
    assert np.allclose(u.std(axis=0), 1)
    for values in u.T:  # Midway between two rows, it gives them opposite values.
        assert np.abs(values[y == 0, None] + values[y == 1]).min() < 1e-9


def test_few_columns_are_also_cut_one_by_one_but_a_constant_one_is_not():
    rng = np.random.default_rng(2)
    points = np.column_stack([rng.exponential(size=100), rng.integers(2, size=100), np.ones(100)])
    normals, _ = draw_planes(points, rng.integers(2, size=100), 400, rng)
    cuts = normals[np.count_nonzero(normals, axis=1) == 1]
    assert (np.count_nonzero(cuts, axis=0) >= [12, 2, 0]).all()
    assert not normals[:, 2].any()


def test_caps_hold_the_rows_that_the_scores_get_wrong_and_no_row_of_another_class():
    X, y = noisy_digits(700)
    readout = find_readout(X, y, 10, relu, max_nodes=10_000)
    z = relu(X @ readout.normals.T + readout.offsets)
    wrong = (z @ readout.score_weight.T + readout.score_bias).argmax(axis=1) != y
    caps = z @ readout.cap_weight.T + readout.cap_bias
    assert wrong.sum() > 20
    assert readout.cells.hidden == (0, 0)
    assert (caps[wrong].max(axis=1) >= 1).all()
    assert (caps[y[:, None] != readout.cap_owners] <= 0).all()

    unseen = load_digits().data[700:]
    z = relu(unseen @ readout.normals.T + readout.offsets)
    assert (z @ readout.cap_weight.T + readout.cap_bias > 0).any(axis=1).mean() < 0.005


def test_correction_cells_hold_their_rows_and_shut_out_other_classes():
    points, y = make_moons(300, noise=0.3, random_state=0)
    wrong = np.arange(0, 300, 12)
    cells = correction_cells(points, y, 2, wrong, compact_cells, None, 1000)
    u = points @ cells.normals.T + cells.offsets
    furthest = np.column_stack([u[:, bound].max(axis=1) for bound in cells.bounds])
    assert (furthest[wrong].min(axis=1) <= 1e-9).all()
    assert (furthest[y[:, None] != cells.owners] >= 1 - 1e-9).all()
    with pytest.raises(TooLargeError):
        correction_cells(points, y, 2, wrong, compact_cells, None, sum(cells.hidden) // 2)


def test_rows_past_the_memory_limit_are_not_fitted_but_still_corrected(monkeypatch):
    monkeypatch.setattr(constants, "MOST_KEPT", 300 * 2640)
    X, y = noisy_digits(600)
    readout = find_readout(X, y, 10, relu, max_nodes=10_000)
    z = relu(X @ readout.normals.T + readout.offsets)
    wrong = (z @ readout.score_weight.T + readout.score_bias).argmax(axis=1) != y
    assert wrong.sum() > 40
    assert ((z @ readout.cap_weight.T + readout.cap_bias)[wrong].max(axis=1) >= 1).all()
