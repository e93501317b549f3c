"""The rate limiter alone, on floats, judged by a spline controller."""

import numpy as np
import pytest

from evaluation.oracles.trajectory_judge import Follower
from mink_warp_ros.control.output.kernel import profile, rate_limiter

HORIZON = 0.02
TIMINGS = {
    "steady": lambda rng: 0.01,
    "jitter": lambda rng: rng.uniform(0.008, 0.012),
    "flood": lambda rng: rng.uniform(0.0, 0.004),
    "stalls": lambda rng: rng.choice([1e-6, 0.001, 0.01, 0.02, 0.05, 0.4]),
}


class Joints:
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
        self.limits = profile.Limits(*(b.tolist() for b in self.bounds))
        start = self.somewhere()
        start[0] = self.bounds[1][0] + outside if outside else start[0]
        self.profile, self.follower = profile.standing(start.tolist()), Follower(start, self.bounds)
        self.now, self.start = 0.0, start

    def somewhere(self):
        return self.rng.uniform(*self.bounds[:2])

    def tick(self, goal, step_scale=profile.FULL_STEP):
        elapsed = round(float(self.timing(self.rng)), 6)
        self.now += elapsed
        left = profile.remainder(self.profile, elapsed)
        wanted = rate_limiter.approach_velocity(left, list(map(float, goal)), self.limits, HORIZON)
        self.profile = rate_limiter.govern(left, wanted, self.limits, HORIZON, step_scale)
        times, knots = profile.waypoints(self.profile, HORIZON)
        self.follower.receive(self.now, times[1:], *zip(*knots[1:]))
        return np.array(self.profile.position)


@pytest.mark.parametrize("timing", TIMINGS)
@pytest.mark.parametrize("seed", range(3))
def test_no_goal_and_no_timing_breaks_a_limit(seed, timing):
    joints, path = Joints(seed, timing), []
    for _ in range(16):
        goal = joints.somewhere() * joints.rng.choice([1, 1, 5, 1e6, 1e300, np.nan, np.inf], 4)
        goal = joints.somewhere() * 5 if joints.rng.random() < 0.6 else goal
        step_scale = joints.rng.choice([1, 1, 1, 1, 0.3, profile.BRAKE, profile.COAST])
        path += [joints.tick(goal, float(step_scale)) for _ in range(joints.rng.integers(1, 60))]
    assert np.ptp(path, axis=0).max() > 0.05


@pytest.mark.parametrize("timing", ["steady", "jitter", "flood"])
@pytest.mark.parametrize("seed", range(3))
def test_a_move_is_straight_never_overshoots_and_is_nearly_time_optimal(seed, timing):
    joints = Joints(seed, timing)
    goal = np.where(joints.rng.random(4) < 0.3, joints.bounds[1], joints.somewhere())
    way = goal - joints.start
    cruise, ramp = (np.max(abs(way) / bound) for bound in joints.bounds[2:])
    optimum = cruise + ramp / cruise if cruise**2 > ramp else 2 * ramp**0.5
    progress = []
    while joints.now < 1.1 * optimum + 0.4:
        progress.append((joints.tick(goal) - joints.start) / way)
    assert np.ptp(progress, axis=1).max() < 1e-9
    assert np.diff(progress, axis=0).min() >= -1e-12
    assert 1 - 1e-4 < progress[-1][0] <= 1 + 1e-12


@pytest.mark.parametrize("timing", TIMINGS)
def test_first_points_of_successive_messages_obey_the_time_between_them(timing):
    joints = Joints(5, timing)
    joints.tick(joints.start)
    for goal in np.repeat([joints.somewhere() for _ in range(16)], 25, axis=0):
        before, then = np.array(joints.profile.step_velocity), joints.now
        joints.tick(goal)
        change = abs(joints.profile.step_velocity - before)
        assert (change <= joints.bounds[3] * (joints.now - then) + 1e-9).all()


def test_braking_ends_exactly_at_rest_as_soon_as_it_can():
    joints = Joints(1, "steady")
    for _ in range(20):
        joints.tick(joints.bounds[0])
    deadline = joints.now + joints.profile.brake_time + 2 * HORIZON
    assert not profile.is_at_rest(joints.profile)
    while joints.now < deadline:
        rest = joints.tick(joints.bounds[0], profile.BRAKE)
    assert profile.is_at_rest(joints.profile)
    assert (joints.tick(joints.bounds[0], profile.BRAKE) == rest).all()


def test_a_start_outside_the_range_never_gets_deeper_and_returns():
    joints = Joints(2, "jitter", outside=0.3)
    assert all(joints.tick(joints.start + 1)[0] <= joints.start[0] for _ in range(20))
    goal = joints.somewhere()
    path = [joints.tick(goal) for _ in range(400)]
    assert np.diff(path, axis=0)[:, 0].max() <= 1e-12
    np.testing.assert_allclose(path[-1], goal, atol=1e-5)
