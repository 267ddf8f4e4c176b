"""The options for reading data, declared once for every command that takes DATA."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer

from constructor.errors import InputError

Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        show_default=False,
        help="A CSV, Excel, Parquet, ARFF, LIBSVM, NPY, NPZ or IDX file; - for standard input; "
        "or xor, moons, circles, spirals, iris, wine, digits, mnist or fashion-mnist.",
    ),
]

Dtype = Annotated[
    Literal["float32", "float64"],
    typer.Option(help="The type of the model's input and weights."),
]

ReadingOptions = dict[str, Any]
"""The options that the user gave, as keywords for the functions of `constructor.data.load`."""

_CONTENT = "What to read"
_LAYOUT = "How the file is written (found out if not given)"


def _option(kind: Any, flag: str, metavar: str | None, panel: str, text: str) -> Any:
    option = typer.Option(
        flag, metavar=metavar, help=text, rich_help_panel=panel, show_default=False
    )
    return Annotated[kind | None, option]


# fmt: off
_OPTIONS = {
    "label": _option(str, "--label", "COLUMN", _CONTENT,
        "The label column, by name or by number from 1. Default: the one called label, class, "
        "target or y, else the last."),
    "labels": _option(str, "--labels", "FILE", _CONTENT,
        "A file of its own that holds the labels, one a row."),
    "classes": _option(list[str], "--classes", "A,B", _CONTENT,
        "Keep only the rows of these classes."),
    "drop": _option(list[str], "--drop", "COLUMNS", _CONTENT,
        "Leave these columns out."),
    "keep": _option(list[str], "--keep", "COLUMNS", _CONTENT,
        "These columns are features, even if they look like IDs."),
    "categorical": _option(list[str], "--categorical", "COLUMNS", _CONTENT,
        "These columns hold categories, even if they look like numbers."),
    "parts": _option(str, "--parts", "COLUMN", _CONTENT,
        "The column that names each row's part, for a decomposition of your own."),
    "conflicts": _option(Literal["error", "drop", "majority"], "--conflicts", None, _CONTENT,
        "What to do with equal rows that have different labels. Default: error."),
    "drop_unlabelled": _option(bool, "--drop-unlabelled", "", _CONTENT,
        "Leave out the rows that have no label."),
    "header": _option(bool, "--header/--no-header", "", _LAYOUT,
        "Whether the first row holds the names of the columns."),
    "skip_rows": _option(int, "--skip-rows", "N", _LAYOUT,
        "The number of lines above the table."),
    "separator": _option(str, "--separator", "CHARACTER", _LAYOUT,
        "What stands between cells: a character, tab or space."),
    "decimal": _option(str, "--decimal", "point|comma", _LAYOUT,
        "The decimal mark."),
    "dates": _option(str, "--dates", "ORDER", _LAYOUT,
        "How to read 01/02/03: day-first, month-first or year-first."),
    "text_encoding": _option(str, "--encoding", "NAME", _LAYOUT,
        "The text encoding, such as cp1251 or shift_jis."),
    "sheet": _option(str, "--sheet", "NAME", _LAYOUT,
        "The sheet of a workbook, by name or by number from 1."),
    "first_index": _option(int, "--first-index", "0|1", _LAYOUT,
        "The index of the first feature in a LIBSVM file."),
}
# fmt: on

FOR_A_MODEL = ("keep", "categorical", "parts")
"""What a command leaves out when a saved model already says how its columns are read."""


def reads_data(*without: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Give a command every reading option but those in ``without``.

    The command declares one parameter, ``reading: ReadingOptions``, in their place.
    """
    names = [name for name in _OPTIONS if name not in without]

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> Any:
            _check_order(str(arguments.get("model")), str(arguments.get("data")))
            given = {name: arguments.pop(name, None) for name in names}
            reading = {name: value for name, value in given.items() if value not in (None, [])}
            return command(**arguments, reading=reading)

        own = inspect.signature(command, eval_str=True).parameters
        parameters = [parameter for name, parameter in own.items() if name != "reading"]
        parameters += [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_OPTIONS[name]
            )
            for name in names
        ]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


def _check_order(model: str, data: str) -> None:
    """Swapped arguments would otherwise be reported as a damaged model."""
    if data.lower().endswith(".onnx") and not model.lower().endswith(".onnx"):
        raise InputError(
            f"{data} is a network, but stands in the place of DATA. The order is MODEL.onnx DATA "
            "for verify, predict and export; plot takes a network by --model."
        )
