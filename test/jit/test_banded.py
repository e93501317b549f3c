"""Banded systems, against LAPACK."""

import numpy as np
import pytest
from scipy.linalg import solveh_banded

from glass_kernels.banded import solve_banded


@pytest.mark.parametrize("width", [2, 3, 4])
@pytest.mark.parametrize(("n", "columns"), [(1, 1), (2, 7), (3, 3), (4, 9), (500, 7), (50, 130)])
def test_any_shape_agrees_with_a_dense_solve(n, columns, width):
    rng = np.random.default_rng(0)
    bands, b = rng.uniform(-1, 1, (width, n)), rng.normal(size=(n, columns))
    bands[0] += 8
    lower = sum(np.diag(band[: n - d], -d) for d, band in enumerate(bands[:n]))
    expected = np.linalg.solve(lower + np.tril(lower, -1).T, b)
    np.testing.assert_allclose(solve_banded(bands, b), expected, atol=1e-14)


def test_a_stiff_smoother_is_as_accurate_as_lapack():
    """Third differences with weights of 1e-9, so the condition number is about 1e11."""
    n, rng = 2000, np.random.default_rng(0)
    differences = np.diff(np.eye(n), 3, axis=0)
    matrix = differences.T @ differences + np.diag([1e9, *[2e-9] * (n - 2), 1e9])
    bands = np.array([np.pad(np.diag(matrix, -d), (0, d)) for d in range(4)])
    x = rng.normal(size=(n, 7))
    b = matrix @ x
    ours, theirs = solve_banded(bands, b), solveh_banded(bands, b, lower=True)
    assert abs(ours - x).max() < min(10 * abs(theirs - x).max(), 1e-4)
