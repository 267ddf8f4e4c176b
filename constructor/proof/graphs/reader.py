"""An ONNX graph to the steps that enclose its logits. What is not understood is refused."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto

from constructor.errors import InputError
from constructor.model.encoding import Encoding
from constructor.model.schema import Label
from constructor.proof.bounds.intervals import Arithmetic
from constructor.proof.graphs import movement, nonlinear, sums
from constructor.proof.graphs.enclosures import Enclosure, Range, around, as_range
from constructor.proof.graphs.ends import find_logits, read_ending
from constructor.proof.graphs.steps import Rows, Site, Step
from constructor.proof.readers.onnx_file import Graph, attributes_of, parse_graph, refusal
from constructor.proof.readers.onnx_values import Unsupported, require

_WINDOW = "auto_pad dilations kernel_shape pads strides"
_REDUCE = "axes keepdims noop_with_empty_axes"
# For each operator, its rule and the attributes that the rule accounts for.
RULES: dict[str, tuple[Callable[..., Step], str]] = {
    "Gemm": (sums.product, "alpha beta transA transB"),
    "MatMul": (sums.product, ""),
    "Conv": (sums.convolution, f"{_WINDOW} group"),
    "BatchNormalization": (sums.batch_norm, "epsilon momentum training_mode"),
    "AveragePool": (sums.average_pool, f"{_WINDOW} ceil_mode count_include_pad"),
    **dict.fromkeys(("GlobalAveragePool", "ReduceMean", "ReduceSum"), (sums.total, _REDUCE)),
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), (sums.elementwise, "")),
    "Neg": (sums.negation, ""),
    "Pow": (sums.power, ""),
    **dict.fromkeys(("Relu", "Sigmoid", "Softplus"), (nonlinear.activation, "")),
    **dict.fromkeys(("LeakyRelu", "Elu"), (nonlinear.activation, "alpha")),
    **dict.fromkeys(("Erf", "Tanh"), (nonlinear.sigmoidal, "")),
    "Gelu": (nonlinear.gelu, "approximate"),
    **dict.fromkeys(("HardSigmoid", "HardSwish"), (nonlinear.hard_sigmoid, "alpha beta")),
    "Clip": (nonlinear.clip, "min max"),
    "Abs": (nonlinear.absolute, ""),
    "MaxPool": (nonlinear.maximum, f"{_WINDOW} ceil_mode storage_order"),
    **dict.fromkeys(("GlobalMaxPool", "ReduceMax"), (nonlinear.maximum, _REDUCE)),
    **dict.fromkeys(
        ("Identity", "Dropout", "Cast"), (movement.unchanged, "ratio seed to saturate")
    ),
    "Flatten": (movement.reshape, "axis"),
    "Reshape": (movement.reshape, "allowzero"),
    **dict.fromkeys(("Squeeze", "Unsqueeze"), (movement.reshape, "axes")),
    "Transpose": (movement.transpose, "perm"),
    "Pad": (movement.pad, "mode pads value"),
    "Concat": (movement.concat, "axis"),
}
_ACTIVATIONS = (
    *(nonlinear.activation, nonlinear.sigmoidal, nonlinear.gelu),
    *(nonlinear.hard_sigmoid, nonlinear.clip),
)
_LARGEST = 2**26  # Values in one row of one tensor. Their bounds take about 4 GB.


@dataclass(frozen=True, eq=False)
class GraphModel:
    """A classifier as steps, each with the names of its inputs and its output, the logits last.

    widest: the most values that a row has in any tensor.
    squashed: the class is read from a Softmax or a Sigmoid, which can round two logits to a tie.
    saturating: each logit goes through a Sigmoid of its own.
    tolerance: the proof covers every input within this of a row, entry by entry.
    """

    input: str
    shape: tuple[int, ...]
    dtype: np.dtype
    steps: tuple[tuple[Step, tuple[str, ...], str], ...]
    operators: frozenset[str]
    hidden: tuple[int, ...]
    widest: int
    n_classes: int
    weights_sha256: str
    labels: tuple[Label, ...] | None = None
    squashed: bool = False
    saturating: bool = False
    tolerance: float = 0.0

    @property
    def columns(self) -> int:
        """The number of values in a row of the input."""
        return math.prod(self.shape)

    @property
    def encoding(self) -> Encoding:
        """Every column is a number."""
        return Encoding.plain(self.columns)

    def enclose(self, X: np.ndarray, arithmetic: Arithmetic) -> Range:
        """The logits of the rows ``X``, of shape (N, classes). One logit z counts as (0, z)."""
        values: dict[str, Enclosure] = {
            self.input: around(X.reshape(len(X), *self.shape), self.tolerance)
        }
        last_use = {name: output for _, names, output in self.steps for name in names}
        for step, names, output in self.steps:
            values[output] = step(arithmetic, *(values[name] for name in names))
            for name in {name for name in names if last_use[name] == output}:
                del values[name]
        ends = as_range(values[output], arithmetic)
        low, high = (end.reshape(len(X), -1) for end in (ends.low, ends.high))
        if low.shape[1] == 1:
            low, high = (np.pad(end, ((0, 0), (1, 0))) for end in (low, high))
        return Range(low, high)


def read_graph(proto: ModelProto) -> GraphModel:
    """What ``proto`` computes. Its weights must be inside it."""
    graph, logits = parse_graph(proto.SerializeToString()), find_logits(proto)
    opset = max(entry.version for entry in proto.opset_import if entry.domain in ("", "ai.onnx"))
    known: dict[str, Any] = {**graph.constants, graph.input: Rows(graph.shape), "": None}
    steps, operators, hidden = [], set(), []
    for node in _leading_to(graph, logits):
        output, names = node.output[0], tuple(n for n in node.input if _varies(known.get(n)))
        try:
            step, known[output] = _follow(node, [known[name] for name in node.input], graph, opset)
        except Unsupported as error:
            raise refusal(node, str(error)) from None
        except (ValueError, TypeError, IndexError, KeyError, RuntimeError) as error:
            raise refusal(node, "its inputs do not fit it") from error
        if step is not None:
            steps.append((step, names, output))
            operators.add(node.op_type)
            if RULES[node.op_type][0] in _ACTIVATIONS:
                hidden.append(math.prod(known[output].shape))
    if graph.dtype == np.float64:
        _check_factors(graph, known)
    if not _varies(known.get(logits)):
        raise InputError("The graph's output is no score that depends on its input.")
    ending = read_ending(proto, logits, known[logits].shape, graph.dtype)
    if ending.fault is not None:
        raise InputError(f"The graph gives no class for a row: {ending.fault}.")
    digest = hashlib.sha256(f"{graph.shape} {opset}".encode())
    for part in (*proto.graph.node, *proto.graph.initializer):
        digest.update(part.SerializeToString(deterministic=True))
    return GraphModel(
        graph.input,
        graph.shape,
        graph.dtype,
        tuple(steps),
        frozenset(operators),
        tuple(hidden),
        max(math.prod(value.shape) for value in known.values() if _varies(value)),
        ending.model.n_classes,
        digest.hexdigest(),
        ending.labels,
        any(model.squashed for model in ending.models),
        any(model.layers[0].activation is not None for model in ending.models),
    )


def _check_factors(graph: Graph, known: dict[str, Any]) -> None:
    """onnxruntime multiplies lone factors together in float32, whose range they must not leave."""
    given = (known.get(x) for n in graph.nodes if n.op_type in ("Mul", "Div") for x in n.input)
    factors = [abs(x.item()) for x in given if isinstance(x, np.ndarray) and x.size == 1]
    if not sum(abs(math.log2(x)) for x in factors if isinstance(x, float) and x) < 120:
        raise InputError(
            "Cannot verify a float64 graph whose factors together pass float32's range."
        )


def _varies(value: Any) -> bool:
    return isinstance(value, Rows)


def _leading_to(graph: Graph, name: str) -> list[NodeProto]:
    needed, nodes = {name}, []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.output):
            needed.update(filter(None, node.input))
            nodes.append(node)
    return nodes[::-1]


def _follow(
    node: NodeProto, inputs: list[Any], graph: Graph, opset: int
) -> tuple[Step | None, Any]:
    """The node's step, unless it is constant, and its value."""
    site = Site(node.op_type, attributes_of(node), graph)
    require(not node.domain, "the proof does not cover this operator")
    readers = {other.op_type for other in graph.nodes if set(other.input) & set(node.output[1:])}
    unused = node.op_type in ("Dropout", "MaxPool") and not readers
    require(len(node.output) == 1 or unused, "it has several outputs")
    if (constant := movement.folded(node, site, inputs, opset)) is not None:
        return None, constant
    require(node.op_type in RULES, "the proof does not cover this operator")
    rule, attributes = RULES[node.op_type]
    for name in sorted(set(site.attributes) - set(attributes.split())):
        raise Unsupported(f"the proof does not cover its attribute {name}")
    if node.op_type == "Pad":
        # onnxruntime merges a Pad into a pool, whose own padding does not count as zeros.
        readers = {other.op_type for other in graph.nodes if node.output[0] in other.input}
        require(readers == {"Conv"}, "it does not stand before a Conv")
    shapes = [value.shape for value in inputs if _varies(value)]
    require(max(map(math.prod, shapes)) <= _LARGEST, "its input is too large")
    with np.errstate(all="ignore"):
        step = rule(site, *inputs)
        trial = step(Arithmetic(graph.dtype), *(around(np.zeros((1, *shape))) for shape in shapes))
    require(trial.shape[0] == 1 and min(trial.shape) > 0, "it works across the rows")
    return step, Rows(trial.shape[1:])
