"""What the bounds take from each activation: its error in a runtime, and its slope."""

import numpy as np

from constructor.model.activations import Nonlinearity

# Runtimes approximate the smooth activations. onnxruntime and tract err by up to 12 u.
SMOOTH_ERROR = 16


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
