"""The traced stages that make a command: one before the solver, and one after it.

A stage is a function of one robot's records, and the only writer of those that it returns. An
argument that it or a later stage writes is therefore as the last tick left it. The last stage of a
tick is `supervision.status_reason.assess`.
"""

from functools import partial

from glass_kernels import jit
from glass_kernels.jit import logical_not, select
from mink_warp_ros.control.output.kernel.profile import standing
from mink_warp_ros.control.output.kernel.rate_limiter import braking, goal_at, steer
from mink_warp_ros.control.records import (
    ActiveTargets,
    Command,
    Escape,
    Events,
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
from mink_warp_ros.control.supervision.supervisor import advance, scaled, supervise
from mink_warp_ros.control.tracking.convergence import is_settled, target_change, watch_progress
from mink_warp_ros.control.tracking.feed_forward import feed, reference
from mink_warp_ros.control.tracking.ik_problem import load_step, store_problem
from mink_warp_ros.control.tracking.pose_target import active_targets, intermediate_targets
from mink_warp_ros.control.tracking.singularity import escape


def before_solving(
    robot: RobotModel,
    tick: Tick,
    setup: Setup,
    events: Events,
    measured: Measured,
    report: Report,
    targets: Targets,
    path: OnPath,
    trust: Trust,
    supervision: Supervision,
    start: Start,
    was_active: ActiveTargets,
    line: Jog,
    progress: Progress,
    way_out: Escape,
    guarded: Guarded,
    command: Command,
) -> tuple[Trust, Supervision, Start, ActiveTargets, Jog, Progress, Escape]:
    """Supervises the robot, chooses this tick's targets, and writes the solver's problem."""
    setup = scaled(setup, report)
    left = advance(tick, setup, command.profile)
    left = jit.choose(path.active, braking(path.position, path.velocity, setup.limits), left)
    # After a reset the arm is elsewhere, so even to brake would be a jump.
    left = jit.choose(events.reset, standing(command.profile.position), left)
    start = Start(start.q, left, path.active)
    trust, supervision, start = supervise(
        robot, tick, setup, events, measured, report, targets, trust, supervision, start
    )

    # A robot that is woken forgets that it had come to rest, and may search again.
    damping = select(events.woken & command.settled, 1.0, progress.damping_factor)
    slow_for = select(events.woken, 0.0, progress.slow_for)
    progress = progress._replace(damping_factor=damping, slow_for=slow_for)
    command = command._replace(settled=command.settled & logical_not(events.woken))
    way_out = way_out._replace(tries=select(events.woken, 0.0, way_out.tries))
    was_active = was_active._replace(
        posture=jit.choose(events.new_posture, setup.posture, was_active.posture)
    )

    active, line = active_targets(robot, tick, setup, targets, supervision, start, was_active, line)
    near = intermediate_targets(robot, setup, start, active)
    change, searching = target_change(was_active, active), way_out.attempt > 0
    progress = watch_progress(
        tick, setup, supervision, command, guarded, progress, near, change, searching
    )
    situation = supervision, start, active, near, progress
    way_out = escape(robot, tick, setup, *situation, was_active, guarded, command, way_out)
    store_problem(robot, setup, *situation, way_out)
    return trust, supervision, start, active, line, progress, way_out


def after_solving(
    robot: RobotModel,
    tick: Tick,
    setup: Setup,
    report: Report,
    targets: Targets,
    supervision: Supervision,
    start: Start,
    active: ActiveTargets,
    progress: Progress,
    guarded: Guarded,
    fed: Feed,
) -> tuple[Feed, Command]:
    """Turns the solver's step into a command. The collision guard may run it again in one tick."""
    setup = scaled(setup, report)
    goal = goal_at(setup, start, load_step(robot))
    fed = feed(robot, setup, targets, supervision, active, progress, goal, fed)
    wanted = reference(robot, tick, active, fed, goal)
    rests = partial(is_settled, progress)
    return fed, steer(setup, supervision, start, active, rests, guarded, goal, wanted)
