"""The files of `solve` and `plan`: the poses that they read, and the output that they replace."""

import argparse
import codecs
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, TextIO

from tqdm import tqdm

from mink_warp_ros.cli.poses import Poses, read_poses
from mink_warp_ros.exceptions import InvalidArgument, InvalidTarget
from mink_warp_ros.model.group import JointGroup
from mink_warp_ros.model.joints import BALL, FREE
from mink_warp_ros.ros_parameters.specs import TOOL_POSE

_PARTS = {FREE: ("/x", "/y", "/z", "/qw", "/qx", "/qy", "/qz"), BALL: ("/qw", "/qx", "/qy", "/qz")}

progress = partial(tqdm, unit=" rows", delay=1.0, mininterval=0.5, leave=False)


def add_arguments(parser: argparse.ArgumentParser, other_input: str = "") -> None:
    add = parser.add_argument
    csv = "CSV of x,y,z and qw,qx,qy,qz or roll,pitch,yaw"
    add("poses", metavar="POSES", help=f"{csv}{other_input}; - is stdin")
    add_tool_arguments(parser)
    add("-o", "--output", metavar="FILE", help="where to write (default: standard output)")


def add_tool_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--frame", action="append", help="a link, site or geom (repeatable)")
    add(
        "--offset",
        action="append",
        type=parse_numbers,
        metavar="X,Y,Z[,ROLL,PITCH,YAW]",
        help="the tool's pose in the frame, in metres and radians (once, or for each --frame)",
    )
    add("--position-only", action="store_true", help="leave the orientation free")


def parse_numbers(text: str) -> list[float]:
    """Returns the numbers in an option's value. Commas or spaces separate them."""
    try:
        return [float(cell) for cell in text.strip("[]() ").replace(",", " ").split()]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected numbers, not {text!r}") from None


def offsets(arguments: argparse.Namespace, frames: int) -> list[list[float]]:
    """Returns the wxyz_xyz of --offset for each of that many frames, or none if it is not given."""
    given = [TOOL_POSE.read("--offset", pose).tolist() for pose in arguments.offset or ()]
    if len(given) not in (0, 1, frames):
        raise InvalidArgument("give --offset once, or once for each --frame")
    return given * frames if len(given) == 1 else given


class Input(NamedTuple):
    """The text of POSES, and what messages call it."""

    name: str
    text: str


def read(arguments: argparse.Namespace, *inputs: str | None) -> Input:
    """Returns POSES. Refuses an output that is that file, the model or one of `inputs`."""
    target = arguments.output
    for path in filter(None, (arguments.poses, arguments.model, *inputs)):
        both_exist = target and os.path.isfile(target) and os.path.isfile(path)
        if both_exist and os.path.samefile(path, target):
            raise InvalidArgument(f"{target} is an input; choose another --output")
    piped = arguments.poses == "-"
    source = sys.stdin.fileno() if piped else arguments.poses
    with open(source, "rb", closefd=not piped) as file:
        data = file.read()
    # Only names and numbers count, so notes in another encoding do no harm.
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell saves
    text = io.TextIOWrapper(io.BytesIO(data), "utf-16" if is_wide else "utf-8-sig", "replace")
    return Input("standard input" if piped else arguments.poses, text.read())


def poses_in(given: Input, frames: Sequence[str], position_only: bool) -> Poses:
    """Returns the poses of a CSV file."""
    try:
        lines = io.StringIO(given.text).readlines()
        return read_poses(lines, frames, position_only, partial(progress, desc="reading"))
    except InvalidTarget as error:
        raise InvalidTarget(f"{given.name}: {error}") from None


def joint_columns(group: JointGroup) -> dict[str, int]:
    """Returns each column's name and its entry of q, for the joints that move and their mimics."""
    return {
        (joint.name or f"#{joint.id}") + part: joint.qpos + i
        for joint in group.tree
        if joint.dof in group.source
        for i, part in enumerate(_PARTS.get(joint.type, ("",)))
    }


@contextmanager
def output(path: str | None) -> Iterator[TextIO]:
    """Yields standard output, or a file that takes the place of `path` only once it is complete."""
    if not path:
        yield sys.stdout
        return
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
