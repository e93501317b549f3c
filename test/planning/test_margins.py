"""Only a pair that is inside its margin at an end comes that near. MuJoCo measures the motions."""

import pickle

import mujoco
import numpy as np
import pytest
from planning_support import ARM, DOWN, HOME, arm_planner, poses_of, turned

import mink_warp_ros as mw
from evaluation.oracles.planning import densely
from mink_warp_ros.model.loader import BUILT_IN_ARM

MARGIN = 0.02
KEPT = MARGIN - 1e-5
LINKS = [f"link{i}" for i in range(1, 8)]
DUCT = "sphere", (-0.067, 0, 0.2), [0.01]  # 2 mm from the column, which turns on its own axis


@pytest.fixture
def planner():
    planner = arm_planner()
    planner.collisions.margin = MARGIN
    return planner


def add(scene, name, shape, position, size):
    getattr(scene, f"add_{shape}")(name, position, size if shape == "box" else size[0])


def sampled(result, count=1000):
    assert result.success, result.message
    return result.trajectory.at(np.linspace(0, result.trajectory.duration, count))[0]


def distances(rows, shape, position, size):
    """(k, links): from each moving link to one obstacle."""
    spec = mujoco.MjSpec.from_string(BUILT_IN_ARM.read_text())
    kind = getattr(mujoco.mjtGeom, f"mjGEOM_{shape.upper()}")
    obstacle = spec.worldbody.add_geom(type=kind, pos=position, size=(*size, 1, 1)[:3])
    model = spec.compile()
    data, found = mujoco.MjData(model), np.empty((len(rows), len(LINKS)))
    geoms = [np.flatnonzero(model.geom_bodyid == model.body(link).id) for link in LINKS]
    for q, row in zip(rows, found):
        data.qpos = q
        mujoco.mj_kinematics(model, data)
        row[:] = [
            min(mujoco.mj_geomDistance(model, data, geom, obstacle.id, 2.0, None) for geom in own)
            for own in geoms
        ]
    return found


def pointing_down(planner, *points):
    """Configurations with the tool at these points."""
    results = [planner.to_pose(HOME, [*DOWN, *point]) for point in points]
    return [result.trajectory.knots[-1, 0] for result in results]


def from_the_ends(rows):
    """How far the tool is from the nearer end of its way."""
    tool = poses_of(ARM, "tool", rows)[:, 4:]
    return np.minimum(*(np.linalg.norm(tool - end, axis=1) for end in tool[[0, -1]]))


def cubes(centres, half):
    """One mesh of separate cubes."""
    corners = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)]) * half
    quads = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
    faces = np.array([face for a, b, c, d in quads for face in ((a, b, c), (a, c, d))])
    vertices = np.concatenate([corners + centre for centre in centres])
    return vertices, np.concatenate([faces + 8 * i for i in range(len(centres))])


@pytest.mark.parametrize("seed", range(6))
def test_a_pair_that_cannot_leave_its_margin_costs_the_others_nothing(planner, seed):
    ball = "sphere", np.random.default_rng(seed).normal((0.31, 0, 0.55), 0.04), [0.05]
    add(planner.collisions, "duct", *DUCT)
    add(planner.collisions, "ball", *ball)
    motion = planner.to_joints(turned(1.5), turned(-1.5))
    for rows in sampled(motion), densely(planner.find_path(turned(1.5), turned(-1.5)).q):
        assert distances(rows, *ball).min() > KEPT
        assert distances(rows, *DUCT)[:, 1:].min() > KEPT
    assert planner.is_clear(motion.trajectory)


def test_a_pose_is_reached_by_a_solution_with_room_although_one_pair_never_has_any(planner):
    (start,), pose = pointing_down(planner, (0.6, -0.3, 0.2)), [*DOWN, 0.3, 0.55, 0.3]
    usual = sampled(planner.to_pose(start, pose))[-1]
    elbow = poses_of(ARM, "link4", [usual])[0, 4:]
    ball = "sphere", np.add(elbow, (0, 0, 0.3)), [0.03]
    ball[1][2] -= distances([usual], *ball).min() - 0.008
    assert 0.002 < distances([usual], *ball).min() < MARGIN < distances([start], *ball).min()
    add(planner.collisions, "duct", *DUCT)
    add(planner.collisions, "ball", *ball)
    assert distances(sampled(planner.to_pose(start, pose)), *ball).min() > KEPT


@pytest.mark.parametrize("gap", [0.001, 0.015])
def test_a_tight_pair_leaves_its_margin_between_two_tight_ends(planner, gap):
    ends = pointing_down(planner, (0.45, 0.3, 0.2 + gap), (0.45, -0.3, 0.2 + gap))
    table = "box", (0.6, 0, 0.1), (0.3, 0.6, 0.1)
    add(planner.collisions, "table", *table)
    motion = planner.to_joints(*ends)
    rows = sampled(motion)
    found = distances(rows, *table)
    assert found[:, :-1].min() > KEPT and found.min() > found[[0, -1]].min() - 1e-4
    assert found[from_the_ends(rows) > 0.1].min() > KEPT
    assert planner.is_clear(motion.trajectory)
    assert planner.is_clear(motion.trajectory, between=(0.0, 0.05))


