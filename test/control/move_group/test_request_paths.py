"""Cartesian paths, Pilz's planners and their sequences, judged by MuJoCo."""

import math

import numpy as np
import pytest
from move_group_support import (
    BENT,
    arms,
    at_pose,
    checked,
    empty_scene,
    joints,
    link,
    plan,
    position,
    raise_until,
    refused,
    request,
    rotations,
    shifted,
    tool,
    turned,
    view,
)
from planning_support import HOME, gaps
from scipy.spatial.transform import Rotation

from mink_warp_ros.control.move_group.planning.cartesian import CartesianRequest, plan_cartesian
from mink_warp_ros.control.move_group.planning.constraints import Constraints
from mink_warp_ros.control.move_group.planning.moves import Moves
from mink_warp_ros.control.move_group.planning.pilz import read_limits
from mink_warp_ros.control.move_group.planning.requests import Scaling, ThirdPoint, Way
from mink_warp_ros.control.move_group.planning.sequences import Item, plan_sequence
from mink_warp_ros.control.scene.seen_names import POINTS
from mink_warp_ros.exceptions import InvalidArgument

START = tuple(tool(HOME).tolist())


@pytest.fixture(autouse=True)
def scene():
    return empty_scene()


def cartesian(*shifts, step=0.01, **options):
    waypoints = [shifted(START, *shift) for shift in shifts]
    return plan_cartesian(
        arms(), CartesianRequest("arm", link(), waypoints, step, **options), view()
    )


def off_lines(q, *shifts):
    """The metres from the tool to lines that lead from its start through some shifts."""
    points, corners = tool(q)[:, 4:] - START[4:], np.array([(0, 0, 0), *shifts], float)
    away = []
    for a, b in zip(corners, corners[1:]):
        share = ((points - a) @ (b - a) / ((b - a) @ (b - a))).clip(0, 1)[:, None]
        away.append(np.linalg.norm(a + share * (b - a) - points, axis=1))
    return np.min(away, axis=0)


def pace(motion):
    """The tool's speeds, angular speeds and accelerations along its path."""
    times, interval = np.linspace(0.0, motion.trajectory.duration, 1500, retstep=True)
    poses = tool(motion.trajectory.at(times)[0])
    speeds = np.linalg.norm(np.diff(poses[:, 4:], axis=0), axis=1) / interval
    turning = (rotations(poses[1:]) * rotations(poses[:-1]).inv()).magnitude() / interval
    return speeds, turning, abs(np.diff(speeds)) / interval


def test_a_cartesian_path_keeps_to_its_lines_with_points_at_max_step():
    shifts = (0.1, 0, 0), (0.1, 0.2, 0), (0.1, 0.2, -0.2)
    motion, fraction = cartesian(*shifts, step=0.005, scaling=Scaling(0.3, 0.5))
    q = checked(motion, scales=(0.3, 0.5, 0.5))
    assert fraction == 1.0 and off_lines(q, *shifts).max() < 5e-4
    assert math.dist(tool(q[-1])[4:], shifted(START, *shifts[-1])[4:]) < 1e-4
    points = tool(motion.trajectory.knots[:, 0])[:, 4:]
    assert np.linalg.norm(np.diff(points, axis=0), axis=1).max() < 0.0075


def test_a_cartesian_path_keeps_to_max_cartesian_speed():
    assert 0.049 < pace(cartesian((0.1, 0, 0), scaling=Scaling(speed=0.05))[0])[0].max() <= 0.05


def test_waypoints_that_go_nowhere_count_as_followed():
    assert cartesian((0, 0, 0), (0.1, 0, 0), (0.1, 0, 0))[1] == cartesian((0, 0, 0))[1] == 1.0


def test_the_fraction_counts_lines_and_not_their_lengths():
    motion, fraction = cartesian((0.01, 0, 0), (2.01, 0, 0))
    gone = tool(checked(motion)[-1])[4] - START[4]
    assert gone > 0.3 and fraction == pytest.approx((1 + (gone - 0.01) / 2) / 2, abs=1e-3)
    assert "pose 2" in motion.remark


def test_a_blocked_path_ends_a_margin_short_unless_collisions_are_not_avoided(scene):
    scene.add_box("table", (0.4, 0.0, 0.3), (0.2, 0.3, 0.05))
    motion, fraction = cartesian((0, 0, -0.3))
    assert 0.3 < fraction < 0.9 and "table" in motion.remark
    assert gaps(scene, checked(motion)[::10]).min() > 0.018
    motion, fraction = cartesian((0, 0, -0.3), avoid_collisions=False)
    assert fraction == 1.0 and "collides" in motion.remark


def test_a_line_may_pass_inside_the_margin_and_says_so(scene):
    scene.add_sphere("ball", shifted(START, 0.0, 0.15, -0.2)[4:], 0.01)
    passing = cartesian((0, 0.15, 0))[0].trajectory.knots[-1, 0]
    raise_until(scene, "ball", passing, 0.005)
    motion, fraction = cartesian((0, 0.3, 0))
    assert fraction == 1.0 and "inside the collision margin" in motion.remark
    assert 0.0 < gaps(scene, checked(motion)[::5]).min() < 0.01


