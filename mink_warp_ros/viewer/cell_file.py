"""`CellFile`: saves a scene as a parameter file of `ik_node`, with all else that was loaded."""

import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from ..collision import CollisionScene
from ..collision.snapshot.rules import ALLOWED, Pair
from ..collision.snapshot.snapshot import Snapshot
from ..drawing import write_stl
from ..exceptions import InvalidArgument, choices
from ..nodes import ik_parameters
from ..nodes.config.parameter_file import own_entries
from ..nodes.config.scene import declare_obstacles
from ..ros_parameters.files import read_entries
from ..ros_parameters.specs import ParameterValues
from ..transforms import IDENTITY
from .cell import full_size

NODE_MARGIN: float = next(
    spec.default for spec in ik_parameters.COLLISIONS if spec.name == "collision_margin"
)

_MODELS = "model", "robot_description", "robot_description_topic"
_DIGITS = 9  # of metres and radians
_INT, _FLOAT, _TEXT = (f"tag:yaml.org,2002:{kind}" for kind in ("int", "float", "str"))


def xyz_rpy(pose: Sequence[float]) -> list[float]:
    """Returns a wxyz_xyz pose as a parameter file states it.

    The angles come from half their sum and difference, which stay exact at a pitch of ±90°.
    """
    w, x, y, z = pose[:4]
    total, difference = math.atan2(z + x, w - y), math.atan2(z - x, w + y)
    pitch = 2 * math.atan2(math.hypot(z - x, w + y), math.hypot(z + x, w - y)) - math.pi / 2
    roll, yaw = (math.remainder(total + sign * difference, math.tau) for sign in (-1, 1))
    return [round(float(each), _DIGITS) + 0.0 for each in (*pose[4:], roll, pitch, yaw)]


class CellFile:
    """Writes each save to a new file: `path`, or else `cell-2.yaml` and so on beside it.

    The page never names a file, so whoever reaches it cannot choose what is written where.

    Args:
        loaded: The parameter file that the scene came from. All its parameters are kept, other
            nodes' too, but for the obstacles and those in `overrides`.
        overrides: More parameters of the node, by dotted name. Only these can lower the margin
            that the node would keep otherwise.
        unsaved: The names of settings that count on the page, and are not in the file.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        loaded: str | os.PathLike[str] | None = None,
        overrides: Mapping[str, Any] = {},
        unsaved: Sequence[str] = (),
    ) -> None:
        self._path = Path(os.path.abspath(os.path.expanduser(path)))
        if self._path.is_dir() or not self._path.parent.is_dir():
            raise InvalidArgument(f"the cell cannot be saved as {path}: name a file in a folder")
        self._entries = read_entries(loaded) if loaded else []
        self._own = own_entries(self._entries)
        self._overrides, self._unsaved = overrides, unsaved

    def save(self, scene: CollisionScene) -> tuple[Path, list[str]]:
        """Returns the new file, and a sentence for each way in which the node will differ.

        Raises:
            InvalidArgument: The file could not hold something that the robot is kept clear of.
        """
        snapshot = scene.snapshot
        allowed = _check(snapshot)
        path = next(p for p in self._names() if not any(map(os.path.lexists, (p, _meshes(p)))))
        stated = {entry.name: entry.value for entry in self._own} | {**self._overrides}
        shown = snapshot.contents.margin
        margin = max(shown, stated.get("collision_margin", NODE_MARGIN))
        values = {**self._overrides, "collision_margin": margin}
        described, meshes = self._obstacles(snapshot, _meshes(path))
        checked = ParameterValues(values | described)
        checked.declare(*ik_parameters.SHARED)
        declare_obstacles(checked)
        text = self._text(values, described).encode()
        for file, triangles in meshes.items():  # First, so that no saved file lacks its meshes.
            file.parent.mkdir(exist_ok=True)
            write_stl(triangles, file)
        output = path.open("xb")
        try:
            with output:
                output.write(text)
        except OSError:  # A part of the file could read as a cell with fewer obstacles.
            path.unlink()
            raise
        remarks = [f"The node will keep apart {pair}." for pair in allowed]
        if margin > shown:
            remarks.append(f"The node will keep {1e3 * margin:g} mm clear, not {1e3 * shown:g}.")
        if self._unsaved:
            remarks.append(f"It leaves out {', '.join(self._unsaved)}.")
        if not any(map(stated.get, _MODELS)):
            remarks.append("It names no model: unless given one, the node has the built-in arm.")
        return path, remarks

    def _names(self) -> Iterator[Path]:
        yield self._path
        for number in itertools.count(2):
            yield self._path.with_stem(f"{self._path.stem}-{number}")

    def _obstacles(self, snapshot: Snapshot, folder: Path) -> tuple[dict[str, Any], dict]:
        """Returns the obstacles' parameters, and the triangles of each mesh file that they need."""
        loaded = {entry.name: entry for entry in self._own}
        items, model = snapshot.items.merged(), snapshot.robot.model
        meshes = dict[Path, Any]()
        values: dict[str, Any] = {"obstacles": list(items)}
        for name, item in items.items():
            obstacle, prefix = item.obstacle, f"obstacle.{name}."
            pose = xyz_rpy(obstacle.pose)
            fields: dict[str, Any] = {
                "shape": obstacle.shape,
                "size": [round(x, _DIGITS) for x in full_size(obstacle)],
                "pose": pose[:3] if obstacle.pose[:4] == IDENTITY[:4] else pose,
            }
            if obstacle.shape == "mesh" and f"{prefix}mesh" in loaded:
                kept = (field for field in ("mesh", "size") if prefix + field in loaded)
                fields |= {field: loaded[prefix + field].value for field in kept}
            elif obstacle.shape == "mesh":
                file = folder / f"{len(meshes) + 1}.stl"
                vertices, faces = obstacle.data
                meshes[file], fields["mesh"] = vertices[faces], str(file)
            if item.hold:
                touching = sorted(model.body(body).name for body in item.hold.touching)
                fields |= {"link": item.hold.link, "touching": touching}
            values |= {prefix + field: value for field, value in fields.items()}
        # ROS cannot read an empty list.
        return {name: value for name, value in values.items() if value != []}, meshes

    def _text(self, values: Mapping[str, Any], described: Mapping[str, Any]) -> str:
        """Returns the loaded sections. A new value stands in each that had the old one."""
        own = {(entry.node, entry.name) for entry in self._own}
        sections: dict[str, dict[str, str]] = {}
        for entry in self._entries:
            is_cell = entry.name.partition(".")[0] in ("obstacles", "obstacle")
            section = sections.setdefault(entry.node, {})
            if not (is_cell and (entry.node, entry.name) in own):
                section[entry.name] = _written(entry.written)
        named = [entry.node for entry in self._own if "*" not in entry.node_name]
        for name, value in {**values, **described}.items():
            leader = "obstacles" if name in described else name
            nodes = [entry.node for entry in self._own if entry.name == leader]
            for node in nodes or named or ["/**"]:
                sections.setdefault(node, {})[name] = _written(_node(value))
        lines = []
        for node, section in sections.items():
            lines += [f"{_key(node)}:", "  ros__parameters:"] * bool(section)
            lines += [f"    {_key(name)}: {value}" for name, value in section.items()]
        return "\n".join([*lines, ""])


