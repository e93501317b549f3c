"""A `VoxelMap` against rendered images: what it marks, what it keeps, and what it clears."""

import itertools
import math

import numpy as np
import pytest
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

import mink_warp_ros as mw
from evaluation.oracles.depth_camera import DepthCamera, look_at, spoil

CAMERA = DepthCamera(320, 240)
POSE = look_at((1.2, 0.1, 0.6), (0.3, 0.0, 0.2))
ROOM = [((0, 0, -0.05), (3, 3, 0.05)), ((-0.45, 0, 1), (0.05, 3, 1))]  # a table and a wall
BOX = (0.5, 0.0, 0.3), (0.05, 0.08, 0.1)  # in mid-air
EMPTY, WITH_BOX = (CAMERA.render_solids(POSE, ROOM + more) for more in ([], [BOX]))
ON_BOX = WITH_BOX != EMPTY
# A "listed" cloud is an image's readings in order. The other clouds fit no pinhole camera.
WAYS = pytest.mark.parametrize("way", ["depth", "listed", "organised", "cloud"])
FILTERED_WAYS = pytest.mark.parametrize("way", ["depth", "listed", "organised"])


def cloud_of(depth, pose, way, camera=CAMERA):
    points = camera.points(depth, pose)
    if way in ("organised", "cloud"):  # The first point leaves its pixel.
        points[0, 0] = 0.5 * (points[0, 0] + points[0, 1]) if depth[0, :2].all() else (0, 0, -500)
    return points


def add(seen, depth, pose=POSE, way="depth", ignore=None, camera=CAMERA):
    if way == "depth":
        return seen.add_depth(depth, camera.intrinsics, pose, ignore=ignore)
    points = cloud_of(depth, pose, way, camera)
    if way != "organised":
        is_read = np.isfinite(points[..., 0])
        points, ignore = points[is_read], ignore[is_read] if np.ndim(ignore) else ignore
    seen.add_points(points, pose[4:], ignore=ignore)


def after(*frames, way="depth", **options):
    seen = mw.VoxelMap(**options)
    for depth in frames:
        add(seen, depth, way=way)
    return seen


def cells(points):
    return {*map(tuple, np.rint(np.asarray(points, float) / 0.01).astype(int).tolist())}


def are_same(a, b, way):
    """A listed cloud's camera is estimated, which can round a point across a voxel's face."""
    return len(a ^ b) <= (way == "listed")


def uncovered(seen, points, slack=0.0):
    points = points.reshape(-1, 3)
    distances, _ = cKDTree(seen.points).query(points[np.isfinite(points[:, 0])])
    return int((distances > seen.radius + slack).sum())


def away_from(points, boxes):
    """Each point's distance from the nearest of some boxes."""
    gaps = [np.maximum(abs(points - centre) - halves, 0.0) for centre, halves in boxes]
    return np.linalg.norm(gaps, axis=2).min(axis=0)


@WAYS
def test_one_frame_marks_the_voxels_of_its_readings_and_no_others(way):
    pose, seen = look_at((1.2, 0.4, 0.6), (0.3, 0.0, 0.2)), mw.VoxelMap()
    add(seen, depth := CAMERA.render_solids(pose, [*ROOM, BOX]), pose, way)
    points = cloud_of(depth, pose, way).reshape(-1, 3)
    assert len(cells(seen.points) ^ cells(points)) < 0.002 * len(seen)
    # The last pixel at a corner looks like a flying one, which an unordered cloud cannot show.
    assert uncovered(seen, points) <= 4 * (way != "cloud") and not uncovered(seen, points, 0.005)
    assert cKDTree(points).query(seen.points, p=math.inf)[0].max() < 0.00502
    assert math.sqrt(3) / 2 * 0.01 <= seen.radius < 0.009


@pytest.mark.parametrize("count", [1, 7, 50, 20_000])
def test_every_point_of_an_unordered_cloud_counts_at_once(count):
    points = np.random.default_rng(count).uniform(-1, 1, (count, 3))
    for origin in ((0.0, 0.0, 0.0), (3.0, 0.0, 0.0), None):
        seen = mw.VoxelMap(0.02)
        seen.add_points([*points, (math.nan, 0, 0), (math.inf, 0, 0)], origin)
        assert uncovered(seen, points) == 0 and len(seen) <= count


def test_a_lone_reading_among_holes_and_a_grazing_floor_are_marked():
    lone = np.zeros(CAMERA.shape)
    lone[100, 200] = 1.0
    assert uncovered(after(lone), CAMERA.points(lone, POSE)) == 0
    pose, seen = look_at((2, 0, 0.15), (0, 0.2, 0.1), up=(0.2, 0.3, 1)), mw.VoxelMap()
    add(seen, depth := CAMERA.render_solids(pose, ROOM), pose)
    points = CAMERA.points(depth, pose)[3:-3, 3:-3]
    assert uncovered(seen, points) < 0.001 * points[..., 0].size  # in the corner with the wall


