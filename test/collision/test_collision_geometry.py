"""Capsule fits, hull distances and levers, against SciPy's hulls and MuJoCo's kinematics."""

import math

import mujoco
import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation
from trimesh.triangles import closest_point

from evaluation.oracles.collisions import load
from mink_warp_ros.collision.kernel.gjk import Corner, separation
from mink_warp_ros.collision.robot import capsule_fit
from mink_warp_ros.collision.robot.link_shapes import MAX_CAPSULES, Capsule, enclose
from mink_warp_ros.collision.robot.motion_bounds import Chains
from mink_warp_ros.collision.snapshot.mesh_topology import origin_distances
from mink_warp_ros.model.joints import Joints


def capsules_of(model, geom):
    return [Capsule(0, x[:3], x[3:6], *x[6:]) for x in enclose(model, geom)[1]]


def outside_capsules(points, capsules):
    distances = []
    for _, start, end, radius, _ in capsules:
        way = np.subtract(end, start)
        t = np.clip((points - start) @ way / (way @ way + 1e-30), 0, 1)
        distances.append(np.linalg.norm(points - start - t[:, None] * way, axis=1) - radius)
    return np.min(distances, axis=0)


def from_hull(point, vertices):
    """The distance to the nearest convex combination."""
    return nnls(np.vstack([(vertices - point).T, [1e3] * len(vertices)]), [0, 0, 0, 1e3])[1]


def in_body(model, geom, points):
    rotation = Rotation.from_quat(np.roll(model.geom_quat[geom], -1))
    return rotation.apply(np.array(points, float)) + model.geom_pos[geom]


