"""The options that `plan` and `view` share: the planner, its start and its limits."""

import argparse
import math
import sys
from typing import Any

import numpy as np

from mink_warp_ros.cli import problem
from mink_warp_ros.cli.files import parse_numbers
from mink_warp_ros.cli.problem import Problem
from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.model import units
from mink_warp_ros.model.metadata import RATE_LIMITS
from mink_warp_ros.nodes.config import robot
from mink_warp_ros.planning import MotionPlanner
from mink_warp_ros.ros_parameters.specs import number
from mink_warp_ros.transforms import rotate

_TIMEOUT = 10.0  # s for each move, unless the node's is longer
_TOLERANCES = 1e-4, 1e-3  # m and rad, unless the node's are tighter
_SHARE = number(0.001, 1)
_OPTIONS = {  # the valid values of each
    "rate": number(0, 1e4),
    "speed": number(0, 10, above=True, unit="m/s"),
    "keep_level": number(0, math.pi, unit="radians"),
    "speed_scale": _SHARE,
    "acceleration_scale": _SHARE,
}


def add_arguments(parser: argparse.ArgumentParser, timeout: str = f"{_TIMEOUT:g}") -> None:
    add = parser.add_argument
    add("--start", metavar="Q,...", help="a value for each joint that moves, or a state's name")
    add("--keep-level", type=float, metavar="RAD", help="the most that the tool's load may tilt")
    for kind in RATE_LIMITS:
        add(f"--max-{kind}", type=parse_numbers, metavar="X[,...]", help="for all joints, or each")
    for name, kind in (("speed", "velocity"), ("acceleration", "acceleration")):
        add(f"--{name}-scale", type=float, metavar="X", help=f"the share of the {kind} limits")
    add("--timeout", type=float, metavar="S", help=f"for each move (default: {timeout})")


def check(arguments: argparse.Namespace) -> None:
    """Refuses a number that is out of range, before the model is loaded."""
    for name, kind in _OPTIONS.items():
        if (value := getattr(arguments, name, None)) is not None:
            kind.read(f"--{name.replace('_', '-')}", value)


def make_planner(
    given: Problem, arguments: argparse.Namespace, is_oriented: bool, is_written: bool = True
) -> MotionPlanner:
    """Returns a planner with the node's parameters, and the options in place of those.

    Unless its motion `is_written`, it has the node's own timeout, and may lack collision meshes.
    """
    values, settings, timeout = given.values, given.settings, arguments.timeout
    caps = {f"max_{kind}": getattr(arguments, f"max_{kind}") for kind in RATE_LIMITS}
    usual = max(settings.planning_timeout, _TIMEOUT if is_written else 0.0)
    planner = MotionPlanner(
        given.model,
        given.frames,
        **given.tools(is_oriented),
        **{name: values[name] if cap is None else cap for name, cap in caps.items()},
        collisions=problem.make_scene(arguments, given, moves=is_written) or False,
        joints=robot.commanded_joints(given.model, given.frames, values),
        joint_limits=given.limits,
        position_tolerance=min(0.5 * settings.position_tolerance, _TOLERANCES[0]),
        orientation_tolerance=min(0.5 * settings.orientation_tolerance, _TOLERANCES[1]),
        timeout=usual if timeout is None else timeout,
        seed=arguments.seed,
    )
    robot.check_units(planner.group, values)
    robot.check_speed_cap("--max-velocity", planner.group, arguments.max_velocity or ())
    return planner


def start(planner: MotionPlanner, given: Problem, text: str | None) -> np.ndarray:
    """Returns q for --start: by default the first keyframe, or else `qpos0` within range."""
    model, group = planner.model, planner.group
    keys = [model.key(i).name for i in range(model.nkey)]
    states = robot.read_srdf(model, given.values).states
    if text in keys:
        return model.key(text).qpos
    q = model.key(0).qpos.tolist() if keys else group.clip(model.qpos0.tolist())
    if text in states:
        for name, value in states[text].items():
            q[group.tree.named(name).qpos] = value
        q = group.tree.couple(q)
    elif text is not None:
        try:
            values = parse_numbers(text)
        except argparse.ArgumentTypeError:
            values = []
        if len(values) not in (len(group), model.nq):
            raise InvalidArgument(
                f"--start must have a number for each of {choices(planner.joints)}"
                + (f", or be one of {choices([*keys, *states])}" if any(keys) or states else "")
            )
        q = group.configuration(values, q) if len(values) == len(group) else values
    for joint in group.joints:
        units.check_position("--start", joint, q[joint.qpos])
    return np.array(q)


def move_options(given: Problem, arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns the keywords of every move. joint_limits.yaml's scales are defaults of the node."""
    up = rotate(given.world, (0.0, 0.0, 1.0))
    options: dict[str, Any] = {"keep_level": arguments.keep_level, "up": up}
    for name in ("speed_scale", "acceleration_scale"):
        default = getattr(given.settings, f"move_{name}") if given.is_as_node else 1.0
        options[name] = getattr(arguments, name) or given.values[name] or default
        if options[name] < 1:
            print(f"{name} is {options[name]:g}", file=sys.stderr)
    return options
