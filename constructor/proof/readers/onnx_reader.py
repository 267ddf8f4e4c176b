"""The bytes of an ONNX file to the model that they compute. Builds and `verify` both use this."""

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from constructor.errors import InputError
from constructor.model.domain import Domain
from constructor.model.encoding import Encoding
from constructor.model.layers import Model, two_logits
from constructor.model.scaling import Scaling
from constructor.model.schema import Label
from constructor.proof.bounds.scaling import is_foreign
from constructor.proof.hashes import hash_weights
from constructor.proof.integer.graph import is_integer_graph, read_integer_graph
from constructor.proof.premises import check_model
from constructor.proof.readers.metadata import Metadata
from constructor.proof.readers.onnx_domain import guarded_graph, guess_domain
from constructor.proof.readers.onnx_encoding import FEATURES, INPUT, VALID, guess_encoding
from constructor.proof.readers.onnx_file import Graph, parse_graph
from constructor.proof.readers.onnx_heads import is_probability
from constructor.proof.readers.onnx_operators import apply_node
from constructor.proof.readers.onnx_values import Choice, Flow, Value

_MOST_COLUMNS = 2**21


@dataclass(frozen=True, eq=False)
class Classifier:
    """What a file computes.

    model: the network behind the output that names the class.
    others: the networks behind other outputs, where they differ. A proof must cover them too.
    labels: the labels that the graph itself holds, if any.
    fault: why the graph gives no class for a row, although it is understood.
    """

    model: Model
    metadata: Metadata | None = None
    labels: tuple[Label, ...] | None = None
    others: tuple[Model, ...] = ()
    fault: str | None = None

    @property
    def models(self) -> tuple[Model, ...]:
        """The networks behind all outputs."""
        return (self.model, *self.others)


def read_onnx(content: bytes, folder: Path | None = None) -> Classifier:
    """Follow the graph node by node. One that is not fully understood is refused."""
    graph = parse_graph(content, folder)
    metadata = graph.metadata
    if is_integer_graph(graph):
        integer = read_integer_graph(graph)
        if metadata is not None:
            _check_names(metadata, integer)
        return Classifier(integer, metadata)
    encoding, domain, accounted_for = _read_encoding(graph)
    values: dict[str, Value] = {**graph.constants, graph.input: Flow(graph.shape)}
    if not encoding.is_plain:
        values[FEATURES] = Flow(encoding.source.shape, encoded=True)
    for node in graph.nodes:
        if accounted_for.isdisjoint(node.output):
            names = [name for name in node.input if name]
            if not all(name in values for name in names):
                raise InputError(f"The graph's {node.op_type} node reads a step of the encoding.")
            found = apply_node(node, [values[name] for name in names], graph)
            values.update(zip(node.output, found, strict=True))

    outputs = [values.get(n) for n in graph.outputs if n != VALID or n not in accounted_for]
    choices = [value for value in outputs if isinstance(value, Choice)]
    flows = [choice.scores for choice in choices] + [v for v in outputs if isinstance(v, Flow)]
    if not flows or len(flows) < len(outputs):
        raise InputError("The graph has an output that is neither logits nor a class.")
    distinct = {(id(flow.layers), flow.head): flow for flow in flows}
    model, *others = (replace(_as_model(x, encoding), domain=domain) for x in distinct.values())
    labels = _labels(choices, model)
    if metadata is not None:
        _check_names(metadata, model)
    if metadata is not None or domain is not None:
        _check_outputs(graph, values, accounted_for)
    across = any(choice.across_rows for choice in choices)
    fault = "its ArgMax runs across the rows, not across the classes" if across else None
    return Classifier(model, metadata, labels, tuple(others), fault)


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """The contents of a model file."""
    try:
        if Path(path).is_char_device() or Path(path).stat().st_size >= 2**31:
            raise InputError(f"{os.fspath(path)} is not an ONNX file of less than 2 GiB.")
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {os.fspath(path)}: {error.strerror or error}.") from error


def read_file(path: str | os.PathLike[str]) -> Classifier:
    """Read any dense classifier, whoever made it."""
    return read_onnx(read_bytes(path), Path(path).parent)


