"""Lay a bead of glue round a plate with the built-in arm: lines and arcs, each at its own speed.

The feedback times the dispenser, which leaves a gap for a vent.

ros2 launch mink_warp_ros ik.launch.py
python examples/glue_path.py
"""

import math
import sys

import rclpy
from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from rclpy.action import ActionClient
from visualization_msgs.msg import Marker

from mink_warp_ros.action import Sequence
from mink_warp_ros.msg import Segment
from mink_warp_ros.srv import EditScene

CENTRE, TOP = (0.45, 0.0), 0.2  # of the plate, in metres
STAND_OFF = 0.004  # of the nozzle from it
HALF, RADIUS = 0.08, 0.04  # The bead is a slot: two lines of 2 · HALF, and two half circles.
LINE_SPEED, ARC_SPEED = 0.1, 0.06  # m/s
BEAD = range(2, 6)  # the segments that get glue
VENT = 4, 0.06, 0.10  # a segment, and the metres along it between which it gets none


def nozzle(dx, dy, dz=0.0):
    """The tool at this place over the plate's centre, pointing down."""
    position = Point(x=CENTRE[0] + dx, y=CENTRE[1] + dy, z=TOP + STAND_OFF + dz)
    return [Pose(position=position, orientation=Quaternion(x=1.0, w=0.0))]


def path():
    def line(dx, dy):
        return Segment(type=Segment.LINE, poses=nozzle(dx, dy), speed=LINE_SPEED, blend=0.005)

    def arc(via_y, dx, dy):
        via, end = nozzle(0.0, via_y), nozzle(dx, dy)
        return Segment(type=Segment.ARC, via=via, poses=end, speed=ARC_SPEED, blend=0.005)

    return [
        Segment(type=Segment.TO_POSE, poses=nozzle(RADIUS, -HALF, 0.05), blend=0.02),
        Segment(type=Segment.LINE, poses=nozzle(RADIUS, -HALF)),
        line(RADIUS, HALF),
        arc(HALF + RADIUS, -RADIUS, HALF),
        line(-RADIUS, -HALF),
        arc(-HALF - RADIUS, RADIUS, -HALF),
        Segment(type=Segment.WAIT, seconds=0.2),  # for the thread of glue to break
        Segment(type=Segment.LINE, shift=Vector3(z=0.05), blend=0.02),
        Segment(type=Segment.TO_JOINTS, state="home"),
    ]


class Dispenser:
    """Stands for a valve. A real one would also allow for the age of the feedback's `stamp`."""

    is_open = False

    def follow(self, message):
        at = message.feedback
        is_vent = at.segment == VENT[0] and VENT[1] <= at.distance < VENT[2]
        if (wanted := at.segment in BEAD and not is_vent) != self.is_open:
            self.is_open, state = wanted, "on" if wanted else "off"
            print(f"Glue {state}: {1e3 * at.distance:.0f} mm along segment {at.segment}.")


def main():
    rclpy.init()
    node = rclpy.create_node("glue_path")
    scene = node.create_client(EditScene, "ik/edit_scene")
    arm = ActionClient(node, Sequence, "sequence")
    print("Waiting for ik_node...", flush=True)
    scene.wait_for_service()
    arm.wait_for_server()

    plate = Marker(ns="plate", type=Marker.CUBE, scale=Vector3(x=0.2, y=0.35, z=0.02))
    plate.pose.position = Point(x=CENTRE[0], y=CENTRE[1], z=TOP - 0.01)
    request = EditScene.Request(markers=[plate])
    while not (edited := wait(node, scene.call_async(request), 5.0)):
        pass  # ROS may lose the first answer to a client that has only just connected.
    if not edited.success:
        sys.exit(edited.message)
    handle = wait(node, arm.send_goal_async(Sequence.Goal(segments=path()), Dispenser().follow))
    result = wait(node, handle.get_result_async()).result
    if result.code != Sequence.Result.SUCCEEDED:
        sys.exit(result.message)
    length, seconds = 4 * HALF + math.tau * RADIUS, result.times[BEAD[-1]] - result.times[1]
    print(f"{1e3 * length:.0f} mm in {seconds:.1f} s. {result.message}")
    rclpy.shutdown()


def wait(node, future, seconds=None):
    rclpy.spin_until_future_complete(node, future, timeout_sec=seconds)
    return future.result()


if __name__ == "__main__":
    main()
