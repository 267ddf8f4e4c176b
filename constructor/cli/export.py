"""``constructor export``: a saved network for verifiers, for torch, or as test vectors."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from constructor.cli.data_options import FOR_A_MODEL, ReadingOptions, reads_data
from constructor.cli.output import Json, Quiet, counted, note, print_json, progress, say
from constructor.cli.verify import ClassNames, ModelPath, Units, split_names
from constructor.errors import InputError
from constructor.support.files import write_atomically

if TYPE_CHECKING:
    import numpy as np

    from constructor.data.dataset import Dataset
    from constructor.proof.verification import Subject

_PROPERTIES = 10  # Without --rows. A verifier may spend minutes on each.


@reads_data(*FOR_A_MODEL)
def export(
    model: ModelPath,
    to: Annotated[
        Literal["vnnlib", "torch", "vectors"],
        typer.Option(
            show_default=False,
            help="Properties for verifiers, a file that torch runs alone, or inputs with their "
            "expected outputs.",
        ),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            show_default=False,
            help="vnnlib: a folder. torch: a .pt (TorchScript) or .pt2 (torch.export) file. "
            "vectors: a .npz, .csv or .json file.",
        ),
    ],
    reading: ReadingOptions,
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="DATA", show_default=False, help="The rows to export. torch needs none."
        ),
    ] = None,
    rows: Annotated[
        str | None,
        typer.Option(
            metavar="0,5,10-19",
            help=f"Data rows, from 0, or all. Default: {_PROPERTIES} for vnnlib, else all.",
        ),
    ] = None,
    radius: Annotated[
        float | None,
        typer.Option(
            metavar="R", help="vnnlib: half the width of the box round a row. Default: 0."
        ),
    ] = None,
    norm: Annotated[
        Literal["2", "inf"], typer.Option(help="vnnlib: it has only boxes, so this must be inf.")
    ] = "inf",
    units: Units = None,
    class_names: ClassNames = None,
    as_json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Export a saved network: for verifiers, for torch, or as test vectors."""
    from constructor.export.vnnlib import remove_stale_properties
    from constructor.proof.verification import open_subject

    if to != "vnnlib" and (radius is not None or units is not None):
        raise InputError("--radius and --units belong to --to vnnlib.")
    if norm != "inf":
        raise InputError("VNN-LIB describes boxes, so it cannot express --norm 2. Use --norm inf.")
    _spare_inputs([output], model, data)
    dataset = None
    with progress(quiet):
        subject = open_subject(model, split_names(class_names))
        if subject.classifier.fault or (subject.classifier.metadata and subject.classifier.others):
            raise InputError("The model was changed: its class is not the ArgMax of its logits.")
        if to == "torch":
            files, summary = _torch(subject, output)
        elif data is None:
            raise InputError(f"--to {to} needs DATA, the rows to export.")
        elif to == "vectors":
            dataset = _load(subject, data, reading, "classes" in reading or "conflicts" in reading)
            files, summary = _vectors(subject, dataset, _choose(dataset, rows or "all"), output)
        else:
            dataset = _load(subject, data, reading, labelled=True)
            chosen = _choose(dataset, rows or "all")[: None if rows else _PROPERTIES]
            files, summary = _vnnlib(subject, dataset, chosen, radius or 0.0, units, output)
            _spare_inputs(list(files), model, data)
            output.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            write_atomically(path, content)
        if to == "vnnlib":
            remove_stale_properties(output, files)
    if dataset is not None and not quiet:
        note("\n".join(dataset.notes))
    if as_json:
        print_json({"to": to, "files": [str(path) for path in files]})
    else:
        say(summary)


def _spare_inputs(outputs: list[Path], model: Path, data: str | None) -> None:
    inputs = {Path(source).resolve() for source in (model, data) if source}
    for path in outputs:
        if path.resolve() in inputs:
            raise InputError(f"The output would replace {path}, which is an input. Choose another.")


def _load(subject: "Subject", data: str, reading: ReadingOptions, labelled: bool) -> "Dataset":
    from constructor.data.load import load_for_model

    model = subject.model
    # Each row is exported by itself, so equal rows may disagree.
    options = {"conflicts": "keep"} | reading
    return load_for_model(
        data, subject.schema, model.encoding, model.dtype, labelled=labelled, **options
    )


def _choose(dataset: "Dataset", wanted: str) -> "np.ndarray":
    """The places in ``dataset`` of the source's data rows that ``wanted`` names."""
    import numpy as np

    chosen = np.full(len(dataset.rows), wanted == "all")
    for item in () if wanted == "all" else wanted.split(","):
        if (match := re.fullmatch(r"\s*(\d{1,15})(?:-(\d{1,15}))?\s*", item)) is None:
            raise InputError(f"--rows takes numbers and ranges such as 0,5,10-19, not {item!r}.")
        named = (dataset.rows >= int(match[1])) & (dataset.rows <= int(match[2] or match[1]))
        if not named.any():
            raise InputError(f"--rows {item} names no row that was read from {dataset.source}.")
        chosen |= named
    return np.flatnonzero(chosen)


def _torch(subject: "Subject", output: Path) -> tuple[dict[Path, bytes], str]:
    from constructor.export.torch_module import torch_file

    script = output.suffix.lower() != ".pt2"
    call = "torch.jit.load({!r})" if script else "torch.export.load({!r}).module()"
    summary = f"Wrote {output}. {call.format(str(output))} gives a module from rows to logits."
    return {output: torch_file(subject.model, script)}, summary


def _vectors(
    subject: "Subject", dataset: "Dataset", chosen: "np.ndarray", output: Path
) -> tuple[dict[Path, bytes], str]:
    from constructor.export.vectors import vectors_file

    content = vectors_file(subject.model, dataset, chosen, output.suffix.lower() or ".npz")
    summary = f"Wrote {counted(len(chosen), 'input')} with the expected outputs to {output}."
    return {output: content}, summary


def _vnnlib(
    subject: "Subject",
    dataset: "Dataset",
    chosen: "np.ndarray",
    radius: float,
    units: str | None,
    output: Path,
) -> tuple[dict[Path, bytes], str]:
    from constructor.export.vnnlib import GRAPH_NAME, vnnlib_files
    from constructor.proof.radius import certified_at, check_radius

    check_radius(radius)
    X, y, units = dataset.X[chosen], dataset.y[chosen], units or subject.units
    if (y < 0).any():
        where = dataset.where(chosen[y < 0])
        hint = " Name its classes with --class-names." * subject.guessed_labels
        raise InputError(f"The model has no class for the label on {where}.{hint}")
    files = vnnlib_files(subject.model, X, y, dataset.rows[chosen], radius, units)
    held = int(certified_at(subject.model, X, y, radius, "inf", units).sum())
    summary = (
        f"Wrote {GRAPH_NAME}, {counted(len(y), 'property', 'properties')} and instances.csv to "
        f"{output}.\nEach is unsat if its row keeps its label within {radius:g} (maximum norm, "
        f"{units} units). Our own bounds certify {held:,} of them."
    )
    return {output / name: content for name, content in files.items()}, summary
