"""The spline and the running maximum of tool paths, against SciPy."""

import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from scipy.ndimage import maximum_filter1d

from mink_warp_ros.planning.cartesian.timing import Spline, running_maximum


@pytest.mark.parametrize("count", [5, 6, 8, 300])
def test_the_spline_and_its_derivatives(count):
    rng = np.random.default_rng(0)
    s, x = np.linspace(0.0, 0.07, count), rng.normal(size=(count, 3))
    at = np.append(s, rng.uniform(0.0, 0.07, 100))
    for order in range(4):
        expected = CubicSpline(s, x)(at, order)
        np.testing.assert_allclose(
            Spline(s, x)(at, order), expected, 0, 1e-11 * abs(expected).max()
        )


@pytest.mark.parametrize("size", [1, 3, 9, 31, 101])
def test_the_running_maximum(size):
    x = np.random.default_rng(0).normal(size=40)
    np.testing.assert_array_equal(running_maximum(x, size), maximum_filter1d(x, size))
