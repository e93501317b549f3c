"""The controller: inputs at any time, and on each tick a safe command for every robot."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control import records
from mink_warp_ros.control.backends import Backends
from mink_warp_ros.control.fleet import Fleet
from mink_warp_ros.control.governor import Limits
from mink_warp_ros.control.mechanism import Mechanism
from mink_warp_ros.control.poses import LARGEST, check_numbers, checked
from mink_warp_ros.control.records import HOLD, JOG, NEVER, POSE
from mink_warp_ros.control.settings import STEP_DURATION, Settings
from mink_warp_ros.control.stages import Stages
from mink_warp_ros.control.status import REASONS, Code, Reason
from mink_warp_ros.control.tuning import Reporting
from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.trajectory import Trajectory

_REMEMBERED_ORDERS = 64


class Controller:
    """Constructing it compiles every kernel. After each `tick`, send its `commands`.

    Args:
        clock: Seconds. It may stand still, or jump either way. Inputs are timed by it on receipt.
        period: The usual time between ticks.
        step_duration: The least that a step lasts. It lasts two periods if that is longer, so that
            a tick that is a little late does not find the robot braking.
        follows_tail: True if a robot is sent whole trajectories, false if only positions.
        backends: Options by backend name, for each that `Settings.solver` may ever name.

    Attributes:
        time: Seconds up to the last input or tick. It never goes back.
        elapsed: Seconds between the last two ticks.
        solve_time: Seconds of wall time that the last tick took.
        limits: Those that commands keep to now, per coordinate.
        q: (robots, nq), the commanded configuration.
        tips: (robots, aims, 7), the pose of each aim there.
        errors: (robots, 2, aims), the distances and angles of the measured state from the targets.
    """

    def __init__(
        self,
        mechanism: Mechanism,
        robots: int,
        settings: Settings,
        clock: Callable[[], float],
        *,
        period: float = 0.01,
        step_duration: float = STEP_DURATION,
        follows_tail: bool = True,
        device: str = "cpu",
        backends: Mapping[str, Mapping[str, Any]] | None = None,
        scene: CollisionScene | None = None,
    ) -> None:
        self.mechanism, self._clock = mechanism, clock
        initial = records.initial(mechanism.default_qpos(), len(mechanism.dofs), mechanism.aims)
        fleet = Fleet(robots, *initial)
        self._tick, self._setup = fleet.view(records.Tick), fleet.view(records.Setup)
        self._measured, self._targets = fleet.view(records.Measured), fleet.view(records.Targets)
        self._supervision, self._aiming = (
            fleet.view(records.Supervision),
            fleet.view(records.Aiming),
        )
        self._progress, self._command = fleet.view(records.Progress), fleet.view(records.Command)
        self.errors, self._reasons = fleet.view(records.Assessment)
        self.q, self.tips = fleet.view(records.Start).q, self._aiming.tips
        self.limits = Limits(*(rows[0] for rows in self._setup.limits))
        self._setup.step_duration[0] = round(max(2 * period, step_duration), 6)

        self._backends = Backends(
            mechanism, robots, device, backends or {settings.solver: {}}, scene
        )
        self.device, self.settings = self._backends.device, Settings()
        self.check(settings)
        self.configure(settings)
        self._backends.compile()
        self._stages = Stages(mechanism, fleet, self._backends, scene, follows_tail)

        independent = (joint for joint in mechanism.tree if joint.is_scalar and not joint.leader)
        self._addresses = {joint.name: joint.qpos for joint in independent}
        self._orders: dict[tuple[str, ...], tuple[np.ndarray, np.ndarray]] = {}
        self._started = False
        self._reading = clock()
        self.time = self._ticked_at = self.elapsed = self.solve_time = 0.0
        self.tick()
        self.assess()
        self._started = False  # However long it is until the first real tick, that is not late.

    def check(self, settings: Settings) -> None:
        """Raises `InvalidArgument` if `configure` could not apply these."""
        self._backends.check(settings.solver)
        joints = self.mechanism.joints
        if settings.posture and len(settings.posture) != len(joints):
            raise InvalidArgument(f"'posture' needs a value for each of {choices(joints)}")
        if any(settings.com_cost) and not self.mechanism.com:
            raise InvalidArgument("'com_cost' can change only if it was above 0 at the start")

    def configure(self, settings: Settings) -> None:
        """Applies settings that pass `check`. They move the goal; the command goes on smoothly."""
        setup, frames = self._setup, len(self.mechanism.frames)
        for name in vars(settings).keys() & set(setup._fields) - {"costs"}:
            getattr(setup, name)[0] = getattr(settings, name)
        for rows, values in zip(setup.limits, self.mechanism.limits(settings)):
            rows[0] = values
        setup.joint_weights[0] = np.maximum(
            np.median(self.limits.velocity) / self.limits.velocity, 1
        )
        setup.costs[0, :frames] = [(*c.position, *c.orientation) for c in settings.costs]
        setup.costs[0, frames:, :3] = settings.com_cost
        if settings.posture != self.settings.posture:
            self._aiming.posture[:, : len(self.mechanism.joints)] = settings.posture or np.nan
        self._backends.configure(settings.solver, setup.costs[0])
        self.settings = settings
        self.wake()

    def wake(self) -> None:
        """Has robots at rest look for their goal again, as after a change to the scene."""
        self._progress.damping_factor[self._command.settled != 0] = 1
        self._command.settled[:] = self._progress.slow_for[:] = 0

    def set_joint_states(
        self, robot: int, names: Sequence[str], positions: Sequence[float]
    ) -> None:
        """Merges positions by name. Unknown names are ignored, and so is a message with none.

        Raises:
            InvalidArgument: The lengths differ, or a needed position is not a number.
        """
        if len(names) != len(positions):
            if len(positions) and not self.mechanism.needed.keys().isdisjoint(names):
                raise InvalidArgument(f"it has {len(names)} names and {len(positions)} positions")
            return
        sources, addresses = self._orders.get(tuple(names)) or self._learn_order(names)
        values, now = np.asarray(positions)[sources], self._now()
        unsound = []
        if not math.hypot(*positions) < LARGEST:
            sound = abs(values) < LARGEST
            unsound = [names[source] for source in sources[~sound]]
            unsound = [name for name in unsound if name in self.mechanism.needed]
            values, addresses = values[sound], addresses[sound]
        self._measured.q[robot][addresses] = values
        self._measured.heard_at[robot][addresses] = now
        if unsound:
            raise InvalidArgument(f"no usable position for {choices(unsound)}")

    def set_pose(self, robot: int, aim: int, pose: Sequence[float]) -> None:
        """A target `wxyz_xyz` in the model's coordinates. A bad one raises and changes nothing."""
        targets = self._targets
        targets.poses[robot, aim] = checked(pose)
        targets.modes[robot, aim], targets.heard_at[robot, aim] = POSE, self._now()

    def set_twist(self, robot: int, twist: Sequence[float], in_tool: bool = False) -> None:
        """Jogs the first frame: the velocity of its origin, then its spin. All zeros stops it."""
        check_numbers(twist)
        targets = self._targets
        if any(twist) or targets.modes[robot, 0] == JOG:  # An idle joystick leaves a pose alone.
            targets.twist[robot], targets.twist_in_tool[robot] = twist, in_tool
            targets.modes[robot, 0] = JOG if any(twist) else HOLD
            targets.heard_at[robot, 0] = self._now()

    def pause(self, paused: bool) -> None:
        """Brakes every robot, or lets them go on to their targets."""
        self._tick.paused[0] = paused

    def tick(self) -> None:
        """Works out the commands, given the time that has passed since the last tick."""
        start, now = time.perf_counter(), self._now()
        self.elapsed = now - self._ticked_at if self._started else 0.0
        self._tick.now[0], self._tick.elapsed[0] = now, self.elapsed
        self._ticked_at, self._started = now, True
        self._stages.command()
        self.solve_time = time.perf_counter() - start

    def commands(self) -> dict[int, Trajectory]:
        """What the last tick has to send, by robot. Each trajectory starts at that tick."""
        times, points = self._command.times, self._command.points[..., : len(self.mechanism.joints)]
        due = np.flatnonzero(self._supervision.sending).tolist()
        return {r: Trajectory(times[r] + self._ticked_at, points[r].copy()) for r in due}

    def assess(self) -> None:
        """Brings `errors` and the statuses up to date. Send the commands first."""
        self._stages.assess.run()

    def reasons(self) -> list[float]:
        """A number for each robot that changes when its status does."""
        return list(self._reasons.tolist())

    def status(self, robot: int) -> tuple[Code, str]:
        reason = int(self._reasons[robot])
        code, sentence = REASONS[reason]
        if reason == Reason.NO_STATE:
            joints = self._unknown(robot)
        elif reason == Reason.AT_LIMIT:
            room = abs(self.limits[:2] - self._command.goal[robot]).min(axis=0)
            joints = [j for j, x in zip(self.mechanism.joints, room) if x < Reporting.NEAR_LIMIT]
        else:
            return code, sentence
        return code, sentence.format(joints=choices(joints))

    def targets(self) -> np.ndarray:
        """(robots, aims, 7), NaN for an aim that has none."""
        return np.where((self._aiming.modes == HOLD)[..., None], np.nan, self._aiming.targets)

    def is_moving(self) -> bool:
        """Whether some robot's command has not come to rest."""
        profile = self._command.profile
        return bool(profile.velocity.any() or profile.step_velocity.any())

    def measured_qpos(self, robot: int) -> np.ndarray | None:
        """The model's q as the robot last reported it, or None until every joint is known."""
        if self._unknown(robot):
            return None
        mechanism, measured = self.mechanism, self._measured.q[robot].tolist()
        return np.array(
            mechanism.qpos(measured, self.q[robot].tolist(), mechanism.coordinates(measured))
        )

    def _unknown(self, robot: int) -> list[str]:
        heard = self._measured.heard_at[robot]
        return [name for name, address in self.mechanism.needed.items() if heard[address] == NEVER]

    def _learn_order(self, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Which entries of a message are joints of the model, and where those are in q."""
        if len(self._orders) >= _REMEMBERED_ORDERS:
            self._orders.clear()
        sources = [index for index, name in enumerate(names) if name in self._addresses]
        addresses = [self._addresses[names[index]] for index in sources]
        order = self._orders[tuple(names)] = np.array(sources, int), np.array(addresses, int)
        return order

    def _now(self) -> float:
        reading = self._clock()
        step, self._reading = reading - self._reading, reading
        if step >= 0:
            self.time += step
        else:
            # A simulator was reset, so the robots are elsewhere. Even braking would be a jump.
            for field in (*self._command.profile[1:], self._supervision.rested):
                field[:] = 0
            self._supervision.fault[self._supervision.engaged != 0] = Reason.CLOCK_JUMPED
            heard_at = self._measured.heard_at
            np.minimum(heard_at, self.time - LARGEST, out=heard_at)
        return self.time