def test_a_neighbour_of_a_tight_pair_keeps_its_own_margin(planner):
    """The peg is 3 cm from the tool's way, and well within the reach of the pair with the table."""
    ends = pointing_down(planner, (0.45, 0.0, 0.202), (0.45, -0.4, 0.22))
    peg = "sphere", (0.45, -0.07, 0.23), [0.01]
    add(planner.collisions, "table", "box", (0.6, 0, 0.1), (0.3, 0.6, 0.1))
    add(planner.collisions, "peg", *peg)
    assert distances(sampled(planner.to_joints(*ends)), *peg).min() > KEPT


@pytest.mark.parametrize("kind", ["points", "mesh"])
@pytest.mark.parametrize("link", ["column", "tool"])
def test_one_part_of_a_cloud_or_mesh_gives_no_licence_near_another(planner, kind, link):
    scene, shape = planner.collisions, "sphere" if kind == "points" else "box"
    if link == "tool":
        ends = pointing_down(planner, (0.45, 0.0, 0.202), (0.45, -0.4, 0.22))
        parts = [(0.45, 0, 0.19), (0.45, -0.075, 0.21)]
    else:  # Both parts are by the shoulder, which cannot leave the first, and swings to the other.
        ends = HOME, HOME + np.eye(7)[1] * 1.2
        parts = [(0, 0.112, 0.333), (0.0, 0.066, 0.48)]
    if kind == "points":
        scene.add_points("cell", np.array(parts), 0.01)
    else:
        scene.add_mesh("cell", (0, 0, 0), cubes(parts, 0.01))
    near, other = (distances(ends, shape, part, [0.01] * 3).min() for part in parts)
    assert 0 < near < 0.003 and other > MARGIN
    straight = distances(densely(np.array(ends)), shape, parts[1], [0.01] * 3)
    assert straight.min() < MARGIN - 0.005
    planner.timeout = planner.timeout if link == "tool" else 0.3
    motion = planner.to_joints(*ends)
    if motion.success or link == "tool":
        assert distances(sampled(motion), shape, parts[1], [0.01] * 3).min() > KEPT
        assert planner.is_clear(motion.trajectory, timeout=60)


def test_a_pair_stays_inside_its_margin_for_as_long_as_it_must(planner):
    """The tool starts deep in a slot that is too narrow for its margin."""
    start, goal = pointing_down(planner, (0.5, 0.0, 0.3), (0.2, -0.5, 0.3))
    scene, walls = planner.collisions, []
    for side in (-1, 1):
        walls.append(("box", (0.5, side * 0.057, 0.2), (0.3, 0.01, 0.15)))
        add(scene, f"wall {side}", *walls[-1])
    add(scene, "lid", "box", (0.6, 0.0, 0.56), (0.03, 0.3, 0.01))
    motion = planner.to_joints(start, goal)
    rows = sampled(motion)
    for wall in walls:
        found = distances(rows, *wall)
        assert found[0].min() < MARGIN and (found > np.minimum(found[0] - 1e-4, KEPT)).all()
    assert planner.is_clear(motion.trajectory)


@pytest.mark.parametrize("way", ["in", "out"])
def test_a_move_enters_and_leaves_a_well_whose_walls_are_all_inside_the_margin(planner, way):
    """No curve keeps its distance from all four. The pose has many solutions, each as tight."""
    (inside,), scene = pointing_down(planner, (0.5, 0.0, 0.3)), planner.collisions
    walls = []
    for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1)):
        size = (0.005, 0.05, 0.04) if x else (0.05, 0.005, 0.04)
        gap = distances([inside], "box", (0.5 + 0.1 * x, 0.1 * y, 0.31), size)[0, -1]
        offset = 0.1 - gap + 0.004
        walls.append(("box", (0.5 + offset * x, offset * y, 0.31), size))
        add(scene, f"wall {x} {y}", *walls[-1])
    if way == "in":
        motion = planner.to_pose(HOME, [*DOWN, 0.5, 0.0, 0.3])
    else:
        motion = planner.to_joints(inside, HOME)
    rows = sampled(motion)
    for wall in walls:
        found = distances(rows, *wall)
        assert found[[0, -1]].min() == pytest.approx(0.004, abs=3e-4)
        assert found[:, -1].min() > 0.002 and found[:, :-1].min() > KEPT
    assert planner.is_clear(motion.trajectory)


@pytest.mark.parametrize("margin", [0.002, 0.08])
def test_a_pairs_own_margin_is_planned_for(planner, margin):
    tool = poses_of(ARM, "tool", [HOME])[0, 4:]
    ball = "sphere", tool - (0, 0, 0.058), [0.05]  # The straight way passes 8 mm above it.
    straight = planner.to_joints(turned(1.0), turned(-1.0)).trajectory
    add(planner.collisions, "ball", *ball)
    assert not planner.is_clear(straight)
    planner.collisions.set_margin("link7", "ball", margin)
    assert planner.is_clear(straight) == (margin < 0.008)
    motion = planner.to_joints(turned(1.0), turned(-1.0))
    found = distances(sampled(motion), *ball)
    assert found[:, -1].min() > margin - 1e-5 and found[:, :-1].min() > KEPT
    assert np.array_equal(motion.trajectory.knots, straight.knots) == (margin < 0.008)


