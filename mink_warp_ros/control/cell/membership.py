"""One controller's robots as members of a cell: their state on each tick, and their tracking."""

from collections.abc import Collection, Sequence

import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control import records
from mink_warp_ros.control.cell.approach import Command
from mink_warp_ros.control.cell.cell import Cell
from mink_warp_ros.control.cell.member import Member, Reading
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.status import Reason
from mink_warp_ros.control.supervision.state_checks import SETTLE_TIME, resting_since
from mink_warp_ros.planning.cell.outline import Outline
from mink_warp_ros.trajectory import Trajectory

_UNKNOWN = frozenset(
    {
        Reason.CLOCK_JUMPED,
        Reason.NO_STATE,
        Reason.OLD_STATE,
        Reason.REPEATED_STATE,
        Reason.LATE_STATE,
        Reason.DISPUTED_STATE,
        Reason.DISPUTED_FOR_GOOD,
        Reason.MAYBE_LATE,
        Reason.LEAPT,
    }
)


class Membership:
    """The members of a controller's robots. See `Controller.join` for the arguments.

    Attributes:
        active: The robots that have neighbours or a restraint. The others cost nothing.
        sentences: For each robot, why its last command of tracking was refused.
    """

    def __init__(
        self,
        cell: Cell,
        robot_model: RobotModel,
        fleet: records.Fleet,
        scene: CollisionScene,
        names: Sequence[str],
        base_poses: np.ndarray,
        bodies: Collection[int] | None,
    ) -> None:
        self.cell, self._robot_model, self._scene = cell, robot_model, scene
        self._bare = Outline(scene.snapshot.robot, robot_model.whole, bodies)
        self.members = [
            Member(name, robot_model, scene, row, self._bare) for row, name in enumerate(names)
        ]
        self.active: list[int] = []
        self.sentences = [""] * len(names)
        self._base_poses, self._placed_at = base_poses, base_poses.copy()
        self._held: object = None
        self._margin = scene.margin
        self._tick, self._setup = fleet.view(records.Tick), fleet.view(records.Setup)
        self._measured, self._report = fleet.view(records.Measured), fleet.view(records.Report)
        self._supervision, self._trust = fleet.view(records.Supervision), fleet.view(records.Trust)
        self._start, self._modes = fleet.view(records.Start), fleet.view(records.Targets).modes
        cell.add(zip(self.members, map(tuple, base_poses.tolist())))

    def update(self) -> None:
        """Brings the members up to date. Call it once the robots are supervised."""
        snapshot = self._scene.snapshot
        is_outdated = not np.array_equal(self._base_poses, self._placed_at)
        if snapshot.contents.held is not self._held or snapshot.contents.margin != self._margin:
            self._held, self._margin = snapshot.contents.held, snapshot.contents.margin
            outlines = {self._bare}  # A fleet's robots mostly hold the same tool.
            for member in self.members:
                member.outline = member.outline.holding(snapshot, member.world, outlines)
                outlines.add(member.outline)
            is_outdated = True
        if is_outdated:
            self._placed_at = self._base_poses.copy()
            self.cell.arrange(zip(self.members, map(tuple, self._placed_at.tolist())))
        self.active = [row for row, m in enumerate(self.members) if m.neighbours or m.restraint]
        for row in self.active:
            self.members[row].update(self._reading(row))

    def refusal(self, robot: int, curve: Trajectory) -> Reason:
        """Claims the space of a command of tracking. Returns why it cannot, or else `NO_FAULT`."""
        member = self.members[robot]
        if self._modes[robot, 0] == records.MOVE or not curve.knots[:, 1].any():
            return Reason.NO_FAULT
        if standstill := member.standstill():
            self.sentences[robot] = f"Stopped: {standstill[1]}."
            return Reason.STANDSTILL
        command = Command(
            self._robot_model, member.outline, member.base, curve, self._start.q[robot]
        )
        if other := member.take(command):
            self.sentences[robot] = f"The way is blocked by '{other.name}'."
            return Reason.CROWDED
        return Reason.NO_FAULT

    def _reading(self, robot: int) -> Reading:
        robot_model, measured, report = self._robot_model, self._measured, self._report
        now, timeout = self._tick.now.item(0), self._setup.joint_state_timeout.item(0)
        heard_at = measured.heard_at[robot, [*robot_model.needed.values()]].min()
        # A pause hides a fault of the joint states, so their age is looked at too.
        is_fresh = heard_at > records.NEVER and not 0 < timeout < now - heard_at
        faults = self._supervision.fault.item(robot), self._supervision.latched.item(robot)
        q = measured.q[robot]
        if robot_model.floating:  # Its base is known only as it was commanded.
            positions = robot_model.coordinates(q.tolist())
            q = np.array(robot_model.qpos(q.tolist(), self._start.q[robot].tolist(), positions))
        is_reported = report.offered[robot] and np.isfinite(report.position[robot]).all()
        setpoint = report.position[robot] if is_reported else self._trust.held[robot]
        rested = self._supervision.rested.item(robot) - self._setup.smoothing.item(0)
        stood = now - resting_since(self._trust.still_since[robot].tolist())
        return Reading(
            now,
            self._tick.elapsed.item(0),
            q,
            is_known=is_fresh and _UNKNOWN.isdisjoint(faults),
            is_commanded=rested <= 0.0,
            setpoint=setpoint[: len(robot_model.joints)],
            has_settled=min(rested, stood) > SETTLE_TIME,
        )
