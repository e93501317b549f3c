"""Runs an operator over a batch in each of the ways that a test compares with its oracle."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import glass_kernels as glass

COUNT = 53  # odd, so that no launch divides evenly


class Runner:
    """Calls operators as a kernel of one precision, or (`compiled` false) on Python floats."""

    def __init__(self, dtype, compiled, device):
        self.dtype, self.compiled, self.device = np.dtype(dtype), compiled, device
        self.eps = float(np.finfo(dtype).eps)
        self.tolerance = 2e-6 if dtype == "float32" else 1e-13
        self.rng = np.random.default_rng(5)

    def rounded(self, x):
        """x as the operator will see it, in float64 for the oracle."""
        return np.asarray(x, self.dtype).astype(float)

    def normal(self, *shape, count=COUNT):
        return self.rounded(self.rng.normal(size=(count, *shape)))

    def unit(self, size, count=COUNT):
        x = self.rng.normal(size=(count, size))
        return self.rounded(x / np.linalg.norm(x, axis=1, keepdims=True))

    def rotations(self):
        return self.rounded(Rotation.from_quat(self.unit(4)).as_matrix())

    def poses(self):
        return np.hstack([self.unit(3), self.unit(4)])

    def __call__(self, op, *args, **options):
        """Arrays and lists have a row per problem; a number or None serves them all."""
        args = [np.asarray(a) if isinstance(a, list | np.ndarray) else a for a in args]
        rows = [isinstance(a, np.ndarray) for a in args]
        if self.compiled:
            args = [
                a.astype(self.dtype) if row and a.dtype != np.uint32 else a
                for a, row in zip(args, rows)
            ]
            result = glass.batched(op, device=self.device, **options)(*args)
            return [r.numpy() for r in result] if isinstance(result, tuple) else result.numpy()
        count = len(args[rows.index(True)])
        results = [
            op(*[a[i].tolist() if row else a for a, row in zip(args, rows)], **options)
            for i in range(count)
        ]
        first = results[0]
        nested = type(first) is tuple and any(isinstance(x, tuple) for x in first)
        if nested or hasattr(first, "_fields"):
            return [np.array(column) for column in zip(*results)]
        return np.array(results)

    def close(self, actual, expected, scale=1.0):
        """Within the stated accuracy, for results of size `scale`. NaN must match NaN."""
        np.testing.assert_allclose(actual, expected, rtol=0, atol=scale * self.tolerance)


@pytest.fixture(params=["float32", "float64", "python"], name="run")
def run_fixture(request, device):
    compiled = request.param != "python"
    return Runner(request.param if compiled else "float64", compiled, device)


def apply(matrices, vectors):
    return np.einsum("nij,nj->ni", matrices, vectors)


def transposed(matrices):
    return np.swapaxes(matrices, -1, -2)


def each(function, *args):
    return np.array([function(*row) for row in zip(*args)])


def slope(function, x, step=1e-6):
    """Central differences of a function of an array, entry by entry."""
    return (function(x + step) - function(x - step)) / (2 * step)


def gradient(function, x, step=1e-6):
    """Central differences of a scalar function of a vector."""
    return np.array([function(x + e) - function(x - e) for e in step * np.eye(len(x))]) / (2 * step)
