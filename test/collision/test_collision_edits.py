"""An edit derives its tables from the last snapshot's. They must be those of a fresh scene."""

import copy
import pickle
import sys
from contextlib import suppress

import numpy as np
import pytest
import trimesh
from collision_samples import BALL

import mink_warp_ros as mw
from evaluation.oracles.collisions import WATCHED, Judge, random_q
from mink_warp_ros.collision.arguments import plain_pose, unit_poses
from mink_warp_ros.collision.snapshot.schema import ENTRY

CUBE = trimesh.creation.box((0.1, 0.1, 0.1))
LINKS = ["link3", "link5", "link7"]
WORLDS = 12


def random_pose(rng, spread=0.8):
    return [*rng.normal(size=4).tolist(), *rng.uniform(-spread, spread, 3).tolist()]


def add_any(scene, name, rng):
    pose, size = random_pose(rng), rng.uniform(0.01, 0.06, 3)
    match rng.integers(8):
        case 0:
            scene.add_mesh(name, pose, (CUBE.vertices, CUBE.faces), rng.choice([0.5, size[0] * 9]))
        case 1:
            scene.add_points(name, pose[4:] + rng.normal(0, 0.03, (rng.choice([0, 50]), 3)))
        case 2:
            scene.add_plane(name, (1, *rng.choice([0, 0.1], 3), 0, 0, -size[0]))
        case 3:
            scene.add_capsule(name, pose, *size[:2])
        case 4:
            scene.add_cylinder(name, pose, *size[:2])
        case _:
            scene.add_box(name, pose, size)


def edit_at_random(scene, rng, names, depth=0):
    """Makes any kind of edit, or a block of them. Some are refused."""
    name, other, link = *map(str, rng.choice(names, 2)), str(rng.choice(LINKS))
    world = [None, None, int(rng.integers(WORLDS - 2)), [0, 3]][rng.integers(4)]
    q, other = random_q(scene.model, rng, 1)[0], [link, link, other][rng.integers(3)]
    with suppress(mw.InvalidArgument):
        match rng.integers(15):
            case 0:
                scene.remove(name)
            case 1 | 2:
                scene.move(name, random_pose(rng), world)
            case 3:
                scene.move(name, [random_pose(rng) for _ in range(rng.integers(2, 5))])
            case 4:
                scene.attach(name, link, q, world=world)
            case 5:
                scene.detach(name, q, world)
            case 6:
                scene.allow([name, "link1"][rng.integers(2)], other, world)
            case 7:
                scene.forbid([name, "link1"][rng.integers(2)], other, world)
            case 8:
                scene.set_margin(name, other, [None, 0.002, 0.05][rng.integers(3)], world)
            case 9 if depth < 2:
                with scene.edit():
                    for _ in range(4):
                        edit_at_random(scene, rng, names, depth + 1)
                    if rng.random() < 0.3:
                        scene.remove("missing")
            case 10 if rng.random() < 0.2:
                scene.fix(name, link)
            case _:
                add_any(scene, name, rng)


def answers(scene, rows):
    """Returns all that queries say at a q for each world, with the names that one world gives."""
    with scene.frozen(world=3):
        nearest = scene.nearest(rows[0])
    distances = [scene.clearance(rows, stretched=each).tolist() for each in (False, True)]
    return distances, scene.is_free(rows).tolist(), nearest


@pytest.mark.parametrize("count", [3, 60])
def test_any_edits_answer_as_a_fresh_scene_does_and_leave_old_snapshots_alone(count):
    scene, rng = mw.CollisionScene(mw.load_model()), np.random.default_rng(count)
    names, rows, seen = [*map(str, range(count))], random_q(scene.model, rng, WORLDS), []
    for step in range(500):
        edit_at_random(scene, rng, names)
        if step % 10 == 0:
            seen.append((scene.snapshot, answers(scene, rows)))
    for snapshot, expected in seen:
        for each in (snapshot, copy.copy(snapshot)):  # The copy is packed from nothing.
            with scene.as_in(each):
                assert answers(scene, rows) == expected
    assert answers(pickle.loads(pickle.dumps(scene)), rows) == answers(scene, rows)


def test_distances_after_many_moves_are_those_of_an_independent_judge():
    scene, rng = mw.CollisionScene(mw.load_model()), np.random.default_rng(0)
    for i in range(40):
        scene.add_box(str(i), (5, 5, 5), rng.uniform(0.01, 0.05, 3))
    for i in rng.integers(40, size=1000):
        scene.move(str(i), random_pose(rng))
    judge, rows = Judge(scene.model, scene.obstacles), random_q(scene.model, rng, 200)
    true, ours = np.array([judge.least([q]) for q in rows]), scene.clearance(rows)
    near = (true > 0) & (true < WATCHED)
    assert near.sum() > 5 and (ours[true < 0] < 0).all()
    np.testing.assert_allclose(ours[near], true[near], atol=1e-4)


def tree_of(scene):
    """Returns the BVH, with the names of its leaves in place of their forms."""
    snapshot = scene.snapshot
    forms = ENTRY.read(snapshot.entries, "form").tolist()
    names = [snapshot.names(0, form) if form > 0 else None for form in forms]
    return ENTRY.write(snapshot.entries.copy(), form=0).tobytes(), names


