"""The controller: inputs at any time, and on each tick a safe command for every robot."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mink_warp_ros.control import status
from mink_warp_ros.control.aiming import aim
from mink_warp_ros.control.assessment import NEAR_LIMIT, assess
from mink_warp_ros.control.backends import Backends
from mink_warp_ros.control.fleet import HOLD, JOG, NEVER, POSE, Fleet, Robot
from mink_warp_ros.control.guard import Guard
from mink_warp_ros.control.mechanism import Mechanism
from mink_warp_ros.control.poses import LARGEST, check_numbers, checked
from mink_warp_ros.control.settings import STEP_DURATION, Settings
from mink_warp_ros.control.steering import steer
from mink_warp_ros.control.supervisor import supervise
from mink_warp_ros.exceptions import InvalidArgument, choices

_REMEMBERED_ORDERS = 64


class Controller:
    """Constructing it compiles every kernel. After `tick`, `fleet` holds the commands.

    Args:
        clock: Seconds. It may stand still, or jump either way. Inputs are timed by it on receipt.
        period: The usual time between ticks.
        step_duration: The least that a step lasts. It lasts two periods if that is longer, so that
            a tick that is a little late does not find the robot braking.
        follows_tail: True if a robot is sent whole plans, false if only their present position.
        backends: Options by backend name, for each that `Settings.solver` may ever name.
        scene: A `CollisionScene` to stay clear of.

    Attributes:
        time: Seconds up to the last input or tick. It never goes back.
        elapsed: Seconds between the last two ticks.
        solve_time: Seconds of wall time that the last tick took.
    """

    def __init__(
        self,
        axes: Mechanism,
        robots: int,
        settings: Settings,
        clock: Callable[[], float],
        *,
        period: float = 0.01,
        step_duration: float = STEP_DURATION,
        follows_tail: bool = True,
        device: Any = "cpu",
        backends: Mapping[str, Mapping[str, Any]] | None = None,
        scene: Any = None,
    ) -> None:
        self.axes, self._clock = axes, clock
        self.fleet = fleet = Fleet(robots, len(axes.dofs), axes.default_qpos(), axes.aims)
        fleet.horizon[0] = round(max(2 * period, step_duration), 6)
        options = backends or {settings.solver: {}}
        self._backends = solver = Backends(axes, fleet, device, options, scene)
        self.device = solver.device
        self.settings = Settings()
        self.check(settings)
        self.configure(settings)
        solver.compile()

        def prepare(robot: Robot) -> None:
            supervise(robot, axes, follows_tail)
            solver.trace_inputs(robot, aim(robot, axes))

        self._prepare = fleet.kernel(prepare, solver.arrays)
        self._steer = fleet.kernel(lambda robot: steer(robot, solver.trace_step()), solver.arrays)
        self._guard = None if scene is None else Guard(axes, fleet, scene)
        self._assess = fleet.kernel(lambda robot: assess(robot, axes))

        independent = (joint for joint in axes.tree if joint.is_scalar and not joint.leader)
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
        joints = self.axes.joints
        if settings.posture and len(settings.posture) != len(joints):
            raise InvalidArgument(f"'posture' needs a value for each of {choices(joints)}")
        if any(settings.com_cost) and not self.axes.com:
            raise InvalidArgument("'com_cost' can change only if it was above 0 at the start")

    def configure(self, settings: Settings) -> None:
        """Applies settings that pass `check`. They move the goal; the command goes on smoothly."""
        fleet, frames = self.fleet, len(self.axes.frames)
        fleet.limits[0] = self.axes.limits(settings)
        speeds = fleet.limits[0, 2]
        fleet.reluctance[0] = np.maximum(np.median(speeds) / speeds, 1)
        fleet.costs[0, :frames] = [(*c.position, *c.orientation) for c in settings.costs]
        fleet.costs[0, frames:, :3] = settings.com_cost
        fleet.tolerances[0] = settings.position_tolerance, settings.orientation_tolerance
        fleet.pose_timeout[0], fleet.twist_timeout[0] = (
            settings.pose_timeout,
            settings.twist_timeout,
        )
        fleet.state_timeout[0] = settings.joint_state_timeout
        fleet.gain[0], fleet.max_tracking_error[0] = settings.gain, settings.max_tracking_error
        if settings.posture != self.settings.posture:
            fleet.posture[:, : len(self.axes.joints)] = settings.posture or np.nan
        fleet.posture_cost[0] = settings.posture_cost
        self._backends.configure(settings.solver, fleet.costs[0])
        self.settings = settings
        self.wake()

    def wake(self) -> None:
        """Has robots at rest look for their goal again, as after a change to the scene."""
        fleet = self.fleet
        fleet.caution[fleet.calm] = 1
        fleet.calm[:], fleet.slow_for[:] = False, 0

    def set_joint_states(
        self, robot: int, names: Sequence[str], positions: Sequence[float]
    ) -> None:
        """Merges positions by name. Unknown names are ignored, and so is a message with none.

        Raises:
            InvalidArgument: The lengths differ, or a needed position is not a number.
        """
        if len(names) != len(positions):
            if len(positions) and not self.axes.needed.keys().isdisjoint(names):
                raise InvalidArgument(f"it has {len(names)} names and {len(positions)} positions")
            return
        sources, addresses = self._orders.get(tuple(names)) or self._learn_order(names)
        values, now = np.asarray(positions)[sources], self._now()
        unsound = []
        if not math.hypot(*positions) < LARGEST:
            sound = abs(values) < LARGEST
            unsound = [names[source] for source in sources[~sound]]
            unsound = [name for name in unsound if name in self.axes.needed]
            values, addresses = values[sound], addresses[sound]
        self.fleet.measured[robot][addresses] = values
        self.fleet.measured_at[robot][addresses] = now
        if unsound:
            raise InvalidArgument(f"no usable position for {choices(unsound)}")

    def set_pose(self, robot: int, aim: int, pose: Sequence[float]) -> None:
        """A target `wxyz_xyz` in the model's coordinates. A bad one raises and changes nothing."""
        fleet = self.fleet
        fleet.target[robot, aim] = checked(pose)
        fleet.mode[robot, aim], fleet.heard_at[robot, aim] = POSE, self._now()

    def set_twist(self, robot: int, twist: Sequence[float], in_tool: bool = False) -> None:
        """Jogs the first frame: the velocity of its origin, then its spin. All zeros stops it."""
        check_numbers(twist)
        fleet = self.fleet
        if any(twist) or fleet.mode[robot, 0] == JOG:  # An idle joystick leaves a pose alone.
            fleet.twist[robot], fleet.twist_in_tool[robot] = twist, in_tool
            fleet.mode[robot, 0], fleet.heard_at[robot, 0] = (
                JOG if any(twist) else HOLD,
                self._now(),
            )

    def pause(self, paused: bool) -> None:
        """Brakes every robot, or lets them go on to their targets."""
        self.fleet.paused[0] = paused

    def tick(self) -> None:
        """Plans for the time that has passed since the last tick."""
        start, fleet, now = time.perf_counter(), self.fleet, self._now()
        self.elapsed = now - self._ticked_at if self._started else 0.0
        fleet.now[0], fleet.elapsed[0] = now, self.elapsed
        self._ticked_at, self._started = now, True
        self._prepare()
        self._backends.solve()
        if self._guard:
            self._guard.steer(self._steer)
        else:
            self._steer()
        self.solve_time = time.perf_counter() - start

    def assess(self) -> None:
        """Brings the status up to date with the last tick. Send the commands first."""
        self._assess()

    def status(self, robot: int) -> tuple[status.Code, str]:
        fleet, reason = self.fleet, int(self.fleet.reason[robot])
        code, sentence = status.REASONS[reason]
        if reason == status.NO_STATE:
            joints = self._unknown(robot)
        elif reason == status.AT_LIMIT:
            room = abs(fleet.limits[0, :2] - fleet.goal[robot]).min(axis=0)
            joints = [joint for joint, left in zip(self.axes.joints, room) if left < NEAR_LIMIT]
        else:
            return code, sentence
        return code, sentence.format(joints=choices(joints))

    def is_moving(self) -> bool:
        """Whether some robot's command has not come to rest."""
        n = len(self.axes.dofs)
        return bool(self.fleet.plan[:, n : 3 * n].any())

    def measured_qpos(self, robot: int) -> np.ndarray | None:
        """The model's q as the robot last reported it, or None until every joint is known."""
        fleet, axes = self.fleet, self.axes
        if self._unknown(robot):
            return None
        measured = fleet.measured[robot].tolist()
        return np.array(axes.qpos(measured, fleet.q[robot].tolist(), axes.coordinates(measured)))

    def _unknown(self, robot: int) -> list[str]:
        heard = self.fleet.measured_at[robot]
        return [name for name, address in self.axes.needed.items() if heard[address] == NEVER]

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
            fleet = self.fleet
            fleet.plan[:, len(self.axes.dofs) :] = fleet.rested[:] = 0
            fleet.fault[fleet.engaged] = status.CLOCK_JUMPED
            np.minimum(fleet.measured_at, self.time - LARGEST, out=fleet.measured_at)
        return self.time
