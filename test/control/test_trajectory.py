"""`Trajectory`, against SciPy's splines."""

import numpy as np
import pytest
from scipy.interpolate import BPoly

from mink_warp_ros.trajectory import Trajectory


@pytest.mark.parametrize("order", [1, 2, 3])
def test_it_is_the_hermite_spline_and_stands_still_beyond_its_ends(order):
    rng = np.random.default_rng(order)
    times, knots = np.cumsum(rng.uniform(0.01, 1, 6)), rng.normal(size=(6, order, 4))
    trajectory, spline = Trajectory(times, knots), BPoly.from_derivatives(times, knots)
    inside = np.r_[times[:-1], rng.uniform(times[0], times[-1], 50)]
    for derivative, values in enumerate(trajectory.at(inside)):
        np.testing.assert_allclose(values, spline(inside, derivative), atol=1e-8)

    position, velocity, acceleration = trajectory.at([-1.0, 99.0])
    np.testing.assert_allclose(position, knots[[0, -1], 0], atol=1e-12)
    assert not velocity.any() and not acceleration.any()
    assert trajectory.at([])[0].shape == (0, 4)
    assert trajectory.duration == times[-1] - times[0]
