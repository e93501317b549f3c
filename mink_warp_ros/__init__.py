"""Batched inverse kinematics for ROS 2 and Python. Importing this never imports rclpy."""

import pkgutil

# Lets a source tree find the generated msg and srv packages of an installed one.
__path__ = pkgutil.extend_path(__path__, __name__)
