"""Requests for groups other than one plain arm: mimic and continuous joints, and two arms."""

import math

import mujoco
import numpy as np
import pytest
from move_group_support import joints, orientation, position, refused, turn_errors, turned
from planning_support import PATIENT, poses_of
from scipy.spatial.transform import Rotation
from toy_robots import TURRET, TWO_ARMS

import mink_warp_ros as mw
from mink_warp_ros.control.move_group.planning.arms import Arms
from mink_warp_ros.control.move_group.planning.constraints import Constraints
from mink_warp_ros.control.move_group.planning.moves import Moves
from mink_warp_ros.control.move_group.planning.requests import Request, Way
from mink_warp_ros.control.move_group.scene.view import SceneView
from mink_warp_ros.control.move_group.semantics import RobotSemantics
from mink_warp_ros.model.files.notes import Inline
from mink_warp_ros.model.group import JointGroup


class Robot:
    """A model with one group. With no scene, it compiles quickly."""

    def __init__(self, model, entries, frames, scene=None):
        srdf = Inline("the SRDF", f'<robot name="toy"><group name="all">{entries}</group></robot>')
        semantics = RobotSemantics(model, srdf)
        self.model, self.arms = (
            model,
            Arms(semantics, JointGroup(semantics.tree, []), scene, dict, frames),
        )

    def joints(self, tolerance=1e-4, **positions):
        return joints(positions, tolerance, self.arms)

    def plan(self, q0, goal):
        """Returns the configurations at the plan's knots."""
        view = SceneView.of(self.model, q0)
        motion = Moves(self.arms).plan(Request("all", [goal], timeout=PATIENT), view)
        return self.arms.group("all").joints.configurations(motion.trajectory.knots[:, 0], view.q)


@pytest.fixture(scope="module")
def turret(tmp_path_factory):
    (path := tmp_path_factory.mktemp("turret") / "turret.urdf").write_text(TURRET)
    return Robot(mw.load_model(path), '<chain base_link="base" tip_link="tip"/>', ["tip"])


def test_a_continuous_joint_goes_the_short_way_and_whole_turns_do_not_count(turret):
    q0 = [3.0 + 2 * math.tau, 0.0, 0.0, 0.0]
    assert turret.plan(q0, turret.joints(spin=-3.0))[-1, 0] == pytest.approx(3 * math.tau - 3.0)
    assert len(turret.plan(q0, turret.joints(spin=3.0))) == 1


def test_a_mimic_joint_binds_its_leader(turret):
    for goal in (turret.joints(knuckle=0.8), turret.joints(bend=0.4, knuckle=0.8)):
        assert turret.plan(np.zeros(4), goal)[-1] == pytest.approx([0.0, 0.0, 0.4, 0.8])
    goal = turret.joints(bend=0.4, knuckle=0.4)
    refused("INVALID_GOAL_CONSTRAINTS", "'bend' and its mimic", turret.plan, np.zeros(4), goal)


def test_an_arm_with_few_joints_uses_the_tolerance_that_it_is_given(turret):
    (pose,), tip = (
        poses_of(turret.model, "tip", [[1.0, 0.5, -0.3, -0.6]]),
        turret.arms.links.named("tip"),
    )
    askew = turned(pose, Rotation.from_rotvec([0.05, 0.05, -0.05]))
    at, loose = position(pose, on=tip), orientation(askew, (0.1,) * 3, True, on=tip)
    (end,) = poses_of(
        turret.model, "tip", turret.plan(np.zeros(4), Constraints((), [at], [loose]))[-1:]
    )
    assert math.dist(end[4:], pose[4:]) <= 1e-4 and turn_errors(loose, end).max() <= 0.1
    tight = Constraints((), [at], [orientation(askew, on=tip)])
    refused("NO_IK_SOLUTION", "out of reach", turret.plan, np.zeros(4), tight)


def two_arms():
    spec = mujoco.MjSpec.from_string(TWO_ARMS)
    for i, body in enumerate(spec.bodies):
        body.name = body.name or f"body{i}"
    return spec


def test_two_arms_meet_a_goal_for_each_and_one_that_has_none_stays_still():
    model, sides = (spec := two_arms()).compile(), ("left", "right")
    robot = Robot(model, "".join(f'<joint name="{x.name}"/>' for x in spec.joints), sides)
    q0, q1 = np.zeros(7), np.array([0.3, 0.4, -0.5, 0.2, -0.3, -0.6, 0.4])
    poses = [poses_of(model, side, [q1])[0] for side in sides]
    goals = [position(pose, on=robot.arms.links.named(side)) for pose, side in zip(poses, sides)]
    end = robot.plan(q0, Constraints(positions=goals))[-1:]
    for side, pose in zip(sides, poses):
        assert math.dist(poses_of(model, side, end)[0, 4:], pose[4:]) <= 1e-4
    assert not robot.plan(q0, Constraints(positions=goals[:1]))[:, 4:].any()
    goal = robot.joints(waist=0.3)._replace(positions=goals[:1])
    assert robot.plan(q0, goal)[-1, 0] == pytest.approx(0.3, abs=1e-4)
    relative = Constraints(positions=[goals[0]._replace(carrier=goals[1].link.body)])
    refused("INVALID_GOAL_CONSTRAINTS", "moves apart", robot.plan, q0, relative)


def test_a_dictated_path_keeps_the_whole_margin_from_another_arm():
    """The node would not execute one that did not."""
    model, goal = (
        two_arms().compile(),
        {"left_swing": -0.47, "left_lift": -0.31, "left_elbow": -0.56},
    )
    scene, q0 = mw.CollisionScene(model), np.array([1.1, 0.74, 0.22, 1.1, 0.91, -0.7, 1.17])
    line = np.linspace(q0, [q0[0], *goal.values(), *q0[4:]], 200)
    assert 0.005 < scene.clearance(line, exact=True).min() < 0.009 < scene.margin
    robot = Robot(model, "".join(f'<joint name="{x}"/>' for x in goal), ["left"], scene)
    request = Request("all", [robot.joints(**goal)], timeout=PATIENT, way=Way.PTP)
    plan = Moves(robot.arms).plan
    refused("PLANNING_FAILED", "within the margin", plan, request, SceneView.of(scene, q0))
