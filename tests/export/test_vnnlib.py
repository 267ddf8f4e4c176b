"""The files of a VNN-LIB export: their numbers, and what a second export does to them."""

import re

import pytest


@pytest.fixture
def export(run, tmp_path):
    data, model, folder = tmp_path / "d.csv", tmp_path / "m.onnx", tmp_path / "out"
    data.write_text("x,z,label\n-5,-0.0,a\n-4,0,a\n-2,0,b\n-1e-9,0,b\n")
    assert run("build", data, "-o", model).code == 0

    def into_folder(*options):
        assert run("export", model, data, "--to", "vnnlib", "-o", folder, *options).code == 0
        return folder

    return into_folder


def test_a_second_export_removes_our_old_properties_and_nothing_else(export):
    folder = export()
    others = {"row_7.vnnlib": "; Mine\n", "row_8.vnnlib": (folder / "row_0.vnnlib").read_text()}
    for name, text in others.items():
        (folder / name).write_text(text)
    (folder / "row_9.vnnlib").mkdir()
    left = {path.name for path in export("--rows", "2").iterdir()}
    assert left == {"network.onnx", "instances.csv", "row_2.vnnlib", "row_9.vnnlib", *others}


def test_numbers_are_those_of_smt_lib(export):
    for row in range(4):
        text = (export() / f"row_{row}.vnnlib").read_text()
        ends = re.findall(r"\(assert \([<>]= X_\d+ (.*)\)\)", text)
        assert len(ends) == 4 and all(re.fullmatch(r"\d+\.\d+|\(- \d+\.\d+\)", x) for x in ends)
    assert "(assert (>= X_0 (- 5.0)))" in (export() / "row_0.vnnlib").read_text()


@pytest.mark.filterwarnings("ignore")
def test_marabou_reads_negative_numbers(export):
    marabou = pytest.importorskip("maraboupy.Marabou")
    for radius, expected in ((0.5, "unsat"), (1.5, "sat")):
        folder = export("--radius", radius)
        verdict, values, _ = marabou.read_onnx(str(folder / "network.onnx")).solve(
            propertyFilename=str(folder / "row_1.vnnlib"),
            options=marabou.createOptions(verbosity=0, timeoutInSeconds=20),
            verbose=False,
        )
        assert verdict == expected
    assert -5.5001 < values[0] < -2.4999
