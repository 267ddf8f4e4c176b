"""Centring and scaling of features, as the saved graph does it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Scaling:
    """``(features - shift) * factor``, both of shape (features,) and of the model's type.

    Our factors are powers of two, so a runtime that multiplies out gets the same result.
    """

    shift: np.ndarray
    factor: np.ndarray

    def apply(self, features: np.ndarray) -> np.ndarray:
        """The scaled features, in the type of ``features``."""
        scaled = features - self.shift.astype(features.dtype)
        scaled *= self.factor.astype(features.dtype)
        return scaled
