"""The parameters that MoveIt's `move_group` takes, as those of this package's nodes."""

from typing import Any
from xml.etree import ElementTree

from mink_warp_ros.control.move_group.semantics import RobotSemantics
from mink_warp_ros.model.files.notes import Inline
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.config import robot
from mink_warp_ros.ros_parameters.specs import ParameterValues, Values

SEMANTIC = "robot_description_semantic"
_OURS = {name.partition(".")[0] for name in ik_parameters.names()}


def section(given: Values, name: str) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in given.items():
        if key.startswith(f"{name}."):
            *path, last = key.removeprefix(f"{name}.").split(".")
            branch = tree
            for part in path:
                branch = branch.setdefault(part, {})
            branch[last] = value
    return tree


class MoveItConfig:
    def __init__(self, written: Values) -> None:
        self._ours = {k: v for k, v in written.items() if k.partition(".")[0] in _OURS}
        self.given = {k: v for k, v in written.items() if k not in self._ours}
        values = ParameterValues(self._ours)
        values.declare(*ik_parameters.MODEL)
        self.urdf = values["robot_description"]
        self.model = robot.load_model(self.urdf, values)
        joints = ElementTree.fromstring(self.urdf).findall("joint")
        children = {j.get("name"): j.find("child").get("link") for j in joints}
        self.srdf = Inline(SEMANTIC, written[SEMANTIC])
        self.semantics = RobotSemantics(self.model, self.srdf, children)

    def for_node(self) -> dict[str, Any]:
        values = {"srdf": self.srdf, "world_frame": self.semantics.model_frame}
        values["switchable_solvers"] = False
        if "joint_limits" in (limits := section(self.given, "robot_description_planning")):
            values["joint_limits"] = Inline("robot_description_planning", limits)
        manager, arms = section(self.given, "moveit_simple_controller_manager"), {}
        for name in manager.get("controller_names", ()):
            entry = manager[name]
            joints = [j for j in entry["joints"] if not self.semantics.tree.named(j).leader]
            values.setdefault("controllers", []).append(name)
            values[f"controller.{name}.joints"] = joints
            values[f"controller.{name}.action"] = f"{name}/{entry['action_ns']}"
            if len(joints) == 1:
                values[f"controller.{name}.type"] = "gripper"
            else:
                arms[name] = set(joints)
        groups = {}
        for group in self.semantics.groups.values():
            used = tuple(name for name in arms if arms[name] & set(group.joints))
            if used and set().union(*map(arms.get, used)) == set(group.joints):
                groups.setdefault(used, group)
        if len(groups) > 1:
            values["groups"] = [group.name for group in groups.values()]
        else:
            values["frames"] = list([*groups.values(), *self.semantics.groups.values()][0].tips)
        return values | self._ours

    def for_simulation(self) -> dict[str, Any]:
        return self.for_node()