def read_own(content: bytes) -> tuple[Model, Metadata]:
    """Read a file that `build` saved. Its certificate is void if weights or names have changed."""
    classifier = read_onnx(content)
    if classifier.metadata is None:
        raise InputError(
            "The model has no constructor metadata, so its columns and labels are unknown. "
            "`verify` takes networks that were made elsewhere."
        )
    if classifier.fault or classifier.others or classifier.model.squashed:
        raise InputError("The model was changed: class_index is not the ArgMax of its logits.")
    metadata, stored = classifier.metadata, classifier.metadata.certificate
    scaling = classifier.model.scaling
    unchanged = stored.weights_sha256 == hash_weights(classifier.model) and not is_foreign(scaling)
    if not unchanged or metadata.columns_changed or stored.classes != metadata.schema.classes:
        void = stored.with_outcomes(lambda outcome: replace(outcome, proved=False))
        metadata = replace(metadata, certificate=replace(void, margin=None, guarantee=None))
    return classifier.model, metadata


def _read_encoding(graph: Graph) -> tuple[Encoding, Domain | None, set[str]]:
    """The graph's encoding and domain, and the outputs of the nodes that carry them out."""
    columns = math.prod(graph.shape)
    if columns > _MOST_COLUMNS:
        raise InputError(f"The graph's input has more than {_MOST_COLUMNS:,} columns.")
    ours = graph.input == INPUT and len(graph.shape) == 1 and "highest" in graph.constants
    if not ours:
        return Encoding.plain(columns), None, set()
    changed = InputError("The graph's encoding or its output `valid` was changed.")
    encoding = guess_encoding(graph.constants, columns)
    if encoding is None:
        raise changed
    domain = guess_domain(graph.constants, columns)
    nodes, guard, constants = guarded_graph(encoding, domain, graph.dtype)
    nodes += guard
    makers = {tuple(node.output): node for node in graph.nodes}
    for node in nodes:
        found = makers.get(tuple(node.output))
        fields = ("op_type", "domain", "input", "attribute")
        if found is None or any(getattr(found, key) != getattr(node, key) for key in fields):
            raise changed
    for name, array in constants.items():
        held = graph.constants.get(name)
        if held is None or held.dtype != array.dtype or not np.array_equal(held, array):
            raise changed
    return encoding, domain, {node.output[0] for node in nodes}


def _as_model(flow: Flow, encoding: Encoding) -> Model:
    if not flow.layers or flow.head == "complement":
        raise InputError("The graph has an output that is neither logits nor a class.")
    if not flow.encoded and not encoding.is_plain:
        raise InputError("The graph's layers do not read the features of its encoding.")
    *hidden, last = flow.layers
    if flow.shape in ((), (1,)):
        if last.activation is not None and not is_probability(flow):
            raise InputError(f"The graph ends in one {last.activation.name}, which names no class.")
        last = two_logits(last)
    scaling = Scaling.of(flow.steps, flow.fusable) if flow.steps else None
    squashed = flow.head is not None or is_probability(flow)
    model = Model(encoding, scaling, (*hidden, last), squashed)
    check_model(model)
    return model


def _labels(choices: list[Choice], model: Model) -> tuple[Label, ...] | None:
    found = {choice.labels for choice in choices if choice.labels is not None}
    if not found:
        return None
    labels = found.pop()
    if found or not len(set(labels)) == len(labels) == model.n_classes:
        raise InputError("The graph's lists of labels disagree, or do not name each class once.")
    return labels


def _check_names(metadata: Metadata, model: Model) -> None:
    if len(metadata.schema.columns) != model.columns:
        raise InputError("The model's metadata does not name each column of its graph.")
    # Were a number coded as a category, a radius would leave it out without saying so.
    if [len(column.categories) for column in metadata.schema.columns] != list(model.encoding.codes):
        raise InputError("The model's metadata does not name each category of its graph.")
    if len(metadata.schema.classes) != model.n_classes:
        raise InputError("The model's metadata does not name each class of its graph.")


def _check_outputs(graph: Graph, values: dict[str, Value], accounted_for: set[str]) -> None:
    """A file with our metadata or a domain must have our three outputs, each of its own kind."""
    index = values.get("class_index")
    if not (
        sorted(graph.outputs) == ["class_index", "logits", VALID]
        and isinstance(index, Choice)
        and index.labels is None
        and isinstance(values["logits"], Flow)
        and VALID in accounted_for
    ):
        raise InputError("The model was changed: its outputs are not logits, class_index, valid.")
