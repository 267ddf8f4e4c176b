"""The scikit-learn classifier."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from constructor.api.building import construct
from constructor.data.arrays import without_torch
from constructor.data.features import typical_row
from constructor.data.load import arrays_for_model, from_arrays
from constructor.errors import InputError
from constructor.model.inference import logits
from constructor.options import Options


class ConstructedClassifier(ClassifierMixin, BaseEstimator):
    """A network with two hidden layers that is proved to get every training row right.

    Its logits come from geometry, not from a likelihood, so there is no ``predict_proba``.

    Parameters
    ----------
    method, activation, slope, solver, margin, scale, default_class, max_nodes, jobs, seed
        As for `constructor.build`.
    dtype : {"float32", "float64", "int8"}
        The type of the network's input and weights.
    conflicts : {"error", "drop", "majority"}
        What to do with equal rows that have different labels.
    categorical : list of str, optional
        Columns that hold categories although they look like numbers.
    handle_unknown : {"error", "impute"}
        What to do in `predict` with a new category, or a missing value in a column that had
        none. "impute" puts the column's most frequent category or its median in their place.

    Attributes
    ----------
    network_ : constructor.Network
    certificate_ : constructor.Certificate
    classes_ : ndarray of shape (n_classes,)
    dropped_rows_ : ndarray
        The training rows that ``conflicts`` left out, from 0.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only where the columns of ``X`` had names.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["even", "odd", "odd", "even"]
    >>> ConstructedClassifier().fit(X, y).predict(X).tolist()
    ['even', 'odd', 'odd', 'even']
    """

    def __init__(
        self,
        *,
        method: str = "compact",
        activation: str | Callable[[Any], Any] = "relu",
        slope: float | None = None,
        solver: str = "auto",
        margin: float | None = None,
        scale: str = "auto",
        default_class: Any = None,
        max_nodes: int | None = None,
        jobs: int | None = None,
        seed: int = 0,
        dtype: str = "float32",
        conflicts: str = "error",
        categorical: Sequence[str] | None = None,
        handle_unknown: str = "error",
    ) -> None:
        self.method = method
        self.activation = activation
        self.slope = slope
        self.solver = solver
        self.margin = margin
        self.scale = scale
        self.default_class = default_class
        self.max_nodes = max_nodes
        self.jobs = jobs
        self.seed = seed
        self.dtype = dtype
        self.conflicts = conflicts
        self.categorical = categorical
        self.handle_unknown = handle_unknown

    def fit(self, X: Any, y: Any, parts: Any = None) -> Self:
        """Construct the network and prove it, or raise `NotProvedError`.

        ``X`` has the shape (n_samples, n_features). ``parts``, of the shape (n_samples,) like
        ``y``, names each row's part in a decomposition of your own. After a failure, the estimator
        is as it was before.
        """
        before = dict(vars(self))
        try:
            return self._fit(X, y, parts)
        except BaseException:
            # The names and number of the columns are set early, and must not outlive a failure.
            self.__dict__ = before
            raise

    def _fit(self, X: Any, y: Any, parts: Any) -> Self:
        options = Options(**{field.name: getattr(self, field.name) for field in fields(Options)})
        if self.handle_unknown not in ("error", "impute"):
            raise InputError(f"handle_unknown is 'error' or 'impute', not {self.handle_unknown!r}.")
        X = self._checked(X, reset=True)
        y = column_or_1d(without_torch(y), warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        classes = np.unique(y)
        dataset = from_arrays(
            X,
            y,
            dtype=options.input_dtype,
            classes=classes,
            conflicts=self.conflicts,
            categorical=self.categorical,
            parts=parts,
        )
        self.network_ = construct(dataset, options)
        self.certificate_ = self.network_.certificate
        self.classes_ = np.unique(y[dataset.rows]) if dataset.dropped_rows else classes
        self.dropped_rows_ = np.array(self.certificate_.dropped_rows, dtype=np.intp)
        impute = self.handle_unknown == "impute"
        self._stand_ins = typical_row(dataset.schema.columns, dataset.X) if impute else None
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The label of each row."""
        winners = self._logits(X).argmax(axis=1)
        return np.asarray(self.classes_[winners])

    def decision_function(self, X: Any) -> np.ndarray:
        """The logits, of the shape (n_samples, n_classes).

        With two classes, their difference: one number a row, positive for ``classes_[1]``.
        """
        scores = self._logits(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def __getstate__(self) -> dict[str, Any]:
        # The network's bytes hold the certificate, in a form that outlives its class.
        return {key: x for key, x in super().__getstate__().items() if key != "certificate_"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "network_" in state:
            self.certificate_ = self.network_.certificate

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags

    def _logits(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        model, schema = self.network_.model, self.network_.schema
        X = self._checked(X, reset=False)
        rows = arrays_for_model(
            X, None, schema, model.encoding, model.dtype, stand_ins=self._stand_ins
        )
        return logits(model, rows.X)

    def _checked(self, X: Any, reset: bool) -> Any:
        """Hold ``X`` to scikit-learn's conventions, but let a frame keep its names and types."""
        rows = X if hasattr(X, "columns") else self._as_matrix(without_torch(X))
        validate_data(self, rows, reset=reset, skip_check_array=True)
        return rows

    def _as_matrix(self, X: Any) -> Any:
        rules = {"accept_sparse": True, "ensure_all_finite": False, "estimator": self}
        try:
            return check_array(X, **rules)
        except ValueError:
            # Text is welcome, as categories. Whatever else is wrong is raised here again.
            check_array(X, dtype=None, **rules)
            return np.asarray(X, dtype=object)
