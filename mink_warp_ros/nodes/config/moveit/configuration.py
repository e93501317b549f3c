"""The parameters that MoveIt's `move_group` takes, as those of this package's nodes."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from mink_warp_ros.control.drivers.wiring import Wiring
from mink_warp_ros.control.move_group.semantics import RobotSemantics
from mink_warp_ros.exceptions import InvalidArgument
from mink_warp_ros.model.files.notes import Inline, errors_in
from mink_warp_ros.model.files.packages import Packages, absolute
from mink_warp_ros.model.files.srdf_states import read_srdf
from mink_warp_ros.model.files.xml_reader import XacroArguments, expanded, parse_xml
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.config import robot
from mink_warp_ros.nodes.config.controllers import declare_controllers, wiring
from mink_warp_ros.nodes.config.moveit import controllers, sensors, settings
from mink_warp_ros.nodes.config.moveit.controllers import Controller
from mink_warp_ros.nodes.config.moveit.package import read_package
from mink_warp_ros.nodes.config.moveit.settings import PLANNING, SEMANTIC, URDF
from mink_warp_ros.ros_parameters.specs import NAMES, TEXT, ParameterValues, Spec, Values

PARAMETERS = (
    Spec("moveit_config", "", TEXT, "A MoveIt configuration to read: a package, or its folder."),
    Spec("moveit_controllers", "", TEXT, "Its file of controllers, if it has several."),
)
_FILES = ("model", "srdf", "joint_limits", "xacro_args")
_LAYOUT = ("frames", "joints", "groups")

Wait = Callable[[str, str], str]
"""Takes a latched topic, and words for what is on it. Returns its text."""


def is_moveits(written: Values) -> bool:
    """Whether the parameters are, or name, a MoveIt configuration."""
    return bool(written.get(SEMANTIC) or written.get("moveit_config"))


class MoveItConfig:
    """A MoveIt configuration, and whatever parameters of this package are given beside it.

    Those replace what would be derived from MoveIt's.

    Args:
        wait: Gets a description that is not among the parameters, as MoveIt does.

    Attributes:
        given: MoveIt's parameters, by dotted name.
        urdf, srdf: Their text, after xacro.
        from_topic: The names of those that came from their topics.
        manager: The name of the controller manager that must be asked, if any.
        controllers: Those that are listed and used.
        notes: Sentences for the log.

    Raises:
        MinkWarpError: The configuration is malformed, or asks for what the node cannot do.
    """

    def __init__(self, written: Values, wait: Wait) -> None:
        if (values := _declared(written))["moveit_config"]:
            found = read_package(values)
            written = {**found, **written, **{k: found[k] for k in _FILES if k in found}}
        self.given, self._own = settings.split(written)
        settings.check(self.given)
        values = _declared(self._own)
        for name in ("robots", "floating_base"):
            if values[name]:
                raise InvalidArgument(
                    f"'{name}' is for ik_node: MoveIt's clients know one fixed arm"
                )

        self.from_topic: set[str] = set()
        if values["model"] and values[URDF]:
            raise InvalidArgument(f"give 'model' or '{URDF}', not both")
        topic = values["robot_description_topic"] or URDF
        self.urdf = self._text(URDF, values["model"], values[URDF], topic, values, wait)
        text = settings.read(self.given, SEMANTIC, TEXT)
        self.srdf = self._text(SEMANTIC, values["srdf"], text, SEMANTIC, values, wait)
        if values["model"]:
            self.model = robot.load_model(Path(values["model"]), values)
        else:  # Any arguments of xacro were the SRDF's.
            self.model = robot.load_model(self.urdf, values | {"xacro_args": None})
        self._srdf = Inline(values["srdf"] or SEMANTIC, self.srdf)
        self.semantics = RobotSemantics(self.model, self._srdf, _child_links(self.urdf))

        self.manager, self.controllers, self.notes = "", list[Controller](), list[str]()
        if not values["controllers"]:
            self.manager = values["controller_manager"] or controllers.manager_to_ask(self.given)
        if not (values["controllers"] or self.manager):
            self.controllers, self.notes = controllers.listed(self.given, self.semantics.tree)
            if not self.controllers:
                self.notes.append(
                    "No controller is configured, so commands go to joint_trajectory."
                )
        self._cameras, notes = sensors.cameras(self.given)
        self.notes += notes

    def parameters(self, found: Sequence[Wiring] = ()) -> dict[str, Any]:
        """Returns the parameters of `ik_node` or `sim_node` that do what the configuration says.

        Args:
            found: The controllers that `manager` runs.
        """
        used = [*self.controllers, *map(controllers.of_wiring, found)]
        values = controllers.as_parameters(used, self.semantics)
        values |= {"world_frame": self.semantics.model_frame, "switchable_solvers": False}
        values["joint_limits"] = Inline(PLANNING, settings.joint_limits(self.given))
        own = {name: value for name, value in self._own.items() if value not in (None, "")}
        declare_controllers(listed := _declared(values | own))
        arms = [each for each in wiring(listed) if not each.is_gripper]
        derived = controllers.layout([each for each in arms if each.joints], self.semantics)
        if any(name in own for name in _LAYOUT):
            derived = {"frames": derived.get("frames")} if "groups" not in own else {}
        fixed: dict[str, Any] = {"srdf": self._fixed_srdf(), "controller_manager": ""}
        listed_cameras = settings.read(own, "cameras", NAMES, ())
        if both := [*self._cameras.get("cameras", ()), *listed_cameras]:
            fixed["cameras"] = list(dict.fromkeys(both))
        return values | derived | self._cameras | own | fixed | {"model": "", URDF: self.urdf}

    def _text(self, name: str, path: str, text: str, topic: str, values: Values, wait: Wait) -> str:
        """Returns a description: from its file, or else as given, or else from its topic."""
        if path:
            file, arguments = absolute(path), XacroArguments(values["xacro_args"])
            with errors_in(file):
                return expanded(
                    file, arguments, Packages(file.parent, values["package_dirs"] or ())
                )
        if text:
            return text
        self.from_topic.add(name)
        return wait(topic, "the model" if name == URDF else "the SRDF")

    def _fixed_srdf(self) -> Inline:
        """Returns the SRDF without its virtual joint, which `world_frame` and TF stand in for."""
        root = read_srdf(self._srdf, None, ())
        root[:] = [entry for entry in root if entry.tag != "virtual_joint"]
        return Inline(self._srdf.name, ElementTree.tostring(root, "unicode"))


def _declared(written: Values) -> ParameterValues:
    values = ParameterValues(written)
    values.declare(*PARAMETERS, *ik_parameters.SHARED)
    return values


def _child_links(urdf: str) -> dict[str, str]:
    joints = parse_xml(urdf.lstrip("\ufeff").strip()).findall("joint")
    return {
        joint.get("name", "").strip(): child.get("link", "").strip()
        for joint in joints
        for child in joint.findall("child")
    }
