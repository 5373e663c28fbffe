"""Matrix products whose entries do not depend on what else is in the matrices.

A BLAS adds up a row's terms in an order that depends on the shapes, so a score would change in its last bits with the
other trials. Here each row is first rounded to 26 bits of its length. Every product and partial sum then fits a double,
so all orders give the same result. The rounding is finer than single precision's.
"""

from collections.abc import Callable

import numpy as np

from bbfdask.matrices import stretches

_BITS = 26
_STEP_ROWS = 512  # enough for a fast product, and few enough for the temporary arrays to stay in the cache
_PAIR_VALUES = 2**16
_DENSE_SHARE = 1 / 25  # of all pairs, from which on one whole product is quicker than the pairs one by one


def rounded(rows: np.ndarray) -> np.ndarray:
    """Return `rows` (n, D) in double precision, rounded so that the product of any two rounded rows is exact.

    >>> rounded(np.array([[0.6, 0.8]])) * 2**26
    array([[40265318., 53687091.]])
    """
    rows = rows.astype(np.float64, order="C")
    # The factor keeps rows of length one clear of a power of two, and their products still under 2**53 steps.
    exponent = np.frexp(0.75 * np.sqrt(np.vecdot(rows, rows)))[1][:, None]
    # Doubles of this size lie one step apart, so adding it rounds.
    large = np.ldexp(1.5, exponent - _BITS + 52)
    rows += large
    rows -= large
    return rows


def in_steps(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    """Return ``function(rows)``, for a function of each row alone, without large temporary arrays."""
    first = function(rows[:_STEP_ROWS])
    if len(rows) <= _STEP_ROWS:
        return first
    result = np.empty((len(rows), first.shape[1]), first.dtype)
    result[:_STEP_ROWS] = first
    for start in range(_STEP_ROWS, len(rows), _STEP_ROWS):
        result[start : start + _STEP_ROWS] = function(rows[start : start + _STEP_ROWS])
    return result


def of_pairs(left: np.ndarray, right: np.ndarray, left_row: np.ndarray, right_row: np.ndarray) -> np.ndarray:
    """Return the product of ``left[left_row[i]]`` and ``right[right_row[i]]`` for each i. Both must be `rounded`."""
    if len(left_row) >= _DENSE_SHARE * len(left) * len(right):
        return (right @ left.T)[right_row, left_row]
    steps = stretches(np.full(len(left_row), left.shape[1]), _PAIR_VALUES)
    return np.concatenate([np.empty(0), *(np.vecdot(left[left_row[step]], right[right_row[step]]) for step in steps)])