def test_a_cartesian_path_ends_where_its_constraints_do():
    box = Constraints(positions=[position((1, 0, 0, 0, *START[4:]), "box", (0.2, 0.2, 0.2))])
    motion, fraction = cartesian((0.2, 0, 0), path=box)
    assert 0.48 < fraction <= 0.5 and "path constraints" in motion.remark
    motion, fraction = cartesian((0, 0.3, 0), path=joints({"joint1": 0.0}, 0.1))
    assert 0.0 < fraction < 1.0 and abs(checked(motion)[:, 0]).max() <= 0.1


def test_a_path_with_no_step_is_refused_and_one_from_a_collision_goes_nowhere(scene):
    refused("FAILURE", "max_step", cartesian, (0.1, 0, 0), step=0.0)
    scene.add_sphere("ball", START[4:], 0.05)
    motion, fraction = cartesian((0.1, 0, 0))
    assert fraction == 0.0 and len(motion.trajectory.times) == 1 and "ball" in motion.remark


def test_planner_ids_of_other_planners_are_accepted():
    assert Way.of("ompl", "RRTConnectkConfigDefault") is Way.of("", "") is Way.FREE
    assert Way.of("pilz_industrial_motion_planner", "") is Way.of("", "PTP") is Way.PTP
    refused("INVALID_MOTION_PLAN", "'Lin'", Way.of, "pilz_industrial_motion_planner", "Lin")


def test_ptp_is_straight_in_joint_space_and_never_goes_round(scene):
    for goal in (joints(BENT), at_pose(tool(BENT))):
        q = checked(plan(goal, way=Way.PTP, scaling=Scaling(0.5, 0.5)), scales=(0.5,) * 3) - HOME
        assert abs(q - np.outer(q[:, 0] / q[-1, 0], q[-1])).max() < 1e-9
    scene.add_sphere("ball", tool((HOME + BENT) / 2)[4:], 0.02)
    refused("PLANNING_FAILED", "straight way .*ball", plan, joints(BENT), way=Way.PTP)
    scene.move("ball", tool(BENT)[4:])
    refused("GOAL_IN_COLLISION", "ball", plan, joints(BENT), way=Way.PTP)


@pytest.mark.parametrize("factor", [0.1, 0.4])
def test_lin_keeps_the_cartesian_limits_and_reaches_its_speed(factor):
    motion = plan(
        at_pose(shifted(START, 0.2, 0.3, -0.2)), way=Way.LIN, scaling=Scaling(factor, factor)
    )
    assert off_lines(checked(motion), (0.2, 0.3, -0.2)).max() < 5e-4
    speeds, _, accelerations = pace(motion)
    assert 0.95 * factor < speeds.max() <= factor and accelerations.max() <= 2.25 * factor


@pytest.mark.parametrize("shift", [0.0, 0.05])
def test_lin_turns_no_faster_than_max_rot_vel(shift):
    goal = turned(shifted(START, shift, 0, 0), Rotation.from_rotvec([0, 0, 1.0]))
    assert (
        0.25 < pace(plan(at_pose(goal), way=Way.LIN, scaling=Scaling(0.2, 1.0)))[1].max() <= 0.314
    )


def test_lin_to_joints_goes_to_their_pose_and_other_goals_are_refused():
    end = tool(checked(plan(joints(BENT), way=Way.LIN))[-1], "link7")
    assert math.dist(end[4:], tool(BENT, "link7")[4:]) < 1e-4
    goal = Constraints(positions=[position(START)])
    refused("INVALID_GOAL_CONSTRAINTS", "LIN takes one goal", plan, goal, way=Way.LIN)


@pytest.mark.parametrize("third, sweep", [((0.1, 0, 0), 0.5), ((0.2, 0, 0), 1.5)])
def test_circ_goes_the_short_way_about_a_center_and_through_an_interim_point(third, sweep):
    point = ThirdPoint(shifted(START, *third)[4:], sweep < 1, None)
    motion = plan(at_pose(shifted(START, 0.1, 0.1, 0)), way=Way.CIRC, third=point)
    points = tool(checked(motion))[:, 4:] - shifted(START, 0.1, 0, 0)[4:]
    assert abs(np.linalg.norm(points, axis=1) - 0.1).max() < 5e-4
    length = np.linalg.norm(np.diff(points, axis=0), axis=1).sum()
    assert length == pytest.approx(0.1 * math.pi * sweep, rel=0.01)


def test_circles_that_are_none_are_refused():
    goal = at_pose(shifted(START, 0.2, 0, 0))
    for words, third in (("center' or 'interim", None), ("from its center", 0.05), ("line", 0.1)):
        third = third and ThirdPoint(shifted(START, third, 0, 0)[4:], True, None)
        refused("INVALID_MOTION_PLAN", words, plan, goal, way=Way.CIRC, third=third)


