"""Take parts from a bin to a shelf with the built-in arm: one `sequence` goal for each.

ros2 launch mink_warp_ros ik.launch.py
python examples/pick_and_place.py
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

SIDE = 0.06  # of a part, in metres
PICKS = [(0.405, -0.35, 0.08), (0.495, -0.35, 0.08)]  # the parts' centres, on the bin's floor
PLACES = [(0.12, 0.57, 0.33), (0.28, 0.57, 0.33)]  # and on the shelf
CELL = {  # boxes, each as its centre and its full lengths
    "bin": [
        ((0.45, -0.35, 0.04), (0.32, 0.32, 0.02)),
        ((0.30, -0.35, 0.09), (0.02, 0.32, 0.08)),
        ((0.60, -0.35, 0.09), (0.02, 0.32, 0.08)),
        ((0.45, -0.50, 0.09), (0.32, 0.02, 0.08)),
        ((0.45, -0.20, 0.09), (0.32, 0.02, 0.08)),
    ],
    "shelf": [
        ((0.20, 0.60, 0.29), (0.50, 0.30, 0.02)),
        ((0.20, 0.60, 0.75), (0.50, 0.30, 0.02)),
        ((-0.06, 0.60, 0.52), (0.02, 0.30, 0.48)),
        ((0.46, 0.60, 0.52), (0.02, 0.30, 0.48)),
        ((0.20, 0.76, 0.52), (0.54, 0.02, 0.48)),
    ],
    "part": [(centre, (SIDE, SIDE, SIDE)) for centre in PICKS],
}


def cycle(part, pick, place):
    """The arm stops twice. With a gripper, put a GRIP segment before ATTACH and before DETACH."""
    grasps = [pose(pick, SIDE / 2 + 0.15, down(math.radians(a))) for a in range(0, 360, 30)]
    return [
        Segment(type=Segment.TO_POSE, poses=grasps, blend=0.05),  # whichever suits all the rest
        Segment(type=Segment.LINE, along_tool=Vector3(z=0.15), speed=0.25),
        Segment(type=Segment.ATTACH, part=part, link="link7", touching=["link7"]),
        Segment(type=Segment.LINE, shift=Vector3(z=0.2), speed=0.25, blend=0.05),
        Segment(type=Segment.TO_POSE, part=part, poses=[pose(place, 0.05)], blend=0.02),
        Segment(type=Segment.LINE, part=part, poses=[pose(place)], speed=0.25),
        Segment(type=Segment.DETACH, part=part),
        Segment(type=Segment.LINE, along_tool=Vector3(z=-0.05), speed=0.25, blend=0.02),
        Segment(type=Segment.TO_JOINTS, state="home"),
    ]


def main():
    rclpy.init()
    node = rclpy.create_node("pick_and_place")
    scene = node.create_client(EditScene, "ik/edit_scene")
    arm = ActionClient(node, Sequence, "sequence")
    print("Waiting for ik_node...", flush=True)
    scene.wait_for_service()
    arm.wait_for_server()

    request = EditScene.Request(markers=list(markers()))
    while not (edited := wait(node, scene.call_async(request), 5.0)):
        pass  # ROS may lose the first answer to a client that has only just connected.
    if not edited.success:
        sys.exit(edited.message)
    for number, (pick, place) in enumerate(zip(PICKS, PLACES)):
        goal = Sequence.Goal(segments=cycle(f"part/{number}", pick, place))
        result = wait(node, wait(node, arm.send_goal_async(goal)).get_result_async()).result
        if result.code != Sequence.Result.SUCCEEDED:
            sys.exit(result.message)
        print(f"Part {number} is placed: grasp {result.choices[0]}, {result.times[-1]:.1f} s.")
    rclpy.shutdown()


def wait(node, future, seconds=None):
    rclpy.spin_until_future_complete(node, future, timeout_sec=seconds)
    return future.result()


def pose(position, dz=0.0, orientation=None):
    x, y, z = position
    return Pose(position=Point(x=x, y=y, z=z + dz), orientation=orientation or Quaternion())


def down(spin):
    """The tool points down, turned by `spin` about the vertical."""
    return Quaternion(x=math.cos(spin / 2), y=math.sin(spin / 2), w=0.0)


def markers():
    for name, boxes in CELL.items():
        for number, (centre, (x, y, z)) in enumerate(boxes):
            size = Vector3(x=x, y=y, z=z)
            yield Marker(ns=name, id=number, type=Marker.CUBE, pose=pose(centre), scale=size)


if __name__ == "__main__":
    main()
