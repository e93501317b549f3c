"""The bounds that the planner's proofs rest on: spheres, planes, grids and travel."""

import coal
import mujoco
import numpy as np
import pytest
import trimesh
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

import mink_warp_ros as mw
from evaluation.oracles import triangles
from evaluation.oracles.collisions import load, random_q
from glass_kernels import jit
from mink_warp_ros.collision.kernel.travel import Travel
from mink_warp_ros.collision.robot import sphere_fit
from mink_warp_ros.collision.robot.link_shapes import Part
from mink_warp_ros.collision.robot.plane_field import plane_field
from mink_warp_ros.collision.snapshot.schema import CHECK, GRID, Counts
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.model.kinematics import Kinematics

SHAPES = {
    "cube": lambda: trimesh.creation.box((0.3, 0.3, 0.3)),
    "sheet": lambda: trimesh.creation.box((0.4, 0.2, 0.001)),
    "needle": lambda: trimesh.creation.cylinder(0.001, 0.8, sections=6),
    "tube": lambda: trimesh.creation.annulus(0.04, 0.05, 0.2),
    "grain": lambda: trimesh.creation.icosphere(1, 2e-4),
    "far away": lambda: trimesh.creation.cone(0.05, 0.1).apply_translation((30, -20, 5)),
}
CRANE = """
<mujoco><worldbody><body>
  <joint axis="0 0 1"/> <geom type="box" size=".05 .05 .2" pos="0 0 .2"/>
  <body pos="0 0 .4">
    <joint type="slide" axis="1 0 0" range="-.2 .5"/> <joint axis="0 1 0" pos=".1 0 0"/>
    <geom type="box" size=".3 .02 .04" pos=".2 0 0"/>
    <body pos=".5 0 0" euler="20 30 0">
      <joint axis="1 1 0"/> <geom type="capsule" size=".03" fromto="0 0 0 0 .1 .3"/>
      <body pos="0 .1 .3"><joint axis="0 0 1"/><geom type="box" size=".1 .1 .01"/></body>
    </body>
  </body>
</body></worldbody></mujoco>
"""


def outside(spheres, points):
    return (cdist(points, spheres[:, :3]) - spheres[:, 3]).min(axis=1)


def solid_of(mesh):
    return triangles.mesh(mesh.vertices, mesh.faces)


@pytest.mark.parametrize("name", SHAPES)
def test_spheres_hold_the_surface_and_the_inside(name):
    mesh, rng = SHAPES[name](), np.random.default_rng(0)
    rows = sphere_fit.around_mesh(mesh.triangles, mesh.triangles).rows
    inner = filter(solid_of(mesh).holds, rng.uniform(*mesh.bounds, (1500, 3)))
    surface = trimesh.sample.sample_surface(mesh, 20_000, seed=0)[0]
    assert outside(rows, np.vstack([mesh.vertices, surface, *inner])).max() < 0


def test_spheres_leave_a_hollow_open_and_stand_out_by_about_their_looseness():
    mesh = trimesh.creation.annulus(0.05, 0.09, 0.04)
    rows, looseness = sphere_fit.around_mesh(mesh.triangles, mesh.triangles)
    assert looseness < 0.015 and outside(rows, np.zeros((1, 3)))[0] > 0.05 - looseness - 1e-3
    assert (abs(rows[:, 2]) + rows[:, 3]).max() < 0.02 + 1.3 * looseness


def test_the_looseness_of_a_thin_plate_says_how_far_most_spheres_stand_out():
    mesh = trimesh.creation.box((0.3, 0.2, 0.004))
    rows, looseness = sphere_fit.around_mesh(mesh.triangles, mesh.triangles)
    assert np.median(abs(rows[:, 2]) + rows[:, 3]) - 0.002 <= looseness


def test_a_cavity_between_spheres_is_found_only_inside_the_solid():
    ball = trimesh.creation.icosphere(2, 1.0)
    shell = np.column_stack([ball.vertices, np.full(len(ball.vertices), 0.3)])
    cavity = sphere_fit._cavity(shell, ball.triangles)
    assert np.linalg.norm(cavity) < 0.7
    assert sphere_fit._cavity(shell, ball.triangles[:0]) is None
    assert sphere_fit._cavity(np.vstack([shell, [0, 0, 0, 0.95]]), ball.triangles) is None


@pytest.mark.parametrize("length", [0.0, 0.05, 30.0])
def test_spheres_hold_a_capsule(length):
    rows = sphere_fit.around_capsule(np.zeros(3), np.array([0, 0, length]), 0.04).rows
    rng = np.random.default_rng(0)
    ways = rng.normal(size=(5000, 3))
    points = 0.04 * ways / np.linalg.norm(ways, axis=1, keepdims=True)
    points[:, 2] += rng.uniform(0, length, 5000)
    assert outside(rows, points).max() < 0


