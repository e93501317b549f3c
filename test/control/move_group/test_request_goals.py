"""Goals and path constraints of MoveIt's requests, judged by MuJoCo and SciPy."""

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
    orientation,
    plan,
    position,
    raise_until,
    refused,
    rotations,
    shifted,
    tool,
    turn_errors,
    turned,
    view,
)
from planning_support import HOME, gaps
from scipy.spatial import Delaunay
from scipy.spatial.transform import Rotation

from mink_warp_ros.control.move_group.planning.constraints import Constraints, Position
from mink_warp_ros.control.move_group.planning.regions import Region
from mink_warp_ros.control.move_group.planning.requests import Scaling, Way
from mink_warp_ros.transforms import IDENTITY

AT_HOME = tuple(tool(HOME).tolist())
LEFT, RIGHT = (HOME + np.eye(7)[0] * turn for turn in (0.9, -0.9))
TILTED = turned(IDENTITY, Rotation.from_rotvec([0.4, -0.9, 0.3]))


@pytest.fixture(autouse=True)
def scene():
    return empty_scene()


def test_orientations_are_tested_as_scipy_does():
    random, verdicts = np.random.default_rng(0), set()
    for i in range(200):
        q, target = random.uniform(-2, 2, (2, 7))
        tolerances = tuple(random.uniform(0.5, 3.0, 3))
        constraint = orientation(tool(target), tolerances, i % 2 == 0, TILTED)
        errors, verdict = turn_errors(constraint, tool(q)), constraint.test(arms().links.at(q))
        assert verdict == ((errors <= tolerances).all(), pytest.approx(errors.sum()))
        verdicts.add(verdict.is_met)
    assert verdicts == {True, False}


def test_regions_hold_what_their_shapes_do():
    random, pose = np.random.default_rng(0), shifted(TILTED, 0.3, 0.1, -0.2)
    own, corners = random.uniform(-0.3, 0.3, (300, 3)), random.uniform(-0.3, 0.3, (12, 3))
    cylinder = (abs(own[:, 2]) <= 0.1) & (np.hypot(*own.T[:2]) <= 0.25)
    for region, inside in (
        (Region.primitive("sphere", [0.2], pose), np.linalg.norm(own, axis=1) <= 0.2),
        (Region.primitive("box", [0.2, 0.4, 0.5], pose), (abs(own) <= [0.1, 0.2, 0.25]).all(1)),
        (Region.primitive("cylinder", [0.2, 0.25], pose), cylinder),
        (Region.mesh(corners, pose), Delaunay(corners).find_simplex(own) >= 0),
    ):
        points = rotations(pose).apply(own) + pose[4:]
        assert [*map(region.holds, points.tolist())] == inside.tolist() and inside.any()


def test_a_joint_goal_is_met_exactly_at_its_scaling_factors(scene):
    scene.add_box("post", (0.35, 0.0, 0.5), (0.03, 0.03, 0.3))
    q = checked(plan(joints(RIGHT), start=LEFT, scaling=Scaling(0.1, 0.2)), LEFT, (0.1, 0.2, 0.2))
    np.testing.assert_allclose(q[-1], RIGHT, atol=1e-12)
    assert gaps(scene, q[::10]).min() > 0.0199


def test_factors_of_zero_mean_one_and_bad_ones_are_refused():
    assert Scaling.of(0.0, 7.0, -1.0, None) == Scaling()
    for bad in (-0.1, math.nan, 1e-9):
        refused("INVALID_MOTION_PLAN", "max_velocity_scaling_factor", Scaling.of, bad, 1, 0, None)


def test_joints_that_a_goal_leaves_out_end_where_they_began():
    assert np.allclose(checked(plan(joints({"joint1": 0.9})))[-1], LEFT)


def test_a_start_that_meets_the_goal_gives_one_point():
    for goal in (joints(HOME + 5e-5), at_pose(AT_HOME)):
        assert len(plan(goal).trajectory.times) == 1


def test_a_goal_just_past_a_limit_goes_to_it_and_one_in_degrees_is_refused():
    motion = plan(joints({"joint1": 2.95}))
    assert checked(motion)[-1, 0] == pytest.approx(2.8973) and "its limit" in motion.remark
    refused("GOAL_STATE_INVALID", "90 is outside .* 'joint1'", plan, joints({"joint1": 90.0}))


def test_a_wide_joint_window_is_used_where_its_middle_collides(scene):
    scene.add_sphere("ball", tool(LEFT)[4:], 0.03)
    refused("GOAL_IN_COLLISION", "ball", plan, joints({"joint1": 0.9}))
    assert 0.1 < abs(checked(plan(joints({"joint1": 0.9}, 0.6)))[-1, 0] - 0.9) <= 0.6