def test_a_new_obstacle_in_the_cloud_that_an_end_is_near_is_noticed(planner):
    ends = pointing_down(planner, (0.45, 0.3, 0.203), (0.45, -0.3, 0.3))
    under = [0.45, 0.3, 0.19]
    planner.collisions.add_points("camera", np.array([under]), 0.01)
    motion = planner.to_joints(*ends)
    middle = poses_of(ARM, "tool", sampled(motion, 3))[1, 4:]
    assert planner.is_clear(motion.trajectory)
    planner.collisions.add_points("camera", np.array([under, middle - (0, 0, 0.022)]), 0.01)
    assert planner.collisions.clearance(sampled(motion)).min() > 0.002
    assert planner.is_clear(motion.trajectory) is False
    assert planner.is_clear(motion.trajectory, between=(0.0, 0.2 * motion.trajectory.duration))


def test_a_start_in_motion_may_brake_into_a_margin_and_is_clear(planner):
    velocity, inside = -1.5 * np.eye(7)[0], 0
    tool = poses_of(ARM, "tool", [HOME])[0, 4:]
    for place in np.arange(-0.11, -0.06, 0.005):
        add(planner.collisions, "wall", "box", (tool[0], place - 0.01, tool[2]), (0.1, 0.01, 0.02))
        motion = planner.to_joints(HOME, turned(0.5), velocity=velocity)
        if motion.success:
            assert planner.is_clear(motion.trajectory)
            inside += motion.clearance < MARGIN - 1e-3
    assert inside


def test_the_clearance_is_that_of_the_scene_at_planning(planner):
    scene, rng = planner.collisions, np.random.default_rng(0)
    for margin in (0.002, 0.01, 0.02):
        scene.margin, ball = margin, ("sphere", rng.normal((0.31, 0, 0.55), 0.04), [0.004])
        add(scene, "ball", *ball)
        motion = planner.to_joints(turned(1.5), turned(-1.5))
        rows = sampled(motion, 3000)
        scene.remove("ball")
        least = min(distances(rows, *ball).min(), scene.clearance(rows).min())
        assert least - 1e-3 < motion.clearance <= least + 1e-6
        assert pickle.loads(pickle.dumps(motion)).clearance == motion.clearance
    assert planner.to_joints(HOME, HOME).clearance == pytest.approx(scene.clearance(HOME))
    assert planner.to_joints(HOME, turned(9.0)).clearance is None


def test_a_tool_path_is_as_near_as_its_poses_and_costs_the_other_pairs_nothing(planner):
    """It dips to a seam 5 mm above the work, while the column is always 2 mm from the duct."""
    seam = [(0.45, y, 0.205) for y in np.linspace(0.3, -0.3, 300)]
    poses = [[*DOWN, *point] for point in [(0.45, 0.3, 0.3), *seam, (0.45, -0.3, 0.3)]]
    work = "box", (0.6, 0, 0.1), (0.3, 0.6, 0.1)
    add(planner.collisions, "duct", *DUCT)
    add(planner.collisions, "work", *work)
    motion = planner.along(HOME, poses, speed=0.5)
    found = distances(sampled(motion), *work)
    assert found[:, :-1].min() > KEPT and found.min() == pytest.approx(0.005, abs=5e-4)
    assert planner.is_clear(motion.trajectory)
    add(planner.collisions, "clamp", "sphere", (0.45 + 0.055, 0, 0.25), [0.01])
    assert planner.is_clear(motion.trajectory, between=(0, 0.2))
    failed = planner.along(HOME, [poses[0], poses[1], poses[-2]])
    assert "'link7' and 'clamp'" in failed.message


def test_a_line_may_follow_a_cloud_but_not_come_near_another_part_of_it(planner):
    poses = [[*DOWN, 0.45, y, 0.205] for y in (0.3, -0.3)]
    rail = np.array([(0.45, y, 0.19) for y in np.arange(-0.3, 0.3001, 0.002)])
    planner.collisions.add_points("camera", rail, 0.01)
    assert planner.along(HOME, poses).success
    planner.collisions.add_points("camera", rail[[0, 150, -1]], 0.01)
    assert planner.along(HOME, poses).status == mw.PlanStatus.CANNOT_FOLLOW


def test_a_bad_interval_is_refused(planner):
    motion = planner.to_joints(HOME, turned(1.0)).trajectory
    for between in ((1.0, 0.0), (0.0, np.nan), 1.0, "all"):
        with pytest.raises(mw.InvalidArgument, match="between"):
            planner.is_clear(motion, between=between)
    with pytest.raises(mw.InvalidArgument, match="must increase"):
        planner.is_clear(mw.Trajectory(motion.times[::-1], motion.knots[::-1] * [[1], [-1], [1]]))
