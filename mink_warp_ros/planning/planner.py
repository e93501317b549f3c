"""`MotionPlanner`: paths and timed motions that are clear of a scene."""

import inspect
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from itertools import compress
from typing import Any

import mujoco
import numpy as np

from ..collision import CollisionScene
from ..collision.snapshot.snapshot import Snapshot
from ..configuration import check_size
from ..exceptions import InvalidArgument, InvalidFrame, InvalidTarget
from ..model.files.joint_limits_yaml import JointLimits, read_joint_limits
from ..model.frames import find_frame
from ..model.group import JointGroup
from ..pose import PoseSolver
from ..pose.inputs import read_number, target_shapes
from ..runtime.cancel import DEAF_SECONDS, hears_signals
from ..runtime.inputs import numbers
from ..trajectory import Trajectory
from . import arguments as args
from . import batch, point_to_point
from .assumptions import Assumed, Placed, Scenes
from .corridor import Corridor
from .goals import JointGoal
from .kernel.layout import Mode
from .launcher import NO_OFFSET, UNLIMITED, Conditions, Launcher
from .result import MotionResult, NotPlanned, PathResult, PlanStatus
from .sequence.contacts import note_contacts
from .sequence.job import Job, Step
from .sequence.legs import Leg, check_other_joints, read_legs
from .sequence.outcome import outcome
from .sequence.pieces import State
from .sequence.resuming import rest_of
from .sequence.search import steps_of
from .sequence.segments import Line, Segment, ToJoints, ToPose
from .sequence.steps.moves import Move
from .sequence.steps.paths import Along
from .sequence.tooling import Toolbox
from .space import Space, planned_group, planned_scene
from .stretches import Proof, under_way, with_ends
from .timing.limits import INSIDE, rate_limits