def unit(rng, count):
    vectors = rng.normal(size=(count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize("name", ["Panda", "UR5"])
def test_capsules_enclose_each_mesh_hull_and_are_no_looser_than_reported(name):
    model, rng = load(name), np.random.default_rng(0)
    for geom in np.flatnonzero(model.geom_dataid >= 0):
        mesh, capsules = model.geom_dataid[geom], capsules_of(model, geom)
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        vertices = in_body(model, geom, vertices)
        faces = vertices[ConvexHull(vertices).simplices]
        surface = (rng.dirichlet([0.7] * 3, 60) @ faces).reshape(-1, 3)
        t = rng.random((len(surface), 1))
        inner = t * surface + (1 - t) * rng.permutation(surface)
        assert outside_capsules(np.vstack([vertices, surface, inner]), capsules).max() <= 0
        assert len(capsules) <= MAX_CAPSULES
        for _, start, end, radius, looseness in capsules:
            skin = np.linspace(start, end, 3).repeat(8, axis=0) + radius * unit(rng, 24)
            assert max(from_hull(point, vertices) for point in skin) <= looseness + 1e-6 < 0.03


@pytest.mark.parametrize("kind", ["box", "cylinder", "ellipsoid"])
@pytest.mark.parametrize("size", [(0.05, 0.2, 0.1), (0.3, 0.001, 0.2), (0.002, 0.5, 0.002)])
def test_primitives_are_enclosed(kind, size):
    text = " ".join(map(str, size))
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><worldbody><geom type="{kind}" size="{text}" pos="1 2 3" euler="10 20 30"/>'
        "</worldbody></mujoco>"
    )
    points = unit(np.random.default_rng(0), 3000)
    if kind == "box":
        points = np.clip(2 * points, -1, 1)
    if kind == "cylinder":
        points[:, :2] /= np.linalg.norm(points[:, :2], axis=1, keepdims=True)
        points, size = np.clip(points * (1, 1, 3), -1, 1), (size[0], size[0], size[1])
    points, part = in_body(model, 0, points * size), enclose(model, 0)[0]
    assert outside_capsules(points, capsules_of(model, 0)).max() <= 0
    faces = ConvexHull(part.corners).equations
    assert (points @ faces[:, :3].T + faces[:, 3]).max() < 1e-9


def test_a_hull_of_many_corners_is_enclosed_by_few():
    points = unit(np.random.default_rng(0), 5000) * (0.3, 0.05, 0.02)
    corners = capsule_fit.hull_corners(points, 256)
    faces = ConvexHull(corners).equations
    assert len(corners) <= 256
    assert (points @ faces[:, :3].T + faces[:, 3]).max() < 1e-9
    assert np.linalg.norm(corners / (0.3, 0.05, 0.02), axis=1).max() < 1.03


def test_the_fit_is_repeatable():
    points = np.random.default_rng(0).normal(size=(40, 3)) * 0.05
    first = capsule_fit.fit_capsules(points.tobytes(), 0.01, 4).copy()
    capsule_fit.fit_capsules.cache_clear()
    np.testing.assert_array_equal(capsule_fit.fit_capsules(points.tobytes(), 0.01, 4), first)


def test_separation_is_exact_apart_and_never_understates_a_depth():
    rng, errors = np.random.default_rng(0), []
    for _ in range(200):
        a, b = rng.normal(size=(2, 12, 3)) * rng.uniform(0.01, 0.1, (2, 1, 3))
        a += rng.normal(size=3) * 0.1

        def support(normal, a=a, b=b):
            point = a[np.argmin(a @ normal)]
            return Corner(tuple(point - b[np.argmax(b @ normal)]), tuple(point))

        guess = a.mean(axis=0) - b.mean(axis=0)
        gap = separation(support, tuple(guess / np.linalg.norm(guess)), math.inf, 8)
        differences = (a[:, None] - b).reshape(-1, 3)
        depth = ConvexHull(differences).equations[:, 3].max()
        if depth > 0:
            assert gap.distance == pytest.approx(from_hull(np.zeros(3), differences), abs=3e-6)
            assert from_hull(np.subtract(gap.point, gap.distance * np.array(gap.normal)), b) < 1e-3
        else:
            errors.append(depth - gap.distance)
    assert len(errors) > 30 and min(errors) > -1e-12 and np.median(errors) < 1e-6


TREE = """<mujoco><default><geom type="box" size=".05 .1 .02" pos=".1 .05 0"/></default><worldbody>
<body><freejoint/><geom/>
  <body pos=".2 0 .1"><joint type="ball" pos=".1 0 0"/><geom/>
    <body pos="0 .3 0"><joint type="slide" axis="1 1 0" range="-.2 .5"/><joint axis="1 0 0"/><geom/>
      <body pos=".3 0 0"><joint axis="0 1 0" pos="0 0 .2"/><geom/></body></body></body>
  <body pos="-.2 0 0"><joint axis="0 1 1"/><geom/></body></body>
<body pos="1 0 0"><joint/><geom/></body></worldbody></mujoco>"""


def test_levers_bound_how_fast_any_distance_changes():
    model, rng = mujoco.MjModel.from_xml_string(TREE), np.random.default_rng(0)
    chains, data = Chains(Joints(model)), mujoco.MjData(model)
    parts = [enclose(model, geom)[0] for geom in range(model.ngeom)]

    def distances():
        mujoco.mj_kinematics(model, data)
        points = [p.corners @ data.xmat[p.body].reshape(3, 3).T + data.xpos[p.body] for p in parts]
        return [[np.linalg.norm(a[:, None] - b, axis=2) for b in points] for a in points]

    closest = 0.0
    for dof in np.tile(range(model.nv), 8):
        data.qpos[:] = rng.normal(size=model.nq)
        data.qpos[model.jnt_qposadr[2]] = rng.uniform(-0.2, 0.5)
        before = distances()
        mujoco.mj_integratePos(model, data.qpos, np.eye(model.nv)[dof], 1e-5)
        rates = abs(np.subtract(distances(), before)).max(axis=(2, 3)) / 1e-5
        for i, j in zip(*np.triu_indices(len(parts), 1)):
            lever = chains.levers(parts[i], parts[j]).get(dof, 0.0)
            assert rates[i, j] <= lever + 1e-4
            closest = max(closest, rates[i, j] / lever if lever not in (0.0, 1.0) else 0.0)
    assert closest > 0.9


def test_the_distances_of_triangles_are_trimeshs():
    triangles = np.random.default_rng(0).normal(size=(500, 3, 3))
    expected = np.linalg.norm(closest_point(triangles, np.zeros((500, 3))), axis=1)
    np.testing.assert_allclose(origin_distances(triangles), expected, atol=1e-12)
    flat = np.array([[(1.0, -1, 0), (1, 1, 0), (1, 0, 0)], [(0, 2, 0)] * 3])
    np.testing.assert_allclose(origin_distances(flat), [1, 2])
