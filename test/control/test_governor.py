"""The governor alone, on floats, judged by a spline controller."""

import numpy as np
import pytest
from trajectory_judge import Follower

from mink_warp_ros.control import governor, plan

HORIZON = 0.02
TIMINGS = {
    "steady": lambda rng: 0.01,
    "jitter": lambda rng: rng.uniform(0.008, 0.012),
    "flood": lambda rng: rng.uniform(0.0, 0.004),
    "stalls": lambda rng: rng.choice([1e-6, 0.001, 0.01, 0.02, 0.05, 0.4]),
}


class Axes:
    """A few random joints under the governor."""

    def __init__(self, seed, timing, outside=0.0):
        self.rng, self.timing = np.random.default_rng(seed), TIMINGS[timing]
        uniform = self.rng.uniform
        self.bounds = (
            uniform(-2, -0.1, 4),
            uniform(0.1, 2, 4),
            uniform(0.5, 3, 4),
            uniform(2, 20, 4),
        )
        self.limits = governor.Limits(*(b.tolist() for b in self.bounds))
        start = self.somewhere()
        start[0] = self.bounds[1][0] + outside if outside else start[0]
        self.plan, self.follower = plan.standing(start.tolist()), Follower(start, self.bounds)
        self.now, self.start = 0.0, start

    def somewhere(self):
        return self.rng.uniform(*self.bounds[:2])

    def tick(self, goal, daring=governor.DARING):
        elapsed = round(float(self.timing(self.rng)), 9)
        self.now += elapsed
        left = plan.remainder(self.plan, elapsed)
        wanted = governor.approach_velocity(left, list(map(float, goal)), self.limits, HORIZON)
        self.plan = governor.govern(left, wanted, self.limits, HORIZON, daring)
        self.follower.receive(self.now, *zip(*plan.waypoints(self.plan, HORIZON)))
        return np.array(self.plan.position)


@pytest.mark.parametrize("timing", TIMINGS)
@pytest.mark.parametrize("seed", range(3))
def test_no_goal_and_no_timing_breaks_a_limit(seed, timing):
    axes, path = Axes(seed, timing), []
    for _ in range(16):
        goal = axes.somewhere() * axes.rng.choice([1, 1, 5, 1e6, 1e300, np.nan, np.inf], 4)
        goal = axes.somewhere() * 5 if axes.rng.random() < 0.6 else goal
        daring = axes.rng.choice([1, 1, 1, 1, 0.3, governor.BRAKE, governor.COAST])
        path += [axes.tick(goal, float(daring)) for _ in range(axes.rng.integers(1, 60))]
    assert np.ptp(path, axis=0).max() > 0.05


@pytest.mark.parametrize("timing", ["steady", "jitter", "flood"])
@pytest.mark.parametrize("seed", range(3))
def test_a_move_is_straight_never_overshoots_and_is_nearly_time_optimal(seed, timing):
    axes = Axes(seed, timing)
    goal = np.where(axes.rng.random(4) < 0.3, axes.bounds[1], axes.somewhere())
    way = goal - axes.start
    cruise, ramp = (np.max(abs(way) / bound) for bound in axes.bounds[2:])
    optimum = cruise + ramp / cruise if cruise**2 > ramp else 2 * ramp**0.5
    progress = []
    while axes.now < 1.1 * optimum + 0.4:
        progress.append((axes.tick(goal) - axes.start) / way)
    assert np.ptp(progress, axis=1).max() < 1e-9
    assert np.diff(progress, axis=0).min() >= -1e-12
    assert 1 - 1e-4 < progress[-1][0] <= 1 + 1e-12


@pytest.mark.parametrize("timing", TIMINGS)
def test_first_points_of_successive_messages_obey_the_time_between_them(timing):
    axes = Axes(5, timing)
    axes.tick(axes.start)
    for goal in np.repeat([axes.somewhere() for _ in range(16)], 25, axis=0):
        before, then = np.array(axes.plan.step_velocity), axes.now
        axes.tick(goal)
        change = abs(axes.plan.step_velocity - before)
        assert (change <= axes.bounds[3] * (axes.now - then) + 1e-9).all()


def test_braking_ends_exactly_at_rest_as_soon_as_it_can():
    axes = Axes(1, "steady")
    for _ in range(20):
        axes.tick(axes.bounds[0])
    deadline = axes.now + axes.plan.brake_time + 2 * HORIZON
    assert not plan.is_at_rest(axes.plan)
    while axes.now < deadline:
        rest = axes.tick(axes.bounds[0], governor.BRAKE)
    assert plan.is_at_rest(axes.plan)
    assert (axes.tick(axes.bounds[0], governor.BRAKE) == rest).all()


def test_a_start_outside_the_range_never_gets_deeper_and_returns():
    axes = Axes(2, "jitter", outside=0.3)
    assert all(axes.tick(axes.start + 1)[0] <= axes.start[0] for _ in range(20))
    goal = axes.somewhere()
    path = [axes.tick(goal) for _ in range(400)]
    assert np.diff(path, axis=0)[:, 0].max() <= 1e-12
    np.testing.assert_allclose(path[-1], goal, atol=1e-5)
