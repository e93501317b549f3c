"""MoveIt's rules for objects, attaching, frames, start states and files. It needs no ROS."""

from dataclasses import replace

import coal
import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import mink_warp_ros as mw
from evaluation.oracles.judge import frame_pose
from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.scene import scene_file
from mink_warp_ros.control.move_group.scene.changes import Change, changes
from mink_warp_ros.control.move_group.scene.editing import applied, for_request, from_present
from mink_warp_ros.control.move_group.scene.records import (
    FixedFrame,
    Mesh,
    ObjectEdit,
    Operation,
    SceneEdit,
    Shape,
    State,
)
from mink_warp_ros.control.move_group.scene.shapes import are_same
from mink_warp_ros.control.move_group.scene.view import SceneView
from mink_warp_ros.exceptions import InvalidArgument

ARM = mw.load_model()
HOME = ARM.key("home").qpos  # The tool is at (0.307, 0, 0.590), and points down.
JOINTS = [ARM.joint(i).name for i in range(ARM.njnt)]
SCENE = mw.CollisionScene(ARM, margin=0.02)
ADD, REMOVE, APPEND, MOVE = Operation
ASIDE = 1.0, 0.0, 0.0, 0.0, 0.6, 0.0, 0.2
TETRAHEDRON = Mesh(
    0.1 * np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]),
    np.array([[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]),
)


def at(x, y, z, quaternion=(1.0, 0.0, 0.0, 0.0)):
    return (*quaternion, x, y, z)


def box(name, pose=ASIDE, size=(0.1, 0.1, 0.1), **fields):
    return ObjectEdit(name, pose=pose, shapes=(Shape("box", size),), **fields)


def world(view, *edits, **fields):
    return applied(view, SceneEdit(edits, **fields))


def held(view, *edits):
    return applied(view, SceneEdit(state=State(attached=edits)))


def as_sent(each):
    """What a client sends back of an object that it was told of."""
    fields = each.pose, each.shapes, (), each.subframes, each.link, sorted(each.touching)
    return ObjectEdit(each.name, ADD, each.link, *fields)


def names(objects):
    return [each.name for each in objects]


def clearance(view, q=None):
    with SCENE.as_in(view.snapshot):
        return SCENE.clearance(view.q if q is None else q, exact=True)


def matrix(pose):
    found = np.eye(4)
    found[:3, :3], found[:3, 3] = Rotation.from_quat(np.roll(pose[:4], -1)).as_matrix(), pose[4:]
    return found


@pytest.fixture
def empty():
    return SceneView.of(SCENE, HOME)


@pytest.fixture
def cell():
    """A view with a post and a tool from the parameters, and a marker's ball."""

    def furnish(scene):
        scene.add_capsule("post", (-0.6, 0, 0.2), 0.03, 0.2)
        scene.add_sphere("cell/1", (0, 0.7, 0.2), 0.05)
        scene.add_sphere("tool", (0, 0, 0.01), 0.01)
        scene.fix("tool", "tool")

    view = SceneView.of(SCENE, HOME)
    own = replace(view.cell, fixed={"post", "tool"}, is_tool=lambda name: name == "tool")
    return replace(view, cell=own, snapshot=SCENE.edited(view.snapshot, furnish))


def coal_distance(q, pose, shapes):
    """The least distance of the arm's moving capsules from exact shapes."""
    data, least = mujoco.MjData(ARM), np.inf
    data.qpos[:] = q
    mujoco.mj_kinematics(ARM, data)
    for shape in shapes:
        if shape.kind in ("cylinder", "cone"):
            solid = getattr(coal, shape.kind.title())(shape.size[1], shape.size[0])
        else:
            solid = getattr(coal, shape.kind.title())(*shape.size)
        placed = matrix(pose) @ matrix(shape.pose)
        for geom in np.flatnonzero(ARM.body_weldid[ARM.geom_bodyid]):
            radius, half, _ = ARM.geom_size[geom]
            link = coal.Transform3s(data.geom_xmat[geom].reshape(3, 3), data.geom_xpos[geom])
            there = coal.Transform3s(placed[:3, :3].copy(), placed[:3, 3].copy())
            query = coal.DistanceRequest(), coal.DistanceResult()
            least = min(
                least, coal.distance(coal.Capsule(radius, 2 * half), link, solid, there, *query)
            )
    return least


