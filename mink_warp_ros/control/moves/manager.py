"""The moves of a fleet, between the controller's stages and its stream.

While a robot is on a move's curve, the stages are told its state, and supervise it as ever. Their
own command is used again once a new target has given them a step that is safe.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mink_warp_ros.control import records
from mink_warp_ros.control.fleet import Fleet
from mink_warp_ros.control.moves.errands import PlanRequest
from mink_warp_ros.control.moves.execution import MoveContext, MoveExecution
from mink_warp_ros.control.moves.goal import LONGEST_WAIT, Goal, Move, Outcome
from mink_warp_ros.control.moves.plan_requests import MovePlanner, Planning
from mink_warp_ros.control.moves.time_scaling import Pacer
from mink_warp_ros.control.output.command_proof import Prover
from mink_warp_ros.control.output.profile import Profile, rest_position
from mink_warp_ros.control.output.rate_limiter import Limits
from mink_warp_ros.control.output.splicing import Stream, state_at
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.status import Code, Reason
from mink_warp_ros.control.supervision.supervisor import LEAST_SPEED_FACTOR, SEND_AFTER_REST
from mink_warp_ros.exceptions import InvalidArgument
from mink_warp_ros.planning.result import PlanStatus
from mink_warp_ros.trajectory import SAME_TIME, Trajectory

OLD_STATE = 0.05  # s: a fault with joint states this old may be a computer's hiccup, ...
STALE_STATE_WAIT = 4.0  # ... and the robot gets these seconds to brake, rest and be trusted again
ARRIVAL_TIME = 3.0  # s that the robot gets to catch up with the end of its command

_UNREACHABLE = (PlanStatus.OUT_OF_RANGE, PlanStatus.OUT_OF_REACH, PlanStatus.NOT_LEVEL)


class Moves:
    """Constructing it compiles a kernel. `Controller.enable_moves` makes one.

    Attributes:
        sentences: For each robot, how its last move ended.
    """

    def __init__(
        self,
        robot_model: RobotModel,
        fleet: Fleet,
        stream: Stream,
        planner: MovePlanner,
        prover: Prover | None,
        status: Callable[[int], tuple[Code, str]],
    ) -> None:
        self._robot_model, self._stream, self.planner = robot_model, stream, planner
        self._prover = prover
        self._status, self._pacer = status, Pacer(len(robot_model.joints))
        self._setup, self._halted = fleet.view(records.Setup), fleet.view(records.Tick).halted
        self._targets, self._path = fleet.view(records.Targets), fleet.view(records.OnPath)
        self._supervision, self._q = fleet.view(records.Supervision), fleet.view(records.Start).q
        self._profile = fleet.view(records.Command).profile
        self._factors = fleet.view(records.Report).speed_factor
        self._reasons = fleet.view(records.Assessment).reason
        self._movers: dict[int, MoveExecution] = {}
        self._speeds: Any = np.zeros((fleet.robots, len(robot_model.joints)))  # at its own factor
        self._waiting_since: dict[int, float] = {}
        self._held_up = set[int]()  # robots whose fault may be no more than old joint states
        self._heard_at = fleet.view(records.Measured).heard_at
        self.sentences = [""] * fleet.robots

    def start(self, robot: int, goal: Goal, now: float) -> Move:
        """Begins a move, which replaces the robot's targets and its earlier move."""
        self.preempt(robot, "A newer goal has taken over.")
        if robot not in self._movers:
            limits = Limits(*(rows[0] for rows in self._setup.limits))
            self._speeds[robot] = limits.velocity
            means = MoveContext(
                robot,
                self._q[robot],
                self._robot_model.addresses,
                limits._replace(velocity=self._speeds[robot]),
                self._setup.step_duration.item(0),
                self.planner,
                self._pacer,
                self._prover,
                self._stream,
            )
            self._movers[robot] = MoveExecution(means)
        mover, targets, profile = self._movers[robot], self._targets, self._profile
        moving = profile.velocity[robot].any() or profile.step_velocity[robot].any()
        tracks = moving and mover.curve is None
        mover.begin(Move(goal), self._stream.curve(robot) if tracks else None)
        targets.modes[robot], targets.joints[robot] = records.MOVE, np.nan
        targets.poses[robot] = np.nan
        if goal.poses is not None:
            targets.poses[robot, : goal.poses.shape[1]] = goal.poses[-1]
        targets.carried[robot], targets.reason[robot] = (
            len(self._robot_model.carriers),
            Reason.PLANNING,
        )
        self._waiting_since[robot] = now
        may_move = self._supervision.fault[robot] == Reason.NO_FAULT and not self._halted[0]
        if may_move and mover.curve is None:
            mover.ask(now)
        return mover.move

    def plan(self, robot: int, goal: Goal) -> Planning:
        """Plans from where the robot would come to rest, and leaves it to what it is doing."""
        if self._supervision.fault[robot] == Reason.NO_STATE:
            raise InvalidArgument("the robot's joint states have not arrived")
        q, mover = self._q[robot].copy(), self._movers.get(robot)
        q[self._robot_model.addresses] = (
            mover.curve.knots[-1, 0]
            if mover and mover.curve is not None
            else rest_position(Profile(*(field[robot].tolist() for field in self._profile)))
        )
        return self.planner.submit(PlanRequest(robot, goal, q, q), is_preview=True)

    def end(self, robot: int, outcome: Outcome, sentence: str) -> None:
        """Brakes a move along its path, unless it has ended already."""
        if (mover := self._movers.get(robot)) and mover.move.outcome is None:
            mover.end(outcome, sentence)
            self._release(robot, mover)

    def preempt(self, robot: int, sentence: str) -> None:
        """Ends a move at once, since something else is about to drive the robot."""
        self.end(robot, Outcome.PREEMPTED, sentence)
        if mover := self._movers.get(robot):
            mover.move.is_over = True

    def carry(self, robot: int, assumed: list[float], measured: list[float]) -> None:
        """A carrier is reported for the first time. A goal keeps its place relative to it."""
        carried = {address: measured[address] for address in self._robot_model.carriers.values()}
        self._q[robot].put(list(carried), list(carried.values()))  # for a goal before the next tick
        if mover := self._movers.get(robot):
            mover.carry(self._robot_model.carrier_shift(-1, assumed, measured), carried)

    def plans(self) -> dict[int, Trajectory]:
        """Of the moves that are under way."""
        moves = {robot: mover.move for robot, mover in self._movers.items()}
        return {r: m.trajectory for r, m in moves.items() if m.trajectory and m.outcome is None}

    def has_curves(self) -> bool:
        return any(mover.curve is not None for mover in self._movers.values())

    def leave_curves(self) -> None:
        """The robots are no longer where their curves say."""
        for mover in self._movers.values():
            mover.leave_curve()

    def before_stages(self, start: float) -> None:
        """Tells the stages where each curve is at `start`."""
        path = self._path
        for robot, mover in self._movers.items():
            path.active[robot] = mover.curve is not None
            if mover.curve is not None:
                path.position[robot], path.velocity[robot] = state_at(mover.curve, start)

    def after_stages(self, start: float) -> dict[int, Trajectory]:
        """Goes on with each move, and gives the curves that replace the stages' commands."""
        supervision, curves = self._supervision, {}
        world = self.planner.world() if self._movers else None
        for robot, mover in self._movers.items():
            if self._profile.step_time[robot] > 0 or not supervision.leads[robot]:
                mover.leave_curve()
            elif mover.curve is not None and start >= mover.curve.times[-1] - SAME_TIME:
                mover.curve = None
            factor = min(max(self._factors.item(robot), LEAST_SPEED_FACTOR), 1.0)
            self._speeds[robot] = factor * self._setup.limits.velocity[0]
            if supervision.coasting[robot]:
                pass
            elif mover.move.outcome is None and supervision.driving[robot]:
                mover.drive(start, world)
                self._report(robot, mover)
            else:
                mover.hold(start)
            if mover.curve is not None:
                curves[robot] = mover.curve
        return curves

    def review(self, now: float) -> None:
        """Ends the moves that have arrived or met a fault. Call it after the assessment."""
        for robot, mover in list(self._movers.items()):
            if mover.move.outcome is None:
                self._judge(robot, mover, now)
            elif mover.curve is None and not self._path.active[robot]:
                rested = self._supervision.rested[robot] - self._setup.smoothing[0]
                if mover.move.is_over or rested > SEND_AFTER_REST:
                    mover.move.is_over = True
                    del self._movers[robot]

    def _report(self, robot: int, mover: MoveExecution) -> None:
        if mover.move.outcome is not None:
            self._release(robot, mover)
        elif mover.move.trajectory:
            self._targets.joints[robot] = mover.move.trajectory.knots[-1, 0]
            self._targets.reason[robot] = Reason.ARRIVING if mover.is_through else Reason.MOVING

    def _judge(self, robot: int, mover: MoveExecution, now: float) -> None:
        reason, waited = self._reasons[robot], now - self._waiting_since[robot]
        if reason == Reason.REACHED:
            self.end(robot, Outcome.SUCCEEDED, mover.success)
            mover.move.fraction, mover.move.is_over = 1.0, True
        elif reason == Reason.BLOCKED:  # Something touches the robot at its goal.
            self.end(robot, Outcome.BLOCKED, self._status(robot)[1])
        elif reason == Reason.OFF_GOAL:  # The tool's offset, or a joint that carries it, has moved.
            if not mover.correct():
                self.end(robot, Outcome.FAULT, self._status(robot)[1])
        elif reason == Reason.ARRIVING:
            if waited > ARRIVAL_TIME:
                cause = "the command is on the goal, but the robot stays outside the tolerances"
                self.end(robot, Outcome.FAULT, f"The move has failed: {cause}.")
        elif self._supervision.driving[robot] or (status := self._status(robot))[0] == Code.PAUSED:
            self._waiting_since[robot] = now
            self._held_up.discard(robot)
        else:
            age = now - self._heard_at[robot, self._robot_model.addresses].min()
            if age > OLD_STATE and robot not in self._held_up and mover.may_retry():
                self._held_up.add(robot)
            patience = STALE_STATE_WAIT if robot in self._held_up else -1.0
            waits = status[0] == Code.WAITING or not mover.has_started
            if waited > (LONGEST_WAIT if waits else patience):
                self.end(robot, Outcome.FAULT, status[1])

    def _release(self, robot: int, mover: MoveExecution) -> None:
        """Leaves the robot without a target, and with a status that says how the move ended."""
        reason, outcome = Reason.MOVE_ENDED, mover.move.outcome
        if outcome is Outcome.SUCCEEDED:
            reason = Reason.MOVED
        elif outcome in (Outcome.NOT_PLANNED, Outcome.BLOCKED):
            reason = Reason.NO_SOLUTION if mover.failure in _UNREACHABLE else Reason.NO_WAY
        self._targets.modes[robot], self._targets.reason[robot] = records.HOLD, reason
        self.sentences[robot] = mover.move.sentence
