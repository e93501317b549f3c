"""The robot's controllers as the parameters describe them, and the names of their interfaces."""

from collections.abc import Iterable

from mink_warp_ros.control.drivers.wiring import Wiring
from mink_warp_ros.exceptions import InvalidArgument, InvalidJoint
from mink_warp_ros.model.joints import Joint, Joints
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.ros_parameters.specs import ParameterValues, Values
from mink_warp_ros.ros_parameters.typos import declare_listed


def declare_controllers(values: ParameterValues) -> None:
    """Declares `controller.*`. A controller that is described but not listed is refused."""
    declare_listed(values, "controllers", ik_parameters.of_controller)
    for name in values["controllers"] or ():
        for each in (name, values[f"controller.{name}.action"]):
            if each.startswith("/") and len(values["robots"] or ()) > 1:
                raise InvalidArgument(f"'{each}' is absolute, so all 'robots' would share it")


def adopt(values: ParameterValues, found: Iterable[Wiring]) -> None:
    """Fills in the parameters as if they listed these controllers."""
    values["controllers"] = ()
    for name, joints, is_gripper, _ in found:
        values["controllers"] += (name,)
        values.update({s.name: s.read(None) for s in ik_parameters.of_controller(name)})
        values[f"controller.{name}.joints"] = joints
        values[f"controller.{name}.type"] = "gripper" if is_gripper else "trajectory"


def wiring(values: Values) -> list[Wiring]:
    """Returns the controllers that are listed."""
    return [
        Wiring(
            name,
            values[f"controller.{name}.joints"] or (),
            values[f"controller.{name}.type"] == "gripper",
            values[f"controller.{name}.max_points"] or 0,
        )
        for name in values["controllers"] or ()
    ]


def command_joints(values: Values, gripper: Wiring, tree: Joints) -> list[Joint]:
    """Returns the joints that a gripper's goals are for: its own, or some that mimic that."""
    parameter = f"controller.{gripper.name}.command_joints"
    joints = list(map(tree.named, values.get(parameter) or gripper.joints))
    if {(joint.leader or joint).name for joint in joints} != set(gripper.joints):
        raise InvalidJoint(f"'{parameter}' must be the gripper's joint, or mimic it")
    return joints


def interface(values: Values, robot: str, controller: Wiring, name: str) -> str:
    """Returns the name of a controller's topic or action, before any remapping."""
    return _within(_namespace(values, robot, controller), _within(controller.name, name))


def action(values: Values, robot: str, controller: Wiring) -> str:
    """Returns the name of a controller's action, before any remapping."""
    usual = "gripper_cmd" if controller.is_gripper else "follow_joint_trajectory"
    if own := values.get(f"controller.{controller.name}.action"):
        return _within(_namespace(values, robot, controller), own)
    return interface(values, robot, controller, usual)


def _namespace(values: Values, robot: str, controller: Wiring) -> str:
    """Groups are parts of one robot, so its listed controllers lie outside their namespaces."""
    return "" if controller.name and values.get("groups") else robot


def _within(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace and not name.startswith("/") else name
