"""``constructor export``: a saved network as C, for verifiers, for torch, or as test vectors."""

import os
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from constructor.cli.data_options import FOR_A_MODEL, ReadingOptions, reads_data
from constructor.cli.output import Json, Quiet, counted, note, print_json, progress, say
from constructor.cli.rule_options import RuleArguments, reads_rules
from constructor.cli.rules import export_rules
from constructor.cli.verify import ClassNames, ModelPath, Units, split_names
from constructor.errors import InputError
from constructor.support.files import write_atomically
from constructor.support.wording import listed

if TYPE_CHECKING:
    from collections.abc import Sequence

    import numpy as np

    from constructor.data.dataset import Dataset
    from constructor.model.schema import Label
    from constructor.proof.certificate import Certificate
    from constructor.proof.verification import Subject

_PROPERTIES = 10  # Without --rows. A verifier may spend minutes on each.
_SELFTEST_VALUES = 500_000  # Without --rows. They take 3 MB, and a few seconds to compile.


@reads_data(*FOR_A_MODEL)
@reads_rules("default_class", "gaps")
def export(
    model: ModelPath,
    to: Annotated[
        Literal["c", "vnnlib", "torch", "vectors"],
        typer.Option(
            show_default=False,
            help="C source with a self-test, properties for verifiers, a file that torch runs "
            "alone, or inputs with their expected outputs.",
        ),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            show_default=False,
            help="c and vnnlib: a folder. torch: a .pt (TorchScript) or .pt2 (torch.export) file. "
            "vectors: a .npz, .csv or .json file.",
        ),
    ],
    reading: ReadingOptions,
    rules: RuleArguments | None,
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="DATA",
            show_default=False,
            help="The rows to export, or for c to test on. torch needs none.",
        ),
    ] = None,
    rows: Annotated[
        str | None,
        typer.Option(
            metavar="0,5,10-19",
            help=f"Data rows, from 0, or all. Default: {_PROPERTIES} for vnnlib, for c as many as "
            f"hold {_SELFTEST_VALUES:,} values, else all.",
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
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="c: the name of the files and functions. Default: model."
        ),
    ] = None,
) -> None:
    """Export a saved network: as C, for verifiers, for torch, or as test vectors."""
    from constructor.export.vnnlib import remove_stale_properties

    if to != "vnnlib" and (radius is not None or units is not None):
        raise InputError("--radius and --units belong to --to vnnlib.")
    if to != "c" and name is not None:
        raise InputError("--name belongs to --to c.")
    if norm != "inf":
        raise InputError("VNN-LIB describes boxes, so it cannot express --norm 2. Use --norm inf.")
    if rules is not None and (to != "vnnlib" or data or rows or radius is not None):
        raise InputError(
            "--rules goes with --to vnnlib, in the place of DATA, --rows and --radius."
        )
    _spare_inputs([output], model, data)
    dataset = None
    facts: dict[str, int] = {}
    with progress(quiet):
        subject = _open(model, split_names(class_names))
        if subject.classifier.fault or (subject.classifier.metadata and subject.classifier.others):
            raise InputError("The model was changed: its class is not the ArgMax of its logits.")
        if to == "torch":
            files, summary = _torch(subject, output)
        elif to == "c":
            if data is not None:
                dataset = _load(
                    subject, data, reading, "classes" in reading or "conflicts" in reading
                )
            files, summary, facts = _c(
                subject, dataset, rows, "model" if name is None else name, output
            )
        elif rules is not None:
            files, summary = export_rules(rules, subject, reading, output)
        elif data is None:
            raise InputError(f"--to {to} needs DATA, the rows to export.")
        elif to == "vectors":
            dataset = _load(subject, data, reading, "classes" in reading or "conflicts" in reading)
            files, summary = _vectors(subject, dataset, _choose(dataset, rows or "all"), output)
        else:
            dataset = _load(subject, data, reading, labelled=True)
            chosen = _choose(dataset, rows or "all")[: None if rows else _PROPERTIES]
            files, summary = _vnnlib(subject, dataset, chosen, radius or 0.0, units, output)
        if to in ("c", "vnnlib"):
            _spare_inputs(list(files), model, rules.source if rules else data)
            _make_folder(output)
        for path, content in files.items():
            write_atomically(path, content)
        if to == "vnnlib":
            remove_stale_properties(output, files)
    if dataset is not None and not quiet:
        note("\n".join(dataset.notes))
    if as_json:
        print_json({"to": to, "files": [str(path) for path in files], **facts})
    else:
        say(summary)


