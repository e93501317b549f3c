"""The life cycle of every goal: accepting, refusing, preempting and previewing.

A ROS interface only converts. It calls `start` or `preview`, watches the `Move` that it gets back,
and answers when that `is_over`.

Moves run between the controller's stages and its output. While a robot is on a move's curve, the
stages are told its state, and supervise it as ever. Their own command is used again once a new
target has given them a step that is safe.
"""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial

import numpy as np

from mink_warp_ros.control import records
from mink_warp_ros.control.cell import ways
from mink_warp_ros.control.cell.membership import Membership
from mink_warp_ros.control.cell.right_of_way import RightOfWay
from mink_warp_ros.control.cell.stroke import Stroke
from mink_warp_ros.control.drivers.driver import Driver
from mink_warp_ros.control.drivers.roster import Roster
from mink_warp_ros.control.drivers.run import SETTLING
from mink_warp_ros.control.inputs.targets import TargetInput
from mink_warp_ros.control.moves.dispatcher import Dispatcher
from mink_warp_ros.control.moves.execution import MoveExecution
from mink_warp_ros.control.moves.follower import PathFollower
from mink_warp_ros.control.moves.goal import Goal, Outcome, blaming
from mink_warp_ros.control.moves.move import DONE, PLANNING, Move, Preview
from mink_warp_ros.control.moves.plan_requests import MovePlanner, Planning
from mink_warp_ros.control.moves.route_planning import RoutePlanner
from mink_warp_ros.control.moves.steps.gripper import GripperMove, check_grip, split
from mink_warp_ros.control.moves.steps.runner import Edit, Hand, StepRunner
from mink_warp_ros.control.moves.turn import Turn
from mink_warp_ros.control.output.command_proof import CommandProver
from mink_warp_ros.control.output.kernel.profile import Limits, Profile, rest_position
from mink_warp_ros.control.output.splicing import Splicer
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.status import Code, Reason
from mink_warp_ros.control.supervision.state_checks import resting_since
from mink_warp_ros.control.supervision.supervisor import SEND_AFTER_REST
from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.planning.cell.routing import least_margin
from mink_warp_ros.planning.sequence.segments import Grip, ToJoints
from mink_warp_ros.trajectory import Trajectory

MAX_PREVIEWS = 16  # in progress. One more is refused, so that memory stays bounded.
PREVIEW_THREADS = 3  # of the planner's workers. The others are left to moves.

_HOLD_GRIPPERS = (Reason.PAUSED, Reason.NO_STATE, Reason.OLD_STATE)


