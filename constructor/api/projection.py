"""The class-mean view as a scikit-learn transformer."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from constructor.errors import InputError
from constructor.geometry.class_means import mean_axes, project

_FLOATS = (np.float64, np.float32)


class ClassMeanProjection(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Project rows on the orthonormal axes along which the class means lie furthest apart.

    The axes are the leading eigenvectors of M, the sum of d d^T over the differences d of all
    pairs of class means (Tim Graute, "Linear separability of data, e. g. MNIST"). n classes give
    at most n - 1 of them. Further axes follow the variance that is left.

    Parameters
    ----------
    n_components : int, default=2
        The number of axes, at most the number of features.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The axes.
    eigenvalues_ : ndarray of shape (n_components,)
        M's eigenvalue for each axis; 0 for an axis that comes from the variance.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    means_ : ndarray of shape (n_classes, n_features)
        The mean of each class.
    mean_ : ndarray of shape (n_features,)
        The unweighted mean of ``means_``, which is projected to the origin.

    Examples
    --------
    >>> X = [[0, 0], [0, 4], [0, 8], [2, 0], [2, 4], [2, 8]]
    >>> view = ClassMeanProjection(n_components=1).fit(X, list("aaabbb"))
    >>> view.transform([[0, 7], [2, 7]]).round(6).tolist()
    [[-1.0], [1.0]]
    """

    mean_: np.ndarray
    components_: np.ndarray

    def __init__(self, n_components: int = 2) -> None:
        self.n_components = n_components

    def fit(self, X: Any, y: Any) -> "ClassMeanProjection":
        """Find the axes for the rows ``X``, of shape (N, n_features), with the labels ``y``."""
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=_FLOATS)
        check_classification_targets(y)
        count = self.n_components
        if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
            raise InputError(f"n_components must be a whole number from 1, not {count!r}.")
        if int(count) > X.shape[1]:
            raise InputError(f"n_components={count} is more than the {X.shape[1]} feature(s) of X.")
        classes, groups = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError("The class-mean view needs two classes, but y has one class.")
        found = mean_axes(X, groups, int(count))
        self.classes_, self.means_, self.mean_ = classes, found.means, found.centre
        self.components_, self.eigenvalues_ = found.axes, found.eigenvalues
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The coordinates of the rows ``X`` on the axes, of shape (N, n_components)."""
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=_FLOATS, reset=False)
        return project(X, self.mean_, self.components_).astype(X.dtype, copy=False)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
