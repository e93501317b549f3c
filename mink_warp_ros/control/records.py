"""The records that the control stages read and return, and the `Fleet` that stores them.

A record describes one robot, and has one writer: a host class for an input, and otherwise a stage.

A *target frame* is a frame of the robot, or its centre of mass. Poses are `wxyz_xyz` in the model's
coordinates, vectors run over the commanded coordinates, and `q` is a whole configuration of the
model. Times are seconds on the controller's clock. A pose's *error* is its distance in arm lengths
or its angle in radians, whichever is larger.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, get_args, get_type_hints

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.jit.trace.control import rebuild
from mink_warp_ros.control.output.kernel.profile import (
    FULL_STEP,
    WAYPOINTS,
    Limits,
    Profile,
    Vector,
    standing,
)
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.status import Reason
from mink_warp_ros.control.supervision.states import State
from mink_warp_ros.transforms import IDENTITY, WxyzXyz

NEVER = -1e30  # the time of what has not happened
HOLD, POSE, JOG, JOINTS, JOINT_JOG, MOVE = range(6)  # modes: what a target frame is asked to do
UNTRIED, FOLLOWS, SILENT = range(3)  # responses: how the arm has answered commands


class Tick(NamedTuple):
    """The present tick of all robots. `Controller` writes it."""

    now: Scalar = 0.0
    elapsed: Scalar = 0.0  # since the last tick
    paused: Scalar = False
    halted: Scalar = False  # The node was told something that it cannot honour.


class Events(NamedTuple):
    """What has happened since the last tick. `Controller` writes it."""

    woken: Scalar = False  # The scene or the settings changed, so look for the goal again.
    relocated: Scalar = False  # A tool or a base joint is elsewhere, so held poses are taken anew.
    new_posture: Scalar = False  # `Setup.posture` has changed.
    resumed: Scalar = False  # A person has cleared the latched faults.
    stalled: Scalar = False  # An arm that is sent only positions has waited at the last one.
    reset: Scalar = False  # The clock jumped back: a simulator was reset, and the arm is elsewhere.


class Report(NamedTuple):
    """What the arm's trajectory controllers offer and report. `Roster` writes it."""

    position: Vector  # that they command; NaN until it is known
    offered: Scalar = False  # They would report if they were active and ready.
    heard_at: Scalar = NEVER  # from the one that has been silent longest
    is_frozen: Scalar = False  # The speed scaling factor of one is 0.
    takes_goals: Scalar = False
    takes_stream: Scalar = True


class Setup(NamedTuple):
    """`Settings` as numbers, mostly by the same names, for all robots. `SetupInput` writes it."""

    limits: Limits
    jerk: Vector  # the limit of each commanded joint; infinite where there is none
    joint_weights: Vector  # multiply the damping of joints that are slower than most
    posture: Vector  # NaN where the settings give none
    costs: Sequence[Vector]  # per target frame: three of position, three of orientation
    offsets: Sequence[WxyzXyz]  # per target frame: the tool's pose in the frame
    step_duration: Scalar = 0.0
    follows_tail: Scalar = True  # The arm is sent whole trajectories, and not single positions.
    smoothing: Scalar = 0.0  # the time over which commands are averaged, for the jerk limits
    feed_forward: Scalar = False
    gain: Scalar = 1.0
    posture_cost: Scalar = 0.0
    position_first: Scalar = True
    position_tolerance: Scalar = 0.0
    orientation_tolerance: Scalar = 0.0
    joint_state_timeout: Scalar = 0.0
    max_tracking_error: Scalar = 0.0


class Measured(NamedTuple):
    """The joint states. `JointStates` writes it."""

    q: Vector
    heard_at: Vector  # per entry of q
    doubt: Scalar = Reason.NO_FAULT  # what is wrong with the states
    doubt_until: Scalar = NEVER
    clock_offset: Scalar = 0.0  # by which their stamps are behind our clock
    slowness: Scalar = 0.0  # s by which new positions come less often than a quick driver's
    leapt_at: Scalar = NEVER  # when a joint last seemed to move faster than any can
    disputes: Scalar = 0.0  # how often a second publisher has shown again


