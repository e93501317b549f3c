"""Finds joint values for the poses in a CSV file."""

import argparse
import csv
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from mink_warp_ros.cli import files, problem
from mink_warp_ros.cli.poses import Poses
from mink_warp_ros.cli.problem import Problem
from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.model.group import JointGroup
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.nodes.config import robot
from mink_warp_ros.nodes.ik_parameters import ORIENTATION_TOLERANCE, POSITION_TOLERANCE
from mink_warp_ros.pose import PoseSolver

_ROWS_PER_CALL = 4096


def add_arguments(parser: argparse.ArgumentParser) -> None:
    problem.add_arguments(parser)
    add = parser.add_argument
    add("--position-tolerance", type=float, default=1e-4, metavar="M", help="default: 1e-4")
    add("--orientation-tolerance", type=float, default=1e-3, metavar="RAD", help="default: 1e-3")
    add("--device", default="cpu", help="cpu (default), cuda:0 or auto")


def run(arguments: argparse.Namespace) -> int:
    """Writes a row for each pose. Returns 1 if any of them is not a solution."""
    distance = POSITION_TOLERANCE.read("--position-tolerance", arguments.position_tolerance)
    angle = ORIENTATION_TOLERANCE.read("--orientation-tolerance", arguments.orientation_tolerance)
    given = problem.read(arguments)
    poses = problem.read_poses(arguments, given)
    scene = problem.make_scene(arguments, given, moves=False)
    solver = PoseSolver(
        given.model,
        given.frames,
        **given.tools(poses.oriented),
        joints=_joints(given, as_the_node=bool(arguments.obstacles)),
        collisions=scene,
        position_tolerance=distance,
        orientation_tolerance=angle,
        seed=arguments.seed,
        device=arguments.device,
    )
    # Compile the one kernel that this many rows need, before any output. NaN rows fail at once.
    solver.solve(np.full_like(poses.targets[:_ROWS_PER_CALL], np.nan))
    columns = files.joint_columns(solver.group)

    solved, total = 0, len(poses.targets)
    first_failure = ""
    with files.output(arguments.output) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*columns, "success", "position_error", "orientation_error", "note"])
        rows = _solve(solver, scene, poses, list(columns.values()))
        for success, row in files.progress(rows, total=total, desc="solving"):
            writer.writerow(row)
            solved += success
            first_failure = first_failure or row[-1]
    goal = "poses" if poses.oriented else "positions"
    cause = first_failure and f"; the first failure: {first_failure}"
    print(f"{solved} of {total} {goal} solved{cause}", file=sys.stderr)
    return int(solved < total)


def _joints(given: Problem, as_the_node: bool) -> JointGroup | None:
    """Returns the joints that may move, with their limits. None leaves both to the solver."""
    tree = Joints(given.model)
    names = robot.commanded_joints(given.model, given.frames, given.values)
    if not (names or given.limits or as_the_node):
        return None
    return JointGroup(tree, tree.independent(names), given.limits, soft=as_the_node)


def _solve(
    solver: PoseSolver, scene: CollisionScene | None, poses: Poses, entries: list[int]
) -> Iterator[tuple[bool, list[Any]]]:
    """Yields the success and the output row of each pose. A failed row's joints are left empty."""
    blank = [""] * len(entries)
    for start in range(0, len(poses.targets), _ROWS_PER_CALL):
        result = solver.solve(poses.targets[start : start + _ROWS_PER_CALL], first_row=start)
        errors = np.column_stack([result.position_error, result.orientation_error]).tolist()
        rows = zip(result.success.tolist(), result.q[:, entries].tolist(), errors)
        tolerances = solver.position_tolerance, solver.orientation_tolerance
        for index, (success, q, (distance, angle)) in enumerate(rows, start):
            misses = [f"{distance:.3g}", f"{angle:.3g}" if poses.oriented else ""]
            if index in poses.faults:
                yield False, [*blank, "false", "", "", poses.faults[index]]
            elif success:
                yield True, [*q, "true", *misses, ""]
            else:
                note = "no solution found"
                if scene and distance <= tolerances[0] and angle <= tolerances[1]:
                    gap, link, other = scene.nearest(result.q[index - start])
                    note += f" in which '{link}' is clear of '{other}'" * (gap <= 0)
                yield False, [*blank, "false", *misses, note]
