import numpy as np
import pytest


@pytest.fixture(scope="session")
def classify():
    """``classify(file_bytes, X)``: the class indices that onnxruntime gives."""
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1

    def class_indices(content, X, dtype="float32"):
        session = onnxruntime.InferenceSession(content, settings, ["CPUExecutionProvider"])
        return session.run(["class_index"], {"X": np.asarray(X, dtype)})[0]

    return class_indices
