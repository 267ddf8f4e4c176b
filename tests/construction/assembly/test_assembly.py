"""The assembly on cells made by hand, evaluated here without the package's own evaluator."""

import math

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.special import expit

from constructor.construction.assembly.activations import resolve_activation
from constructor.construction.assembly.delta import Scales
from constructor.construction.assembly.layers import assemble_layers, scaled_layers
from constructor.construction.cells import Cells
from constructor.model.activations import ACTIVATIONS

FUNCTIONS = {
    "relu": lambda x, _: np.maximum(x, 0),
    "sigmoid": lambda x, _: expit(x),
    "tanh": lambda x, _: np.tanh(x),
    "leaky_relu": lambda x, slope: np.where(x > 0, x, x * x.dtype.type(slope)),
    "elu": lambda x, _: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
    "softplus": lambda x, _: np.logaddexp(x.dtype.type(0), x),
}


def forward(layers, points):
    x = points.astype(layers[0].weight.dtype)
    for layer in layers:
        x = x @ layer.weight.T + layer.bias
        if f := layer.activation:
            x = f.function(x) if f.function else FUNCTIONS[f.name](x, f.alpha)
    return x


def cube(faces):
    """One cell with the faces u_j = x_j, and the rows that try the delta condition hardest."""
    cells = Cells(
        np.eye(faces), np.zeros(faces), (np.arange(faces),), np.array([0]), np.eye(1, 2), 1
    )
    inside = [np.zeros(faces), np.full(faces, -50.0)]
    outside = [*(51 * np.eye(faces) - 50), np.ones(faces), np.full(faces, 50.0)]
    return cells, np.array(inside + outside), np.array([0, 0] + [1] * len(outside))


def decision_list(length):
    """Nested half-lines of alternating classes, each of which outvotes all the wider ones."""
    owners = np.arange(length) % 2
    votes = np.zeros((length, 3))
    votes[np.arange(length), owners] = np.arange(length, 0, -1)
    bounds = tuple(np.array([i]) for i in range(length))
    cells = Cells(np.ones((length, 1)), -np.arange(length, dtype=float), bounds, owners, votes, 2)
    return cells, np.arange(length + 1.0)[:, None], np.append(owners, 2)


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("steepness", [2**-8, 1, 64])
@pytest.mark.parametrize("case", [cube(1), cube(300), decision_list(200)], ids=["1", "300", "list"])
def test_the_logits_are_the_votes(name, steepness, case):
    cells, points, y = case
    activation = resolve_activation(name)
    layers = assemble_layers(cells, activation, "float32", points, steepness=steepness)
    assert tuple(len(layer.bias) for layer in layers[:2]) == cells.hidden
    u = points @ cells.normals.T + cells.offsets
    wanted = np.array([(u[:, bound] <= 0).all(axis=1) for bound in cells.bounds]).T @ cells.votes
    wanted[:, cells.default] += 1 / 2
    logits = forward(layers, points)
    assert np.abs(logits - wanted).max() < 1 / 8
    assert np.array_equal(logits.argmax(axis=1), y)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_unseen_rows_are_decided_in_the_middle_of_the_gap(name):
    cells, points, _ = cube(6)
    layers = assemble_layers(cells, resolve_activation(name), "float32", points)
    unseen = np.zeros((2, 6))
    unseen[:, 0] = 0.49, 0.51
    assert forward(layers, unseen).argmax(axis=1).tolist() == [0, 1]


def test_overlapping_cells_of_two_classes_do_not_tie():
    bounds = (np.array([0]), np.array([1]))
    cells = Cells(np.eye(2), np.zeros(2), bounds, np.array([0, 1]), np.eye(2, 3), 2)
    logits = forward(
        assemble_layers(cells, resolve_activation("relu"), "float32"), -np.ones((1, 2))
    )
    assert len(set(logits[0])) == 3


@pytest.mark.parametrize(("share", "separable"), [(0.9, False), (1.1, True)])
def test_a_sigmoid_layer_fails_below_the_delta_condition(share, separable):
    """With delta under 2 ln m, no plane at all separates the rows after layer 1."""
    faces = 6
    cells, points, y = cube(faces)
    delta = share * 2 * math.log(faces)
    first, _, _ = scaled_layers(cells, Scales(-delta / 2, delta, 0, 1, 1), floor=0)
    z = expit(points @ first.weight.T + first.bias)
    signed = np.where(y == 0, 1, -1)[:, None] * np.column_stack([z, np.ones(len(z))])
    plane = linprog(np.zeros(faces + 1), signed, -np.ones(len(z)), bounds=(None, None))
    assert plane.success == separable


@pytest.mark.parametrize("cancel", ["groups", "nodes"])
@pytest.mark.parametrize("slope", [0.2, 0.01])
@pytest.mark.parametrize("case", [cube(6), decision_list(9)], ids=["cube", "list"])
def test_cancelling_the_leak_gives_the_relu_network_everywhere(cancel, slope, case):
    cells, points, _ = case
    leaky = resolve_activation("leaky_relu", slope)
    layers = assemble_layers(cells, leaky, "float64", steepness=2**-8, cancel=cancel)
    relu = assemble_layers(cells, resolve_activation("relu"), "float64", steepness=2**-8)
    anywhere = np.random.default_rng(0).normal(0, 3, (500, points.shape[1]))
    np.testing.assert_allclose(forward(layers, anywhere), forward(relu, anywhere), atol=1e-9)
    assert layers[0].activation.alpha == float(np.float32(slope))


OWN = {
    "translated sigmoid": lambda x: 3 * expit(x - 40) - 7,
    "translated softplus": lambda x: np.logaddexp(0, x + 5) + 2,
    "arctan": np.arctan,
    "softsign": lambda x: x / (1 + abs(x)),
    "erf of one number": math.erf,
    "step": lambda x: (x > 0) * 1.0,
    "relu6": lambda x: np.clip(x, 0, 6),
    "squared relu": lambda x: np.maximum(x, 0) ** 2,
    "root of relu": lambda x: np.sqrt(np.maximum(x, 0)),
    "staircase": lambda x: np.ceil(np.maximum(x, 0)),
    "bump": lambda x: np.maximum(x, 0) * np.exp(-np.abs(x)),
    "waves": lambda x: (x > 0) * (1.5 + np.sin(9 * x)),
}


@pytest.mark.parametrize("name", OWN)
@pytest.mark.parametrize("case", [cube(12), decision_list(9)], ids=["cube", "list"])
def test_a_function_of_ones_own(name, case):
    cells, points, y = case
    layers = assemble_layers(cells, resolve_activation(OWN[name]), "float32", points)
    assert np.array_equal(forward(layers, points).argmax(axis=1), y)
