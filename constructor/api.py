"""The steps in order, and the `Network` that comes out of them."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from constructor.data.dataset import Dataset, Label, Schema
from constructor.data.labels import label_array
from constructor.data.load import arrays_for_model, from_arrays
from constructor.decomposition.cells import Cells
from constructor.errors import InputError, NotProvedError
from constructor.export.metadata import Metadata, describe_features, margin_units
from constructor.export.onnx_reader import read_bytes, read_own
from constructor.export.onnx_writer import attach_metadata, why_not_savable
from constructor.files import write_atomically
from constructor.network.activations import Activation, resolve_activation
from constructor.network.layers import Model
from constructor.options import Options
from constructor.problem import Problem, pose
from constructor.proof import evaluate
from constructor.proof.certificate import Certificate

if TYPE_CHECKING:
    import torch

    from constructor.mending import Proved
    from constructor.methods import Plan


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A network with two hidden layers, and the certificate of its proof.

    certificate: what was proved when it was built. `constructor.verify` proves it anew.
    options: the options of the build, as the model file holds them.
    faces_of_parts: for each cell, a node of layer 2, the nodes of layer 1 that bound it.
    notes: in sentences, what the build chose or mended, and what `build` read. Empty once loaded.

    ``model``, ``schema`` and ``cells`` are the package's inner forms, and may change.
    """

    model: Model
    schema: Schema
    certificate: Certificate
    options: dict[str, Any]
    faces_of_parts: tuple[tuple[int, ...], ...]
    cells: Cells | None = None
    notes: tuple[str, ...] = ()
    _content: bytes | None = field(default=None)

    def __repr__(self) -> str:
        activation = self.options.get("activation")
        return f"<Network with hidden layers {self.hidden}, {activation}; {self.certificate}>"

    @property
    def classes(self) -> tuple[Label, ...]:
        """The labels, in the order of the logits."""
        return self.schema.classes

    @property
    def hidden(self) -> tuple[int, ...]:
        """The sizes of the two hidden layers."""
        return self.model.hidden

    def logits(self, X: Any) -> np.ndarray:
        """The logits of the rows, of shape (N, classes). They are votes, not probabilities."""
        return evaluate.logits(self.model, self._rows(X).X)

    def predict(self, X: Any) -> np.ndarray:
        """The label of each row. The columns of a DataFrame are matched by name."""
        return label_array(self.classes)[class_indices(self.model, self._rows(X))]

    def radius(
        self, X: Any, y: Any = None, *, norm: float | str = 2, units: str | None = None
    ) -> np.ndarray:
        """For each row, a distance within which its label is proved not to change.

        The label is the predicted one, or that in ``y``; a row that does not get it has radius 0.
        ``norm`` is 2 or "inf". ``units`` is "file" or "scaled": by default those of the margin,
        if the network was built with one, and else the file's.
        """
        from constructor.proof.radius import certified_radii

        rows = self._rows(X, y)
        units = units or margin_units(self.options)
        return certified_radii(self.model, rows.X, None if y is None else rows.y, norm, units)

    def to_torch(self) -> "torch.nn.Sequential":
        """A module from rows to logits, with the arithmetic of the saved graph."""
        from constructor.export.torch_module import to_torch

        return to_torch(self.model)

    def to_onnx(self) -> bytes:
        """The model file's bytes. Their graph is the one that the proof read."""
        if self._content is None:
            raise InputError(why_not_savable(self.model) or "Only a built network can be saved.")
        if not self.certificate.proved:
            raise NotProvedError(
                "The network was never proved, or was changed after its proof, so it is not saved."
            )
        return self._content

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the ONNX file, whole or not at all."""
        write_atomically(path, self.to_onnx())

    def _rows(self, X: Any, y: Any = None) -> Dataset:
        model = self.model
        return arrays_for_model(X, y, self.schema, model.encoding, model.dtype, conflicts="keep")


def build(
    X: Any,
    y: Any,
    *,
    method: str = "compact",
    activation: str | Callable[[Any], Any] = "relu",
    slope: float | None = None,
    solver: str = "auto",
    parts: Any = None,
    margin: float | None = None,
    scale: str = "auto",
    dtype: Any = "float32",
    classes: Sequence[Any] | None = None,
    conflicts: str = "error",
    default_class: Any = None,
    max_nodes: int | None = None,
    jobs: int | None = None,
    seed: int = 0,
    **reading: Any,
) -> Network:
    """Construct a network that gives each row of ``X`` its label in ``y``, and prove that it does.

    X: (N, columns), as an array, a list, a DataFrame, a sparse matrix or a tensor.
    y: (N,) labels.
    method: "compact" for the fewest nodes, "accurate" for unseen rows, or "paper".
    activation: "relu", "sigmoid", "tanh", "leaky_relu", "elu", "softplus", or a function that is
        increasing with a left asymptote, or semi-positive. A function is evaluated, not proved.
    slope: of leaky_relu. Without it, a slope is chosen that needs no extra nodes.
    solver: "auto", or the cvxpy problems "svm" and "lp".
    parts: (N,) names of your own parts. The hulls of different classes' parts must not meet.
    margin: every row keeps its label within this Euclidean distance, unless it is excused.
    scale: "auto", "none" or "standard".
    dtype: "float32" or "float64".
    classes: keep only the rows with these labels.
    conflicts: "error", "drop" or "majority", for equal rows with different labels.
    default_class: the label of rows that lie in no other class's cell.
    max_nodes: refuse a network with more nodes in its two hidden layers.
    jobs: the number of cores; all by default. It does not change the result.
    seed: the same seed gives the same network.
    reading: further options for a table's columns, such as ``drop`` and ``categorical``.

    Raises `InputError` for bad data or options, and `NotProvedError` if no network is proved.

    >>> network = build([[0], [1], [2], [3], [4], [5]], ["a", "a", "b", "b", "a", "a"])
    >>> network.certificate.proved, network.predict([[2.2], [4.9]]).tolist()
    (True, ['b', 'a'])
    """
    options = Options(
        method, activation, slope, solver, margin, scale, default_class, max_nodes, jobs, seed
    )
    dataset = from_arrays(
        X, y, classes=classes, parts=parts, conflicts=conflicts, dtype=dtype, **reading
    )
    network = construct(dataset, options)
    # Nothing is printed here, so this is how a caller learns of an ID column or of rows left out.
    return replace(network, notes=(*network.notes, *dataset.notes))


def construct(dataset: Dataset, options: Options) -> Network:
    """`build`, for rows that are read and checked already."""
    from constructor.methods import plans

    activation = resolve_activation(options.activation, options.slope)
    if options.margin and activation.nonlinearity.function is not None:
        raise InputError(
            f"A margin cannot be proved with {activation.name}, which has no error bound."
        )
    problem = pose(dataset, options)
    return realise(problem, activation, plans(problem, activation))


def realise(problem: Problem, activation: Activation, plans: Iterable["Plan"]) -> Network:
    """The network of the first of ``plans`` that can be proved."""
    from constructor.mending import first_proved

    proved = first_proved(problem, activation, plans)
    model, certificate, cells = proved.model, proved.certificate, proved.plan.cells
    schema, options = problem.dataset.schema, _recorded_options(problem, model)
    faces = tuple(tuple(bound.tolist()) for bound in cells.bounds)
    content = None
    if proved.graph is not None:
        features = describe_features(model.encoding)
        content = attach_metadata(
            proved.graph, Metadata(schema, certificate, options, faces, features)
        )
    notes = _notes(problem, proved)
    return Network(model, schema, certificate, options, faces, cells, notes, content)


def load(path: str | os.PathLike[str]) -> Network:
    """Open a file that `Network.save` or ``constructor build`` wrote. Nothing is unpickled."""
    content = read_bytes(path)
    model, about = read_own(content)
    options = dict(about.options)
    return Network(
        model, about.schema, about.certificate, options, about.faces_of_parts, _content=content
    )


def class_indices(model: Model, rows: Dataset, jobs: int | None = None) -> np.ndarray:
    """The class of each row. ArgMax would silently give the first class to one that overflows."""
    values = evaluate.logits(model, rows.X, jobs)
    lost = np.flatnonzero(~np.isfinite(values).all(axis=1))
    if len(lost):
        raise InputError(
            f"The values in {rows.where(lost)} are so large that the network overflows "
            f"{model.dtype}."
        )
    return values.argmax(axis=1)


def _recorded_options(problem: Problem, model: Model) -> dict[str, Any]:
    """All that decides the network. The number of jobs does not, and stays out of the file."""
    options, dataset, default = problem.options, problem.dataset, problem.default
    f = model.layers[0].activation
    assert f is not None
    return {
        "method": options.method,
        "activation": f.name,
        "slope": f.alpha if f.name == "leaky_relu" else None,
        "solver": options.solver,
        "own_parts": dataset.parts is not None,
        "margin": float(options.margin) if options.margin else None,
        "scale": options.scale,
        "dtype": model.dtype.name,
        "conflicts": dataset.conflicts,
        "default_class": None if default is None else dataset.schema.classes[default],
        "max_nodes": options.node_limit,
        "seed": int(options.seed),
    }


def _notes(problem: Problem, proved: "Proved") -> tuple[str, ...]:
    notes = [proved.plan.note] if proved.plan.note else []
    f, given = proved.model.layers[0].activation, problem.options.slope
    if f is None or f.name != "leaky_relu" or f.alpha is None:
        return tuple(notes)
    extra = sum(proved.model.hidden) - sum(proved.plan.hidden)
    if given is None:
        power = round(np.log2(f.alpha))
        notes.append(f"The slope 2^{power} was chosen: at that, the leak needs no extra nodes.")
    elif extra:
        notes.append(
            f"The slope {given:g} is kept, with {extra:,} extra nodes that cancel its leak."
        )
    else:
        notes.append(f"The slope {given:g} is kept, and needs no extra nodes.")
    return tuple(notes)
