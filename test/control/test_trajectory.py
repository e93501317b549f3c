"""`Trajectory`, against SciPy's splines."""

import numpy as np
import pytest
from scipy.interpolate import BPoly, CubicHermiteSpline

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


def random_cubics(seed):
    """Cubic pieces from rest to rest, with accelerations in their knots."""
    rng = np.random.default_rng(seed)
    times, a = np.cumsum(rng.uniform(0.05, 1, 8)), rng.normal(size=(8, 3))
    a[-1] -= np.trapezoid(a, times, axis=0) / (0.5 * (times[-1] - times[-2]))
    return Trajectory.integrated(times, rng.normal(size=3), np.zeros(3), a)


@pytest.mark.parametrize("order", [2, 3])
@pytest.mark.parametrize("seed", range(5))
def test_the_extremes_are_those_between_the_knots_too(seed, order):
    motion = random_cubics(seed)
    assert max(motion.misses_of_cubics()) < 1e-12
    spline = CubicHermiteSpline(motion.times, motion.knots[:, 0], motion.knots[:, 1])
    dense = np.linspace(motion.times[:-1], motion.times[1:], 2000).ravel()
    lowest, highest, rates = Trajectory(motion.times, motion.knots[:, :order]).extremes()
    np.testing.assert_allclose(lowest, spline(dense).min(axis=0), atol=1e-6)
    np.testing.assert_allclose(highest, spline(dense).max(axis=0), atol=1e-6)
    expected = [abs(spline(dense, derivative)).max(axis=0) for derivative in (1, 2, 3)]
    np.testing.assert_allclose(rates, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("row", "kind"), list(enumerate(["position", "position", "velocity", "acceleration", "jerk"]))
)
def test_a_broken_limit_is_named_with_its_joint(row, kind):
    extremes = random_cubics(0).extremes()
    limits = np.vstack(extremes)
    assert not extremes.broken_limit("abc", *limits[:2], limits[2:])
    limits[row, 1] += 1e-4 if row == 0 else -1e-4
    clause = extremes.broken_limit("abc", *limits[:2], limits[2:])
    assert clause == f"joint 'b' would pass its {kind} limit"
