"""Any small set builds and proves, unless its classes almost touch."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import constructor
from constructor.model.activations import ACTIVATIONS

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=120)


@st.composite
def labelled_rows(draw, closeness):
    """Distinct rows, some of them only ``closeness`` of the data's range from another."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(2, 40)), draw(st.integers(1, 6))
    steps = draw(st.sampled_from([None, 2, 3, 10]))
    X = random.uniform(size=shape) if steps is None else random.integers(0, steps, shape) / steps
    twins = X[: draw(st.integers(0, 4))]
    away = random.normal(size=twins.shape)
    away *= draw(closeness) * np.ptp(X) / np.linalg.norm(away, axis=1, keepdims=True)
    X = np.vstack([X, twins + away]) + draw(st.sampled_from([0, -0.5, 3]))
    X = np.unique((X * draw(st.sampled_from([1e-3, 1, 255]))).astype("float32"), axis=0)
    y = np.unique(random.integers(0, draw(st.integers(2, 5)), len(X)), return_inverse=True)[1]
    assume(y.max() > 0)
    return X, y


def builds(method):
    choices = {
        "activation": st.sampled_from(ACTIVATIONS),
        "scale": st.sampled_from(["auto", "none", "standard"]),
        "seed": st.integers(0, 9),
    }
    return st.fixed_dictionaries({"method": st.just(method), **choices})


@pytest.mark.parametrize("method", ["paper", "compact"])
@SEEDED
@given(rows=labelled_rows(st.sampled_from([1.01e-4, 1e-3, 0.1])), data=st.data())
def test_rows_that_are_apart_are_proved(method, classify, rows, data):
    X, y = rows
    assume(cdist(X, X)[y[:, None] != y].min() >= 1e-4 * np.ptp(X))
    network = constructor.build(X, y, **data.draw(builds(method)))
    assert network.certificate.claims == {"exact": True, "float32": True}
    assert np.array_equal(classify(network.to_onnx(), X), y)


@pytest.mark.parametrize("method", ["paper", "compact"])
@settings(SEEDED, max_examples=40)
@given(rows=labelled_rows(st.sampled_from([1e-5, 1e-6, 1e-7])), data=st.data())
def test_closer_rows_are_proved_or_named(method, classify, rows, data):
    X, y = rows
    try:
        network = constructor.build(X, y, **data.draw(builds(method)))
    except constructor.NotProvedError as error:
        assert error.rows
        assert 'dtype="float64"' in str(error)
    else:
        assert network.certificate.proved
        assert np.array_equal(classify(network.to_onnx(), X), y)
