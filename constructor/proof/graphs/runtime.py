"""Running an ONNX graph with onnxruntime. This evaluates, and proves nothing."""

import os
from collections.abc import Sequence

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper

from constructor.errors import InputError
from constructor.support import progress

_BLOCK_VALUES = 2**18  # Of the input. A convolution makes some tens of times as many.


def graph_input(proto: ModelProto) -> ValueInfoProto:
    """The one input that is no weight."""
    weights = {tensor.name for tensor in proto.graph.initializer}
    inputs = [value for value in proto.graph.input if value.name not in weights]
    if len(inputs) != 1:
        raise InputError(f"The graph has {len(inputs)} inputs, and a classifier has one.")
    return inputs[0]


def row_shape(source: ValueInfoProto, given: Sequence[int] | None = None) -> tuple[int, ...]:
    """The shape of one row of the input. It must be ``given`` where the graph leaves it open."""
    stated = tuple(max(0, size.dim_value) for size in source.type.tensor_type.shape.dim[1:])
    if given is None and not (stated and all(stated)):
        raise InputError("The graph leaves the shape of a row open. Give --input-shape.")
    shape = stated if given is None else tuple(given)
    fits = len(stated) == len(shape) and all(
        a in (0, b) for a, b in zip(stated, shape, strict=True)
    )
    if stated and not fits:
        raise InputError(
            f"--input-shape does not fit the graph, whose rows have the shape {stated}."
        )
    return shape


def with_row_shape(proto: ModelProto, shape: Sequence[int]) -> ModelProto:
    """``proto``, for rows of this ``shape`` alone."""
    fixed = ModelProto()
    fixed.CopyFrom(proto)
    sizes = graph_input(fixed).type.tensor_type.shape.dim[1:]
    for size, value in zip(sizes, row_shape(graph_input(proto), shape), strict=False):
        size.dim_value = value
    return fixed


class Runner:
    """Gives the values ``names`` of a graph, for flat rows that it takes in ``shape``."""

    def __init__(
        self, proto: ModelProto, names: Sequence[str], shape: Sequence[int], jobs: int | None
    ) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        source, opened = graph_input(proto), ModelProto()
        kind = source.type.tensor_type
        self.input, self.shape, self.names = source.name, tuple(shape), list(names)
        self.dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type)
        self.batch = max(0, kind.shape.dim[0].dim_value) if kind.shape.dim else 0
        opened.CopyFrom(proto)
        del opened.graph.output[:]
        opened.graph.output.extend(map(helper.make_empty_tensor_value_info, dict.fromkeys(names)))
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = max(jobs or 0, 0), 4
        try:
            self.session = onnxruntime.InferenceSession(
                opened.SerializeToString(), settings, ["CPUExecutionProvider"]
            )
        except Exception as error:  # onnxruntime's errors have no common base.
            raise _cannot_run(error) from error

    def __call__(self, X: np.ndarray, names: list[str] | None = None) -> list[np.ndarray]:
        step, found = self.batch or max(4, _BLOCK_VALUES // X.shape[1]), []
        for start in range(0, len(X), step):
            progress.report("Running the network", start, len(X))
            block = X[start : start + step].astype(self.dtype, copy=False)
            count = len(block)
            if count < self.batch:
                block = np.resize(block, (self.batch, X.shape[1]))
            try:
                values = self.session.run(
                    names or self.names, {self.input: block.reshape(-1, *self.shape)}
                )
            except Exception as error:
                raise _cannot_run(error) from error
            # A value without a row for each input row has no meaning here, and is left empty.
            fits = [np.shape(value)[:1] == (len(block),) for value in values]
            found.append(
                [v[:count] if ok else np.empty(0) for v, ok in zip(values, fits, strict=True)]
            )
        return [np.concatenate(parts) for parts in zip(*found, strict=True)]


def classes_in(output: np.ndarray, squashed: bool) -> np.ndarray:
    """The class that an output names: by an index, the largest score, or a lone score's side."""
    scores = output.reshape(len(output), -1)
    if scores.dtype.kind == "i":
        return scores[:, 0].astype(np.int64)
    if scores.shape[1] == 1:
        return (scores[:, 0] > (0.5 if squashed else 0)).astype(np.int64)
    return np.asarray(scores.argmax(axis=1))


def _cannot_run(error: Exception) -> InputError:
    return InputError(f"onnxruntime cannot run the model: {str(error).strip().splitlines()[0]}")