@pytest.mark.parametrize("tolerances", [(1e-4, 1e-3), (1e-6, 1e-6)])
def test_poses_of_an_offset_point_are_met_within_their_own_tolerances(tolerances):
    point, random = (0.02, -0.03, 0.15), np.random.default_rng(1)
    for q1 in BENT + random.uniform(-0.5, 0.5, (8, 7)):
        pose = tool(q1, "link7")
        where = shifted(pose, *rotations(pose).apply(point))
        at = position(where, size=tolerances[:1], on=link("link7"), point=point)
        turn = orientation(pose, tolerances[1:] * 3, on=link("link7"))
        end = tool(checked(plan(Constraints((), [at], [turn])))[-1], "link7")
        assert math.dist(end[4:] + rotations(end).apply(point), where[4:]) <= tolerances[0]
        assert turn_errors(turn, end).max() <= tolerances[1]


def test_a_position_alone_and_an_orientation_alone_are_goals():
    pose = tool(BENT)
    end = tool(checked(plan(Constraints(positions=[position(pose)])))[-1])
    assert math.dist(end[4:], pose[4:]) <= 1e-4
    for is_euler in (True, False):
        turn = orientation(turned(AT_HOME, Rotation.from_rotvec([0, -1, 0])), is_euler=is_euler)
        end = tool(checked(plan(Constraints(orientations=[turn])))[-1])
        assert turn_errors(turn, end).max() <= 1e-3


@pytest.mark.parametrize("shape", ["sphere", "box", "cylinder", "mesh"])
def test_a_region_is_entered_where_its_middle_is_out_of_reach(shape):
    middle = (*IDENTITY[:4], 1.1, 0.0, 0.3)
    corners = np.array(np.meshgrid(*[[-0.5, 0.5]] * 3)).reshape(3, -1).T
    size = {"sphere": [0.5], "box": [1.0, 0.1, 0.1], "cylinder": [0.05, 0.5]}.get(shape)
    region = Region.primitive(shape, size, middle) if size else Region.mesh(corners, middle)
    turn = orientation(AT_HOME)
    end = tool(checked(plan(Constraints((), [Position(link(), [region])], [turn])))[-1])
    assert region.holds(end[4:].tolist()) and turn_errors(turn, end).max() <= 1e-3


def test_the_alternative_that_can_be_met_is_taken(scene):
    scene.add_sphere("ball", tool(LEFT)[4:], 0.05)
    far = at_pose(shifted(AT_HOME, 3.0, 0.0, 0.0))
    q = checked(plan(far, joints(LEFT), joints({"joint2": 9.0}), at_pose(tool(RIGHT))))
    assert math.dist(tool(q[-1])[4:], tool(RIGHT)[4:]) <= 1e-4
    refused("NO_IK_SOLUTION", "out of reach", plan, far)


def test_a_pose_and_a_joint_are_met_together():
    goal = at_pose(tool(BENT))._replace(joints=joints({"joint3": 0.5}).joints)
    end = checked(plan(goal))[-1]
    assert abs(end[2] - 0.5) <= 1e-4 and math.dist(tool(end)[4:], tool(BENT)[4:]) <= 1e-4


def test_ends_inside_the_margin_are_planned_and_ends_that_touch_are_named(scene):
    scene.add_box("table", (0.4, 0.0, 0.1), (0.2, 0.3, 0.1))
    low = plan(at_pose((*AT_HOME[:4], 0.4, 0.0, 0.3))).trajectory.knots[-1, 0]
    raise_until(scene, "table", low, 0.003)
    assert 0.0 < gaps(scene, checked(plan(joints(low)))[::5]).min() < 0.02
    checked(plan(joints(HOME), start=low), low)
    scene.move("table", (0.4, 0.0, 0.25))
    refused("GOAL_IN_COLLISION", "table", plan, joints(low))
    refused("START_STATE_IN_COLLISION", "table", plan, joints(HOME), start=low)


@pytest.mark.parametrize("is_euler", [True, False])
@pytest.mark.parametrize("tolerances", [(0.1, 0.1, math.pi), (0.1, 0.1, 3.14), (0.01, 0.01, 0.01)])
def test_an_orientation_is_kept_all_the_way_round_an_obstacle(scene, tolerances, is_euler):
    start, goal = (shifted(AT_HOME, 0.15, y, -0.3) for y in (0.3, -0.3))
    q0 = plan(at_pose(start)).trajectory.knots[-1, 0]
    scene.add_box("wall", (0.5, 0.0, 0.2), (0.2, 0.01, 0.2))
    level = orientation(AT_HOME, tolerances, is_euler)
    free = checked(plan(at_pose(goal), start=q0), q0)
    q = checked(plan(at_pose(goal), start=q0, path=Constraints(orientations=[level])), q0)
    assert (turn_errors(level, tool(q)) <= tolerances).all() and gaps(scene, q[::10]).min() > 0.0199
    assert not (turn_errors(level, tool(free)) <= tolerances).all()


def test_a_joint_goal_on_the_edge_of_a_path_constraint_uses_its_tolerance():
    """pymoveit2's example turns by 0.5 rad, under a constraint of 0.5 rad."""
    level = orientation(AT_HOME, (3.14159, 0.5, 0.5), False)
    goal = joints({f"joint{i}": x for i, x in enumerate(HOME + np.eye(7)[0] * 0.5, 1)}, 1e-3)
    q = checked(plan(goal, path=Constraints(orientations=[level])))
    assert turn_errors(level, tool(q)).max() <= 0.5 and abs(q[-1, 0] - 0.5) <= 1e-3


