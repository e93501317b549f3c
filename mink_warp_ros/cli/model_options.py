"""The command-line arguments that name a model, and say how to load it."""

import argparse
from functools import partial
from pathlib import Path

from mink_warp_ros.model.loader import BUILT_IN_ARM


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a URDF, xacro or MJCF file, or 'builtin' for a test arm")
    add("--floating-base", action="store_true", help="give the base a free joint")
    many = partial(add, action="append", default=[])
    many("--package-dir", metavar="DIR", help="a ROS package, or a folder of them (repeatable)")
    many("--xacro-arg", metavar="NAME:=VALUE", help="an argument of the xacro file (repeatable)")


def path(arguments: argparse.Namespace) -> Path:
    """Returns the file that MODEL names."""
    return BUILT_IN_ARM if arguments.model == "builtin" else Path(arguments.model)
