"""Meshes, packages, xacro, MJCF and visuals."""

import subprocess
import sys

import mujoco
import numpy as np
import pytest
import trimesh
from model_samples import at, joint, mesh_robot, robot, write

import mink_warp_ros as mw
from mink_warp_ros.exceptions import ModelError, ModelWarning
from mink_warp_ros.model import loader, metadata

pytestmark = pytest.mark.filterwarnings("error::mink_warp_ros.exceptions.ModelWarning")

BOUNDS = np.array([[1.0, 2, 3], [1.3, 2.2, 3.1]])


def save_box(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    trimesh.creation.box(bounds=BOUNDS).export(path)
    return path


def bounds(model):
    geom = at(model).geom(0)
    points = model.mesh_vert @ geom.xmat.reshape(3, 3).T + geom.xpos
    return np.array([points.min(axis=0), points.max(axis=0)])


@pytest.mark.parametrize("name", ["m.stl", "m.STL", "m.obj", "m.dae", "m.DAE", "m.ply", "a b.stl"])
def test_mesh_formats(tmp_path, name):
    save_box(tmp_path / name)
    path = write(tmp_path / "r.urdf", mesh_robot(name, attributes='scale="2 1 -1"'))
    expected = np.sort(BOUNDS * [2, 1, -1], axis=0)
    np.testing.assert_allclose(bounds(mw.load_model(path)), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["m.gltf", "m.glb"])
def test_gltf_has_y_up(tmp_path, name):
    model = mw.load_model(mesh_robot(save_box(tmp_path / name)))
    np.testing.assert_allclose(bounds(model), [[1, -3.1, 2], [1.3, -3, 2.2]], atol=1e-5)


def test_collada_units(tmp_path):
    file = save_box(tmp_path / "m.dae")
    file.write_text(
        file.read_text().replace("<up_axis>", '<unit name="inch" meter="0.0254"/><up_axis>')
    )
    np.testing.assert_allclose(bounds(mw.load_model(mesh_robot(file))), 0.0254 * BOUNDS, atol=1e-6)


def test_a_flat_mesh_still_collides(tmp_path):
    file = write(tmp_path / "m.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    np.testing.assert_allclose(
        bounds(mw.load_model(mesh_robot(file))), [[0, 0, 0], [1, 1, 0]], atol=1e-3
    )


@pytest.mark.parametrize(
    "way", ["parent", "itself", "ament", "above", "sibling", "manifest", "file"]
)
def test_meshes_are_found(tmp_path, monkeypatch, way):
    package = tmp_path / "my ws/share" / ("checkout" if way == "manifest" else "pkg")
    file = save_box(package / "meshes/m.stl")
    write(package / "package.xml", "<package><name>pkg</name></package>")
    write(package.parent / "ament_index/resource_index/packages/pkg", "")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(package.parents[1]) if way == "ament" else "")
    folder = {"above": package, "manifest": package, "sibling": package.parent / "other"}
    reference = file.as_uri() if way == "file" else "package://pkg/meshes/m.stl"
    path = write(folder.get(way, tmp_path) / "urdf/r.urdf", mesh_robot(reference))
    dirs = {"parent": [package.parent], "itself": str(package)}.get(way, ())
    model = mw.load_model(path, package_dirs=dirs)
    np.testing.assert_allclose(bounds(model), BOUNDS, atol=1e-5)
    assert metadata.visuals(model)[0].uri == (reference if way == "ament" else file.as_uri())


def test_missing_and_broken_meshes_are_one_warning(tmp_path):
    write(tmp_path / "pointer.stl", "version https://git-lfs.github.com/spec/v1\n")
    shape = '<{0}><geometry><mesh filename="{1}"/></geometry></{0}>'.format
    a = f'<link name="a">{shape("collision", "gone.stl")}{shape("collision", "pointer.stl")}</link>'
    b = f'<link name="b">{shape("visual", "gone.dae")}</link>'
    path = write(tmp_path / "r.urdf", robot("", a, b, joint("j", "a", "b")))
    with pytest.warns(ModelWarning, match="gone.stl .not found. and 2 more") as caught:
        model = mw.load_model(path)
    assert len(caught) == 1
    assert metadata.missing_collision_meshes(model) == {"a": ["gone.stl", "pointer.stl"]}
    assert metadata.visuals(model) == []


def test_urdf_visuals_are_drawn_and_do_not_collide(tmp_path):
    file = save_box(tmp_path / "m.dae")
    link = f"""<material name="red"><color rgba="1 0 0 1"/></material><link name="a">
        <visual><geometry><cylinder radius="0.1" length="0.5"/></geometry>
          <material name="red"/></visual>
        <visual><origin xyz="1 2 3"/><geometry><mesh filename="{file}" scale="2 2 2"/></geometry>
        </visual>
        <collision><geometry><box size="1 2 3"/></geometry></collision></link>"""
    model = mw.load_model(robot("", link))
    assert model.geom_size[model.geom_contype > 0].tolist() == [[0.5, 1, 1.5]]
    mesh, cylinder = metadata.visuals(model)
    assert (mesh.uri, list(mesh.size)) == (file.as_uri(), [2, 2, 2])
    assert list(mesh.pose) == [1, 0, 0, 0, 1, 2, 3]
    assert (cylinder.shape, list(cylinder.size)) == ("cylinder", [0.2, 0.2, 0.5])
    assert list(cylinder.rgba) == [1, 0, 0, 1]


XACRO = """<robot name="x" xmlns:xacro="http://www.ros.org/wiki/xacro">{}</robot>""".format


