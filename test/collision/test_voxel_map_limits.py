"""A `VoxelMap`'s bounds, memory and refusals, its devices, and its use with a scene."""

import copy
import math
import tracemalloc

import mujoco
import numpy as np
import pytest
import trimesh
import warp as wp
from scipy.spatial import cKDTree

import mink_warp_ros as mw
from evaluation.oracles import triangles
from evaluation.oracles.depth_camera import DepthCamera, look_at, spoil
from glass_kernels import jit
from mink_warp_ros.collision import launch
from mink_warp_ros.collision.snapshot import bvh
from mink_warp_ros.collision.voxels.voxel_map import TRACES

MODEL = mw.load_model()
HOME = MODEL.key("home").qpos
CAMERA, POSE = DepthCamera(161, 119), look_at((1.4, 0.5, 0.9), (0.3, 0, 0.3))
FLOOR = CAMERA.render_solids(POSE, [((0, 0, -0.05), (1.5, 1.5, 0.05))])
POINTS = np.random.default_rng(0).uniform(-1, 1, (5000, 3))


def covers(seen, points):
    return cKDTree(seen.points).query(points)[0].max() <= seen.radius


@pytest.mark.parametrize("resolution", [0.001, 0.01, 0.5])
def test_the_corners_of_the_largest_bounds_are_covered(resolution):
    seen = mw.VoxelMap(resolution)
    points = np.vstack([POINTS, 0.999999 * np.sign(POINTS[:50])]) * seen.bounds[1]
    seen.add_points(points, None)
    assert covers(seen, points)


def test_bounds_keep_what_is_inside_them_and_can_move():
    rail, shift = np.array([(100, -0.5, -0.5), (140, 0.5, 0.5)]), np.array([100.0, 0, 0])
    seen, points = mw.VoxelMap(bounds=rail), POINTS + shift
    seen.add_points(points, shift)
    for _ in range(2):
        assert covers(seen, points[((points >= rail[0]) & (points <= rail[1])).all(axis=1)])
        assert (abs(seen.points - rail.mean(axis=0)) < (20.01, 0.51, 0.51)).all()
        before, rail = seen.points, rail + (0.303, 0, 0)
        seen.bounds = rail
        assert 0 < len(seen) < len(before) and cKDTree(before).query(seen.points)[0].max() < 1e-4


def test_default_bounds_follow_a_far_sensor_and_lose_nothing():
    seen, places = mw.VoxelMap(), np.array([(100.0, -200.0, 3.0), (190.0, -200.0, 3.0)])
    for place in places:
        seen.add_points(POINTS + place, place)
    with pytest.raises(mw.InvalidArgument, match="would span"):
        seen.add_depth(FLOOR, CAMERA.intrinsics, POSE)
    assert covers(seen, (POINTS + places[:, None]).reshape(-1, 3))


def test_a_full_map_coarsens_and_drops_nothing():
    seen = mw.VoxelMap(max_voxels=1000)
    seen.add_points(POINTS[:900], None)
    with pytest.warns(RuntimeWarning, match="passed 1,000 voxels"):
        seen.add_points(POINTS[900:], None)
    assert len(seen) <= 1000 and seen.resolution > 0.1 and covers(seen, POINTS)
    seen.clear()
    assert seen.points.shape == (0, 3) and seen.resolution == 0.01


@pytest.mark.filterwarnings("ignore:the map passed")
def test_its_memory_stays_within_what_it_states():
    seen, rng = mw.VoxelMap(max_voxels=20_000), np.random.default_rng(0)
    seen.add_depth(FLOOR, CAMERA.intrinsics, POSE)
    tracemalloc.start()
    for _ in range(40):
        seen.add_depth(spoil(FLOOR, rng, noise=0.01), CAMERA.intrinsics, POSE)
        assert len(seen.points) <= 20_000
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < seen.nbytes + 16 * FLOOR.size and seen.resolution > 0.01


def test_points_is_one_object_until_the_voxels_change_and_a_copy_is_independent():
    seen = mw.VoxelMap()
    seen.add_depth(FLOOR, CAMERA.intrinsics, POSE)
    first, twin = seen.points, copy.deepcopy(seen)
    seen.add_depth(FLOOR.astype(float)[::-1][::-1].T.copy().T, CAMERA.intrinsics, mw.SE3(POSE))
    assert seen.points is first and not first.flags.writeable
    seen.erase(lambda points: points[:, 0] > 0.0)
    np.testing.assert_array_equal(seen.points, first[first[:, 0] <= 0.0])
    np.testing.assert_array_equal(twin.points, first)


