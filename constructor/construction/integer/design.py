"""A method's design, rounded to integers so that every row is still right."""

from dataclasses import replace

import numpy as np

from constructor.construction.design import Design
from constructor.construction.integer.corrections import add_corrections
from constructor.construction.integer.draft import Draft, split_votes
from constructor.construction.integer.faces import mend_faces, round_faces
from constructor.construction.problem import Problem
from constructor.model.integer import IntegerDense, output_layer
from constructor.model.layers import Dense
from constructor.support.parallel import one_blas_thread


def integer_design(problem: Problem, design: Design) -> Design:
    """The design with integer layers, whose cells lie on layer 1's integer inputs."""
    cells, y = design.cells, problem.dataset.y
    inputs = _inputs(problem)
    normals, offsets = _on_inputs(problem, cells.normals, cells.offsets - 1 / 2)
    members = np.zeros(cells.hidden[::-1], np.float32)
    for row, faces in zip(members, cells.bounds, strict=True):
        row[faces] = 1
    # The default class has half a vote, so all votes are doubled.
    resting = np.eye(1, problem.n_classes, cells.default)[0]
    scores = np.broadcast_to(resting, (len(y), len(resting)))
    with one_blas_thread():
        draft = Draft(
            inputs,
            y,
            *round_faces(normals, offsets, inputs),
            members,
            *split_votes(2 * cells.votes),
            scores,
        )
        logits = mend_faces(draft, normals, offsets)
        add_corrections(draft, logits, problem.options.node_limit - sum(design.hidden))
    layers = _cell_layers(draft, resting)
    hidden = len(layers[0].bias), len(layers[1].bias)
    return replace(
        design, cells=draft.cells(cells.default), hidden=hidden, layers=lambda *_, **__: layers
    )


def _inputs(problem: Problem) -> np.ndarray:
    """Layer 1's inputs. They have 16 bits, so float32 holds them."""
    quantiser, rows = problem.quantiser, problem.dataset
    assert quantiser is not None
    inputs: np.ndarray = np.empty(problem.points.shape, np.float32)
    step = max(1, 2**16 // inputs.shape[1])
    for block in (slice(start, start + step) for start in range(0, len(inputs), step)):
        inputs[block] = quantiser.inputs(quantiser.codes(rows.encoding.apply(rows.X[block])))
    return inputs


def _on_inputs(
    problem: Problem, normals: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Planes on the problem's points, as planes on layer 1's integer inputs."""
    assert problem.quantiser is not None
    ours, theirs = problem.quantiser.scaling, problem.scaling
    shift = ours.shift
    if theirs is not None:
        normals, shift = normals * theirs.factor.astype(float), shift - theirs.shift
    return normals / ours.factor, offsets + normals @ shift


def _cell_layers(draft: Draft, resting: np.ndarray) -> tuple[Dense, Dense, Dense]:
    """A face gives 1 to a row that it shuts out, and a cell its gain to one that none does."""
    return (
        IntegerDense.of(draft.weights, draft.offsets),
        IntegerDense.of(-draft.members, np.ones(len(draft.gains)), gain=draft.gains),
        output_layer(draft.votes.T / draft.gains, resting),
    )
