"""Other shapes of robot: few joints, mimics, continuous joints, two arms, a floating base."""

from unittest.mock import Mock

import mujoco
import numpy as np
import pytest
from toy_robots import TURRET, TWO_ARMS

import mink_warp_ros as mw
from evaluation.rigs.control_rig import Rig, frame_pose, pose_distance, shifted
from evaluation.rigs.cycle_rig import Workers
from mink_warp_ros.control.moves.goal import Goal
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.settings import Costs, Settings
from mink_warp_ros.control.status import Code
from mink_warp_ros.exceptions import InvalidJoint, ModelError
from mink_warp_ros.model.files.joint_limits_yaml import JointLimits

ARM = mw.load_model()
HOME = ARM.key("home").qpos
POSITION_ONLY = (Costs(orientation=(0, 0, 0)),)


def test_limits_come_from_the_model_the_file_the_followers_and_the_settings():
    model = mw.load_model(TURRET)
    stated = JointLimits({"lift": 0.7}, {"lift": 2.0, "knuckle": 3.0}, {"lift": (-0.5, np.inf)})
    axes = RobotModel(model, ["tip"], stated=stated)
    assert axes.joints == ["spin", "lift", "bend"]
    expected = [[-np.inf, -0.5, -1], [np.inf, 1.5, 1], [1, 0.7, 1.5], [5, 2, 1.5]]
    np.testing.assert_allclose(axes.limits(Settings()), expected, rtol=2e-3)
    capped = axes.limits(Settings(max_velocity=1.2, max_acceleration=1.8, speed_scale=0.5))
    np.testing.assert_allclose(capped[2:], [[0.6, 0.35, 0.6], [1.8, 1.8, 1.5]], rtol=2e-3)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"joints": ["knuckle"]}, InvalidJoint, "mimics 'bend'.*spin, lift, bend"),
        ({"joints": ["elbow"]}, InvalidJoint, "unknown joint 'elbow'.*spin"),
        ({"stated": JointLimits({"other": 1.0})}, InvalidJoint, "'other'.*spin"),
        ({"stated": JointLimits(position={"lift": (2, 3)})}, ModelError, "'lift'"),
    ],
)
def test_joints_and_limits_that_cannot_work_are_named(options, error, words):
    with pytest.raises(error, match=words):
        RobotModel(mw.load_model(TURRET), ["tip"], **options)


@pytest.mark.parametrize("turns", [3, -1000])
def test_a_continuous_joint_is_never_unwound_and_a_mimic_follows(turns):
    model, start = mw.load_model(TURRET), np.array([3.0 + 2 * np.pi * turns, 0.2, 0.3])
    rig = Rig(model, ["tip"], start=start, costs=POSITION_ONLY)
    target = frame_pose(model, "tip", [3.4, 0.3, 0.5, 1.0])
    rig.controller.set_pose(0, 0, target)
    rig.settle()
    np.testing.assert_allclose(rig.actual[0], start + [0.4, 0.1, 0.2], atol=1e-3)

    rig.silent = {0}  # A driver that wraps the angle is not lagging.
    wrapped = [3.4 - 2 * np.pi, *rig.actual[0, 1:]]
    rig.run(1.0, lambda: rig.controller.set_joint_states(0, rig.axes.joints, wrapped))
    assert rig.code() == Code.REACHED


@pytest.mark.parametrize(
    ("joints", "orientation"), [((1, 2, 3, 4), (0, 0, 0)), ((1, 2, 4, 5, 6), (0.4, 0.4, 0))]
)
def test_four_or_five_joints_work_by_per_axis_costs(joints, orientation):
    names, costs = [f"joint{i}" for i in joints], (Costs(orientation=orientation),)
    rig = Rig(ARM, ["tool"], 8, axes={"joints": names}, costs=costs)
    goals = [rig.pose(q) for q in rig.actual + rig.rng.uniform(-0.4, 0.4, rig.actual.shape)]
    for robot, (goal, spin) in enumerate(zip(goals, np.linspace(0, np.pi, 8))):
        target = goal.copy()
        mujoco.mju_quatIntegrate(target[:4], [0, 0, 1], spin)
        rig.controller.set_pose(robot, 0, target)
    rig.settle()
    for robot, goal in enumerate(goals):
        assert rig.code(robot) == Code.REACHED
        distance, angle = pose_distance(rig.pose(rig.actual[robot]), goal)
        assert distance < 1e-4 and (angle < 1e-3 or len(joints) == 4)


