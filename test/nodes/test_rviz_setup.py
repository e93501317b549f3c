"""What rviz2 needs besides markers: TF and a view. Both need packages that PyPI does not have."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import rclpy
import yaml
from rclpy.qos import DurabilityPolicy, QoSProfile
from scipy.spatial.transform import Rotation
from visualization_msgs.msg import MarkerArray

import mink_warp_ros as mw
from mink_warp_ros.nodes.core.frames import FrameLocator
from mink_warp_ros.nodes.rviz.robot_markers import RobotMarkers, RobotView

ROOT = Path(__file__).resolve().parents[2]


def test_the_world_frame_becomes_known_to_tf_and_gets_no_parent(ros):
    pytest.importorskip("tf2_ros", reason="needs it from a ROS distribution")
    messages = pytest.importorskip("tf2_msgs.msg", reason="needs it from a ROS distribution")
    model, node = mw.load_model(), ros.add(rclpy.create_node("ik", context=ros.context))
    values = {"robots": None, "base_pose": np.eye(7)[0], "world_frame": "map", "use_tf": True}
    view = RobotView(model.qpos0[None], np.empty((1, 0, 7)), np.empty((1, 0, 7)), [()])
    RobotMarkers(node, FrameLocator(node, model, values, None), lambda: view)
    drawn = ros.record(MarkerArray, "ik/markers")
    ros.wait(lambda: drawn)
    latched = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    heard = ros.record(messages.TFMessage, "/tf_static", latched)
    (edge,) = ros.wait(lambda: heard)[0].transforms
    assert (edge.header.frame_id, edge.child_frame_id) == ("map", "map_mink_warp_ros")
    assert edge.transform.rotation.w == 1


def example(name):
    return yaml.safe_load((ROOT / "config" / name).read_text())


FAR_ROW = {
    "robots": list("abc"),
    "base_poses.a": [20, 5, 1],
    "base_poses": {"c": [32, 5, 1, 0, 0, 1]},
}


@pytest.mark.parametrize(
    "parameters",
    [example("fleet.yaml"), example("shared_bin.yaml"), FAR_ROW | {"base_pose": [26, 5, 1]}],
)
def test_the_view_shows_every_arm(parameters):
    pytest.importorskip("launch_ros", reason="needs launch_ros, from a ROS distribution")
    launch = runpy.run_path(str(ROOT / "launch" / "ik.launch.py"))
    stated = dict(launch["leaves"](parameters))
    config = yaml.safe_load(launch["rviz_config"](stated).read_text())
    view = config["Visualization Manager"]["Views"]["Current"]
    bases = np.array([pose[:3] for name, pose in stated.items() if name != "robots"])
    corners = np.vstack([bases, bases + [0, 0, 1.2]])  # The built-in arm, upright.

    # rviz's orbit camera looks along the -x axis of this frame, and sees 45 degrees.
    camera = Rotation.from_euler("ZY", [view["Yaw"], -view["Pitch"]])
    seen = camera.inv().apply(corners - [view["Focal Point"][axis] for axis in "XYZ"])
    assert (abs(seen[:, 1:]) < np.tan(np.pi / 8) * (view["Distance"] - seen[:, :1])).all()