@pytest.mark.parametrize(
    "kinds", [["box"], ["sphere"], ["cylinder"], ["cone"], ["box", "sphere", "cylinder", "cone"]]
)
def test_distances_are_coals_and_never_larger(empty, kinds):
    rng, near = np.random.default_rng(len(kinds[-1])), 0
    counts = {"box": 3, "sphere": 1, "cylinder": 2, "cone": 2}
    own = clearance(empty)

    def pose(centre, spread):
        return at(*rng.normal(centre, spread), Rotation.random(rng=rng).as_quat().tolist())

    for _ in range(30):
        sizes = [tuple(rng.uniform(0.03, 0.15, counts[kind])) for kind in kinds]
        shapes = [Shape(kind, size, pose([0, 0, 0], 0.04)) for kind, size in zip(kinds, sizes)]
        edit = ObjectEdit("thing", pose=pose([0.31, 0, 0.52], 0.06), shapes=shapes)
        ours, exact = clearance(world(empty, edit)), coal_distance(HOME, edit.pose, shapes)
        if exact <= 0.0:
            assert ours <= 0.0
        elif exact < own:
            near += 1
            assert exact - 1e-3 < ours < exact + 1e-5
    assert near >= 3


def test_equal_spheres_are_exact(empty):
    shapes = [Shape("sphere", (0.02,), at(0.05 * i, 0.0, 0.0)) for i in range(-3, 4)]
    edit = ObjectEdit("chain", pose=at(0.307, 0.0, 0.56, (0.8, 0.0, 0.0, 0.6)), shapes=shapes)
    exact = coal_distance(HOME, edit.pose, shapes)
    assert clearance(world(empty, edit)) == pytest.approx(exact, abs=3e-5) and exact < 0.02


def test_solids_that_share_edges_or_lie_inside_each_other_stay_solid(empty):
    x, y, z = frame_pose(ARM, "tool", HOME)[4:]
    halves = [Shape("box", (4.0, 4.0, 4.0), at(0.0, 0.0, side)) for side in (0.0, 4.0, 0.0)]
    inside_out = Mesh(30 * TETRAHEDRON.vertices - 0.5, TETRAHEDRON.faces[:, ::-1])
    for shapes in (halves, [Shape("box", (6.0,) * 3), Shape("mesh", mesh=inside_out)]):
        assert clearance(world(empty, ObjectEdit("block", shapes=shapes))) < 0.0
    apart = [Shape("box", (0.1, 0.1, 0.1), at(x, y + side, z)) for side in (-0.2, 0.2)]
    assert clearance(world(empty, ObjectEdit("gate", shapes=apart))) > 0.01


@pytest.mark.parametrize("sign", [1.0, -2.0])
@pytest.mark.parametrize("beside", [(), (Shape("sphere", (0.01,), at(-2.0, 0.0, 0.0)),)])
def test_a_plane_is_a_wall_whichever_way_its_normal_points(empty, sign, beside):
    wall = Shape("plane", (sign, 0.0, 0.0, -0.36 * sign))  # x = 0.36
    view = world(empty, ObjectEdit("wall", shapes=(wall, *beside)))
    slab = Shape("box", (1.0, 5.0, 5.0), at(0.86, 0.0, 0.0))
    assert clearance(view) == pytest.approx(coal_distance(HOME, at(0, 0, 0), [slab]), abs=1e-4)
    assert view.find("wall").shapes[-1].size == wall.size


def test_a_pose_is_frame_times_object_times_shape_and_subframes_follow(empty):
    turned = at(0.1, 0.2, 0.3, (0.5, 0.5, -0.5, 0.5))
    edit = box("a", turned, frame="link7", subframes={"tip": at(0.0, 0.0, 0.05)})
    view = world(empty, edit, box("b", at(0.0, 0.1, 0.0), frame="/a/tip"))
    expected = matrix(frame_pose(ARM, "link7", HOME)) @ matrix(turned) @ matrix(at(0, 0.1, 0.05))
    assert matrix(view.frame("b")) == pytest.approx(expected, abs=1e-9)
    assert view.at(HOME + 0.3).frame("b") == view.frame("b")  # It was resolved on receipt.
    view = world(view, frames=[FixedFrame("desk", "world", at(1.0, 0.0, 0.0))])
    assert world(view, box("c", frame="desk")).frame("c")[4:] == pytest.approx((1.6, 0.0, 0.2))
    with pytest.raises(Refusal, match="a/nose") as caught:
        view.frame("a/nose")
    assert caught.value.code == ErrorCode.FRAME_TRANSFORM_FAILURE


