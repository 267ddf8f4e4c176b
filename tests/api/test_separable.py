import copy
import csv
import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import constructor
from constructor.api import separability
from constructor.evidence import check_evidence

HALF = Fraction(1, 2)
IRIS = load_iris(return_X_y=True)


def only_pair(A, B, **options):
    X, y = [*A, *B], ["a"] * len(A) + ["b"] * len(B)
    found = constructor.separable(X, y, **options)
    assert check_evidence(json.loads(json.dumps(found.evidence())), X, y) == []
    (pair,) = found.pairs
    return pair


def write(folder, text):
    (folder / "rows.csv").write_text(text)
    return folder / "rows.csv"


def test_xor_gives_the_centre_with_its_weights():
    pair = only_pair([[0, 0], [1, 1]], [[0, 1], [1, 0]])
    assert (pair.verdict, pair.distance, pair.point) == ("overlapping", 0, (HALF, HALF))
    assert pair.rows == ((0, 1), (2, 3)) and pair.weights == ((HALF, HALF), (HALF, HALF))


@pytest.mark.parametrize(
    ("A", "B", "distance"),
    [
        ([[0, 0], [0, 1], [1, 0]], [[1, 1]], 0.5**0.5),
        ([[1.5, 2.5], [2.5, 1.5]], [[2.5, 2.5]], 0.5**0.5),
        ([[1, 99999]], [[2, 99999]], 1),
        ([[1e7, 1e-3], [3e7, 1e-3]], [[2e7, 2e-3], [4e7, 2e-3]], 1e-3),
        ([[0, 0], [1, 0], [8.99, 0]], [[9, -1], [9, 1], [10, 0]], 0.01),
        ([[0, 1], [1, 0]], [[0.5, 0.500000001]], 1e-9 * 0.5**0.5),
        ([[0, 1], [1, 0]], [[0.5, 0.5 + 2.0**-53]], 2.0**-53 * 0.5**0.5),
        ([[16777216]], [[16777217]], 1),
        ([[0], [1e-300]], [[2e-300], [1e300]], 1e-300),
    ],
)
def test_separable_sets_get_their_hull_distance(A, B, distance):
    pair = only_pair(A, B)
    assert pair.verdict == "separable"
    assert pair.distance == pytest.approx(distance, rel=1e-5, abs=0)


@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_equal_rows_with_different_labels_are_the_evidence(zero):
    pair = only_pair([[9, 9], [-9, 2], [5, 0.0]], [[5, zero], [0, 9], [1, -9]])
    assert (pair.verdict, pair.rows) == ("overlapping", ((2,), (3,)))


def test_hulls_that_touch_as_written_overlap_unless_binary_values_are_meant():
    A, B = [[0, 0.3], [0.3, 0]], [[0.1, 0.2], [1, 1]]
    assert only_pair(A, B).point == (Fraction(1, 10), Fraction(1, 5))
    assert 0 < only_pair(A, B, binary=True).distance < 1e-16


def test_the_numbers_that_the_verdict_speaks_of_are_named():
    def numbers(*columns):
        return constructor.separable(np.transpose(columns), [0, 1]).numbers

    assert "exact decimals" in numbers([0.1, 7], [1, 2])
    assert "1/255" in numbers([7 / 255, 1])
    assert "exact binary" in numbers(np.float32([7 / 255, 1]))
    assert "binary float64 values in x2," in numbers([0.1, 7], [1 / 3, 2])


def test_one_against_the_rest():
    found = constructor.separable(*IRIS, one_vs_rest=True)
    assert [(pair.classes, pair.verdict) for pair in found.pairs] == [
        ((0, None), "separable"),
        ((1, None), "overlapping"),
        ((2, None), "overlapping"),
    ]
    assert check_evidence(found.evidence(), *IRIS) == []


def test_the_jobs_do_not_change_the_evidence():
    assert constructor.separable(*IRIS, jobs=1) == constructor.separable(*IRIS, jobs=2)


def test_categories_are_separated_as_the_network_would_see_them():
    table = pd.DataFrame({"colour": ["red", "green", "blue"], "size": [1.0, 1.0, None]})
    found = constructor.separable(table, ["go", "stop", "go"])
    assert found.pairs[0].verdict == "separable"
    assert {"[colour is green]", "[size is missing]"} < set(found.features)


@pytest.fixture(scope="module")
def evidence():
    return constructor.separable(*IRIS).evidence()


