"""The controller: inputs at any time, and on each tick a safe command for every robot."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control import records, stages
from mink_warp_ros.control.cell.cell import Cell
from mink_warp_ros.control.cell.member import Member
from mink_warp_ros.control.cell.membership import Membership
from mink_warp_ros.control.drivers.roster import Roster
from mink_warp_ros.control.drivers.wiring import Wiring
from mink_warp_ros.control.ik_step import IkStep
from mink_warp_ros.control.inputs.activity import Activity
from mink_warp_ros.control.inputs.clock import Clock
from mink_warp_ros.control.inputs.joint_states import JointStates
from mink_warp_ros.control.inputs.setup import SetupInput
from mink_warp_ros.control.inputs.targets import TargetInput
from mink_warp_ros.control.moves.manager import Moves
from mink_warp_ros.control.moves.plan_requests import MovePlanner
from mink_warp_ros.control.output.collision_guard import CollisionGuard
from mink_warp_ros.control.output.command_proof import CommandProver
from mink_warp_ros.control.output.kernel.profile import Limits
from mink_warp_ros.control.output.splicing import Splicer
from mink_warp_ros.control.records import HOLD, POSE, Fleet
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.settings import DELIVERY_WINDOW, STEP_DURATION, Settings
from mink_warp_ros.control.status import Code, Reason
from mink_warp_ros.control.supervision.states import State
from mink_warp_ros.control.supervision.status_reason import NEAR_LIMIT, assess
from mink_warp_ros.control.tracking.convergence import REVERSAL_DAMPING
from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.runtime.workers import Builder
from mink_warp_ros.trajectory import Trajectory
from mink_warp_ros.transforms import LARGEST

LONGEST_GAP = 2.5  # steps without a position command, after which the arm is taken to stand

_STUCK = (Reason.UNREACHABLE, Reason.AT_LIMIT, Reason.BLOCKED, Reason.POSITION_ONLY)
_REASONS = list(Reason)


class Controller:
    """Turns targets and joint states into commands, for any number of robots of one model.

    Give it inputs at any time. On each cycle call `tick`, send its `commands`, and call `assess`.
    Only one thread may use it. Its arrays are live and read-only.

    Args:
        clock: Seconds. It may stand still, or jump either way. Inputs are timed by it on receipt.
        period: The usual seconds between ticks.
        step_duration: The least that a step lasts. It lasts two periods if that is longer, so that
            a tick that is a little late does not find the robot braking.
        window: Seconds ahead of a tick at which its command starts, if `follows_tail`.
        follows_tail: True if a robot is sent whole trajectories, false if only positions.
        wiring: The robot's own controllers. By default, one runs all commanded joints.
        move_output: Whether moves leave as goals or as a stream. See `Roster`.
        backends: Options by backend name, for each that `Settings.solver` may ever name.
        builder: Compiles the kernels that no first command needs: the other backends, the planner,
            and the check that names an obstacle in a status. With None, each is compiled at once.

    Attributes:
        elapsed: Seconds between the last two ticks.
        solve_time: Seconds of wall time that the last tick took.
        now: Reads the clock, and returns `time`.
        set_pose, set_twist, set_joints: Give a robot a target. They are those of `target_input`.
        unknown_joints: Takes a robot and names of joints. Returns those never reported.
        keep_off: That of `SetupInput`.
        activity: Says whether a robot has a target, and whether it is through with it.
        roster: The drivers. After each tick, send the goals in its outbox too.
        moves: Set by `enable_moves`.
        members: Each robot's place in a cell. Set by `join`.
        clock_offsets: Per robot, the seconds by which the stamps of its arm's states are behind
            our clock. It is 0 where the clocks agree, or the states have no stamps.
        limits: Those that commands keep to now, per coordinate.
        q: (robots, nq), the commanded configuration.
        reported_q: (robots, nq), the configuration as the joint states last reported it.
        heard_at: (robots, nq), when each of those positions was measured, in seconds of `time`.
        tips: (robots, target frames, 7), the pose of each tool at `q`.
        errors: (robots, 2, target frames), the measured distances and angles from the targets.
    """

    def __init__(
        self,
        robot_model: RobotModel,
        robots: int,
        settings: Settings,
        clock: Callable[[], float],
        *,
        period: float = 0.01,
        step_duration: float = STEP_DURATION,
        window: float = DELIVERY_WINDOW,
        follows_tail: bool = True,
        wiring: Sequence[Wiring] = (),
        move_output: str = "auto",
        device: str = "cpu",
        backends: Mapping[str, Mapping[str, Any]] | None = None,
        scene: CollisionScene | None = None,
        builder: Builder | None = None,
    ) -> None:
        robot_model.require(scene.protected_joints if scene else ())
        self.robot_model, self._scene, self._follows_tail = robot_model, scene, follows_tail
        self.step_duration = round(max(2 * period, step_duration), 6)
        self.settings = Settings()
        self.moves: Moves | None = None
        self.members: list[Member] = []
        self._membership: Membership | None = None
        self._builder = builder
        self._fleet = fleet = Fleet(robot_model, robots)

        self._clock = Clock(clock)
        self.now = self._clock.now
        self._tick = fleet.claim(records.Tick)
        self._events = fleet.claim(records.Events)
        self.roster = Roster(robot_model, fleet, wiring, move_output)
        self._setup = SetupInput(robot_model, fleet, scene, self.step_duration, follows_tail)
        self.keep_off = self._setup.keep_off
        self._states = JointStates(robot_model, fleet)
        self.unknown_joints = self._states.unknown
        self.target_input = TargetInput(robot_model, fleet, self.now, self._preempt)
        self.activity = Activity(robot_model, fleet)
        self.set_pose = self.target_input.set_pose
        self.set_twist = self.target_input.set_twist
        self.set_joints = self.target_input.set_joints

        self._targets = fleet.view(records.Targets)
        self._active = fleet.view(records.ActiveTargets)
        self._command = fleet.view(records.Command)
        self._damping = fleet.view(records.Progress).damping_factor
        self._supervision = fleet.view(records.Supervision)
        self.errors, self._reasons = fleet.view(records.Assessment)
        self.limits = Limits(*(rows[0] for rows in fleet.view(records.Setup).limits))
        self.q = fleet.view(records.Start).q
        self.tips = self._active.tips
        self.reported_q = fleet.view(records.Measured).q
        self.heard_at = fleet.view(records.Measured).heard_at
        self.clock_offsets = fleet.view(records.Measured).clock_offset

        self._was_blocked = np.zeros(robots, bool)
        self._commands = dict[int, Trajectory]()
        self._halts: dict[str, tuple[Code, str]] = {}
        self._resets = 0  # of the clock, that have been dealt with
        self._ticked_at = self.elapsed = self.solve_time = 0.0

        self._ik = IkStep(robot_model, fleet, device, backends or {settings.solver: {}}, scene)
        self.device = self._ik.device
        self.check(settings)
        self.configure(settings)
        self._can_name_pairs = False
        if scene and builder:
            builder.add("the clearance check", self._compile_naming)
        elif scene:
            self._compile_naming()
        self._ik.compile(builder)
        self._splicer = Splicer(fleet, len(robot_model.joints), window * follows_tail)
        self._prover = CommandProver(robot_model, scene) if scene else None
        self._guard = CollisionGuard(fleet, self._splicer, self._prover) if self._prover else None
        self._prepare = fleet.compile(stages.before_solving, self._ik.arrays)
        self._steer = fleet.compile(stages.after_solving, self._ik.arrays)
        self._assess = fleet.compile(assess)

        self._started = False
        self.tick()
        self.assess()
        self._started = False  # However long it is until the first real tick, that is not late.

    @property
    def time(self) -> float:
        """Seconds up to the last input or tick, in whole microseconds. It never goes back."""
        return self._clock.time

    def enable_moves(
        self, workers: Executor, on_planned: Callable[[], None] = lambda: None
    ) -> Moves:
        """Returns the manager of moves, which is then `moves`. See `MovePlanner` for the arguments.

        Raises:
            ModelError: This robot's motions cannot be planned.
        """
        planner = MovePlanner(
            self.robot_model, self.settings, self._scene, workers, on_planned, self._builder
        )
        self.moves = Moves(
            self.robot_model,
            self._fleet,
            self.target_input,
            self._splicer,
            self.roster,
            planner,
            self._prover,
            self.status,
            self.halt_status,
        )
        self.moves.membership = self._membership
        self._set_limits()
        return self.moves

    def join(
        self,
        cell: Cell,
        names: Sequence[str],
        base_poses: np.ndarray,
        bodies: Collection[int] | None = None,
    ) -> list[Member]:
        """Has the robots share a cell with each other, and with its other members.

        Args:
            names: What statuses call each robot.
            base_poses: (robots, 7), each model's origin in the world. It may be changed in place.
            bodies: The links that are this controller's, if others move the rest of the model.
        """
        if not (self._scene and self._guard):
            raise InvalidArgument("robots whose collisions are not checked cannot share a cell")
        self._membership = self._guard.membership = membership = Membership(
            cell, self.robot_model, self._fleet, self._scene, names, base_poses, bodies
        )
        if self.moves:
            self.moves.membership = membership
        self.members = membership.members
        return self.members

    def check(self, settings: Settings) -> None:
        """Raises `InvalidArgument` if `configure` could not apply these."""
        self._ik.check(settings.solver)
        joints = self.robot_model.joints
        if settings.posture and len(settings.posture) != len(joints):
            raise InvalidArgument(f"'posture' needs a value for each of {choices(joints)}")
        if any(settings.com_cost) and not self.robot_model.com:
            raise InvalidArgument("'com_cost' can change only if it was above 0 at the start")
        if settings.max_jerk != self.settings.max_jerk and (
            self.is_moving() or not self._setup.is_calm()
        ):
            raise InvalidArgument("'max_jerk' can change only while every robot is at rest")

    def configure(self, settings: Settings) -> None:
        """Applies settings that pass `check`. They move the goal; the command goes on smoothly."""
        if not np.array_equal(settings.offsets, self.settings.offsets):
            self._events.relocated[:] = True
        if settings.posture != self.settings.posture:
            self._events.new_posture[:] = True
        self.settings = settings
        self._set_limits()
        self.target_input.configure(settings)
        self._ik.configure(settings.solver)
        self.wake()

    def wake(self, only_blocked: bool = False) -> None:
        """Makes robots at rest look for their goal again, as after a change to the scene.

        With `only_blocked`, it wakes those that an obstacle stopped and that might stay so: their
        way has become free, or their damping is too high for them to notice.
        """
        freed = self._was_blocked & (self._reasons != Reason.BLOCKED)
        needs_it = (self._command.settled != 0) & (freed | (self._damping > REVERSAL_DAMPING))
        woken = needs_it if only_blocked else slice(None)
        self._events.woken[woken] = True
        self._was_blocked[woken] = False

    def set_joint_states(
        self,
        robot: int,
        names: Sequence[str],
        positions: Sequence[float],
        stamp: float = 0.0,
        age: float = 0.0,
    ) -> None:
        """Takes in a message of joint positions. See `JointStates.merge`."""
        now, base_joints = self._notice_reset(), self.robot_model.base_joints
        assumed = base_joints and self._states.unknown(robot, base_joints)
        before = self.reported_q[robot].tolist() if assumed else []
        self._states.merge(robot, names, positions, now, stamp, age)
        if assumed and assumed != self._states.unknown(robot, base_joints):
            after = self.reported_q[robot].tolist()
            self.target_input.carry(robot, before, after)
            if self.moves:
                self.moves.carry(robot, before, after)
            self._events.relocated[robot] = True

    def stop(self) -> None:
        """Brakes every robot, and forgets every target and move."""
        if self.moves:
            self.moves.stop()
        self.target_input.forget_all()

    def pause(self, paused: bool) -> None:
        """Brakes every robot, or lets them go on. That also clears latched faults."""
        self._tick.paused[0] = paused
        if not paused:
            self._events.resumed[:] = True

    def halt(self, cause: str, sentence: str, code: Code = Code.REJECTED) -> None:
        """Keeps every robot stopped with this status, until that cause gets an empty sentence."""
        if sentence:
            self._halts[cause] = code, sentence
        elif self._halts.pop(cause, None) is None:
            return
        self._tick.halted[0] = bool(self._halts)

    def halt_status(self, but: str = "") -> tuple[Code, str] | None:
        """Returns what `halt` stops the robots for, `but` for one cause. Any thread may call it."""
        return max((why for cause, why in self._halts.copy().items() if cause != but), default=None)

    def tick(self) -> None:
        """Works out the commands, given the time that has passed since the last tick."""
        start, now = time.perf_counter(), self._notice_reset()
        # Whole microseconds, or a piece of a few would show the rounding of `now` as acceleration.
        self.elapsed = round(now - self._ticked_at, 6) if self._started else 0.0
        self._tick.now[0] = self._ticked_at = now
        self._tick.elapsed[0] = self.elapsed
        self._started = True
        self.target_input.expire(now)
        if self._setup.is_outdated():
            self._set_limits()
        if not self._follows_tail:
            self._mind_gap()
        moves, begin = self.moves, now + self._splicer.window
        if moves:
            moves.before_stages(begin)
        self._prepare.run()
        for event in self._events:
            event.fill(False)
        if self._membership:
            self._membership.update()
        self._ik.solve()
        if self._guard:
            self._guard.steer(self._steer, now)
        else:
            self._steer.run()
        self._commands = self._splicer.next(now, moves.after_stages(begin) if moves else {})
        self.solve_time = time.perf_counter() - start

    def commands(self) -> dict[int, Trajectory]:
        """Returns what the last tick has to send, by robot, in seconds of `time`."""
        return self._commands

    def assess(self) -> None:
        """Brings `errors` and the statuses up to date. Send the commands first."""
        self._assess.run()
        if self.moves:
            self.moves.review(self.time)
        if self._scene:
            self._was_blocked |= self._reasons == Reason.BLOCKED

    def reasons(self) -> list[float]:
        """Returns each robot's `Reason` as a number. Its status changes when that does."""
        return list(self._reasons.tolist())

    def state(self, robot: int) -> State:
        """Returns the supervisor's state after the last tick."""
        return State(self._supervision.state.item(robot))

    def status(self, robot: int) -> tuple[Code, str]:
        """Returns the code and the sentence of the last assessment."""
        reason = _REASONS[int(self._reasons.item(robot))]
        code, sentence = reason.code, reason.sentence
        if reason == Reason.HALTED and (halt := self.halt_status()):
            return halt
        if reason == Reason.NO_STATE:
            asked = self._targets.base_depth[robot][self._targets.modes[robot] != HOLD]
            base_joints = list(self.robot_model.base_joints)[int(min(asked, default=LARGEST)) :]
            joints = self._states.unknown(robot, [*base_joints, *self.robot_model.needed])
            if not joints:  # They have come since the tick.
                return code, Reason.NOT_AT_REST.sentence
        elif reason == Reason.AT_LIMIT:
            gaps = abs(self.limits[:2] - self._command.goal[robot]).min(axis=0)
            joints = [j for j, gap in zip(self.robot_model.joints, gaps) if gap < NEAR_LIMIT]
        elif reason == Reason.BLOCKED:
            pair = self.blocking_pair(robot)
            return code, sentence.format(pair=pair) if pair else "The way is blocked."
        elif reason == Reason.NO_STREAM:
            refusal = self.roster.stream_refusal(robot) or "the controller's speed has changed"
            return code, sentence.format(refusal=refusal)
        elif "{cell}" in sentence and self._membership:
            return code, self._membership.sentences[robot]
        elif "{move}" in sentence and self.moves:
            return code, sentence.format(move=self.moves.sentences[robot])
        elif "{" in sentence:
            joints = [self._states.disputed[robot]]
        else:
            return code, sentence
        return code, sentence.format(joints=choices(joints), offset=self.clock_offsets[robot])

    def blocking_pair(self, robot: int) -> tuple[str, ...]:
        """Returns the link, and the link or obstacle, that have the least of their margin left.

        It is empty without a scene, and until its kernel is compiled.
        """
        return self._nearest_pair(robot) if self._can_name_pairs else ()

    def stuck(self) -> list[int]:
        """Returns the robots that have come to rest short of a pose."""
        found = np.isin(self._reasons, _STUCK) & (self._command.settled != 0)
        found &= self._events.woken == 0
        return list(np.flatnonzero(found & (self._active.modes == POSE).any(axis=1)).tolist())

    def check_base_joints(self, robot: int, body: int) -> None:
        """Raises `InvalidArgument` if it is not known where the arm is, relative to a body."""
        above = {joint.name for joint in self.robot_model.tree.above(body)}
        if unknown := self._states.unknown(robot, self.robot_model.base_joints.keys() - above):
            raise InvalidArgument(f"no joint states have arrived for {choices(sorted(unknown))}")

    def is_disputed(self, robot: int) -> bool:
        """Whether the robot is stopped because its joint states contradict one another."""
        return self._reasons[robot] in (Reason.DISPUTED_STATE, Reason.DISPUTED_FOR_GOOD)

    def targets(self) -> np.ndarray:
        """Returns the (robots, target frames, 7) targets, NaN for a frame that has none."""
        return np.where((self._active.modes == HOLD)[..., None], np.nan, self._active.targets)

    def is_moving(self) -> bool:
        """Whether some robot's command has not come to rest."""
        profile = self._command.profile
        on_a_move = self.moves and self.moves.has_curves()
        return bool(profile.velocity.any() or profile.step_velocity.any() or on_a_move)

    def measured_qpos(self, robot: int, body: int | None = None) -> np.ndarray | None:
        """Returns the model's q as last reported.

        It is None until the joints that place `body` are known, or without one, all needed joints.
        """
        robot_model, measured = self.robot_model, self.reported_q[robot].tolist()
        names = set(robot_model.needed)
        if body is not None:
            names = {j.name for j in robot_model.tree.moving([body]) if j.is_scalar and j.name}
        if self._states.unknown(robot, names - robot_model.base_joints.keys()):
            return None
        return np.array(
            robot_model.qpos(measured, self.q[robot].tolist(), robot_model.coordinates(measured))
        )

    def measured_at(self, robot: int, clock_time: float) -> float:
        """Returns the stamp of the arm's last joint states.

        If they have none, it is their time of arrival, on a clock that now reads `clock_time`.
        """
        heard_at = self.heard_at[robot, self.robot_model.addresses].max()
        return self._states.stamps[robot] or max(clock_time - (self.now() - heard_at), 0.0)

    def unread_time(self) -> float:
        """Returns the seconds since the tick before last. Older inputs have been read."""
        return self.now() - self._ticked_at + self.elapsed

    def _compile_naming(self) -> None:
        self._nearest_pair(0)
        self._can_name_pairs = True

    def _nearest_pair(self, robot: int) -> tuple[str, ...]:
        assert self._scene is not None
        with self._scene.frozen(world=robot):
            joints = self.robot_model.joints
            return self._scene.nearest(self.q[robot], stretched=True, joints=joints)[1:]

    def _notice_reset(self) -> float:
        """Returns `now()`. If the clock has jumped back, all that is known of the arms is void."""
        now = self.now()
        if self._resets != self._clock.resets:
            self._resets = self._clock.resets
            self._events.reset[:] = True
            self._states.outdate(now)
            if self.moves:
                self.moves.leave_curves()
        return now

    def _set_limits(self) -> None:
        self._setup.apply(self.settings)
        if self.moves:
            self.moves.planner.configure(self.settings, np.array(self.limits.acceleration))

    def _mind_gap(self) -> None:
        """After a long gap between ticks, notes that a robot that is sent positions has stood."""
        step = self.step_duration
        if self.elapsed > LONGEST_GAP * step:
            self._events.stalled[:] = True
            self._splicer.postpone(round(self.elapsed - 0.5 * step, 6))
            if self.moves:
                self.moves.leave_curves()

    def _preempt(self, robot: int) -> None:
        if self.moves:
            self.moves.preempt(robot, "A newer target has taken over.")