def test_add_replaces_append_extends_and_move_moves(empty):
    lone = ObjectEdit("a", shapes=(Shape("box", (0.1, 0.1, 0.1), at(0.6, 0.0, 0.2)),))
    view = world(empty, lone)
    assert view.frame("a")[4:] == (0.6, 0.0, 0.2)  # A lone shape gives the object its pose.
    view = world(view, box("a", at(0.6, 0.3, 0.2), operation=APPEND))
    view = world(view, ObjectEdit("a", MOVE, pose=at(0.0, 0.0, 2.0)))
    assert np.array([s.pose[4:] for s in view.find("a").shapes]) == pytest.approx(
        np.array([[0, 0, 0], [0, 0.3, 0]])
    )
    assert clearance(view) == clearance(empty)
    onto_tool = at(0, 0, 0), at(0.307, 0.0, -1.4)
    assert clearance(world(view, ObjectEdit("a", MOVE, "", at(0, 0, 2.0), (), onto_tool))) < 0.0
    assert len(world(view, lone).find("a").shapes) == 1
    assert not world(view, ObjectEdit("a", REMOVE), ObjectEdit("never", REMOVE)).objects()


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (ObjectEdit("a"), "1 to 1000 shapes"),
        (ObjectEdit("a", shapes=[Shape("prism", (1.0,))]), "has a prism"),
        (box("a", size=(0.1, 0.1)), "3 dimensions"),
        (box("a", size=(0.1, -0.1, 0.1)), "3 dimensions"),
        (box("a", size=(500.0, 300.0, 200.0)), "in metres"),
        (box("a", at(np.nan, 0.0, 0.0)), "NaN"),
        (ObjectEdit("a", shapes=[Shape("plane", (0.0, 0.0, 0.0, 1.0))]), "normal"),
        (box("a", frame="nowhere"), "unknown frame 'nowhere'"),
        (box("a", operation=9), "operation"),
        (ObjectEdit("a", MOVE), "no such object"),
        (box("link3"), "a link has the same name"),
        (box("<octomap>"), "reserved"),
        (ObjectEdit("post", REMOVE), "parameter 'obstacles'"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(cell, edit, words):
    with pytest.raises(Refusal, match=f"object '{edit.name}': .*{words}"):
        world(cell, box("good"), edit)


def test_padding_scale_and_an_octomap_are_refused_unless_they_change_nothing(empty):
    assert world(empty, padding={"link3": 0.0}, scale={"link3": 1.0}).snapshot is empty.snapshot
    for fields, words in [
        ({"padding": {"link3": 0.01}}, "link3"),
        ({"scale": {"link4": 1.1}}, "link4"),
        ({"has_octomap": True}, "octomap"),
    ]:
        with pytest.raises(Refusal, match=words):
            world(empty, **fields)


def test_an_attached_object_moves_with_its_link_and_returns_to_the_world(empty):
    view = world(empty, box("part", at(0.307, 0.0, 0.5), subframes={"tip": at(0.0, 0.0, -0.05)}))
    before = matrix(view.frame("part/tip"))
    # As in MoveIt's tutorial, the same message removes it from the world.
    state = State(attached=[ObjectEdit("part", link="link7", touching=["link6", "no_link"])])
    view = world(view, ObjectEdit("part", REMOVE), state=state).at(HOME + 0.2)
    links = [matrix(frame_pose(ARM, "link7", q)) for q in (HOME, view.q)]
    expected = links[1] @ np.linalg.inv(links[0]) @ before
    assert matrix(view.frame("part/tip")) == pytest.approx(expected, abs=1e-9)
    assert (view.on_robot("part/tip")[0], view.kind("part")) == ("link7", "attached")
    assert not view.objects() and view.attached()[0].touching == {"link6"}
    with pytest.raises(Refusal, match="attached to 'link7', not to 'link3'"):
        held(view, ObjectEdit("part", REMOVE, link="link3"))
    with pytest.raises(Refusal, match="detach it first"):
        world(view, box("part"))
    assert held(view, ObjectEdit("", REMOVE, link="link3")).attached()
    view = held(view, ObjectEdit("", REMOVE)).at(HOME)
    assert matrix(view.frame("part/tip")) == pytest.approx(expected, abs=1e-9)
    assert not view.attached() and view.on_robot("part") is None


def test_touch_links_and_their_groups_may_touch(empty):
    view = replace(empty, cell=replace(empty.cell, groups={"wrist": ["link5", "link6"]}))
    wide = box("part", at(0.0, 0.0, 0.01), (0.2, 0.2, 0.1), frame="link7", link="link7")
    assert clearance(held(view, wide)) < 0.0
    assert clearance(held(view, wide._replace(touching=["wrist"]))) > 0.0


@pytest.mark.parametrize("depth", [0.0, 1e-3])
def test_a_part_that_rests_on_a_table_is_lifted_and_put_back(empty, depth):
    table = box("table", at(0.5, 0.0, 0.45 + depth), (0.6, 0.6, 0.1))
    view = world(empty, table, box("part", at(0.307, 0.0, 0.53), (0.04, 0.04, 0.06)))
    view = held(view, ObjectEdit("part", link="link7"))
    assert view.frame("part")[4:] == pytest.approx((0.307, 0.0, 0.53), abs=1e-9)
    assert held(view, as_sent(view.attached()[0])).snapshot is view.snapshot
    above = HOME + [0.5, -0.1, 0.0, 0.3, 0.0, 0.0, 0.0]
    planner = mw.MotionPlanner(ARM, ["tool"], collisions=SCENE, timeout=30.0)
    with SCENE.as_in(view.snapshot):
        plans = [planner.to_joints(*ends) for ends in ((HOME, above), (above, HOME))]
    corners = np.c_[(np.indices((2, 2, 2)).reshape(3, 8).T - 0.5) * (0.04, 0.04, 0.06), np.ones(8)]
    grasp = np.linalg.inv(matrix(frame_pose(ARM, "link7", HOME))) @ matrix(at(0.307, 0.0, 0.53))
    for plan in plans:
        assert plan.success, plan.message
        path = plan.trajectory.at(np.linspace(0.0, plan.trajectory.duration, 200))[0]
        heights = [(matrix(frame_pose(ARM, "link7", q)) @ grasp @ corners.T)[2].min() for q in path]
        assert min(heights) > 0.5 - 3e-4
    assert clearance(view) == pytest.approx(3e-4, abs=2e-5)  # No more of it goes unchecked.
    assert clearance(view, HOME + [0, 0, 0, -0.02, 0, 0, 0]) < 0.0  # It cannot be pressed in.
    view = held(view, ObjectEdit("part", REMOVE))
    assert view.snapshot.items["part"].pose[4:] == pytest.approx((0.307, 0.0, 0.53), abs=1e-9)


def test_a_whole_scene_replaces_only_what_clients_made(cell):
    view = world(cell, box("a"), box("b", at(0.6, 0.3, 0.2)))
    view = held(view, box("part", at(0.0, 0.0, 0.2), frame="link7", link="link7"))
    state = State(JOINTS, HOME, [*map(as_sent, view.attached())], is_diff=False)
    again = world(view, *map(as_sent, view.objects()), state=state, replaces_world=True)
    assert again.snapshot is view.snapshot
    bare = world(view, box("c"), state=state._replace(attached=()), replaces_world=True)
    assert (names(bare.objects()), names(bare.attached())) == (["post", "cell/1", "c"], ["tool"])
    assert names(world(view, ObjectEdit("", REMOVE)).objects()) == ["post", "cell/1"]
    assert names(held(view, ObjectEdit("", REMOVE)).attached()) == ["tool"]
    with pytest.raises(Refusal, match="it is a tool"):
        held(view, ObjectEdit("tool", REMOVE))


def test_removing_every_object_by_name_spares_the_parts_of_the_cell(cell):
    """That is pymoveit2's `clear_all_collision_objects`."""
    view = world(cell, box("a"))
    every = [[ObjectEdit(x.name, REMOVE) for x in own] for own in (view.objects(), view.attached())]
    view = world(view, *every[0], state=State(attached=every[1]))
    assert (names(view.objects()), names(view.attached())) == (["post"], ["tool"])


def test_a_plan_that_is_to_run_takes_no_joints_from_its_diff_and_lets_nothing_go(cell):
    view = held(cell, box("part", at(0.0, 0.0, 0.2), frame="link7", link="link7"))
    edits = [
        ObjectEdit("part", REMOVE),
        box("more", at(0.0, 0.0, 0.4), frame="link7", link="link7"),
    ]
    diff = from_present(SceneEdit(state=State(JOINTS, HOME + 0.1, edits, is_diff=False)))
    found = for_request(view, State(), diff)
    assert found.q is view.q and names(found.attached()) == ["tool", "part", "more"]


def test_a_start_state_overlays_the_measured_one_and_a_diff_is_private(cell):
    view = held(cell, box("part", at(0.0, 0.0, 0.2), frame="link7", link="link7"))
    moved = for_request(view, State(JOINTS[:1], [0.5]), SceneEdit())
    assert moved.q.tolist() == [0.5, *HOME[1:]] and moved.snapshot is view.snapshot
    as_measured = for_request(view, State(JOINTS, HOME, is_diff=False))
    assert names(as_measured.attached()) == ["tool", "part"] and not as_measured.is_private
    elsewhere = for_request(view, State(JOINTS, HOME + 0.1, is_diff=False))
    assert names(elsewhere.attached()) == ["tool"] and not elsewhere.find("part")
    blocked = for_request(view, State(), SceneEdit([box("wall", at(0.307, 0.0, 0.6))]))
    assert blocked.is_private and clearance(blocked) < 0.0 < clearance(view)
    assert not SCENE.obstacles
    for state in (
        State(["elbow"], [0.0]),
        State(JOINTS, [0.0]),
        State(JOINTS[:1], [np.nan]),
        State(base=("world", at(1.0, 0.0, 0.0))),
    ):
        with pytest.raises(Refusal) as caught:
            for_request(view, state)
        assert caught.value.code == ErrorCode.INVALID_ROBOT_STATE


def test_changes_name_only_what_differs(cell):
    old = world(cell, box("a"), box("b"), box("c"), box("d"))
    moved = ObjectEdit("a", MOVE, pose=at(1.0, 0.0, 0.0))
    new = world(old, moved, box("b", size=(0.2, 0.1, 0.1)), ObjectEdit("c", REMOVE))
    found = {each.name: change for change, each in changes(old, new)}
    assert found == {"a": Change.MOVED, "b": Change.ADDED, "c": Change.REMOVED}
    assert changes(old, held(old, ObjectEdit("a", link="link7"))) is None


def test_a_file_keeps_every_shape_subframe_and_colour(empty, tmp_path):
    shapes = [
        Shape("cone", (0.2, 0.05), at(0.0, 0.1, 0.0, (0.5, 0.5, 0.5, 0.5))),
        Shape("mesh", mesh=TETRAHEDRON),
        Shape("plane", (0.0, 0.0, 1.0, 0.5)),
    ]
    edit = ObjectEdit("a b", pose=at(0.7, 0, 0), shapes=shapes, subframes={"tip": at(0, 0, 0.1)})
    view = world(empty, edit, box("c"), colours={"c": (1.0, 0.5, 0.0, 1.0)}, name="my cell")
    for _ in range(2):  # A scene may be overwritten.
        scene_file.save(str(tmp_path / "a.scene"), view)
    loaded = applied(empty, scene_file.load(str(tmp_path / "a.scene")))
    for ours, theirs in zip(view.objects(), loaded.objects(), strict=True):
        assert are_same(ours.shapes, theirs.shapes)
        assert ours._replace(shapes=()) == theirs._replace(shapes=())
    assert (loaded.catalog.name, loaded.catalog.colours) == ("my cell", view.catalog.colours)


@pytest.mark.parametrize(("pose", "subframes"), [("", ""), ("0 0 0\n0 0 0 1\n", "0\n")])
def test_both_of_moveits_formats_load_from_a_windows_editor(empty, tmp_path, pose, subframes):
    text = f"cell\n* can\n{pose}1\ncylinder\n0.03 0.2\n0.6 0 0.1\n0 0 0 1\n0 0 0 0\n{subframes}.\n"
    (tmp_path / "a.scene").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    view = applied(empty, scene_file.load(str(tmp_path / "a.scene")))
    assert view.snapshot.items["can"].obstacle == ("cylinder", at(0.6, 0, 0.1), (0.03, 0.1))


def test_no_other_file_is_read_or_overwritten(empty, tmp_path):
    for name in ("notes.txt", "notes.scene"):
        (tmp_path / name).write_text("first\nprivate words\n")
    (tmp_path / "link.scene").symlink_to(tmp_path / "notes.txt")
    for name in ("notes.txt", "notes.scene", "link.scene", "no/folder.scene"):
        for use in (scene_file.load, lambda path: scene_file.save(path, empty)):
            with pytest.raises(InvalidArgument) as caught:
                use(str(tmp_path / name))
            assert "private" not in str(caught.value)
    assert {file.read_text() for file in tmp_path.iterdir()} == {"first\nprivate words\n"}
