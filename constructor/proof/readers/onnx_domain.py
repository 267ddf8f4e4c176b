"""The part of the graph that makes ``valid`` false outside a domain, and in gaps between rules.

As with the encoding, the reader recovers a `Domain` from the constants, and accepts it only if
the graph holds exactly the nodes that this module writes. They belong to format 2.
"""

from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper

from constructor.model.domain import LEAST_VOTE, Domain, fraction, is_step, reach_of
from constructor.model.encoding import Encoding
from constructor.proof.readers.onnx_encoding import INPUT, VALID, encoding_graph

_ENCODABLE = "is_encodable"
_NAMES = ("domain_low", "domain_high", "domain_sliver", "step_times", "step_over")


def guarded_graph(
    encoding: Encoding, domain: Domain | None, dtype: np.dtype
) -> tuple[list[NodeProto], list[NodeProto], dict[str, np.ndarray]]:
    """The nodes that come before the layers, those that come after, and the constants of both."""
    if domain is None:
        before, constants = encoding_graph(encoding, dtype)
        return before, [], constants
    before, constants = encoding_graph(encoding, dtype, _ENCODABLE)
    after, more = _domain_graph(domain, dtype)
    return before, after, constants | more


def _domain_graph(domain: Domain, dtype: np.dtype) -> tuple[list[NodeProto], dict[str, np.ndarray]]:
    """The nodes and constants from `INPUT`, the encoding's verdict and the logits to `VALID`."""
    nodes: list[NodeProto] = []
    rows = (domain.low, domain.high, domain.sliver, *fraction(domain.step, dtype))
    constants = {name: row.astype(dtype)[None, :] for name, row in zip(_NAMES, rows, strict=True)}
    constants["has_step"] = domain.step[None, :] > 0
    constants["domain_zero"] = np.zeros((1, 1), dtype)

    def node(operator: str, inputs: list[str], output: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    def any_in_row(flags: str, output: str) -> str:
        numbers = node("Cast", [flags], f"{flags}_number", to=TensorProto.FLOAT)
        most = node("ReduceMax", [numbers], f"{flags}_most", axes=[1], keepdims=0)
        return node("Cast", [most], output, to=TensorProto.BOOL)

    # NaN fails every comparison, and so is left to the encoding.
    size = node("Abs", [INPUT], "input_size")
    small = node("Less", [size, "domain_sliver"], "is_small")
    if np.isin(domain.step, (0, 1)).all():
        off = node("Less", [node("Floor", [INPUT], "input_floor"), INPUT], "is_fraction")
        del constants["step_times"], constants["step_over"]
    else:
        x = node("Div", [node("Mul", [INPUT, "step_over"], "input_over"), "step_times"], "in_steps")
        x = node("Mul", [node("Round", [x], "whole_steps"), "step_times"], "whole_steps_times")
        x = node("Sub", [node("Div", [x, "step_over"], "nearest_step"), INPUT], "step_miss")
        off = node("Greater", [node("Abs", [x], "step_distance"), "domain_zero"], "is_fraction")
    outside = node("Less", [INPUT, "domain_low"], "is_below")
    for fault in (
        node("Greater", [INPUT, "domain_high"], "is_above"),
        node("And", [small, node("Greater", [size, "domain_zero"], "is_not_zero")], "is_in_sliver"),
        node("And", [off, "has_step"], "is_off_step"),
    ):
        outside = node("Or", [outside, fault], f"or_{fault}")
    answers = node("Not", [any_in_row(outside, "row_is_outside")], "row_is_inside")
    if domain.abstains:
        constants["least_vote"] = np.full((1, 1), LEAST_VOTE, dtype)
        votes = node("GreaterOrEqual", ["logits", "least_vote"], "has_vote")
        answers = node("And", [answers, any_in_row(votes, "row_has_vote")], "row_has_answer")
    node("And", [_ENCODABLE, answers], VALID)
    return nodes, constants


def guess_domain(constants: dict[str, np.ndarray], columns: int) -> Domain | None:
    """The domain that these constants would belong to. The caller must compare the graphs."""
    known = dict.fromkeys(_NAMES[3:], np.ones(columns)) | constants
    try:
        rows = [known[name].reshape(columns).astype(float) for name in (*_NAMES, "has_step")]
    except (KeyError, ValueError, TypeError):
        return None
    low, high, sliver, times, over, stepped = rows
    if not (np.isfinite(rows).all() and (sliver >= 0).all() and over.all()):
        return None
    step = np.where(stepped, times / over, 0.0)
    if not is_step(step) or (np.maximum(-low, high) > reach_of(step)).any():
        return None
    return Domain(low, high, sliver, step, "least_vote" in constants)