@pytest.mark.parametrize(
    ("pair", "path", "value", "fault"),
    [
        (0, ["threshold"], "100", "not on its side"),
        (0, ["normal", 2], "-1", "not on its side"),
        (0, ["distance"], 1.64, "narrower"),
        (0, ["classes"], [1, 2], "not on its side"),
        (0, ["verdict"], "sure", "unknown"),
        (2, ["weights", 0, 0], "1/2", "convex"),
        (2, ["rows", 0, 0], 0, "not of its class"),
        (2, ["rows", 0, 0], 50, "do not give the point"),
        (2, ["point", 0], "6", "do not give the point"),
    ],
)
def test_changed_evidence_is_caught(evidence, pair, path, value, fault):
    assert check_evidence(evidence, *IRIS) == []
    changed = copy.deepcopy(evidence)
    place = changed["pairs"][pair]
    for step in path[:-1]:
        place = place[step]
    place[path[-1]] = value
    assert fault in check_evidence(changed, *IRIS)[0]


def test_weights_outside_a_hull_are_caught():
    claim = {"classes": [0, 1], "verdict": "overlapping", "point": ["2"]}
    claim |= {"rows": [[0, 1], [2]], "weights": [["-1", "2"], ["1"]]}
    forged = {"classes": [0, 1], "denominators": [1], "dropped_rows": [], "pairs": [claim]}
    assert "convex" in check_evidence(forged, [[0], [1], [2]], [0, 0, 1])[0]


def test_the_command_names_the_point_and_the_lines(run, tmp_path):
    result = run("separable", write(tmp_path, "a,b,y\n0,0,even\n0,1,odd\n1,0,odd\n1,1,even\n"))
    assert result.code == 0 and "both hulls hold (0.5, 0.5)" in result.out
    assert "even: lines 2 and 5, with weights 0.5, 0.5" in result.out


def test_the_command_prints_the_plane(run, tmp_path):
    result = run("separable", write(tmp_path, "a,b,y\n0,0,no\n0,1,no\n1,0,no\n1,1,yes\n"))
    assert "0.7071 apart" in result.out and "For no: a + b < 1.5" in result.out


def test_saved_evidence_is_checked_against_the_file(run, tmp_path):
    text = "a,y\n9,other\n0.1,low\n0.2,low\n0.2,high\n0.3,high\n0.4,high\n"
    rows, saved = write(tmp_path, text), tmp_path / "evidence.json"
    (pair,) = run("separable", rows, "--classes", "low,high", "--json").json["pairs"]
    assert (pair["verdict"], pair["distance"], pair["rows"]) == ("overlapping", 0, [[2], [3]])
    made = run("separable", rows, "--conflicts", "drop", "-o", saved, "--json")
    assert {pair["verdict"] for pair in made.json["pairs"]} == {"separable"}
    checked = run("separable", rows, "--check", saved)
    assert checked.code == 0 and "3 pairs, without the 2 rows" in checked.out
    changed = run("separable", write(tmp_path, text + "0.9,low\n"), "--check", saved, "--json")
    assert changed.code == 1 and "row 6" in changed.json["faults"][0]


@pytest.mark.parametrize("content", ["", "[]", "{}", '{"format": 2}', '{"format": 1'])
def test_a_file_that_is_no_evidence_is_bad_input(run, tmp_path, content):
    (tmp_path / "e.json").write_text(content)
    result = run("separable", "xor", "--check", tmp_path / "e.json")
    assert result.code == 2 and "is not evidence" in result.err


def test_the_evidence_never_replaces_the_data(run, tmp_path):
    rows = write(tmp_path, "a,y\n0,p\n1,q\n")
    assert run("separable", rows, "-o", rows).code == 2
    assert rows.read_text() == "a,y\n0,p\n1,q\n"


def test_undecided_is_said_and_exits_with_1(run, monkeypatch):
    monkeypatch.setattr(separability, "decide", lambda *_: None)
    result = run("separable", "xor", "--json")
    assert result.code == 1
    assert result.json["pairs"] == [{"classes": [0, 1], "verdict": "undecided", "distance": None}]


def test_mnist_pairs_agree_with_the_known_distances(run, shared_data, tmp_path):
    """Three of the 45 pairs, one of which overlaps. The benchmark does them all."""
    with open(shared_data / "mnist" / "pair-distances.csv") as file:
        known = {(int(a), int(b)): float(d) for a, b, d in list(csv.reader(file))[1:]}
    images, saved = shared_data / "mnist" / "train-images-idx3-ubyte.gz", tmp_path / "e.json"
    result = run("separable", images, "--classes", "0,7,9", "--json", "-o", saved)
    assert [pair["verdict"] for pair in result.json["pairs"]].count("overlapping") == 1
    for pair in result.json["pairs"]:
        assert pair["distance"] == pytest.approx(known[tuple(pair["classes"])], rel=3e-3)
    assert run("separable", images, "--classes", "0,7,9", "--check", saved).code == 0


def test_a_check_says_which_rows_the_evidence_leaves_out(run, tmp_path):
    saved = tmp_path / "e.json"
    run("separable", "iris", "--classes", "setosa,versicolor", "--one-vs-rest", "-o", saved)
    assert "nothing of 50 rows" in run("separable", "iris", "--check", saved).out
    assert run("separable", "iris", "--check", saved, "--json").json["unchecked_rows"] == 50
