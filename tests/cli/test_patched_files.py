"""What the other commands say of a file that was made elsewhere."""

import numpy as np
import onnx
from onnx import numpy_helper, parser

GRAPH = """<ir_version: 8, opset_import: ["": 17]>
g (float[N, 2] x) => (float[N, 2] scores) { scores = MatMul(x, w) }"""


def test_predict_and_export_say_why_they_do_not_take_a_patched_file(run, tmp_path):
    model, cases, patched = (tmp_path / name for name in ("m.onnx", "cases.npz", "p.onnx"))
    proto = parser.parse_model(GRAPH)
    proto.graph.initializer.append(numpy_helper.from_array(np.eye(2, dtype="f4"), "w"))
    onnx.save(proto, model)
    np.savez(cases, X=[[2.0, 1.0]], y=[1])
    assert run("patch", model, cases, "-o", patched).code == 0
    for arguments in (["predict"], ["export", "--to", "c", "-o", tmp_path / "c"]):
        result = run(*arguments, patched, cases)
        said = " ".join(result.err.split())
        assert result.code == 2 and "Cannot verify" not in said
        assert "made elsewhere and then patched" in said and "onnxruntime" in said
