"""Products that are exact, and so the same in any company."""

from fractions import Fraction

import numpy as np
import pytest

from bbfdask.models.products import in_steps, of_pairs, rounded


def rows(seed, n, width):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, width)) * 10.0 ** rng.integers(-8, 8, (n, 1))


@pytest.mark.parametrize("width", [1, 7, 4096])
def test_a_product_of_rounded_rows_has_no_rounding_error(width):
    alike = np.full((1, width), 1.33 / width**0.5)  # as long as a row may be for its step
    left, right = rounded(np.vstack([rows(0, 2, width), alike])), rounded(np.vstack([rows(1, 2, width), alike]))
    exact = [[sum(Fraction(a) * Fraction(b) for a, b in zip(x, y, strict=True)) for y in right] for x in left]
    assert [list(map(Fraction, row)) for row in left @ right.T] == exact


def test_rounding_is_finer_than_single_precision():
    left, right = rows(0, 50, 256), rows(1, 50, 256)
    scale = np.outer(np.linalg.norm(left, axis=1), np.linalg.norm(right, axis=1))
    assert np.abs((rounded(left) @ rounded(right).T - left @ right.T) / scale).max() < 6e-8
    assert not rounded(np.zeros((1, 3))).any()


@pytest.mark.parametrize("n_pairs", [3, 700, 20_000])
def test_pairs_score_alike_few_or_many(n_pairs):
    left, right = in_steps(rounded, rows(0, 1100, 200)), rounded(rows(1, 40, 200))
    i, j = (np.random.default_rng(n).integers(n, size=n_pairs) for n in (1100, 40))
    np.testing.assert_array_equal(of_pairs(left, right, i, j), (left @ right.T)[i, j])
