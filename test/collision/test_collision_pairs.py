"""A pair is left out only if it is a link and its parent, or its true shapes always touch."""

import coal
import mujoco
import numpy as np
import pytest
import trimesh
from trimesh.creation import box

import mink_warp_ros as mw
from mink_warp_ros.cli import main

pytestmark = pytest.mark.filterwarnings("error::mink_warp_ros.exceptions.ModelWarning")


def link(name, shape="", at=(0, 0, 0)):
    origin = '<origin xyz="{} {} {}"/>'.format(*at)
    collision = f"<collision>{origin}<geometry>{shape}</geometry></collision>"
    return f'<link name="{name}">{collision if shape else ""}</link>'


def block(name, size, at=(0, 0, 0)):
    return link(name, '<box size="{} {} {}"/>'.format(*size), at)


def joint(parent, child, at=(0, 0, 0), axis=None, more=""):
    kind = "revolute" if axis else "fixed"
    return f"""<joint name="{child}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>
    <origin xyz="{at[0]} {at[1]} {at[2]}"/><axis xyz="{axis or "1 0 0"}"/>{more}
    <limit lower="-2" upper="2" velocity="1" effort="1"/></joint>"""


def load(*parts):
    return mw.load_model(f'<robot name="r">{"".join(parts)}</robot>')


def names(scene):
    bodies = [scene.model.body(body).name for body in scene.model.geom_bodyid]
    return {frozenset((bodies[a], bodies[b])) for a, b in scene.geom_pairs}


def placed(model, q):
    data = mujoco.MjData(model)
    data.qpos[:] = q
    mujoco.mj_kinematics(model, data)
    return data


def is_free(scene, rows):
    """As `scene.is_free`, but with the one kernel that serves every robot, to save compiling."""
    found = [scene.touching(q) for q in np.atleast_2d(rows)]
    return np.array([all(touch.state != "checked" for touch in each) for each in found])


def mesh_link(tmp_path, name, triangles):
    corners = np.reshape(triangles, (-1, 3))
    mesh = trimesh.Trimesh(corners, np.arange(len(corners)).reshape(-1, 3), process=False)
    mesh.export(tmp_path / f"{name}.stl")
    return link(name, f'<mesh filename="{tmp_path}/{name}.stl"/>')


ARM = (
    link("base"),
    block("turret", (0.1, 0.1, 0.1), (0, 0, 0.1)),
    block("upper", (0.05, 0.05, 0.3), (0, 0, 0.25)),
    block("fore", (0.04, 0.04, 0.3), (0, 0, 0.2)),
    joint("base", "turret", axis="0 0 1"),
    joint("turret", "upper", (0, 0, 0.2), "0 1 0"),
    joint("upper", "fore", (0, 0, 0.45), "0 1 0"),
)
ROOM = box(bounds=[(-0.6, -0.7, 0), (0.7, 0.6, 1.2)])
OUTSIDE = box(bounds=ROOM.bounds + [[-0.05], [0.05]]).triangles
FLOOR = box(bounds=[(-1, -1, -0.1), (1, 1, 0)]).triangles
PILLAR = box(bounds=[(0.3, -0.3, 0.01), (0.65, 0.3, 1.1)]).triangles
CELLS = {
    "a table with a pillar": [FLOOR, PILLAR, PILLAR - (1.1, 0, 0)],
    "thick walls": [OUTSIDE, ROOM.triangles[:, ::-1]],
    "thick walls that wind alike": [OUTSIDE, ROOM.triangles],
    "a closed surface": [ROOM.triangles],
    "a closed surface that faces in": [ROOM.triangles[:, ::-1], PILLAR],
    "no ceiling": [ROOM.triangles[ROOM.face_normals[:, 2] < 0.5]],
    "a finely meshed bin": [
        (fine := ROOM.subdivide().subdivide().subdivide()).triangles[fine.face_normals[:, 2] < 0.5]
    ],
    "two sheets": [ROOM.triangles[ROOM.face_normals @ (1, 0, -1) > 0.5]],
}


def surface(triangles):
    shape, corners = coal.BVHModelOBBRSS(), np.reshape(triangles, (-1, 3))
    shape.beginModel(len(triangles), len(corners))
    shape.addVertices(corners)
    shape.addTriangles(np.arange(len(corners)).reshape(-1, 3))
    shape.endModel()
    return shape


