"""Cylinders, meshes and clouds against a ball, whose every distance is known."""

import math

import numpy as np
import pytest
import trimesh
from collision_samples import BALL
from scipy.spatial import cKDTree

import mink_warp_ros as mw

HERE = (0, 0, 0)
CUBE = trimesh.creation.box((1, 1, 1))
TRIANGLE = np.eye(3), [[0, 1, 2]]


@pytest.fixture
def scene():
    return mw.CollisionScene(BALL)


def arrays(*meshes):
    mesh = trimesh.util.concatenate(meshes)
    return mesh.vertices, mesh.faces


def cube_at(x, y=0.0):
    return CUBE.copy().apply_translation((x, y, 0))


def test_a_turntable_is_as_thin_as_it_is(scene):
    scene.add_cylinder("table", (0, 0, -0.07), 0.25, 0.01)
    expected = [0.01, 0.01, math.hypot(0.08, 0.06) - 0.05]
    np.testing.assert_allclose(
        scene.clearance([(0, 0), (0.2, 0.1), (0, 0.33)]), expected, atol=1e-5
    )
    scene.add_cylinder("table", HERE, 0.25, 0.01)
    rows = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    apart = np.hypot(*rows.T) - 0.3
    np.testing.assert_allclose(scene.clearance(rows)[apart > 0], apart[apart > 0], atol=1e-5)
    np.testing.assert_array_equal(scene.is_free(rows), apart > 0)


def test_a_ball_fits_a_bore_and_not_its_wall(scene):
    scene.add_mesh("bore", HERE, arrays(trimesh.creation.annulus(0.052, 0.5, 1.0, sections=256)))
    assert scene.nearest([0, 0]) == (pytest.approx(0.002, abs=3e-5), "ball", "bore")
    assert scene.is_free([(0.0019, 0), (0.0021, 0), (0.3, 0)]).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("mesh", "is_solid"),
    [
        (arrays(CUBE), True),
        ((CUBE.vertices, CUBE.faces[:, ::-1]), True),
        ((CUBE.vertices, np.vstack([CUBE.faces[:5, ::-1], CUBE.faces[5:]])), True),
        ((CUBE.triangles.reshape(-1, 3), np.arange(36).reshape(-1, 3)), True),
        (arrays(CUBE, cube_at(1), cube_at(0, 1), cube_at(1, 1), cube_at(-1, -1)), True),
        (arrays(CUBE, cube_at(0.3, 0.2), CUBE), True),
        ((CUBE.vertices, CUBE.faces[2:]), False),
    ],
    ids=["closed", "inside out", "mixed", "unwelded", "voxels", "overlapping", "open"],
)
def test_a_closed_mesh_is_solid_and_an_open_one_a_surface(scene, mesh, is_solid):
    scene.add_mesh("it", HERE, mesh)
    inside = [(0, 0), (0.1, 0.1), (-0.25, 0.25)]
    assert scene.is_free(inside).tolist() == (scene.clearance(inside) > 0).tolist()
    assert scene.is_free(inside).tolist() == [not is_solid] * 3
    assert not scene.is_free([0, -0.5]) and scene.is_free([0.7, -0.7])


def test_a_sealed_cavity_stays_hollow(scene):
    cavity = trimesh.Trimesh(0.4 * CUBE.vertices, CUBE.faces[:, ::-1])
    scene.add_mesh("it", HERE, arrays(CUBE, cavity))
    assert scene.clearance([0, 0]) == pytest.approx(0.15, abs=3e-5)
    assert scene.is_free([(0, 0), (0.35, 0)]).tolist() == [True, False]


