"""The viewer's own options, which `view`, `plan --view` and `demo --view` share."""

import argparse
from typing import Any

import numpy as np

from mink_warp_ros import viewer
from mink_warp_ros.cli.problem import Problem
from mink_warp_ros.model.files.packages import absolute
from mink_warp_ros.model.metadata import RATE_LIMITS
from mink_warp_ros.planning import MotionPlanner
from mink_warp_ros.viewer.cell_file import CellFile, xyz_rpy
from mink_warp_ros.viewer.motion import Job
from mink_warp_ros.viewer.session import Session

# These belong to a move, and not to the cell.
_UNSAVED = (
    "position_only",
    "keep_level",
    "speed_scale",
    "acceleration_scale",
    *(f"max_{kind}" for kind in RATE_LIMITS),
)


def add_arguments(parser: argparse.ArgumentParser, view: str = "") -> None:
    """Adds the options. `view` is the help of --view, for a command that has it."""
    add = parser.add_argument_group("the viewer").add_argument
    if view:
        add("--view", action="store_true", help=view)
    add("--host", default=viewer.HOST, help="the address to listen on (default: %(default)s)")
    add("--port", type=int, default=viewer.PORT, help="(default: %(default)s, or a free one)")
    add("--no-browser", action="store_true", help="only print the page's address")
    where = "where to save the cell; a number is added if it exists (default: %(default)s)"
    add("--save-as", metavar="FILE", default=viewer.CELL, help=where)


def check(arguments: argparse.Namespace) -> None:
    """Refuses what would keep the viewer from starting or saving, before any long work."""
    viewer.check_address(arguments.host, arguments.port)
    CellFile(arguments.save_as)


def show(
    arguments: argparse.Namespace,
    given: Problem,
    planner: MotionPlanner,
    start: np.ndarray,
    job: Job | None,
    options: dict[str, Any],
) -> None:
    """Serves a problem until Ctrl-C."""
    file = CellFile(
        arguments.save_as,
        arguments.obstacles,
        _overrides(arguments, given),
        _unsaved(arguments, given),
    )
    serve(arguments, Session(planner, start, job, options), file)


def serve(arguments: argparse.Namespace, session: Session, file: CellFile) -> None:
    running = viewer.serve(session, file, arguments.host, arguments.port)
    if not arguments.no_browser:
        running.open_browser()
    running.wait()


def _overrides(arguments: argparse.Namespace, given: Problem) -> dict[str, Any]:
    """Returns the options that describe the robot, as parameters. A file's own frames stay."""
    values, overrides = given.values, dict[str, Any]()
    # A driver's description stays, since it may hold the robot's calibration.
    is_described = values["robot_description"] or values["robot_description_topic"]
    if values["model"] or not (is_described or arguments.model == "builtin"):
        overrides["model"] = "" if arguments.model == "builtin" else str(absolute(arguments.model))
    if arguments.margin is not None:
        overrides["collision_margin"] = arguments.margin
    for name in ("srdf", "joint_limits"):
        if path := getattr(arguments, name):
            overrides[name] = str(absolute(path))
    if arguments.package_dir:
        folders = (str(absolute(folder)) for folder in values["package_dirs"])
        overrides["package_dirs"] = list(dict.fromkeys(folders))
    if arguments.xacro_arg:
        overrides["xacro_args"] = [f"{k}:={v}" for k, v in values["xacro_args"].items()]
    if arguments.floating_base:
        overrides["floating_base"] = True
    if not (values["frames"] or values["groups"]):
        overrides["frames"] = list(given.frames)
    for frame, offset in zip(given.frames, given.offsets if arguments.offset else ()):
        if frame in (values["frames"] or given.frames):
            overrides[f"frame.{frame}.offset"] = xyz_rpy(offset)
    return overrides


def _unsaved(arguments: argparse.Namespace, given: Problem) -> list[str]:
    """Returns the options that count on the page, and that `_overrides` leaves out."""
    options = vars(arguments)
    names = [name for name in _UNSAVED if options[name] is not None and options[name] is not False]
    if not {*given.frames} <= {*(given.values["frames"] or given.frames)}:
        names += [name for name in ("frame", "offset") if options[name]]
    return [f"--{name.replace('_', '-')}" for name in names]
