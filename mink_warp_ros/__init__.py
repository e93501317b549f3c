"""Batched inverse kinematics for ROS 2 and Python. Importing this never imports rclpy."""

import pkgutil

# Lets a source tree find the generated msg and srv packages of an installed one.
__path__ = pkgutil.extend_path(__path__, __name__)

from mink_warp_ros.model.loader import load_model as load_model  # noqa: E402