def distances(model, q, shape, body, links):
    """By coal: the distance of each of some box links from a shape on a body."""
    data, found = placed(model, q), []
    pose = coal.Transform3s(data.body(body).xmat.reshape(3, 3), data.body(body).xpos)
    for name in links:
        geom = data.geom(f"{name}/collision0")
        own = (
            coal.Box(*2 * model.geom_size[geom.id]),
            coal.Transform3s(geom.xmat.reshape(3, 3), geom.xpos),
        )
        found.append(
            coal.distance(*own, shape, pose, coal.DistanceRequest(), coal.DistanceResult())
        )
    return found


@pytest.mark.parametrize("name", CELLS)
def test_a_cell_that_is_one_mesh_is_checked(tmp_path, name):
    triangles, moving = np.concatenate(CELLS[name]), ("turret", "upper", "fore")
    model = load(*ARM, mesh_link(tmp_path, "cell", triangles), joint("cell", "base"))
    scene = mw.CollisionScene(model, ignore=[("turret", "fore")])
    assert names(scene) == {frozenset(("cell", other)) for other in moving}
    rows, shape = np.random.default_rng(0).uniform(-2, 2, (200, 3)), surface(triangles)
    truth = np.array([min(distances(model, q, shape, "cell", moving)) for q in rows])
    assert 0.1 < np.mean(truth <= 0) < 0.9
    assert not is_free(scene, rows[truth <= 0]).any()
    outside = np.array([placed(model, q).geom("fore/collision0").xpos[0] < 0.3 for q in rows])
    assert is_free(scene, rows[(truth > 1e-3) & outside]).all()  # Some others are in the pillar.
    if name in ("a closed surface", "no ceiling"):
        np.testing.assert_array_equal(scene.is_free(rows), truth > 0)
        points = [(0.3, 0.3, 0.5), (0.695, 0, 0.5)]  # in the room's air, and at its wall
        assert scene.on_robot(points, [0, 0, 0], 0.01).tolist() == [False, True]
        np.testing.assert_allclose(scene.clearance(rows)[truth > 0], truth[truth > 0], atol=3e-5)
    assert scene.touching([0, 0, 0]) == []
    assert {touch.link for touch in scene.touching(rows[truth.argmin()])} == {"cell"}


def test_furniture_in_a_room_stays_solid(tmp_path):
    triangles = np.concatenate([ROOM.triangles, PILLAR])
    scene = mw.CollisionScene(
        load(*ARM, mesh_link(tmp_path, "cell", triangles), joint("cell", "base")),
        ignore=[("turret", "fore"), ("cell", "upper")],
    )
    buried = [0, 1.0, -1.0]
    assert distances(scene.model, buried, surface(triangles), "cell", ["fore"])[0] > 0.02
    assert not is_free(scene, buried) and is_free(scene, [0, 0, 0])


def test_a_link_is_checked_in_a_cell_that_it_seldom_fits(tmp_path):
    shaft = box(bounds=[(-0.15, -0.15, 0), (0.15, 0.15, 1.2)])
    walls = shaft.triangles[abs(shaft.face_normals[:, 2]) < 0.5]
    scene = mw.CollisionScene(load(*ARM, mesh_link(tmp_path, "cell", walls), joint("cell", "base")))
    assert is_free(scene, [(0, 0, 0), (0, 0, 1)]).tolist() == [True, False]


def test_a_robot_that_is_buried_in_a_fixed_box_is_named():
    with pytest.warns(mw.ModelWarning, match="cell with fore"):
        mw.CollisionScene(load(*ARM, block("cell", (3, 3, 3)), joint("cell", "base")))


@pytest.mark.parametrize("mesh", ["thick walls", "no ceiling", "a finely meshed bin"])
def test_a_hood_that_moves_with_the_arm_is_checked(tmp_path, mesh):
    triangles = np.concatenate(CELLS[mesh])
    hood = mesh_link(tmp_path, "hood", triangles), joint("turret", "hood")
    scene = mw.CollisionScene(load(*ARM, *hood))
    assert {frozenset(("hood", "upper")), frozenset(("hood", "fore"))} <= names(scene)
    assert min(distances(scene.model, [1, 1.5, 0], surface(triangles), "hood", ["fore"])) <= 0
    assert is_free(scene, [(1, 0, 0), (1, 1.5, 0)]).tolist() == [True, False]


