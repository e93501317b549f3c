"""Reads a MoveIt configuration package into the parameters that its launch file would give.

Files are looked for as `MoveItConfigsBuilder` does, and else taken if there is only one of a kind.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.model.files.packages import Packages, absolute
from mink_warp_ros.model.files.xml_reader import parse_xacro_args
from mink_warp_ros.nodes.config.moveit.controllers import PLUGIN, SIMPLE
from mink_warp_ros.nodes.config.moveit.settings import PLANNING, SEMANTIC, read, section
from mink_warp_ros.ros_parameters.files import read_entries
from mink_warp_ros.ros_parameters.specs import TEXT, ParameterValues

_CARTESIAN = f"{PLANNING}.cartesian_limits"


def read_package(values: ParameterValues) -> dict[str, Any]:
    """Returns the parameters of the package `moveit_config`, with its files as this package's.

    Args:
        values: `model`, `srdf`, `joint_limits` and `moveit_controllers` choose a file, and may be
            relative to the package. `xacro_args` add to those of the Setup Assistant.
    """
    package = _Package(values["moveit_config"], values["package_dirs"] or ())
    chosen = {
        name: package.file(values[name]) if values[name] else None
        for name in ("model", "srdf", "joint_limits", "moveit_controllers")
    }
    found: dict[str, Any] = {}
    robots = [package.robot]
    if srdf := chosen["srdf"] or (None if SEMANTIC in values.given else package.srdf()):
        found["srdf"] = str(srdf)
        robots.append(srdf.name.partition(".")[0])
    limits = chosen["joint_limits"] or package.joint_limits()
    # Limits among the parameters are merged with the file's, whose own name then cannot stand.
    found["joint_limits"] = "" if section(values.given, PLANNING) else str(limits)
    is_described = values["robot_description"] or values["robot_description_topic"]
    if model := chosen["model"] or (None if is_described else package.urdf(robots)):
        arguments = {} if chosen["model"] else package.xacro_args()
        arguments |= values["xacro_args"] or {}
        found["model"] = str(model)
        found["xacro_args"] = [f"{name}:={value}" for name, value in arguments.items()] or None

    config = package.config
    pipelines = {
        file.name.removesuffix("_planning.yaml"): file
        for file in sorted(config.glob("*_planning.yaml"))
    }
    found["planning_pipelines"] = list(pipelines) or None
    for head, file in [
        *pipelines.items(),
        (PLANNING, limits),
        (PLANNING, package.cartesian_limits(bool(section(values.given, _CARTESIAN)))),
        ("robot_description_kinematics", config / "kinematics.yaml"),
        ("", config / "sensors_3d.yaml"),
    ]:
        found |= _parameters(file, head) if file.exists() else {}
    if stated := chosen["moveit_controllers"]:
        if not stated.is_file():
            raise InvalidArgument(f"there is no file {stated}, nor {stated.name} in {config}")
        if not (controllers := _controllers(stated)):
            raise InvalidArgument(f"{stated} has neither '{PLUGIN}' nor 'controller_names'")
        return found | controllers
    return found | package.controllers(robots)


class _Package:
    """A configuration's folder, and what its `.setup_assistant` says."""

    def __init__(self, name: str, package_dirs: Iterable[str]) -> None:
        folders = [absolute(name), *([] if "/" in name else _folders(name, None, package_dirs))]
        folders += [folder.parent for folder in folders[:1] if folder.name == "config"]
        folder = next((each for each in folders if (each / "config").is_dir()), None)
        if folder is None:
            raise InvalidArgument(
                f"'{name}' is no MoveIt configuration, which is a package or a folder with config/ "
                "in it. Source its workspace, or give its path"
            )
        self.folder, self.config, self._package_dirs = folder, folder / "config", package_dirs
        self.robot, file = folder.name.removesuffix("_moveit_config"), folder / ".setup_assistant"
        stated = _parameters(file) if file.exists() else {}
        self._stated = {key.partition(".")[2].lower(): value for key, value in stated.items()}

    def file(self, path: str) -> Path:
        """Returns the file of that path in the package, if there is one, or else as it stands."""
        inside = (folder / path for folder in (self.folder, self.config))
        return next((file for file in inside if file.is_file()), absolute(path))

    def xacro_args(self) -> dict[str, str]:
        return parse_xacro_args(read(self._stated, "urdf.xacro_args", TEXT, ""))

    def urdf(self, robots: Sequence[str]) -> Path | None:
        """Returns the model's file. Without one, the model comes from the topic."""
        for name in robots:
            if (file := self.config / f"{name}.urdf.xacro").exists():
                return file
        if path := read(self._stated, "urdf.relative_path", TEXT):
            if not (name := read(self._stated, "urdf.package", TEXT)):
                return self.folder / path
            for folder in _folders(name, self.folder, self._package_dirs):
                return folder / path
            raise InvalidArgument(
                f"the model of {self.folder} is in the package '{name}', which is not found: "
                "source its workspace, or set 'package_dirs'"
            )
        files = [*self.config.glob("*.urdf.xacro")] or [*self.config.glob("*.urdf")]
        return self._only(files, "model") if files else None

    def srdf(self) -> Path:
        if path := read(self._stated, "srdf.relative_path", TEXT):
            return self.folder / path
        if (usual := self.config / f"{self.robot}.srdf").exists():
            return usual
        ends = (f"*/*.{end}" for end in ("srdf", "srdf.xacro"))
        files = (file for end in ends for file in self.folder.glob(end))
        return self._only([file for file in files if "macro" not in file.name], "srdf")

    def joint_limits(self) -> Path:
        usual = self.config / "joint_limits.yaml"
        others = self.config.glob("**/*joint_limits.yaml")
        return usual if usual.exists() else self._only(list(others), "joint_limits")

    def cartesian_limits(self, are_given: bool) -> Path:
        """Returns Pilz's file, which need not exist."""
        usual = self.config / "pilz_cartesian_limits.yaml"
        others = [] if are_given else [*self.config.glob("**/*cartesian_limits.yaml")]
        return usual if usual.exists() or not others else self._only(others, _CARTESIAN)

    def controllers(self, robots: Sequence[str]) -> dict[str, Any]:
        """Returns the usual file's parameters, or another's that only adds controllers."""
        files = sorted(self.config.glob("**/*controllers.yaml"))
        found = {file: each for file in files if (each := _controllers(file))}
        usual = (
            self.config / f"{name}_controllers.yaml" for name in ("moveit", "moveit2", *robots)
        )
        file = next((file for file in usual if file in found), None)
        chosen = found[file or self._only(list(found), "moveit_controllers")] if found else {}
        own = {k: v for k, v in section(chosen, SIMPLE).items() if k != "controller_names"}
        wider = (x for x in found.values() if own and own.items() <= section(x, SIMPLE).items())
        return max([chosen, *wider], key=lambda each: len(section(each, SIMPLE)))

    def _only(self, files: Sequence[Path], parameter: str) -> Path:
        if len(files) == 1:
            return files[0]
        names = choices(sorted(str(file.relative_to(self.folder)) for file in files))
        cause = f"has several files for it: {names}" if files else "has no file for it"
        raise InvalidArgument(f"set '{parameter}', since {self.folder} {cause}")


def _folders(name: str, near: Path | None, package_dirs: Iterable[str]) -> Iterable[Path]:
    return Packages(near, package_dirs).folders(name)


def _controllers(file: Path) -> dict[str, Any]:
    """Returns the parameters in a file of MoveIt's controllers; none for one of ros2_control's."""
    found = _parameters(file)
    if "controller_names" in found:  # Its launch file nests it.
        return {f"{SIMPLE}.{key}": value for key, value in found.items()}
    return found if any(key.partition(".")[0] in (PLUGIN, SIMPLE) for key in found) else {}


def _parameters(file: Path, head: str = "") -> dict[str, Any]:
    """Returns the values in a YAML file by dotted name, below `head` unless they are already."""
    named = ((entry.name.removeprefix(f"{head}."), entry) for entry in read_entries(file))
    return {f"{head}.{name}".lstrip("."): entry.value for name, entry in named if name}
