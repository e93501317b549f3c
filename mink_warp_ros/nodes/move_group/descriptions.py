"""Tells MoveIt's clients what the robot is: by parameter, by latched topic and by `get_urdf`."""

from moveit_msgs.srv import GetGroupUrdf
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String

from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.group_urdf import group_urdf
from mink_warp_ros.nodes.config.moveit import settings
from mink_warp_ros.nodes.config.moveit.settings import SEMANTIC, URDF
from mink_warp_ros.nodes.move_group.context import MoveGroupContext
from mink_warp_ros.nodes.parameters import FLAG

_LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Descriptions:
    """Declares MoveIt's parameters, all read-only, and publishes the two descriptions."""

    def __init__(self, context: MoveGroupContext) -> None:
        self._context = context
        node, config = context.node, context.config
        shown = {**config.given, SEMANTIC: config.srdf}
        node.declare_parameters(
            "",
            [
                (name, value, ParameterDescriptor(read_only=True, dynamic_typing=True))
                for name, value in shown.items()
                if _fits_ros(value) and not node.has_parameter(name)
            ],
        )
        texts = {SEMANTIC: config.srdf}
        # ros2_control loads its hardware from this topic, so it is only written to on request.
        if settings.read(config.given, f"publish_{URDF}", FLAG):
            texts[URDF] = config.urdf
        for name in texts.keys() - config.from_topic:
            node.create_publisher(String, name, _LATCHED).publish(String(data=texts[name]))
        node.create_service(GetGroupUrdf, "get_urdf", self._get_urdf)

    def _get_urdf(
        self, request: GetGroupUrdf.Request, response: GetGroupUrdf.Response
    ) -> GetGroupUrdf.Response:
        try:
            group = self._context.semantics.group(request.group_name)
            response.urdf_string = group_urdf(self._context.config.urdf, group)
            response.error_code.val = int(ErrorCode.SUCCESS)
        except Refusal as refusal:
            response.error_code.val, response.error_code.message = int(refusal.code), str(refusal)
        return response


def _fits_ros(value: object) -> bool:
    """Whether a parameter can hold a value from a YAML file."""
    kinds = set(map(type, value if isinstance(value, list) else [value]))
    return len(kinds) == 1 and kinds <= {bool, int, float, str}
