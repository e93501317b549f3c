"""Lists a model's frames, joints and limits, and the links that touch."""

import argparse
from collections.abc import Iterator, Sequence

import mujoco

from mink_warp_ros.cli import model_options
from mink_warp_ros.collision.robot.pair_selection import PairSelection
from mink_warp_ros.exceptions import ModelError
from mink_warp_ros.model import loader, metadata
from mink_warp_ros.model.files.xml_reader import parse_xacro_args
from mink_warp_ros.model.joints import Joints

_TYPES = ("free", "ball", "slide", "hinge")  # In the order of mjtJoint.

add_arguments = model_options.add_arguments


def run(arguments: argparse.Namespace) -> int:
    options = arguments.floating_base, arguments.package_dir, parse_xacro_args(arguments.xacro_arg)
    model = loader.load(model_options.path(arguments), *options, solvable=False)
    print(f"{model.names[: model.names.index(0)].decode()}: nq {model.nq}, nv {model.nv}")
    _table(("JOINT", "TYPE", "LOWER", "UPPER", "VELOCITY", "NOTE"), list(_joints(model)))
    _table(("FRAME", "TYPE", "PARENT", "JOINTS", "NOTE"), list(_frames(model)))
    _table(("KEYFRAME",), [(model.key(i).name or f"#{i}",) for i in range(model.nkey)])
    missing = metadata.missing_collision_meshes(model)
    _table(
        ("LINK", "MISSING COLLISION MESH"), [(k, f) for k, files in missing.items() for f in files]
    )
    if not missing:
        try:
            _table(("LINK", "OTHER LINK", "WITHOUT AN SRDF"), list(_contacts(model)))
        except ModelError as error:
            print(f"\nCollisions cannot be checked: {error}")
    return 0


def _contacts(model: mujoco.MjModel) -> Iterator[Sequence[str]]:
    """Yields the pairs that a scene would leave out, and those that collide in each keyframe."""
    selection = PairSelection(model, None, (), None, (), has_obstacles=True)
    for pair in selection.always_touching:
        yield *pair, "not checked: they touch in nearly every pose"
    for key in map(model.key, range(model.nkey)):
        for touch in selection.touching(key.qpos, selection.robot.gaps):
            if touch.state == "checked":
                yield touch.link, touch.other, f"collide in keyframe {key.name or f'#{key.id}'}"


def _joints(model: mujoco.MjModel) -> Iterator[Sequence[str]]:
    speeds, soft = metadata.velocity_limits(model), metadata.soft_limits(model)
    others = {k: metadata.rate_limits(model, k) for k in metadata.RATE_LIMITS if k != "velocity"}
    for joint in Joints(model):
        ends = [f"{end:g}" if joint.limited else "-" for end in (joint.lower, joint.upper)]
        speed, notes = f"{speeds[joint.name]:g}" if joint.name in speeds else "-", []
        if joint.leader:
            notes.append(f"mimic: {joint.ratio:g} * {joint.leader.name} {joint.offset:+g}")
        if joint.name in soft:
            notes.append("soft limits {:g} to {:g}".format(*soft[joint.name]))
        notes += [f"{kind} {of[joint.name]:g}" for kind, of in others.items() if joint.name in of]
        yield joint.name or f"#{joint.id}", _TYPES[joint.type], *ends, speed, "; ".join(notes)


def _frames(model: mujoco.MjModel) -> Iterator[Sequence[str]]:
    """Yields a row for each named body and site, with the number of joints above it."""
    depth = [0] * model.nbody
    for index in range(model.nbody):
        body, parent = model.body(index), model.body_parentid[index]
        depth[index] = depth[parent] + int(body.jntnum[0])
        if body.name:
            tip = "tip" if depth[index] and index not in model.body_parentid else ""
            above = model.body(parent).name if index else "-"
            yield body.name, "body", above, str(depth[index]), tip
    for site in map(model.site, range(model.nsite)):
        if site.name:
            yield site.name, "site", model.body(site.bodyid[0]).name, str(depth[site.bodyid[0]]), ""


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        widths = [max(map(len, column)) for column in zip(header, *rows)]
        print()
        for row in (header, *rows):
            print("  ".join(map(str.ljust, row, widths)).rstrip())
