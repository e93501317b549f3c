"""The obstacles in a parameter file of `ik_node`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import yaml
from transforms3d.euler import euler2quat

from mink_warp_ros.cell import OBSTACLE_SIZES, add_described
from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.exceptions import InvalidArgument, ModelError, choices
from mink_warp_ros.model.joint_limits import StrictLoader
from mink_warp_ros.parameter import numbers

_DEFAULTS = {"shape": "box", "size": [], "pose": [0.0] * 3, "mesh": "", "link": "", "touching": []}
_READ = ("obstacles", "obstacle", "collision_margin", "srdf")
_MOST_ENTRIES = 100_000  # YAML's aliases can make a short file endless


def read_parameters(path: str) -> dict[str, Any]:
    """By dotted name. The lines for the node's name and `ros__parameters` may be left out.

    A parameter with two values is refused, since either choice could drop an obstacle.
    """
    try:
        with open(path, "rb") as file:
            tree = yaml.load(file, StrictLoader)  # It is safe, and refuses a repeated key.
        entries = [entry for entry, _ in zip(_flattened(tree, ""), range(_MOST_ENTRIES))]
    except (yaml.YAMLError, ModelError, ValueError, RecursionError) as error:
        raise InvalidArgument(f"{path} is not valid YAML: {error}") from None
    values: dict[str, Any] = {}
    for whole_name, value in entries:
        name = whole_name.rpartition("ros__parameters.")[2]
        if name.partition(".")[0] not in _READ:
            continue
        if name in values and values[name] != value:
            raise InvalidArgument(
                f"{path} gives '{name}' two values: keep only the section of one node"
            )
        values[name] = value
    if "obstacles" not in values or len(entries) == _MOST_ENTRIES:
        raise InvalidArgument(f"{path} must list the obstacles' names as 'obstacles'")
    return values


def add_obstacles(scene: CollisionScene, values: dict[str, Any]) -> None:
    """Adds those that `obstacles` lists. A field that would go unused is refused."""
    names = _texts(values["obstacles"] or [], "obstacles")
    known = {f"obstacle.{name}.{field}" for name in names for field in _DEFAULTS}
    for key in values:
        if key.startswith("obstacle.") and key not in known:
            raise InvalidArgument(
                f"'{key}' is unknown: an obstacle must be listed in 'obstacles', and its fields "
                f"are {choices(_DEFAULTS)}"
            )
    with scene.edit():
        for name in names:
            _add(
                scene,
                name,
                {k: values.get(f"obstacle.{name}.{k}", d) for k, d in _DEFAULTS.items()},
            )


def _add(scene: CollisionScene, name: str, fields: dict[str, Any]) -> None:
    prefix = f"obstacle.{name}."
    size, pose = (numbers(fields[k], prefix + k, InvalidArgument).ravel() for k in ("size", "pose"))
    for key in ("shape", "mesh", "link"):
        if not isinstance(fields[key], str):
            raise InvalidArgument(f"'{prefix}{key}' must be text, not {fields[key]!r:.80}")
    if fields["shape"] not in OBSTACLE_SIZES:
        raise InvalidArgument(f"'{prefix}shape' must be one of {choices(OBSTACLE_SIZES)}")
    if len(pose) not in (3, 6) or not np.isfinite(pose).all():
        raise InvalidArgument(f"'{prefix}pose' must be [x, y, z] or [x, y, z, roll, pitch, yaw]")
    fields["pose"] = [*euler2quat(*(pose[3:].tolist() or (0, 0, 0))), *pose[:3]]
    fields |= {"size": size.tolist(), "touching": _texts(fields["touching"], prefix + "touching")}
    add_described(scene, name, **fields)


def _texts(value: Any, name: str) -> list[str]:
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in items):
        raise InvalidArgument(f"'{name}' must be a list of names, not {value!r:.80}")
    return [item.strip() for item in items if item.strip()]


def _flattened(tree: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(tree, dict):
        for key, value in tree.items():
            yield from _flattened(value, f"{name}{key}.")
    else:
        yield name.removesuffix("."), tree
