"""A soft-margin plane between two sets whose hulls may meet, by Newton steps.

A plane is an array ``[w, b]``, and a row's score is ``w @ x + b``. Rows *inside* should score at
most -1 and rows *outside* at least 1. Each step solves a weighted least-squares problem on the
rows that fall short, which is a step of the squared-hinge SVM. A row that falls far short
gets less weight in the next step, so that the plane gives it up and fits the others.
"""

from typing import NamedTuple

import numpy as np

from constructor.geometry import soft_small
from constructor.geometry.kernels import compiled, is_small

# More rows than this for each unknown add next to nothing to a Newton step's curvature.
_ROWS_PER_UNKNOWN = 12


class Softness(NamedTuple):
    """How a soft plane weighs its aims.

    ridge: the price of steepness, in units of the variance of the rows that fall short.
    outside_weight: what a row outside counts for, against one inside.
    inside_scale, outside_scale: the shortfall at which a row keeps a quarter of its weight.
    steepest: a bound on ``|w|``, which keeps the margin wide.
    """

    ridge: float
    outside_weight: float = 1.0
    inside_scale: float = 1.0
    outside_scale: float = 1.0
    steepest: float = np.inf


def scores(points: np.ndarray, rows: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """The scores of ``points[rows]``, in the type of ``points``, without copying the rows."""
    if is_small(points):
        with np.errstate(all="ignore"):
            return np.asarray(points[rows] @ plane[:-1] + plane[-1], points.dtype)
    return _scores(points, rows, plane)


@compiled(fastmath=True)
def _scores(points: np.ndarray, rows: np.ndarray, plane: np.ndarray) -> np.ndarray:
    normal = plane.astype(points.dtype)
    result = np.empty(len(rows), points.dtype)
    for i in range(len(rows)):
        point = points[rows[i]]
        total = normal[-1]
        for k in range(len(point)):
            total += point[k] * normal[k]
        result[i] = total
    return result


def between(inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """The plane that scores -1 at the point ``inner`` and 1 at the point ``outer``."""
    inner, outer = inner.astype(float), outer.astype(float)
    normal = outer - inner
    normal *= 2 / max(normal @ normal, 1e-200)
    return np.append(normal, -normal @ (inner + outer) / 2)


def newton_plane(
    points: np.ndarray,
    inside: np.ndarray,
    outside: np.ndarray,
    start: np.ndarray,
    softness: Softness,
    steps: int,
) -> np.ndarray:
    """Improve the plane ``start`` between ``points[inside]`` and ``points[outside]``."""
    rows = np.concatenate([inside, outside])
    settings = np.array(softness, float)
    newton = soft_small.newton if is_small(points) else _newton
    return newton(points, rows, len(inside), start.copy(), settings, steps)


@compiled(fastmath=True)
def _newton(
    points: np.ndarray,
    rows: np.ndarray,
    split: int,
    plane: np.ndarray,
    settings: np.ndarray,
    steps: int,
) -> np.ndarray:
    count, width = len(rows), points.shape[1]
    shortfall = _scores(points, rows, plane)
    for i in range(count):
        shortfall[i] = 1 + shortfall[i] if i < split else 1 - shortfall[i]
    weight = np.empty(count, points.dtype)
    longest = min(settings[4], 1e18) ** 2
    boost = 1.0
    for _ in range(steps):
        _weigh(shortfall[:split], settings[1] ** -0.5, 1 / settings[2], weight[:split])
        _weigh(shortfall[split:], settings[1] ** 0.5, 1 / settings[3], weight[split:])
        curvature, descent, centre, total_weight = _normal_equations(
            points, rows, split, shortfall, weight
        )
        if total_weight == 0:
            break
        variance = 0.0
        for k in range(width):
            variance += curvature[k, k] / (total_weight * width)
        step = np.empty(width + 1)
        ridge = 0.0
        for _ in range(12):
            ridge = boost * settings[0] * max(variance, 1e-24)
            for k in range(width):
                step[k] = descent[k] - ridge * plane[k]
            _solve(curvature, ridge, step)
            length = 0.0
            for k in range(width):
                length += (plane[k] + step[k]) ** 2
            if length <= longest:
                break
            boost *= min(max(length / longest, 1.5), 100.0)
        step[width] = descent[width] / total_weight
        along = across = 0.0
        for k in range(width):
            step[width] -= centre[k] * step[k]
            along += ridge * plane[k] * step[k]
            across += ridge * step[k] * step[k]
        change = _scores(points, rows, step)
        for i in range(split, count):
            change[i] = -change[i]
        size = _line_search(shortfall, change, weight, along, across)
        for k in range(width + 1):
            plane[k] += size * step[k]
        moved = 0.0
        for i in range(count):
            shortfall[i] += size * change[i]
            moved += change[i] * change[i] if shortfall[i] > 0 else 0.0
        if size * size * moved < 1e-4:
            break
    return plane


@compiled(fastmath=True)
def _weigh(shortfall: np.ndarray, full: float, inverse_scale: float, weight: np.ndarray) -> None:
    one, scale, top = np.float32(1), np.float32(inverse_scale), np.float32(full)
    for i in range(len(shortfall)):
        excess = max(shortfall[i], np.float32(0)) * scale
        fade = one + excess * excess
        weight[i] = top / (fade * fade)


@compiled(fastmath=True)
def _normal_equations(
    points: np.ndarray, rows: np.ndarray, split: int, shortfall: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The scatter and negated gradient of the rows that fall short, about their weighted mean."""
    width = points.shape[1]
    short = np.empty(len(rows), np.int64)
    count, total_weight = 0, 0.0
    for i in range(len(rows)):
        short[count] = i
        count += (shortfall[i] > 0) & (weight[i] > 1e-3)
    centre = np.zeros(width, points.dtype)
    for i in short[:count]:
        point, share = points[rows[i]], weight[i]
        total_weight += share
        for k in range(width):
            centre[k] += share * point[k]
    for k in range(width):
        centre[k] /= max(total_weight, 1e-30)

    stride = 1 + count // max(_ROWS_PER_UNKNOWN * width, 256)
    sample = np.empty(((count + stride - 1) // stride, width), points.dtype)
    descent = np.zeros(width + 1, points.dtype)
    for place in range(count):
        i = short[place]
        point = points[rows[i]]
        residual = weight[i] * (-shortfall[i] if i < split else shortfall[i])
        descent[width] += residual
        for k in range(width):
            descent[k] += residual * (point[k] - centre[k])
        if place % stride == 0:
            root, row = np.sqrt(weight[i] * np.float32(stride)), sample[place // stride]
            for k in range(width):
                row[k] = root * (point[k] - centre[k])
    return np.dot(sample.T, sample), descent, centre, total_weight


@compiled(fastmath=True)
def _solve(matrix: np.ndarray, ridge: float, vector: np.ndarray) -> None:
    """Overwrite the head of ``vector`` with ``(matrix + ridge I)^-1`` of it, by Cholesky."""
    size = len(matrix)
    factor = np.empty((size, size))
    for i in range(size):
        row = factor[i]
        for j in range(i + 1):
            other, total = factor[j], np.float64(matrix[i, j])
            for k in range(j):
                total -= row[k] * other[k]
            if j < i:
                row[j] = total * other[j]
            else:
                # The diagonal is stored inverted. Its floor absorbs the matrix's rounding errors.
                row[i] = 1 / np.sqrt(max(total, 0.0) + ridge + 1e-5 * matrix[i, i])
        total = vector[i]
        for k in range(i):
            total -= row[k] * vector[k]
        vector[i] = total * row[i]
    for i in range(size - 1, -1, -1):
        row = factor[i]
        value = vector[i] * row[i]
        vector[i] = value
        for k in range(i):
            vector[k] -= row[k] * value


@compiled(fastmath=True)
def _line_search(
    shortfall: np.ndarray, change: np.ndarray, weight: np.ndarray, along: float, across: float
) -> float:
    """The step size that minimises the weighted squared hinge, which is convex in it."""
    size = 1.0
    zero = shortfall.dtype.type(0)
    for _ in range(6):
        slope, second, trial = zero, zero, shortfall.dtype.type(size)
        for i in range(len(shortfall)):
            value = shortfall[i] + trial * change[i]
            rate = weight[i] * change[i] if value > 0 else zero
            slope += rate * value
            second += rate * change[i]
        correction = (slope + along + size * across) / (second + across + 1e-30)
        size = min(max(size - correction, size / 16), 16.0)
        if abs(correction) < 0.05 * size:
            break
    return size
