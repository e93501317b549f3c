"""The controller: inputs at any time, and on each tick a safe command for every robot."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control import records
from mink_warp_ros.control.fleet import Fleet
from mink_warp_ros.control.ik_step import Backends
from mink_warp_ros.control.inputs.joint_states import JointStates
from mink_warp_ros.control.inputs.targets import Requests
from mink_warp_ros.control.moves.manager import Moves
from mink_warp_ros.control.moves.plan_requests import MovePlanner
from mink_warp_ros.control.output.active_limits import Limiter
from mink_warp_ros.control.output.collision_guard import Guard
from mink_warp_ros.control.output.command_proof import Prover
from mink_warp_ros.control.output.splicing import Stream
from mink_warp_ros.control.records import HOLD, POSE
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.settings import DELIVERY_WINDOW, STEP_DURATION, Settings
from mink_warp_ros.control.stages import Stages
from mink_warp_ros.control.status import REASONS, STUCK, Code, Reason
from mink_warp_ros.control.supervision.status_reason import NEAR_LIMIT
from mink_warp_ros.control.supervision.supervisor import LONGEST_GAP
from mink_warp_ros.control.tracking.convergence import REVERSAL_DAMPING
from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.runtime.workers import Builder
from mink_warp_ros.trajectory import Trajectory
from mink_warp_ros.transforms import LARGEST


class Controller:
    """Constructing it compiles every kernel. After each `tick`, send its `commands`.

    Args:
        clock: Seconds. It may stand still, or jump either way. Inputs are timed by it on receipt.
        period: The usual time between ticks.
        step_duration: The least that a step lasts. It lasts two periods if that is longer, so that
            a tick that is a little late does not find the robot braking.
        window: Seconds ahead of a tick at which its command starts, if `follows_tail`.
        follows_tail: True if a robot is sent whole trajectories, false if only positions.
        backends: Options by backend name, for each that `Settings.solver` may ever name.

    Attributes:
        time: Seconds up to the last input or tick, in whole microseconds. It never goes back.
        elapsed: Seconds between the last two ticks.
        solve_time: Seconds of wall time that the last tick took.
        set_pose, set_twist, set_joints: Give a robot a target. See `Requests`.
        moves: Set by `enable_moves`.
        clock_offsets: See `JointStates`.
        limits: Those that commands keep to now, per coordinate.
        q: (robots, nq), the commanded configuration.
        reported_q: (robots, nq), the configuration as the joint states last reported it.
        tips: (robots, aims, 7), the pose of each aim there.
        errors: (robots, 2, aims), the distances and angles of the measured state from the targets.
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
        device: str = "cpu",
        backends: Mapping[str, Mapping[str, Any]] | None = None,
        scene: CollisionScene | None = None,
    ) -> None:
        self.robot_model, self._clock = robot_model, clock
        robot_model.require(scene.protected_joints if scene else ())
        initial = records.initial(
            robot_model.default_qpos(), len(robot_model.dofs), robot_model.aims
        )
        fleet = Fleet(robots, *initial)
        self._tick, self._setup = fleet.view(records.Tick), fleet.view(records.Setup)
        self._measured, self._targets = fleet.view(records.Measured), fleet.view(records.Targets)
        self._supervision, self._aiming = (
            fleet.view(records.Supervision),
            fleet.view(records.Aiming),
        )
        self._progress, self._command = fleet.view(records.Progress), fleet.view(records.Command)
        self._escape = fleet.view(records.Escape)
        self.errors, self._reasons = fleet.view(records.Assessment)
        self.q, self.tips = fleet.view(records.Start).q, self._aiming.tips
        self.reported_q = self._measured.q
        self._was_blocked = np.zeros(robots, bool)
        self._limiter = Limiter(robot_model, fleet, scene)
        self.limits = self._limiter.limits
        self.step_duration = self._setup.step_duration[0] = round(max(2 * period, step_duration), 6)

        self.moves: Moves | None = None
        self._scene, self._fleet, self._follows_tail = scene, fleet, follows_tail
        self._requests = requests = Requests(robot_model, fleet, self.now, self._preempt)
        self.set_pose, self.set_twist = requests.set_pose, requests.set_twist
        self.set_joints = requests.set_joints
        self._backends = Backends(
            robot_model, robots, device, backends or {settings.solver: {}}, scene
        )
        self.device, self.settings = self._backends.device, Settings()
        self.check(settings)
        self.configure(settings)
        self._backends.compile()
        self._stream = Stream(fleet, len(robot_model.joints), window * follows_tail)
        self._prover = Prover(robot_model, scene) if scene else None
        guard = Guard(fleet, self._stream, self._prover) if self._prover else None
        self._stages = Stages(robot_model, fleet, self._backends, guard, follows_tail)

        self._states = JointStates(robot_model, fleet)
        self.clock_offsets = self._states.clock_offsets
        self._report, self._trust = fleet.view(records.Report), fleet.view(records.Trust)
        self._commands = dict[int, Trajectory]()
        self._halts: dict[str, tuple[Code, str]] = {}
        self.blocking_pair(0)  # compiles
        self._started = False
        self._reading, self._microseconds = round(clock() * 1e6), 0
        self.time = self._ticked_at = self.elapsed = self.solve_time = 0.0
        self.tick()
        self.assess()
        self._started = False  # However long it is until the first real tick, that is not late.

    def enable_moves(
        self,
        workers: Executor,
        on_planned: Callable[[], None] = lambda: None,
        builder: Builder | None = None,
    ) -> Moves:
        """Returns the manager of moves, which is then `moves`. See `MovePlanner` for the arguments.

        Raises:
            ModelError: This robot's motions cannot be planned.
        """
        planner = MovePlanner(
            self.robot_model, self.settings, self._scene, workers, on_planned, builder
        )
        self.moves = Moves(
            self.robot_model,
            self._fleet,
            self._stream,
            planner,
            self._prover,
            self.status,
            self.halt_status,
        )
        self._set_limits()
        return self.moves

    def check(self, settings: Settings) -> None:
        """Raises `InvalidArgument` if `configure` could not apply these."""
        self._backends.check(settings.solver)
        joints = self.robot_model.joints
        if settings.posture and len(settings.posture) != len(joints):
            raise InvalidArgument(f"'posture' needs a value for each of {choices(joints)}")
        if any(settings.com_cost) and not self.robot_model.com:
            raise InvalidArgument("'com_cost' can change only if it was above 0 at the start")
        if settings.max_jerk != self.settings.max_jerk and (
            self.is_moving() or not self._limiter.is_calm()
        ):
            raise InvalidArgument("'max_jerk' can change only while every robot is at rest")

    def configure(self, settings: Settings) -> None:
        """Applies settings that pass `check`. They move the goal; the command goes on smoothly."""
        setup, frames = self._setup, len(self.robot_model.frames)
        for name in vars(settings).keys() & set(setup._fields) - {"costs", "offsets"}:
            getattr(setup, name)[0] = getattr(settings, name)
        setup.costs[0, :frames] = [(*c.position, *c.orientation) for c in settings.costs]
        setup.costs[0, frames:, :3] = settings.com_cost
        if (setup.offsets[0, :frames] != settings.offsets).any():
            setup.offsets[0, :frames] = settings.offsets
            self._supervision.driving[:] = False  # Aims that hold or jog take their places anew.
        if settings.posture != self.settings.posture:
            self._aiming.posture[:, : len(self.robot_model.joints)] = settings.posture or np.nan
        self._backends.configure(settings.solver, setup.costs[0], setup.offsets[0])
        self.settings = self._requests.settings = settings
        self._set_limits()
        self.wake()

    def wake(self, only_blocked: bool = False) -> None:
        """Has robots at rest look for their goal again, as after a change to the scene.

        With `only_blocked`, it is for those that an obstacle stopped and that might stay so: their
        way has become free, or their damping is too high for them to notice.
        """
        progress, settled = self._progress, self._command.settled != 0
        damped = progress.damping_factor > REVERSAL_DAMPING
        freed = self._was_blocked & (self._reasons != Reason.BLOCKED)
        woken = settled & (damped | freed) if only_blocked else slice(None)
        progress.damping_factor[woken if only_blocked else settled] = 1
        self._command.settled[woken] = progress.slow_for[woken] = self._escape.tries[woken] = 0
        self._was_blocked[woken] = False

    def set_joint_states(
        self,
        robot: int,
        names: Sequence[str],
        positions: Sequence[float],
        stamp: float = 0.0,
        age: float = 0.0,
    ) -> None:
        """See `JointStates.merge`."""
        carriers = self.robot_model.carriers
        assumed = carriers and self._states.unknown(robot, carriers)
        before = self._measured.q[robot].tolist() if assumed else []
        self._states.merge(robot, names, positions, self.now(), stamp, age)
        if assumed and assumed != self._states.unknown(robot, carriers):
            after = self._measured.q[robot].tolist()
            self._requests.carry(robot, before, after)
            if self.moves:
                self.moves.carry(robot, before, after)
            self._supervision.driving[robot] = False  # Aims that hold or jog take new places.

    def expect_reports(self, robot: int, expected: bool) -> None:
        """Says whether the robot's trajectory controller calls `set_report` while it is active."""
        self._report.offered[robot] = expected
        if not expected:
            self._report.speed_factor[robot], self._report.position[robot] = 1.0, np.nan

    def set_report(self, robot: int, position: Sequence[float], speed_factor: float) -> None:
        """The robot's trajectory controller is active, and commands this position."""
        report = self._report
        report.position[robot] = self.robot_model.recentred(position)
        report.offered[robot], report.heard_at[robot] = True, self.now()
        report.speed_factor[robot] = speed_factor if speed_factor >= 0 else 0.0  # NaN stops too.

    def stop(self) -> None:
        """Brakes every robot, and forgets every target and move."""
        if self.moves:
            self.moves.stop()
        self._requests.forget_all()

    def pause(self, paused: bool) -> None:
        """Brakes every robot, or lets them go on. That also clears latched faults."""
        self._tick.paused[0] = paused
        if not paused:
            self._trust.latched[:], self._trust.leapt[:] = Reason.NO_FAULT, False

    def halt(self, cause: str, sentence: str, code: Code = Code.REJECTED) -> None:
        """Keeps every robot stopped with this status, until that cause gets an empty sentence."""
        if sentence:
            self._halts[cause] = code, sentence
        elif self._halts.pop(cause, None) is None:
            return
        self._tick.halted[0] = bool(self._halts)

    def halt_status(self) -> tuple[Code, str] | None:
        """What `halt` keeps the robots stopped for, if anything. Any thread may call it."""
        return max(self._halts.copy().values(), default=None)

    def tick(self) -> None:
        """Works out the commands, given the time that has passed since the last tick."""
        start, now = time.perf_counter(), self.now()
        # Whole microseconds, or a piece of a few would show the rounding of `now` as acceleration.
        self.elapsed = round(now - self._ticked_at, 6) if self._started else 0.0
        self._tick.now[0], self._tick.elapsed[0] = now, self.elapsed
        self._ticked_at, self._started = now, True
        self._requests.end_streams(now)
        if self._limiter.is_outdated():
            self._set_limits()
        if not self._follows_tail:
            self._mind_gap()
        moves, begin = self.moves, now + self._stream.window
        if moves:
            moves.before_stages(begin)
        self._stages.command(now)
        self._commands = self._stream.next(now, moves.after_stages(begin) if moves else {})
        self.solve_time = time.perf_counter() - start

    def commands(self) -> dict[int, Trajectory]:
        """What the last tick has to send, by robot, in seconds of `time`."""
        return self._commands

    def assess(self) -> None:
        """Brings `errors` and the statuses up to date. Send the commands first."""
        self._stages.assess.run()
        if self.moves:
            self.moves.review(self.time)
        if self._scene:
            self._was_blocked |= self._reasons == Reason.BLOCKED

    def reasons(self) -> list[float]:
        """A number for each robot that changes when its status does."""
        return list(self._reasons.tolist())

    def status(self, robot: int) -> tuple[Code, str]:
        reason = Reason(self._reasons.item(robot))
        code, sentence = REASONS[reason]
        if reason == Reason.HALTED and (halt := self.halt_status()):
            return halt
        if reason == Reason.NO_STATE:
            asked = self._targets.carried[robot][self._targets.modes[robot] != HOLD]
            carriers = list(self.robot_model.carriers)[int(min(asked, default=LARGEST)) :]
            joints = self._states.unknown(robot, [*carriers, *self.robot_model.needed])
            if not joints:  # They have come since the tick.
                return REASONS[Reason.NOT_AT_REST]
        elif reason == Reason.AT_LIMIT:
            room = abs(self.limits[:2] - self._command.goal[robot]).min(axis=0)
            joints = [j for j, x in zip(self.robot_model.joints, room) if x < NEAR_LIMIT]
        elif "{move}" in sentence and self.moves:
            return code, sentence.format(move=self.moves.sentences[robot])
        elif "{" in sentence:
            joints = [self._states.disputed[robot]]
        else:
            return code, sentence
        pair = self.blocking_pair(robot) if reason == Reason.BLOCKED else ()
        offset = self.clock_offsets[robot]
        return code, sentence.format(joints=choices(joints), pair=pair, offset=offset)

    def blocking_pair(self, robot: int) -> tuple[str, ...]:
        """The link, and the link or obstacle, that have the least of their margin left."""
        if self._scene is None:
            return ()
        with self._scene.frozen(world=robot):
            return self._scene.nearest(
                self.q[robot], stretched=True, joints=self.robot_model.joints
            )[1:]

    def stuck(self) -> list[int]:
        """The robots that have come to rest short of a pose."""
        found = np.isin(self._reasons, STUCK) & (self._command.settled != 0)
        return list(np.flatnonzero(found & (self._aiming.modes == POSE).any(axis=1)).tolist())

    def check_carriers(self, robot: int, body: int) -> None:
        """Raises `InvalidArgument` if it is not known where the arm is, relative to a body."""
        above = {joint.name for joint in self.robot_model.tree.above(body)}
        if unknown := self._states.unknown(robot, self.robot_model.carriers.keys() - above):
            raise InvalidArgument(f"no joint states have arrived for {choices(sorted(unknown))}")

    def is_disputed(self, robot: int) -> bool:
        """Whether the robot is stopped because its joint states contradict one another."""
        return self._reasons[robot] in (Reason.DISPUTED_STATE, Reason.DISPUTED_FOR_GOOD)

    def targets(self) -> np.ndarray:
        """(robots, aims, 7), NaN for an aim that has none."""
        return np.where((self._aiming.modes == HOLD)[..., None], np.nan, self._aiming.targets)

    def is_moving(self) -> bool:
        """Whether some robot's command has not come to rest."""
        profile = self._command.profile
        on_a_move = self.moves and self.moves.has_curves()
        return bool(profile.velocity.any() or profile.step_velocity.any() or on_a_move)

    def measured_qpos(self, robot: int, body: int | None = None) -> np.ndarray | None:
        """The model's q as last reported, or None until it places `body`, or all that is needed."""
        robot_model, measured = self.robot_model, self._measured.q[robot].tolist()
        names = set(robot_model.needed)
        if body is not None:
            names = {j.name for j in robot_model.tree.moving([body]) if j.is_scalar and j.name}
        if self._states.unknown(robot, names - robot_model.carriers.keys()):
            return None
        return np.array(
            robot_model.qpos(measured, self.q[robot].tolist(), robot_model.coordinates(measured))
        )

    def now(self) -> float:
        """Reads the clock, and returns `time`."""
        reading = round(self._clock() * 1e6)
        step, self._reading = reading - self._reading, reading
        if step >= 0:
            self._microseconds += step
            self.time = self._microseconds * 1e-6
        else:
            # A simulator was reset, so the robots are elsewhere. Even braking would be a jump.
            supervision = self._supervision
            for field in (*self._command.profile[1:], supervision.rested, self._trust.unconfirmed):
                field[:] = 0
            supervision.detached[:] = supervision.engaged
            supervision.fault[supervision.engaged != 0] = Reason.CLOCK_JUMPED
            self._trust.anchors[:] = np.nan
            self._states.outdate(self.time)
            if self.moves:
                self.moves.leave_curves()
        return self.time

    def unread_time(self) -> float:
        """Seconds since the tick before last. Inputs that are older than that have been read."""
        return self.now() - self._ticked_at + self.elapsed

    def _set_limits(self) -> None:
        self._limiter.apply(self.settings)
        if self.moves:
            self.moves.planner.configure(self.settings, np.array(self.limits.acceleration))

    def _mind_gap(self) -> None:
        """A robot that is sent only positions has stood through a long gap, as `advance` has it."""
        step = self.step_duration
        if self.elapsed > LONGEST_GAP * step:
            self._stream.postpone(round(self.elapsed - 0.5 * step, 6))
            if self.moves:
                self.moves.leave_curves()

    def _preempt(self, robot: int) -> None:
        if self.moves:
            self.moves.preempt(robot, "A newer target has taken over.")
