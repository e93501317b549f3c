"""The records that the control stages read and return. Each describes one robot.

An *aim* is a frame or the centre of mass. Poses are `wxyz_xyz` in the model's coordinates, vectors
run over the commanded coordinates, and `q` is a whole configuration of the model. Times are in
seconds on the controller's clock.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glass_kernels.jit import Scalar
from mink_warp_ros.control.output.profile import WAYPOINTS, Profile, Vector, standing
from mink_warp_ros.control.output.rate_limiter import FULL_STEP, Limits
from mink_warp_ros.control.status import Reason
from mink_warp_ros.transforms import IDENTITY, WxyzXyz

NEVER = -1e30  # the time of what has not happened
HOLD, POSE, JOG, JOINTS, JOINT_JOG, MOVE = range(6)  # what an aim is asked to do
UNTRIED, FOLLOWS, SILENT = range(3)  # how the arm has answered commands


class Tick(NamedTuple):
    """Shared by all robots."""

    now: Scalar = 0.0
    elapsed: Scalar = 0.0
    paused: Scalar = False
    halted: Scalar = False  # The node was told something that it cannot honour.


class Setup(NamedTuple):
    """`Settings` as numbers, shared by all robots. Most fields have their names from there."""

    limits: Limits
    joint_weights: Vector  # multiply the damping of joints that are slower than most
    costs: Sequence[Vector]  # per aim: three of position, three of orientation
    offsets: Sequence[WxyzXyz]  # per aim: the tool's pose in the frame
    step_duration: Scalar = 0.0
    smoothing: Scalar = 0.0  # the time over which commands are averaged, for the jerk limits
    least_jerk: Scalar = np.inf  # of those limits
    feed_forward: Scalar = False
    speed_factor: Scalar = 1.0  # the controller's, once `scaled` has applied it
    gain: Scalar = 1.0
    posture_cost: Scalar = 0.0
    position_first: Scalar = True
    position_tolerance: Scalar = 0.0
    orientation_tolerance: Scalar = 0.0
    pose_timeout: Scalar = 0.0
    twist_timeout: Scalar = 0.0
    joint_state_timeout: Scalar = 0.0
    max_tracking_error: Scalar = 0.0


class Measured(NamedTuple):
    """The joint states."""

    q: Vector
    heard_at: Vector  # per entry of q
    doubt: Scalar = Reason.NO_FAULT  # what is wrong with them, ...
    doubt_until: Scalar = NEVER  # ... up to this time
    clock_offset: Scalar = 0.0  # by which their stamps are behind our clock
    leapt_at: Scalar = NEVER  # when a joint last seemed to move faster than any can


class Report(NamedTuple):
    """What the arm's trajectory controller says of itself."""

    position: Vector  # that it commands; NaN until it is known
    offered: Scalar = False  # It would report if it were active.
    heard_at: Scalar = NEVER
    speed_factor: Scalar = 1.0


class Trust(NamedTuple):
    anchors: Sequence[Vector]  # per `REST_WIDTHS`: where the arm has stood since `still_since`
    held: Vector  # the last command; NaN before the first
    still_since: Vector = (0.0, 0.0)
    unconfirmed: Scalar = False  # The states have not shown the arm at rest on that command.
    latched: Scalar = Reason.NO_FAULT  # a fault that only a person may clear
    leapt: Scalar = False  # The states leapt just as the arm last stopped heading for a target.
    rejoined_at: Scalar = NEVER  # when the controller's command will be back on the measured state


class Targets(NamedTuple):
    """What the user has asked for. The first four fields are per aim."""

    modes: Vector
    heard_at: Vector
    poses: Sequence[WxyzXyz]
    carried: Vector  # how many of the mechanism's `carriers` also move the target's `frame_id`
    joints: Vector  # positions, or a joint jog's velocities; NaN where there is none
    reason: Scalar = Reason.NO_TARGET  # the status of a move, and without a target that of the last
    twist: Vector = (0.0,) * 6
    twist_in_tool: Scalar = False
    expired: Scalar = False  # The last target timed out.


