"""A solid with a slight flaw stays solid, and a real surface stays a surface."""

import mujoco
import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation
from trimesh.creation import box, cylinder, icosphere, torus

import mink_warp_ros as mw

PROBE = mujoco.MjModel.from_xml_string("""<mujoco><worldbody><body>
<joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 1 0"/><joint type="slide"/>
<geom size=".005"/></body></worldbody></mujoco>""")
BALL, CUBE, RING = icosphere(2, 0.8), box((1.2, 1.2, 1.2)), torus(0.6, 0.3, 24, 12)
CAN, FINE = cylinder(0.7, 1.2, sections=48), icosphere(4, 0.8)


def soup(*triangles):
    corners = np.concatenate(triangles).reshape(-1, 3)
    return corners, np.arange(len(corners)).reshape(-1, 3)


def noisy(mesh, noise):
    return soup(
        mesh.triangles + noise * np.random.default_rng(0).normal(size=(len(mesh.faces), 3, 3))
    )


def split(mesh, gap):
    """With the upper half lifted."""
    is_upper = mesh.triangles_center[:, 2] > 0
    return soup(mesh.triangles[~is_upper], mesh.triangles[is_upper] + (0, 0, gap))


def panels(gap, mixed=False):
    """The cube as six sides that are each meshed differently, and share no vertex."""
    sides = []
    for i, facet in enumerate(CUBE.facets):
        side = trimesh.Trimesh(*soup(CUBE.triangles[facet]))
        for _ in range(i % 3):
            side = side.subdivide()
        triangles = side.triangles + gap * side.face_normals[0]
        sides.append(triangles[:, ::-1] if mixed and i % 2 else triangles)
    return soup(*sides)


def lidded_can():
    """Its lids have other corners than its wall, as when CAD meshes each face by itself."""
    lids = cylinder(0.7, 1.2, sections=31)
    wall = CAN.triangles[abs(CAN.face_normals[:, 2]) < 0.5]
    return soup(wall, lids.triangles[abs(lids.face_normals[:, 2]) > 0.5])


def without(mesh, faces):
    return soup(np.delete(mesh.triangles, faces, axis=0))


FLOOR = 0.9 * np.array(
    [[(-1, -1, -1), (1, -1, -1), (1, 1, -1)], [(-1, -1, -1), (1, 1, -1), (-1, 1, -1)]]
)
HALF = box(bounds=[(-0.6, -0.6, 0), (0.6, 0.6, 0.6)])
SOLIDS = {
    "an inner wall": (
        CUBE,
        soup(HALF.triangles, HALF.triangles[HALF.face_normals[:, 2] < 0.5] - (0, 0, 0.6)),
    ),
    "rounded vertices": (BALL, noisy(BALL, 1e-8)),
    "vertices 10 um apart": (RING, noisy(RING, 1e-5)),
    "vertices 1 mm apart": (BALL, noisy(BALL, 5e-4)),
    "a fine mesh with noise": (FINE, noisy(FINE, 1e-4)),
    "a cube with noise": (CUBE, noisy(CUBE, 1e-3)),
    "a lost triangle": (BALL, without(BALL, [7])),
    "many pinholes": (FINE, without(FINE, np.arange(0, 5120, 200))),
    "a ring with a hole": (RING, without(RING, [3])),
    "two halves": (RING, split(RING, 1e-3)),
    "T-junctions": (CUBE, panels(0.0)),
    "loose panels": (CUBE, panels(1e-3)),
    "loose panels of mixed winding": (CUBE, panels(1e-4, mixed=True)),
    "faces meshed apart": (CAN, lidded_can()),
    "a mirrored part that overlaps": (
        CUBE,
        soup(
            box(bounds=[(-0.6, -0.6, -0.6), (0.4, 0.6, 0.6)]).triangles,
            box(bounds=[(-0.4, -0.6, -0.6), (0.6, 0.6, 0.6)]).triangles[:, ::-1],
        ),
    ),
    "beside a sheet": (BALL, soup(noisy(BALL, 1e-4)[0].reshape(-1, 3, 3), FLOOR * 1.2)),
}
WALLS = CUBE.subdivide().subdivide().subdivide()
x, y, z = WALLS.triangles_center.T
SCAN = icosphere(6)
SURFACES = {
    "a bin": without(CUBE, CUBE.face_normals[:, 2] > 0.5),
    "a cracked bin": noisy(trimesh.Trimesh(*without(CUBE, CUBE.face_normals[:, 2] > 0.5)), 1e-4),
    "a room with a door": without(WALLS, (x > 0.59) & (abs(y) < 0.15) & (z < 0)),
    "a tube": without(CAN, abs(CAN.face_normals[:, 2]) > 0.5),
    "a bowl": without(FINE, FINE.triangles_center[:, 2] > 0.7),
    "a ragged bowl": without(SCAN, SCAN.triangles_center[:, 2] > 0.5),
    "halves that stand apart": split(BALL, 0.1),
    "a sheet": soup(FLOOR),
}


@pytest.fixture(scope="module")
def scene():
    return mw.CollisionScene(PROBE)


def depths(mesh, points):
    """How far each point lies inside a sound mesh, from its winding number and triangles."""
    a, b, c = (mesh.triangles[None] - points[:, None, None]).transpose(2, 0, 1, 3)
    a, b, c = (ray / np.linalg.norm(ray, axis=-1, keepdims=True) for ray in (a, b, c))
    angles = np.arctan2((a * np.cross(b, c)).sum(-1), 1 + (a * b + b * c + c * a).sum(-1))
    sign = np.where(abs(angles.sum(axis=1)) > np.pi, 1, -1)
    return sign * trimesh.proximity.closest_point_naive(mesh, points)[1]


@pytest.mark.parametrize("name", SOLIDS)
def test_a_flawed_solid_collides_where_the_sound_one_does(scene, name):
    sound, (vertices, faces) = SOLIDS[name]
    points = np.vstack([np.zeros(3), np.random.default_rng(1).uniform(-0.9, 0.9, (120, 3))])
    truth = depths(sound, points)
    clear = abs(truth) > 0.02
    assert (truth > 0.02).sum() > 10
    for turn in (Rotation.identity(), Rotation.from_rotvec((0.3, 0.5, 0.7))):
        scene.add_mesh("it", (0, 0, 0), (turn.apply(vertices), faces))
        np.testing.assert_array_equal(scene.is_free(turn.apply(points))[clear], truth[clear] < 0)


@pytest.mark.parametrize("name", SURFACES)
def test_an_open_surface_gains_no_inside_and_no_triangle(scene, name):
    scene.add_mesh("it", (0, 0, 0), SURFACES[name])
    assert scene.is_free(np.random.default_rng(1).uniform(-0.3, 0.3, (50, 3))).all()
    assert len(scene.obstacles["it"].data[1]) == len(SURFACES[name][1])


def test_a_cavity_with_a_pinhole_stays_hollow(scene):
    cavity = np.delete(BALL.triangles, 5, axis=0)[:, ::-1] * 0.4
    scene.add_mesh("it", (0, 0, 0), soup(CUBE.triangles, cavity))
    assert scene.is_free([(0, 0, 0), (0.5, 0, 0)]).tolist() == [True, False]
