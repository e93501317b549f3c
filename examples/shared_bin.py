"""Two built-in arms empty one bin at once, and hand the last part over. The node keeps them apart.

ros2 launch mink_warp_ros shared_bin.launch.py
python examples/shared_bin.py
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
PICKS = [(x, y, 0.08) for x, y in [(-0.06, 0.1), (0.06, -0.1), (-0.06, -0.1), (0.06, 0.1), (0, 0)]]
PLACES = {  # on each arm's own tray
    "left": [(-0.45, 0.45, 0.08), (-0.55, 0.45, 0.08)],
    "right": [(0.45, -0.45, 0.08), (0.55, -0.45, 0.08), (0.65, -0.45, 0.08)],
}
MEETING = (0.0, 0.0, 0.5)  # the part's centre in the hand-over
CELL = {  # boxes, each as its centre and its full lengths
    "bin": [
        ((0.0, 0.0, 0.04), (0.32, 0.4, 0.02)),
        *(((x, 0.0, 0.09), (0.02, 0.4, 0.08)) for x in (-0.15, 0.15)),
        *(((0.0, y, 0.09), (0.32, 0.02, 0.08)) for y in (-0.19, 0.19)),
    ],
    "tray": [((x, y, 0.04), (0.36, 0.16, 0.02)) for x, y in [(-0.55, 0.45), (0.55, -0.45)]],
    "part": [(centre, (SIDE, SIDE, SIDE)) for centre in PICKS],
}
HOME = Segment(type=Segment.TO_JOINTS, state="home")
WITHDRAW = Segment(type=Segment.LINE, along_tool=Vector3(z=-0.08), speed=0.25, blend=0.02)


def take(part, approaches):
    """From whichever pose suits the job, 0.1 m from the part's face. The tool is a suction cup."""
    return [
        Segment(type=Segment.TO_POSE, poses=approaches, blend=0.03),
        Segment(type=Segment.LINE, along_tool=Vector3(z=0.1), speed=0.25),
        Segment(type=Segment.ATTACH, part=part, link="link7", touching=["link7"]),
    ]


def pick(number):
    above = [pose(PICKS[number], SIDE / 2 + 0.1, down(spin)) for spin in spins()]
    lift = Segment(type=Segment.LINE, shift=Vector3(z=0.15), speed=0.25, blend=0.05)
    return [*take(f"part/{number}", above), lift]


def place(part, centre, turns):
    return [
        Segment(
            type=Segment.TO_POSE, part=part, poses=[pose(centre, 0.05, each) for each in turns]
        ),
        Segment(type=Segment.LINE, shift=Vector3(z=-0.05), speed=0.25),
        Segment(type=Segment.DETACH, part=part),
        WITHDRAW,
    ]


def main():
    rclpy.init()
    node = rclpy.create_node("shared_bin")
    scene = node.create_client(EditScene, "ik/edit_scene")
    arms = {name: ActionClient(node, Sequence, f"{name}/sequence") for name in PLACES}
    print("Waiting for ik_node...", flush=True)
    scene.wait_for_service()
    for arm in arms.values():
        arm.wait_for_server()
    request = EditScene.Request(markers=list(markers()))
    while not (edited := wait(node, scene.call_async(request), 5.0)):
        pass  # ROS may lose the first answer to a client that has only just connected.
    if not edited.success:
        sys.exit(edited.message)

    def run(**jobs):
        """Sends each of these arms its job, and waits for all."""
        sent = {k: arms[k].send_goal_async(Sequence.Goal(segments=v)) for k, v in jobs.items()}
        for name, goal in sent.items():
            result = wait(node, wait(node, goal).get_result_async()).result
            if result.code != Sequence.Result.SUCCEEDED:
                sys.exit(f"{name}: {result.message}")

    jobs = {"left": [], "right": []}
    for number in range(4):
        name = ("left", "right")[number % 2]
        jobs[name] += pick(number) + place(f"part/{number}", PLACES[name][number // 2], [None])
    run(left=jobs["left"], right=jobs["right"])
    print("Four parts are on the trays.")

    # The left arm holds the last part out, so that its bottom faces the right arm.
    part, sideways = "part/4", Quaternion(y=-math.sqrt(0.5), w=math.sqrt(0.5))
    offer = Segment(type=Segment.TO_POSE, part=part, poses=[pose(MEETING, 0.0, sideways)])
    run(left=[*pick(4), offer], right=[HOME])
    facing = [pose((SIDE / 2 + 0.1, 0.0, MEETING[2]), 0.0, to_the_left(spin)) for spin in spins()]
    run(right=take(part, facing))
    upside_down = [down(spin) for spin in spins()]
    run(
        left=[Segment(type=Segment.DETACH, part=part), WITHDRAW, HOME],
        right=[*place(part, PLACES["right"][2], upside_down), HOME],  # It waits for the detach.
    )
    print("The last part is handed over, and the bin is empty.")
    rclpy.shutdown()


def wait(node, future, seconds=None):
    rclpy.spin_until_future_complete(node, future, timeout_sec=seconds)
    return future.result()


def pose(position, dz=0.0, orientation=None):
    x, y, z = map(float, position)
    return Pose(position=Point(x=x, y=y, z=z + dz), orientation=orientation or Quaternion())


def spins():
    return [math.radians(degrees) for degrees in range(0, 360, 45)]


def down(spin):
    """The z axis points down, and the frame is turned by `spin` about that."""
    return Quaternion(x=math.cos(spin / 2), y=math.sin(spin / 2), w=0.0)


def to_the_left(spin):
    """Likewise, with the z axis along the world's −x."""
    c, s = math.sqrt(0.5) * math.cos(spin / 2), math.sqrt(0.5) * math.sin(spin / 2)
    return Quaternion(x=-s, y=-c, z=s, w=c)


def markers():
    for name, boxes in CELL.items():
        for number, (centre, (x, y, z)) in enumerate(boxes):
            size = Vector3(x=x, y=y, z=z)
            yield Marker(ns=name, id=number, type=Marker.CUBE, pose=pose(centre), scale=size)


if __name__ == "__main__":
    main()
