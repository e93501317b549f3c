"""Send one pose to ik_node, and wait until the arm has come to rest.

python examples/send_pose.py 0.4 0.2 0.4  3.1416 0 0
"""

import argparse
import sys

import rclpy
from geometry_msgs.msg import Point, PoseStamped, Quaternion
from tf_transformations import quaternion_from_euler

from mink_warp_ros.msg import IKStatus


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("x", "y", "z"):
        parser.add_argument(name, type=float, help="metres")
    for name in ("roll", "pitch", "yaw"):
        parser.add_argument(name, type=float, help="radians, about the fixed axes")
    parser.add_argument("--frame", default="world", help="the frame that the pose is in")
    args = parser.parse_args(rclpy.utilities.remove_ros_args()[1:])

    target = PoseStamped()
    target.header.frame_id = args.frame
    target.pose.position = Point(x=args.x, y=args.y, z=args.z)
    x, y, z, w = quaternion_from_euler(args.roll, args.pitch, args.yaw)  # w comes last
    target.pose.orientation = Quaternion(x=x, y=y, z=z, w=w)

    rclpy.init()
    node = rclpy.create_node("send_pose")
    statuses = []
    node.create_subscription(IKStatus, "ik_status", statuses.append, 10)
    publisher = node.create_publisher(PoseStamped, "target_pose", 10)
    print("Waiting for ik_node...")
    while not (statuses and publisher.get_subscription_count()):
        rclpy.spin_once(node, timeout_sec=0.1)

    publisher.publish(target)
    statuses.clear()
    # The first few statuses may still be about the previous target.
    while len(statuses) < 5 or statuses[-1].code in (IKStatus.WAITING, IKStatus.TRACKING):
        rclpy.spin_once(node, timeout_sec=0.1)
    outcome = next((s for s in statuses if s.code == IKStatus.REJECTED), statuses[-1])
    print(outcome.message)
    rclpy.shutdown()
    return 0 if outcome.code == IKStatus.REACHED else 1


if __name__ == "__main__":
    sys.exit(main())
