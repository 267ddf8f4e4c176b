"""Rows from Python, and conflicts among them."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch

from constructor.data.labels import label_array
from constructor.data.load import arrays_for_model, from_arrays, load_dataset
from constructor.errors import InputError

ROWS = [[0.0, 1.5], [2.0, 0.0], [0.0, -3.0]]


@pytest.mark.parametrize(
    "convert",
    [
        list,
        np.asfortranarray,
        pd.DataFrame,
        scipy.sparse.csr_matrix,
        scipy.sparse.coo_array,
        lambda rows: np.array(rows, dtype=object),
        lambda rows: np.array(rows, dtype=">f8"),
        lambda rows: torch.tensor(rows, requires_grad=True),
        lambda rows: torch.tensor(rows, dtype=torch.bfloat16).to_sparse(),
        lambda rows: pd.DataFrame(rows, columns=["a", "b"]).convert_dtypes(),
        lambda rows: [{"a": a, "b": b} for a, b in rows],
    ],
)
def test_every_container_gives_the_same_rows(convert):
    X = from_arrays(convert(ROWS), torch.tensor([0, 1, 0])).X
    assert (X.tolist(), X.dtype, X.flags.c_contiguous) == (ROWS, np.float32, True)


def test_a_ready_matrix_is_neither_copied_nor_changed():
    X = np.array([[-0.0], [1.0]], np.float32)
    assert np.shares_memory(from_arrays(X, [0, 1]).X, X)
    assert np.signbit(X[0, 0])


def test_plain_arrays_do_not_import_pandas():
    code = (
        "import sys; from constructor.data.load import from_arrays;"
        "from_arrays([[0], [1]], ['a', 'b']); sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    "labels", [[7, -1, 7], ["007", "7", "é"], [True, False, True], [1, "1", 2.5], [2**70, 1, 1]]
)
def test_labels_keep_their_type(labels):
    dataset = from_arrays(ROWS, labels)
    back = label_array(dataset.schema.classes)[dataset.y].tolist()
    assert [(type(label), label) for label in back] == [(type(label), label) for label in labels]


def test_a_frame_keeps_its_kinds_and_is_matched_by_name():
    frame = pd.DataFrame(
        {
            "zip": pd.Categorical([20, 10, 20]),
            "count": pd.array([1, None, 3], dtype="Int64"),
            "open": pd.array([True, None, False], dtype="boolean"),
            "day": pd.to_datetime(["1970-01-02", None, "1970-01-04"], utc=True),
            "kind": ["a", "b", "a"],
        }
    )
    built = from_arrays(frame, "kind")
    assert [column.kind for column in built.schema.columns] == [
        "category",
        "number",
        "boolean",
        "date",
    ]
    np.testing.assert_array_equal(
        built.X, [[1, 1, 1, 1], [0, np.nan, np.nan, np.nan], [1, 3, 0, 3]]
    )
    again = arrays_for_model(frame.iloc[:, ::-1], "kind", built.schema, built.encoding, "float32")
    np.testing.assert_array_equal(again.X, built.X)


def test_a_matrix_for_a_model_holds_codes_and_has_the_models_width():
    built = from_arrays([["red", 1], ["blue", 2]], [0, 1])
    model = built.schema, built.encoding, "float32"
    assert arrays_for_model([[1, 5]], None, *model).X.tolist() == [[1, 5]]
    with pytest.raises(InputError, match="2 is not one of the codes 0 to 1"):
        arrays_for_model([[2, 5]], None, *model)
    with pytest.raises(InputError, match=r"takes 2 columns.*has 3"):
        arrays_for_model([[1, 5, 0]], None, *model)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (ROWS, [0, 1], "3 rows, but 2 labels"),
        (ROWS, None, "labels are missing"),
        (ROWS, [0, None, 1], "no label on row 1"),
        (ROWS, [0, np.nan, 1], "no label on row 1"),
        (ROWS, pd.array([0, None, 1]), "no label on row 1"),
        (ROWS, np.eye(3), "one value a row"),
        ([1, 2, 3], [0, 1, 0], "reshape"),
        ([[1], [2, 3]], [0, 1], "differ in length"),
        ([[1j], [2]], [0, 1], "real number"),
        ([[1], [np.inf]], [0, 1], "row 1.*not a finite number"),
        ([[1], [1e39]], [0, 1], "too large for float32.*--dtype float64"),
        (np.empty((2, 0)), [0, 1], "no feature column"),
        ([], [], "no rows"),
        (scipy.sparse.coo_array((10**6, 10**6)), [0, 1], "too large"),
    ],
)
def test_bad_arrays(X, y, message):
    with pytest.raises(InputError, match=message):
        from_arrays(X, y)


@pytest.mark.parametrize(
    ("policy", "dropped", "classes"),
    [("drop", (0, 1, 2, 3, 4), ("a", "b")), ("majority", (2, 3, 4), ("a", "b"))],
)
def test_conflicts_are_settled_and_reported(policy, dropped, classes):
    X = [[1], [1], [1], [np.nan], [-np.nan], [3], [3], [4]]
    dataset = from_arrays(X, list("aabcaaab"), conflicts=policy)
    assert (dataset.dropped_rows, dataset.schema.classes) == (dropped, classes)
    assert sorted([*dataset.rows, *dropped]) == list(range(8))
    assert f"--conflicts {policy} left out {len(dropped)} rows" in " ".join(dataset.notes)
    assert "No row is left of 'c'" in dataset.notes[-1]


def test_conflicts_that_leave_one_class():
    with pytest.raises(InputError, match="fewer than two classes"):
        from_arrays([[1], [1], [2]], [0, 1, 0], conflicts="drop")


@pytest.mark.parametrize(
    ("name", "shape", "classes"),
    [
        ("xor", (4, 2), 2),
        ("moons", (300, 2), 2),
        ("circles", (300, 2), 2),
        ("spirals", (300, 2), 2),
        ("iris", (150, 4), 3),
        ("wine", (178, 13), 3),
        ("digits", (1797, 64), 10),
    ],
)
def test_built_in_sets(name, shape, classes):
    dataset = load_dataset(name)
    assert (dataset.X.shape, len(dataset.schema.classes)) == (shape, classes)