class Targets(NamedTuple):
    """What the user has asked for. `TargetInput` writes it. Fields 1 to 4 are per target frame."""

    modes: Vector
    heard_at: Vector
    poses: Sequence[WxyzXyz]
    base_depth: Vector  # how many of the robot's `base_joints` also move the target's `frame_id`
    joints: Vector  # positions, or a joint jog's velocities; NaN where there is none
    reason: Scalar = Reason.NO_TARGET  # the status of a move, or why there is no target
    twist: Vector = (0.0,) * 6
    twist_in_tool: Scalar = False


class OnPath(NamedTuple):
    """The state of a move's curve where this tick's command starts. The moves write it."""

    position: Vector
    velocity: Vector
    active: Scalar = False  # The command is on that curve.
    remote: Scalar = False  # The robot's last move leaves as a goal, and not as a stream.


class Guarded(NamedTuple):
    """What the collision guard has found. It writes this record."""

    step_scale: Scalar = FULL_STEP  # the share of the wanted step that is to be tried
    hindered: Scalar = False  # An obstacle is close enough to be in the way.
    touching: Scalar = False  # The robot is in collision.
    yielding: Scalar = Reason.NO_FAULT  # why another arm of the cell has shortened the step


# The stages write the records from here on. Each one's return type says which.


class Trust(NamedTuple):
    """What is remembered of the joint states, in order to judge them."""

    anchors: Sequence[Vector]  # per `REST_WIDTHS`: where the arm has stood since `still_since`
    held: Vector  # the last command; NaN before the first
    still_since: Vector = (0.0, 0.0)
    unconfirmed: Scalar = False  # The states have not shown the arm at rest on that command.
    leapt: Scalar = False  # The states leapt just as the arm last stopped heading for a target.
    disputes: Scalar = 0.0  # `Measured.disputes` on the last tick


class Supervision(NamedTuple):
    """The supervisor's state, its measurements, and what it tells the other stages."""

    corridor: Sequence[Vector]  # the lowest and highest position of an arm that follows
    origin: Vector  # where the arm stood when it was engaged
    state: Scalar = State.IDLE
    fault: Scalar = Reason.NO_FAULT  # why it may not move
    latched: Scalar = Reason.NO_FAULT  # a fault that only a person may clear
    response: Scalar = UNTRIED
    engaged_for: Scalar = 0.0
    rested: Scalar = 0.0  # for how long the command has stood still
    strayed_for: Scalar = 0.0  # for how long the following error has been too large
    frozen_for: Scalar = 0.0  # for how long the controller's speed scaling factor has been 0
    rejoined_at: Scalar = NEVER  # when REJOINING ends
    # What this tick's transition means for its command:
    continues: Scalar = False  # It was and is engaged, so the command goes on from the last.
    was_driving: Scalar = False  # It was `driving` on the last tick, with no restart since.
    delegated: Scalar = False  # The drivers get goals, so nothing is streamed.
    sending: Scalar = False  # The command has to go out.
    rejoin_time: Scalar = 0.0  # As REJOINING begins, the time that the controller gets.

    @property
    def engaged(self) -> Scalar:
        """Whether the command leads the arm. Otherwise it follows the measured state."""
        return self.state >= State.BRAKING.value

    @property
    def driving(self) -> Scalar:
        """Whether the robot has a target and no fault: PROBING, DRIVING or AWAITING."""
        return (self.state >= State.PROBING.value) & (self.state <= State.AWAITING.value)

    @property
    def coasting(self) -> Scalar:
        """Whether the last command has to run out as it is: AWAITING, COASTING or DETACHED."""
        return self.state >= State.AWAITING.value


class Start(NamedTuple):
    """Where this tick's command starts."""

    q: Vector
    profile: Profile  # what is left of the last one
    on_path: Scalar = False  # A move's curve is the command. `profile` only has its state.