@pytest.mark.parametrize("scale", [0.01, 1, 30])
@pytest.mark.parametrize("bare", [False, True])
def test_what_is_welded_to_a_link_is_kept_from_its_neighbours(scale, bare):
    def scaled(*lengths):
        return scale * np.array(lengths)

    model = load(
        link("base"),
        block("forearm", scaled(0.05, 0.05, 0.3), scaled(0, 0, 0.15)),
        block("cables", scaled(0.04, 0.04, 0.08), scaled(-0.05, 0, 0.26)),
        link("hand") if bare else block("hand", scaled(0.03, 0.03, 0.08), scaled(0, 0, 0.05)),
        block("camera", scaled(0.12, 0.04, 0.04)),
        joint("base", "forearm", axis="0 1 0"),
        joint("forearm", "cables"),
        joint("forearm", "hand", scaled(0, 0, 0.33), "0 1 0"),
        joint("hand", "camera", scaled(0.08, 0, 0.03)),
    )
    pairs = [("forearm", "camera"), ("cables", "camera"), ("cables", "hand")][: 3 - bare]
    scene = mw.CollisionScene(model)
    assert names(scene) == set(map(frozenset, pairs))
    geoms = [[model.geom(f"{name}/collision0").id for name in pair] for pair in pairs]
    rows = np.column_stack([np.zeros(41), np.linspace(-2, 2, 41)])
    truth = np.array(
        [
            min(mujoco.mj_geomDistance(model, placed(model, q), *pair, 9, None) for pair in geoms)
            for q in rows
        ]
    )
    assert truth.min() < 0 < truth.max()
    assert not is_free(scene, rows[truth < 0]).any() and is_free(scene, rows[truth > 2e-5]).all()


def test_only_opposed_fingers_of_one_joint_may_touch():
    mimic = '<mimic joint="left" multiplier="{}"/>'.format
    finger = (0.01, 0.02, 0.05), (0, 0, 0.03)
    model = load(
        block("palm", (0.1, 0.04, 0.02), (0, 0, -0.02)),
        *(block(name, *finger) for name in ("left", "right", "tip")),
        joint("palm", "left", (-0.03, 0, 0), "0 1 0"),
        joint("palm", "right", (0.03, 0, 0), "0 1 0", mimic(-1)),
        joint("left", "tip", (0, 0, 0.06), "0 1 0", mimic(1)),
    )
    assert names(mw.CollisionScene(model)) == {frozenset(("palm", "tip"))}


def test_a_slide_that_always_touches_the_polygon_around_a_cylinder_is_not_locked():
    model = mujoco.MjModel.from_xml_string("""<mujoco><worldbody>
    <geom type="cylinder" size="1 1"/><body pos="1.012 0 0"><joint type="slide" range="-.5 .5"/>
    <geom size=".01"/></body></worldbody></mujoco>""")
    assert mw.CollisionScene(model).geom_pairs == ()


@pytest.mark.parametrize(
    ("urdf", "q"),
    [
        ("ur_description/urdf/ur5_gripper.urdf", [0, -1.57, 0, -1.57, 0, 0]),
        ("ur_description/urdf/ur5_gripper.urdf", [0, -1.4, 1.3, -1.47, -1.57, 0]),
        ("panda_description/urdf/panda.urdf", [0, -0.785, 0, -2.356, 0, 1.571, 0.785, 0, 0]),
    ],
)
def test_a_makers_robot_needs_no_srdf_to_be_free_in_its_usual_poses(example_robots, urdf, q):
    model = mw.load_model(example_robots / urdf, package_dirs=[example_robots.parents[1]])
    assert is_free(mw.CollisionScene(model), q)


def test_inspect_lists_the_pairs_that_are_left_out_or_collide(tmp_path, capsys):
    (tmp_path / "a.xml").write_text("""<mujoco><default><geom size=".05"/></default><worldbody>
    <body name="a"><geom/><body name="b" pos=".3 0 0"><joint/><geom/>
      <body name="c" pos=".3 0 0"><joint/><geom/><body name="d" pos=".3 0 0"><joint/>
        <geom size=".66"/></body></body></body></body></worldbody>
    <keyframe><key name="out" qpos="0 0 0"/><key name="in" qpos="2 0 0"/></keyframe></mujoco>""")
    assert main(["inspect", str(tmp_path / "a.xml")]) == 0
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()[-2:]] == [
        "b d not checked: they touch in nearly every pose",
        "a d collide in keyframe in",
    ]


def test_the_two_kinds_of_model_that_cannot_be_checked_have_their_own_errors():
    with pytest.raises(mw.NoCollisionShapes):
        mw.CollisionScene(load(block("a", (1, 1, 1)), link("b"), joint("a", "b", axis="0 0 1")))
    with pytest.warns(mw.ModelWarning):
        model = load(
            link("a"), link("b", '<mesh filename="x.stl"/>'), joint("a", "b", axis="0 0 1")
        )
    with pytest.raises(mw.MissingMeshes, match="package_dirs"):
        mw.CollisionScene(model)
