"""A message names an option as its reader would write it."""

import pytest

import constructor
from constructor.errors import for_caller


@pytest.mark.parametrize(
    ("message", "in_python"),
    [
        ("Raise --max-nodes to build it.", "Raise max_nodes= to build it."),
        ("Try --scale none or --dtype float64.", 'Try scale="none" or dtype="float64".'),
        ("--drop 'a --b' leaves it out", "drop='a --b' leaves it out"),
        ("Give --header or --no-header.", "Give header=True or header=False."),
        ("The row's cell '--x y' (--encoding)", "The row's cell '--x y' (text_encoding=)"),
        ("See a--b.csv and /tmp/--c.", "See a--b.csv and /tmp/--c."),
    ],
)
def test_flags_become_keywords(message, in_python):
    assert for_caller(message) == in_python == for_caller(in_python)


def test_each_caller_is_told_its_own_form(run, tmp_path, iris):
    shell = run("build", "iris", "-o", tmp_path / "m.onnx", "--max-nodes", 2)
    assert "--max-nodes" in shell.err and "max_nodes" not in shell.err
    with pytest.raises(constructor.TooLargeError, match="max_nodes=") as caught:
        constructor.build(*iris, max_nodes=2)
    assert "--" not in str(caught.value)
