"""One mixed table, saved in every way, through ``build`` and ``predict``."""

import bz2
import csv
import gzip
import io
import lzma
import unicodedata

import numpy as np
import pandas as pd
import pytest

import constructor

CLEAN = """weight,balance,city,member,joined,label
1234.5,-20.25,New York,true,2024-01-31,=1+1
12.5,1500.75,São Paulo,false,2023-05-02,<b>
88.125,,O'Hare,true,2022-12-13,=1+1
7.75,-3.5,New York,false,2021-07-04,007
2045,10.5,Köln,true,2020-02-29,<b>
19.25,0.5,,false,2024-11-20,007
33.5,99.99,São Paulo,true,2019-03-15,=1+1
41,-1200.5,New York,false,2018-08-08,<b>
"""
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def frame():
    return pd.read_csv(io.StringIO(CLEAN), parse_dates=["joined"], dtype={"label": str})


def excel(**options):
    file = io.BytesIO()
    frame().to_excel(file, index=False, **options)
    return file.getvalue()


def arff():
    kinds = ["real", "real", "{'São Paulo',unused,Köln,'New York',\"O'Hare\"}", "{true,false}"]
    kinds += ["date yyyy-MM-dd", "string"]
    lines = [f"@attribute {n} {kind}" for n, kind in zip(HEADER.split(","), kinds, strict=True)]
    rows = csv.reader(io.StringIO(BODY))
    lines += ["@data", *(",".join(f'"{cell}"' if cell else "?" for cell in row) for row in rows)]
    return "\n".join(["@relation cases", *lines])


WAYS = {
    "tabs": lambda: CLEAN.replace(",", "\t"),
    "semicolons": lambda: CLEAN.replace(",", ";"),
    "decimal commas": lambda: GERMAN,
    "thousands": lambda: GERMAN.replace("1234", "1.234").replace("1500", "1.500"),
    "byte-order mark": lambda: CLEAN.encode("utf-8-sig"),
    "utf-16": lambda: CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": lambda: GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "macos accents": lambda: unicodedata.normalize("NFD", CLEAN),
    "titles": lambda: f"Members, by city\n,,,,,\n# Exported today\n{CLEAN}",
    "empty rows": lambda: CLEAN.replace("\n", "\n\n,,,,,\n"),
    "stray spaces": lambda: CLEAN.replace(",", " , ").replace("\n", " \n "),
    "no header": lambda: BODY,
    "no header, decimal commas": lambda: GERMAN.split("\n", 1)[1],
    "day first": lambda: frame().to_csv(index=False, date_format="%d/%m/%Y", na_rep="NA"),
    "gzip": lambda: gzip.compress(CLEAN.encode()),
    "bzip2": lambda: bz2.compress(CLEAN.encode()),
    "xz": lambda: lzma.compress(CLEAN.encode()),
    "excel": excel,
    "excel, offset": lambda: excel(startrow=2, startcol=1),
    "parquet": lambda: frame().to_parquet(),
    "parquet, categories": lambda: frame().astype({"city": "category"}).to_parquet(),
    "arff": arff,
    "arff, gzip": lambda: gzip.compress(arff().encode()),
}


@pytest.fixture(scope="module")
def clean():
    return constructor.build(frame(), "label")


def assert_same(network, other):
    assert network.classes == other.classes
    for ours, theirs in zip(network.schema.columns, other.schema.columns, strict=True):
        assert (ours.kind, ours.categories) == (theirs.kind, theirs.categories)
    for ours, theirs in zip(network.model.layers, other.model.layers, strict=True):
        assert np.array_equal(ours.weight, theirs.weight)
        assert np.array_equal(ours.bias, theirs.bias)


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_saving_gives_the_same_network_and_labels(way, clean, run, write, tmp_path):
    data, model = write(WAYS[way](), "cases"), tmp_path / "model.onnx"
    assert run("build", data, "-o", model).code == 0
    assert_same(constructor.load(model), clean)
    assert run("predict", model, write(CLEAN), "--json").json["label"] == list(frame().label)
    clean.save(model)
    assert run("predict", model, data, "--json").json["label"] == list(frame().label)
    assert run("verify", model, data).code == 0


@pytest.mark.parametrize("way", ["windows", "gzip", "excel"])
def test_standard_input(way, clean, run, monkeypatch, tmp_path):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(WAYS[way]())))
    assert run("build", "-", "-o", tmp_path / "model.onnx").code == 0
    assert_same(constructor.load(tmp_path / "model.onnx"), clean)


def test_labels_stay_text_and_the_output_verifies(run, write, tmp_path):
    data, model = write("[red]a,y\n1,=1+1\n2,<b>\n3,[/b]\n4,-1\n5,\x1b[2Jx\n"), tmp_path / "m.onnx"
    built = run("build", data, "-o", model)
    assert "[red]a" in built.out + built.err
    assert "\x1b" not in built.out + built.err
    labels = [row[-1] for row in csv.reader(io.StringIO(run("predict", model, data).out))][1:]
    assert labels[:4] == ["'=1+1", "<b>", "[/b]", "-1"]
    again = "[red]a,y\n" + "".join(f"{at},{label}\n" for at, label in enumerate(labels, 1))
    assert run("verify", model, write(again)).code == 0
