"""One tick of a fleet: the stages in their order, compiled into three kernels around the solver."""

from glass_kernels import jit
from glass_kernels.vectors import sub
from mink_warp_ros.control.fleet import Fleet
from mink_warp_ros.control.ik_step import Backends
from mink_warp_ros.control.output.collision_guard import Guard
from mink_warp_ros.control.output.profile import largest
from mink_warp_ros.control.output.rate_limiter import braking
from mink_warp_ros.control.output.steering import goal_at, steer
from mink_warp_ros.control.records import (
    Aiming,
    Assessment,
    Command,
    Escape,
    Feed,
    Guarded,
    Jog,
    Measured,
    OnPath,
    Progress,
    Report,
    Setup,
    Start,
    Supervision,
    Targets,
    Tick,
    Trust,
)
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.supervision.status_reason import assess
from mink_warp_ros.control.supervision.supervisor import advance, expire, scaled, supervise
from mink_warp_ros.control.tracking.convergence import watch_progress
from mink_warp_ros.control.tracking.feed_forward import feed, reference
from mink_warp_ros.control.tracking.joint_target import is_in_joints
from mink_warp_ros.control.tracking.pose_target import aim, lead
from mink_warp_ros.control.tracking.singularity import escape


class Stages:
    """`command()` gives every robot its next `Command`, and `assess()` its `Assessment`."""

    def __init__(
        self,
        robot_model: RobotModel,
        fleet: Fleet,
        backends: Backends,
        guard: Guard | None,
        follows_tail: bool,
    ) -> None:
        self._robot_model, self._backends, self._follows_tail = robot_model, backends, follows_tail
        self._prepare = fleet.compile(self._before_solving, backends.arrays)
        self._steer = fleet.compile(self._after_solving, backends.arrays)
        if backends.may_project:
            self._reframe = fleet.compile(backends.store_projection, backends.arrays)
        self._guard = guard
        self.assess = fleet.compile(self._after_sending)

    def command(self, now: float) -> None:
        self._prepare.run()
        self._backends.solve()
        if self._backends.projects:
            self._reframe.run()
            self._backends.project()
        if self._guard:
            self._guard.steer(self._steer, now)
        else:
            self._steer.run()

    def _before_solving(
        self,
        tick: Tick,
        setup: Setup,
        measured: Measured,
        report: Report,
        targets: Targets,
        path: OnPath,
        trust: Trust,
        supervision: Supervision,
        start: Start,
        aimed: Aiming,
        line: Jog,
        progress: Progress,
        way_out: Escape,
        guarded: Guarded,
        command: Command,
    ) -> tuple[Targets, Trust, Supervision, Start, Aiming, Jog, Progress, Escape]:
        robot_model, setup = self._robot_model, scaled(setup, report)
        targets = expire(tick, setup, targets)
        left = advance(tick, setup, command.profile, self._follows_tail)
        left = jit.choose(path.active, braking(path.position, path.velocity, setup.limits), left)
        start = Start(start.q, left, path.active)
        inputs = tick, setup, measured, report, targets
        trust, supervision, start = supervise(
            robot_model, self._follows_tail, *inputs, trust, supervision, start
        )
        aiming, line = aim(robot_model, tick, setup, targets, supervision, start, aimed, line)
        leads = lead(robot_model, setup, start, aiming)
        change = largest(sub(jit.flatten(aiming.targets), jit.flatten(aimed.targets)))
        of_joints = largest([change, *sub(aiming.joints, aimed.joints)])
        change = jit.select(is_in_joints(aiming.modes), of_joints, change)
        progress = watch_progress(
            tick, setup, supervision, command, guarded, progress, leads, change, way_out.attempt > 0
        )
        situation = supervision, start, aiming, leads, progress
        way_out = escape(robot_model, tick, setup, *situation, aimed, guarded, command, way_out)
        self._backends.store_problem(setup, *situation, way_out)
        return targets, trust, supervision, start, aiming, line, progress, way_out

    def _after_solving(
        self,
        tick: Tick,
        setup: Setup,
        report: Report,
        targets: Targets,
        supervision: Supervision,
        start: Start,
        aiming: Aiming,
        progress: Progress,
        guarded: Guarded,
        fed: Feed,
    ) -> tuple[Feed, Command]:
        robot_model, setup = self._robot_model, scaled(setup, report)
        goal = goal_at(setup, start, self._backends.load_step())
        fed = feed(robot_model, setup, targets, supervision, aiming, progress, goal, fed)
        wanted = reference(robot_model, tick, aiming, fed, goal)
        return fed, steer(setup, supervision, start, aiming, progress, guarded, goal, wanted)

    def _after_sending(
        self,
        setup: Setup,
        measured: Measured,
        targets: Targets,
        supervision: Supervision,
        start: Start,
        aiming: Aiming,
        guarded: Guarded,
        command: Command,
    ) -> tuple[Assessment]:
        records = setup, measured, targets, supervision, start, aiming, guarded, command
        return (assess(self._robot_model, *records),)