class Moves:
    """The moves and previews of a fleet. `Controller.enable_moves` makes one.

    `status` and `halt_status` are the controller's, and `now` is its time in seconds. A goal that
    is refused raises `MinkWarpError`, and the robot goes on as before.

    Attributes:
        sentences: For each robot, how its last move ended, or what it is waiting for.
        edit_scene: `Hand.edit`, for a given robot. Until the scene's editor assigns it, `Attach`
            and `Detach` are refused.
        membership: The robots' places in a cell. The controller assigns it.
    """

    def __init__(
        self,
        robot_model: RobotModel,
        fleet: records.Fleet,
        targets: TargetInput,
        splicer: Splicer,
        roster: Roster,
        planner: MovePlanner,
        prover: CommandProver | None,
        status: Callable[[int], tuple[Code, str]],
        halt_status: Callable[[], tuple[Code, str] | None],
    ) -> None:
        self.planner = planner
        self.sentences = [""] * fleet.robots
        self.edit_scene: Callable[[int, Edit, np.ndarray], Future[Edit]] | None = None
        self.membership: Membership | None = None
        self._robot_model = robot_model
        self._splicer, self._roster = splicer, roster
        self._prover = prover
        self._status, self._halt_status = status, halt_status
        self._setup = fleet.view(records.Setup)
        self._targets = targets
        self._path = fleet.claim(records.OnPath)
        self._supervision = fleet.view(records.Supervision)
        self._measured = fleet.view(records.Measured)
        self._start_q = fleet.view(records.Start).q
        self._q = self._start_q.copy()  # `carry` corrects it between ticks.
        self._profile = fleet.view(records.Command).profile
        self._errors, self._reasons = fleet.view(records.Assessment)
        self._still_since = fleet.view(records.Trust).still_since
        # A robot's last move stays here until it is over and its curve has run out.
        self._moves: dict[int, MoveExecution] = {}
        self._previews: list[Preview] = []
        self._grips: list[GripperMove] = []
        self._unsettled: list[MoveExecution] = []  # They have ended, and may yet edit the scene.

    def start(self, robot: int, goal: Goal, now: float) -> Move:
        """Begins a move. It replaces the arm's targets and move, unless it is only for grippers."""
        self.planner.is_compiled(goal)  # raises if the planner could not be built
        self._check_steps(robot, goal)
        grippers, measured = self._roster.grippers[robot], self._measured.q[robot]
        of_arm, positions = split(goal, grippers, self._robot_model, measured)
        if of_arm:
            self.planner.check(of_arm)
        self._free_grippers(positions)
        arm = self._start_arm(robot, of_arm, now) if of_arm else None
        return arm if arm and not positions else self._start_grip(robot, goal, positions, arm, now)

    def _check_steps(self, robot: int, goal: Goal) -> None:
        for index, segment in enumerate(goal.segments):
            with blaming(index):
                if isinstance(segment, Grip):
                    check_grip(segment, self._roster.grippers[robot], self._robot_model)
                elif isinstance(segment, Edit) and not self.edit_scene:
                    raise MinkWarpError("collisions are not checked, so no part can be held")

    def _free_grippers(self, positions: Mapping[Driver, float]) -> None:
        for grip in self._grips:
            if not positions.keys().isdisjoint(grip.positions):
                grip.end(Outcome.PREEMPTED, "A newer goal has taken over.")

    def _start_grip(
        self,
        robot: int,
        goal: Goal,
        positions: Mapping[Driver, float],
        arm: Move | None,
        now: float,
    ) -> GripperMove:
        grip = GripperMove(robot, goal, positions, arm, self.planner, self._robot_model, now)
        if self.membership:
            named = {driver.wiring.joints[0]: x for driver, x in positions.items()}
            grip.stroke = Stroke(self.membership.members[robot], named)
        self._grips.append(grip)
        return grip

    def _hand(self, robot: int) -> Hand:
        tree, grippers = self._robot_model.tree, self._roster.grippers[robot]

        def grip(named: Mapping[str, float], now: float) -> GripperMove:
            self._free_grippers(positions := {grippers[name]: x for name, x in named.items()})
            return self._start_grip(robot, Goal([ToJoints(named)]), positions, None, now)

        def edit(step: Edit, q: np.ndarray) -> Future[Edit]:
            assert self.edit_scene
            return self.edit_scene(robot, step, q)

        def measure() -> np.ndarray:
            return np.array(tree.couple(self._measured.q[robot].tolist()))

        return Hand(tree, measure, grip, edit)

    def _is_settled(self, robot: int) -> bool:
        """Whether the scene says what a robot holds, after the moves that have ended."""
        return all(move.robot != robot for move in self._unsettled)

    def _start_arm(self, robot: int, goal: Goal, now: float) -> Move:
        self.preempt(robot, "A newer goal has taken over.")
        earlier = self._moves.get(robot)
        follower = self._suited(robot, earlier.follower if earlier else None)
        is_moving = self._profile.velocity[robot].any() or self._profile.step_velocity[robot].any()
        if is_moving and follower.curve is None:
            follower.curve, follower.piece = self._splicer.curve(robot), None  # Tracking runs out.

        self._targets.start_move(robot, goal.end_poses(-1))
        steps = StepRunner(goal.segments, self._hand(robot))
        turn = self._turn(robot)
        move = self._moves[robot] = MoveExecution(goal, follower, steps, turn, now, self._show)
        may_move = self._supervision.fault[robot] == Reason.NO_FAULT and not self._halt_status()
        if may_move and follower.curve is None and self._is_settled(robot):
            move.drive(follower.own_time(now))  # This only asks for the plan, ahead of the tick.
        return move

    def _turn(self, robot: int) -> Turn:
        if not (membership := self.membership):
            return Turn(self.planner)
        return RightOfWay(self.planner, membership.members[robot], membership.cell.tickets)

    def preview(
        self, robot: int, goal: Goal, now: float, start: Mapping[str, float] | None = None
    ) -> Move:
        """Plans from where the robot would come to rest, and leaves it to what it is doing.

        `start` has other positions to plan from, by the names of independent joints.
        """
        self.planner.is_compiled(goal)  # raises if the planner could not be built
        if sum(not each.is_over for each in self._previews) >= MAX_PREVIEWS:
            raise MinkWarpError(f"busy: {MAX_PREVIEWS} plans are in progress")
        grippers, measured = self._roster.grippers[robot], self._measured.q[robot]
        of_arm, positions = split(goal, grippers, self._robot_model, measured)
        if positions or not of_arm:
            raise MinkWarpError("a gripper's move has no plan, so 'plan_only' cannot include it")
        self.planner.check(of_arm)
        preview = Preview(robot, of_arm, start or {}, self.planner, now)
        self._previews.append(preview)
        self._step_previews(now)
        return preview

    def progress(self, move: Move) -> tuple[int, float]:
        """Returns the segment that a move's robot is measured in, and the metres along it."""
        if not isinstance(move, MoveExecution):
            return 0, 0.0
        return move.progress(self._measured.q[move.robot, self._robot_model.addresses])

    def stop(self) -> None:
        """Brakes every move along its path. Previews go on."""
        for move in (*self._moves.values(), *self._grips):
            move.end(Outcome.STOPPED, "The move was stopped.")

    def preempt(self, robot: int, sentence: str) -> None:
        """Ends a robot's move at once, since something else is about to drive it."""
        if move := self._moves.get(robot):
            move.end(Outcome.PREEMPTED, sentence)
            move.release()

    def carry(self, robot: int, assumed: list[float], measured: list[float]) -> None:
        """Keeps a goal in its place on the arm's base, when the base joints are first reported.

        `assumed` and `measured` are the whole configuration before and after that report.
        """
        base_joints = {at: measured[at] for at in self._robot_model.base_joints.values()}
        # A goal may come before the next tick has read them.
        self._q[robot].put(list(base_joints), list(base_joints.values()))
        if move := self._moves.get(robot):
            move.carry(self._robot_model.base_joint_shift(-1, assumed, measured), base_joints)

    def under_way(self, robot: int) -> Move | None:
        """Returns the arm's move, unless that has ended."""
        move = self._moves.get(robot)
        return move if move and move.outcome is None else None

    def gripping(self, robot: int) -> Move | None:
        """Returns the earliest move of a robot's grippers that has not ended."""
        return next((x for x in self._grips if x.robot == robot and x.outcome is None), None)

    def plans(self) -> dict[int, Trajectory]:
        """Returns the plans of the moves that are under way, by robot."""
        moves = self._moves.items()
        return {r: move.trajectory for r, move in moves if move.trajectory and move.outcome is None}

    def has_curves(self) -> bool:
        """Whether a move still has some robot's command in motion."""
        return any(move.follower.curve is not None for move in self._moves.values())

    def leave_curves(self) -> None:
        """Notes that the robots are no longer where their curves say."""
        for move in self._moves.values():
            move.follower.leave_curve()

    def before_stages(self, start: float) -> None:
        """Tells the stages where each curve is at `start`, when this tick's command begins."""
        path = self._path
        for robot, move in self._moves.items():
            move.update(start - self._splicer.window)
            if move.trajectory is None and move.outcome is None:
                move.use(self._suited(robot, move.follower))
            state = move.follower.state(start, for_tracking=move.state is DONE)
            path.active[robot], path.remote[robot] = state is not None, move.follower.is_remote
            if state is not None:
                path.position[robot], path.velocity[robot] = state[0], state[1]

    def after_stages(self, start: float) -> dict[int, Trajectory]:
        """Goes on with each move, and returns the curves that replace the stages' commands."""
        self._q[:] = self._start_q
        if not self._moves:
            return {}
        supervision, curves = self._supervision, {}
        driving, coasting = supervision.driving, supervision.coasting
        for robot, move in self._moves.items():
            follower = move.follower
            tracks = self._profile.step_time[robot] > 0 and follower.can_yield(start)
            if tracks or not supervision.continues[robot]:
                follower.leave_curve()
            follower.update(follower.own_time(start))
            time = follower.own_time(start)  # A run may have ended.
            if follower.failure:
                move.end(Outcome.FAULT, f"The move has failed: {follower.failure}.")
                follower.failure = ""
            if coasting[robot] and not follower.is_remote:
                pass  # The last command has to run out as it is.
            elif move.outcome is None and driving[robot] and self._is_settled(robot):
                move.drive(time)
            else:
                follower.brake(time)
            if follower.legs:
                move.turn.note_command(follower.legs[-1].route, follower.span[1])
            if follower.curve is not None and not follower.is_remote:
                curves[robot] = follower.curve
            elif supervision.delegated[robot] and not self._splicer.is_settling(robot, time):
                position = self._q[robot, self._robot_model.addresses]
                self._splicer.rest(robot, start - self._splicer.window, position)
        return curves

    def review(self, now: float) -> None:
        """Ends the moves that have arrived, met a fault or come to rest. Call it after a tick."""
        driving = self._moves and self._supervision.driving
        for robot, move in list(self._moves.items()):
            if move.outcome is None and driving[robot]:
                rests = now - resting_since(self._still_since[robot].tolist()) > SETTLING
                errors = self._errors[robot] if rests else None
                move.review(self._reasons[robot], partial(self._status, robot), errors)
            elif move.outcome is None:
                heard_at = self._measured.heard_at[robot, self._robot_model.addresses].min()
                move.wait(*self._status(robot), now - heard_at)
            elif move.follower.curve is None and not self._path.active[robot]:
                rested = self._supervision.rested[robot] - self._setup.smoothing[0]
                if rested > SEND_AFTER_REST:
                    move.release()  # The robot has been sent the whole stop.
                is_muting = self._supervision.delegated[robot] and rested <= SEND_AFTER_REST
                if move.is_over and not is_muting:
                    del self._moves[robot]
                    self._path.remote[robot] = False
        for move in self._unsettled:
            move.steps.settle(now, move.follower.curve is not None)
        self._unsettled = [move for move in self._unsettled if not move.steps.is_settled]
        if self._previews:
            self._step_previews(now)
        if self._grips:
            self._step_grips(now)

    def _step_grips(self, now: float) -> None:
        for grip in self._grips:
            is_held = self._supervision.fault[grip.robot] in _HOLD_GRIPPERS
            hindrance = self._status(grip.robot) if is_held else self._halt_status()
            grip.step(now, self._measured.q[grip.robot], hindrance)
        self._grips = [grip for grip in self._grips if not grip.is_over]

    def _show(self, move: MoveExecution) -> None:
        """Sets a robot's status and target from the state of its move."""
        if move.outcome is not None:
            self._targets.end_move(move.robot, move.reason)
            self.sentences[move.robot] = move.sentence
            if not move.steps.is_settled:
                self._unsettled.append(move)
        else:
            self._targets.update_move(move.robot, move.reason)
            self.sentences[move.robot] = move.awaited or self.sentences[move.robot]
            if move.route:
                self._targets.aim_move(move.robot, move.end_poses, move.route.plan.knots[-1, 0])

    def _step_previews(self, now: float) -> None:
        halt = self._halt_status()
        for preview in self._previews:
            robot, needs_state = preview.robot, self._robot_model.needed.keys() - preview.start
            has_no_state = needs_state and self._supervision.fault[robot] == Reason.NO_STATE
            missing = self._status(robot) if has_no_state else halt
            member = self.membership.members[robot] if self.membership else None
            if not missing and member and (standstill := member.standstill(moves_arm=False)):
                missing = Code.WAITING, f"No move was planned: {standstill[1]}."
            is_ready = preview.step(now, missing[1] if missing else "") and self._is_settled(robot)
            if is_ready and sum(p.state is PLANNING for p in self._previews) < PREVIEW_THREADS:
                plan: Planning = RoutePlanner.plan
                if member and member.neighbours:
                    margin = least_margin(member.scene, preview.goal.segments)
                    plan = partial(ways.preview, member.surroundings(margin))
                preview.plan_from(self._rest_q(robot, preview.start), plan)
        self._previews = [preview for preview in self._previews if not preview.is_over]

    def _rest_q(self, robot: int, instead: Mapping[str, float]) -> np.ndarray:
        """Returns the configuration at which a robot's command ends, but for the named joints."""
        q, move = self._q[robot].copy(), self._moves.get(robot)
        q[self._robot_model.addresses] = (
            move.follower.curve.knots[-1, 0]
            if move and move.follower.curve is not None
            else rest_position(Profile(*(field[robot].tolist() for field in self._profile)))
        )
        tree = self._robot_model.tree
        q[[tree.named(name).qpos for name in instead]] = [*instead.values()]
        return np.array(tree.couple(q.tolist()))

    def _suited(self, robot: int, follower: PathFollower | None) -> PathFollower:
        """Returns the follower if it is busy or of the kind that is now due, or else a new one."""
        is_remote = self._roster.sends_goals(robot)
        if follower and (follower.curve is not None or follower.is_remote == is_remote):
            return follower
        limits = Limits(*(rows[0] for rows in self._setup.limits))
        parts = self._setup.step_duration.item(0), self.planner, self._prover, self._splicer
        if not is_remote:
            return PathFollower(robot, self._q[robot], limits, *parts)
        senses = self._measured.q[robot], self._still_since[robot]
        return Dispatcher(robot, self._q[robot], limits, *parts, self._roster.arms[robot], *senses)