@pytest.mark.parametrize("spread", [0.0, 1.0, 500.0])
def test_the_bvh_does_not_depend_on_the_edits_that_led_to_it(spread):
    scene, rng, places = mw.CollisionScene(BALL), np.random.default_rng(0), {}
    for removed in (0.1, 0.9, 0.5, 1.0, 0.0):
        for name in map(str, rng.integers(300, size=900)):
            if rng.random() >= removed:
                places[name] = rng.uniform(-spread, spread, 3) * rng.choice([0.01, 1.0])
                scene.add_sphere(name, places[name], 0.01)
            elif places.pop(name, None) is not None:
                scene.remove(name)
        fresh = mw.CollisionScene(BALL)
        with fresh.edit():
            for name in sorted(places):
                fresh.add_sphere(name, places[name], 0.01)
        assert tree_of(scene) == tree_of(fresh) and list(scene.obstacles) == list(places)
        assert len(scene.snapshot.forms) < 1000


def test_a_plan_does_not_depend_on_the_edits_that_led_to_its_scene():
    scene = mw.CollisionScene(mw.load_model())
    planner, rng = (
        mw.MotionPlanner(scene.model, ["tool"], collisions=scene),
        np.random.default_rng(0),
    )
    poses = {str(i): random_pose(rng) for i in range(60)}
    poses = {name: pose for name, pose in poses.items() if np.hypot(*pose[4:6]) > 0.35}
    for name, pose in poses.items():
        scene.add_box(name, pose, (0.1, 0.05, 0.05))
    rows = random_q(scene.model, rng, 200)
    ends = rows[scene.clearance(rows) > scene.margin][:12].reshape(-1, 2, scene.model.nq)
    first = [planner.find_path(*pair).q.tolist() for pair in ends]
    for name in reversed(poses):
        scene.remove(name)
        scene.add_box(name, random_pose(rng), (0.1, 0.05, 0.05))
        scene.move(name, poses[name])
    assert [planner.find_path(*pair).q.tolist() for pair in ends] == first
    assert max(map(len, first)) > 2


def lines_run(scene, edit, steps):
    """Returns the median number of lines of Python in some edits, each with the next launch."""
    counts, before = [], sys.gettrace()

    def count(*_):
        counts[-1] += 1
        return count

    for step in steps:
        counts.append(0)
        sys.settrace(count)
        try:
            edit(scene, step)
            scene.is_free([0, 0])
        finally:
            sys.settrace(before)
    return np.median(counts)


def place(i):
    return np.random.default_rng(i).uniform(-2, 2, 3).tolist()


def add_and_allow(scene, i):
    scene.add_box(str(i), place(i), (0.01, 0.01, 0.01))
    scene.allow(str(i), "ball")


EDITS = {
    "boxes": lambda scene, i: scene.add_box(str(i), place(i), (0.01, 0.01, 0.01)),
    "meshes": lambda scene, i: scene.add_mesh(str(i), place(i), (CUBE.vertices, CUBE.faces), 1 + i),
    "rules": add_and_allow,
    "move": lambda scene, i: scene.move("part", place(i), world=i),
    "attach": lambda scene, i: scene.attach("part", "ball", [0, 0], world=i),
    "allow": lambda scene, i: scene.allow("part", "ball", world=i),
    "set_margin": lambda scene, i: scene.set_margin("part", "ball", 0.01 + i / 1e4, world=i),
}


@pytest.mark.parametrize("kind", EDITS)
def test_an_edit_does_no_more_work_after_many_like_it(kind):
    scene, edit = mw.CollisionScene(BALL), EDITS[kind]
    scene.add_sphere("part", (1, 0, 0), 0.05)
    scene.is_free([0, 0])
    work = []
    for done, count in ((0, 30), (39, 180)):
        for i in range(done, count):
            edit(scene, i)
        work.append(lines_run(scene, edit, range(count, count + 9)))
    assert work[1] < 1.3 * work[0]


def test_moving_one_of_many_boxes_is_little_more_work_than_one_of_few():
    scene, work = mw.CollisionScene(BALL), []
    scene.is_free([0, 0])
    for count in (20, 4000):
        with scene.edit():
            for i in range(count):
                EDITS["boxes"](scene, i)
        work.append(lines_run(scene, lambda s, i: s.move(str(i), place(i + 5000)), range(15)))
    assert work[1] < 5 * work[0]


def test_a_view_of_one_world_shares_all_tables_but_the_counts():
    scene = mw.CollisionScene(BALL)
    scene.add_sphere("part", (1, 0, 0), 0.05)
    scene.move("part", [(1, 0, 0), (2, 0, 0)])
    whole = scene.snapshot
    view = whole.seen_from(0).seen_from(1)
    assert view.view == (whole, 1)
    assert [name for name, x in view.tables.items() if x is not whole.tables[name]] == ["counts"]
    with scene.as_in(pickle.loads(pickle.dumps(view))):
        assert scene.clearance([0, 0]) == pytest.approx(1.9)


@pytest.mark.parametrize(
    "pose",
    [(1, 2, 3), [0.3, 0.1, 0, 2, 1.5, 0, 0], np.float32([1, 2, 3, 4, 5, 6, 7]), [*np.ones(3)]],
)
def test_one_pose_is_read_as_many_are(pose):
    assert plain_pose(pose) == tuple(unit_poses("it", pose)[0].tolist())
    assert {*map(type, plain_pose(pose))} == {float}
