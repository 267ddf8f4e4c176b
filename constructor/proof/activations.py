"""The six activations on arrays. All are increasing, so an interval's ends bound its image."""

import numpy as np

from constructor.network.layers import Nonlinearity

# Runtimes approximate the smooth activations. onnxruntime and tract err by up to 12 u.
SMOOTH_ERROR = 16


def activate(activation: Nonlinearity | None, values: np.ndarray) -> np.ndarray:
    """The activation of ``values``, in their type. May overwrite them."""
    if activation is None:
        return values
    if activation.function is not None:
        return np.asarray(activation.function(values), dtype=values.dtype)
    alpha = values.dtype.type(activation.alpha or 0)
    match activation.name:
        case "relu":
            return np.maximum(values, 0, out=values)
        case "leaky_relu":
            return np.maximum(values, alpha * values, out=values)
        case "tanh":
            return np.tanh(values, out=values)
        case "sigmoid":
            return 1 / (1 + np.exp(-np.clip(values, -80, 80)))
        case "elu":
            return np.maximum(values, 0) + alpha * np.expm1(np.clip(values, -80, 0))
        case "softplus":
            # Clipping spares slow subnormals, and moves the result by less than 2e-35.
            return np.maximum(values, 0) + np.log1p(np.exp(-np.minimum(np.abs(values), 80)))
    raise ValueError(f"Unknown activation {activation.name!r}.")


def activation_error(
    activation: Nonlinearity | None, results: np.ndarray, unit: float
) -> np.ndarray:
    """How far a runtime with the rounding unit ``unit`` may be from the true ``results``."""
    if activation is None or activation.name == "relu":
        return np.zeros_like(results)
    if activation.name == "leaky_relu":
        return unit * np.abs(results)
    return SMOOTH_ERROR * unit * np.maximum(np.abs(results), max(1.0, activation.alpha or 0))


def softplus_thresholds(dtype: np.dtype) -> tuple[int, int]:
    """The range of thresholds over which torch may return x for softplus(x), within rounding."""
    return 20 if dtype == np.float32 else 36, 80


def steepest_slope(activation: Nonlinearity | None) -> float:
    """The activation's Lipschitz constant."""
    if activation is None:
        return 1.0
    return 0.25 if activation.name == "sigmoid" else max(1.0, activation.alpha or 0)
