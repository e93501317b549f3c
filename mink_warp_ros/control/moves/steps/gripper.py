"""A move of grippers: each gets its position as a goal, and may stall on a part.

A gripper that closes is meant to touch something, so only one that opens is checked against the
scene, unless a sequence has said what it may touch. If the goal names joints of the arm too, the
grippers start with the arm, and each ends the other if it fails.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import mujoco
import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.cell.stroke import Stroke
from mink_warp_ros.control.drivers.driver import Answer, Driver, Ticket
from mink_warp_ros.control.drivers.run import ANSWER_TIME
from mink_warp_ros.control.moves.goal import LONGEST_WAIT, GivenTrajectory, Goal, Outcome
from mink_warp_ros.control.moves.move import FOLLOWING, PLANNING, WAITING, Move
from mink_warp_ros.control.moves.plan_requests import Job, MovePlanner
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.status import Code, Reason
from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.model.joints import Joint
from mink_warp_ros.planning.sequence.segments import Grip, ToJoints
from mink_warp_ros.trajectory import Trajectory

THERE = 1e-3  # rad or m from a position, within which a gripper counts as being there
_ROUNDING = 1e-4  # rad or m
_SHORTEST_STROKE = 0.05  # seconds
_SAMPLES = 33  # of a gripper's way: 3 mm apart on a stroke of 0.1 m


def split(
    goal: Goal, grippers: Mapping[str, Driver], robot_model: RobotModel, q: np.ndarray
) -> tuple[Goal | None, dict[Driver, float]]:
    """Returns a goal's part for the arm, if it has one, and the position for each gripper.

    A whole joint state also names a gripper that holds a part, and that must not loosen its grip.

    Raises:
        InvalidArgument: A position is out of its range.
    """
    segment = goal.segments[0]
    if isinstance(segment, GivenTrajectory):
        grips = {grippers[name]: x for name, x in segment.grips.items()}
        return None if segment.joints == () else goal, grips
    is_lone = len(goal.segments) == 1
    if not (is_lone and isinstance(segment, ToJoints) and grippers.keys() & set(segment.goal)):
        return goal, {}
    of_arm = {name: x for name, x in segment.goal.items() if name not in grippers}
    positions = {}
    for name in segment.goal.keys() & grippers.keys():
        joint, position = robot_model.tree.named(name), segment.goal[name]
        if not (of_arm and abs(position - q[joint.qpos]) <= THERE):
            _check_range(robot_model, joint, position)
            positions[grippers[name]] = position
    return goal.with_segment(replace(segment, goal=of_arm)) if of_arm else None, positions


def check_grip(grip: Grip, grippers: Mapping[str, Driver], robot_model: RobotModel) -> None:
    """Raises `InvalidArgument` unless its joints are in range, and all run by one means."""
    for name, position in grip.positions.items():
        joint = robot_model.tree.named(name)
        if name not in grippers and name not in robot_model.joints:
            known = f"the grippers' joints are {choices(grippers)}"
            remedy = "list a controller of type gripper in 'controllers'"
            raise InvalidArgument(f"no controller runs '{name}': {known if grippers else remedy}")
        _check_range(robot_model, joint, position)
    if len({name in grippers for name in grip.positions}) > 1:
        raise InvalidArgument("it names both a gripper's joint and one of 'joints'")


def _check_range(robot_model: RobotModel, joint: Joint, position: float) -> None:
    lower, upper = robot_model.group.range_of(joint)
    if not lower - _ROUNDING <= position <= upper + _ROUNDING:
        raise InvalidArgument(f"'{joint.name}' goes from {lower:g} to {upper:g}, not {position:g}")


class GripperMove(Move):
    """The move of some grippers, and of `arm` beside them. Call `step` after each tick.

    Attributes:
        is_clear: A further proof that a worker makes before the goals leave. It may be assigned.
        obstruction: A clause on what was in the grippers' way, if anything.
        stroke: In a cell, the space that the grippers need. It may be assigned.
    """

    def __init__(
        self,
        robot: int,
        goal: Goal,
        positions: Mapping[Driver, float],
        arm: Move | None,
        planner: MovePlanner,
        robot_model: RobotModel,
        now: float,
    ) -> None:
        super().__init__(robot, goal, planner, now)
        self.positions, self._arm, self._tree = positions, arm, robot_model.tree
        self._group = robot_model.group
        self._check: Job[tuple[str, str]] | None = None
        self._tickets: list[Ticket] = []
        self._seen_at = math.inf, np.zeros(0)  # when the grippers were last seen to move, and where
        self.is_clear: Callable[[], bool | None] = lambda: True
        self.obstruction = ""
        self.stroke: Stroke | None = None

    @property
    def is_unanswered(self) -> bool:
        """Whether a gripper may still be running its goal, also after a cancel."""
        return any(ticket.is_open for ticket in self._tickets)

    @property
    def has_stalled(self) -> bool:
        """Whether a gripper has stopped on something."""
        return any(ticket.has_stalled for ticket in self._tickets)

    @property
    def has_finished(self) -> bool:
        """Whether every gripper has reported its position or a stall, also after a cancel."""
        done = [each.answer is Answer.SUCCEEDED or each.has_stalled for each in self._tickets]
        return bool(done) and all(done)

    def end(self, outcome: Outcome, sentence: str, reason: Reason = Reason.MOVE_ENDED) -> None:
        if self.outcome is None:
            self._withdraw()
            if self._check:
                self._check.cancel()
            if self._arm:
                self._arm.end(outcome, sentence)
        super().end(outcome, sentence, reason)

    def step(self, now: float, q: np.ndarray, hindrance: tuple[Code, str] | None) -> None:
        """Goes on, given the measured configuration and any status that keeps the robot still."""
        self.update(now)
        arm = self._arm
        if arm:
            self.fraction, self.course, self.is_blocked = arm.fraction, arm.course, arm.is_blocked
            if arm.outcome not in (None, Outcome.SUCCEEDED):
                self.end(Outcome(arm.outcome or 0), arm.sentence)
        if self.outcome is not None:
            if arm is None or arm.is_over:
                self.release()
            return
        if absent := [each.name for each in self.positions if not each.facts.takes_goals]:
            hindrance = hindrance or (Code.WAITING, f"Waiting for {absent[0]} to offer its action.")
            if arm and arm.trajectory:  # It must not go on alone.
                self.end(Outcome.FAULT, f"The move has failed: {absent[0]} offers no action.")
                return
        if hindrance:
            self._hold(*hindrance)
        elif self.stroke and (clause := self._reserve(self.stroke)):
            self._await_space(clause, self.stroke.patience)
        elif self.state is WAITING:
            self._check = self._planner.job(self.robot, partial(self._obstructions, q.copy()))
            self._fire("ready")
        elif self.state is PLANNING and self._check and self._check.future.done():
            self.obstruction, by_neighbour = self._check.result() or ("", "")
            if self.obstruction:
                self._refuse(self.obstruction)
            elif self.stroke and by_neighbour:
                self.stroke.refuse(by_neighbour)
                self._fire("held")
            elif arm is None or arm.trajectory:
                self._send(now, q)
        elif self.state is FOLLOWING:
            self._read_answers(now, q)

    def _hold(self, code: Code, sentence: str) -> None:
        if self.state in (PLANNING, FOLLOWING):
            self._withdraw()
            self._fire("held")
        if code == Code.PAUSED:
            self._waited[WAITING] = 0.0
        elif self._waited[WAITING] > LONGEST_WAIT:
            self.end(Outcome.FAULT, sentence)

    def _reserve(self, stroke: Stroke) -> str:
        """Holds the space only while the grippers may move. Returns a clause if it is not free."""
        has_ended = self.state is FOLLOWING and not self.is_unanswered
        if has_ended or (self._arm and not self._arm.trajectory):
            stroke.release()
            return ""
        return stroke.reserve(will_check=self.state is WAITING)

    def _await_space(self, clause: str, patience: float) -> None:
        if self.state in (PLANNING, FOLLOWING):
            self._withdraw()
            self._fire("held")
        if self._arm and not self._arm.is_over:
            self.keep_waiting()  # The arm's own move has its time-outs.
        elif self._waited[WAITING] > patience:
            self.obstruction = clause
            self.end(Outcome.BLOCKED, f"The move cannot go on: {clause}.")

    def _withdraw(self) -> None:
        if self.stroke:
            self.stroke.release(self.is_unanswered)
        for ticket in self._tickets:
            ticket.cancel()

    def _send(self, now: float, q: np.ndarray) -> None:
        self._tickets = [
            driver.send(self._stroke_to(self._joint(driver), position, q), 0, now)
            for driver, position in self.positions.items()
        ]
        self._seen_at = now + max(x.trajectory.times[-1] for x in self._tickets), self._places(q)
        self._waited.clear()
        self._fire("plan fits")

    def _stroke_to(self, joint: Joint, position: float, q: np.ndarray) -> Trajectory:
        """Returns one point, timed so that a trajectory controller's cubic keeps the limits."""
        group, way = self._group.with_joints([joint]), abs(position - q[joint.qpos])
        speed, ramp = (group.rate_limits(kind, None)[0] for kind in ("velocity", "acceleration"))
        given = self.goal.segments[0]
        asked = given.trajectory.duration if isinstance(given, GivenTrajectory) else 0.0
        seconds = max(1.5 * way / speed, math.sqrt(6.0 * way / ramp), asked, _SHORTEST_STROKE)
        return Trajectory(np.array([seconds]), np.array([[[position], [0.0]]]))

    def _read_answers(self, now: float, q: np.ndarray) -> None:
        remarks = [self._arm.sentence if self._arm else "The move is done."]
        is_given = isinstance(self.goal.segments[0], GivenTrajectory)  # It says how long it takes.
        if abs((places := self._places(q)) - self._seen_at[1]).max() > THERE:
            self._seen_at = max(now, self._seen_at[0]), places
        for ticket in self._tickets:
            joint, failure = self._joint(ticket.driver), ticket.failure()
            if ticket.answer is Answer.PENDING and now > ticket.leaves_at + ANSWER_TIME:
                failure = f"{ticket.driver.name} has not answered the goal"
            elif ticket.is_open and is_given and now > self._seen_at[0] + LONGEST_WAIT:
                self._tickets = []  # The goal is left to run, since a cancel could loosen its grip.
                stands = f"'{joint.name}' has stood at {q[joint.qpos]:.3g} for {LONGEST_WAIT:g} s"
                failure = failure or f"{stands}, and {ticket.driver.name} does not end the goal"
            if ticket.has_stalled:  # The stock controllers abort then, by default.
                remarks.append(f"'{joint.name}' has stalled at {q[joint.qpos]:.3g}, as on a part.")
            elif failure:
                self.end(Outcome.FAULT, f"The move has failed: {failure}.")
                return
        is_busy = self._arm and not self._arm.is_over
        if not (is_busy or self.is_unanswered):
            self.fraction = 1.0
            self._fire("path ends")
            self.end(Outcome.SUCCEEDED, " ".join(remarks))

    def _places(self, q: np.ndarray) -> np.ndarray:
        return q[[self._joint(driver).qpos for driver in self.positions]]

    def _joint(self, driver: Driver) -> Joint:
        return self._tree.named(driver.wiring.joints[0])

    def _obstructions(self, q: np.ndarray) -> tuple[str, str]:
        """Returns clauses on what a gripper would run into: for good, and until it makes way."""
        scene = self._planner.scene
        for driver, position in self.positions.items() if scene else ():
            joint, way = self._joint(driver), np.tile(q, (_SAMPLES, 1))
            way[:, joint.qpos] = np.linspace(q[joint.qpos], position, _SAMPLES)
            way = np.array([self._tree.couple(row) for row in way.tolist()])
            assert scene
            opens = _spread(scene, joint, way[-1]) > _spread(scene, joint, way[0])
            if self.stroke and (clause := self.stroke.touched(way, joint.name, not opens)):
                return ("", clause) if self.stroke.is_beside_neighbour else (clause, "")
            if opens:
                found = [scene.nearest(row, joints=[joint.name]) for row in way]
                distance, link, other = min(found)
                if distance < min(found[0][0], 0.0) - _ROUNDING:
                    return f"'{link}' would hit '{other}' as the gripper opens", ""
        return "" if self.is_clear() else "an obstacle is in the way of the gripper", ""


def _spread(scene: CollisionScene, joint: Joint, q: np.ndarray) -> float:
    """Returns the variance of the places of all shapes of a joint's gripper, in m²."""
    model, data = scene.model, mujoco.MjData(scene.model)
    data.qpos[:] = q
    mujoco.mj_kinematics(model, data)
    bodies = {model.body_parentid[joint.body]}
    for body in range(min(bodies) + 1, model.nbody):  # A parent comes before its children.
        if model.body_parentid[body] in bodies:
            bodies.add(body)
    places = data.geom_xpos[np.isin(model.geom_bodyid, list(bodies))]
    return float(places.var(axis=0).sum()) if len(places) else 0.0