def test_meshes_come_from_paths_and_uris_and_are_scaled(tmp_path):
    (folder := tmp_path / "cell").mkdir()
    (folder / "package.xml").write_text("<package><name>fixtures</name></package>")
    CUBE.export(file := folder / "a cube.stl")
    scene = mw.CollisionScene(BALL, package_dirs=[tmp_path])
    for mesh in (file, str(file), file.as_uri(), "package://fixtures/a cube.stl"):
        scene.add_mesh("it", (1, 0, 0), mesh, scale=(-0.2, 1, 1))
        assert scene.clearance([0, 0]) == pytest.approx(0.85, abs=1e-5)
    before = scene.obstacles
    scene.add_mesh("it", (1, 0, 0), file, scale=(-0.2, 1, 1))
    assert scene.obstacles == before
    CUBE.copy().apply_scale(2).export(file)
    scene.add_mesh("it", (1, 0, 0), file, scale=(-0.2, 1, 1))
    assert scene.obstacles != before and scene.clearance([0, 0]) == pytest.approx(0.75, abs=1e-5)
    (shape, pose, size), (vertices, faces) = scene.obstacles["it"], scene.obstacles["it"].data
    assert (shape, pose[4:], size, len(faces)) == ("mesh", (1, 0, 0), (), 12)
    np.testing.assert_allclose(vertices.max(axis=0), (0.2, 1, 1))


def test_the_nans_of_a_masked_array_are_skipped(scene):
    scene.add_points("cloud", np.ma.masked_invalid([(0, 0, math.nan), (1, 0, 0)]))
    assert scene.obstacles["cloud"].data.tolist() == [[1, 0, 0]]


def test_a_cloud_is_its_balls_without_the_nans(scene):
    rng = np.random.default_rng(0)
    points = rng.uniform((-2, -2, -0.3), (2, 2, 0.3), (5000, 3))
    points[::7, 1], points[3] = math.nan, math.inf
    kept, rows = points[np.isfinite(points).all(axis=1)], rng.uniform(-2.5, 2.5, (500, 2))
    scene.add_points("cloud", points, radius=0.02)
    truth = cKDTree(kept).query(np.column_stack([rows, np.zeros(500)]))[0] - 0.07
    np.testing.assert_allclose(scene.clearance(rows), truth, atol=3e-5)
    np.testing.assert_array_equal(scene.is_free(rows), truth > 0)
    assert 0.2 < np.mean(truth > 0) < 0.8 and len(scene.obstacles["cloud"].data) == len(kept)
    scene.add_points("cloud", np.full((4, 3), math.nan))
    assert scene.is_free(rows).all() and scene.obstacles["cloud"].data.shape == (0, 3)


def test_a_frozen_scene_keeps_a_cloud_that_was_replaced_many_times(scene):
    scene.add_mesh("wall", (-1, 0, 0), arrays(CUBE, cube_at(0.3, 0.2)))
    scene.add_points("cloud", [(0.5, 0, 0)], 0.0)
    with scene.frozen():
        for x in range(1, 20):
            scene.add_points("cloud", np.full((1000 * x, 3), (x, 0, 0)), 0.0)
        assert scene.clearance([0.4, 0]) == pytest.approx(0.05, abs=3e-5)
    assert scene.nearest([0.4, 0]) == (pytest.approx(0.55, abs=3e-5), "ball", "wall")