def test_the_posture_task_moves_the_elbow_and_not_the_tip():
    posture = HOME + [0.6, 0, -0.6, 0, 0, 0, 0]
    rig = Rig(ARM, ["tool"], posture_cost=0.005, posture=tuple(posture))
    rig.controller.set_pose(0, 0, rig.pose())
    rig.settle()
    assert rig.code() == Code.REACHED
    assert np.linalg.norm(rig.actual - posture) < 0.8 * np.linalg.norm(HOME - posture)


@pytest.mark.parametrize(("way", "reached"), [((0.05, 0.1, 0.05), True), ((-1, 2, 0), False)])
def test_an_arm_without_a_target_does_not_move_and_nor_does_its_torso(way, reached):
    rig = Rig(mw.load_model(TWO_ARMS), ["left", "right"], costs=POSITION_ONLY)
    rig.controller.set_pose(0, 1, shifted(rig.pose(frame=1), *way))
    assert not rig.settle()[..., :4].any() and abs(rig.actual[0, 4:]).max() > 0.1
    assert (rig.code() == Code.REACHED) == reached


def test_a_hand_whose_target_is_where_it_stands_lets_the_torso_help():
    rig = Rig(mw.load_model(TWO_ARMS), ["left", "right"], costs=POSITION_ONLY)
    left, right = rig.pose(frame=0), rig.pose(frame=1)
    rig.controller.set_pose(0, 0, left)
    rig.controller.set_pose(0, 1, shifted(right, 0.05, 0.1, 0.05))
    rig.settle()
    assert rig.code() == Code.REACHED and abs(rig.actual[0, 0]) > 0.01
    assert pose_distance(rig.pose(frame=0), left)[0] < 1e-4


def test_a_free_joint_can_be_fixed():
    model = mw.load_model(TWO_ARMS, floating_base=True)
    axes = RobotModel(model, ["left"], floating=False)
    assert not axes.floating and len(axes.dofs) == len(axes.needed) == 4
    assert "right_elbow" not in axes.needed


def test_a_floating_base_has_a_speed_limit_and_the_centre_of_mass_follows_its_target():
    model = mw.load_model(TWO_ARMS, floating_base=True)
    rig = Rig(model, ["left"], axes={"com": True}, com_cost=(1, 1, 0))
    data = mujoco.MjData(model)

    def centre_of_mass(q):
        data.qpos[:] = q
        mujoco.mj_forward(model, data)
        return data.subtree_com[1].copy()

    goal = np.r_[0.6, 0, 0.1, np.cos(0.3), 0, 0, np.sin(0.3), 0.1, 0.1, -0.2, 0.2, 0, 0, 0]
    target, centre = frame_pose(model, "left", goal), centre_of_mass(goal)
    rig.controller.set_joint_states(0, ["right_elbow"], [np.nan])  # It moves no frame.
    rig.controller.set_pose(0, 0, target)
    rig.controller.set_pose(0, 1, [1, 0, 0, 0, *centre[:2], 9])
    bases = []
    for _ in range(900):
        rig.tick(0.01)
        bases.append(rig.controller.q[0, :7].copy())
    assert rig.code() == Code.REACHED
    assert max(pose_distance(rig.pose(), target)) < 1e-3
    np.testing.assert_allclose(centre_of_mass(rig.controller.q[0])[:2], centre[:2], atol=1e-3)

    assert 0.2 < abs(np.diff(bases, axis=0)[:, :3]).max() / 0.01 <= 0.25
    turns = np.zeros((len(bases) - 1, 3))
    for turn, before, after in zip(turns, bases, bases[1:]):
        mujoco.mju_subQuat(turn, after[3:], before[3:])
    assert 0 < abs(turns).max() / 0.01 <= 0.5


