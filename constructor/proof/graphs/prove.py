"""The two claims about rows, for a `GraphModel`."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from constructor.errors import InputError
from constructor.model.blocks import map_blocks
from constructor.proof.bounds.activations import SMOOTH_ERROR
from constructor.proof.bounds.intervals import Arithmetic, lead
from constructor.proof.certificate import Certificate
from constructor.proof.claims import Claim, Outcome
from constructor.proof.graphs.enclosures import Range
from constructor.proof.graphs.nonlinear import GELU_ERROR
from constructor.proof.graphs.reader import GraphModel
from constructor.proof.hashes import hash_data
from constructor.proof.premises import check_labels, check_not_flushed

_BLOCK_VALUES = 2**17  # Of the widest tensor, so that its bounds stay in the cache.


def prove_graph(
    model: GraphModel, X: np.ndarray, y: np.ndarray, *, jobs: int | None = None
) -> Certificate:
    """Prove that ``model`` gives each row of ``X`` the class index ``y``, or say where it fails."""
    with np.errstate(over="ignore"):
        X = np.ascontiguousarray(X, model.dtype)
    if not len(X) or X.size != len(X) * model.columns:
        raise InputError(f"The network takes rows of {model.columns} columns, not {X.shape}.")
    check_not_flushed([X])
    X, y = X.reshape(len(X), -1), check_labels(X, y)
    known = (y >= 0) & (y < model.n_classes)
    own, runtime = np.where(known, y, 0), Arithmetic(model.dtype)
    with ThreadPoolExecutor(1) as background, np.errstate(all="ignore"):
        data_hash = background.submit(hash_data, X, y)
        # These intervals hold the exact logits too, so they decide both claims at once.
        least, most, survives = _judge_rows(model, X, own, runtime, jobs)
        floating = known & survives
        exact, wrong = floating.copy(), ~known | (most < 0)
        if len(rows := np.flatnonzero(~floating & ~wrong)):
            low, high, _ = _judge_rows(model, X[rows], own[rows], Arithmetic(None), jobs)
            exact[rows], wrong[rows] = low > 0, high < 0
    margin = float(least.min()) if known.all() else np.nan
    return Certificate(
        rows=len(X),
        dtype=model.dtype.name,
        findings=tuple(
            Claim("rows", arithmetic, Outcome.of(holds, wrong))
            for arithmetic, holds in (("exact", exact), (model.dtype.name, floating))
        ),
        margin=margin if np.isfinite(margin) else None,
        weights_sha256=model.weights_sha256,
        data_sha256=data_hash.result(),
        assumptions=_assumptions(model),
        classes=tuple(range(model.n_classes)),
        hidden=model.hidden,
    )


def enclose_rows(
    model: GraphModel, X: np.ndarray, arithmetic: Arithmetic, jobs: int | None = None
) -> Range:
    """`GraphModel.enclose`, in blocks and on all cores."""

    def run(block: slice) -> np.ndarray:
        logits = model.enclose(X[block], arithmetic)
        return np.stack([logits.low, logits.high], axis=1)

    ends = _in_blocks(run, model, len(X), jobs)
    return Range(ends[:, 0], ends[:, 1])


def _judge_rows(
    model: GraphModel, X: np.ndarray, y: np.ndarray, arithmetic: Arithmetic, jobs: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`_leads` and `_survives` of all rows. Only a block's logits are held at a time."""

    def run(block: slice) -> np.ndarray:
        logits = model.enclose(X[block], arithmetic)
        least, most = _leads(logits, y[block])
        return np.stack([least, most, _survives(model, logits, y[block], least, arithmetic)], 1)

    least, most, survives = _in_blocks(run, model, len(X), jobs).T
    return least, most, survives == 1


def _in_blocks(
    run: Callable[[slice], np.ndarray], model: GraphModel, rows: int, jobs: int | None
) -> np.ndarray:
    step = max(1, _BLOCK_VALUES // model.widest)
    return map_blocks(run, [np.empty((model.widest, 0))], rows, "Proving rows", jobs, step)


def _leads(logits: Range, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the most by which each row's own logit leads; NaN where nothing is known."""
    low, high = logits.low.T, logits.high.T
    return np.nextafter(lead(low, high, y), -np.inf), np.nextafter(lead(high, low, y), np.inf)


def _survives(
    model: GraphModel, logits: Range, y: np.ndarray, least: np.ndarray, runtime: Arithmetic
) -> np.ndarray:
    """Whether a lead of ``least`` outlasts the Softmax or Sigmoid that follows it."""
    holds = least > (128 * runtime.u if model.squashed else 4 * runtime.tiny)
    if model.saturating:
        low, high = (np.tanh(end.T / 2) / 2 for end in (logits.low, logits.high))
        holds &= lead(low, high, y) > (128 + 2 * SMOOTH_ERROR) * runtime.u
    return np.asarray(holds)


def _assumptions(model: GraphModel) -> tuple[str, ...]:
    bits, used = np.finfo(model.dtype).nmant + 1, model.operators
    sentences = [
        f"The claims are about these rows, as rounded to {model.dtype}, and about no others.",
        f"The runtime computes in IEEE {model.dtype} or better, rounding to nearest "
        f"(u = 2^-{bits}), in any order of summation, with or without fused multiply-add and "
        "flushing to zero. It may fold neighbouring linear operators into one, such as a "
        "BatchNorm into a Conv.",
        "TF32, bfloat16, float16 and quantisation are outside the claim.",
    ]
    if "Conv" in used:
        sentences.append("So are convolutions by Winograd's method or the FFT, as GPUs often use.")
    used |= {"Sigmoid"} if model.saturating else set()
    if smooth := sorted(used & {"Sigmoid", "Elu", "Softplus"}):
        sentences.append(
            f"The runtime's {' and '.join(smooth)} errs by at most {SMOOTH_ERROR} u * max(1, |f|)."
        )
    if used & {"Erf", "Tanh", "Gelu"}:
        sentences.append(
            f"The runtime's erf and tanh, in a GELU too, err by at most {GELU_ERROR} u."
        )
    if "Softplus" in used:
        sentences.append("tract and OpenCV are outside the claim: their softplus overflows.")
    if model.squashed:
        sentences.append("The last Softmax or Sigmoid keeps apart logits that differ by 128 u.")
    return tuple(sentences)
