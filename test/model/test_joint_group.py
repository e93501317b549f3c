"""The joint group: where its limits come from, who keeps them, and its geometry against MuJoCo."""

import math
from dataclasses import replace

import mujoco
import numpy as np
import pytest
from pose_support import errors, reachable
from scipy.stats import kstest
from solver_support import ZOO
from toy_robots import TURRET

import mink_warp_ros as mw
from glass_kernels import jit
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.model.files.joint_limits_yaml import JointLimits
from mink_warp_ros.model.group import JointGroup
from mink_warp_ros.model.joints import Joints

KNUCKLE = '<limit lower="-2" upper="2" velocity="3" effort="1"/>'


def whole_group(model, stated=None):
    tree = Joints(model)
    return JointGroup(tree, tree.independent(None), stated)


def turret_with(knuckle):
    return mw.load_model(
        TURRET.replace(KNUCKLE, knuckle).replace("<robot ", '<robot version="1.2" ')
    )


def test_rate_limits_of_a_urdf_hold_in_tracking_unless_the_file_replaces_them():
    model = turret_with(KNUCKLE.replace("/>", ' acceleration="4" deceleration="3" jerk="50"/>'))
    assert whole_group(model).rate_limits("jerk").tolist() == [math.inf, math.inf, 25]
    for stated, wanted in ((None, 1.5), (JointLimits({"lift": 1}, {"knuckle": 7}), 3.5)):
        limits = RobotModel(model, ["tip"], stated=stated).limits(Settings())
        np.testing.assert_allclose(limits[3], [5, 5, wanted], rtol=2e-3)


def test_stated_ranges_of_followers_and_continuous_joints_hold_in_tracking_and_pose_ik():
    model = turret_with(
        KNUCKLE + '<safety_controller soft_lower_limit="-2" soft_upper_limit="1" k_velocity="1"/>'
    )
    stated = JointLimits(position={"spin": (0.5, math.inf), "knuckle": (-0.6, math.inf)})
    robot_model = RobotModel(model, ["tip"], stated=stated)
    ranges = [[0.5, -1.5, -0.3], [math.inf, 1.5, 0.5]]
    np.testing.assert_allclose(robot_model.limits(Settings())[:2], ranges, atol=1e-5)

    solver = mw.PoseSolver(model, "tip", joints=robot_model.group)
    q, targets = reachable(solver, 1000)
    for q0 in (None, q):
        result = solver.solve(targets, q0)
        assert (result.q[:, :3] >= ranges[0]).all() and (result.q[:, :3] <= ranges[1]).all()
        assert result.success[(q[:, 2] > -0.3) & (q[:, 2] < 0.5)].all()
        assert errors(solver, result.q, targets)[0][result.success].max() <= 1e-4


def test_a_file_may_name_only_followers_of_the_joints():
    group = whole_group(mw.load_model(TURRET), JointLimits(position={"knuckle": (-1, 1)}))
    assert group.ranges[2][1:3] == (-0.5, 0.5)


@pytest.mark.parametrize(
    "user",
    [
        lambda model: mw.PoseSolver(model, "tip"),
        lambda model: RobotModel(model, ["tip"]),
        mw.ConfigurationLimit,
    ],
)
@pytest.mark.parametrize("lower", [3.0, 2.98])
def test_limits_that_lock_a_joint_are_named(user, lower):
    model = mw.load_model(TURRET)
    model.joint("knuckle").range = lower, 4.0
    with pytest.warns(mw.ModelWarning, match=r"hold joint 'bend' within \[1.*'knuckle' mimics"):
        user(model)


@pytest.mark.filterwarnings("error")
def test_a_narrow_range_is_no_contradiction_and_one_that_only_touches_the_models_is():
    model, stated = mw.load_model(TURRET), JointLimits(position={"lift": (0.1, 0.101)})
    assert whole_group(model, stated).ranges[1].width == pytest.approx(0.001)
    with pytest.warns(mw.ModelWarning, match="'lift' within"):
        assert not whole_group(model, replace(stated, position={"lift": (1.5, 2)})).ranges[1].width


def test_samples_distances_and_straight_ways_agree_with_mujoco():
    model = mujoco.MjModel.from_xml_string(ZOO)
    group, samples = whole_group(model), np.zeros((500, model.nq), np.float32)

    def trace():
        bits = jit.random_bits(jit.rows("seed", 1, jit.INT).load()[0])
        jit.rows("q", model.nq).store(group.sample(model.qpos0.tolist(), bits))

    seeds = np.arange(len(samples), dtype=np.uint32)
    jit.Program(jit.Kernel(trace), {"seed": seeds, "q": samples}, len(samples), "cpu")()
    ends = {"skew": (-1, 2), "rail": (-0.3, 0.3), "spin": (-math.pi, math.pi)}
    for name, (lower, upper) in ends.items():
        column = samples[:, model.joint(name).qposadr[0]]
        assert kstest(column, "uniform", (lower, upper - lower)).pvalue > 1e-3
    assert 2 * np.arccos(abs(samples[:, 10])).max() <= 0.8

    spin, change = model.joint("spin").dofadr[0], np.empty(model.nv)
    for a, b in samples[:40].astype(float).reshape(-1, 2, model.nq):
        mujoco.mj_differentiatePos(model, change, 1.0, a, b)
        change[spin] = math.remainder(change[spin], math.tau)
        np.testing.assert_allclose(group.difference(b.tolist(), a.tolist()), change, atol=1e-6)


@pytest.mark.parametrize(
    ("stated", "refused"),
    [
        (JointLimits(velocity={"hinge": 180.0}), "180 degrees"),
        (JointLimits(velocity={"rail": 500.0}), "500 mm"),
        (JointLimits(position={"hinge": (-170.0, 170.0)}), "-170 degrees"),
        (JointLimits(position={"rail": (0.0, 2500.0)}), "2500 mm"),
        (JointLimits(velocity={"hinge": 12.0, "wheel": 100.0}), None),
        (JointLimits(position={"rail": (0.0, 31.0), "wheel": (-20.0, 20.0)}), None),
        (JointLimits(position={"hinge": (-1e9, 6.28)}), None),
    ],
)
def test_limits_in_degrees_or_millimetres_are_refused(stated, refused):
    model = mujoco.MjModel.from_xml_string("""<mujoco><worldbody><body><geom size="1"/>
      <joint name="rail" type="slide" range="0 30"/><joint name="hinge" range="-170 170"/>
      <joint name="wheel" axis="1 0 0"/></body></worldbody></mujoco>""")
    tree = Joints(model)
    if refused:
        with pytest.raises(mw.InvalidArgument, match=refused):
            JointGroup(tree, tree, stated)
    else:
        assert JointGroup(tree, tree, stated).names == ["rail", "hinge", "wheel"]