@pytest.mark.parametrize(
    ("file", "frames"),
    [
        ("urdf/ur5.urdf", ["tool0"]),
        ("urdf/pr2.urdf", ["l_gripper_tool_frame", "r_gripper_tool_frame"]),
    ],
)
@pytest.mark.filterwarnings("ignore::mink_warp_ros.exceptions.ModelWarning")
def test_makers_files_reach_poses_from_their_zero(shared_robots, file, frames):
    rig = Rig(mw.load_model(shared_robots / file), frames, 8)
    lower, upper = rig.limits[:2]
    goals = np.clip(rig.actual + rig.rng.uniform(-0.5, 0.5, rig.actual.shape), lower, upper)
    for robot, goal in enumerate(goals):
        for frame in range(len(frames)):
            rig.controller.set_pose(robot, frame, rig.pose(goal, frame))
    rig.settle(40.0)
    assert {rig.code(robot) for robot in range(8)} == {Code.REACHED}


CARRIED = TURRET.replace(
    '<link name="base"/>',
    """<link name="floor"/> <link name="base"/>
  <joint name="rail" type="prismatic">
    <parent link="floor"/> <child link="base"/> <axis xyz="1 0 0"/>
    <limit lower="-2" upper="2" velocity="1" effort="1"/>
  </joint>""",
)


@pytest.mark.parametrize("relative_to", ["base", "floor"])
def test_a_joint_that_carries_the_arm_is_needed_only_for_targets_that_it_does_not_carry(
    relative_to,
):
    model = mw.load_model(CARRIED)
    rig = Rig(model, ["tip"], axes={"joints": ["spin", "lift", "bend"]}, costs=POSITION_ONLY)
    rig.controller.set_pose(0, 0, [1, 0, 0, 0, 0.5, 0.1, 0.25], model.body(relative_to).id)
    rig.run(3.0)
    if relative_to == "floor":
        assert rig.controller.status(0) == (Code.WAITING, "Waiting for joint states of rail.")
        assert not rig.sent.any()
    else:
        assert rig.code() == Code.REACHED

    # Once the rail is known, a target stays where it was on the link that it was given for.
    rail = 0.7 if relative_to == "base" else 0.0
    rig.run(3.0, lambda: rig.controller.set_joint_states(0, ["rail"], [rail]))
    assert rig.code() == Code.REACHED
    np.testing.assert_allclose(rig.pose()[4:], [0.5 + rail, 0.1, 0.25], atol=1e-3)


@pytest.mark.parametrize("first", ["goal", "rail"])
def test_a_move_is_planned_to_its_place_on_a_carrier_that_is_reported_late(monkeypatch, first):
    monkeypatch.setattr(mw.MotionPlanner, "compile", lambda *_, **__: None)  # No plan is made.
    axes = {"joints": ["spin", "lift", "bend"]}
    rig = Rig(mw.load_model(CARRIED), ["tip"], axes=axes, costs=POSITION_ONLY)
    moves = rig.controller.enable_moves(Workers())
    moves.planner.submit = Mock(wraps=moves.planner.submit)
    if first == "rail":
        rig.stand().controller.set_joint_states(0, ["rail"], [0.7])
    pose = [1, 0, 0, 0, 0.5 + rig.controller.measured_qpos(0, 0)[0], 0.1, 0.25]  # in the base
    moves.start(0, Goal([mw.ToPose({"tip": pose})]), rig.controller.now())
    rig.run(0.3, lambda: rig.controller.set_joint_states(0, ["rail"], [0.7]))
    request = moves.planner.submit.call_args.args[0]
    assert request.q[0] == request.first_q[0] == 0.7
    np.testing.assert_allclose(request.goal.end_poses(-1)["tip"], [1, 0, 0, 0, 1.2, 0.1, 0.25])