def test_xacro_with_includes_and_packages(tmp_path):
    body = joint("j", "a", "b", "fixed", '<origin xyz="0 0 ${2 * h}"/>')
    macro = (
        f'<xacro:macro name="arm" params="h"><link name="a"/><link name="b"/>{body}</xacro:macro>'
    )
    write(tmp_path / "src/parts/arm.xacro", XACRO(macro))
    text = XACRO('<xacro:include filename="$(find parts)/arm.xacro"/><xacro:arm h="0.25"/>')
    path = write(tmp_path / "r.urdf.xacro", text)
    assert mw.load_model(path, package_dirs=[tmp_path / "src"]).body("b").pos[2] == 0.5
    with pytest.raises(ModelError, match="package 'parts' not found"):
        mw.load_model(path)
    with pytest.raises(ModelError, match="unexpanded xacro"):
        mw.load_model(text, package_dirs=[tmp_path / "src"])
    with pytest.raises(ModelError, match="malformed XML"):
        loader.load(str(path))  # Text from a message cannot name a file.


MJCF = """<mujoco><compiler meshdir="assets"/>
  <asset><mesh file="m.stl" scale="2 2 2"/></asset>
  <worldbody><body name="a" pos="0 0 1"><geom name="g" type="mesh" mesh="m" pos="1 0 0"/>
    <body name="b"><joint name="j"/><geom name="h" size="0.1"/></body></body></worldbody>
  <contact><pair geom1="g" geom2="h"/></contact>
  <sensor><framepos objtype="geom" objname="g"/></sensor>
  <keyframe><key name="home" qpos="0.5"/></keyframe>
</mujoco>"""


@pytest.mark.parametrize("name", ["r.xml", "r.mjcf"])
def test_mjcf_is_what_mujoco_makes_of_it(tmp_path, name):
    file = save_box(tmp_path / "assets/m.stl")
    plain = mujoco.MjModel.from_xml_path(str(write(tmp_path / "plain.xml", MJCF)))
    model = mw.load_model(write(tmp_path / name, '<mujoco><include file="plain.xml"/></mujoco>'))
    for field in ("body_mass", "body_inertia", "geom_pos", "mesh_vert", "key_qpos"):
        np.testing.assert_array_equal(getattr(model, field), getattr(plain, field))

    mesh = metadata.visuals(model)[0]
    assert (mesh.uri, list(mesh.size)) == (file.as_uri(), [2, 2, 2])
    np.testing.assert_allclose(np.abs(mesh.pose), [1, 0, 0, 0, 1, 0, 0], atol=1e-12)

    mesh, rotation = metadata.visuals(plain)[0], np.empty(9)
    mujoco.mju_quat2Mat(rotation, mesh.pose[:4])
    corners = mesh.triangles.reshape(-1, 3) @ rotation.reshape(3, 3).T + mesh.pose[4:]
    np.testing.assert_allclose(corners.max(axis=0), 2 * BOUNDS[1] + [1, 0, 0], atol=1e-5)
    assert metadata.velocity_limits(plain) == metadata.missing_collision_meshes(plain) == {}


def test_mjcf_without_its_mesh_and_with_a_floating_base(tmp_path):
    with pytest.warns(ModelWarning, match="m.stl"):
        model = mw.load_model(write(tmp_path / "r.xml", MJCF), floating_base=True)
    assert metadata.missing_collision_meshes(model) == {"a": ["m.stl"]}
    assert list(model.key("home").qpos) == [0, 0, 1, 1, 0, 0, 0, 0.5]


def test_floating_base_does_not_guess_among_robots():
    arm = '<body name="{}"><body><joint/><geom size="1"/></body></body>'.format
    with pytest.raises(ModelError, match="left, right"):
        text = f"<mujoco><worldbody>{arm('left')}{arm('right')}</worldbody></mujoco>"
        mw.load_model(text, floating_base=True)


@pytest.mark.parametrize(("name", "nq"), [("panda", 9), ("ur5e", 6), ("g1", 36), ("cassie", 35)])
def test_makers_mjcf_loads_without_its_meshes(shared_robots, name, nq):
    with pytest.warns(ModelWarning) as caught:
        model = mw.load_model(shared_robots / "mjcf" / f"{name}.xml")
    assert (model.nq, len(caught)) == (nq, 1)
    assert np.isfinite(at(model).subtree_com).all()


@pytest.mark.parametrize(
    "scene",
    [
        '<include file="arm/arm.xml"/>',
        '<asset><model name="arm" file="arm/arm.xml"/></asset>'
        '<worldbody><attach model="arm" body="a" prefix="left_"/></worldbody>',
    ],
)
def test_mjcf_in_a_scene_keeps_the_meshes_beside_it(tmp_path, scene):
    save_box(tmp_path / "arm/m.stl")
    write(tmp_path / "arm/arm.xml", MJCF.replace('<compiler meshdir="assets"/>', ""))
    path = write(tmp_path / "scene.xml", f"<mujoco>{scene}</mujoco>")
    plain = mujoco.MjModel.from_xml_path(str(path))
    np.testing.assert_array_equal(mw.load_model(path).mesh_vert, plain.mesh_vert)


def test_loading_a_robot_imports_neither_scipy_nor_trimesh(example_robots):
    """Either import takes several times as long as the load."""
    urdf = example_robots / "ur_description/urdf/ur5_robot.urdf"
    program = f"""
import sys, mink_warp_ros as mw
assert mw.load_model({str(urdf)!r}, package_dirs=[{str(example_robots.parents[1])!r}]).nmesh == 7
assert not {{"scipy", "trimesh"}} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", program], check=True)
