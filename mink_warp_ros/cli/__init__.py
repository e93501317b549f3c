"""The command `mink-warp-ros`: tools that need no ROS installation."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from mink_warp_ros.cli import check, inspect, page, plan, solve, view
from mink_warp_ros.exceptions import MinkWarpError

_NAME = "mink-warp-ros"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. Returns 0 on success, 1 if a pose or a check failed, and 2 for bad input."""
    parser = _Parser(prog=_NAME, description="Inverse kinematics for URDF, xacro and MJCF robots.")
    commands = parser.add_subparsers(required=True)
    for module in (inspect, solve, plan, view, check):
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    demo = commands.add_parser("demo", help="Drives the built-in arm through real ROS nodes.")
    demo.set_defaults(run=_demo)
    page.add_arguments(demo, "then show its cell and its move in the browser")
    arguments = parser.parse_args(argv)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            code = int(arguments.run(arguments))
        sys.stdout.flush()
        return code
    except BrokenPipeError:  # As with `| head`. Python would try to flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        _say(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MinkWarpError as error:
        _say(str(error))
    return 2


def _say(message: str) -> None:
    print(f"{_NAME}: {' '.join(message.split())}", file=sys.stderr)


def _demo(arguments: argparse.Namespace) -> int:
    try:
        from mink_warp_ros.nodes.sim import demo
    except ImportError as error:
        raise MinkWarpError(f"the demo needs rclpy and the built messages: {error}") from None
    if arguments.view:
        page.check(arguments)
    code = demo.main()
    if arguments.view:
        view.show_demo(arguments, demo.WALL, demo.BESIDE_WALL)
    else:
        print("To see the arm in a browser: make demo VIEW=1, or mink-warp-ros demo --view")
    return code
