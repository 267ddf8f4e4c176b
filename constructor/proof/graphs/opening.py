"""`verify`, for the files and modules that are no chain of dense layers."""

import math
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from onnx import ModelProto

from constructor.data.dataset import Dataset
from constructor.errors import InputError
from constructor.model.encoding import Encoding
from constructor.proof.certificate import Certificate
from constructor.proof.graphs.ends import part_after
from constructor.proof.graphs.files import is_own, load_graph, patch_records, stated_rules
from constructor.proof.graphs.head import HeadClaim
from constructor.proof.graphs.reader import GraphModel, read_graph
from constructor.proof.graphs.runtime import Runner, graph_input, row_shape, with_row_shape
from constructor.proof.rules.coverage import Coverage
from constructor.proof.specification import Specification, certify

Run = Callable[[np.ndarray], np.ndarray]

# Operators and modules with such words in their names show that no dense chain was meant.
_NOT_DENSE = ("conv", "pool", "batchnorm", "gelu", "erf", "reducemax", "patched")


@dataclass(frozen=True, eq=False)
class HeadOnly:
    """A network of which only the head was patched: that ``head``, and the way to its features."""

    head: Any
    features: Run
    row_shape: tuple[int, ...]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.head, name)

    @property
    def encoding(self) -> Encoding:
        """Every column of the whole network's input is a number."""
        return Encoding.plain(math.prod(self.row_shape))


GRAPHS = (GraphModel, HeadOnly)


def open_graph(network: Any, X: Any, refusal: InputError) -> tuple[Any, Run | None]:
    """One of `GRAPHS` for ``network``, and how to run it if it is code.

    ``refusal`` says why it is no dense chain, and is raised where that helps more.
    """
    torch, words = sys.modules.get("torch"), []
    try:
        if torch is not None and isinstance(network, torch.nn.Module):
            from constructor.proof.graphs import modules

            words = [type(part).__name__ for part in network.modules()]
            words += re.findall(r"with this (\w+) step", str(refusal))  # It may be a function.
            shape = modules.input_shape(network, modules.shape_of_rows(X))
            if isinstance(claim := getattr(network, "certificate", None), HeadClaim):
                head = modules.read_head(network, shape, claim.tolerance)
                tapped = partial(modules.tap_values, network, shape=shape, names=[network.tap])
                run = partial(modules.head_classes, network, shape=shape)
                return HeadOnly(head, lambda rows: tapped(rows)[0], shape), run
            model = modules.read_module(network, shape, modules.number_type(network))
            return model, lambda rows: modules.module_classes(network, model, rows, shape)
        if isinstance(network, str | os.PathLike):
            proto = load_graph(network)
        elif hasattr(network, "to_onnx"):
            proto = ModelProto.FromString(network.to_onnx())
        else:
            raise refusal
        if is_own(proto):
            raise refusal
        words = [node.op_type for node in proto.graph.node]
        return _as_patched(proto), None
    except InputError:
        if any(word in name.lower() for name in words for word in _NOT_DENSE):
            raise
    raise refusal


def stated_by_patch(network: Any, columns: int) -> Certificate | None:
    """For a file or a module that was patched to obey rules, what says on which domain it does."""
    if isinstance(network, str | os.PathLike):
        rules = stated_rules(load_graph(network), columns)
    else:
        rules = getattr(getattr(network, "certificate", None), "rules", None)
    blank: dict[str, Any] = {"rows": 0, "findings": (), "margin": None, "assumptions": ()}
    blank |= dict.fromkeys(("dtype", "weights_sha256", "data_sha256"), "")
    return Certificate(**blank, rules=rules) if isinstance(rules, Coverage) else None


def verify_graph(
    model: Any, run: Run | None, dataset: Dataset, radii: bool, jobs: int | None
) -> Any:
    """The certificate of one of `GRAPHS`, or the `HeadClaim`. Neither has ``radii``."""
    if radii:
        raise InputError(
            "Only a chain of dense layers has certified radii. Leave out their options."
        )
    rows, proved = dataset, model
    if isinstance(model, HeadOnly):
        features = model.features(dataset.X).reshape(len(dataset.X), -1)
        rows, proved = replace(dataset, X=features), model.head
    certificate = certify([proved], Specification(rows), jobs)
    wrong = np.flatnonzero(run(dataset.X) != dataset.y) if run else np.empty(0, np.intp)
    if len(unexplained := wrong[~np.isin(dataset.rows[wrong], certificate.failed_rows)]):
        raise InputError(
            f"Cannot verify this module: on {dataset.where(unexplained)} it does not compute "
            "what its trace says. Look for randomness, state or reduced precision in it."
        )
    return HeadClaim(certificate, proved.tolerance) if proved.tolerance else certificate


def _as_patched(proto: ModelProto) -> GraphModel | HeadOnly:
    """A patch's record says only which shape the rows have, and what to ask of which head."""
    if not (records := patch_records(proto)):
        return read_graph(proto)
    record, name, tolerance = records[-1], None, 1.0
    try:
        shape = [int(size) for size in record["input_shape"]]
        if record["scope"] == "head":
            name = str(record["features"])
            tolerance = float(record["certificate"]["head_only"]["feature_tolerance"])
    except (KeyError, TypeError, ValueError, OverflowError):
        tolerance = math.nan
    if not 0 < tolerance < math.inf or min(shape, default=0) < 1:
        raise InputError("The model's record of its patches is damaged.")
    if name is None:
        return read_graph(with_row_shape(proto, shape))
    runner = Runner(proto, [name], row_shape(graph_input(proto), shape), None)
    (features,) = runner(np.zeros((5, math.prod(shape))))
    head = read_graph(part_after(proto, name, features.shape[1:], features.dtype))
    return HeadOnly(replace(head, tolerance=tolerance), lambda X: runner(X)[0], runner.shape)
