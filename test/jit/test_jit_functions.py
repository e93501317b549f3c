"""The polynomial functions against mpmath, and derivatives against its differentiation."""

import mpmath
import numpy as np
import pytest
from jit_support import DTYPES, run_compiled

from glass_kernels import jit

SMALL = np.geomspace(1e-20, 1, 150)
SIGNED = np.r_[SMALL, -SMALL, np.linspace(-30, 30, 301)]
DOMAINS = {
    "sin": np.r_[SIGNED, np.linspace(-1e3, 1e3, 200)],
    "cos": np.r_[SIGNED, np.linspace(-1e3, 1e3, 200)],
    "exp": np.r_[SIGNED, -80, 88],
    "expm1": SIGNED,
    "tanh": SIGNED,
    "log": np.r_[np.geomspace(1e-42, 3e38, 400), 1 + SMALL[-60:]],
    "log1p": np.r_[SMALL, -0.9 * SMALL, np.geomspace(1, 1e30, 50)],
    "asin": np.r_[SMALL, np.linspace(-1, 1, 201)],
    "acos": np.linspace(-1, 1, 201),
}


@pytest.mark.parametrize("precision", DTYPES)
@pytest.mark.parametrize("name", DOMAINS)
def test_within_four_units_in_the_last_place(device, name, precision):
    x = DOMAINS[name].astype(DTYPES[precision])
    found = run_compiled(lambda v: [getattr(jit, name)(v[0])], x[:, None], device, precision)[:, 0]
    with mpmath.workdps(40):
        exact = np.array([float(getattr(mpmath, name)(float(v))) for v in x])
    np.testing.assert_allclose(found, exact, rtol=4 * np.finfo(x.dtype).eps)


@pytest.mark.parametrize("precision", DTYPES)
def test_atan2_and_special_values(device, precision):
    dtype = DTYPES[precision]
    axes = [[0, 1], [0, -1], [1, 0], [-1, 0], [0, 0], [1e-20, 1]]
    points = np.r_[np.random.default_rng(0).normal(size=(300, 2)), axes].astype(dtype)
    found = run_compiled(lambda v: [jit.atan2(*v)], points, device, precision)[:, 0]
    np.testing.assert_allclose(
        found, np.arctan2(*points.T.astype(float)), rtol=4 * np.finfo(dtype).eps
    )

    x = np.array([np.nan, np.inf, -np.inf, 0, -1e4], dtype)
    names = ("exp", "log", "tanh", "sqrt", "expm1")
    found = run_compiled(
        lambda v: [getattr(jit, n)(v[0]) for n in names], x[:, None], device, precision
    )
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(found.T, [getattr(np, name)(x) for name in names])


def test_tangents(device):
    def mixed(lib, a, b):
        waves = lib.sin(a * b) / (2 + lib.cos(b)) - lib.atan2(a, b) * lib.tanh(a)
        return waves + lib.exp(-a) * lib.log(b) + lib.sqrt(b) * abs(a) + lib.log1p(b) * lib.expm1(a)

    def formula(x):
        a, b = map(jit.watch, x)
        outputs = [mixed(jit, a, b), jit.select(a > 99.0, jit.log(a - a), b), jit.sqrt(a - a)]
        return jit.tangents(outputs, [(a, 1.0), (b, -2.0)])

    points = np.random.default_rng(1).uniform([-2, 0.1], [2, 3], (20, 2))
    for (a, b), found in zip(points, run_compiled(formula, points, device)):
        exact = mpmath.diff(lambda t, a=a, b=b: mixed(mpmath, a + t, b - 2 * t), 0)
        np.testing.assert_allclose(found, [float(exact), -2, 0], rtol=1e-12)
