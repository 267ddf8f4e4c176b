"""A model from before notations were kept reads its columns as it did then."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import constructor
from constructor.data.load import load_for_model
from constructor.model.schema import Column

# The first release built this model from this file. Never write them anew.
MODEL, DATA = (Path(__file__).with_name(f"released.{suffix}") for suffix in ("onnx", "arff"))


def rows(path):
    network = constructor.load(MODEL)
    assert network.certificate.proved
    return load_for_model(path, network.schema, network.model.encoding, "float64", labelled=False)


def test_its_own_file_gives_the_rows_that_it_was_proved_on(run):
    then = [
        [12498, 20210304, 1, 0, np.nan, 850],
        [11403, 20220301, 2, 1, 1, 1.2],
        [18395, 20130520, 0, 2, 0, 12.5],
    ]
    np.testing.assert_array_equal(rows(DATA).X, then)
    verified = run("verify", MODEL, DATA, "--json")
    assert verified.code == 0
    assert verified.json["data_sha256"] == constructor.load(MODEL).certificate.data_sha256
    assert "against its declared date pattern" in run("predict", MODEL, DATA, "--quiet").err


def test_it_remembers_no_notation(write):
    text = "day;stamp;at;month;region;pay\n{};1;8:00;2024-01;EU;{}\n"
    dataset = rows(write(text.format("1970-01-02", "2.400")))
    assert dataset.X.tolist() == [[1, 1, 1, 0, 1, 2.4]]
    assert "the points are read as decimal marks" in dataset.notes[-1]
    for cells, flag in ((("01/02/2024", "5"), "--dates"), (("2024-01-02", "2,400"), "--decimal")):
        with pytest.raises(constructor.InputError, match=flag):
            rows(write(text.format(*cells)))


def test_a_pickled_column_from_then_has_no_notation():
    column = Column("a")
    del vars(column)["notation"]
    assert pickle.loads(pickle.dumps(column)).notation is None
    assert pickle.loads(pickle.dumps(Column("a"))).notation is not None
