"""The accurate method, as the pipeline takes it."""

from collections.abc import Iterator
from functools import partial

from constructor.construction.accurate.layers import readout_layers, response_of
from constructor.construction.accurate.readout import find_readout
from constructor.construction.assembly.activations import Activation
from constructor.construction.compact.method import compact_designs
from constructor.construction.design import Design, Method
from constructor.construction.problem import Problem


def _designs(problem: Problem, activation: Activation) -> Iterator[Design]:
    readout = find_readout(
        problem.points,
        problem.dataset.y,
        problem.n_classes,
        response_of(activation),
        radii=problem.radii,
        seed=problem.options.seed,
        **problem.solving,
    )
    note = "More nodes did no better here, so this is the compact network."
    if readout is not None:
        yield Design(readout.cells, readout.hidden, partial(readout_layers, readout))
        note = "The accurate network could not be proved, so this is the compact one."
    yield from compact_designs(problem, note)


METHOD = Method(_designs)
