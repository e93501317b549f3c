"""`MotionPlanner`: paths and timed motions that are clear of a scene."""

import math
import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

import mujoco
import numpy as np

from ..collision import CollisionScene
from ..configuration import check_size
from ..exceptions import InvalidArgument, InvalidFrame, InvalidTarget
from ..interrupt import hears_signals
from ..lie.se3 import pose_values
from ..model.frames import find_frame
from ..model.group import JointGroup
from ..model.joint_limits import JointLimits, read_joint_limits
from ..model.metadata import RATE_LIMITS
from ..pose import PoseSolver
from ..trajectory import Trajectory
from . import moves, moving_start
from .arguments import (
    read_configuration,
    read_goal,
    read_number,
    read_poses,
    read_rates,
    read_scene,
    read_trajectory,
)
from .engine import Conditions, Engine
from .goals import ROUNDS, PoseGoals, joint_goals
from .limits import INSIDE, rate_limits
from .memory import Order
from .result import MotionResult, NotPlanned, PathResult, PlanStatus
from .s_curves import quickened
from .space import Space, planned_group
from .tool_path import ToolPaths

_HURRY, _GIVE_UP = 0.6, 0.9  # shares of the timeout; the rest is for a proof, and for an answer
_LISTEN = 0.1  # seconds into a call from which it listens for Ctrl-C
_BRIEF = 0.4  # seconds: a timeout for which Ctrl-C can wait
_LEAST_TILT = 1e-3  # rad
_FIXED = ("model", "frames", "joints", "group", "collisions", *(f"max_{k}" for k in RATE_LIMITS))


