"""Whole builds on real and classic data, each checked in a runtime as well as proved."""

import itertools

import numpy as np
import pytest
import torch
from sklearn.datasets import load_iris

import constructor
from constructor.data.load import load_dataset
from constructor.model.activations import ACTIVATIONS

BOTH_PROOFS = {"exact": True, "float32": True}


@pytest.fixture(scope="module")
def mnist(shared_data):
    return shared_data / "mnist" / "train-images-idx3-ubyte.gz"


@pytest.fixture(scope="module")
def zeros_and_ones(mnist):
    dataset = load_dataset(mnist, classes=[0, 1])
    return dataset.X, dataset.y


@pytest.fixture(scope="module")
def mnist_faces(zeros_and_ones):
    return constructor.separate(constructor.decompose(*zeros_and_ones, method="paper"))


def right_in_torch(network, X, y):
    with torch.no_grad():
        return np.array_equal(network.to_torch()(torch.tensor(X)).argmax(dim=1).numpy(), y)


def test_the_papers_network_for_mnist_from_the_command_line(
    run, mnist, zeros_and_ones, tmp_path, classify
):
    path = tmp_path / "m.onnx"
    result = run("build", mnist, "--classes", "0,1", "--method", "paper", "-o", path, "--json").json
    assert (result["rows"], result["hidden"], result["proved"]) == (12_665, [36, 6], BOTH_PROOFS)
    X, y = zeros_and_ones
    assert np.array_equal(classify(path.read_bytes(), X), y)


@pytest.mark.parametrize("activation", ["relu", "sigmoid", "tanh", "leaky_relu"])
def test_mnist_has_the_papers_size_with_each_of_its_activations(
    activation, mnist_faces, zeros_and_ones, classify
):
    X, y = zeros_and_ones
    network = constructor.assemble(mnist_faces, activation)
    assert (network.hidden, network.certificate.claims) == ((36, 6), BOTH_PROOFS)
    assert right_in_torch(network, X, y)
    assert np.array_equal(classify(network.to_onnx(), X), y)


@pytest.mark.parametrize("solver", ["svm", "lp"])
def test_mnist_with_the_cvxpy_solvers(solver, zeros_and_ones, classify):
    X, y = zeros_and_ones
    network = constructor.build(X, y, method="paper", solver=solver)
    assert (network.hidden, network.certificate.claims) == ((36, 6), BOTH_PROOFS)
    assert right_in_torch(network, X, y)
    assert np.array_equal(classify(network.to_onnx(), X), y)


def test_mnist_with_the_papers_slope(mnist_faces, zeros_and_ones, classify):
    X, y = zeros_and_ones
    network = constructor.assemble(mnist_faces, "leaky_relu", slope=0.2)
    assert (network.hidden, network.certificate.claims) == ((48, 8), BOTH_PROOFS)
    assert network.to_torch()[1].negative_slope == pytest.approx(0.2)
    assert "14 extra nodes" in network.notes[0]
    assert right_in_torch(network, X, y)
    assert np.array_equal(classify(network.to_onnx(), X), y)


@pytest.mark.parametrize("method", ["paper", "compact"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_iris_in_every_order_of_its_classes(method, activation, classify):
    X, species = load_iris(return_X_y=True)
    for order in itertools.permutations(range(3)):
        y = np.array(order)[species]
        network = constructor.build(X, y, method=method, activation=activation, default_class=2)
        assert network.certificate.claims == BOTH_PROOFS
        assert np.array_equal(classify(network.to_onnx(), X), y)


@pytest.mark.parametrize("method", ["paper", "compact"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_two_spirals(method, activation, classify):
    spirals = load_dataset("spirals")
    network = constructor.build(spirals.X, spirals.y, method=method, activation=activation)
    assert network.certificate.claims == BOTH_PROOFS
    assert right_in_torch(network, spirals.X, spirals.y)
    assert np.array_equal(classify(network.to_onnx(), spirals.X), spirals.y)


@pytest.mark.parametrize("method", ["paper", "compact"])
def test_200_classes_with_sigmoid(method, classify):
    random = np.random.default_rng(0)
    y = np.repeat(np.arange(200), 3)
    X = random.uniform(0, 100, (200, 5))[y] + random.normal(size=(600, 5))
    network = constructor.build(X, y, method=method, activation="sigmoid")
    assert network.certificate.claims == BOTH_PROOFS
    assert np.array_equal(classify(network.to_onnx(), X), y)


@pytest.mark.parametrize("method", ["paper", "compact", "accurate"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_xor_with_every_activation_and_seed(method, activation):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    for seed in range(4):
        network = constructor.build(X, y, method=method, activation=activation, seed=seed)
        assert network.certificate.proved
        assert network.predict(X).tolist() == y


AWKWARD = {
    "and": ([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]),
    "three corners": ([[1.5, 2.5], [2.5, 1.5], [2.5, 2.5]], [0, 0, 1]),
    "a large column": ([[1, 99999], [2, 99999]], [0, 1]),
    "columns far apart in size": ([[1e7, 1e-3], [1e7 + 8, 1e-3], [1e7, 2e-3]], [0, 0, 1]),
    "an outlier": ([[0, 0], [0, 1], [1, 0], [9.9, 0.5], [10, 0], [10, 1]], [0, 0, 0, 0, 1, 1]),
    "more columns than rows": (np.random.default_rng(0).normal(size=(5, 40)), [0, 1, 0, 1, 1]),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_a_separable_pair_gets_one_plane(name):
    X, y = AWKWARD[name]
    network = constructor.build(X, y)
    assert network.hidden == (1, 1)
    assert network.predict(X).tolist() == y
