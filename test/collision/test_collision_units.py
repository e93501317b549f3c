"""Obstacles that can only be in millimetres are refused, and large ones in metres are not."""

import pytest
import trimesh

import mink_warp_ros as mw

ORIGIN = (0, 0, 0)


@pytest.fixture(scope="module")
def scene():
    return mw.CollisionScene(mw.load_model())


def block(lower, upper):
    mesh = trimesh.creation.box(bounds=[lower, upper])
    return mesh.vertices, mesh.faces


@pytest.mark.parametrize(
    "mesh",
    [
        block([200, -100, 450], [400, 100, 700]),
        block(ORIGIN, [50, 30, 20]),
        block(ORIGIN, [300, 200, 3]),
        block([500, 0, 100], [508, 8, 108]),
    ],
    ids=["fixture", "part", "plate", "bolt"],
)
def test_a_mesh_in_millimetres_needs_its_scale(scene, mesh):
    with pytest.raises(mw.InvalidArgument, match="'it'.*scale of 0.001"):
        scene.add_mesh("it", ORIGIN, mesh)
    scene.add_mesh("it", ORIGIN, mesh, 0.001)
    assert "it" in scene.obstacles


def test_a_primitive_in_millimetres_is_refused(scene):
    with pytest.raises(mw.InvalidArgument, match="20 mm is 0.02"):
        scene.add_box("it", (500, 0, 200), (200, 10, 200))
    with pytest.raises(mw.InvalidArgument, match="metres"):
        scene.add_cylinder("it", ORIGIN, 40, 100)
    for centre, halves in [((500, 0, -5), (400, 300, 5)), ((400, 0, 500), (10, 500, 500))]:
        with pytest.raises(mw.InvalidArgument, match="metres"):
            scene.add_box("a table or a wall", centre, halves)


def test_large_things_in_metres_are_taken(scene):
    scene.add_mesh("hall", ORIGIN, block([-20, -10, -1], [20, 10, 11]))
    scene.add_mesh("yard", ORIGIN, block([-300, -300, -1], [300, 300, 0]))
    scene.add_mesh("surveyed", (-500, 0, 0), block([500, 0, 0], [501, 1, 1]))
    scene.add_box("floor", (0, 0, -50), (500, 500, 50))
    assert {"hall", "yard", "surveyed", "floor"} <= scene.obstacles.keys()