def seen_through(centres, depth, pose, spare):
    """Whether all pixels within `spare` of each voxel's corners lie beyond it, by `spare` too."""
    fx, fy, cx, cy = CAMERA.intrinsics
    corners = centres[:, None] + 0.005 * np.array([*itertools.product((-1, 1), repeat=3)])
    local = (corners - pose[4:]) @ Rotation.from_quat(np.roll(pose[:4], -1)).as_matrix()
    u, v = (f * local[..., i] / local[..., 2] + c for i, f, c in ((0, fx, cx), (1, fy, cy)))
    answers = []
    for us, vs, z in zip(u, v, local[..., 2].max(axis=1)):
        (top, bottom), (left, right) = (
            (math.ceil(x.min() - spare), math.floor(x.max() + spare) + 1) for x in (vs, us)
        )
        is_inside = min(top, left) >= 0 and bottom <= len(depth) and right <= depth.shape[1]
        answers.append(is_inside and (depth[top:bottom, left:right] > z * (1 + spare / 500)).all())
    return np.array(answers)


@pytest.mark.parametrize("seed", range(3))
def test_it_clears_no_more_and_hardly_less_than_a_plain_projection(seed):
    rng = np.random.default_rng(seed)
    pose = look_at(rng.uniform((0.9, -0.6, 0.2), (1.3, 0.6, 0.9)), BOX[0], rng.normal(size=3))
    balls = [(rng.uniform((0, -0.4, 0), (0.7, 0.4, 0.5)), rng.uniform(0.01, 0.1)) for _ in range(9)]
    depth = CAMERA.render_solids(pose, [*ROOM, BOX], balls)
    seen = mw.VoxelMap()
    seen.add_points(rng.uniform((-0.5, -0.5, -0.1), (0.8, 0.5, 0.6), (4000, 3)), None)
    before = seen.points.astype(float)
    add(seen, depth, pose)
    is_gone = cKDTree(seen.points).query(before)[0] > 1e-4
    assert is_gone[surely := seen_through(before, depth, pose, 4.0)].all() and surely.sum() > 500
    in_view = seen_through(before, np.full(CAMERA.shape, math.inf), pose, 0.0)
    assert not (is_gone & in_view & ~seen_through(before, depth, pose, 0.0)).any()
    assert not is_gone[~seen_through(before, np.full(CAMERA.shape, math.inf), pose, -9.0)].any()


@WAYS
@pytest.mark.parametrize("why", ["hidden", "zero", "nan", "too near", "turned away", "sparse"])
def test_what_is_not_seen_through_stays(way, why):
    seen, pose, depth = after(WITH_BOX, way=way), POSE, EMPTY.copy()
    before = cells(seen.points)
    if why == "turned away":
        depth = CAMERA.render_solids(pose := look_at(POSE[4:], (1.2, 2, 0)), ROOM)
    elif why == "sparse":
        depth[np.random.default_rng(0).random(depth.shape) > 0.002] = 0.0
    else:
        depth[ON_BOX] = {"hidden": 0.3, "zero": 0.0, "nan": math.nan, "too near": -math.inf}[why]
    for _ in range(3):
        add(seen, depth, pose, way)
    assert before <= cells(seen.points)


@WAYS
def test_what_is_seen_through_goes_in_one_frame(way):
    maps = after(WITH_BOX, EMPTY, way=way), after(EMPTY, way=way)
    assert are_same(*(cells(each.points) for each in maps), way)


def test_a_speck_among_holes_marks_nothing_but_a_surface_with_few_returns_does():
    depth, rng = np.where(np.arange(240)[:, None] > 150, EMPTY, 0.0), np.random.default_rng(0)
    specks, dark = depth.copy(), depth.copy()
    specks[5:145:9, 5::9] = rng.uniform(0.3, 1.0, specks[5:145:9, 5::9].shape)
    assert cells(after(specks).points) == cells(after(depth).points)
    dark[20:80, 100:160] = 0.6 * (rng.random((60, 60)) < 0.1)
    assert uncovered(after(dark), CAMERA.points(dark, POSE)[20:80, 100:160], 0.01) == 0


