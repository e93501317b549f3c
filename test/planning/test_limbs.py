"""Two arms on a torso: what is given no goal stays still, on a way that has to be searched for."""

from functools import cache

import numpy as np
import pytest
from planning_support import PATIENT, check_failure, check_motion, gaps, poses_of
from toy_robots import TWO_ARMS

import mink_warp_ros as mw

ON_A_RAIL = TWO_ARMS.replace('"pelvis">', '"pelvis"><joint name="rail" type="slide" axis="1 0 0"/>')
HANDS, OTHERS = ["left", "right"], [0, 1, 5, 6, 7]
START = np.array([0.0, 0.1, 0.0, 0.0, 0.0, -0.4, 0.1, 0.2])
GOAL = START + np.eye(8)[2] * 1.3


@cache
def _planner():
    model = mw.load_model(ON_A_RAIL)
    scene = mw.CollisionScene(model, margin=5e-3)
    return mw.MotionPlanner(model, HANDS, collisions=scene, orientation_axes="", timeout=PATIENT)


@pytest.fixture
def planner():
    planner = _planner()
    for name in list(planner.collisions.obstacles):
        planner.collisions.remove(name)
    planner.seed = 0
    return planner


def place(planner, hand, q):
    return poses_of(planner.model, hand, np.atleast_2d(q))[:, 4:].squeeze()


def block_the_left_arm(planner):
    planner.collisions.add_sphere("ball", place(planner, "left", (START + GOAL) / 2), 0.03)
    assert gaps(planner.collisions, np.array([START, GOAL]), ON_A_RAIL).min() < 0


def test_two_arms_on_a_torso_on_a_rail_pass_a_bar(planner):
    scene = planner.collisions
    scene.add_capsule("post", (0, 0.42, 0.2), 5e-4, 0.5)
    q0 = np.array([-0.8, 0, 1.2, 0, 0, -0.4, 0, 0])
    q1 = np.array([0.8, 0.3, 1.2, -0.3, 0.2, 0.5, -0.5, 0.4])
    assert gaps(scene, np.array([q0, q1]), ON_A_RAIL).min() < 0
    targets = np.array([place(planner, hand, q1) for hand in HANDS])
    for result in planner.to_joints(q0, q1), planner.to_pose(q0, targets):
        q = check_motion(planner, result, q0)
        ends = np.array([place(planner, hand, q[-1]) for hand in HANDS])
        assert np.linalg.norm(ends - targets, axis=1).max() <= 1e-4
        assert gaps(scene, q, ON_A_RAIL).min() >= 5e-3 - 1e-5


def test_the_joints_are_split_into_limbs(planner):
    arms = [tuple(f"{side}_{joint}" for joint in ("swing", "lift", "elbow")) for side in HANDS]
    assert planner.limbs == (("rail", "waist"), *arms)


def test_an_arm_with_no_goal_or_at_its_goal_stays_exactly_still(planner):
    block_the_left_arm(planner)
    target, here = place(planner, "left", GOAL), place(planner, "right", START)
    line = np.array([target, target + [0, 0, 0.03]])
    for planner.seed in range(3):
        for result, end in (
            (planner.to_joints(START, {"left_swing": GOAL[2]}), target),
            (planner.to_joints(START, GOAL), target),
            (planner.to_pose(START, {"left": target}), target),
            (planner.to_pose(START, [target, here]), target),
            (planner.along(START, {"left": line}), line[1]),
        ):
            q = check_motion(planner, result, START)
            knots = result.trajectory.knots[..., OTHERS]
            assert (knots[:, 0] == START[OTHERS]).all() and not knots[:, 1:].any()
            assert np.linalg.norm(place(planner, "left", q[-1]) - end) <= 1e-4
            assert gaps(planner.collisions, q, ON_A_RAIL, step=0.02).min() >= 5e-3 - 1e-5
        assert (planner.find_path(START, {"left_swing": 1.3}).q[:, OTHERS] == START[OTHERS]).all()


def test_a_shared_joint_moves_only_if_both_frames_have_a_pose(planner):
    far, here = place(planner, "left", START) + [0.25, 0, 0], place(planner, "right", START)
    check_failure(planner.to_pose(START, {"left": far}), "OUT_OF_REACH", "waist", "pose for right")
    end = check_motion(planner, planner.to_pose(START, {"left": far, "right": here}), START)[-1]
    assert (
        np.linalg.norm(
            [place(planner, "left", end) - far, place(planner, "right", end) - here], axis=1
        ).max()
        <= 1e-4
    )