def test_two_thousand_primitives_fit(scene):
    rng = np.random.default_rng(0)
    centres, rows = rng.uniform(-1, 1, (2000, 3)), rng.uniform(-1, 1, (300, 2))
    for i, centre in enumerate(centres):
        scene.add_sphere(str(i), centre, 0.01)
    truth = cKDTree(centres).query(np.column_stack([rows, np.zeros(300)]))[0] - 0.06
    np.testing.assert_allclose(scene.clearance(rows), truth, atol=1e-5)
    np.testing.assert_array_equal(scene.is_free(rows), truth > 0)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("add_cylinder", (HERE, math.nan, 1), "radius"),
        ("add_mesh", (HERE, (np.zeros((0, 3)), np.zeros((0, 3), int))), "empty"),
        ("add_mesh", (HERE, (np.eye(3) * math.nan, [[0, 1, 2]])), "NaN"),
        ("add_mesh", (HERE, (np.eye(3), [[0, 1, 3]])), "from 0 to 2"),
        ("add_mesh", (HERE, (np.eye(3), [[0, 1, 2.5]])), "integers"),
        ("add_mesh", (HERE, (np.eye(3), np.zeros((2_000_001, 3), np.int8))), "limit is 2,000,000"),
        ("add_mesh", (HERE, 3), "a path"),
        ("add_mesh", (HERE, "absent.stl"), "not a local file"),
        ("add_mesh", (HERE, __file__), "unreadable"),
        ("add_mesh", (HERE, TRIANGLE, 0), "scale"),
        ("add_mesh", (HERE, TRIANGLE, 2000), "millimetres"),
        ("add_points", (np.zeros((5, 2)),), r"\(n, 3\)"),
        ("add_points", ([(0, 0, 2000), (0, 0, math.nan)],), "within 1000 m"),
        ("add_points", (np.zeros((5, 3)), math.nan), "radius"),
        ("add_points", (np.broadcast_to(np.float32(0), (2_000_001, 3)),), "limit is 2,000,000"),
        ("move", (HERE, -1), "a world must be"),
        ("move", ([HERE] * 2, [0, 1, 2]), "one for each"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(scene, method, arguments, message):
    scene.add_sphere("it", (1, 0, 0), 0.05)
    before = scene.obstacles
    with pytest.raises(mw.InvalidArgument, match=message):
        getattr(scene, method)("it", *arguments)
    assert scene.obstacles == before and scene.clearance([0, 0]) == pytest.approx(0.9)


def test_the_limits_count_all_clouds_and_meshes(scene, monkeypatch):
    monkeypatch.setattr("mink_warp_ros.collision.obstacles.MAX_POINTS", 10)
    monkeypatch.setattr("mink_warp_ros.collision.obstacles.MAX_TRIANGLES", 12)
    for name in ("a", "a"):
        scene.add_points(name, np.ones((6, 3)))
    scene.add_mesh("b", HERE, arrays(CUBE))
    with pytest.raises(mw.InvalidArgument, match="12 points"):
        scene.add_points("c", np.ones((6, 3)))
    with pytest.raises(mw.InvalidArgument, match="13 triangles"):
        scene.add_mesh("c", HERE, TRIANGLE)
    assert list(scene.obstacles) == ["a", "b"]


@pytest.mark.parametrize("kind", ["mesh", "points"])
def test_tracking_settles_in_the_corner_of_a_bin(scene, kind, device):
    if kind == "mesh":
        scene.add_mesh("bin", HERE, (CUBE.vertices, CUBE.faces[CUBE.face_normals[:, 2] < 0.5]))
    else:
        wall = np.array([(0.51, y, 0) for y in np.arange(-0.6, 0.6, 0.002)])
        scene.add_points("bin", np.vstack([wall, wall[:, [1, 0, 2]]]), 0.01)
    configuration = mw.Configuration(BALL, nworld=2, device=device)
    solver, task = mw.ConstrainedSolver(configuration, [scene.limit()]), mw.PostureTask(BALL, 1.0)
    for _ in range(100):  # at up to 2 m/s
        q = configuration.q.numpy()
        task.set_target(q + np.clip([[1.5, 0.8], [1.5, -0.2]] - q, -0.02, 0.02))
        solver.solve_and_integrate([task], 0.01)
    settled = configuration.q.numpy().copy()
    np.testing.assert_allclose(settled[0], (0.44, 0.44), atol=1e-4)
    np.testing.assert_allclose(settled[1], (0.44, -0.2), atol=2e-3)


def test_pose_ik_in_a_scene_compiles_for_cuda(scene, tmp_path):
    solver = mw.PoseSolver(BALL, "ball", orientation_axes="", collisions=scene)
    assert b".entry" in solver.compile_for_cuda(tmp_path, ptx=True).read_bytes()