class MotionPlanner:
    """Plans motions that keep the joints' limits and the scene's margin. It runs on the CPU.

    A request that cannot be met returns a result that says why; bad arguments raise. Each call
    sees the scene as it is when the call begins. Calls release the GIL and may overlap.

    Args:
        frames: The tools: names, each of a site, else a body, else a geom.
        collisions: The scene to stay clear of. By default it is a new one with the robot alone,
            which is then the attribute `collisions`. False checks nothing.
        joints: The hinges and slides that may move. By default, those that move the frames.
        joint_limits: MoveIt's `joint_limits.yaml`.
        max_velocity: One number, or one for each of `joints`. It lowers a limit that the model or
            the file states, and stands in for one that they do not. The next two work alike.
        timeout: Seconds for one call, without compiling. It can be assigned later, as can `seed`
            and `offset`.
        offset: The pose of the tool in its frame. It and the rest are as in `PoseSolver`.

    Attributes:
        joints: The names of the independent joints that move.
        group: Those joints with their ranges, as a `JointGroup`.
        max_velocity: The limit in force for each of them; also `max_acceleration` and `max_jerk`.
    """

    max_velocity: np.ndarray
    max_acceleration: np.ndarray
    max_jerk: np.ndarray

    def __init__(
        self,
        model: mujoco.MjModel,
        frames: str | Sequence[str],
        *,
        collisions: CollisionScene | bool | None = None,
        joints: Iterable[str | int] | JointGroup | None = None,
        joint_limits: str | os.PathLike[str] | JointLimits | None = None,
        max_velocity: Any = None,
        max_acceleration: Any = None,
        max_jerk: Any = None,
        timeout: float = 1.0,
        seed: int = 0,
        offset: Any = None,
        position_axes: str | Sequence[str] = "xyz",
        orientation_axes: str | Sequence[str] = "xyz",
        position_tolerance: float = 1e-4,
        orientation_tolerance: float = 1e-3,
    ) -> None:
        check_size(model)
        self.model, self.frames = model, [frames] if isinstance(frames, str) else list(frames)
        if not self.frames:
            raise InvalidFrame("frames must name at least one frame")
        if isinstance(joint_limits, str | os.PathLike):
            joint_limits = read_joint_limits(joint_limits)
        if not isinstance(joint_limits, JointLimits | None):
            raise InvalidArgument(f"joint_limits must be a file's path, not {joint_limits!r}")
        tools = [find_frame(model, frame) for frame in self.frames]
        group = planned_group(model, tools, joints, joint_limits)
        solver = PoseSolver(
            model,
            self.frames,
            joints=group,
            position_axes=position_axes,
            orientation_axes=orientation_axes,
            position_tolerance=position_tolerance,
            orientation_tolerance=orientation_tolerance,
        )
        self._oriented = solver.descent.pose_width == 7
        self._space = Space(group, tools)
        scene = read_scene(model, collisions)
        self._engine = Engine(self._space, scene)
        self._solutions = PoseGoals(self._space, solver)
        self.group, self.joints, self.collisions = group, list(group.names), scene
        self.set_limits(max_velocity, max_acceleration, max_jerk)
        self.offset, self.timeout, self.seed = offset, timeout, seed

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and hasattr(self, "seed"):
            raise InvalidArgument(f"{name} cannot be assigned: pass it to a new MotionPlanner")
        if name == "timeout":
            value = read_number(value, name, 1e-6)
        elif name == "seed":
            if not isinstance(value, int | np.integer) or not 0 <= value < 2**32:
                raise InvalidArgument(
                    f"seed must be a whole number from 0 to 2³² − 1, not {value!r}"
                )
            value = int(value)
        elif name == "offset":
            self._solutions.set_offset(value)
            value, self._offsets = self._solutions.solver.offset, self._solutions.offsets
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_tool_paths"}
        return state | {"_solutions": self._solutions.solver}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state["_most"].flags.writeable = False
        vars(self).update(state, _solutions=PoseGoals(state["_space"], state["_solutions"]))
        vars(self).update(zip((f"max_{kind}" for kind in RATE_LIMITS), self._most))
        self.offset = self.offset

    def set_limits(
        self, max_velocity: Any = None, max_acceleration: Any = None, max_jerk: Any = None
    ) -> None:
        """Replace all three of these arguments of the constructor, for later calls."""
        most = rate_limits(self.group, [max_velocity, max_acceleration, max_jerk])
        most.flags.writeable, self._most, self._used = False, most, most * INSIDE
        vars(self).update(zip((f"max_{kind}" for kind in RATE_LIMITS), most))

    def compile(self) -> None:
        """Compile all kernels now, and not in the first calls."""
        self._engine.compile()
        self._solutions.compile()
        self._tool_paths.compile()

    def find_path(self, q0: Any, q1: Any, *, keep_level: float | None = None) -> PathResult:
        """A short path between two configurations, with no timing. See `to_joints`."""
        q0 = read_configuration(self._space, q0, "q0")
        goals, conditions = self._to(read_goal(self._space, q0, q1)), self._begin(q0, keep_level)
        try:
            moves.check_range(self._space, q0[self._space.entries], "start")
            with self._frozen():
                corners = moves.search(self._engine, conditions, Order.PATH, goals, 1)
        except NotPlanned as failure:
            return PathResult(False, str(failure), None, failure.status)
        q = self._space.configurations(corners, q0)
        return PathResult(True, "a path was found", q, PlanStatus.SUCCESS)

    def to_joints(
        self,
        q0: Any,
        q1: Any,
        *,
        velocity: Any = None,
        acceleration: Any = None,
        keep_level: float | None = None,
        upright: Any = None,
        speed_scale: float = 1.0,
    ) -> MotionResult:
        """A quick motion from q0 that ends at rest at q1.

        Args:
            q0: (nq,). Joints that are not planned keep its values, which q1 must have too.
            velocity: At the start: a value for each entry of q, or for each of `joints`.
            acceleration: Likewise.
            keep_level: Radians by which each tool's z axis may leave its direction at the start.
            upright: A configuration to measure that from instead, as when a move is planned anew.
            speed_scale: Up to 1: the share of the velocity limits to use.
        """
        q0 = read_configuration(self._space, q0, "q0")
        goals, rates = self._to(read_goal(self._space, q0, q1)), self._rates(velocity, acceleration)
        conditions = self._begin(q0, keep_level, speed_scale, upright)
        return self._result(q0, lambda: self._move(conditions, rates, goals, 1))

    def to_pose(
        self,
        q0: Any,
        pose: Any,
        *,
        velocity: Any = None,
        acceleration: Any = None,
        keep_level: float | None = None,
        upright: Any = None,
        speed_scale: float = 1.0,
    ) -> MotionResult:
        """As `to_joints`, to whichever solution of a pose gives the quickest motion.

        Args:
            pose: wxyz_xyz in the model's world: (7,), or (frames, 7).
        """
        q0, rates = read_configuration(self._space, q0, "q0"), self._rates(velocity, acceleration)
        poses = read_poses(pose_values(pose), len(self.frames), self._oriented)
        if len(poses) != 1:
            raise InvalidTarget(f"to_pose takes one pose for each frame, not {len(poses)}")
        self._solutions.compile()
        conditions = self._begin(q0, keep_level, speed_scale, upright)

        def goals(conditions: Conditions, round_: int) -> np.ndarray:
            return self._solutions.solutions(conditions, poses[0], round_)

        return self._result(q0, lambda: self._move(conditions, rates, goals, ROUNDS))

    def along(
        self,
        q0: Any,
        poses: Any,
        speed: float = 0.1,
        *,
        keep_level: float | None = None,
        speed_scale: float = 1.0,
    ) -> MotionResult:
        """From rest, straight through poses. If the first is elsewhere, a planned move leads there.

        Args:
            poses: (k, 7), or (k, frames, 7).
            speed: Of the tool, in m/s; with several, of the fastest.
        """
        q0, speed = read_configuration(self._space, q0, "q0"), read_number(speed, "speed", 1e-5)
        poses = read_poses(pose_values(poses), len(self.frames), self._oriented)
        self.compile()
        conditions = self._begin(q0, keep_level, speed_scale)
        return self._result(q0, lambda: self._tool_paths.plan(conditions, poses, speed))

    def is_clear(
        self, trajectory: Trajectory, q0: Any = None, q1: Any = None, *, margin_scale: float = 1.0
    ) -> bool:
        """Whether a planned trajectory, or some of its pieces, is proved clear of the scene now.

        Args:
            q0: The start of the whole motion, and the place of the joints that are not planned.
            q1: Its goal. Both are by default the trajectory's own ends.
            margin_scale: Up to 1: the share of the planner's usual room to ask for.
        """
        motion = read_trajectory(self._space, trajectory)
        space, ends = self._space, zip((q0, q1), trajectory.knots[[0, -1], 0], ("q0", "q1"))
        q0, q1 = (read_configuration(space, own if q is None else q, n) for q, own, n in ends)
        share = read_number(margin_scale, "margin_scale", 0.1, 1.0)
        conditions = self._begin(q0, None)._replace(share=share)
        with self._frozen():
            return self._engine.first_fault(conditions, motion, q1[space.entries]) is None

    @cached_property
    def _tool_paths(self) -> ToolPaths:
        return ToolPaths(self._engine, self._solutions)

    def _frozen(self) -> AbstractContextManager[Any]:
        return self.collisions.frozen() if self.collisions else nullcontext()

    def _rates(self, velocity: Any, acceleration: Any) -> np.ndarray | None:
        """(2, n), or None for a start at rest."""
        if velocity is None and acceleration is None:
            return None
        given = {"velocity": velocity, "acceleration": acceleration}
        rates = np.array([read_rates(self._space, value, name) for name, value in given.items()])
        return rates if rates.any() else None

    def _begin(
        self, q0: np.ndarray, keep_level: Any, speed_scale: Any = 1.0, upright: Any = None
    ) -> Conditions:
        """Compile if need be, and then start the clock."""
        level, limits = 3.0, self._used
        if keep_level is not None and read_number(keep_level, "keep_level", _LEAST_TILT) < math.pi:
            level = 2.0 * math.sin(0.5 * keep_level)
        if type(speed_scale) is not float or speed_scale != 1.0:
            limits = limits * [[read_number(speed_scale, "speed_scale", 1e-3, 1.0)], [1.0], [1.0]]
        upright = q0 if upright is None else read_configuration(self._space, upright, "upright")
        self._engine.compile()
        now, timeout = time.monotonic(), self.timeout
        times = now + _HURRY * timeout, now + _GIVE_UP * timeout
        listen = now + _LISTEN if timeout > _BRIEF and hears_signals() else math.inf
        return Conditions(q0, upright, self._offsets, limits, level, self.seed, *times, listen)

    def _to(self, x1: np.ndarray) -> moves.Goals:
        def goals(conditions: Conditions, round_: int) -> np.ndarray:
            moves.check_range(self._space, x1, "goal")
            return joint_goals(self._space, conditions.q0[self._space.entries], x1, round_)

        return goals

    def _move(
        self, conditions: Conditions, rates: np.ndarray | None, goals: moves.Goals, rounds: int
    ) -> Trajectory:
        engine, q0 = self._engine, conditions.q0
        if rates is None:
            moves.check_level(self._space, conditions)
            motion = moves.as_motion(moves.search(engine, conditions, Order.MOTION, goals, rounds))
            return quickened(engine, conditions, motion)
        moves.check_start(engine, conditions)
        state = np.vstack([q0[self._space.entries], rates])
        stop = moving_start.brake(engine, conditions, state, self._most)
        at_rest = conditions._replace(q0=self._space.configurations(stop.knots[-1:, 0], q0)[0])

        def from_rest(limits: np.ndarray) -> Trajectory:
            return self._move(at_rest._replace(limits=limits), None, goals, rounds)

        return moving_start.onwards(engine, conditions, stop, from_rest)

    def _result(self, q0: np.ndarray, plan: Callable[[], Trajectory]) -> MotionResult:
        try:
            moves.check_range(self._space, q0[self._space.entries], "start")
            with self._frozen():
                motion = plan()
        except NotPlanned as failure:
            return MotionResult(False, str(failure), None, failure.status)
        whole = Trajectory(motion.times, self._space.whole_knots(motion.knots, q0))
        return MotionResult(True, "a motion was found", whole, PlanStatus.SUCCESS)