class Jog(NamedTuple):
    """The line of the last jog. It is kept when that jog stops."""

    target: WxyzXyz = IDENTITY
    heading: Vector = (0.0,) * 6  # of the twist that last moved the target


class ActiveTargets(NamedTuple):
    """The targets that the solver works towards. The first three fields are per target frame."""

    modes: Vector
    targets: Sequence[WxyzXyz]  # The controller chooses that of a frame which holds or jogs.
    tips: Sequence[WxyzXyz]  # the tools' poses at the start
    posture: Vector  # NaN until it is known
    joints: Vector  # the target in joint space; without one, where the robot can stop
    jog: Jog = Jog()


class Sampling(NamedTuple):
    """The last sample of a streamed target. Speeds are in arm lengths or radians per second."""

    heard_at: Scalar = NEVER
    period: Scalar = 0.0  # the mean time between samples; 0 unless they stream
    speed: Scalar = 0.0  # of the target, since the sample before
    most: Scalar = 0.0  # the largest joint velocity that this speed can explain
    pose: WxyzXyz = IDENTITY


class Feed(NamedTuple):
    """The estimate of a streamed target's velocity, in joint space."""

    samplings: Sequence[Sampling]  # per target frame
    goal: Vector  # the solver's, at the last sample
    slope: Vector  # its change per second since the sample before
    velocity: Vector  # to feed forward


class Progress(NamedTuple):
    """How the approach to a target is going."""

    error: Scalar = 0.0  # that the solver was given
    stagnant: Scalar = False  # That error has stopped changing.
    close: Scalar = False  # It is well within the tolerances.
    slow_for: Scalar = 0.0
    was_settled: Scalar = False  # on the last tick, and nothing has changed since
    reversed: Scalar = False  # The goal lies behind the arm.
    damping_factor: Scalar = 1.0


class Escape(NamedTuple):
    """The search for a way out of a singularity, and what it found."""

    detour: Vector  # the end of the best descent
    targets: Sequence[WxyzXyz]  # at the last search
    cost: Scalar = 0.0  # at the last search
    score: Scalar = 1.0  # the share of that cost that is left at the detour
    stalled_for: Scalar = 0.0
    attempt: Scalar = 0.0  # descents that the present search has made
    tries: Scalar = 0.0  # searches that these targets have used up
    under_way: Scalar = False  # The joints are drawn towards the detour.
    forced: Scalar = False  # They are drawn firmly, out of a dead end.


class Command(NamedTuple):
    """This tick's command: a step and a braking tail."""

    profile: Profile
    goal: Vector  # the solver's answer
    times: Vector  # of the trajectory's points, from the start
    points: Sequence[Sequence[Vector]]  # per point: positions, velocities
    distance: Scalar = 0.0  # to the goal, of the joint that is furthest from it
    settled: Scalar = False  # It stays at rest although it has a target.


class Assessment(NamedTuple):
    """What the status reports."""

    errors: Sequence[Vector]  # distances in m, then angles in rad, per target frame
    reason: Scalar = Reason.NO_STATE


class Records(NamedTuple):
    """All the records of one robot, each as it was last written.

    Traced functions take this as `now`, and return the records that they make. A record that comes
    later in a tick than the function that reads it is therefore still the last tick's.
    """

    tick: Tick
    events: Events
    report: Report
    setup: Setup
    measured: Measured
    targets: Targets
    path: OnPath
    trust: Trust
    supervision: Supervision
    start: Start
    active: ActiveTargets
    progress: Progress
    escape: Escape
    feed: Feed
    command: Command
    guarded: Guarded
    assessment: Assessment


