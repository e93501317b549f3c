"""The traced stages that make a command: one before the solver, and one after it.

A stage is a function of one robot's `Records`, and the only writer of those that it returns. The
last stage of a tick is `supervision.status_reason.assess`.
"""

from functools import partial

from glass_kernels import jit
from glass_kernels.vectors import add
from mink_warp_ros.control.output.kernel.rate_limiter import goal_range, steer
from mink_warp_ros.control.records import (
    ActiveTargets,
    Command,
    Escape,
    Feed,
    Progress,
    Records,
    Start,
    Supervision,
    Trust,
)
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.supervision.supervisor import supervise
from mink_warp_ros.control.tracking.convergence import is_settled, watch_progress
from mink_warp_ros.control.tracking.feed_forward import feed, reference
from mink_warp_ros.control.tracking.ik_problem import load_step, store_problem
from mink_warp_ros.control.tracking.pose_target import active_targets, intermediate_targets
from mink_warp_ros.control.tracking.singularity import escape


def before_solving(
    robot: RobotModel, now: Records
) -> tuple[Trust, Supervision, Start, ActiveTargets, Progress, Escape]:
    """Supervises the robot, chooses this tick's targets, and writes the solver's problem."""
    now = supervise(robot, now)
    now = jit.choose(now.events.woken, _woken(now), now)
    before = now.active
    now = now._replace(active=active_targets(robot, now))
    near = intermediate_targets(robot, now)
    now = now._replace(progress=watch_progress(now, before, near))
    now = now._replace(escape=escape(robot, now, before, near))
    store_problem(robot, now, near)
    return now.trust, now.supervision, now.start, now.active, now.progress, now.escape


def after_solving(robot: RobotModel, now: Records) -> tuple[Feed, Command]:
    """Turns the solver's step into a command. The collision guard may run it again in one tick."""
    reached = add(now.start.profile.position, load_step(robot))
    goal = list(map(jit.clip, reached, *goal_range(now.setup.limits)))
    now = now._replace(feed=feed(robot, now, goal))
    return now.feed, steer(
        now, goal, reference(robot, now, goal), partial(is_settled, now.progress)
    )


def _woken(now: Records) -> Records:
    """Returns the records of a robot that forgets that it came to rest, and may search again."""
    damping = jit.select(now.command.settled, 1.0, now.progress.damping_factor)
    return now._replace(
        progress=now.progress._replace(damping_factor=damping, slow_for=0.0),
        command=now.command._replace(settled=False),
        escape=now.escape._replace(tries=0.0),
    )
