import numpy as np
import pytest
import torch
from scipy.special import expit

from constructor import InputError
from constructor.construction.assembly.activations import resolve_activation
from constructor.model.activations import ACTIVATIONS


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("level", [1e-6, 0.25, 0.9])
def test_reach_is_the_inverse_of_rise(name, level):
    activation = resolve_activation(name)
    assert activation.rise(activation.reach(level)) == pytest.approx(level)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        ("gelu", "not increasing"),
        (torch.nn.functional.gelu, "not increasing"),
        (torch.nn.SiLU(), "not increasing"),
        (np.sin, "not increasing"),
        (lambda x: -expit(x), "not increasing"),
        (lambda x: x, "no left asymptote"),
        (np.arcsinh, "no left asymptote"),
        (lambda x: np.maximum(x, 0.001 * x), "no left asymptote"),
        (np.ones_like, "constant"),
        (np.log, "not finite"),
        (torch.nn.Softmax(dim=-1), "each number"),
        ("rleu", "Choose from relu"),
    ],
)
def test_a_function_that_no_theorem_covers_is_refused_with_the_reason(function, reason):
    with pytest.raises(InputError, match=reason):
        resolve_activation(function)


@pytest.mark.parametrize(
    ("function", "floor", "saturates"),
    [(torch.nn.Softsign(), -1, True), (torch.nn.CELU(2.0), -2, False), (np.exp, 0, False)],
)
def test_the_asymptotes_of_a_users_function_are_found(function, floor, saturates):
    activation = resolve_activation(function)
    assert activation.floor == pytest.approx(floor, abs=1e-6)
    assert activation.saturates == saturates


def test_a_users_function_cannot_pass_for_a_built_in_one():
    assert resolve_activation(np.tanh).name not in ACTIVATIONS


@pytest.mark.parametrize("slope", [0, 1, -0.1, 1e-60, float("nan"), "0.2"])
def test_a_slope_lies_between_0_and_1(slope):
    with pytest.raises(InputError, match="between 0 and 1"):
        resolve_activation("leaky_relu", slope)


def test_only_leaky_relu_takes_a_slope():
    with pytest.raises(InputError, match='belongs to activation="leaky_relu"'):
        resolve_activation("relu", 0.2)
