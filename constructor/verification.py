"""Proving a network again, from nothing but its weights and the rows."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from constructor.data.dataset import Column, Dataset, Label, Schema
from constructor.data.load import arrays_for_model
from constructor.data.numbers import BOOLEANS
from constructor.data.table import made_up_names
from constructor.errors import InputError
from constructor.export.metadata import margin_units
from constructor.export.onnx_reader import Reading, read_file
from constructor.network.layers import Model
from constructor.proof.certificate import Certificate, Guarantee, Radii
from constructor.proof.prove import prove
from constructor.proof.radius import (
    certified_at,
    certified_radii,
    check_radius,
    check_units,
    norm_name,
)

# Rows times hidden nodes. Past this the radii take long, so they must be asked for.
_MOST_UNASKED_WORK = 10**8


@dataclass(frozen=True, eq=False)
class Subject:
    """A network to verify, with the names that tie it to a table.

    stated: what its maker claims. Nothing of it is believed; a margin in it is checked.
    guessed_labels: the network has no labels, so its classes are taken to be 0, 1, 2 and so on.
    run: runs the network itself, where it is code that a trace may have misread.
    """

    reading: Reading
    schema: Schema
    units: str = "file"
    stated: Certificate | None = None
    guessed_labels: bool = False
    run: Callable[[np.ndarray], np.ndarray] | None = None

    @property
    def model(self) -> Model:
        """The network that decides the class."""
        return self.reading.model


def verify(
    network: Any,
    X: Any,
    y: Any,
    *,
    class_names: Sequence[Label] | None = None,
    radius: float | None = None,
    norm: float | str = 2,
    units: str | None = None,
    jobs: int | None = None,
    **reading: Any,
) -> Certificate:
    """Prove that ``network`` gives each row of ``X`` its label ``y``, exactly and as it is run.

    network: a `Network`, the path of an ONNX file, or a ``torch.nn.Module``. It may have been
        made elsewhere, if it is a plain dense classifier.
    class_names: the labels in logit order, for a network that has none. Default: 0, 1, 2, ...
    radius: also find the share of rows that keep their label within this distance.
    norm, units: those of the radii; 2 or "inf", and "file" or "scaled".
    reading: the options for reading rows, such as ``conflicts``, as `build` takes them.

    A proof that fails is not an error: the certificate is then false, and has ``failed_rows``.

    >>> import constructor
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["even", "odd", "odd", "even"]
    >>> network = constructor.build(X, y)
    >>> constructor.verify(network, X, y).proved
    True
    >>> constructor.verify(network, X, ["even", "odd", "odd", "odd"]).failed_rows
    (3,)
    """
    subject = open_subject(network, class_names)
    if y is None:
        raise InputError("The labels are missing: y is None.")
    model = subject.model
    dataset = arrays_for_model(X, y, subject.schema, model.encoding, model.dtype, **reading)
    return verify_dataset(subject, dataset, radius, norm, units, jobs)


def open_subject(network: Any, class_names: Sequence[Label] | None = None) -> Subject:
    """What `verify` needs of a `Network`, a path or a torch module."""
    torch = sys.modules.get("torch")  # Whoever holds a module has imported torch.
    if isinstance(network, str | os.PathLike):
        reading = read_file(network)
        if (metadata := reading.metadata) is None:
            return _foreign(reading, class_names)
        schema = _by_its_tables(metadata.schema)
        subject = Subject(reading, schema, margin_units(metadata.options), metadata.certificate)
    elif torch is not None and isinstance(network, torch.nn.Module):
        from constructor.export.torch_reader import from_torch, run_module

        model = from_torch(network)
        subject = _foreign(Reading(model), class_names)
        return replace(subject, run=lambda X: run_module(network, model, X))
    elif isinstance(getattr(network, "model", None), Model):
        units = margin_units(network.options)
        subject = Subject(Reading(network.model), network.schema, units, network.certificate)
    else:
        raise InputError(
            f"Cannot verify a {type(network).__name__}. Give a Network, the path of an ONNX file "
            "or a torch.nn.Module."
        )
    if class_names is not None:
        raise InputError("The model names its own classes. Leave out --class-names.")
    return subject


def verify_dataset(
    subject: Subject,
    dataset: Dataset,
    radius: float | None = None,
    norm: float | str = 2,
    units: str | None = None,
    jobs: int | None = None,
) -> Certificate:
    """`verify`, for rows that have been read. Rows are numbered as in their source."""
    norm, units = norm_name(norm), check_units(units or subject.units)
    if radius is not None and check_radius(radius).ndim:
        raise InputError("The radius must be one number.")
    if subject.guessed_labels and (dataset.y < 0).any():
        raise InputError(
            f"The network has no labels, and those of {dataset.source} are not all among 0 to "
            f"{subject.model.n_classes - 1}. Name its classes in logit order with --class-names "
            "(class_names= in Python)."
        )
    certificate = _prove_outputs(subject, dataset, jobs)
    work = len(dataset.y) * sum(subject.model.hidden)
    if radius is not None or (work <= _MOST_UNASKED_WORK and not certificate.evaluated_only):
        radii = _summarise_radii(subject, dataset, radius, norm, units, jobs)
        certificate = replace(certificate, radii=radii)
    certificate = certificate.for_dataset(dataset)
    stated = subject.stated
    same_rows = stated is not None and stated.data_sha256 == certificate.data_sha256
    if same_rows and stated is not None and stated.guarantee is not None:
        guarantee = _check_guarantee(subject, dataset, stated.guarantee, jobs)
        certificate = replace(certificate, guarantee=guarantee)
    return certificate


def _by_its_tables(schema: Schema) -> Schema:
    """Other programs code a boolean by its table, so one that was changed must be followed."""
    columns = tuple(
        replace(c, kind="category") if c.kind == "boolean" and c.categories != BOOLEANS else c
        for c in schema.columns
    )
    return replace(schema, columns=columns)


def _foreign(reading: Reading, class_names: Sequence[Label] | None) -> Subject:
    model, labels = reading.model, reading.labels
    if class_names is not None:
        labels = tuple(np.asarray(name).item() for name in class_names)
        if not len(labels) == len(set(labels)) == model.n_classes:
            raise InputError(f"--class-names must give {model.n_classes} different labels.")
        if reading.labels not in (None, labels, tuple(range(model.n_classes))):
            raise InputError("The model names its own classes. Leave out --class-names.")
    columns = tuple(
        Column(name, missing=bool(optional))
        for name, optional in zip(
            made_up_names(model.columns), model.encoding.optional, strict=True
        )
    )
    schema = Schema(columns, labels or tuple(range(model.n_classes)))
    return Subject(reading, schema, guessed_labels=labels is None)


def _prove_outputs(subject: Subject, dataset: Dataset, jobs: int | None) -> Certificate:
    """A row holds only if every output of the network gives it its class."""
    certificate = prove(subject.model, dataset.X, dataset.y, jobs=jobs)
    if subject.reading.fault is not None:
        every_row = tuple(range(len(dataset.y)))
        return replace(certificate, exact=False, floating=False, failed_rows=every_row, margin=None)
    for model in subject.reading.others:
        other = prove(model, dataset.X, dataset.y, jobs=jobs)
        margins = [certificate.margin, other.margin]
        certificate = replace(
            certificate,
            exact=certificate.exact and other.exact,
            floating=certificate.floating and other.floating,
            failed_rows=tuple(sorted({*certificate.failed_rows, *other.failed_rows})),
            wrong_rows=tuple(sorted({*certificate.wrong_rows, *other.wrong_rows})),
            margin=None if None in margins else min(m for m in margins if m is not None),
            assumptions=tuple(dict.fromkeys(certificate.assumptions + other.assumptions)),
        )
    if subject.run is not None:
        wrong = np.flatnonzero(subject.run(dataset.X) != dataset.y)
        if unexplained := np.setdiff1d(wrong, certificate.failed_rows).tolist():
            raise InputError(
                f"Cannot verify this module: on {dataset.where(unexplained)} it does not compute "
                "what its trace says. Look for randomness, state or reduced precision in it."
            )
    return certificate


def _summarise_radii(
    subject: Subject,
    dataset: Dataset,
    asked: float | None,
    norm: str,
    units: str,
    jobs: int | None,
) -> Radii:
    models = (subject.model, *subject.reading.others)
    radii = np.min([certified_radii(m, dataset.X, dataset.y, norm, units, jobs) for m in models], 0)
    if subject.reading.fault is not None:
        radii[:] = 0
    short = None
    if asked is not None:
        # The search stops a little under the best radius, so ask the rows that it left short.
        near = np.flatnonzero((radii < asked) | (radii == 0))
        held = near[_hold(subject, dataset, near, asked, norm, units, jobs)]
        radii[held] = asked
        short = np.setdiff1d(near, held)
    least, median = np.quantile(radii, [0, 0.5], method="lower").tolist()
    if asked is None or short is None:
        return Radii(norm, units, least, median)
    share = 1 - len(short) / len(radii)
    return Radii(norm, units, least, median, float(asked), share, tuple(short.tolist()))


def _check_guarantee(
    subject: Subject, dataset: Dataset, stated: Guarantee, jobs: int | None
) -> Guarantee:
    stated = _check_excuses(subject.model, dataset, stated)
    excused = dict(zip(stated.excused_rows, stated.excused_radii, strict=True))
    wanted = np.array([excused.get(row, stated.radius) for row in dataset.rows.tolist()], float)
    rows = np.flatnonzero(wanted > 0)
    short = rows[~_hold(subject, dataset, rows, wanted[rows], "2", stated.units, jobs)]
    if len(short) and not subject.reading.others and subject.reading.fault is None:
        # A bound that holds at one radius may still fail at a smaller one.
        X, y = dataset.X[short], dataset.y[short]
        short = short[certified_radii(subject.model, X, y, 2, stated.units, jobs) < wanted[short]]
    return replace(stated, short_rows=tuple(dataset.rows[short].tolist()))


def _check_excuses(model: Model, dataset: Dataset, stated: Guarantee) -> Guarantee:
    """``stated``, with only those rows excused that do lie too close to another class."""
    from constructor.decomposition.margin import row_radii

    if not stated.excused_rows:
        return stated
    points, scaling = model.encoding.apply(dataset.X), model.scaling
    # The very points that the build measured, so that a distance at the limit falls the same way.
    if scaling is not None and (stated.units == "scaled" or (scaling.factor == 1).all()):
        with np.errstate(all="ignore"):
            points = scaling.apply(points)
    close: tuple[int, ...] = ()
    if np.isfinite(points).all():
        close = tuple(dataset.rows[row_radii(points, dataset.y, stated.radius)[1]].tolist())
    if len(close) == len(stated.excused_rows):
        # The same rows have other numbers in a file without those that the build left out.
        return replace(stated, excused_rows=close)
    radii = dict(zip(stated.excused_rows, stated.excused_radii, strict=True))
    rows = tuple(row for row in close if row in radii)
    return replace(stated, excused_rows=rows, excused_radii=tuple(radii[row] for row in rows))


def _hold(
    subject: Subject,
    dataset: Dataset,
    rows: np.ndarray,
    radii: np.ndarray | float,
    norm: str,
    units: str,
    jobs: int | None,
) -> np.ndarray:
    X, y = dataset.X[rows], dataset.y[rows]
    holds = np.full(len(rows), subject.reading.fault is None)
    for model in (subject.model, *subject.reading.others):
        holds &= certified_at(model, X, y, radii, norm, units, jobs)
    return holds