def _open(model: Path, class_names: "Sequence[Label] | None") -> "Subject":
    from constructor.proof.graphs.files import origin
    from constructor.proof.readers.onnx_reader import read_file
    from constructor.proof.verification import open_subject

    try:
        return open_subject(model, class_names)
    except InputError:
        if (made := origin(model)) is not None:
            try:
                read_file(model)  # If this passes, the fault is in the class names.
            except InputError as error:
                raise InputError(
                    f"{made}, and export takes only a plain chain of dense layers, with no branch "
                    "such as a patch. Run it with onnxruntime, or check it with verify."
                ) from error
        raise


def _spare_inputs(outputs: list[Path], model: Path, data: str | None) -> None:
    inputs = {Path(source).resolve() for source in (model, data) if source}
    for path in outputs:
        if path.resolve() in inputs:
            raise InputError(f"The output would replace {path}, which is an input. Choose another.")


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error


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


def _c(
    subject: "Subject", dataset: "Dataset | None", rows: str | None, name: str, output: Path
) -> tuple[dict[Path, bytes], str, dict[str, int]]:
    from constructor.export.c.selftest import c_selftest
    from constructor.export.c.source import c_source

    source = c_source(subject.model, subject.schema, _standing_certificate(subject), name)
    texts, tested = {f"{name}.c": source.code, f"{name}.h": source.header}, 0
    closing = "There is no self-test, as no DATA was given."
    if dataset is not None:
        chosen = _choose(dataset, rows or "all")
        if rows is None:
            chosen = chosen[:: -(-dataset.X.size // _SELFTEST_VALUES)]
        X, numbers = dataset.X[chosen], dataset.rows[chosen]
        texts["selftest.c"], tested = c_selftest(subject.model, X, numbers, name)
        program, *sources = (
            os.path.join(".", output, x) for x in ("selftest", "selftest.c", f"{name}.c")
        )
        compiler = ["cc", "-std=c99", "-O2", *sources, *["-lm"] * source.needs_libm, "-o", program]
        closing = (
            f"The self-test checks {tested:,} of {counted(len(dataset.rows), 'row')}."
            + " --rows all takes them all." * (rows is None and len(chosen) < len(dataset.rows))
            + " It leaves out those with no class, or one that rounding could change."
            * (tested < len(chosen))
            + f" Run it with:\n  {shlex.join(compiler)} && {shlex.quote(program)}"
        )
    elif rows is not None:
        raise InputError("--rows needs DATA, the rows to choose from.")
    summary = (
        f"Wrote {listed(texts)} to {output}.\n"
        f"Flash: {source.flash:,} bytes of constants, and about 1 kB of code.\n"
        f"RAM: {source.ram:,} bytes of arrays on the stack, and nothing static.\n"
        f"Multiply-adds for a row: at most {source.multiply_adds:,}.\n{closing}"
    )
    facts = {"flash": source.flash, "ram": source.ram, "multiply_adds": source.multiply_adds}
    files = {output / file: text.encode() for file, text in texts.items()}
    return files, summary, facts | {"selftest_rows": tested}


def _standing_certificate(subject: "Subject") -> "Certificate | None":
    """The proof that the file states, unless its weights or names were changed since."""
    from constructor.proof.hashes import hash_weights

    about, stated = subject.classifier.metadata, subject.stated
    if (
        about is None
        or not stated
        or about.columns_changed
        or stated.classes != about.schema.classes
    ):
        return None
    found = hash_weights(subject.model), subject.model.arithmetic
    return stated if (stated.weights_sha256, stated.dtype) == found else None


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
