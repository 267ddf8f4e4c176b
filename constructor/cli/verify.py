"""``constructor verify``: prove a saved network again, from the two files alone."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from constructor.cli.build_options import Jobs
from constructor.cli.data_options import FOR_A_MODEL, Data, ReadingOptions, reads_data
from constructor.cli.output import Json, Quiet, counted, note, print_json, progress, say
from constructor.cli.summary import describe_suspects
from constructor.errors import InputError
from constructor.support.wording import rounded_down

if TYPE_CHECKING:
    from constructor.data.dataset import Dataset
    from constructor.proof.certificate import Certificate, Guarantee, Radii

ModelPath = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL",
        show_default=False,
        help="An ONNX file: one that build saved, or a classifier made elsewhere.",
    ),
]
ClassNames = Annotated[
    str | None,
    typer.Option(metavar="A,B", help="The labels in logit order, for a model that has none."),
]
Units = Annotated[
    Literal["file", "scaled"] | None,
    typer.Option(help="The units of a radius. Default: the model's margin's, else the file's."),
]

_NORMS = {"2": "Euclidean", "inf": "maximum norm"}
_UNITS = {"file": "the file's units", "scaled": "scaled units"}


@reads_data(*FOR_A_MODEL)
def verify(
    model: ModelPath,
    data: Data,
    reading: ReadingOptions,
    radius: Annotated[
        float | None,
        typer.Option(metavar="R", help="Give the share of rows that keep their label within R."),
    ] = None,
    require_radius: Annotated[
        bool, typer.Option("--require-radius", help="Exit with 1 unless every row has the radius.")
    ] = False,
    norm: Annotated[
        Literal["2", "inf"], typer.Option(help="The norm of a radius: Euclidean or maximum.")
    ] = "2",
    units: Units = None,
    class_names: ClassNames = None,
    suspects: Annotated[
        Literal["keep", "drop"], typer.Option(help="drop: skip the suspects that the model lists.")
    ] = "keep",
    holdout: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Skip the rows that compare held out.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="That of compare, for --holdout.")] = 0,
    jobs: Jobs = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Prove a saved network again, from the two files alone.

    Exits with 0 if every row is right, in real arithmetic and in the model's own type for any
    order of summation, and with 1 if that is not proved.
    """
    from constructor.data.load import load_for_model
    from constructor.proof.skipping import rows_to_verify
    from constructor.proof.verification import open_any, verify_dataset

    if require_radius and radius is None:
        raise InputError("--require-radius needs --radius.")
    with progress(quiet):
        subject = open_any(model, split_names(class_names))
        network = subject.model
        dataset = load_for_model(
            data, subject.schema, network.encoding, network.dtype, labelled=True, **reading
        )
        dataset = rows_to_verify(dataset, subject.stated, suspects, holdout, seed)
        certificate = verify_dataset(subject, dataset, radius, norm, units, jobs)
    if subject.classifier.fault is not None:
        note(f"The graph gives no class for a row: {subject.classifier.fault}.")
    if as_json:
        print_json(certificate.to_json() | {"notes": dataset.notes})
    else:
        say("\n".join(_summary(certificate, dataset, hasattr(network, "layers"))))
    too_small = require_radius and certificate.radii and certificate.radii.short_rows
    if not certificate.proved or too_small:
        raise typer.Exit(1)


def split_names(text: str | None) -> list[str] | None:
    """The labels in a comma-separated list, in which one with a comma stands in double quotes."""
    import csv

    return None if text is None else next(csv.reader([text], skipinitialspace=True), [])


def _summary(certificate: "Certificate", dataset: "Dataset", has_radii: bool) -> list[str]:
    from constructor.proof.certificate import Certificate

    c = certificate
    if not isinstance(c, Certificate):
        return [*dataset.notes, "", *c.describe()]
    sizes = " + ".join(f"{size:,}" for size in c.hidden) or "no"
    lines = [
        *dataset.notes,
        *describe_suspects(dataset),
        f"The network has {sizes} hidden nodes and {len(c.classes)} classes.",
        "",
    ]
    if c.exact and c.floating:
        lines.append(f"Proved: the network gives each of the {counted(c.rows, 'row')} its label.")
    else:
        failed = f"{len(c.failed_rows):,} of {counted(c.rows, 'row')}"
        lines.append(f"NOT PROVED on {failed}: {_where(dataset, c.failed_rows)}.")
    lines.append(f"  In real arithmetic: {_verdict(c.exact)}")
    lines.append(f"  In {c.dtype}, for any order of summation: {_verdict(c.floating)}")
    if c.suspect_rows:
        lines.append(
            f"  Skipped as suspects, and not covered: {counted(len(c.suspect_rows), 'row')}"
        )
    if c.wrong_rows:
        lines.append(f"  Certainly wrong: {counted(len(c.wrong_rows), 'row')}")
    if undecided := len(c.failed_rows) - len(c.wrong_rows):
        lines.append(f"  Tied, or not safe from rounding or overflow: {counted(undecided, 'row')}")
    if c.floating and c.margin is not None:
        lines.append(f"  Least lead: the right logit leads by at least {rounded_down(c.margin)}")
    if c.guarantee is not None:
        lines.append(_guarantee(c.guarantee, dataset))
    lines += _radii(c.radii, c.rows, dataset) if has_radii else []
    lines += ["", "Assumptions:", *(f"  {sentence}" for sentence in c.assumptions)]
    return [*lines, f"Weights: sha256 {c.weights_sha256}", f"Data:    sha256 {c.data_sha256}"]


def _guarantee(stated: "Guarantee", dataset: "Dataset") -> str:
    margin = f"margin of {stated.radius:g} ({_UNITS[stated.units]}) that the model states"
    if stated.short_rows:
        return f"NOT PROVED: the {margin}, on {_where(dataset, stated.short_rows)}."
    excused = counted(len(stated.excused_rows), "row")
    return f"The {margin} holds" + f", with {excused} excused" * bool(stated.excused_rows) + "."


def _radii(radii: "Radii | None", rows: int, dataset: "Dataset") -> list[str]:
    if radii is None:
        return ["Radii take long at this size. Give --radius 0 to have them."]
    if math.isinf(radii.least):
        return ["No radius: these rows hold no number that could move."]
    kind = f"{_NORMS[radii.norm]}, in {_UNITS[radii.units]}"
    least, median = rounded_down(radii.least), rounded_down(radii.median)
    lines = [f"Certified radius ({kind}): least {least}, median {median}."]
    if any(column.categories or column.missing for column in dataset.schema.columns):
        lines.append("  Only numbers and dates that are present in a row move.")
    if radii.asked is not None:
        held = rows - len(radii.short_rows)
        # Rounded down, so that 100% means every row.
        share = f"{held * 10_000 // rows / 100:.2f}%"
        lines.append(
            f"  Certified at {radii.asked:g}: {held:,} of {counted(rows, 'row')} ({share})"
        )
    if radii.short_rows:
        lines.append(f"  Not certified: {_where(dataset, radii.short_rows)}")
    return lines


def _verdict(holds: bool) -> str:
    return "proved" if holds else "not proved"


def _where(dataset: "Dataset", rows: tuple[int, ...]) -> str:
    return dataset.where(dataset.rows.searchsorted(rows))
