"""What a worker does with a goal's trajectory: it completes it, times it and finds its margins."""

import math
from collections import deque

import numpy as np

from mink_warp_ros.control.moves.given.margins import Narrowing
from mink_warp_ros.control.moves.given.timing import Bounds, as_plan, is_plan
from mink_warp_ros.control.moves.goal import GivenTrajectory
from mink_warp_ros.control.moves.planner_calls import PlannerCalls
from mink_warp_ros.control.moves.plans import PlanRequest
from mink_warp_ros.control.moves.time_scaling import PLANNED_SHARE, Route
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.planning.planner import MotionPlanner
from mink_warp_ros.planning.stretches import ANYWHERE, Planned
from mink_warp_ros.trajectory import Trajectory

ROUTES_KEPT = 64

_ROUNDING = 1e-5  # rad or m
_SAMPLES = 512
_OPENINGS = 17  # of a gripper that moves with the arm: 3 mm apart on a stroke of 0.05 m
_TOO_FAST = 2.0  # times a joint's limit: a step of over half a turn that quick is a wrap-around


class GivenRoutes:
    """Makes motions of the whole model from the trajectories in goals.

    Attributes:
        recent: Routes that were planned here. One that comes back in a goal keeps its stretches.
    """

    def __init__(
        self, robot_model: RobotModel, planner: MotionPlanner, calls: PlannerCalls
    ) -> None:
        self.recent = deque[Route](maxlen=ROUTES_KEPT)
        self._robot_model, self._planner, self._calls = robot_model, planner, calls
        self._addresses = np.array(robot_model.addresses)
        self._ranges = np.array([each[1:3] for each in robot_model.group.ranges]).T

    def motion(
        self, request: PlanRequest, given: GivenTrajectory, limits: np.ndarray
    ) -> tuple[Planned, str]:
        """Returns the motion, slowed by the goal's scales, and sentences on what is special.

        It is yet to be proved. A pair may be as near as at its ends or, if it is a recent plan, as
        that allowed. `limits` are the (3, n) velocities, accelerations and jerks in force.
        """
        goal, q, remark = request.goal, request.q, ""
        plan = self._of_all_joints(given, q[self._addresses])
        rate = min(goal.speed_scale or 1.0, math.sqrt(goal.acceleration_scale or 1.0))
        start = plan.knots[0, 0]
        ranges = np.array([np.minimum(self._ranges[0], start), np.maximum(self._ranges[1], start)])
        is_own = is_plan(plan) and not self._leaves(plan, ranges)
        if not is_own:
            rate = rate if plan.duration else 1.0  # It is timed with the scales, as any move is.
            bounds = self._bounds(request, ranges, limits, is_timed=plan.duration > 0.0)
            asked = plan.duration
            plan, cause = as_plan(self._unwrapped(plan, limits[0]), bounds)
            if cause:
                remark = (
                    f" It was timed anew, to {plan.duration:.2f} s from {asked:.2f} s: {cause}."
                )
        motion = self._placed(plan, q, rate)
        if self._planner.collisions and (given.is_foreign or given.grips or not is_own):
            obstacles, overlay = given.backdrop
            search = Narrowing(self._robot_model, self._planner, overlay, obstacles)
            motion = search.narrowed(motion, self._openings(motion.knots[0, 0], given))
            if search.margins:
                least = min(search.margins.values())
                remark += f" Its path keeps a margin of only {1e3 * least:.2g} mm."
        return motion, remark

    def _openings(self, q: np.ndarray, given: GivenTrajectory) -> list[np.ndarray]:
        """Returns q with the grippers along their strokes, which may be at any time of the path."""
        tree, end = self._robot_model.tree, q.copy()
        end[[tree.named(name).qpos for name in given.grips]] = [*given.grips.values()]
        rows = np.linspace(q, end, _OPENINGS if given.grips else 1)
        return [np.array(tree.couple(row)) for row in rows.tolist()]

    def nearest(self, motion: Planned) -> str:
        """Returns a clause on the pair that is nearest at any of some samples."""
        scene, joints = self._planner.collisions, self._robot_model.joints
        assert scene
        q = motion.at(times := np.linspace(0.0, motion.duration, _SAMPLES))[0]
        index = scene.clearance(q, stretched=True, joints=joints).argmin()
        _, link, other = scene.nearest(q[index], stretched=True, joints=joints)
        return f"'{link}' is too near '{other}' after {times[index]:.2f} s"

    def _of_all_joints(self, given: GivenTrajectory, here: np.ndarray) -> Trajectory:
        """Returns the points of all commanded joints. Those that it leaves out stay `here`."""
        points, joints = given.trajectory, self._robot_model.joints
        if given.joints is None:
            return points
        knots = np.zeros((*points.knots.shape[:2], len(joints)))
        knots[:, 0] = here
        knots[..., [joints.index(name) for name in given.joints]] = points.knots
        return Trajectory(points.times, knots)

    def _leaves(self, plan: Trajectory, ranges: np.ndarray) -> bool:
        lower, upper = ranges[0] - _ROUNDING, ranges[1] + _ROUNDING
        return bool(plan.extremes().broken_limit(self._robot_model.joints, lower, upper))

    def _bounds(
        self, request: PlanRequest, ranges: np.ndarray, limits: np.ndarray, is_timed: bool
    ) -> Bounds:
        planner, shares = self._planner, np.array([[0.999], [PLANNED_SHARE], [PLANNED_SHARE]])
        planned = np.array([planner.max_velocity, planner.max_acceleration, planner.max_jerk])
        if not is_timed:
            speed, acceleration = self._calls.scales(request).values()
            planned *= [[speed], [acceleration / PLANNED_SHARE], [acceleration / PLANNED_SHARE]]
        return Bounds(ranges, limits * [[1.0], *shares[1:]], shares * np.minimum(planned, limits))

    def _unwrapped(self, points: Trajectory, speeds: np.ndarray) -> Trajectory:
        """Returns points without the jumps of continuous joints that were wrapped into one turn."""
        steps = np.diff(points.knots[:, 0], axis=0)
        is_jump = abs(steps) > _TOO_FAST * speeds * np.diff(points.times)[:, None]
        turns = np.rint(steps / math.tau) * is_jump * np.isinf(self._ranges).all(axis=0)
        knots = points.knots.copy()
        knots[1:, 0] -= math.tau * np.cumsum(turns, axis=0)
        return Trajectory(points.times, knots)

    def _placed(self, plan: Trajectory, q: np.ndarray, rate: float) -> Planned:
        """Returns a plan at that rate, for a robot at q."""
        knots = self._robot_model.group.whole_knots(plan.knots, q)
        stretches = Planned.between_own_ends(Trajectory(plan.times, knots), ANYWHERE).stretches
        for known in self.recent.copy():
            if np.array_equal(known.plan.knots, plan.knots):
                stretches = known.stretches
        way = q[self._addresses] - plan.knots[0, 0]
        turns = np.zeros(len(q))  # whole ones, which continuous joints need not make
        turns[self._addresses] = way - self._robot_model.wrapped(way.tolist())
        knots *= rate ** np.arange(3)[:, None]
        knots[:, 0] += turns
        shifted = tuple(s._replace(until=s.until / rate, ends=s.ends + turns) for s in stretches)
        return Planned(plan.times / rate, knots, shifted)
