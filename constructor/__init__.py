"""Build a neural network for labelled rows, and prove that it gets every row right.

>>> import constructor
>>> network = constructor.build([[0, 0], [0, 1], [1, 0], [1, 1]], ["even", "odd", "odd", "even"])
>>> network.predict([[1, 0]]).tolist()
['odd']

Each name is imported when it is first used, so that the command starts at once.
"""

import importlib
from typing import TYPE_CHECKING, Any

from constructor.errors import ConstructorError, InputError, NotProvedError, TooLargeError

if TYPE_CHECKING:
    from constructor.analysis import bound
    from constructor.api import Network, build, load
    from constructor.estimator import ConstructedClassifier
    from constructor.projection import ClassMeanProjection
    from constructor.proof.certificate import Certificate
    from constructor.report.plotting import plot
    from constructor.separability import separable
    from constructor.steps import assemble, decompose, separate
    from constructor.training.comparison import compare
    from constructor.verification import verify

__version__ = "0.1.0"

__all__ = [
    "Certificate",
    "ClassMeanProjection",
    "ConstructedClassifier",
    "ConstructorError",
    "InputError",
    "Network",
    "NotProvedError",
    "TooLargeError",
    "assemble",
    "bound",
    "build",
    "compare",
    "decompose",
    "load",
    "plot",
    "separable",
    "separate",
    "verify",
]

_HOMES = {
    "Certificate": "proof.certificate",
    "ClassMeanProjection": "projection",
    "ConstructedClassifier": "estimator",
    "Network": "api",
    "assemble": "steps",
    "bound": "analysis",
    "build": "api",
    "compare": "training.comparison",
    "decompose": "steps",
    "load": "api",
    "plot": "report.plotting",
    "separable": "separability",
    "separate": "steps",
    "verify": "verification",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