_IMPROVE_UNTIL = 0.6  # of the timeout; after that, a result is no longer improved
_GIVE_UP = 0.9  # of the timeout; the rest is for the answer
_MOST_EFFORT = 100.0
_UP = (0.0, 0.0, 1.0)
_SOLVER_OPTIONS = ("offset", "position_tolerance", "orientation_tolerance", "seed")
_BY_ROW = ("velocity", "acceleration", "upright")  # options that may differ between rows
_FIXED = ("model", "frames", "joints", "limbs", "group", "collisions")
_FIXED_LIMITS = ("max_velocity", "max_acceleration", "max_jerk")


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
        timeout: Seconds for one call, without compiling. It can be assigned later, as can `seed`,
            `effort`, `offset` and the two tolerances.
        effort: From 0 to 100: the work that goes into a better motion. 0 takes the first way that
            is found, and only shortens it. Every result is proved, whatever the effort.
        offset: The pose of the tool in its frame. It and the rest are as in `PoseSolver`.

    Attributes:
        joints: The names of the independent joints that move. `group` has them with their ranges.
        limbs: Those names, in a tuple for each arm, torso or other chain that has no fork.
        max_velocity: The limit in force for each of them; also `max_acceleration` and `max_jerk`.
        corridor: None, or bounds that all later motions keep, in place of `keep_level`.
        tool_acceleration: The most m/s² and rad/s² of the tool along later lines and arcs.
        toolbox: The kernels, for a goal that makes its own candidates.
    """

    max_velocity = property(lambda self: self._limit(0))
    max_acceleration = property(lambda self: self._limit(1))
    max_jerk = property(lambda self: self._limit(2))
    solver = property(lambda self: self._solver, doc="Its `PoseSolver`, which ignores the scene.")
    corridor: Corridor | None = None
    tool_acceleration = UNLIMITED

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
        effort: float = 1.0,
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
        self._solver = PoseSolver(
            model,
            self.frames,
            joints=group,
            position_axes=position_axes,
            orientation_axes=orientation_axes,
        )
        self._space = Space(group, tools)
        self.collisions = planned_scene(model, collisions)
        self._launcher = Launcher(self._space, self.collisions)
        self.toolbox = Toolbox(self._launcher, self._solver)
        self._none_held = np.zeros(self._space.n, bool)
        self.group, self.joints = group, list(group.names)
        self.limbs = tuple(tuple(compress(self.joints, mask)) for mask in self._space.limbs.masks)
        self.position_tolerance = position_tolerance
        self.orientation_tolerance = orientation_tolerance
        self.set_limits(max_velocity, max_acceleration, max_jerk)
        self.offset, self.timeout, self.effort = offset, timeout, effort
        self.seed = seed  # Last: from here on, `_FIXED` attributes cannot be assigned.

    def __setattr__(self, name: str, value: Any) -> None:
        if name in (*_FIXED, *_FIXED_LIMITS) and hasattr(self, "seed"):
            raise InvalidArgument(f"{name} cannot be assigned: pass it to a new MotionPlanner")
        if name == "timeout":
            value = read_number(value, name, 1e-6)
        elif name == "effort":
            value = read_number(value, name, 0.0, _MOST_EFFORT)
        elif name in _SOLVER_OPTIONS:
            setattr(self._solver, name, value)
            value = getattr(self._solver, name)
            rows = self._solver.options.offsets or NO_OFFSET * len(self.frames)
            self._offsets = np.reshape(rows, (-1, 12))
        super().__setattr__(name, value)

    def set_limits(
        self, max_velocity: Any = None, max_acceleration: Any = None, max_jerk: Any = None
    ) -> None:
        """Replace all three of these arguments of the constructor, for later calls."""
        self._most = rate_limits(self.group, [max_velocity, max_acceleration, max_jerk])
        self._planned_limits = INSIDE * self._most

    def compile(self, *, poses: bool = True, lines: bool = True) -> None:
        """Compile the kernels now, and not in the first calls. Other threads may plan meanwhile.

        `lines=False` leaves out what only `along` and `through` need, and `poses=False` then also
        what `to_pose` needs. What is left serves `to_joints`, `find_path` and `is_clear`.
        """
        self._launcher.compile(bool(self.corridor))
        if poses or lines:
            self.toolbox.usual.solutions.compile(self._solver.options.precision)
        if lines:
            self.toolbox.compile()

    def find_path(
        self, q0: Any, q1: Any, *, keep_level: float | None = None, up: Any = _UP
    ) -> PathResult:
        """Returns a short path between two configurations, with no timing. See `to_joints`."""
        q0 = args.read_q(self._space, q0, "q0")
        x1, held = args.read_goal(self._space, q0, q1)
        conditions = self._begin(q0, held, keep_level, up)
        goal = JointGoal(self._space, x1)
        search = partial(point_to_point.search, self._launcher, mode=Mode.PATH, goal=goal)
        try:
            point_to_point.check_start_range(self._space.group, x0 := q0[self._space.entries])
            point_to_point.check_goal_range(self._space.group, x0, x1)
            with self._frozen():
                path, remark = self._launcher.mounting.prefer(conditions, search)
        except NotPlanned as failure:
            return PathResult(False, str(failure), None, failure.status)
        q = self._space.group.configurations(path.knots[:, 0], q0)
        message = f"a path was found, but {remark}" if remark else "a path was found"
        return PathResult(True, message, q, PlanStatus.SUCCESS)

    def to_joints(
        self,
        q0: Any,
        q1: Any,
        *,
        velocity: Any = None,
        acceleration: Any = None,
        keep_level: float | None = None,
        up: Any = _UP,
        upright: Any = None,
        speed_scale: float = 1.0,
        acceleration_scale: float = 1.0,
        hurry_after: float | None = None,
    ) -> MotionResult:
        """Returns a quick motion from q0 that ends at rest at q1.

        Args:
            q0: (nq,). Joints that are not planned keep its values, which q1 must have too.
            q1: (nq,), or a dict of positions by joint name. The joints that it leaves out end as
                they are in q0, and those of `limbs` of which it names no joint stay still.
            velocity: At the start: a value for each entry of q, or for each of `joints`.
            acceleration: Likewise.
            keep_level: Radians by which each tool may tilt. What counts is the direction in the
                tool that points along `up` at the start.
            up: A direction in the model's world.
            upright: A configuration that takes the start's place in that, as when a move is
                planned anew.
            speed_scale: Up to 1: the share of the velocity limits to use.
            acceleration_scale: The same for the limits of acceleration and jerk.
            hurry_after: Seconds after which the call goes on with an `effort` of 0.
        """
        q0 = args.read_q(self._space, q0, "q0")
        rates = args.read_rates(self._space, velocity, acceleration)
        scales = speed_scale, acceleration_scale
        conditions = self._begin(q0, self._none_held, keep_level, up, upright, *scales, hurry_after)
        return self._plan(conditions, Move(Leg(ToJoints, q1)), rates)

    def to_pose(
        self,
        q0: Any,
        pose: Any,
        *,
        velocity: Any = None,
        acceleration: Any = None,
        keep_level: float | None = None,
        up: Any = _UP,
        upright: Any = None,
        speed_scale: float = 1.0,
        acceleration_scale: float = 1.0,
        hurry_after: float | None = None,
    ) -> MotionResult:
        """Returns a quick motion to one of the solutions of a pose. See `to_joints`.

        It prefers a solution that is quick to reach, on the arm's present branch, and far from
        joint limits and singularities.

        Args:
            pose: wxyz_xyz in the model's world: (7,), (frames, 7), or a dict of poses by frame
                name. No joint moves that would move a frame which the dict leaves out.
        """
        q0 = args.read_q(self._space, q0, "q0")
        rates = args.read_rates(self._space, velocity, acceleration)
        poses, given = args.read_poses(pose, self._solver)
        if len(poses) != 1:
            raise InvalidTarget(f"to_pose takes one pose for each frame, not {len(poses)}")
        self.compile(lines=False)
        scales = speed_scale, acceleration_scale
        conditions = self._begin(q0, self._none_held, keep_level, up, upright, *scales, hurry_after)
        leg = Leg(ToPose, poses, given, tooling=self.toolbox.usual)
        return self._plan(conditions, Move(leg), rates)

    def to_joints_batch(self, q0: Any, q1: Any, **options: Any) -> list[MotionResult]:
        """Returns `to_joints` for each row, planned on all threads. Row i sees world i.

        A row whose own values are bad gets the status `BAD_ARGUMENT`. `timeout` is for each row.

        Args:
            q0: (n, nq), or one configuration for all rows.
            q1: Likewise; or n dicts; or one dict of n positions by joint name.
            options: As in `to_joints`. `velocity`, `acceleration` and `upright` may have n rows.
        """
        goals = batch.read_goals(q1, "q1", [(self._space.nq,)], [()])
        return self._batch(self.to_joints, q0, {"q1": goals}, **options)

    def to_pose_batch(self, q0: Any, poses: Any, **options: Any) -> list[MotionResult]:
        """Returns `to_pose` for each row, planned on all threads. See `to_joints_batch`.

        Args:
            poses: (n, 7) or (n, frames, 7); or n dicts; or one dict of (n, 7) by frame name.
        """
        frames, width = len(self.frames), self._solver.descent.pose_width
        shapes, named = target_shapes(frames, width), target_shapes(1, width)
        self.compile(lines=False)
        goals = batch.read_goals(poses, "poses", shapes, named)
        return self._batch(self.to_pose, q0, {"pose": goals}, **options)

    def along(
        self,
        q0: Any,
        poses: Any,
        speed: float = 0.1,
        *,
        keep_level: float | None = None,
        up: Any = _UP,
        upright: Any = None,
        speed_scale: float = 1.0,
        acceleration_scale: float = 1.0,
    ) -> MotionResult:
        """Returns a motion in straight lines through poses, from rest, after a move to the first.

        If the tool cannot keep its speed, the result's message says so and gives the lowest.

        Args:
            poses: (k, 7), (k, frames, 7), or a dict of (k, 7) by frame name, as in `to_pose`.
            speed: Of the tool, in m/s; with several, of the fastest.
        """
        q0 = args.read_q(self._space, q0, "q0")
        speed = read_number(speed, "speed", 1e-5)
        poses, given = args.read_poses(poses, self._solver)
        self.compile(lines=False)
        self.toolbox.usual.paths.compile()
        scales = speed_scale, acceleration_scale
        conditions = self._begin(q0, self._none_held, keep_level, up, upright, *scales)
        leg = Leg(Line, poses, given, speed=speed, tooling=self.toolbox.usual)
        return self._plan(conditions, Along(leg))

    def through(
        self,
        q0: Any,
        segments: Iterable[Segment],
        *,
        velocity: Any = None,
        acceleration: Any = None,
        keep_level: float | None = None,
        up: Any = _UP,
        upright: Any = None,
        speed_scale: float = 1.0,
        acceleration_scale: float = 1.0,
        hurry_after: float | None = None,
        timeout: float | None = None,
    ) -> MotionResult:
        """Returns one motion through a sequence of segments, with poses that suit all of them.

        The scene is not edited. The other keywords are as in `to_joints`, and apply to the segments
        that have no value of their own. A start in motion needs a `ToPose` or a `ToJoints` first.

        Args:
            timeout: Seconds for the whole call. The planner's own starts anew at each segment.
        """
        q0, legs = args.read_q(self._space, q0, "q0"), read_legs(self.toolbox, segments)
        rates = args.read_rates(self._space, velocity, acceleration)
        check_other_joints(self._space, q0, legs)
        if rates is not None and not legs[0].is_free:
            raise InvalidArgument("a start in motion needs a ToPose or a ToJoints first")
        self._compile_for(legs)
        options = keep_level, up, upright, speed_scale, acceleration_scale
        with self._job(q0, (), options, hurry_after, timeout) as job:
            if self.collisions:
                note_contacts(self._space, job.scenes, legs)
            result = outcome(job, steps_of(legs), State(q0, job.base.upright, rates))
        result._options = options
        return result

    def check(self, segments: Iterable[Segment]) -> None:
        """Raises what `through` would for the segments' own values. It does not read the scene."""
        read_legs(self.toolbox, segments)

    def resume(
        self,
        motion: MotionResult,
        time: float,
        q0: Any = None,
        *,
        velocity: Any = None,
        acceleration: Any = None,
        hurry_after: float | None = None,
        timeout: float | None = None,
    ) -> MotionResult:
        """Returns the rest of a sequence from a time of its motion, planned anew in the scene.

        It keeps the poses that were chosen, and the segments' indices. A planned way that is under
        way starts anew from q0 and the rates. Any other segment goes on as it was, if it is clear.

        Args:
            motion: A result of this planner's `through` or `resume`.
            q0: Where the robot is. By default, it is in the motion's own state at that time.
            timeout: As in `through`.
        """
        if not isinstance(motion, MotionResult) or motion._options is None:
            raise InvalidArgument("motion must be a result of through or resume")
        if motion.timeline.toolbox is not self.toolbox:
            raise InvalidArgument("motion must be a result of this same planner")
        q0 = None if q0 is None else args.read_q(self._space, q0, "q0")
        rates = args.read_rates(self._space, velocity, acceleration)
        steps, start, done = rest_of(motion.timeline, read_number(time, "time", 0.0), q0, rates)
        with self._job(start.q, start.parts, motion._options, hurry_after, timeout) as job:
            result = outcome(job, steps, start, done)
        result._options = motion._options
        return result

    def is_clear(
        self,
        trajectory: Trajectory,
        q0: Any = None,
        q1: Any = None,
        *,
        between: Sequence[float] = (-math.inf, math.inf),
        margin_scale: float = 1.0,
        timeout: float | None = None,
    ) -> bool | None:
        """Returns whether a planned trajectory, or a part of it, is proved clear of the scene now.

        Returns None if the time ran out before that was decided. The rules are those of planning.
        A result's own trajectory knows its poses and what its ends needed, which a copy of some
        pieces does not: to check a part, give `between`.

        Args:
            q0: The start of the whole motion, and the place of the joints that are not planned.
            q1: Its goal. Both are by default the trajectory's own ends.
            between: Two times of the trajectory.
            margin_scale: Up to 1: the fraction of each margin to ask for.
            timeout: Seconds, in place of the planner's.
        """
        options: Any = {"between": between, "margin_scale": margin_scale, "timeout": timeout}
        return self.prove(trajectory, q0, q1, **options).clear

    def prove(
        self,
        trajectory: Trajectory,
        q0: Any = None,
        q1: Any = None,
        *,
        between: Sequence[float] = (-math.inf, math.inf),
        margin_scale: float = 1.0,
        timeout: float | None = None,
    ) -> Proof:
        """Returns the answer of `is_clear`, with the time and the pair of a fault."""
        space = self._space
        motion = args.read_trajectory(space, trajectory)
        q0 = args.read_q(space, trajectory.knots[0, 0] if q0 is None else q0, "q0")
        q1 = args.read_q(space, trajectory.knots[-1, 0] if q1 is None else q1, "q1")
        share = read_number(margin_scale, "margin_scale", 0.1, 1.0)
        timeout = None if timeout is None else read_number(timeout, "timeout", 1e-6)
        conditions = self._begin(q0, self._none_held, timeout=timeout)._replace(share=share)
        between = args.read_interval(between)
        stretches = with_ends(motion, q0[space.entries], q1[space.entries], between[0])
        assumed = stretches[under_way(stretches, between[0])].assumed
        with self._frozen() as snapshot:
            scenes = snapshot and Scenes(snapshot, assumed.parts if assumed else ())
            conditions = conditions._replace(scenes=scenes)
            return self._launcher.prove(conditions, motion, stretches, between)

    def scene_under(self, assumed: Assumed | None) -> Snapshot:
        """Returns the scene as it is now, with what a stretch of a sequence assumes of it."""
        if not self.collisions:
            raise InvalidArgument("this planner checks no collisions")
        return Scenes(self.collisions.snapshot).snapshot(assumed)

    def _batch(
        self, plan: Callable[..., MotionResult], q0: Any, goal: dict[str, Any], **options: Any
    ) -> list[MotionResult]:
        """Returns `plan` for each row. Options that all rows share are checked first, and raise."""
        space, own = self._space, {"q0": q0}
        inspect.signature(plan).bind(q0, **goal, **options)  # It names an unknown keyword.
        own |= {k: v for k in _BY_ROW if (v := options.pop(k, None)) is not None}
        self._begin(self.model.qpos0, self._none_held, **options)
        for name, value in own.items():
            rows = numbers(value, name, InvalidArgument)
            is_short = name in ("velocity", "acceleration") and rows.shape[-1:] == (space.n,)
            own[name] = batch.read_rows(rows, name, [(space.n if is_short else space.nq,)])
        return batch.plan_rows(plan, own | goal | options, self.collisions)

    def _limit(self, row: int) -> np.ndarray:
        return np.broadcast_to(self._most[row], len(self.joints))  # a view that cannot be written

    def _frozen(self) -> AbstractContextManager[Any]:
        return self.collisions.frozen() if self.collisions else nullcontext()

    def _begin(
        self,
        q0: np.ndarray,
        held: np.ndarray,
        keep_level: Any = None,
        up: Any = _UP,
        upright: Any = None,
        speed_scale: Any = 1.0,
        acceleration_scale: Any = 1.0,
        hurry_after: Any = None,
        timeout: float | None = None,
    ) -> Conditions:
        """Returns a call's conditions. The clock starts only once the kernel is compiled."""
        level = args.read_level(keep_level)
        speed = args.read_scale(speed_scale, "speed_scale")
        acceleration = args.read_scale(acceleration_scale, "acceleration_scale")
        limits = self._planned_limits
        if speed < 1.0 or acceleration < 1.0:
            limits = limits * [[speed], [acceleration], [acceleration]]
        hurry = math.inf if hurry_after is None else read_number(hurry_after, "hurry_after", 0.0)
        up = up if up is _UP else args.read_direction(up, "up")
        upright = q0 if upright is None else args.read_q(self._space, upright, "upright")
        self._launcher.compile(bool(self.corridor))
        timeout = timeout or self.timeout
        now = time.monotonic()
        listens = timeout > 2.0 * DEAF_SECONDS and hears_signals()  # A short call is waited for.
        times = now + _IMPROVE_UNTIL * timeout, now + _GIVE_UP * timeout
        listen = now + 0.5 * DEAF_SECONDS if listens else math.inf
        search = self.seed, self.effort, now + hurry, *times, listen
        own: dict[str, Any] = {
            "corridor": self.corridor,
            "tool_acceleration": self.tool_acceleration,
        }
        return Conditions(q0, upright, up, held, self._offsets, limits, level, *search, **own)

    @contextmanager
    def _job(
        self,
        q0: np.ndarray,
        past: Iterable[Placed],
        options: tuple[Any, Any, Any, float, float],
        hurry_after: Any,
        timeout: Any,
    ) -> Iterator[Job]:
        """Opens a sequence's job, in the scene as it is now. `past` is as in `Scenes`."""
        timeout = math.inf if timeout is None else read_number(timeout, "timeout", 1e-6)
        times = hurry_after, min(timeout, self.timeout)
        conditions = self._begin(q0, self._none_held, *options, *times)
        with self._frozen() as snapshot:
            conditions = conditions._replace(scenes=snapshot and Scenes(snapshot, past))
            yield Job(self.toolbox, conditions, self._most, _GIVE_UP * timeout)

    def _plan(self, conditions: Conditions, step: Step, rates: Any = None) -> MotionResult:
        """Returns the result of a sequence of one step, which assumes nothing of the scene."""
        with self._frozen():
            job = Job(self.toolbox, conditions, self._most, math.inf)
            return outcome(job, [step], State(conditions.q0, conditions.upright, rates))

    def _compile_for(self, legs: Sequence[Leg]) -> None:
        """Compile what some legs need. A single move needs no more than its own method."""
        first = legs[0]
        is_plain = first.is_free and not first.part and first.speed == math.inf
        if len(legs) > 1 or len(first.choices) > 1 or not is_plain:
            self.compile()
            for tooling in {leg.tooling for leg in legs if leg.tooling}:
                tooling.compile()
        elif first.tooling:
            first.tooling.solutions.compile(first.tooling.solver.options.precision)