def sequence(*items):
    made = [
        Item("arm", lambda _, g=goal, w=way: request(g, way=w, scaling=Scaling(0.2, 0.5)), blend)
        for goal, way, blend in items
    ]
    return plan_sequence(Moves(arms()), made, view())


@pytest.mark.parametrize("blend", [0.0, 0.04])
def test_a_sequence_passes_its_goals_within_their_radii(blend):
    shifts = (0.15, 0, 0), (0.15, 0.2, 0), (0.15, 0.2, -0.2)
    goals, ways = [shifted(START, *x) for x in shifts], (Way.PTP, Way.LIN, Way.LIN)
    items = [(at_pose(goal), way, blend) for goal, way in zip(goals, ways)]
    (motion,) = sequence(*items, (joints(HOME), Way.PTP, 0.0))
    q, speeds = checked(motion), pace(motion)[0]
    assert np.allclose(q[-1], HOME) and (speeds[100:-100].min() > 0.005) == bool(blend)
    for goal in goals:
        assert np.linalg.norm(tool(q)[:, 4:] - goal[4:], axis=1).min() <= blend + 1e-3


def test_a_sequence_names_the_item_that_fails():
    near, far = (at_pose(shifted(START, x, 0, 0)) for x in (0.1, 3.0))
    refused("NO_IK_SOLUTION", "item 1: ", sequence, (near, Way.LIN, 0.0), (far, Way.PTP, 0.0))
    refused("INVALID_MOTION_PLAN", "item 0: .*last must be 0", sequence, (near, Way.LIN, 0.1))
    assert sequence() == []


def test_only_the_pairs_that_a_line_brings_too_near_lose_their_margin(scene):
    scene.add_sphere("ball", shifted(START, 0.0, 0.15, -0.2)[4:], 0.01)
    raise_until(scene, "ball", cartesian((0, 0.15, 0))[0].trajectory.knots[-1, 0], 0.005)
    scene.add_sphere("far", (2.0, 0.0, 0.0), 0.01)
    motion = plan(at_pose(shifted(START, 0, 0.3, 0)), way=Way.LIN)
    assert "margin of" in motion.remark and "'ball'" in motion.remark and "far" not in motion.remark


def test_a_line_keeps_the_whole_margin_from_what_a_camera_has_seen(scene):
    """The node would not execute one that did not."""
    scene.add_sphere(POINTS, shifted(START, 0.0, 0.15, -0.2)[4:], 0.01)
    raise_until(scene, POINTS, cartesian((0, 0.15, 0))[0].trajectory.knots[-1, 0], 0.005)
    motion, fraction = cartesian((0, 0.3, 0))
    assert 0.0 < fraction < 0.5 and gaps(scene, checked(motion)[::5]).min() > 0.0199
    refused("PLANNING_FAILED", POINTS, plan, at_pose(shifted(START, 0, 0.3, 0)), way=Way.LIN)


@pytest.mark.parametrize("way", [Way.PTP, Way.LIN])
def test_pilz_refuses_a_goal_just_past_a_limit(way):
    goal = joints({"joint7": 2.95})
    refused("INVALID_GOAL_CONSTRAINTS", "2.95 is outside .* 'joint7'", plan, goal, way=way)


def test_lin_says_so_if_it_ends_on_other_joints_than_its_goal():
    assert "outside the goal's tolerances" in plan(joints(BENT), way=Way.LIN).remark
    assert plan(joints(BENT, 1.5), way=Way.LIN).remark == ""


def test_the_velocity_factor_scales_lins_own_speed_limit():
    scaling = Scaling(0.2, 1.0, 0.25, link())
    speeds = pace(plan(at_pose(shifted(START, 0.1, 0, 0)), way=Way.LIN, scaling=scaling))[0]
    assert 0.0475 < speeds.max() <= 0.05


@pytest.mark.parametrize("shift", [0.0, 0.05])
def test_a_lin_that_turns_keeps_its_acceleration_factor(shift):
    goal = turned(shifted(START, shift, 0, 0), Rotation.from_rotvec([0, 0, 1.0]))
    motion = plan(at_pose(goal), way=Way.LIN, scaling=Scaling(0.3, 0.1))
    rates = abs(np.diff(pace(motion)[1])) * 1499 / motion.trajectory.duration
    assert 0.8 < rates.max() / (0.1 * 2.25 * 1.57) <= 1.0


def test_cartesian_limits_are_never_made_up_for_a_file_that_states_some():
    head = "robot_description_planning.cartesian_limits"
    good = {f"{head}.max_trans_vel": 0.1, f"{head}.max_rot_vel": 1, f"{head}.max_trans_acc": 2.0}
    assert read_limits(good | {f"{head}.max_trans_dec": -0.5}) == (0.1, 1.0, 0.5)
    for words, given in (
        ("max_trans_speed.*max_trans_vel", good | {f"{head}.max_trans_speed": 0.1}),
        ("max_rot_vel' must be a number", {f"{head}.max_trans_vel": 0.1}),
        ("cartesian_limits' is none", {head: "max_trans_vel:0.1"}),
    ):
        with pytest.raises(InvalidArgument, match=words):
            read_limits(given)
