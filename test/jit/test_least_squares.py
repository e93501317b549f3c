import mpmath
import numpy as np
import pytest
from jit_support import run_compiled

from glass_kernels import jit
from glass_kernels.least_squares import LeastSquares

SHAPES = {
    "dense": np.ones((6, 7)),
    "tall": np.ones((6, 2)),
    "wide": np.ones((2, 20)),
    "tree and a wide row": np.r_[
        np.kron(np.c_[np.ones(4), np.eye(4)], np.ones((3, 3))), np.ones((1, 15))
    ],
    "empty row and column": np.array([[1, 0, 1], [0, 0, 0]]),
}


@pytest.mark.parametrize("name", SHAPES)
def test_on_floats_against_numpy(name):
    rng = np.random.default_rng(0)
    A = SHAPES[name] * rng.normal(size=SHAPES[name].shape)
    s, u, b = rng.uniform(0.1, 2, A.shape[1]), rng.normal(size=A.shape[1]), rng.normal(size=len(A))
    factors = LeastSquares(s.tolist(), A.tolist())
    x = np.linalg.lstsq(np.r_[np.diag(s), A], np.r_[u, b], rcond=None)[0]
    for found, expected in zip(factors.solve(u, b), (x, u - s * x, b - A @ x)):
        np.testing.assert_allclose(found, expected, atol=1e-12)
    inverse = np.linalg.solve(np.diag(s**2) + A.T @ A, u)
    np.testing.assert_allclose(factors.apply_inverse(u), inverse, atol=1e-11)


def test_float32_copes_with_weights_fifteen_orders_apart(device):
    diagonal = [1e-3, 1e-3, 1e12, 1e-3, 1e-3, 1.0, 1e-3]
    data = np.random.default_rng(1).normal(size=(20, 4, 8)).astype(np.float32)
    data[:, 0] *= 1e3

    def formula(values):
        rows = [values[r : r + 8] for r in range(0, 32, 8)]
        return (
            LeastSquares(diagonal, [r[:7] for r in rows]).solve([0.0] * 7, [r[7] for r in rows]).x
        )

    for rows, found in zip(data, run_compiled(formula, data.reshape(20, 32), device, jit.FLOAT32)):
        with mpmath.workdps(60):
            A, b = mpmath.matrix(rows[:, :7].tolist()), mpmath.matrix(rows[:, 7].tolist())
            exact = mpmath.lu_solve(A.T * A + mpmath.diag(diagonal) ** 2, A.T * b)
        exact = np.array(exact.tolist(), float).ravel()
        assert np.linalg.norm(found - exact) < 1e-3 * np.linalg.norm(exact)
