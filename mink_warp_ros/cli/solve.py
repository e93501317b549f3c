"""Finds joint values for the poses in a CSV file."""

import argparse
import csv
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from mink_warp_ros.cli import files
from mink_warp_ros.cli.model_options import open_model
from mink_warp_ros.cli.poses import Poses
from mink_warp_ros.pose import PoseSolver

_ROWS_PER_CALL = 4096


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments that follow the model's."""
    files.add_arguments(parser)
    add = parser.add_argument
    add("--position-tolerance", type=float, default=1e-4, metavar="M", help="default: 1e-4")
    add("--orientation-tolerance", type=float, default=1e-3, metavar="RAD", help="default: 1e-3")
    add("--seed", type=int, default=0, help="of the random restarts (default: 0)")
    add("--device", default="cpu", help="cpu (default), cuda:0 or auto")


def run(arguments: argparse.Namespace) -> int:
    """Writes a row for each pose. Returns 1 if any of them is not a solution."""
    model = open_model(arguments, solvable=True)
    offset, poses = files.offsets(arguments, model), files.read(arguments)
    solver = PoseSolver(
        model,
        arguments.frame,
        offset=offset,
        position_tolerance=arguments.position_tolerance,
        orientation_tolerance=arguments.orientation_tolerance,
        orientation_axes="xyz" if poses.oriented else "",
        seed=arguments.seed,
        device=arguments.device,
    )
    solver.compile()
    columns = files.joint_columns(solver.group)

    solved, total = 0, len(poses.targets)
    first_failure = ""
    with files.output(arguments) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*columns, "success", "position_error", "orientation_error", "note"])
        rows = _solve(solver, poses, list(columns.values()))
        for success, row in files.progress(rows, total=total, desc="solving"):
            writer.writerow(row)
            solved += success
            first_failure = first_failure or row[-1]
    goal = "poses" if poses.oriented else "positions"
    cause = first_failure and f"; the first failure: {first_failure}"
    print(f"{solved} of {total} {goal} solved{cause}", file=sys.stderr)
    return int(solved < total)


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
