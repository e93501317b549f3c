import mink
import mujoco
import numpy as np
import pytest
import warp as wp
from solver_support import near, robot

import mink_warp_ros as mw
from mink_warp_ros.model.frames import find_frame
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.model.kinematics import Kinematics

FRAMES = [("tip", "site"), ("knob", "geom"), ("double", "body"), ("mark", "site")]


def assert_same_pose(ours, pose, tolerance=2e-6):
    expected = pose.wxyz_xyz.copy()
    expected[:4] *= np.sign(expected[:4] @ ours[:4])
    np.testing.assert_allclose(ours, expected, atol=tolerance)


@pytest.fixture
def zoo(device):
    model = robot("zoo")
    q = near(model, model.qpos0, 1.0, 21, seed=3)
    return mw.Configuration(model, q, len(q), device), [mink.Configuration(model, row) for row in q]


@pytest.mark.parametrize("frame", FRAMES)
def test_poses_and_jacobians_match_mujoco(zoo, frame):
    ours, worlds = zoo
    poses = ours.get_transform_frame_to_world(*frame).numpy()
    jacobians = ours.get_frame_jacobian(*frame).numpy()
    for pose, jacobian, world in zip(poses, jacobians, worlds):
        assert_same_pose(pose, world.get_transform_frame_to_world(*frame))
        np.testing.assert_allclose(jacobian, world.get_frame_jacobian(*frame), atol=2e-6)


def test_relative_pose_matches_mink(zoo):
    ours, worlds = zoo
    for pose, world in zip(ours.get_transform("tip", "site", "tail", "body").numpy(), worlds):
        assert_same_pose(pose, world.get_transform("tip", "site", "tail", "body"))


def test_kinematics_on_floats_are_exact(zoo):
    model = zoo[0].model
    for world in zoo[1][:4]:
        kinematics, tip = Kinematics(Joints(model), world.q.tolist()), find_frame(model, "tip")
        pose = np.array(kinematics.pose(tip).wxyz_xyz())
        assert_same_pose(pose, world.get_transform_frame_to_world("tip", "site"), 1e-13)
        base, expected = model.body("base").id, np.zeros((3, model.nv))
        mujoco.mj_jacSubtreeCom(model, world.data, expected, base)
        np.testing.assert_allclose(kinematics.center_of_mass_jacobian(base), expected, atol=1e-13)


def test_each_world_has_its_own_mocap_pose(zoo):
    ours, worlds = zoo
    poses = np.array([mink.SE3.exp(np.arange(6.0) / (1 + w)).wxyz_xyz for w in range(ours.nworld)])
    ours.set_mocap_pose("marker", poses)
    found = ours.get_transform_frame_to_world("mark", "site").numpy()
    for pose, world, mark in zip(poses, worlds, found):
        world.data.mocap_quat[0], world.data.mocap_pos[0] = pose[:4], pose[4:]
        world.update()
        assert_same_pose(mark, world.get_transform_frame_to_world("mark", "site"), 5e-6)


def test_integration_is_mujocos(zoo):
    ours, worlds = zoo
    velocity = np.random.default_rng(0).normal(size=(ours.nworld, ours.nv))
    before = ours.q.numpy().copy()
    expected = [world.integrate(v, 0.3) for world, v in zip(worlds, velocity)]
    np.testing.assert_allclose(ours.integrate(velocity, 0.3).numpy(), expected, atol=1e-6)
    np.testing.assert_array_equal(ours.q.numpy(), before)
    live = ours.q
    ours.integrate_inplace(velocity)
    np.testing.assert_allclose(live.numpy(), expected, atol=1e-6)


class Foreign:
    """What PyTorch and JAX arrays have in common."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("rows", [(), (1,), (3,)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_q_comes_in_any_form(device, rows, dtype):
    q = np.random.default_rng(0).normal(size=(*rows, 7)).astype(dtype)
    on_device = wp.array(q, dtype=wp.dtype_from_numpy(q.dtype), device=device)
    for form in (q, q.tolist(), np.asfortranarray(q), on_device, Foreign(on_device)):
        configuration = mw.Configuration(robot("arm"), form, 3, device)
        np.testing.assert_allclose(configuration.q.numpy(), np.broadcast_to(q, (3, 7)), rtol=1e-6)


def test_a_pinned_array_is_not_asked_for_a_stream():
    """PyTorch calls its pinned tensors kDLCUDAHost, and refuses a stream for them as NumPy does."""
    q = np.arange(7.0)
    pinned = Foreign(q)
    pinned.__dlpack_device__ = lambda: (3, 0)
    np.testing.assert_array_equal(mw.Configuration(robot("arm"), pinned).q.numpy(), [q])


@pytest.mark.parametrize(
    ("call", "error", "says"),
    [
        (lambda c: c.update(np.zeros(6)), ValueError, r"\(7,\)"),
        (lambda c: c.update(np.zeros((3, 7))), ValueError, r"\(2, 7\)"),
        (lambda c: c.update("home"), ValueError, "numbers"),
        (lambda c: c.integrate(np.zeros(8), 0.1), ValueError, r"\(7,\)"),
        (lambda c: c.integrate_inplace(np.zeros(7)), ValueError, "dt"),
        (lambda c: c.update_from_keyframe("hmoe"), mw.InvalidKeyframe, "home"),
        (lambda c: c.get_frame_jacobian("tol", "site"), mw.InvalidFrame, "tool"),
        (lambda c: c.get_frame_jacobian("tool", "link"), mw.UnsupportedFrame, "body, geom, site"),
        (lambda c: c.set_mocap_pose("link1", np.ones(7)), mw.InvalidMocapBody, "link1"),
        (lambda c: mw.Configuration(c.model, nworld=0), ValueError, "nworld"),
        (lambda c: mw.Configuration(c.model, device="cuda:99"), mw.DeviceError, "cpu"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, error, says):
    configuration = mw.Configuration(robot("arm"), np.ones(7), 2)
    with pytest.raises(error, match=says):
        call(configuration)
    assert (configuration.q.numpy() == 1).all()


def test_a_model_past_the_size_limit_is_refused():
    bodies = '<body><freejoint/><geom size="1"/></body>' * 22
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{bodies}</worldbody></mujoco>")
    with pytest.raises(mw.ModelError, match="132 degrees of freedom.*128"):
        mw.Configuration(model)


def test_auto_keeps_a_small_batch_on_the_cpu():
    assert mw.Configuration(robot("arm"), device="auto").device == "cpu"


def test_auto_takes_the_first_cuda_device_for_a_large_batch(cuda):
    assert mw.Configuration(robot("arm"), nworld=2048, device="auto").device == "cuda:0"
