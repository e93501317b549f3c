"""Take a part from a bin to a shelf with the built-in arm, through the `move` action.

ros2 launch mink_warp_ros ik.launch.py
python examples/pick_and_place.py
"""

import sys
import time

import rclpy
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion, Vector3
from rclpy.action import ActionClient
from rclpy.node import Node
from sensor_msgs.msg import JointState
from visualization_msgs.msg import Marker, MarkerArray

from mink_warp_ros.action import Move
from mink_warp_ros.msg import IKStatus
from mink_warp_ros.srv import Attach

HOME = [0.0, -0.785, 0.0, -2.356, 0.0, 1.571, 0.785]

# Boxes, each as its centre and its full lengths, in metres.
CELL = {
    "bin": [
        ((0.45, -0.35, 0.04), (0.32, 0.32, 0.02)),
        ((0.30, -0.35, 0.12), (0.02, 0.32, 0.14)),
        ((0.60, -0.35, 0.12), (0.02, 0.32, 0.14)),
        ((0.45, -0.50, 0.12), (0.32, 0.02, 0.14)),
        ((0.45, -0.20, 0.12), (0.32, 0.02, 0.14)),
    ],
    "shelf": [
        ((0.20, 0.60, 0.29), (0.50, 0.30, 0.02)),
        ((0.20, 0.60, 0.75), (0.50, 0.30, 0.02)),
        ((-0.06, 0.60, 0.52), (0.02, 0.30, 0.48)),
        ((0.46, 0.60, 0.52), (0.02, 0.30, 0.48)),
        ((0.20, 0.76, 0.52), (0.54, 0.02, 0.48)),
    ],
    # It is drawn 2 mm above the floor of the bin. One that touches needs `allow_contact`.
    "part": [((0.45, -0.35, 0.082), (0.06, 0.06, 0.06))],
}
PICK = (0.45, -0.35, 0.114)  # the tool, 2 mm above the part
PLACE = (0.20, 0.57, 0.364)


def tool_at(position, dz=0.0):
    """The tool there, pointing down."""
    x, y, z = position
    pose = Pose(position=Point(x=x, y=y, z=z + dz), orientation=Quaternion(x=1.0, w=0.0))
    return PoseStamped(pose=pose)


class Cell(Node):
    def __init__(self):
        super().__init__("pick_and_place")
        self._move = ActionClient(self, Move, "move")
        self._attach = self.create_client(Attach, "attach")
        self._obstacles = self.create_publisher(MarkerArray, "ik/obstacles", 1)
        statuses = []
        self.create_subscription(IKStatus, "ik_status", statuses.append, 1)
        print("Waiting for ik_node...", flush=True)
        while len(statuses) < 10 or not self._obstacles.get_subscription_count():
            rclpy.spin_once(self, timeout_sec=0.1)
        self._move.wait_for_server()
        self._attach.wait_for_service()

    def describe(self):
        markers = [
            Marker(
                ns=name,
                id=number,
                type=Marker.CUBE,
                pose=Pose(position=Point(**dict(zip("xyz", centre)))),
                scale=Vector3(**dict(zip("xyz", size))),
            )
            for name, boxes in CELL.items()
            for number, (centre, size) in enumerate(boxes)
        ]
        self._obstacles.publish(MarkerArray(markers=markers))
        self.attach("", tries=50)  # Letting go of the part fails until the node has the cell.

    def move(self, step, **goal):
        handle = self._wait(self._move.send_goal_async(Move.Goal(**goal)))
        result = self._wait(handle.get_result_async()).result
        print(f"{step}: {result.message}", flush=True)
        if result.code != Move.Result.SUCCEEDED:
            sys.exit(1)

    def attach(self, link, tries=1):
        for _ in range(tries):
            response = self._wait(self._attach.call_async(Attach.Request(name="part/0", link=link)))
            if response.success:
                return
            time.sleep(0.1)
        sys.exit(response.message)

    def _wait(self, future):
        rclpy.spin_until_future_complete(self, future)
        return future.result()


def main():
    rclpy.init()
    cell = Cell()
    cell.describe()
    cell.move("Above the bin", poses=[tool_at(PICK, dz=0.2)])
    cell.move("Straight down", poses=[tool_at(PICK)], straight=True, tool_speed=0.2)
    cell.attach("link7")  # A real cell closes its gripper first.
    cell.move("Lift", poses=[tool_at(PICK, dz=0.2)], straight=True, tool_speed=0.2)
    cell.move("Into the shelf", poses=[tool_at(PLACE, dz=0.04)], keep_level=0.2)
    cell.move("Put down", poses=[tool_at(PLACE)], straight=True)
    cell.attach("")
    cell.move("Home", joints=JointState(name=[f"joint{i}" for i in range(1, 8)], position=HOME))
    rclpy.shutdown()


if __name__ == "__main__":
    main()