def _initial(robot: RobotModel) -> Records:
    """Returns the records before any input. They also give each field its shape."""
    q, frames = robot.default_qpos().tolist(), robot.target_count
    zeros, unknown = [0.0] * len(robot.dofs), [np.nan] * len(robot.dofs)
    per_frame, poses, costs = [0.0] * frames, [IDENTITY] * frames, [[0.0] * 6] * frames
    return Records(
        Tick(),
        Events(),
        Report(unknown),
        Setup(Limits(*[zeros] * 4), [0.0] * len(robot.joints), zeros, unknown, costs, poses),
        Measured(q, [NEVER] * len(q)),
        Targets(per_frame, per_frame, poses, per_frame, unknown),
        OnPath(zeros, zeros),
        Trust([unknown] * 2, unknown),
        Supervision([zeros] * 2, zeros),
        Start(q, standing(zeros)),
        ActiveTargets(per_frame, poses, poses, unknown, zeros),
        Progress(),
        Escape(zeros, poses),
        Feed([Sampling()] * frames, zeros, zeros, zeros),
        Command(standing(zeros), zeros, [0.0] * WAYPOINTS, [[zeros] * 2] * WAYPOINTS),
        Guarded(),
        Assessment([per_frame] * 2),
    )


Stage = Callable[[RobotModel, Records], tuple]


class Fleet:
    """The records of all robots: a float64 array for each type, with a row per robot.

    `Tick` and `Setup` have one row, which all robots share.
    """

    def __init__(self, robot_model: RobotModel, robots: int) -> None:
        self._robot_model, self.robots = robot_model, robots
        self._shapes = {type(record): record for record in _initial(robot_model)}
        self._arrays: dict[type, np.ndarray] = {
            kind: np.array([jit.flatten(record)] * (1 if kind in (Tick, Setup) else robots), float)
            for kind, record in self._shapes.items()
        }
        self._unclaimed = set(self._shapes)

    def view(self, kind: type) -> Any:
        """Returns a record whose fields are live read-only arrays, indexed first by robot."""
        array = self._arrays[kind].view()
        array.flags.writeable = False
        return _views(self._shapes[kind], array, iter(range(array.shape[1])))

    def claim(self, kind: type) -> Any:
        """Returns a writable `view`. Raises `RuntimeError` if the record has a writer already."""
        self._reserve(kind)
        array = self._arrays[kind]
        return _views(self._shapes[kind], array, iter(range(array.shape[1])))

    def compile(self, stage: Stage, arrays: Mapping[Any, np.ndarray] | None = None) -> jit.Program:
        """Returns a program that runs `stage` for every robot, and stores the records it returns.

        The stage claims the records that it is annotated to return. `arrays` are any others that it
        declares with `jit.rows`.
        """
        written = get_args(get_type_hints(stage)["return"])
        for kind in written:
            self._reserve(kind)
        kernel = jit.Kernel(partial(_trace, stage, self._robot_model, written), jit.FLOAT64)
        return jit.Program(kernel, {**self._arrays, **(arrays or {})}, self.robots)

    def _reserve(self, kind: type) -> None:
        if kind not in self._unclaimed:
            raise RuntimeError(f"{kind.__name__} has a writer already")
        self._unclaimed.remove(kind)


def _trace(stage: Stage, robot: RobotModel, written: Sequence[type]) -> None:
    records = stage(robot, Records._make(map(_load, _initial(robot))))
    for kind, values in zip(written, map(jit.flatten, records), strict=True):
        jit.rows(kind, len(values)).store(values)


def _load(shape: tuple) -> Any:
    """Returns the traced record of that type and shape. Flags are stored as 0 or 1."""
    initial = jit.flatten(shape)
    row = jit.rows(type(shape), len(initial)).load()
    return rebuild(shape, (x != 0.0 if isinstance(i, bool) else x for i, x in zip(initial, row)))


def _views(shape: Any, array: np.ndarray, columns: Iterator[int]) -> Any:
    """Returns the next columns of `array`, nested as `shape` is."""
    if hasattr(shape, "_fields"):
        return type(shape)(*(_views(item, array, columns) for item in shape))
    own = [next(columns) for _ in jit.flatten(shape)]
    return array[:, own[0] : own[-1] + 1].reshape(len(array), *np.shape(shape))
