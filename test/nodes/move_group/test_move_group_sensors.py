"""The sensors of `sensors_3d.yaml` feed the map, which MoveIt's clients plan round and clear."""

import pytest

pytest.importorskip("moveit_msgs", reason="needs moveit_msgs")

import numpy as np
from moveit_msgs.action import MoveGroup
from moveit_msgs.msg import CollisionObject, Constraints, JointConstraint, MoveItErrorCodes
from moveit_msgs.srv import ApplyPlanningScene, GetPlanningScene, GetStateValidity
from rclpy.action import ActionClient
from sensor_msgs.msg import CameraInfo, Image, JointState, PointCloud2
from std_msgs.msg import Header
from std_srvs.srv import Empty

from evaluation.oracles.depth_camera import DepthCamera
from evaluation.rigs.moveit_rig import ARM, READY, start_move_group
from mink_warp_ros.msg import IKStatus

SENSORS = {
    "sensors": ["default_sensor", "top"],
    "octomap_resolution": 0.02,
    "default_sensor": {
        "sensor_plugin": "occupancy_map_monitor/PointCloudOctomapUpdater",
        "point_cloud_topic": "/kinect/points",
        "max_range": 5.0,
    },
    "top": {
        "sensor_plugin": "occupancy_map_monitor/DepthImageOctomapUpdater",
        "image_topic": "/top/image_raw",
    },
    "camera": {"top": {"frame": "world", "pose": [0.0, 0.4, 1.2, np.pi, 0.0, 0.0]}},
}
TURNED = [np.pi / 2, *READY[1:]]  # The hand is in the shelf.
SHELF = (0.0, 0.35, 0.53), (0.15, 0.1, 0.01)


def move(ros, positions):
    goal, client = MoveGroup.Goal(), ActionClient(ros.node, MoveGroup, "move_action")
    joints = [JointConstraint(joint_name=n, position=x, weight=1.0) for n, x in zip(ARM, positions)]
    goal.request.group_name, goal.request.allowed_planning_time = "panda_arm", 30.0
    goal.request.goal_constraints = [Constraints(joint_constraints=joints)]
    ros.wait(client.server_is_ready)
    sent = client.send_goal_async(goal)
    ros.wait(sent.done)
    ended = sent.result().get_result_async()
    ros.wait(ended.done)
    client.destroy()
    return ended.result().result.error_code


def is_valid(ros, positions):
    request = GetStateValidity.Request(group_name="panda_arm")
    request.robot_state.joint_state = JointState(name=ARM, position=positions)
    return ros.call(GetStateValidity, "check_state_validity", request).valid


def test_a_sensor_counts_from_when_it_has_a_publisher(ros):
    node, _ = start_move_group(ros, **SENSORS, points={"timeout": 600.0})
    statuses = ros.record(IKStatus, "ik_status", 10)
    ros.wait(lambda: "Nothing publishes /kinect/points" in node.output)
    assert move(ros, [-0.2, *READY[1:]]).val == MoveItErrorCodes.SUCCESS

    camera, images = DepthCamera(80, 60), ros.publisher(Image, "/top/image_raw")
    ros.wait(lambda: statuses and "/top/image_raw" in statuses[-1].message)
    assert statuses[-1].code == IKStatus.WAITING
    fx, fy, cx, cy = camera.intrinsics
    info = CameraInfo(width=80, height=60, k=[fx, 0, cx, 0, fy, cy, 0, 0, 1])
    infos = ros.publisher(CameraInfo, "/top/camera_info")  # Heard best effort, so it is repeated.
    depth = camera.render_solids([0, 1, 0, 0, 0.0, 0.4, 1.2], [SHELF])
    fields = {"width": 80, "height": 60, "step": 320, "encoding": "32FC1"}
    images.publish(Image(header=Header(frame_id="top"), data=depth.tobytes(), **fields))
    ros.wait(lambda: infos.publish(info) or not is_valid(ros, TURNED))
    assert move(ros, TURNED).val == MoveItErrorCodes.GOAL_IN_COLLISION

    # The map is no collision object, so clients that remove or replace all of those keep it.
    scene = ros.call(GetPlanningScene, "get_planning_scene", GetPlanningScene.Request()).scene
    assert not scene.world.collision_objects
    assert ros.call(
        ApplyPlanningScene, "apply_planning_scene", ApplyPlanningScene.Request(scene=scene)
    ).success
    removal = ApplyPlanningScene.Request()
    removal.scene.is_diff = removal.scene.robot_state.is_diff = True
    removal.scene.world.collision_objects = [CollisionObject(operation=CollisionObject.REMOVE)]
    assert ros.call(ApplyPlanningScene, "apply_planning_scene", removal).success
    assert not is_valid(ros, TURNED)

    ros.call(Empty, "clear_octomap", Empty.Request())
    assert is_valid(ros, TURNED)
    assert ros.publisher(PointCloud2, "/kinect/points")
    ros.wait(lambda: "/kinect/points" in statuses[-1].message)
