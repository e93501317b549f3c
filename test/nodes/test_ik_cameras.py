"""`ik_node` with depth cameras, over real topics. MuJoCo renders the images and judges the arm."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image, JointState, PointCloud2
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from evaluation.oracles.collisions import Judge
from evaluation.oracles.depth_camera import DepthCamera
from evaluation.oracles.judge import frame_pose
from evaluation.rigs.control_rig import shifted
from evaluation.rigs.ik_client import QUICK, Client, MoveClient, get_scene
from evaluation.rigs.ros_graph import ARM, pose_message
from evaluation.rigs.ros_support import COMPILED
from mink_warp_ros.action import Move
from mink_warp_ros.msg import IKStatus
from mink_warp_ros.nodes.messages.point_cloud import points_to_msg
from mink_warp_ros.srv import AllowContact

ROOT = Path(__file__).parents[2]
HOME = ARM.key("home").qpos  # The tool is at (0.307, 0, 0.590), and points down.
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
CAMERA = DepthCamera(80, 60)
ABOVE = [0.3, 0.4, 1.0, np.pi, 0.0, 0.0]  # of a camera that looks down
SHELF = (0.3, 0.4, 0.4), (0.15, 0.15, 0.01)
PATIENT = {"switchable_solvers": False, "planning_timeout": 30.0, "joint_state_timeout": 5.0}


def info():
    fx, fy, cx, cy = CAMERA.intrinsics
    return CameraInfo(width=80, height=60, k=[fx, 0, cx, 0, fy, cy, 0, 0, 1])


def image(frame="", boxes=(SHELF,), encoding="32FC1"):
    depth = CAMERA.render_solids([0, 1, 0, 0, *ABOVE[:3]], boxes)
    fields = {"width": 80, "height": 60, "step": 320, "encoding": encoding}
    return Image(header=Header(frame_id=frame), data=depth.tobytes(), **fields)


def voxels(ros):
    listed = {each.name: each for each in get_scene(ros, with_points=True).obstacles}
    return np.reshape(listed["~/map"].points, (-1, 3))


def test_two_cameras_from_their_first_message_to_their_last(ros):
    cameras = {"cameras": ["top", "wrist"], "camera": {"top": {"frame": "world", "pose": ABOVE}}}
    remap = "-r", "ik/cameras/top/depth:=/top/depth/image_raw"
    ik = ros.start("ik_node", *remap, **QUICK, **cameras, points={"timeout": 600.0})
    ros.start("sim_node")
    arm = Client(ros, ARM).watch_states()
    arm.until(IKStatus.WAITING, words="Waiting for a frame on")

    wrist = ros.publisher(PointCloud2, "/ik/cameras/wrist/points", qos_profile_sensor_data)
    ball = points_to_msg([[0.0, 0.0, 0.3]], Header(frame_id="tool"))
    ros.wait(lambda: wrist.publish(ball) or len(voxels(ros)))
    np.testing.assert_allclose(voxels(ros), [[0.307, 0, 0.29]], atol=0.006)

    top = ros.publisher(Image, "/top/depth/image_raw")
    top.publish(image("a frame that the parameters replace"))
    arm.until(IKStatus.WAITING, words="camera_info on /top/depth/camera_info")
    ros.node.create_publisher(CameraInfo, "/top/depth/camera_info", LATCHED).publish(info())
    ros.wait(lambda: len(voxels(ros)) > 500)
    shelf = voxels(ros)[voxels(ros)[:, 2] > 0.35]
    assert (abs(shelf - SHELF[0]) < np.add(SHELF[1], 0.006)).all()
    arm.send(shifted(arm.pose(HOME), 0, 0.4, 0))
    arm.arrives(shifted(arm.pose(HOME), 0, 0.4, 0))
    arm.send(low := shifted(arm.pose(HOME), 0, 0.4, -0.22))
    arm.until(IKStatus.BLOCKED, words="'~/map'")
    assert arm.pose()[6] > 0.42

    reports = ros.record(DiagnosticArray, "/diagnostics")
    values = {pair.key: pair.value for pair in ros.wait(lambda: reports)[0].status[0].values}
    assert int(values["map_voxels"]) == len(voxels(ros)) and "camera_top_rate" in values
    for margin, is_granted in [(0.0, False), (0.02, True)]:
        request = AllowContact.Request(a="link7", b="~/map", margin=margin)
        assert ros.call(AllowContact, "/allow_contact", request).success == is_granted

    top.publish(image(encoding="rgb8"))
    arm.until(IKStatus.REJECTED, words="/top/depth/image_raw was refused: its encoding is 'rgb8'")
    top.publish(image(boxes=()))  # all holes
    arm.until(IKStatus.BLOCKED, words="'~/map'")
    ros.publisher(Image, "/ik/cameras/wrist/depth").publish(image("link0"))
    ros.publisher(CameraInfo, "/ik/cameras/wrist/camera_info", LATCHED).publish(info())
    arm.until(IKStatus.REJECTED, words="'link0' is not the place of one camera")
    assert ros.call(Trigger, "/ik/clear_map", Trigger.Request()).success and not len(voxels(ros))
    nothing = points_to_msg([[0.0, 0.0, 30.0]], Header(frame_id="tool"))
    ros.node.create_timer(0.1, lambda: wrist.publish(nothing))
    arm.arrives(low)
    assert "Traceback" not in ik.output


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"cameras": ["a"], "avoid_collisions": False}, "'cameras' needs 'avoid_collisions'"),
        ({"camera": {"a": {"frame": "tool"}}}, "which 'cameras' does not list"),
        ({"cameras": ["left eye"]}, "left eye"),
    ],
)
def test_cameras_that_could_not_be_heard_stop_the_start(ros, parameters, words):
    ik = ros.start("ik_node", **QUICK, **parameters)
    assert ik.wait(180) and words in ik.output and "Traceback" not in ik.output


def test_short_moves_do_not_wear_a_hole_into_a_streamed_table(ros):
    """The cloud is in the world's frame, and then in a sensor's."""
    table = np.mgrid[0.3:0.7:0.005, -0.2:0.2:0.005, 0.2:0.201].reshape(3, -1).T
    cameras = {"cameras": ["top"], "camera": {"top": {"frame": "world", "pose": [0.5, 0.3, 1.0]}}}
    ik = ros.start("ik_node", **PATIENT, **cameras, points={"timeout": 0.0})
    ros.start("sim_node")
    arm = MoveClient(ros, ARM).watch_states()
    ros.wait(lambda: COMPILED in ik.output)

    def go(z, straight=True):
        pose = pose_message([0, 1, 0, 0, 0.5, 0, 0.2 + z])
        return arm.move(poses=[pose], straight=straight).code == Move.Result.SUCCEEDED

    for topic, name, shift in [("points", "~/points", 0), ("cameras/top/points", "~/map", 1)]:
        cloud = points_to_msg(table - np.multiply(shift, [0.5, 0.3, 1.0]), Header(frame_id="world"))
        camera = ros.publisher(PointCloud2, f"/ik/{topic}")
        stream = ros.node.create_timer(0.05, lambda c=camera, m=cloud: c.publish(m))
        ros.wait(lambda n=name: any(x.name == n and x.points for x in listed(ros)))
        assert go(0.05, straight=False)
        reached = [go(z) or arm.outlast(0.15) for z in np.arange(0.02, -0.02, -0.008)]
        assert reached[0] and not reached[-1] and 0.2 < arm.pose()[6] < 0.221
        stream.cancel()
        assert go(0.05)
        ros.wait(
            lambda: (
                ros.call(Trigger, "/ik/clear_map", Trigger.Request()).success
                and not any(x.points for x in listed(ros))
            )
        )


def listed(ros):
    return get_scene(ros, with_points=True).obstacles


def test_the_example_goes_over_a_wall_that_it_has_only_seen(ros):
    example, file = ROOT / "examples" / "depth_camera.py", ROOT / "config" / "camera.yaml"
    ik = ros.start("ik_node", "--params-file", str(file), **PATIENT, points={"timeout": 60.0})
    ros.start("sim_node", "--params-file", str(file))
    ros.wait(lambda: COMPILED in ik.output)
    states = ros.record(JointState, "joint_states")
    process = ros.run(sys.executable, example)
    ros.wait(lambda: process.poll() is not None)
    assert process.returncode == 0, process.output
    boxes = runpy.run_path(str(example))["WORLD"]
    judge = Judge(ARM, {n: ("box", (1, 0, 0, 0, *at), size) for n, (at, size) in boxes.items()})
    path = np.array([state.position for state in states])
    assert judge.least(path) > 0.005
    is_low = [frame_pose(ARM, "tool", q)[6] < 0.151 for q in path]
    first, last = np.flatnonzero(is_low)[[0, -1]]
    assert judge.least(np.linspace(path[first], path[last], 50)) < 0  # The direct way is blocked.


def test_a_frame_that_looks_along_x_is_refused_and_a_base_from_tf_carries_the_robot(ros):
    tf2_ros = pytest.importorskip("tf2_ros", reason="needs tf2_ros")
    ros.start("ik_node", **QUICK, cameras=["top"], points={"timeout": 600.0})
    ros.start("sim_node")
    arm = Client(ros, ARM).watch_states()
    broadcaster = tf2_ros.StaticTransformBroadcaster(ros.node)

    def transform(child, x, y, z, flip=0.0):
        made = tf2_ros.TransformStamped(header=Header(frame_id="world"), child_frame_id=child)
        shift, turn = made.transform.translation, made.transform.rotation
        shift.x, shift.y, shift.z, turn.x, turn.w = x, y, z, flip, 1.0 - flip
        return made

    names = "top_link", "top_depth_optical_frame"
    broadcaster.sendTransform([transform(name, *ABOVE[:3], 1.0) for name in names])
    ros.node.create_publisher(CameraInfo, "/ik/cameras/top/camera_info", LATCHED).publish(info())
    camera = ros.publisher(Image, "/ik/cameras/top/depth")
    camera.publish(image(names[0]))
    arm.until(IKStatus.REJECTED, words=f"not the optical '{names[1]}'")
    clouds = ros.publisher(PointCloud2, "/ik/cameras/top/points")
    along_x = points_to_msg([[1.0, 0.0, -0.2], [1.0, 0.0, 0.2]], Header(frame_id=names[1]))
    stream = ros.node.create_timer(0.1, lambda: clouds.publish(along_x))
    arm.until(IKStatus.REJECTED, words="look along x")
    stream.cancel()
    ros.wait(lambda: camera.publish(image(names[1])) or len(voxels(ros)) > 500)

    # The base turns out to stand where its tool is in the shelf: that was the robot, then.
    everything = len(voxels(ros))
    broadcaster.sendTransform(transform("link0", 0.0, 0.4, -0.2))
    ros.wait(lambda: 300 < len(voxels(ros)) < everything - 50)


def test_a_base_that_tf_places_where_it_was_assumed_costs_the_map_nothing(ros):
    tf2_ros = pytest.importorskip("tf2_ros", reason="needs tf2_ros")
    cameras = {"cameras": ["top"], "camera": {"top": {"frame": "world", "pose": ABOVE}}}
    ros.start("ik_node", **QUICK, **cameras, points={"timeout": 600.0})
    ros.start("sim_node")
    arm = Client(ros, ARM).watch_states()
    camera = ros.publisher(PointCloud2, "/ik/cameras/top/points")
    for count, x in enumerate((0.0, 0.2), 1):  # Only the second would be read again.
        cloud = points_to_msg([[x, 0.0, 0.6]], Header())
        ros.wait(lambda c=cloud, n=count: camera.publish(c) or len(voxels(ros)) == n)
    base = tf2_ros.TransformStamped(header=Header(frame_id="world"), child_frame_id="link0")
    broadcaster = tf2_ros.StaticTransformBroadcaster(ros.node)
    broadcaster.sendTransform(base)
    arm.outlast(1.5)
    assert len(voxels(ros)) == 2
