"""Generated data for the benchmarks: shapes that no plane fits, a table, clusters and noise."""

import numpy as np

Rows = tuple[np.ndarray, np.ndarray]


def parity(bits: int) -> Rows:
    X = (np.arange(2**bits)[:, None] >> np.arange(bits)) & 1
    return X, X.sum(axis=1) % 2


def checkerboard(rows: int) -> Rows:
    X = np.random.default_rng(0).random((rows, 2))
    return X, np.floor(8 * X).sum(axis=1).astype(int) % 2


def nested_circles(rows: int, circles: int = 6) -> Rows:
    angle = np.random.default_rng(0).uniform(0, 2 * np.pi, rows)
    radius = 1 + np.arange(rows) % circles
    return radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]), radius % 2


def random_labels(rows: int, features: int = 5) -> Rows:
    rng = np.random.default_rng(0)
    return rng.random((rows, features)), rng.integers(0, 2, rows)


def lookup_table(rows: int) -> Rows:
    """The quintile of a smooth function on the unit cube in four dimensions."""
    X = np.random.default_rng(0).random((rows, 4))
    value = np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] ** 2
    return X, np.searchsorted(np.quantile(value, [0.2, 0.4, 0.6, 0.8]), value)


def clusters(rows: int, columns: int, classes: int) -> Rows:
    """Two round clusters a class, in 8 dimensions, which the columns mix and add noise to."""
    rng = np.random.default_rng(0)
    centres, cluster = 2 * rng.standard_normal((2 * classes, 8)), np.arange(rows) % (2 * classes)
    hidden = centres[cluster] + 0.8 * rng.standard_normal((rows, 8))
    X = hidden @ np.linalg.qr(rng.standard_normal((columns, 8)))[0].T
    X += 0.1 * rng.standard_normal(X.shape)
    return X.astype(np.float32), cluster % classes
