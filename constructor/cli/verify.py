"""``constructor verify``: prove a saved network again, from the two files alone."""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from constructor.cli.build_options import Jobs
from constructor.cli.data_options import FOR_A_MODEL, ReadingOptions, reads_data
from constructor.cli.output import Json, Quiet, counted, note, print_json, progress, say
from constructor.cli.rule_options import OptionalData, RuleArguments, reads_rules
from constructor.cli.summary import describe_suspects
from constructor.errors import InputError
from constructor.support.wording import rounded_down

if TYPE_CHECKING:
    from constructor.data.dataset import Dataset
    from constructor.proof.certificate import Certificate, Guarantee, Radii
    from constructor.proof.rules.extent import Obedience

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
@reads_rules("default_class", "gaps", "time_limit")
def verify(
    model: ModelPath,
    reading: ReadingOptions,
    rules: RuleArguments | None,
    data: OptionalData = None,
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

    Exits with 0 if every row is right and the rules are obeyed, in real arithmetic and in the
    model's own type for any order of summation, and with 1 if that is not proved.
    """
    from constructor.cli.rules import obedience_to
    from constructor.data.load import load_for_model
    from constructor.proof.skipping import rows_to_verify
    from constructor.proof.verification import open_any, verify_dataset

    if require_radius and radius is None:
        raise InputError("--require-radius needs --radius.")
    if data is None and rules is None:
        raise InputError("Missing argument 'DATA'. Give a table of rows, or --rules.")
    with progress(quiet):
        subject = open_any(model, split_names(class_names), rules=rules is not None)
        network, dataset = subject.model, None
        if data is not None:
            dataset = load_for_model(
                data, subject.schema, network.encoding, network.dtype, labelled=True, **reading
            )
            dataset = rows_to_verify(dataset, subject.stated, suspects, holdout, seed)
        asked = obedience_to(rules, subject, reading, dataset is not None) if rules else None
        certificate = verify_dataset(subject, dataset, radius, norm, units, jobs, asked)
    notes = [*(dataset.notes if dataset else ()), *(asked.rules.table.notes if asked else ())]
    if subject.classifier.fault is not None:
        note(f"The graph gives no class for a row: {subject.classifier.fault}.")
    if as_json:
        print_json(certificate.to_json() | {"notes": notes})
    else:
        say("\n".join([*notes, *_summary(certificate, dataset, asked, hasattr(network, "layers"))]))
    too_small = require_radius and certificate.radii and certificate.radii.short_rows
    if not certificate.proved or too_small:
        raise typer.Exit(1)


def split_names(text: str | None) -> list[str] | None:
    """The labels in a comma-separated list, in which one with a comma stands in double quotes."""
    import csv

    return None if text is None else next(csv.reader([text], skipinitialspace=True), [])


def _summary(
    certificate: "Certificate",
    dataset: "Dataset | None",
    asked: "Obedience | None",
    has_radii: bool,
) -> list[str]:
    from constructor.cli.rules import describe_obedience
    from constructor.proof.certificate import Certificate

    c = certificate
    if not isinstance(c, Certificate):
        return ["", *c.describe()]
    sizes = " + ".join(f"{size:,}" for size in c.hidden) or "no"
    lines = describe_suspects(dataset) if dataset else []
    lines += [f"The network has {sizes} hidden nodes and {len(c.classes)} classes.", ""]
    hashes = [f"Weights: sha256 {c.weights_sha256}"]
    if dataset is not None:
        of_rows = tuple(claim for claim in c.findings if claim.about != "rules")
        lines += _rows(replace(c, findings=of_rows), dataset)
        lines += _radii(c.radii, c.rows, dataset) if has_radii else []
        hashes.append(f"Data:    sha256 {c.data_sha256}")
    if asked is not None and c.rules is not None:
        lines += describe_obedience(c, asked.rules.space)
        hashes.append(f"Rules:   sha256 {c.rules.sha256}")
    return [*lines, "", "Assumptions:", *(f"  {sentence}" for sentence in c.assumptions), *hashes]


def _rows(c: "Certificate", dataset: "Dataset") -> list[str]:
    lines = []
    if c.exact and c.floating:
        lines.append(f"Proved: the network gives each of the {counted(c.rows, 'row')} its label.")
    else:
        failed = f"{len(c.failed_rows):,} of {counted(c.rows, 'row')}"
        lines.append(f"NOT PROVED on {failed}: {dataset.where_rows(c.failed_rows)}.")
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
    return lines


def _guarantee(stated: "Guarantee", dataset: "Dataset") -> str:
    margin = f"margin of {stated.radius:g} ({_UNITS[stated.units]}) that the model states"
    if stated.short_rows:
        return f"NOT PROVED: the {margin}, on {dataset.where_rows(stated.short_rows)}."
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
        lines.append(f"  Not certified: {dataset.where_rows(radii.short_rows)}")
    return lines


def _verdict(holds: bool) -> str:
    return "proved" if holds else "not proved"