class Supervision(NamedTuple):
    corridor: Sequence[Vector]  # the lowest and highest position of an arm that follows
    origin: Vector  # where the arm stood when it was engaged
    engaged: Scalar = False  # The command leads the arm. Otherwise it follows the measured state.
    leads: Scalar = False  # It was engaged before this tick, so the command goes on from the last.
    driving: Scalar = False  # It is heading for a target.
    was_driving: Scalar = False  # It was on the last tick too, with no restart in between.
    sending: Scalar = False  # This tick's command has to go out.
    coasting: Scalar = False  # The last command has to run out as it is.
    detached: Scalar = False  # The controller is no longer on the curve that it was sent.
    rejoin_time: Scalar = 0.0  # If above 0, the controller gets this long to reach the command.
    fault: Scalar = Reason.NO_FAULT
    response: Scalar = UNTRIED
    engaged_for: Scalar = 0.0
    rested: Scalar = 0.0  # for how long the command has stood still
    frozen_for: Scalar = 0.0  # for how long the controller's speed scaling factor has been 0
    only_halted: Scalar = False  # A halt is all that has stopped it, so it need not come to rest.


class OnPath(NamedTuple):
    """The state of a move's curve, where this tick's command starts."""

    position: Vector
    velocity: Vector
    active: Scalar = False  # The command is on that curve.


class Start(NamedTuple):
    """Where this tick's command starts."""

    q: Vector
    profile: Profile  # what is left of the last one
    on_path: Scalar = False  # A move's curve is the command. `profile` only has its state.


class Aiming(NamedTuple):
    """The first three fields are per aim."""

    modes: Vector
    targets: Sequence[WxyzXyz]  # For an aim that holds or jogs, the controller sets the target.
    tips: Sequence[WxyzXyz]  # at the start
    posture: Vector  # NaN until it is known
    joints: Vector  # the target in joint space; without one, where the robot can stop


class Sampling(NamedTuple):
    """The last sample of an aim's target. Speeds are in arm lengths or radians per second."""

    heard_at: Scalar = NEVER
    period: Scalar = 0.0  # the mean time between samples; 0 unless they stream
    speed: Scalar = 0.0  # of the target, since the sample before
    most: Scalar = 0.0  # the joint velocity that this can explain
    pose: WxyzXyz = IDENTITY


class Feed(NamedTuple):
    samplings: Sequence[Sampling]  # per aim
    goal: Vector  # the solver's, at the last sample
    slope: Vector  # its change per second since the sample before
    velocity: Vector  # to feed forward


class Jog(NamedTuple):
    """The line of the last jog. It is kept when that jog stops."""

    target: WxyzXyz = IDENTITY
    heading: Vector = (0.0,) * 6  # of the twist that last moved the target


class Progress(NamedTuple):
    error: Scalar = 0.0  # that the solver was given, in arm lengths or radians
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


class Guarded(NamedTuple):
    step_scale: Scalar = FULL_STEP  # the share of the wanted step that is to be tried
    hindered: Scalar = False  # An obstacle is close enough to be in the way.
    touching: Scalar = False  # The robot is in collision.


class Command(NamedTuple):
    profile: Profile
    goal: Vector  # the solver's answer
    times: Vector  # of the trajectory's points, from the start
    points: Sequence[Sequence[Vector]]  # per point: positions, velocities
    distance: Scalar = 0.0  # to the goal, of the joint that is furthest from it
    settled: Scalar = False  # It stays at rest although it has a target.


class Assessment(NamedTuple):
    errors: Sequence[Vector]  # distances, then angles, per aim
    reason: Scalar = Reason.NO_STATE


def initial(q: np.ndarray, n: int, aims: int) -> tuple[list[tuple], list[tuple]]:
    """The shared records and a robot's own, for n coordinates, before any input."""
    zeros, per_aim, poses = [0.0] * n, [0.0] * aims, [IDENTITY] * aims
    unknown = [np.nan] * n
    return [Tick(), Setup(Limits(*[zeros] * 4), zeros, [[0.0] * 6] * aims, poses)], [
        Measured(q.tolist(), [NEVER] * len(q)),
        Report(unknown),
        Trust([unknown] * 2, unknown),
        Targets(per_aim, per_aim, poses, per_aim, unknown),
        Supervision([zeros] * 2, zeros),
        OnPath(zeros, zeros),
        Start(q.tolist(), standing(zeros)),
        Aiming(per_aim, poses, poses, unknown, zeros),
        Feed([Sampling()] * aims, zeros, zeros, zeros),
        Jog(),
        Progress(),
        Escape(zeros, poses),
        Guarded(),
        Command(standing(zeros), zeros, [0.0] * WAYPOINTS, [[zeros] * 2] * WAYPOINTS),
        Assessment([per_aim] * 2),
    ]
