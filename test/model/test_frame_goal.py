"""The forms of a frame's error, against SciPy and each other."""

import numpy as np
import pytest
from scipy.linalg import logm
from scipy.spatial.transform import Rotation

import mink_warp_ros as mw
from mink_warp_ros.model.frames import Frame, find_frame
from mink_warp_ros.model.goal import FrameGoal, pose_error
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.model.kinematics import Kinematics, Pose

ARM = mw.load_model()
TOOL = find_frame(ARM, "tool")


def frame_and_target(seed):
    rng = np.random.default_rng(seed)
    kinematics = Kinematics(Joints(ARM), rng.uniform(*ARM.jnt_range.T).tolist())
    return kinematics, kinematics.pose(TOOL), Pose.from_wxyz_xyz(rng.normal(size=7).tolist())


@pytest.mark.parametrize("along", [(0, 1, 2), (0, 2), (1,)])
@pytest.mark.parametrize("about", [(0, 1, 2), (0, 1), (1, 2), ()])
def test_the_search_measures_the_error_in_the_targets_axes(along, about):
    costs = [float(axis in counted) for counted in (along, about) for axis in range(3)]
    for seed in range(10):
        kinematics, pose, target = frame_and_target(seed)
        relative = np.transpose(target.rotation) @ pose.rotation
        offset = np.transpose(target.rotation) @ np.subtract(pose.position, target.position)
        angle = Rotation.from_matrix(relative).magnitude() if about else 0.0
        if len(about) == 2:
            angle = np.arccos(relative.diagonal()[3 - sum(about)])

        shift, turn = pose_error(target.wxyz_xyz(), pose.wxyz_xyz(), costs)
        np.testing.assert_allclose(shift, offset * costs[:3], atol=1e-9)
        assert np.linalg.norm(turn) == pytest.approx(angle)
        position, orientation = FrameGoal(TOOL, along, about).residuals(kinematics, target)
        assert position.miss == pytest.approx(np.dot(shift, shift))
        assert orientation.miss == pytest.approx((2 * np.sin(angle / 2)) ** 2)


@pytest.mark.parametrize("seed", range(5))
def test_the_twist_is_the_logarithm_of_the_error_in_the_frames_axes(seed):
    kinematics, pose, target = frame_and_target(seed)
    shift, turn = pose_error(pose.wxyz_xyz(), target.wxyz_xyz(), [1.0] * 6)
    relative = np.eye(4)
    relative[:3, :3], relative[:3, 3] = Rotation.from_rotvec(turn).as_matrix(), shift
    twist, _ = FrameGoal(TOOL).twist(kinematics, target, Frame(0))
    np.testing.assert_allclose(twist, [*logm(relative).real[:3, 3], *turn], atol=1e-8)
