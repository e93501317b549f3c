"""Meshes as programs save them. The arm stands inside a closed box, so it must not be free."""

import coal
import numpy as np
import pytest
import trimesh

import mink_warp_ros as mw
from mink_warp_ros.model.files.meshes import read_mesh

ARM = mw.load_model()
HOME = ARM.key("home").qpos
BOX = trimesh.creation.box((4, 4, 4))
FAR = trimesh.Trimesh(0.1 * BOX.vertices + [5, 0, 0], BOX.faces)
BOTH = FAR + BOX


def obj(mesh, first=1, indent=""):
    lines = [f"v {x} {y} {z}" for x, y, z in mesh.vertices]
    lines += [f"{indent}f {a} {b} {c}" for a, b, c in mesh.faces + first]
    return "\n".join(lines) + "\n"


def text_stl(mesh):
    return mesh.export(file_type="stl_ascii") + "\n"


def mirrored_twins():
    scene = trimesh.Scene()
    scene.add_geometry(BOX.copy().apply_translation([0.3, 0, 0]), geom_name="box")
    scene.graph.update("twin", matrix=np.diag([-1.0, 1, 1, 1]), geometry="box")
    return scene.export(file_type="glb")


CORNERS = np.array([(x, y, z) for x in (-2, 2) for y in (-2, 2) for z in (-2, 2)])
QUADS = np.array(
    [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
)


def words(values):
    return " ".join(map(str, np.ravel(values)))


def primitive(tag, count, inner):
    source = '<input semantic="VERTEX" source="#v" offset="0"/>'
    return f'<{tag} material="m" count="{count}">{source}{inner}</{tag}>'


TRIANGLES = primitive("triangles", 12, f"<p>{words(QUADS[:, [0, 1, 2, 0, 2, 3]])}</p>")
INSTANCE = '<instance_geometry url="#box"/>'


def collada(faces=TRIANGLES, nodes=f"<node>{INSTANCE}</node>", asset="<up_axis>Z_UP</up_axis>"):
    """A file with the box as its one geometry."""
    axes = "".join(f'<param name="{axis}" type="float"/>' for axis in "XYZ")
    return f"""<?xml version="1.0"?>
    <COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
    <asset>{asset}</asset><library_geometries><geometry id="box"><mesh>
      <source id="p"><float_array id="a" count="24">{words(CORNERS)}</float_array>
        <technique_common><accessor source="#a" count="8" stride="3">{axes}</accessor>
        </technique_common></source>
      <vertices id="v"><input semantic="POSITION" source="#p"/></vertices>{faces}
    </mesh></geometry></library_geometries>
    <library_nodes><node id="shared">{INSTANCE}</node></library_nodes>
    <library_visual_scenes><visual_scene id="s">{nodes}</visual_scene></library_visual_scenes>
    <scene><instance_visual_scene url="#s"/></scene></COLLADA>""".encode()


def each_quad(form, order=(0, 1, 2, 3)):
    return "".join(form.format(words(quad)) for quad in QUADS[:, order])


LOST_MATERIAL = """<node><instance_geometry url="#box"><bind_material><technique_common>
<instance_material symbol="m" target="#gone"/></technique_common></bind_material>
</instance_geometry></node>"""
COLLADA = {
    "material.dae": collada(nodes=LOST_MATERIAL),
    "lines.dae": collada(primitive("linestrips", 1, "<p>0 1 2</p>") + TRIANGLES),
    "polylist.DAE": collada(
        primitive("polylist", 6, f"<vcount>4 4 4 4 4 4</vcount><p>{words(QUADS)}</p>")
    ),
    "polygons.dae": collada(primitive("polygons", 6, each_quad("<p>{}</p>"))),
    "fans.dae": collada(primitive("trifans", 6, each_quad("<p>{}</p>"))),
    "strips.dae": collada(primitive("tristrips", 6, each_quad("<p>{}</p>", (0, 1, 3, 2)))),
    "instances.dae": collada(
        nodes=f"<node><translate>9 0 0</translate>{INSTANCE}</node>"
        '<node><rotate>0 0 1 30</rotate><instance_node url="#shared"/></node>'
    ),
}
FILES = {
    **COLLADA,
    "capitals.stl": ("\ufeff\n " + text_stl(BOTH).upper()).encode(),
    "commented.stl": (text_stl(FAR) + "# the second part\n" + text_stl(BOX)).encode(),
    "solid.stl": b"solid" + BOTH.export(file_type="stl")[5:],
    "dots.obj": obj(FAR + BOX).replace(" 0.", " .").replace("v 2", "v +2").encode(),
    "quads.obj": ("mtllib gone.mtl\n" + obj(BOX).partition("f")[0]).encode()
    + each_quad("f {}\n").translate(str.maketrans("01234567", "12345678")).encode(),
    "text.ply": BOTH.export(file_type="ply", encoding="ascii"),
    "relative.obj": f"o a\n{obj(BOX, -8)}o b\n{obj(FAR, -8)}".encode(),
    "indented.obj": (obj(BOTH, indent="  ") + "f 1 2 3\n").encode(),
    "tabs.OBJ": obj(BOTH).replace(" ", "\t").encode(),
    "latin.obj": f"# Gehäuse\n{obj(BOTH)}".encode("latin1"),
    "latin.stl": text_stl(BOTH).replace("solid", "solid Gehäuse", 1).encode("latin1"),
    "two.stl": (text_stl(FAR) + text_stl(BOX)).encode(),
    "padded.stl": BOTH.export(file_type="stl") + bytes(2),
    "mirrored.glb": mirrored_twins(),
}
CUT = {
    "text.stl": (text_stl(FAR) + text_stl(BOX)[:-200]).encode(),
    "binary.stl": BOTH.export(file_type="stl")[:-70],
    "text.ply": BOTH.export(file_type="ply", encoding="ascii")[:-40],
}
DAMAGED = {
    "miscounted.stl": bytes(80) + bytes([12, 0, 0, 0]) + BOTH.export(file_type="stl")[84:],
    "commas.obj": obj(BOTH).replace(".", ",").encode(),
    "index.obj": (obj(BOTH) + "f 1 2 99\n").encode(),
    "binary.ply": BOTH.export(file_type="ply")[:-40],  # It crashes Assimp.
    "cut.dae": collada()[:-200],
    "empty.dae": collada(nodes="<node/>"),
    "cut.glb": BOTH.export(file_type="glb")[:-40],
}


@pytest.fixture(scope="module")
def scene():
    return mw.CollisionScene(ARM)


@pytest.mark.parametrize("name", FILES)
def test_no_part_of_a_file_is_lost(scene, name, tmp_path):
    (tmp_path / name).write_bytes(FILES[name])
    scene.add_mesh("mesh", (0, 0, 0), tmp_path / name)
    assert not scene.is_free(HOME)


@pytest.mark.parametrize("name", CUT)
def test_a_file_that_is_cut_off_is_refused(scene, name, tmp_path):
    (tmp_path / name).write_bytes(CUT[name])
    with pytest.raises(mw.InvalidArgument, match="cut off"):
        scene.add_mesh("mesh", (0, 0, 0), tmp_path / name)


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_file_is_refused(scene, name, tmp_path):
    (tmp_path / name).write_bytes(DAMAGED[name])
    with pytest.raises(mw.InvalidArgument, match=f"unreadable: .*{name}: ."):
        scene.add_mesh("mesh", (0, 0, 0), tmp_path / name)


@pytest.mark.parametrize("name", COLLADA)
def test_collada_has_as_many_triangles_as_in_coal(name, tmp_path):
    (tmp_path / name).write_bytes(COLLADA[name])
    assert (
        len(read_mesh(tmp_path / name)[1]) == coal.MeshLoader().load(str(tmp_path / name)).num_tris
    )


@pytest.mark.parametrize("up", ["X_UP", "Y_UP", "Z_UP"])
def test_collada_is_placed_by_its_nodes_and_unit_and_not_by_its_up_axis(up, tmp_path):
    inner = f"<node><translate>0.004 0 0</translate><scale>1 2 3</scale>{INSTANCE}</node>"
    nodes = f"<node><translate>0 0 10</translate><rotate>0 0 1 90</rotate>{inner}</node>"
    asset = f'<unit name="centimetre" meter="0.01"/><up_axis>{up}</up_axis>'
    (tmp_path / "m.dae").write_bytes(collada(nodes=nodes, asset=asset))
    vertices = read_mesh(tmp_path / "m.dae")[0]
    np.testing.assert_allclose(vertices.min(axis=0), [-0.04, -0.01996, 0.04], atol=1e-7)
    np.testing.assert_allclose(vertices.max(axis=0), [0.04, 0.02004, 0.16], atol=1e-7)


def test_a_concave_polygon_keeps_its_notch(tmp_path):
    outline = [(2, 1), (1, 1), (1, 2), (0, 2), (0, 0), (2, 0)]
    text = "".join(f"v {x} {y} 0\n" for x, y in outline) + "v 0 0 1\nf 1 2 3 4 5 6\nf 5 6 7\n"
    (tmp_path / "m.obj").write_text(text)
    assert trimesh.Trimesh(*read_mesh(tmp_path / "m.obj")).area == pytest.approx(3 + 1)


def test_an_mjcf_mesh_has_every_object_of_its_file(tmp_path):
    (tmp_path / "m.obj").write_bytes(FILES["relative.obj"])
    model = mw.load_model(f"""<mujoco><asset><mesh name="m" file="{tmp_path}/m.obj"/></asset>
    <worldbody><body><joint/><geom type="mesh" mesh="m" density="1"/></body></worldbody>
    </mujoco>""")
    assert model.mesh_facenum.tolist() == [24]
    assert model.body_mass[1] == pytest.approx(BOTH.volume, rel=0.01)


@pytest.mark.parametrize("backs", [slice(None), slice(-1, None)])
def test_back_faces_leave_a_closed_mesh_solid(scene, backs):
    faces = np.vstack([BOTH.faces, BOTH.faces[backs, ::-1]])
    scene.add_mesh("mesh", (0, 0, 0), (BOTH.vertices, faces))
    assert not scene.is_free(HOME)
    scene.move("mesh", (0, 5, 0))
    assert scene.is_free(HOME)


def test_boxes_that_share_a_wall_stay_solid(scene):
    mirror = trimesh.Trimesh(BOX.vertices * [-1, 1, 1] + [4, 0, 0], BOX.faces[:, ::-1])
    pair = BOX + mirror + FAR.copy().apply_translation([5, 0, 0])
    scene.add_mesh("mesh", (0, 0, 0), (pair.vertices, pair.faces))
    assert not scene.is_free(HOME)
