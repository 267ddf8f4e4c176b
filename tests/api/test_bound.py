import math

import numpy as np
import pytest
from sklearn.datasets import load_iris

import constructor
from constructor.api.bounds import least_deltas
from constructor.construction.assembly.activations import resolve_activation

XOR = [[0, 0], [1, 1], [0, 1], [1, 0]], ["even", "even", "odd", "odd"]


def test_mnist_zero_against_one_gives_the_papers_figures(run, shared_data):
    images = shared_data / "mnist" / "train-images-idx3-ubyte.gz"
    found = run("bound", images, "--classes", "0,1", "--json").json
    assert (found["L1"], found["L2"], found["hidden"]) == (6, 6, [36, 6])
    assert found["parts"] == found["paper_counts"] == [6, 6]
    assert found["rounds"] == [[301, 370], [119, 29], [34, 27], [22, 10], [9, 4], [0, 0]]
    assert found["closest_rows"] == pytest.approx(3.9606, abs=5e-5)
    assert found["delta"]["sigmoid"] == 2 * found["delta"]["tanh"] == pytest.approx(math.log(6))


def test_it_is_the_size_that_the_papers_method_builds():
    X, y = load_iris(return_X_y=True)
    found = constructor.bound(X, y)
    assert found.L1 is None and len(found.parts) == 3
    assert found.hidden == constructor.build(X, y, method="paper").hidden


def test_the_closest_rows_are_in_the_datas_own_units_and_places():
    X = [[5, 0], [0, 0.001], [3000, 0.002], [7000, 0.001], [9000, 0.003]]
    found = constructor.bound(X, list("cabab"), classes=["a", "b"], scale="standard")
    assert found.closest_rows == pytest.approx(2000) and found.closest_pair == (3, 4)


def test_a_users_parts_are_checked_and_counted():
    assert constructor.bound(*XOR, parts=[1, 2, 3, 4]).hidden == (4, 2)
    with pytest.raises(constructor.InputError, match="hulls of part '1' of class 'even'"):
        constructor.bound(*XOR, parts=[1, 1, 2, 2])


@pytest.mark.parametrize("name", ["sigmoid", "tanh", "elu", "softplus"])
def test_the_least_delta_is_where_lemma_6_begins_to_hold(name):
    rise, delta = resolve_activation(name).rise, least_deltas(6)[name]

    def holds(delta):
        return any(rise(x + delta) > 6 * rise(x) for x in np.linspace(-8, 8, 161))

    assert holds(1.01 * delta) and not holds(0.99 * delta)


def test_the_summary_gives_the_counts_and_the_papers_own(run):
    result = run("bound", "xor")
    assert result.code == 0
    for phrase in ("L1 = 1 and L2 = 2", "(2, 1)", "count is 2 and 3", "are 1 apart", "sigmoid"):
        assert phrase in result.out