K = CAMERA.intrinsics
REFUSED = {
    "divide millimetres": lambda m: m.add_depth((1000 * FLOOR).astype(np.uint16), K, POSE),
    "nearest reading .* mm": lambda m: m.add_depth(1000 * FLOOR, K, POSE),
    "shape .height, width.": lambda m: m.add_depth(FLOOR[..., None], K, POSE),
    "fx and fy above 0": lambda m: m.add_depth(FLOOR, (0, 0, 0, 0), POSE),
    "must be .fx, fy, cx, cy. in": lambda m: m.add_depth(FLOOR, np.eye(3), POSE),
    "85 degrees": lambda m: m.add_depth(FLOOR, (0.9, 0.9, 0.5, 0.5), POSE),
    "not zero": lambda m: m.add_depth(FLOOR, K, np.zeros(7)),
    "pose of 'the camera' must": lambda m: m.add_depth(FLOOR, K, np.eye(4)),
    "three finite": lambda m: m.add_points(POINTS, [math.nan, 0, 0]),
    "outside the map's bounds": lambda m: m.add_depth(FLOOR, K, [1, 0, 0, 0, 800, 500, 900]),
    "max_range": lambda m: m.add_depth(FLOOR, K, POSE, max_range=0),
    "ignore must be truth values": lambda m: m.add_depth(FLOOR, K, POSE, ignore=FLOOR.T > 0),
    "not int64": lambda m: m.add_points(POINTS, None, ignore=np.arange(len(POINTS))),
    "result of ignore": lambda m: m.add_depth(FLOOR, K, POSE, ignore=lambda points: True),
    "shape .n, 3.": lambda m: m.add_points(POINTS.T, (0, 0, 0)),
    "nearest point .* mm": lambda m: m.add_points(1000 * (POINTS + 2), (0, 0, 0)),
    "where must": lambda m: m.erase(np.ones(3, bool)),
    "resolution must": lambda m: mw.VoxelMap(10),
    "lower and an upper": lambda m: mw.VoxelMap(bounds=[(1, 1, 1), (0, 2, 2)]),
    "can span": lambda m: setattr(m, "bounds", [(0, 0, 0), (200, 1, 1)]),
    "max_voxels": lambda m: mw.VoxelMap(max_voxels=10**7),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause_and_changes_nothing(cause):
    seen = mw.VoxelMap()
    seen.add_points(POINTS, None)
    before = seen.points
    with pytest.raises(mw.InvalidArgument, match=cause):
        REFUSED[cause](seen)
    assert seen.points is before


def every_use():
    seen, rng = mw.VoxelMap(0.02), np.random.default_rng(0)
    seen.add_points(POINTS, None)
    seen.add_depth(spoil(FLOOR, rng), CAMERA.intrinsics, POSE, ignore=lambda p: p[:, 1] > 0.5)
    seen.add_points(POINTS + 0.02, None)
    seen.add_points(cloud := CAMERA.points(spoil(FLOOR, rng), POSE), POSE[4:])
    seen.add_points(cloud + (0, 0, 0.02), POSE[4:])  # This fits no pinhole camera.
    seen.bounds = [(-0.9, -2, -2), (2, 2, 2)]
    return {*map(tuple, np.rint(seen.points / 0.02).tolist())}


def test_its_kernels_compile_for_cuda(tmp_path):
    for trace in TRACES:
        binary = launch.program(trace).kernel.compile_for_cuda(tmp_path, ptx=True)
        assert b".entry" in binary.read_bytes()


def test_its_kernels_give_the_same_map_on_a_gpu(cuda, monkeypatch):
    expected, used = every_use(), set()

    class OnGpu:
        def __init__(self, trace):
            used.add(trace)
            self.kernel = jit.Kernel(trace)

        def run(self, arrays, count):
            declared = {key: x for key, x in arrays.items() if key in self.kernel.arrays}
            copies = {
                k: wp.array(x, wp.dtype_from_numpy(x.dtype), device=cuda)
                for k, x in declared.items()
            }
            jit.Program(self.kernel, copies, count, cuda)()
            for key, array in declared.items():
                if getattr(self.kernel.arrays[key], "written", False):
                    array[...] = copies[key].numpy()

    on_cpu = launch.program
    monkeypatch.setattr(launch, "program", lambda x: (OnGpu if x in TRACES else on_cpu)(x))
    assert len(every_use() ^ expected) < 0.002 * len(expected) and used == {*TRACES}


@pytest.mark.parametrize("count", [1, 24, 25, 3000])
def test_a_trees_boxes_hold_their_items_even_if_many_coincide(count):
    points = np.vstack([POINTS[: count // 2], np.zeros((count - count // 2, 3))]).astype("f4")
    columns = np.ascontiguousarray(points.T)
    order, nodes, *_ = bvh.build(columns, columns, 24)
    skips, firsts = nodes[:, 6:].astype(int).T
    assert sorted(order) == [*range(count)] and skips[1] == len(nodes) - 1
    for i in range(1, len(nodes) - 1):
        own = points[order[firsts[i] : firsts[skips[i]]]]
        box = nodes[i, :3] - nodes[i, 3:6], nodes[i, :3] + nodes[i, 3:6]
        np.testing.assert_allclose(box, (own.min(axis=0), own.max(axis=0)), atol=1e-6)
        assert (skips[i] == i + 1) == (len(own) <= 24)


@pytest.fixture
def scene():
    return mw.CollisionScene(MODEL)


@pytest.mark.parametrize("kind", ["sphere", "capsule", "cylinder", "box", "mesh", "points"])
def test_on_obstacles_agrees_with_coal_where_they_stand_and_where_they_are_held(scene, kind):
    pose, points = (
        np.array([0.5, 0.5, -0.5, 0.5, 0.3, 0.0, 0.5]),
        0.25 * POINTS[:300] + (0.3, 0, 0.5),
    )
    sizes = {
        "sphere": [0.15],
        "capsule": [0.1, 0.1],
        "cylinder": [0.15, 0.1],
        "box": [0.1, 0.15, 0.2],
    }
    if kind == "points":
        scene.add_points("it", points[:9] + 0.01, 0.05)
        expected = cKDTree(points[:9] + 0.01).query(points)[0] < 0.07
    else:
        if kind == "mesh":
            ring = trimesh.creation.torus(0.15, 0.08)
            scene.add_mesh("it", pose, (ring.vertices, ring.faces))
            shape = triangles.mesh(ring.vertices, ring.faces)
        else:
            size = [sizes[kind]] if kind == "box" else sizes[kind]
            getattr(scene, f"add_{kind}")("it", pose, *size)
            shape = triangles.primitive(kind, sizes[kind])
        probe, shape = triangles.primitive("sphere", [0.001]), shape.posed(pose)
        probes = [probe.at(np.eye(3), point) for point in points]
        expected = np.array([triangles.are_within(shape, each, 0.019) for each in probes])
    assert 9 <= expected.sum() < 250
    np.testing.assert_array_equal(scene.on_obstacles(points, 0.02), expected & (kind != "points"))
    np.testing.assert_array_equal(scene.on_obstacles(points, 0.02, ["it"]), expected)
    scene.attach("it", "tool", HOME, world=1)
    np.testing.assert_array_equal(scene.on_obstacles(points, 0.02, "it"), expected)
    with scene.frozen(world=1):
        assert not scene.on_obstacles(points, 0.02).any()
        np.testing.assert_array_equal(scene.on_obstacles(points, 0.02, ["it"], HOME), expected)
        with pytest.raises(mw.InvalidArgument, match="q is needed"):
            scene.on_obstacles(points, 0.02, ["it"])


def test_on_obstacles_knows_planes_and_refuses_an_unknown_name(scene):
    scene.add_plane("table", (0, 0, 0.1))
    np.testing.assert_array_equal(scene.on_obstacles(POINTS, 0.02), POINTS[:, 2] < 0.12)
    assert not scene.on_obstacles(POINTS, 0.02, []).any()
    with pytest.raises(mw.InvalidArgument, match="no obstacle 'tabel'"):
        scene.on_obstacles(POINTS, 0.02, ["tabel"])


def test_the_robot_is_masked_and_its_nearness_erases_nothing(scene):
    data, seen, rng = mujoco.MjData(MODEL), mw.VoxelMap(), np.random.default_rng(0)
    data.qpos[:] = HOME
    mujoco.mj_forward(MODEL, data)
    arm, _ = CAMERA.render(MODEL, data, POSE)
    top = data.site("tool").xpos - (0, 0, 0.015)
    table = CAMERA.render_solids(POSE, [(top - (0, 0, 0.01), (0.1, 0.2, 0.01))])
    room = np.where(table > 0, table, FLOOR)
    seen.add_depth(room, CAMERA.intrinsics, POSE)
    before = seen.points
    assert scene.on_robot(before[before[:, 2] > 0.1], HOME, 0.03).any()
    both = np.where((arm > 0) & ((arm < room) | (room == 0)), arm, room)
    for _ in range(10):
        depth = spoil(both, rng, noise=0.001)
        seen.add_depth(depth, CAMERA.intrinsics, POSE, lambda p: scene.on_robot(p, HOME, 0.03))
    assert cKDTree(seen.points).query(before)[0].max() == 0.0
    new = seen.points[cKDTree(before).query(seen.points)[0] > 0.0]
    scene.add_points("new", new, seen.radius)
    assert len(new) > 100 and scene.clearance(HOME) > 0.01
