"""The exact numbers that floats stand for.

A file that says 0.1 means one tenth, and a pixel means a multiple of 1/255; a float only comes
near. The difference decides whether hulls that just touch do touch. So each column has a
denominator q, and its float x stands for round(x * q) / q. Where q is 1, x stands for itself.
"""

import math

import numpy as np

PIXEL_LEVELS = 255

_MOST_PLACES = 22  # Higher powers of ten are not floats.
_MOST_DIGITS = 12  # With more, a float that never was a decimal could pass for one by chance.
_VALUES_A_BLOCK = 2**18  # Small, so that data that is not pixels is found out at once.


def find_denominators(points: np.ndarray) -> np.ndarray:
    """For each column the q for which all its values are the floats nearest to multiples of 1/q.

    That is 255 throughout for pixels, else the least power of ten that does it, else 1.

    >>> find_denominators(np.array([[0.1, 7, 1 / 3], [0.25, 8, 0.5]]))
    array([100.,   1.,   1.])
    """
    if _are_pixels(points):
        return np.full(points.shape[1], float(PIXEL_LEVELS))
    return np.array([_power_of_ten(column.astype(float)) for column in points.T])


def _are_pixels(points: np.ndarray) -> bool:
    only_fifths = True
    for block in np.array_split(points, 1 + points.size // _VALUES_A_BLOCK):
        values = block.astype(float, copy=False)
        levels = np.rint(np.clip(values, 0, 1) * PIXEL_LEVELS)
        if not np.array_equal(levels / PIXEL_LEVELS, values):
            return False
        only_fifths = only_fifths and not (levels % (PIXEL_LEVELS // 5)).any()
    return not only_fifths


def _power_of_ten(column: np.ndarray) -> float:
    size = float(np.abs(column).max())
    misfits = column[:0]
    for places in range(_MOST_PLACES + 1):
        q = float(10**places)
        if size * q >= 10**_MOST_DIGITS:
            break
        if (np.rint(misfits * q) / q == misfits).all():
            misfits = column[np.rint(column * q) / q != column][:16]
            if not len(misfits):
                return q
    return 1.0


def as_integers(rows: np.ndarray, denominators: np.ndarray) -> tuple[np.ndarray, int]:
    """Python integers Z and a divisor D, such that the float64 ``rows`` stand for Z / D."""
    values = np.where(denominators == 1, rows, np.rint(rows * denominators))
    common = math.lcm(*(int(q) for q in set(denominators.tolist())))
    filled = np.nonzero(values)
    fraction, exponent = np.frexp(values[filled])
    digits = np.ldexp(fraction, 53).astype(np.int64)
    zeros = np.bitwise_count((digits & -digits) - 1).astype(np.int64)
    exponent = exponent - 53 + zeros
    least = int(exponent.min(initial=0))
    multiples = np.array([common // int(q) for q in denominators], object)
    integers = np.zeros(values.shape, object)
    shifts = (exponent - least).astype(object)
    integers[filled] = ((digits >> zeros).astype(object) << shifts) * multiples[filled[1]]
    return integers, common << -least