def test_a_field_of_planes_never_overstates_a_distance_and_is_close_near_the_hull():
    rng = np.random.default_rng(0)
    corners = rng.uniform(-1, 1, (40, 3)) * [0.05, 0.1, 0.2]
    hull = triangles.mesh(corners, ConvexHull(corners).simplices, is_solid=False)
    origin, density, counts, planes = plane_field(Part(1, corners))
    assert (planes[:, :3] @ corners.T - planes[:, 3:]).max() < 0
    errors = []
    for point in rng.uniform(origin, origin + counts / density, (300, 3)):
        plane = planes[np.ravel_multi_index(((point - origin) * density).astype(int), counts)]
        if (height := plane[:3] @ point - plane[3]) > 0:
            errors.append(triangles.distance(hull, triangles.Shape(coal.Sphere(0), position=point)))
            errors[-1] -= height
    assert len(errors) > 100 and min(errors) > 0 and np.median(errors) < 2e-3


def test_true_grids_bound_the_distance_of_the_triangles():
    model = load("UR5")
    scene, data = mw.CollisionScene(model), mujoco.MjData(model)
    robot, cells = scene.snapshot.robot, scene._tables.fine.latest.cells
    assert (cells > robot.grids.cells + 2e-3).any()  # Some link lies in another's hollow.
    geoms = list(robot.numbers)
    shapes = {geom: triangles.of_geom(model, geom) for geom in geoms}
    for data.qpos in random_q(model, np.random.default_rng(0), 25):
        mujoco.mj_kinematics(model, data)
        for pair, number in robot.grids.numbers.items():
            grid = {name: GRID.read(robot.grids.rows, name)[number] for name in GRID.widths}
            turns = data.qpos[[grid["first_angle"], grid["second_angle"]]] / (2 * np.pi) % 1
            row, column = (turns * grid["counts"]).astype(int)
            bound = cells[grid["first_cell"] + row * int(grid["counts"][1]) + column]
            placed = (shapes[geoms[i]].on(data, model.geom_bodyid[geoms[i]]) for i in pair)
            assert bound <= triangles.distance(*placed)


@pytest.mark.parametrize("size", [0.003, 0.1, 1.0])
def test_no_point_of_a_link_travels_further_than_its_bound(size):
    model, rng = mujoco.MjModel.from_xml_string(CRANE), np.random.default_rng(0)
    scene, data = mw.CollisionScene(model), mujoco.MjData(model)
    checks, counts = scene.snapshot.checks, Counts(*scene.snapshot.counts.tolist())
    against_obstacles = range(counts.self_checks, counts.checks)

    def trace():
        q, step, spread = (jit.rows(name, model.nv).load() for name in ("q", "step", "spread"))
        at = scene.at(Kinematics(Joints(model), q))
        (travel := Travel(at, step, spread)).measure()
        bounds = [travel.of(at.check(i)) for i in against_obstacles]
        jit.rows("out", len(bounds)).store(bounds)

    q, step, spread = rng.uniform(-1, 1, (3, 60, model.nv)).astype(np.float32)
    shrunk = np.float32([1, 0.1, 1, 1, 1])  # The slide stays in its range.
    q, step, spread = q * shrunk, size * step * shrunk / 1.5, size**2 * abs(spread) * shrunk / 3
    out = np.empty((len(q), len(against_obstacles)), np.float32)
    arrays = {"q": q, "step": step, "spread": spread, "out": out}
    jit.Program(jit.Kernel(trace)).run(arrays, len(q))
    parts = [scene.snapshot.robot.parts[i] for i in CHECK.read(checks, "moving")[against_obstacles]]

    def corners(q):
        data.qpos = q
        mujoco.mj_kinematics(model, data)
        return [x.corners @ data.xmat[x.body].reshape(3, 3).T + data.xpos[x.body] for x in parts]

    moved = np.zeros_like(out)
    for i, s in np.ndindex(len(q), 8):
        aside = spread[i] * rng.choice([-1, 1], model.nv)
        places = zip(corners(q[i]), corners(q[i] + (-1) ** s * step[i] + aside))
        moved[i] = np.maximum(moved[i], [np.linalg.norm(a - b, axis=1).max() for a, b in places])
    assert (moved <= out).all()
    assert size > 0.01 or np.median(out[:, -1] / moved[:, -1]) < 2
