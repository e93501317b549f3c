"""Shows the robot and its cell in the browser, to drag the tool, edit obstacles and plan."""

import argparse
import sys
from collections.abc import Sequence

from mink_warp_ros.cli import page, planner_options, problem
from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.collision.from_parameters import add_shape
from mink_warp_ros.model.loader import load_model
from mink_warp_ros.planning import MotionPlanner
from mink_warp_ros.viewer.cell_file import NODE_MARGIN, CellFile
from mink_warp_ros.viewer.session import Session
from mink_warp_ros.viewer.start import default_start


def add_arguments(parser: argparse.ArgumentParser) -> None:
    problem.add_arguments(parser, None)
    planner_options.add_arguments(parser, "the node's")
    page.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    """Serve the page until Ctrl-C, and return 0."""
    planner_options.check(arguments)
    page.check(arguments)
    given = problem.read(arguments)
    planner = planner_options.make_planner(given, arguments, not arguments.position_only, False)
    start = planner_options.start(planner, given, arguments.start)
    options = planner_options.move_options(given, arguments)
    print("Loading. The first use of a robot compiles kernels.", file=sys.stderr, flush=True)
    start = default_start(planner) if arguments.start is None else start
    page.show(arguments, given, planner, start, None, options)
    return 0


def show_demo(
    arguments: argparse.Namespace,
    wall: Sequence[Sequence[float]],
    ends: Sequence[Sequence[float]],
) -> None:
    """Serves the demo's move. `wall` has its centre and lengths, and `ends` two tool positions."""
    model = load_model()
    scene = CollisionScene(model, margin=NODE_MARGIN)
    add_shape(scene, "wall", "box", *wall)
    planner = MotionPlanner(model, "tool", collisions=scene)
    first, second = ((0, 1, 0, 0, *position) for position in ends)
    session = Session(planner, planner.solver.solve(first, default_start(planner)).q[0])
    session.set_target(0, second)
    page.serve(arguments, session, CellFile(arguments.save_as))
