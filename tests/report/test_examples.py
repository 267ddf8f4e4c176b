import runpy
import sys
from pathlib import Path

import pytest
from matplotlib.image import imread

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    """Runs a script in an empty folder. Gives what it printed, and the names that it defines."""
    monkeypatch.chdir(tmp_path)

    def run_script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        names = runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out, names

    return run_script


def is_a_picture(name):
    return imread(name).std() > 0.03


def test_own_decomposition(example):
    printed, _ = example("own_decomposition.py")
    assert "With one part a class: The convex hulls" in printed
    assert printed.count("hidden layers (3, 1), proved on all 240 rows") == 3
    assert is_a_picture("pump.png")


def test_the_decision_table_runs_without_this_package(example, monkeypatch):
    printed, _ = example("decision_table.py")
    assert "proved for 8 rules on every input" in printed and "Can never fire" not in printed
    for name in [name for name in sys.modules if name.split(".")[0] == "constructor"]:
        monkeypatch.setitem(sys.modules, name, None)
    printed, names = example("decision_table_runtime.py")
    answers = [line.split(" -> ")[1] for line in printed.splitlines()]
    assert answers == ["post", "freight", "air", "refused", *["not in the table"] * 2]
    order = {"region": "europe", "service": "standard", "hazardous": False}
    orders = [order | {"kilograms": x} for x in (19.999998, 20, 1000, 1000.0001)]
    assert names["decide"]("shipping.onnx", orders) == ["post", "freight", "freight", None]


def test_figure_1(example):
    printed, _ = example("figure1.py")
    assert printed.count("parts the sets") == 2 and is_a_picture("figure1.png")


def test_figure_2_on_the_small_digits(example):
    printed, _ = example("figure2.py", "digits")
    assert "leaves 0 zeros and 0 ones" in printed and is_a_picture("figure2.png")


def test_figure_2_on_mnist(example, shared_data):
    printed, _ = example("figure2.py", str(shared_data / "mnist" / "train-images-idx3-ubyte.gz"))
    assert "Round 1 leaves 301 zeros and 370 ones" in printed and "L1 = 6 and L2 = 6" in printed


def test_the_readmes_picture(example):
    printed, _ = example("idea.py")
    assert "proved on all 120 rows" in printed and is_a_picture("idea.png")
