"""Meshes as programs save them. The arm stands inside a closed box, so it must not be free."""

import numpy as np
import pytest
import trimesh

import mink_warp_ros as mw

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


FILES = {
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