def test_a_box_and_a_joint_window_are_kept_all_the_way(scene):
    scene.add_box("post", (0.35, 0.0, 0.6), (0.03, 0.03, 0.05))
    slab = position((*IDENTITY[:4], 0.0, 0.0, AT_HOME[6]), "box", (2.0, 2.0, 0.01))
    path = Constraints(joints({"joint5": 0.0}, 0.0).joints, [slab])
    q = checked(plan(joints(RIGHT), start=LEFT, path=path), LEFT)
    assert abs(tool(q)[:, 6] - AT_HOME[6]).max() <= 0.005 and abs(q[:, 4]).max() <= 1e-5
    assert gaps(scene, q[::10]).min() > 0.0199


def test_a_position_goal_takes_its_orientation_from_the_path():
    level = orientation(AT_HOME, (0.05, 0.05, 0.05))
    goal = Constraints(positions=[position(shifted(AT_HOME, 0.2, 0.3, -0.2))])
    q = checked(plan(goal, path=Constraints(orientations=[level])))
    assert turn_errors(level, tool(q)).max() <= 0.05


def test_the_proof_of_a_corridor_agrees_with_dense_samples():
    """A straight joint line is proved if it keeps its bounds by 1%, and never if it passes them."""
    random = np.random.default_rng(2)
    for i in range(24):
        q1 = BENT + random.uniform(-0.6, 0.6, 7)
        poses = tool(np.linspace(BENT, q1, 400))
        wanted = turned(tool(BENT), Rotation.from_rotvec(random.uniform(-0.4, 0.4, 3)))
        for share in (1.01, 0.999):
            loose = np.where(np.arange(3) == i % 3, share, 1.2)
            if i % 4 < 2:
                turn = orientation(wanted, is_euler=i % 4 == 0, frame=TILTED)
                most = loose * turn_errors(turn, poses).max(axis=0)
                path = Constraints(orientations=[turn._replace(tolerances=tuple(most))])
            else:
                own = rotations(TILTED).inv().apply(poses[:, 4:] - poses[200, 4:])
                size = 2 * loose * abs(own).max(axis=0), [share * np.linalg.norm(own, axis=1).max()]
                shape = ("box", "sphere")[i % 2], size[i % 2]
                path = Constraints(positions=[position((*TILTED[:4], *poses[200, 4:]), *shape)])
            options = {"start": BENT, "path": path, "way": Way.PTP}
            if share > 1.0:
                checked(plan(joints(q1, 0.0), **options), BENT)
            else:
                with pytest.raises(Exception, match="path"):
                    plan(joints(q1, 0.0), **options)


def test_path_constraints_that_cannot_be_kept_are_refused_by_name():
    level, aside = orientation(AT_HOME, (0.1,) * 3), orientation(tool(BENT), (0.1,) * 3)
    mesh = Position(link(), [Region.mesh(np.vstack([9 * np.eye(3), [-9] * 3]), IDENTITY)])
    for code, words, turns, places in (
        ("START_STATE_VIOLATES_PATH_CONSTRAINTS", "orientation constraint on 'tool'", [aside], []),
        ("GOAL_VIOLATES_PATH_CONSTRAINTS", "orientation constraint on 'tool'", [level], []),
        ("INVALID_MOTION_PLAN", "second of its kind", [level, level], []),
        ("INVALID_MOTION_PLAN", "moves with the group", [level._replace(carrier=3)], []),
        ("INVALID_MOTION_PLAN", "under 0.0001 rad", [orientation(AT_HOME, (1e-6,) * 3)], []),
        ("INVALID_MOTION_PLAN", "is a mesh", [], [mesh]),
    ):
        refused(code, words, plan, joints(BENT), path=Constraints((), places, turns))


def test_goals_that_the_group_cannot_meet_are_refused_by_name():
    refused("INVALID_GOAL_CONSTRAINTS", "no goal", plan)
    refused("INVALID_GOAL_CONSTRAINTS", "no constraints", plan, Constraints())
    refused("INVALID_GOAL_CONSTRAINTS", "'link0'", plan, at_pose(AT_HOME, link("link0")))
    refused("INVALID_LINK_NAME", "'hand' is no link", arms().links.find, view(), "hand")
    refused("INVALID_GROUP_NAME", "no group 'leg'", arms().group, "leg")


def test_a_link_keeps_to_max_cartesian_speed():
    motion = plan(joints(BENT), scaling=Scaling(speed=0.05, link=link("link5"))).trajectory
    times = np.linspace(0.0, motion.duration, 2000)
    steps = np.linalg.norm(np.diff(tool(motion.at(times)[0], "link5")[:, 4:], axis=0), axis=1)
    assert 0.049 < steps.max() / times[1] <= 0.05


def test_an_alternative_that_is_not_taken_leaves_no_remark():
    assert plan(joints({"joint1": 2.95}), joints({"joint1": 0.2})).remark == ""
