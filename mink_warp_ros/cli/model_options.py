"""The command-line arguments that name and load a model."""

import argparse
from pathlib import Path

import mujoco

from mink_warp_ros.model.files.xml_reader import parse_xacro_args
from mink_warp_ros.model.loader import BUILT_IN_ARM, load

BUILT_IN = "builtin"


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds MODEL and its options."""
    parser.add_argument(
        "model",
        metavar="MODEL",
        help=f"a URDF, xacro or MJCF file, or '{BUILT_IN}' for the built-in arm",
    )
    parser.add_argument(
        "--package-dir",
        metavar="DIR",
        action="append",
        default=[],
        help="a ROS package, or a folder of them, for package:// (repeatable)",
    )
    parser.add_argument(
        "--xacro-arg",
        metavar="NAME:=VALUE",
        action="append",
        default=[],
        help="an argument of the xacro file (repeatable)",
    )
    parser.add_argument("--floating-base", action="store_true", help="give the base a free joint")


def model_path(arguments: argparse.Namespace) -> Path:
    """Returns the file that MODEL names."""
    return BUILT_IN_ARM if arguments.model == BUILT_IN else Path(arguments.model)


def open_model(arguments: argparse.Namespace, solvable: bool = False) -> mujoco.MjModel:
    """Returns the model that the arguments name. With `solvable`, one too large is refused."""
    return load(
        model_path(arguments),
        floating_base=arguments.floating_base,
        package_dirs=arguments.package_dir,
        xacro_args=parse_xacro_args(arguments.xacro_arg),
        solvable=solvable,
    )