def test_an_arm_with_no_goal_only_brakes_if_it_is_in_motion(planner):
    target = place(planner, "left", GOAL)
    for call, goal in (planner.to_pose, {"left": target}), (planner.to_joints, {"left_swing": 1.3}):
        q = check_motion(planner, call(START, goal, velocity=np.eye(8)[5] * 0.5), START, False)
        assert (np.diff(q[:, 5]) >= -1e-12).all() and q[-1, 5] - START[5] < 0.04
        assert np.linalg.norm(place(planner, "left", q[-1]) - target) <= 1e-4


def test_a_held_joint_may_be_a_hair_out_of_range(planner):
    start, goal = START.copy(), GOAL.copy()
    start[1] = goal[1] = 1.408
    result = planner.to_pose(start, {"left": place(planner, "left", goal)})
    np.testing.assert_allclose(result.trajectory.knots[-1, 0], goal, atol=1e-3)
    assert (result.trajectory.knots[:, 0, 1] == 1.408).all()


def still_while(result, segment, entries):
    """Whether some joints stand still throughout a segment."""
    times = np.linspace(*(0.0, *result.times)[segment : segment + 2], 50)
    return not result.trajectory.at(times)[1][:, entries].any()


def test_a_sequence_moves_the_arms_in_turn_and_together(planner):
    starts = {hand: place(planner, hand, START) for hand in HANDS}
    up, out = np.array([0.0, 0.0, 0.05]), np.array([0.04, 0.0, 0.0])
    segments = [
        mw.Line(shift={"left": up}, speed=0.2),
        mw.Line(shift={"right": up}, speed=0.2, blend=0.01),
        mw.Line(shift=out, speed=0.2, blend=0.01),
        mw.Arc(
            {hand: x + 0.5 * up + 1.3 * out for hand, x in starts.items()},
            {hand: x + out for hand, x in starts.items()},
            blend=0.01,
        ),
        mw.ToJoints(START),
    ]
    result = planner.through(START, segments)
    q = check_motion(planner, result, START)
    assert gaps(planner.collisions, q[::20], ON_A_RAIL).min() >= 5e-3 - 1e-5
    assert result.stops == result.times[:1] and planner.is_clear(result.trajectory)
    assert still_while(result, 0, OTHERS) and not still_while(result, 1, OTHERS)
    for hand, start in starts.items():
        ways = place(planner, hand, q[: round(1e3 * result.times[2])]) - start
        corner = np.linalg.norm(ways - up, axis=1) <= 0.01
        end = np.linalg.norm(ways - up - out, axis=1) <= 0.01
        off = np.minimum(abs(ways[:, :2]).max(axis=1), abs(ways - up)[:, 1:].max(axis=1))
        assert end[-1] and off[~corner & ~end].max() <= 5e-4


def test_two_arms_lift_a_part_each_from_the_same_table(planner):
    scene, q0 = planner.collisions, np.array([0.0, 0.0, 0.0, -0.3, 0.3, 0.0, -0.3, 0.3])
    segments = []
    for hand, depth in zip(HANDS, (1e-4, 3e-4)):
        x, y, z = place(planner, hand, q0)
        scene.add_sphere(f"{hand} part", (x, y, z - 0.05 - depth), 0.02)
        segments.append(mw.Attach(f"{hand} part", hand))
    scene.add_box("table", (x, 0.0, z - 0.08), (0.05, 0.3, 0.01))
    result = planner.through(q0, [*segments, mw.Line(shift=(0.0, 0.0, 0.05))])
    check_motion(planner, result, q0)
    assert planner.is_clear(result.trajectory)
    sinking = mw.Line(shift={"left": (0.0, 0.0, 0.05), "right": (0.0, 0.0, -0.005)})
    check_failure(planner.through(q0, [*segments, sinking]), "CANNOT_FOLLOW", "'right part'")


def test_a_part_that_is_handed_over_moves_with_the_second_arm(planner):
    scene, up = planner.collisions, (0.0, 0.0, 0.06)
    middle = (place(planner, "left", START) + place(planner, "right", START)) / 2
    scene.add_sphere("part", middle, 0.01)
    scene.add_sphere("ball", middle + up, 0.02)
    handover = [mw.Attach("part", "left"), mw.Attach("part", "right")]
    check_motion(planner, planner.through(START, [*handover, mw.Line(shift={"left": up})]), START)
    result = planner.through(START, [*handover, mw.Line(shift={"right": up})])
    check_failure(result, "CANNOT_FOLLOW", "segment 2", "'part' and 'ball'")
