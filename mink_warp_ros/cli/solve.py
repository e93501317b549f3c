"""Finds joint values for the poses in a CSV file."""

import argparse
import csv
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from tqdm import tqdm

from mink_warp_ros.cli.model_options import open_model
from mink_warp_ros.cli.poses import Poses, parse_pose, read_poses
from mink_warp_ros.exceptions import InvalidArgument, InvalidTarget
from mink_warp_ros.model.frames import find_frame
from mink_warp_ros.model.group import JointGroup
from mink_warp_ros.model.joints import BALL, FREE
from mink_warp_ros.pose import PoseSolver

_ROWS_PER_CALL = 4096
_PARTS = {FREE: ("/x", "/y", "/z", "/qw", "/qx", "/qy", "/qz"), BALL: ("/qw", "/qx", "/qy", "/qz")}

_progress = partial(tqdm, unit=" rows", delay=1.0, mininterval=0.5, leave=False)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments that follow the model's."""
    add = parser.add_argument
    add("poses", metavar="POSES", help="CSV of x,y,z and qw,qx,qy,qz or roll,pitch,yaw; - is stdin")
    add("--frame", action="append", required=True, help="a link, site or geom (repeatable)")
    add(
        "--offset",
        action="append",
        type=parse_pose,
        metavar="X,Y,Z[,ROLL,PITCH,YAW]",
        help="the tool's pose in the frame, in metres and radians (once, or for each --frame)",
    )
    add("-o", "--output", metavar="FILE", help="where to write (default: standard output)")
    add("--position-only", action="store_true", help="leave the orientation free")
    add("--position-tolerance", type=float, default=1e-4, metavar="M", help="default: 1e-4")
    add("--orientation-tolerance", type=float, default=1e-3, metavar="RAD", help="default: 1e-3")
    add("--seed", type=int, default=0, help="of the random restarts (default: 0)")
    add("--device", default="cpu", help="cpu (default), cuda:0 or auto")


def run(arguments: argparse.Namespace) -> int:
    """Writes a row for each pose. Returns 1 if any of them is not a solution."""
    model = open_model(arguments, solvable=True)
    for frame in arguments.frame:  # before a long file is read
        find_frame(model, frame)
    offsets = arguments.offset
    if offsets and len(offsets) not in (1, len(arguments.frame)):
        raise InvalidArgument("give --offset once, or once for each --frame")
    _refuse_input_as_output(arguments)
    poses = _read(arguments)
    solver = PoseSolver(
        model,
        arguments.frame,
        offset=offsets and offsets * (len(arguments.frame) // len(offsets)),
        position_tolerance=arguments.position_tolerance,
        orientation_tolerance=arguments.orientation_tolerance,
        orientation_axes="xyz" if poses.oriented else "",
        seed=arguments.seed,
        device=arguments.device,
    )
    solver.compile()
    columns = _joint_columns(solver.group)

    solved, total = 0, len(poses.targets)
    path, first_failure = arguments.output, ""
    with _replacing(path) if path else nullcontext(sys.stdout) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*columns, "success", "position_error", "orientation_error", "note"])
        rows = _solve(solver, poses, list(columns.values()))
        for success, row in _progress(rows, total=total, desc="solving"):
            writer.writerow(row)
            solved += success
            first_failure = first_failure or row[-1]
    goal = "poses" if poses.oriented else "positions"
    cause = first_failure and f"; the first failure: {first_failure}"
    print(f"{solved} of {total} {goal} solved{cause}", file=sys.stderr)
    return int(solved < total)


@contextmanager
def _replacing(path: str) -> Iterator[TextIO]:
    """A file to write, which takes the place of `path` only once it is complete."""
    if os.path.exists(path) and not os.path.isfile(path):  # Such as a pipe, or /dev/null.
        with open(path, "w", encoding="utf-8", newline="") as file:
            yield file
        return
    target = Path(os.path.realpath(path))  # A symbolic link stays one.
    try:
        if target.exists():
            target.open("a").close()  # Renaming would ignore that the file is read-only.
        with tempfile.TemporaryDirectory(prefix=".mink-warp-ros-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            with draft.open("w", encoding="utf-8", newline="") as file:
                yield file
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None


def _refuse_input_as_output(arguments: argparse.Namespace) -> None:
    output = arguments.output
    for source in (arguments.poses, arguments.model):
        both_exist = output and os.path.isfile(output) and os.path.isfile(source)
        if both_exist and os.path.samefile(source, output):
            raise InvalidArgument(f"{output} is an input; choose another --output")


def _read(arguments: argparse.Namespace) -> Poses:
    piped = arguments.poses == "-"
    source = sys.stdin.fileno() if piped else arguments.poses
    # Only the header and the numbers count, so notes in another encoding do no harm.
    with open(source, encoding="utf-8-sig", errors="replace", closefd=not piped) as file:
        lines = file.readlines()
    try:
        progress = partial(_progress, desc="reading")
        return read_poses(lines, arguments.frame, arguments.position_only, progress)
    except InvalidTarget as error:
        raise InvalidTarget(f"{'standard input' if piped else source}: {error}") from None


def _joint_columns(group: JointGroup) -> dict[str, int]:
    """Column name to entry of q, for the joints that the solver moves, and their mimics."""
    return {
        (joint.name or f"#{joint.id}") + part: joint.qpos + i
        for joint in group.tree
        if joint.dof in group.source
        for i, part in enumerate(_PARTS.get(joint.type, ("",)))
    }


def _solve(
    solver: PoseSolver, poses: Poses, entries: list[int]
) -> Iterator[tuple[bool, list[Any]]]:
    """(success, output row) for each pose. A failed row's joint values are left empty."""
    blank = [""] * len(entries)
    for start in range(0, len(poses.targets), _ROWS_PER_CALL):
        result = solver.solve(poses.targets[start : start + _ROWS_PER_CALL], first_row=start)
        errors = np.column_stack([result.position_error, result.orientation_error]).tolist()
        rows = zip(result.success.tolist(), result.q[:, entries].tolist(), errors)
        for index, (success, q, (distance, angle)) in enumerate(rows, start):
            misses = [f"{distance:.3g}", f"{angle:.3g}" if poses.oriented else ""]
            if index in poses.faults:
                yield False, [*blank, "false", "", "", poses.faults[index]]
            elif success:
                yield True, [*q, "true", *misses, ""]
            else:
                yield False, [*blank, "false", *misses, "no solution found"]
