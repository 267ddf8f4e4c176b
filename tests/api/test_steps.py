import numpy as np
import pytest
from sklearn.datasets import load_iris

from constructor import InputError, assemble, build, decompose, separate

# Columns of such different sizes are scaled, so planes have to be carried across.
X = np.array([[0, 0], [0, 1000], [1, 0], [1, 1000]])
Y = ["even", "odd", "odd", "even"]


def test_the_three_steps_make_the_papers_build():
    X, y = load_iris(return_X_y=True)
    parts = decompose(X, y, method="paper")
    assert sorted(np.concatenate(parts.rows)) == list(range(150))
    assert all(
        (y[rows] == label).all() for rows, label in zip(parts.rows, parts.labels, strict=True)
    )
    whole = build(X, y, method="paper", activation="tanh")
    assert assemble(separate(parts), "tanh").to_onnx() == whole.to_onnx()


def test_the_same_faces_serve_every_activation():
    faces = separate(decompose(X, Y))
    for activation in ("relu", "softplus", np.arctan):
        network = assemble(faces, activation)
        assert network.hidden == faces.hidden
        assert network.predict(X).tolist() == Y


def test_the_planes_of_the_faces_are_in_the_datas_units():
    faces = separate(decompose(X, Y), default_class="odd")
    weights, biases = faces.planes
    inside = [(X @ weights.T + biases < 0)[:, bound].all(axis=1) for bound in faces.bounds]
    assert set(faces.labels) == {"even"}
    assert np.any(inside, axis=0).tolist() == [True, False, False, True]


def test_parts_of_ones_own_give_the_grid():
    parts = decompose(X, Y, method="paper", parts=["a", "b", "c", "d"])
    assert parts.counts == {"even": 2, "odd": 2}
    assert assemble(separate(parts)).hidden == (4, 2)


@pytest.mark.parametrize("method", ["compact", "paper"])
def test_planes_of_ones_own_stay_where_they_are(method):
    parts = decompose(X, Y, method=method, parts=range(4))
    network = assemble(separate(parts, planes=([[1, 0], [0, -2]], [-0.25, 1800])))
    assert network.certificate.proved
    unseen = [[0.24, 0], [0.26, 0], [0, 890], [0, 910]]
    assert network.predict(unseen).tolist() == ["even", "odd", "even", "odd"]


@pytest.mark.parametrize(
    ("planes", "cause"),
    [
        (([[1, 0]], [-0.5]), "passes between part '0' of class 'even' and part '1'"),
        (([[1, 0], [0, 1]], [0, -500]), "without touching a row"),
        (([[1, 0, 0]], [0]), r"shapes \(P, 2\)"),
        (([[0, 0]], [1]), "only zeros"),
        ("planes", "weights, biases"),
    ],
)
def test_planes_that_do_not_separate_are_refused(planes, cause):
    with pytest.raises(InputError, match=cause):
        separate(decompose(X, Y, parts=range(4)), planes=planes)


def test_a_step_says_what_it_takes():
    with pytest.raises(InputError, match="what decompose returns"):
        separate([[0, 1], [2, 3]])
    with pytest.raises(InputError, match="what separate returns"):
        assemble(decompose(X, Y))
