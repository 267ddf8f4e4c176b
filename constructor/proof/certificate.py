"""What was proved, of which weights and rows, and on what assumptions."""

import hashlib
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from constructor.data.dataset import Dataset
from constructor.network.layers import Model
from constructor.proof.activations import SMOOTH_ERROR


@dataclass(frozen=True)
class Radii:
    """The certified radii of the rows, in the ``norm`` ("2" or "inf") and ``units`` named.

    Where a radius was ``asked`` for, ``share`` of the rows have it, and ``short_rows`` do not.
    """

    norm: str
    units: str
    least: float
    median: float
    asked: float | None = None
    share: float | None = None
    short_rows: tuple[int, ...] = ()


@dataclass(frozen=True)
class Guarantee:
    """The margin of a build: each row keeps its label within the Euclidean ``radius``.

    ``excused_rows`` lie too close to another class for that, and have ``excused_radii`` instead.
    ``short_rows`` are those at which `verify` could not confirm what a file states.
    """

    radius: float
    units: str
    excused_rows: tuple[int, ...] = ()
    excused_radii: tuple[float, ...] = ()
    short_rows: tuple[int, ...] = ()


@dataclass(frozen=True)
class Certificate:
    """The outcome of a proof. It is true, as a condition, only if both claims hold.

    exact: in real arithmetic, every row's own logit is strictly the largest.
    floating: the same holds in ``dtype``, for any order of summation.
    failed_rows: the rows, from 0, for which a claim is not proved.
    wrong_rows: those of them that are known to be wrong in real arithmetic.
    margin: a lower bound, in ``dtype``, on the lead of any row's own logit; None if there is none.
    evaluated_only: the activation has no error bound, so the rows were run and nothing is proved.
        ``failed_rows`` then holds the rows that came out wrong.
    dropped_rows: rows that ``conflicts`` left out before the proof, which says nothing of them.
    """

    rows: int
    dtype: str
    exact: bool
    floating: bool
    failed_rows: tuple[int, ...]
    wrong_rows: tuple[int, ...]
    margin: float | None
    weights_sha256: str
    data_sha256: str
    assumptions: tuple[str, ...]
    classes: tuple[str | int | float | bool, ...] = ()
    hidden: tuple[int, ...] = ()
    evaluated_only: bool = False
    dropped_rows: tuple[int, ...] = ()
    conflicts: str = "error"
    guarantee: Guarantee | None = None
    radii: Radii | None = None

    @property
    def proved(self) -> bool:
        """Whether both claims hold on every row, and so does the margin if one is stated."""
        return self.exact and self.floating and not (self.guarantee and self.guarantee.short_rows)

    @property
    def claims(self) -> dict[str, bool]:
        """The two claims by name, such as ``{"exact": True, "float32": True}``."""
        return {"exact": self.exact, self.dtype: self.floating}

    @property
    def verdict(self) -> str:
        """One of "proved", "not proved" and "evaluated only"."""
        if self.evaluated_only:
            return "evaluated only"
        return "proved" if self.proved else "not proved"

    def __bool__(self) -> bool:
        return self.proved

    def __str__(self) -> str:
        if self.proved:
            return f"proved on all {self.rows:,} rows, in real arithmetic and in {self.dtype}"
        if self.exact and self.floating:
            return "not proved: every row is right, but the stated margin is not certified"
        if not self.failed_rows and not self.evaluated_only:
            return "not proved: the model was changed after its proof"
        fault = "wrong" if self.evaluated_only else "failed"
        return f"{self.verdict}: {len(self.failed_rows):,} of {self.rows:,} rows {fault}"

    def for_dataset(self, dataset: Dataset) -> "Certificate":
        """This certificate with the labels, row numbers and dropped rows of the data's source."""

        def renumber(rows: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(dataset.rows[list(rows)].tolist())

        return replace(
            self,
            classes=dataset.schema.classes,
            failed_rows=renumber(self.failed_rows),
            wrong_rows=renumber(self.wrong_rows),
            dropped_rows=tuple(int(row) for row in dataset.dropped_rows),
            conflicts=dataset.conflicts,
            radii=self.radii and replace(self.radii, short_rows=renumber(self.radii.short_rows)),
        )

    def to_json(self) -> dict[str, Any]:
        """The certificate in JSON's types, as the commands print it and the model file holds it."""
        fields = {"verdict": self.verdict, "proved": self.claims, **_listed(vars(self))}
        for key in ("exact", "floating", "evaluated_only", "guarantee", "radii"):
            del fields[key]
        if self.guarantee is not None:
            fields["guarantee"] = _listed(asdict(self.guarantee))
        if self.radii is not None:
            # JSON has no infinity, which is the radius where no column can move.
            radii = _listed(asdict(self.radii))
            fields["radius"] = {key: None if x == np.inf else x for key, x in radii.items()}
        return fields


def _listed(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: list(x) if isinstance(x, tuple) else x for key, x in fields.items()}


def assumptions(model: Model) -> tuple[str, ...]:
    """What the claims about ``model`` rest on, in words."""
    if model.python_only:
        return ("The activation is a Python function with no error bound: nothing is proved.",)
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
        sentences.append("tract and OpenCV are outside the claim: their softplus overflows.")
    if model.squashed:
        sentences.append("The last Softmax or Sigmoid keeps apart logits that differ by 128 u.")
    return tuple(sentences)


def hash_weights(model: Model) -> str:
    """SHA-256 of all that decides the logits. Saved files hold it, so it must never change."""
    encoding = model.encoding
    tables = (encoding.source, encoding.kind, encoding.codes, encoding.optional)
    used = np.isin(encoding.kind, (1, 2))
    arrays = [np.asarray(table, np.int64) for table in tables]
    arrays.append(np.where(used, encoding.constant, 0).astype(model.dtype))
    if model.scaling is not None:
        arrays += [model.scaling.shift, model.scaling.factor]
    names = []
    for layer in model.layers:
        arrays += [layer.weight, layer.bias]
        f = layer.activation
        names.append("none" if f is None else f"{f.name}:{float(f.alpha or 0).hex()}")
    return _hash(" ".join(names), arrays)


def hash_data(X: np.ndarray, y: np.ndarray) -> str:
    """SHA-256 of the rows as the model takes them, and of their class indices."""
    return _hash("rows", [X, y])


def _hash(title: str, arrays: list[np.ndarray]) -> str:
    digest = hashlib.sha256(title.encode())
    for array in arrays:
        digest.update(f"|{array.dtype.name}{list(array.shape)}|".encode())
        digest.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data)
    return digest.hexdigest()
