"""Batched inverse kinematics for ROS 2 and Python. Importing this never imports rclpy."""

import pkgutil

# Lets a source tree find the generated msg and srv packages of an installed one.
__path__ = pkgutil.extend_path(__path__, __name__)

from mink_warp_ros.model.loader import load_model as load_model  # noqa: E402
from mink_warp_ros.lie import SE3 as SE3  # noqa: E402
from mink_warp_ros.lie import SO3 as SO3  # noqa: E402
from mink_warp_ros.model.queries import custom_configuration_vector as custom_configuration_vector  # noqa: E402
from mink_warp_ros.model.queries import get_body_body_ids as get_body_body_ids  # noqa: E402
from mink_warp_ros.model.queries import get_body_geom_ids as get_body_geom_ids  # noqa: E402
from mink_warp_ros.model.queries import get_body_joint_ids as get_body_joint_ids  # noqa: E402
from mink_warp_ros.model.queries import get_freejoint_dims as get_freejoint_dims  # noqa: E402
from mink_warp_ros.model.queries import get_subtree_body_ids as get_subtree_body_ids  # noqa: E402
from mink_warp_ros.model.queries import get_subtree_geom_ids as get_subtree_geom_ids  # noqa: E402
from mink_warp_ros.model.queries import get_subtree_joint_ids as get_subtree_joint_ids  # noqa: E402
from mink_warp_ros.model.queries import move_mocap_to_frame as move_mocap_to_frame  # noqa: E402
