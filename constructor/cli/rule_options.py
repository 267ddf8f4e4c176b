"""The options for rules, declared once for every command that takes ``--rules``."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

from constructor.cli.data_options import Data
from constructor.cli.option_groups import option, option_group
from constructor.errors import InputError

OptionalData = Annotated[str | None, get_args(Data)[1]]


def _option(kind: Any, flag: str, metavar: str | None, text: str) -> Any:
    return option(kind, flag, metavar, "Rules", text)


# fmt: off
_COMMON = {
    "rules": _option(str, "--rules", "RULES",
        "A decision table, with one rule a row, or a DMN file. DATA is then optional."),
    "hit_policy": _option(Literal["unique", "any", "first", "priority"], "--hit-policy", None,
        "Which rule decides where several apply. Default: the DMN file's, else any."),
    "decision": _option(str, "--decision", "NAME",
        "The table to take from a DMN file that has several."),
    "priority": _option(list[str], "--priority", "A,B",
        "The labels from the strongest down, for the policy priority."),
    "domain": _option(list[str], "--domain", "COLUMN=LOW..HIGH",
        "Narrow an input to a range, or by COLUMN=A,B to some categories."),
    "integer": _option(list[str], "--integer", "COLUMNS",
        "These inputs are whole numbers."),
    "step": _option(list[str], "--step", "COLUMN=SIZE",
        "This input is a multiple of SIZE, such as 0.1 or 100."),
}
_FURTHER = {
    "default_class": _option(str, "--default-class", "LABEL",
        "The class of inputs that no rule applies to."),
    "gaps": _option(Literal["invalid", "free"], "--gaps", None,
        "Whether valid must be false where no rule applies. Default: invalid for a network that "
        "was built from rules alone, else free."),
    "time_limit": _option(float, "--time-limit", "SECONDS",
        "Give up on the rules after so long. Default: 60."),
}
# fmt: on


@dataclass(frozen=True)
class RuleArguments:
    """The file of rules, and the other options that the user gave, as Python's keywords."""

    source: str
    keywords: dict[str, Any]


def reads_rules(*further: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Give a command the options for rules, and those named in ``further``.

    The command declares one parameter, ``rules: RuleArguments | None``, in their place.
    """
    options = _COMMON | {name: _FURTHER[name] for name in further}
    return option_group("rules", options, _rules)


def _rules(given: dict[str, Any], _: dict[str, Any]) -> RuleArguments | None:
    source = given.pop("rules", None)
    if source is None and given:
        raise InputError(f"--{next(iter(given)).replace('_', '-')} needs --rules.")
    return None if source is None else RuleArguments(source, given)
