"""Options that several commands take, and that each gets as one argument."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

Command = Callable[..., Any]


def option(kind: Any, flag: str, metavar: str | None, panel: str, text: str) -> Any:
    """The annotation of an option that is None unless it is given."""
    declared = typer.Option(
        flag, metavar=metavar, help=text, rich_help_panel=panel, show_default=False
    )
    return Annotated[kind | None, declared]


def option_group(
    name: str, options: dict[str, Any], gather: Callable[[dict[str, Any], dict[str, Any]], Any]
) -> Callable[[Command], Command]:
    """Give a command the ``options`` in the place of its parameter ``name``.

    That gets what ``gather`` makes of the options that were given, and of the other arguments.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> Any:
            given = {key: arguments.pop(key, None) for key in options}
            given = {key: value for key, value in given.items() if value not in (None, [])}
            return command(**arguments, **{name: gather(given, arguments)})

        own = inspect.signature(command, eval_str=True).parameters
        parameters = [parameter for key, parameter in own.items() if key != name]
        parameters += [
            inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for key, kind in options.items()
        ]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate
