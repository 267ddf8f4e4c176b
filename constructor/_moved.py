"""Where released modules have gone. Programs and pickles that name them still work."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def _under(old: str, new: str, names: str) -> dict[str, str]:
    return {old + name: new + name for name in names.split()}


# For each released module, the modules that hold its names now.
MODULES = {
    "analysis": "api.bounds",
    "api": "api.network api.building",
    "data.columns": "data.columns.cells data.columns.habits data.columns.kinds",
    "data.encoding": "model.encoding",
    "data.wording": "support.wording",
    "decomposition": "construction",
    "decomposition.cells": "construction.cells",
    "decomposition.compact": "construction.compact.attempts",
    "decomposition.margin": "proof.margin",
    "mending": "construction.pipeline",
    "network": "model",
    "network.assembly": "construction.assembly.layers",
    "network.layers": "model.layers model.activations",
    "network.leads": "model.inference",
    "problem": "construction.problem",
    "proof.evaluate": "model.inference",
    "report.regions_view": "report.views.regions",
    "training.plan": "training.protocol",
    "verification": "proof.verification",
    **_under("", "api.", "projection separability steps"),
    **_under("", "support.", "files parallel progress"),
    **_under("decomposition.", "construction.paper.", "algorithm1 grid"),
    **_under("decomposition.", "construction.parts.", "parts prune split"),
    **_under("export.", "proof.readers.", "metadata onnx_reader torch_reader"),
    **_under("network.", "construction.assembly.", "activations delta leak own_activation"),
}
_RENAMED = {
    "export.onnx_reader.Reading": "Classifier",
    "report.regions_view.Plan": "RegionMap",
    "report.regions_view.plan_of": "region_map",
    "training.plan.Plan": "Protocol",
}
_PREFIX = "constructor."


def forward(old: str) -> Callable[[str], Any]:
    """A ``__getattr__`` for the released module ``old``."""

    def find(name: str) -> Any:
        now = _RENAMED.get(f"{old}.{name}", name)
        for module in () if name.startswith("__") else MODULES[old].split():
            if now in (names := vars(import_module(_PREFIX + module))):
                return names[now]
        raise AttributeError(f"module {_PREFIX + old!r} has no attribute {name!r}")

    return find


class _Finder:
    """Asked last, so only for modules that have no file."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        moved = name.startswith(_PREFIX) and name.removeprefix(_PREFIX) in MODULES
        return ModuleSpec(name, self, is_package=True) if moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = forward(module.__name__.removeprefix(_PREFIX))


def install() -> None:
    """Make the released paths importable."""
    sys.meta_path.append(_Finder())
