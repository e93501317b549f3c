"""The files of `solve` and `plan`: the poses that they read, and the output that they replace."""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TextIO

from tqdm import tqdm

from mink_warp_ros.cli.poses import Poses, parse_pose, read_poses
from mink_warp_ros.exceptions import InvalidArgument, InvalidTarget
from mink_warp_ros.model import units
from mink_warp_ros.model.group import JointGroup
from mink_warp_ros.model.joints import BALL, FREE

_PARTS = {FREE: ("/x", "/y", "/z", "/qw", "/qx", "/qy", "/qz"), BALL: ("/qw", "/qx", "/qy", "/qz")}

progress = partial(tqdm, unit=" rows", delay=1.0, mininterval=0.5, leave=False)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds POSES, its frames, and the output."""
    add = parser.add_argument
    add("poses", metavar="POSES", help="CSV of x,y,z and qw,qx,qy,qz or roll,pitch,yaw; - is stdin")
    add("--frame", action="append", help="a link, site or geom (repeatable)")
    add(
        "--offset",
        action="append",
        type=parse_pose,
        metavar="X,Y,Z[,ROLL,PITCH,YAW]",
        help="the tool's pose in the frame, in metres and radians (once, or for each --frame)",
    )
    add("-o", "--output", metavar="FILE", help="where to write (default: standard output)")
    add("--position-only", action="store_true", help="leave the orientation free")


def offsets(arguments: argparse.Namespace, frames: int) -> list[list[float]] | None:
    """Returns the wxyz_xyz of --offset for each of that many frames, or None if it is not given."""
    given = arguments.offset
    if given and len(given) not in (1, frames):
        raise InvalidArgument("give --offset once, or once for each --frame")
    for pose in given or ():
        units.check_tool("--offset", pose[4:])
    return given and given * (frames // len(given))


def read(arguments: argparse.Namespace, frames: Sequence[str], *inputs: str | None) -> Poses:
    """Returns the poses. Refuses an output that is their file, the model or one of `inputs`."""
    target = arguments.output
    for path in filter(None, (arguments.poses, arguments.model, *inputs)):
        both_exist = target and os.path.isfile(target) and os.path.isfile(path)
        if both_exist and os.path.samefile(path, target):
            raise InvalidArgument(f"{target} is an input; choose another --output")
    piped = arguments.poses == "-"
    source = sys.stdin.fileno() if piped else arguments.poses
    # Only the header and the numbers count, so notes in another encoding do no harm.
    with open(source, encoding="utf-8-sig", errors="replace", closefd=not piped) as file:
        lines = file.readlines()
    try:
        reading = partial(progress, desc="reading")
        return read_poses(lines, frames, arguments.position_only, reading)
    except InvalidTarget as error:
        raise InvalidTarget(f"{'standard input' if piped else source}: {error}") from None


def joint_columns(group: JointGroup) -> dict[str, int]:
    """Returns each column's name and its entry of q, for the joints that move and their mimics."""
    return {
        (joint.name or f"#{joint.id}") + part: joint.qpos + i
        for joint in group.tree
        if joint.dof in group.source
        for i, part in enumerate(_PARTS.get(joint.type, ("",)))
    }


def output(arguments: argparse.Namespace) -> AbstractContextManager[TextIO]:
    """Returns a context that opens the file of --output, or else gives standard output."""
    return _replacing(arguments.output) if arguments.output else nullcontext(sys.stdout)


@contextmanager
def _replacing(path: str) -> Iterator[TextIO]:
    """Yields a file to write, which takes the place of `path` only once it is complete."""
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
