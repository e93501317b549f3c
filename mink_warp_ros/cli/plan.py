"""Writes a timed joint trajectory through the poses in a CSV file, or a sequence in YAML."""

import argparse
import csv
import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mink_warp_ros.cli import files, page, planner_options, problem, sequence
from mink_warp_ros.cli.planner_options import make_planner, move_options
from mink_warp_ros.cli.problem import Problem
from mink_warp_ros.exceptions import InvalidArgument, InvalidTarget
from mink_warp_ros.planning import MotionPlanner
from mink_warp_ros.planning.point_to_point import joined
from mink_warp_ros.planning.result import FOUND
from mink_warp_ros.planning.sequence.segments import Grip, Segment, ToPose
from mink_warp_ros.trajectory import SAME_TIME, Trajectory
from mink_warp_ros.viewer.motion import Job, Step

_ROWS_AT_ONCE = 4096


class _Request(NamedTuple):
    """What is to be planned. The viewer runs `job` again after each edit of the cell."""

    planner: MotionPlanner
    start: np.ndarray
    options: dict  # the keywords of every move
    job: Job
    summary: str  # of the input
    segments: Sequence[Segment] = ()  # of a sequence


def add_arguments(parser: argparse.ArgumentParser) -> None:
    problem.add_arguments(parser, "; or a sequence in YAML, as below")
    parser.epilog, parser.formatter_class = sequence.HELP, argparse.RawDescriptionHelpFormatter
    planner_options.add_arguments(parser)
    add = parser.add_argument
    add("--speed", type=float, metavar="M/S", help="go straight through the poses at this speed")
    add("--rate", type=float, default=100.0, metavar="HZ", help="of the rows; 0 writes the knots")
    add("--plot", metavar="FILE", help="draw the motion against its limits, as PNG, SVG or PDF")
    page.add_arguments(parser, "then show the motion, or why there is none, in the browser")


def run(arguments: argparse.Namespace) -> int:
    """Write the motion and return 0. If any part cannot be planned, write nothing and return 1."""
    planner_options.check(arguments)
    if arguments.plot:
        from mink_warp_ros.cli import plot  # Importing matplotlib takes half a second.

        plot.check_format(arguments.plot)
    if arguments.view:
        page.check(arguments)
    given = problem.read(arguments)
    request = (_read_sequence if sequence.is_yaml(given.input) else _read_poses)(given, arguments)
    steps = request.job()
    for result, where, _ in steps:
        if result.message != FOUND:
            print("not planned: " * (not result.success) + where + result.message, file=sys.stderr)
    last = steps[-1].result
    if last.success:
        motion = joined([each.trajectory for each, *_ in steps if each.trajectory])
        _say_choices(request.segments, last.choices)
        if arguments.plot:
            plot.draw(request.planner, motion, arguments.plot)
        _write(request, motion, last.times if request.segments else (), arguments)
        print(f"{request.summary} in {motion.duration:.3f} s", file=sys.stderr)
    if arguments.view:
        sys.stdout.flush()
        page.show(arguments, given, request.planner, request.start, request.job, request.options)
    return int(not last.success)


def _read_sequence(given: Problem, arguments: argparse.Namespace) -> _Request:
    if arguments.speed is not None:
        raise InvalidArgument("--speed is for poses in CSV; in a sequence, give each line its own")
    planner = make_planner(given, arguments, not arguments.position_only)
    segments = sequence.read(given, planner.joints)
    q = planner_options.start(planner, given, arguments.start)
    options = move_options(given, arguments)

    def job() -> list[Step]:
        return [Step(planner.through(q, segments, **options))]

    return _Request(planner, q, options, job, f"{len(segments)} segments", segments)


def _read_poses(given: Problem, arguments: argparse.Namespace) -> _Request:
    """Asks for one tool path through all poses if --speed is given, or else a move to each."""
    read = problem.read_poses(arguments, given)
    for fault in read.faults.values():
        raise InvalidTarget(f"{arguments.poses}: {fault}")
    planner, poses = make_planner(given, arguments, read.oriented), read.targets
    start = planner_options.start(planner, given, arguments.start)
    options = move_options(given, arguments)

    def along() -> list[Step]:
        return [Step(planner.along(start, poses, arguments.speed, **options))]

    def to_each() -> list[Step]:
        steps, q = [], start
        for index, pose in enumerate(poses):
            result = planner.to_pose(q, pose[None], upright=start, **options)
            steps.append(Step(result, f"at pose {index}, ", pose))
            if result.trajectory is None:
                break
            q = result.trajectory.knots[-1, 0]
        return steps

    job = to_each if arguments.speed is None else along
    return _Request(planner, start, options, job, f"{len(poses)} poses")


def _say_choices(segments: Sequence[Segment], taken: Sequence[int]) -> None:
    for index, each in enumerate(segments):
        poses = each.poses if isinstance(each, ToPose) else ()
        if len(next(iter(poses.values())) if isinstance(poses, dict) else poses) > 1:
            print(f"segment {index} takes pose {taken[index]}", file=sys.stderr)


def _write(
    request: _Request, motion: Trajectory, ends: Sequence[float], arguments: argparse.Namespace
) -> None:
    """Write the CSV. Its last row is at rest, at the end or at the first sample after it.

    `ends` holds the times at which a sequence's segments end.
    """
    planner = request.planner
    grippers = [name for x in request.segments if isinstance(x, Grip) for name in x.positions]
    times, rate = motion.times, arguments.rate
    if rate:
        times = np.arange(math.ceil(motion.duration * rate) + 1) / rate
    columns = files.joint_columns(planner.group)
    columns |= {name: planner.group.tree.named(name).qpos for name in grippers}
    titles = [name + part for part in ("", ".velocity", ".acceleration") for name in columns]
    with files.output(arguments.output) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["time", *titles, *["segment"] * bool(ends)])
        for first in range(0, len(times), _ROWS_AT_ONCE):
            some = times[first : first + _ROWS_AT_ONCE]
            parts = [part[:, list(columns.values())] for part in motion.at(some)]
            rows = np.column_stack([some.round(9), *parts]).tolist()
            if ends:
                under_way = np.searchsorted(ends[:-1], some + SAME_TIME).tolist()
                rows = [[*row, index] for row, index in zip(rows, under_way)]
            writer.writerows(rows)
