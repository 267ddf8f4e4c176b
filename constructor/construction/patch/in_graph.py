"""An ONNX graph made elsewhere, as the host of a patch."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto

from constructor.construction.patch.host import (
    MOST_TAPS,
    WIDEST_TAP,
    Attached,
    Host,
    are_probabilities,
    settled,
    two_columns,
)
from constructor.errors import InputError
from constructor.export.onnx_patch import PREFIX, before_patch, with_layers, with_patch
from constructor.model.encoding import Encoding
from constructor.model.layers import Model
from constructor.model.patch import Patch
from constructor.model.schema import Label
from constructor.proof.graphs.ends import (
    deciding_value,
    find_logits,
    is_clipped_probability,
    part_after,
    read_ending,
)
from constructor.proof.graphs.files import patch_records, stated_rules
from constructor.proof.graphs.reader import read_graph
from constructor.proof.graphs.runtime import Runner, graph_input, row_shape, with_row_shape
from constructor.proof.readers.onnx_reader import read_onnx
from constructor.proof.verification import foreign_schema

_OLDEST_OPSET = 7  # Older ones do not broadcast.


class InGraph(Host):
    """The patch is a branch of the graph, which ends in an Add to the logits."""

    def __init__(
        self,
        proto: ModelProto,
        class_names: Sequence[Label] | None,
        input_shape: Sequence[int] | None,
        jobs: int | None,
    ) -> None:
        opsets = [entry.version for entry in proto.opset_import if entry.domain in ("", "ai.onnx")]
        if max(opsets, default=0) < _OLDEST_OPSET:
            raise InputError(f"Cannot patch a graph whose opset is older than {_OLDEST_OPSET}.")
        source = graph_input(proto)
        if source.type.tensor_type.elem_type not in (TensorProto.FLOAT, TensorProto.DOUBLE):
            raise InputError("Cannot patch a graph whose input is neither float32 nor float64.")
        self.proto, self.jobs, self.earlier = proto, jobs, patch_records(proto)
        self.shape, self.logits = row_shape(source, input_shape), find_logits(proto)
        self.encoding = Encoding.plain(math.prod(self.shape))
        self.obeyed = stated_rules(proto, len(self.encoding.codes))
        made = {name for node in proto.graph.node for name in node.output}
        inner = [
            node.input[0]
            for node in proto.graph.node
            if node.op_type in ("Gemm", "MatMul") and not node.name.startswith(PREFIX)
        ]
        inner = list(dict.fromkeys(name for name in inner if name in made))[-MOST_TAPS:]
        probe = np.random.default_rng(0).random((5, len(self.encoding.codes)))
        logits, *values = Runner(proto, [self.logits, *inner], self.shape, jobs)(probe)
        if logits.dtype not in (np.float32, np.float64) or len(logits) != len(probe):
            raise InputError(
                "Cannot patch this graph: its logits are not float32 or float64 numbers, with a "
                "row for each row of its input."
            )
        if are_probabilities(logits) or is_clipped_probability(proto, self.logits):
            raise InputError(
                "Cannot patch this graph: its probabilities come from no last Softmax or Sigmoid."
            )
        self.dtype, self.logits_shape = logits.dtype, logits.shape[1:]
        ending = read_ending(proto, self.logits, self.logits_shape, self.dtype)
        self.squashed = any(m.squashed or m.layers[0].activation for m in ending.models)
        self.schema, self.guessed_labels = foreign_schema(
            self.encoding, ending.model.n_classes, ending.labels, class_names
        )
        self.widths = {
            name: value.shape[1:]
            for name, value in zip(inner, values, strict=True)
            if value.ndim == 2 and value.dtype == self.dtype
        }
        # A tap that is only the input, flattened or scaled, would tell a readout nothing new.
        useful = [n for n, (w,) in self.widths.items() if probe.shape[1] != w <= WIDEST_TAP]
        self.names = [source.name, *useful]
        self.runner = Runner(proto, [self.logits, *useful], self.shape, jobs)

    def run(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.tolerance is None:
            return X, two_columns(self.runner(X, [self.logits])[0])
        features, logits = self.runner(X, [self.names[0], self.logits])
        return features.reshape(len(X), -1), two_columns(logits)

    def answers(self, X: np.ndarray, logits: np.ndarray) -> np.ndarray:
        def run(rows: np.ndarray) -> np.ndarray:
            return Runner(self.proto, [deciding_value(self.proto)], self.shape, self.jobs)(rows)[0]

        return settled(X, logits, run, self.squashed)

    def taps(self, X: np.ndarray) -> list[np.ndarray]:
        return [X, *self.runner(X, self.names[1:])] if self.names[1:] else super().taps(X)

    def keep_to_head(self) -> None:
        self.tolerance, self.features = 0.0, self.logits
        for name, shape in list(self.widths.items())[-1:]:
            with suppress(InputError):
                read_graph(part_after(self.proto, name, shape, self.dtype))
                self.features = name
        self.names = [self.features]
        self.runner = Runner(self.proto, [self.logits, self.features], self.shape, self.jobs)

    def attach(self, patch: Patch) -> Attached:
        proto = with_patch(
            self.proto, patch, self.names, self.logits, self.logits_shape, self.dtype
        )
        if self.tolerance is None:
            part = with_row_shape(proto, self.shape)
        else:
            shape = self.widths.get(self.features, self.logits_shape)
            part = part_after(proto, self.head_start(), shape, self.dtype)
        model = replace(read_graph(part), tolerance=self.tolerance or 0.0)
        return Attached(proto, model, patch.nodes, patch.parameters)

    def dense(self) -> Model:
        return read_onnx(self.proto.SerializeToString()).model

    def saved(self, model: Model) -> tuple[Any, Model]:
        proto = with_layers(self.proto, model, self.logits, self.logits_shape)
        # The outputs share their logits, so the one that needs the largest lead speaks for all.
        return proto, max(read_onnx(proto.SerializeToString()).models, key=lambda m: m.squashed)

    def head_start(self) -> str:
        """The name of the features in the patched graph."""
        return before_patch(self.proto) if self.features == self.logits else self.features
