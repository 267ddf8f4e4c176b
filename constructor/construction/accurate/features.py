"""The outputs of the accurate method's layer 1, in fixed blocks of rows."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from constructor.construction.accurate import constants as c
from constructor.support.parallel import one_blas_thread

Response = Callable[[np.ndarray], np.ndarray]
"""What a node of layer 1 makes of its plane's values. Its slope is at most 1."""

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


@contextmanager
def block_map(jobs: int | None) -> Iterator[Map]:
    """An ordered ``map`` over local threads, whose results do not depend on ``jobs``.

    A pass over the blocks takes milliseconds and is repeated hundreds of times, so it is no work
    for joblib or for a cluster.
    """
    import joblib

    cores = joblib.cpu_count()
    pool = ThreadPoolExecutor(min(jobs, cores) if jobs and jobs > 0 else cores)
    try:
        with one_blas_thread():
            yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)


def blocks_of(rows: np.ndarray) -> list[np.ndarray]:
    """``rows`` in consecutive blocks of about equal size."""
    return np.array_split(rows, -(-len(rows) // c.BLOCK)) if len(rows) else []


@dataclass(frozen=True, eq=False)
class Features:
    """Layer 1's outputs, less ``mean`` and times ``scale``, followed by a constant.

    ``normals`` and ``offsets`` are already rounded to the type of the rows. A row's features have
    a length of about 1, so that one range of penalties suits all data.
    """

    normals: np.ndarray
    offsets: np.ndarray
    response: Response
    mean: np.ndarray
    scale: float

    @classmethod
    def measured(
        cls, normals: np.ndarray, offsets: np.ndarray, response: Response, sample: np.ndarray
    ) -> "Features":
        """The features of these planes, centred and scaled on the rows ``sample``."""
        normals, offsets = normals.astype(sample.dtype), offsets.astype(sample.dtype)
        outputs = response(sample @ normals.T + offsets)
        length = float(np.sqrt(outputs.var(axis=0, dtype=float).sum()))
        mean = outputs.mean(axis=0, dtype=float).astype(np.float32)
        return cls(normals, offsets, response, mean, 1 / (length or 1.0))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """The float32 features of ``points``, of shape (rows, planes + 1)."""
        values = points @ self.normals.T
        values += self.offsets
        features = np.empty((len(points), len(self.offsets) + 1), np.float32)
        np.subtract(self.response(values), self.mean, out=features[:, :-1])
        features[:, -1] = c.BIAS_FEATURE / self.scale
        features *= np.float32(self.scale)
        return features

    def on_outputs(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """``features @ weights`` as a weight (nodes, planes) and a bias on layer 1's outputs."""
        weight = weights[:-1].T.astype(float) * self.scale
        return weight, weights[-1] * c.BIAS_FEATURE - weight @ self.mean


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """The features of all rows. The first blocks are kept; the others are computed on demand."""

    features: Features
    points: np.ndarray
    blocks: list[np.ndarray]
    kept: list[np.ndarray]

    def block(self, index: int) -> np.ndarray:
        """The features of the rows ``blocks[index]``."""
        if index < len(self.kept):
            return self.kept[index]
        return self.features(self.points[self.blocks[index]])

    def times(self, weights: np.ndarray, each: Map) -> np.ndarray:
        """``features @ weights`` for all rows."""
        return self.by_row(each(lambda index: self.block(index) @ weights, range(len(self.blocks))))

    def by_row(self, results: Iterable[np.ndarray]) -> np.ndarray:
        """One result for each block, joined in the order of the rows."""
        return np.concatenate(list(results))[np.argsort(np.concatenate(self.blocks))]


def rounding_noise(matrix: FeatureMatrix, each: Map) -> np.ndarray:
    """For each row, what the proof charges a node of layer 2, over the norm of its weights.

    A sum of n terms is charged n * u times the sum of their sizes, in both layers, and the
    Cauchy-Schwarz inequality takes the weights out of that. Layer 2 counts as float32 in any
    model, since the scores are computed so here.
    """
    features = matrix.features
    planes, columns = features.normals.shape
    first = (columns + 4) * np.finfo(matrix.points.dtype).eps / 2
    second = (planes + 4) * np.finfo(np.float32).eps / 2
    # The triangular factor gives a row the same length as all the planes do, for less work.
    sizes = np.asarray(
        np.linalg.qr(np.abs(features.normals, dtype=float), "r"), matrix.points.dtype
    )
    fixed = first * np.linalg.norm(features.offsets) + second * np.linalg.norm(features.mean)
    fixed += c.ACTIVATION_ERROR * np.sqrt(planes)

    def of_block(index: int) -> np.ndarray:
        terms = np.linalg.norm(np.abs(matrix.points[matrix.blocks[index]]) @ sizes.T, axis=1)
        block = matrix.block(index)
        outputs = np.sqrt(np.einsum("ij,ij->i", block, block))
        return features.scale * (first * terms + fixed) + second * outputs

    return matrix.by_row(each(of_block, range(len(matrix.blocks))))