def _meshes(path: Path) -> Path:
    return path.with_name(f"{path.stem}-meshes")


def _check(snapshot: Snapshot) -> list[str]:
    """Refuses what a parameter file cannot state. Returns the pairs that are only allowed."""

    def named(pair: Pair) -> str:
        model = snapshot.robot.model
        return " and ".join(
            sorted(repr(x if isinstance(x, str) else model.body(x).name) for x in pair)
        )

    lost = []
    for name, item in snapshot.items.merged().items():
        lost += [f"the cloud {name!r}"] * (item.shape == "points")
        lost += [f"the poses of {name!r} in several worlds"] * (item.width > 1)
        lost += [f"the spaces around the name {name!r}"] * (name != name.strip())
    lost += [f"the margin of {named(pair)}" for pair in snapshot.contents.pair_margins]
    lost += [f"the rule for {named(p)}" for p, rule in snapshot.rules.items() if rule != ALLOWED]
    if lost:
        raise InvalidArgument(f"nothing was saved, since the file cannot hold {choices(lost)}")
    return [named(pair) for pair in snapshot.rules]


def _node(value: Any) -> yaml.Node:
    return yaml.SafeDumper(None, default_style=None).represent_data(value)


def _written(node: yaml.Node, as_float: bool = False) -> str:
    """Returns a value on one line, as ROS needs it: with no aliases, and one type in each list."""
    if isinstance(node, yaml.SequenceNode):
        has_floats = any(each.tag == _FLOAT for each in node.value)
        return f"[{', '.join(_written(each, has_floats) for each in node.value)}]"
    if not isinstance(node, yaml.ScalarNode):
        raise InvalidArgument(f"ROS cannot read the mapping at line {node.start_mark.line + 1}")
    if node.tag == _TEXT or node.style:
        return _quoted(node.value)
    if node.tag == _INT and as_float:
        return f"{yaml.safe_load(node.value)}.0"
    return str(node.value or "null")


def _key(name: str) -> str:
    is_plain = name.isascii() and all(each.isalnum() or each in "_./*" for each in name)
    return name if is_plain and name[:1] not in "*" else _quoted(name)


def _quoted(text: str) -> str:
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).rstrip("\n")
