"""Wolfe's minimum-norm-point method for two hulls, on the Gram matrix of a working set.

The signed rows v_i carry weights that sum to 1 on each side, and the aim is the shortest
w = sum of weight_i * v_i. The rows with positive weight are the *corral*. Their Gram matrix, with
``lift`` added between rows of one side, is positive definite, and its upper Cholesky ``factor`` is
updated as rows come and go.

Everything is a correction to the given ``scores`` (v_i . w). A caller that recomputes them from
the rows between calls thus refines iteratively, and wins back the digits that a Gram matrix loses.
"""

import math

import numpy as np

from constructor.geometry.kernels import compiled

_EPSILON = 2.0**-52
_LEAST_PIVOT = 16 * _EPSILON  # A smaller share of the diagonal is only rounding.
_STEPS_A_ROW = 4  # Rounding can make the method cycle. The caller goes on with fresh scores.


@compiled
def shorten(
    gram: np.ndarray,
    side: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray,
    change: np.ndarray,
    factor: np.ndarray,
    corral: np.ndarray,
    size: int,
    factored: int,
    lift: float,
    target: float,
    tolerance: float,
) -> int:
    """Shorten w until no row can, or until |w|^2 <= ``target``. Returns the corral's new size.

    ``corral[:size]`` is the corral, and ``factor`` already holds its first ``factored`` rows.
    ``weights`` are updated in place, and ``change`` gathers the same steps with all their digits.
    """
    count = len(side)
    work = np.zeros((5, count))
    excess, moved = work[3], work[4]
    level = np.zeros(2)
    for place in range(factored, size):
        _append(gram, side, factor, corral, place, lift, work[0])
    noise = 0.0
    for step in range(_STEPS_A_ROW * count):
        level[0] = level[1] = 0.0
        for place in range(size):
            row = corral[place]
            level[side[row]] += weights[row] * scores[row]
        if step > 0:
            square = level[0] + level[1]
            entering, violation = -1, max(tolerance * square / 2, noise)
            for row in range(count):
                if weights[row] == 0.0 and level[side[row]] - scores[row] > violation:
                    entering, violation = row, level[side[row]] - scores[row]
            if entering < 0 or square <= max(target, noise):
                break
            corral[size] = entering
            _append(gram, side, factor, corral, size, lift, work[0])
            size += 1
        for place in range(size):
            excess[place] = scores[corral[place]] - level[side[corral[place]]]
        size = _minor_cycle(side, weights, factor, corral, size, work)
        travel = 0.0
        for row in range(count):
            if moved[row] != 0.0:
                _add(scores, moved[row], gram[row])
                change[row] += moved[row]
                travel += abs(moved[row]) * gram[row, row]
                moved[row] = 0.0
        noise = max(noise, 8 * _EPSILON * travel)
        if step > 0 and travel == 0.0:
            break
    return size


@compiled
def _minor_cycle(
    side: np.ndarray,
    weights: np.ndarray,
    factor: np.ndarray,
    corral: np.ndarray,
    size: int,
    work: np.ndarray,
) -> int:
    """Wolfe's minor cycle: head for the corral's affine minimum, dropping rows on the way."""
    step, excess, moved = work[2], work[3], work[4]
    while size > 2:
        _newton_step(side, factor, corral, size, work)
        share, leaving = 1.0, -1
        for place in range(size):
            weight = weights[corral[place]]
            if step[place] < 0.0 and weight + share * step[place] <= 0.0:
                share, leaving = weight / -step[place], place
            elif weight == 0.0 and not step[place] > 0.0:
                share, leaving = 0.0, place
        for place in range(size):
            row = corral[place]
            shift = -weights[row] if place == leaving else max(share * step[place], -weights[row])
            weights[row] += shift
            moved[row] += shift
            excess[place] *= 1.0 - share
        if leaving < 0:
            break
        _remove(factor, size, leaving)
        size -= 1
        for place in range(leaving, size):
            corral[place], excess[place] = corral[place + 1], excess[place + 1]
    return size


@compiled
def _newton_step(
    side: np.ndarray, factor: np.ndarray, corral: np.ndarray, size: int, work: np.ndarray
) -> None:
    """The step that levels the corral's scores on each side and keeps both sums of weights."""
    on_a, on_b, step, excess = work[0], work[1], work[2], work[3]
    for i in range(size):
        on_b[i] = side[corral[i]]
        on_a[i] = 1.0 - on_b[i]
        step[i] = -excess[i]
    aa = ab = bb = along_a = along_b = 0.0
    for i in range(size):
        a, b, s = on_a[i] / factor[i, i], on_b[i] / factor[i, i], step[i] / factor[i, i]
        on_a[i], on_b[i], step[i] = a, b, s
        aa, ab, bb = aa + a * a, ab + a * b, bb + b * b
        along_a, along_b = along_a + a * s, along_b + b * s
        row = factor[i, i + 1 : size]
        _add(on_a[i + 1 :], -a, row)
        _add(on_b[i + 1 :], -b, row)
        _add(step[i + 1 :], -s, row)
    determinant = aa * bb - ab * ab
    a = (along_a * bb - along_b * ab) / determinant
    b = (along_b * aa - along_a * ab) / determinant
    for i in range(size - 1, -1, -1):
        row, later = factor[i, i + 1 : size], step[i + 1 :]
        total = 0.0
        for j in range(len(row)):
            total += row[j] * later[j]
        step[i] = (step[i] - a * on_a[i] - b * on_b[i] - total) / factor[i, i]


@compiled
def _append(
    gram: np.ndarray,
    side: np.ndarray,
    factor: np.ndarray,
    corral: np.ndarray,
    size: int,
    lift: float,
    column: np.ndarray,
) -> None:
    """Extend the factor by the row ``corral[size]``."""
    new = corral[size]
    for i in range(size):
        column[i] = gram[new, corral[i]] + (lift if side[corral[i]] == side[new] else 0.0)
    pivot = diagonal = gram[new, new] + lift
    for i in range(size):
        entry = column[i] / factor[i, i]
        factor[i, size] = entry
        pivot -= entry * entry
        _add(column[i + 1 :], -entry, factor[i, i + 1 : size])
    # A row that depends on the corral gets a tiny pivot, hence a long step that drops another.
    factor[size, size] = math.sqrt(max(pivot, _LEAST_PIVOT * diagonal))


@compiled
def _remove(factor: np.ndarray, size: int, place: int) -> None:
    """Delete a column of the factor, and make it triangular again by Givens rotations."""
    for i in range(size):
        row = factor[i, max(place, i - 1) : size]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    for i in range(place, size - 1):
        upper, lower = factor[i, i : size - 1], factor[i + 1, i : size - 1]
        radius = math.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
        cosine, sine = upper[0] / radius, lower[0] / radius
        for j in range(len(upper)):
            above, below = upper[j], lower[j]
            upper[j] = cosine * above + sine * below
            lower[j] = cosine * below - sine * above


@compiled
def _add(total: np.ndarray, multiple: float, vector: np.ndarray) -> None:
    for j in range(len(vector)):
        total[j] += multiple * vector[j]
