"""Which frame a name means, where the robot, the parameters and TF could each claim it."""

import numpy as np
import pytest
from toy_robots import TURRET, TWO_ARMS

import mink_warp_ros as mw
from mink_warp_ros.exceptions import InvalidArgument, InvalidFrame
from mink_warp_ros.nodes.core.frames import FrameLocator

TURNED = TURRET.replace(
    "</robot>",
    """<link name="plinth"/><joint name="bolt" type="fixed"><parent link="base"/>
    <child link="plinth"/><origin xyz="0.1 0 0" rpy="0 0 3.141592653589793"/></joint></robot>""",
)
MODEL = mw.load_model(TURNED)


def locator(ros, world_frame, base_pose=None, model=MODEL):
    values = {"robots": None, "base_pose": base_pose, "world_frame": world_frame, "use_tf": True}
    return FrameLocator(ros.node, model, values, lambda *_: None)


def test_a_world_frame_that_is_a_link_is_that_link(ros):
    pose = locator(ros, "plinth").locate(0, "plinth")
    np.testing.assert_allclose(np.abs(pose), [0, 0, 0, 1, 0.1, 0, 0], atol=1e-9)
    with pytest.raises(InvalidArgument, match="no base pose"):
        locator(ros, "plinth", np.eye(7)[0])


def test_the_models_origin_is_not_taken_for_another_frame_called_world(ros):
    with pytest.raises(InvalidFrame, match="'world'"):
        locator(ros, "map").locate(0, "world")


def test_an_empty_frame_id_is_not_taken_for_a_body_or_site_that_has_no_name(ros):
    model = mw.load_model(TWO_ARMS.replace('name="right" ', ""))
    assert locator(ros, "world", model=model).body(0, "") == 0


@pytest.mark.parametrize("world_frame", ["world", "map"])
def test_tf_places_the_robot_where_no_base_pose_does(ros, world_frame):
    tf2_ros = pytest.importorskip("tf2_ros", reason="needs tf2_ros")
    mount = tf2_ros.TransformStamped(child_frame_id="base")
    mount.header.frame_id, mount.transform.translation.z = "world", 0.2
    broadcaster = tf2_ros.StaticTransformBroadcaster(ros.node)
    broadcaster.sendTransform(mount)
    frames = locator(ros, world_frame)

    def height():
        try:
            return frames.locate(0, "world")[6]
        except InvalidFrame:
            return 0.0

    assert ros.wait(height) == pytest.approx(-0.2)
