"""Which solution of a pose a move ends at."""

import numpy as np
import pytest
from planning_support import ARM, DOWN, HOME, PATIENT, arm_planner, poses_of
from scipy.spatial.transform import Rotation
from toy_robots import chain

import mink_warp_ros as mw

# A cobot with an offset wrist: each joint's origin, axis and range.
COBOT = [
    ("0 0 0.16", "0 0 1", 6.28),
    ("0 0.138 0", "0 1 0", 6.28),
    ("0.425 -0.131 0", "0 1 0", 3.14),
    ("0.39 0 0", "0 1 0", 6.28),
    ("0 0.127 0", "0 0 -1", 6.28),
    ("0 0 -0.1", "0 1 0", 6.28),
]
COBOT_HOME = np.array([0, -1.57, 1.57, -1.57, -1.57, 0])


@pytest.fixture(scope="module")
def cobot():
    model = mw.load_model(chain(COBOT, 'xyz="0 0.1 0" rpy="-1.5707963 0 0"'))
    return mw.MotionPlanner(model, "tool", collisions=False, timeout=PATIENT)


@pytest.fixture(scope="module")
def seven():
    """Its shoulder and its wrist each have three axes that meet in a point."""
    kinds = [("0 0 1", 3.0), ("0 1 0", 2.3)]
    lengths = 0.16, 0.2, 0.2, 0.22, 0.18, 0.22, 0.08
    joints = [(f"0 0 {z}", *kinds[i % 2]) for i, z in enumerate(lengths)]
    model = mw.load_model(chain(joints, 'xyz="0 0 0.05"'))
    return mw.MotionPlanner(model, "tool", collisions=False, timeout=PATIENT)


def picks(count=200):
    """Poses above a table, pointing down, with any spin."""
    rng = np.random.default_rng(0)
    bearing, radius, height, spin = rng.uniform(
        (-1.3, 0.35, 0.3, -np.pi), (1.3, 0.65, 0.45, np.pi), (count, 4)
    ).T
    turns = Rotation.from_rotvec(spin[:, None] * [0, 0, 1]) * Rotation.from_quat(
        DOWN, scalar_first=True
    )
    places = radius * np.cos(bearing), radius * np.sin(bearing), height
    return np.column_stack([turns.as_quat(scalar_first=True), *places])


def ends(planner, q, poses):
    """The end of each move, which is the start of the next."""
    return np.array([q := planner.to_pose(q, pose).trajectory.knots[-1, 0] for pose in poses])


def test_a_cobot_keeps_its_shoulder_elbow_and_wrist_from_pick_to_pick(cobot):
    q = ends(cobot, COBOT_HOME, picks())
    assert abs(q[:, 0]).max() < 2.0 and (np.sin(q[:, 2]) > 0).all()
    np.testing.assert_allclose(q[:, 4], -np.pi / 2, atol=0.01)


def test_another_branch_is_taken_if_it_is_much_quicker(cobot):
    start = np.array([0, -1.3, 1.6, -1.2, 0.3, 0])
    flipped = start - np.eye(6)[4] * 0.6  # On the start's branch, the wrist would turn by π.
    (end,) = ends(cobot, start, poses_of(cobot.model, "tool", [flipped]))
    np.testing.assert_allclose(end, flipped, atol=0.01)


def test_a_joint_with_two_turns_takes_the_one_that_is_far_from_its_limit(cobot):
    start, goal = COBOT_HOME + np.eye(6)[5] * 3.3, COBOT_HOME + np.eye(6)[5] * 6.27
    (end,) = ends(cobot, start, poses_of(cobot.model, "tool", [goal]))
    assert end[5] == pytest.approx(6.27 - 2 * np.pi, abs=0.01)


def test_a_seven_joint_arm_ends_away_from_its_limits():
    planner = arm_planner()
    q = np.array([planner.to_pose(HOME, pose).trajectory.knots[-1, 0] for pose in picks()])
    assert np.minimum(q - ARM.jnt_range[:, 0], ARM.jnt_range[:, 1] - q).min() > 0.1


def test_a_seven_joint_arm_seldom_flips_its_wrist(seven):
    q = ends(seven, np.array([0, 0.5, 0, 1.4, 0, 1.2, 0]), picks() + np.eye(7)[4] * 0.05)
    elbow, wrist = (np.diff(np.sign(q[:, [3, 5]]), axis=0) != 0).sum(axis=0)
    assert elbow == 0 and wrist <= 6


def test_a_solution_with_a_straight_wrist_loses_to_one_that_is_a_little_slower(cobot):
    start = np.array([-1.6, -np.pi / 2, 0, -np.pi / 2, 0, 0])  # Upright: on every branch at once.
    straight = np.array([0, -1.9, 1.2, -0.9, 0.02, 0])
    motion = cobot.to_pose(start, poses_of(cobot.model, "tool", [straight])[0]).trajectory
    assert abs(np.sin(motion.knots[-1, 0, 4])) > 0.5
    assert 1.0 < motion.duration / cobot.to_joints(start, straight).trajectory.duration < 1.3
