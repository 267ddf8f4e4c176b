"""What the bounds take for granted about a model and its rows, checked before any is used."""

import sys
from collections.abc import Iterable

import numpy as np

from constructor.errors import InputError
from constructor.model.activations import ACTIVATIONS, Nonlinearity
from constructor.model.encoding import Encoding, Feature
from constructor.model.layers import Model
from constructor.proof.bounds.activations import SMOOTH_ERROR

_LARGEST_ALPHA = {"leaky_relu": 1.0, "elu": 1024.0}
_LONGEST_SUM = 2**21  # Keeps n * u, in float32, well under 1.
_MOST_STEPS = 64  # Keeps the errors of a scaling so small that their products do not count.


class FaultyModuleError(InputError):
    """A module gives its rows no fixed class, so no other reader may be tried on it."""


def check_model(model: Model) -> None:
    """Refuse a model whose shapes, types or activations the proof does not cover."""
    if not model.layers:
        raise InputError("The network has no dense layer.")
    if model.dtype not in (np.float32, np.float64):
        raise InputError(f"The network is in {model.dtype}. Proofs cover float32 and float64.")
    check_encoding(model.encoding)
    width = len(model.encoding.source)
    if model.scaling is not None:
        if len(model.scaling.steps) > _MOST_STEPS:
            raise InputError(f"The scaling has more than {_MOST_STEPS} steps.")
        for _, array in model.scaling.steps:
            if array.shape != (width,) or array.dtype != model.dtype:
                raise InputError(f"The scaling must hold {width} values in {model.dtype}.")
    for number, layer in enumerate(model.layers, 1):
        if layer.weight.dtype != model.dtype or layer.bias.dtype != model.dtype:
            raise InputError(f"Layer {number} is not in {model.dtype}, as the first weights are.")
        if layer.bias.ndim != 1 or layer.weight.shape != (len(layer.bias), width):
            raise InputError(f"The weights of layer {number} do not fit its {width} inputs.")
        if not 0 < width <= _LONGEST_SUM:
            raise InputError(f"Layer {number} must have from 1 to {_LONGEST_SUM:,} inputs.")
        if layer.activation is not None and layer.activation.function is None:
            _check_activation(layer.activation)
        width = len(layer.bias)
    if width < 2:
        raise InputError("The network must have a logit for each of at least two classes.")
    check_not_flushed([*_parameters(model), model.encoding.constant])


def check_not_flushed(arrays: Iterable[np.ndarray]) -> None:
    """Refuse subnormal numbers if this process takes them for 0, as the bounds then would too."""
    if sys.float_info.min / 2 != 0:
        return
    for array in arrays:
        if array.dtype not in (np.float32, np.float64):
            continue
        # Only its bits still tell such a number from 0. The shift drops the sign.
        bits = array.view(f"u{array.itemsize}") << 1
        if ((bits != 0) & (np.abs(array) < np.finfo(array.dtype).tiny)).any():
            raise InputError(
                "The network or its rows hold subnormal numbers, which this process flushes to "
                "zero. Call torch.set_flush_denormal(False) first, or use `constructor verify`."
            )


def check_labels(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The class indices, one a row."""
    y = np.asarray(y)
    if y.shape != (len(X),) or y.dtype.kind not in "iu":
        raise InputError(f"Expected a class index for each of the {len(X)} rows.")
    return np.ascontiguousarray(y, dtype=np.int64)


def has_finite_weights(model: Model) -> bool:
    """Whether the network is a function of real numbers at all."""
    steps = () if model.scaling is None else model.scaling.steps
    if not all(values.all() for name, values in steps if name == "Div"):
        return False
    return all(np.isfinite(array).all() for array in _parameters(model))


def _parameters(model: Model) -> list[np.ndarray]:
    arrays = [array for layer in model.layers for array in (layer.weight, layer.bias)]
    if model.scaling is not None:
        arrays += [values for _, values in model.scaling.steps]
    return arrays


def _check_activation(activation: Nonlinearity) -> None:
    name, alpha = activation.name, activation.alpha
    if name not in ACTIVATIONS:
        raise InputError(f"The proof has no bounds for the activation {name!r}.")
    if name not in _LARGEST_ALPHA:
        return
    # The bounds need an increasing function that neither overflows nor loses its alpha.
    least, most = float(np.finfo(np.float32).tiny), _LARGEST_ALPHA[name]
    if alpha is None or not (alpha == 0 or least <= alpha <= most):
        raise InputError(f"The proof covers {name} with an alpha from 0 to {most:g}, not {alpha}.")


def check_encoding(encoding: Encoding) -> None:
    """Refuse an encoding that the proof does not cover."""
    source, kind, columns = encoding.source, encoding.kind, len(encoding.codes)
    if not ((source >= 0) & (source < columns)).all():
        raise InputError("The encoding reads a column that the input does not have.")
    if not np.isin(kind, list(Feature)).all():
        raise InputError("The encoding has a rule that the proof does not know.")
    compared = kind == Feature.EQUALS
    constant = encoding.constant[compared]
    if not encoding.codes[source[compared]].all() or (constant != np.floor(constant)).any():
        raise InputError("The encoding compares a value that is not the code of a category.")
    passed_on = source[(kind == Feature.VALUE) | (kind == Feature.FILLED)]
    if np.bincount(passed_on, minlength=1).max() > 1:
        raise InputError("The encoding passes on one column twice.")


def assumptions(model: Model) -> tuple[str, ...]:
    """What the claims about ``model`` rest on, in words."""
    bits = np.finfo(model.dtype).nmant + 1
    names = {layer.activation.name for layer in model.layers if layer.activation is not None}
    sentences = [
        f"The claims are about these rows, as rounded to {model.dtype}, and about no others.",
        f"The runtime computes each layer in IEEE {model.dtype} or better, rounding to nearest "
        f"(u = 2^-{bits}), in any order of summation, with or without fused multiply-add and "
        "flushing to zero.",
        "TF32, bfloat16, float16, quantisation and the merging of layers are outside the claim.",
    ]
    if smooth := sorted(names - {"relu", "leaky_relu"}):
        sentences.append(
            f"The runtime's {' and '.join(smooth)} errs by at most {SMOOTH_ERROR} u * max(1, |f|)."
        )
    if "softplus" in names:
        runtimes = "tract, OpenCV and onnx.reference before 1.23"
        sentences.append(f"{runtimes} are outside the claim: their softplus overflows.")
    if "tanh" in names:
        sentences.append("OpenCV before 5.1 is outside the claim: its tanh overflows.")
    if model.domain is not None:
        sentences.append("A radius or a margin covers only the inputs of the domain within it.")
    if model.squashed:
        sentences.append("The last Softmax or Sigmoid keeps apart logits that differ by 128 u.")
    return tuple(sentences)