def test_a_wire_of_one_pixel_is_marked_and_stays_when_it_gives_no_return():
    wire, lost = EMPTY.copy(), EMPTY.copy()
    rows = np.arange(40, 150)
    wire[rows, 100 + rows // 3], lost[rows, 100 + rows // 3] = 0.7, 0.0
    points = CAMERA.points(wire, POSE)[wire == np.float32(0.7)][1:-1]
    assert uncovered(after(wire), points) == uncovered(after(wire, lost, lost), points) == 0
    assert uncovered(after(wire, EMPTY), points) == len(points)


@WAYS
def test_a_moving_camera_erodes_no_table_rod_or_edge(way):
    solids = [
        *ROOM,
        BOX,
        ((0.3, 0.2, 0.2), (0.004, 0.004, 0.2)),
        ((0.4, -0.2, 0.2), (0.1, 0.1, 0.001)),
    ]
    seen, rng = mw.VoxelMap(), np.random.default_rng(1)
    add(seen, CAMERA.render_solids(POSE, solids), way=way)
    before = cells(seen.points)
    assert {(30, 20, 20), (40, -20, 20)} <= before
    for _ in range(25):
        eye = rng.uniform((0.7, -0.8, 0.03), (1.2, 0.8, 0.35))
        pose = look_at(eye, rng.uniform((0.2, -0.4, -0.1), (0.5, 0.4, 0.5)), rng.normal(size=3))
        depth = spoil(CAMERA.render_solids(pose, solids), rng, flying=0.0)
        add(seen, depth, pose, way)
        assert before <= cells(seen.points)


@WAYS
def test_a_person_who_walks_out_of_the_view_is_gone_in_seven_noisy_frames(way):
    seen, rng = mw.VoxelMap(), np.random.default_rng(2)
    faults = {"flying": 0.0} if way == "cloud" else {"strays": 1e-3}  # Each point of that counts.
    for y in np.arange(0.0, 0.9, 0.1):
        person = (0.3, y, 0.6), (0.1, 0.15, 0.5)
        add(seen, spoil(CAMERA.render_solids(POSE, [*ROOM, person]), rng, **faults), way=way)
        assert y or (away_from(seen.points, ROOM) > 0.08).sum() > 1000
    for _ in range(7):
        add(seen, spoil(EMPTY, rng, **faults), way=way)
    assert (away_from(seen.points, ROOM) > 0.08).sum() == 0


@FILTERED_WAYS
def test_stray_and_flying_pixels_mark_nothing(way):
    seen, rng = mw.VoxelMap(), np.random.default_rng(3)
    ring = ~ON_BOX & (
        sum(np.roll(ON_BOX, (r, c), (0, 1)) for r in (-1, 0, 1) for c in (-1, 0, 1)) > 0
    )
    add(seen, np.where(ring, 0.5 * (EMPTY + WITH_BOX[ON_BOX].mean()), WITH_BOX), way=way)
    for _ in range(10):
        add(seen, spoil(WITH_BOX, rng, noise=0.001, flying=0.5, strays=1e-3), way=way)
        assert away_from(seen.points, [*ROOM, BOX]).max() < 0.04


@WAYS
@pytest.mark.parametrize("as_function", [False, True])
def test_ignored_readings_clear_before_them_and_mark_nothing(way, as_function):
    seen = after(EMPTY, way=way)
    room, before_box, in_box = cells(seen.points), (0.8, 0.04, 0.43), (0.548, 0.0, 0.3)
    seen.add_points([before_box, in_box], None)
    ignore = (lambda points: away_from(points, [BOX]) < 0.001) if as_function else ON_BOX
    add(seen, WITH_BOX, way=way, ignore=ignore)
    assert cells(seen.points) & cells([in_box, before_box]) == cells([in_box])
    assert are_same(cells(seen.points), room | cells([in_box]), way)


@WAYS
@pytest.mark.parametrize("as_function", [False, True])
def test_an_error_of_pose_erases_nothing_that_the_robot_keeps_from_being_marked(way, as_function):
    rod, plate = ((0.5, 0.1, 0.3), (0.003, 0.003, 0.08)), ((0.5, -0.1, 0.3), (0.002, 0.05, 0.05))
    left, seen = ((0.54, -0.1, 0.32), (0.002, 0.01, 0.01)), mw.VoxelMap()
    add(seen, depth := CAMERA.render_solids(POSE, [*ROOM, rod, plate]), way=way)
    before = seen.points[away_from(seen.points, [rod, plate]) < 0.01]
    seen.add_points([left[0]], None)  # This is really gone.
    is_near = away_from(CAMERA.points(depth, POSE).reshape(-1, 3), [rod, plate]) < 0.03
    ignore = is_near.reshape(depth.shape)
    if as_function:
        ignore = lambda points: away_from(points, [rod, plate]) < 0.03  # noqa: E731
    add(seen, depth, POSE + (0, 0, 0, 0, -0.012, 0.01, 0), way, ignore)
    assert len(before) > 100 and cells(before) <= cells(seen.points)
    assert not cells([left[0]]) & cells(seen.points)


@pytest.mark.parametrize("seed", range(4))
def test_a_listed_cloud_gives_the_map_of_its_image_for_any_camera(seed):
    rng = np.random.default_rng(seed)
    camera = DepthCamera(*rng.integers(150, 300, 2), rng.uniform(40, 90))
    pose = look_at(rng.uniform((0.9, -0.6, 0.2), (1.3, 0.6, 0.9)), BOX[0], rng.normal(size=3))
    depth = spoil(camera.render_solids(pose, [*ROOM, BOX]), rng, 0.0, 0.15, strays=0.01)
    depth[:20], depth[:, -30:], pose[4:] = 0.0, 0.0, pose[4:] + 3.0 * seed
    maps = [mw.VoxelMap() for _ in range(2)]
    for seen, way in zip(maps, ["depth", "listed"]):
        add(seen, depth, pose, way, camera=camera)
    assert len(cells(maps[0].points) ^ cells(maps[1].points)) < 0.01 * len(maps[0])


def test_points_that_share_a_ray_all_count():
    points, seen = CAMERA.points(EMPTY, POSE).reshape(-1, 3), mw.VoxelMap()
    nearer = 0.5 * (points[30_000] + POSE[4:])
    seen.add_points(np.vstack([points, nearer]), POSE[4:])
    assert uncovered(seen, nearer) == 0


def test_the_outline_of_what_is_ignored_marks_nothing():
    depth = WITH_BOX.copy()
    outline = np.roll(ON_BOX, 1, axis=1) & ~ON_BOX
    depth[outline] = np.roll(WITH_BOX, 1, axis=1)[outline] + 0.004
    add(seen := mw.VoxelMap(), depth, ignore=ON_BOX)
    assert away_from(seen.points, ROOM).max() < 0.01


def test_infinity_clears_only_as_far_as_the_camera_is_known_to_see():
    def stays(depth, **options):
        seen = after(WITH_BOX)
        seen.add_depth(depth, CAMERA.intrinsics, POSE, **options)
        assert cells(seen.points) <= cells(after(WITH_BOX).points)
        return bool((away_from(seen.points, [BOX]) < 0.01).any())

    nothing = np.full(CAMERA.shape, math.inf)
    assert stays(nothing) and stays(nothing, max_range=0.6) and not stays(nothing, max_range=1.0)
    assert not stays(np.where(np.arange(320) < 20, WITH_BOX, nothing))
    assert stays(EMPTY, max_range=0.6) and not stays(EMPTY, max_range=1.0)


def test_a_scanner_clears_all_round_it():
    seen, rng = mw.VoxelMap(0.02), np.random.default_rng(0)
    for distance in (0.5, 1.0, 1.0, 1.0, 1.0):
        rays = rng.normal(size=(200_000, 3))
        seen.add_points(distance * rays / np.linalg.norm(rays, axis=1)[:, None] + 1.0, (1, 1, 1))
    assert np.linalg.norm(seen.points - 1.0, axis=1).min() > 0.95


@pytest.mark.parametrize("count", [1, 30, 720])
def test_a_sparse_ray_clears_what_it_marked_and_nothing_beside_it(count):
    angles = np.linspace(0.1, 6.2, count)
    rays, seen = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]), mw.VoxelMap()
    seen.add_points(0.7 * rays, (0, 0, 0))
    seen.add_points(2.0 * rays + (0, 0, 0.1), (0, 0, 0))
    assert uncovered(seen, 0.7 * rays) == 0
    seen.add_points(2.0 * rays, (0, 0, 0))
    assert np.linalg.norm(seen.points, axis=1).min() > 1.9


@FILTERED_WAYS
def test_lasting_noise_neither_thickens_a_surface_nor_opens_it(way):
    seen, rng, pose = mw.VoxelMap(), np.random.default_rng(0), look_at((1.6, 0, 1.5), (0, 0, 1.5))
    wall = CAMERA.render_solids(pose, ROOM)  # 2 m away, so the noise is 12 mm
    for _ in range(15):
        add(seen, spoil(wall, rng, noise=0.003), pose, way)
    assert np.percentile(away_from(seen.points, [((-0.4, 0, 1), (0, 3, 3))]), 95) < 0.025
    assert uncovered(seen, CAMERA.points(wall, pose)[40:-40:3, 40:-40:3]) == 0


@pytest.mark.parametrize("shape", [(-1, 3), (240, 320, 3)])
def test_points_at_the_sensor_are_holes(shape):
    points, seen = CAMERA.points(EMPTY, POSE), mw.VoxelMap()
    points[ON_BOX] = POSE[4:]
    seen.add_points(points.reshape(shape), POSE[4:])
    assert len(seen) > 1000 and away_from(seen.points, ROOM).max() < 0.01
