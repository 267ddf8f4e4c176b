"""From parts to cells: splitting, the paper's grid, and sharing faces."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_iris, make_blobs, make_moons

import constructor
from constructor.construction.paper.algorithm1 import algorithm1
from constructor.construction.paper.grid import grid
from constructor.construction.parts import split
from constructor.construction.parts.parts import (
    check_grid_size,
    grid_size,
    named_parts,
    whole_classes,
)
from constructor.construction.parts.prune import prune
from constructor.construction.parts.split import separate_parts, split_classes
from constructor.errors import InputError, NotProvedError, TooLargeError
from constructor.geometry.planes import SOLVERS

XOR = np.array([[0, 0], [1, 1], [0, 1], [1, 0]], np.float32), np.array([0, 0, 1, 1])


def grid_cells(X, parts, default=None, **solving):
    separation = separate_parts(X, parts, default=default, check_size=check_grid_size, **solving)
    return grid(X, separation, default)


def pruned_cells(X, parts, **solving):
    return prune(X, separate_parts(X, parts, **solving))


def assert_decides(cells, X, y):
    """The right logit leads by 1/2, whatever h is for rows that are neither in nor out."""
    u = X.astype(float) @ cells.normals.T + cells.offsets
    highest = np.transpose([u[:, faces].max(axis=1) for faces in cells.bounds])
    least, most = highest <= 0, highest < 1
    for own, rival in itertools.permutations(np.unique(y), 2):
        pull = cells.votes[:, own] - cells.votes[:, rival]
        lead = least[y == own] @ np.maximum(pull, 0) + most[y == own] @ np.minimum(pull, 0)
        assert (lead + (int(own == cells.default) - int(rival == cells.default)) / 2 >= 0.5).all()


@pytest.mark.parametrize("solver", SOLVERS)
def test_two_classes_get_l1_times_l2_faces_and_l1_cells(solver):
    X, y = make_moons(60, noise=0.1, random_state=0)
    parts = algorithm1(X, y, 2)
    l1, l2 = sorted(parts.counts)
    cells = grid_cells(X, parts, solver=solver)
    assert l1 > 1 and cells.hidden == (l1 * l2, l1)
    assert_decides(cells, X, y)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_iris_in_any_class_order(order):
    X, y = load_iris(return_X_y=True)
    X, y = X.astype(np.float32), np.array(order)[y]
    parts = algorithm1(X, y, 3)
    for default in (None, 0):
        cells = grid_cells(X, parts, default=default)
        assert cells.hidden == grid_size(parts.counts, default)
        assert_decides(cells, X, y)
    assert cells.default == 0


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 4), st.integers(2, 5), st.sampled_from([2, 5, 1000]))
def test_cells_decide_every_row_with_room_for_float32(seed, columns, classes, levels):
    rng = np.random.default_rng(seed)
    X = np.unique(rng.integers(0, levels, (40, columns)), axis=0).astype(np.float32) / 10
    if len(X) < 2:
        return
    y = rng.permutation(len(X)) % classes
    separation = split_classes(X, y, classes)
    for cells in (
        grid_cells(X, algorithm1(X, y, classes)),
        grid(X, separation),
        prune(X, separation),
    ):
        assert_decides(cells, X, y)
        assert (np.abs(cells.normals) @ np.abs(X).max(axis=0)).max() < 1e6


def test_a_gap_too_thin_for_the_type_is_split_away():
    X, y = np.array([[0, 1], [2, 1], [1, 1 + 2.0**-20]]), np.array([0, 0, 1])
    parts = whole_classes(y, 2)
    assert separate_parts(X, parts).parts.counts.tolist() == [1, 1]
    narrow = separate_parts(X.astype(np.float32), parts)
    assert narrow.parts.counts.tolist() == [2, 1]
    assert np.abs(narrow.normals).max() < 2


def test_no_split_is_made_where_the_rows_themselves_are_that_close():
    X = np.array([[0], [1], [1 + 2.0**-20], [2]], np.float32)
    assert len(split_classes(X, np.array([0, 0, 1, 1]), 2).parts) == 2


def test_rows_that_no_plane_parts_are_named():
    X = np.array([[0], [1], [np.nextafter(1, 2)]])
    with pytest.raises(NotProvedError, match="too close") as caught:
        split_classes(X, np.array([0, 0, 1]), 2)
    assert sorted(caught.value.rows) == [1, 2]


def test_a_floor_buys_wider_gaps():
    X, y = make_moons(200, noise=0.05, random_state=0)
    wide = split_classes(X, y, 2, floor=0.25)
    assert 1 / np.linalg.norm(wide.normals, axis=1).max() > 0.25
    assert 1 / np.linalg.norm(split_classes(X, y, 2).normals, axis=1).max() < 0.25


def test_sharing_faces_shrinks_the_grid():
    X, y = make_blobs(400, centers=5, cluster_std=1.5, random_state=0)
    separation = split_classes(X, y, 5)
    full, small = grid(X, separation), prune(X, separation)
    assert small.hidden[0] < full.hidden[0] / 3 and small.hidden[1] == full.hidden[1]
    assert_decides(small, X, y)


def test_the_planes_do_not_depend_on_the_jobs():
    rng = np.random.default_rng(0)
    X, y = rng.random((400, 3), np.float32), rng.integers(0, 3, 400)
    one, two = (split_classes(X, y, 3, jobs=jobs) for jobs in (1, 2))
    assert np.array_equal(one.normals, two.normals) and np.array_equal(one.spans, two.spans)


def test_too_large_a_grid_is_refused_before_any_plane_is_solved(monkeypatch):
    parts = named_parts(XOR[1], 2, list("abcd"))
    assert grid_cells(XOR[0], parts, max_nodes=6).hidden == (4, 2)
    monkeypatch.setattr(split, "separate_rows", lambda *_, **__: pytest.fail("a plane was solved"))
    with pytest.raises(TooLargeError, match=r"at least 6 hidden nodes.*limit of 5"):
        grid_cells(XOR[0], parts, max_nodes=5)


def test_splitting_and_pruning_keep_to_the_limit():
    X, y = np.arange(20.0)[:, None], np.arange(20) % 2
    with pytest.raises(TooLargeError, match="max_nodes="):
        split_classes(X, y, 2, max_nodes=5)
    with pytest.raises(TooLargeError, match="max_nodes="):
        constructor.build(X, y, parts=np.arange(20), max_nodes=15)


def test_classes_may_use_the_same_names_for_their_parts():
    parts = named_parts(XOR[1], 2, [1, 1, 1, 2])
    assert parts.counts.tolist() == [1, 2]
    cells = pruned_cells(XOR[0], parts)
    assert cells.hidden == (2, 1)
    assert_decides(cells, *XOR)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("cells", [grid_cells, pruned_cells])
def test_the_two_parts_whose_hulls_meet_are_named(cells, solver):
    X, y = np.vstack((XOR[0], [[9, 9]])), np.append(XOR[1], 1)
    parts = named_parts(y, 2, ["up", "up", "down", "down", "far"], ["even", "odd"])
    message = "part 'up' of class 'even' and part 'down' of class 'odd' meet"
    with pytest.raises(InputError, match=message):
        cells(X, parts, solver=solver)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_parts_that_only_rounding_holds_apart_are_refused(dtype):
    X, y = np.array([[0, 0.3], [0.3, 0], [0.1, 0.2]], dtype), np.array([0, 0, 1])
    with pytest.raises(InputError, match=r"meet|precision of"):
        grid_cells(X, named_parts(y, 2, ["a", "a", "b"]))


def test_each_row_needs_a_part():
    with pytest.raises(InputError, match="one name for each of the 4 rows"):
        named_parts(XOR[1], 2, ["a", "b"])
