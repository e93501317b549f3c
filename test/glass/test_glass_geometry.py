"""Collision distances against MuJoCo, bounded least squares and finite differences."""

import mujoco
import numpy as np
from glass_support import each, gradient, run_fixture  # noqa: F401
from scipy.optimize import lsq_linear
from scipy.spatial.transform import Rotation

import glass_kernels as glass


def mujoco_distance(fixed):
    """The distance from that geom to a sphere of radius 0.25, as a function of its centre."""
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><worldbody><geom {fixed}/><body mocap="true"><geom size="0.25"/></body>'
        "</worldbody></mujoco>"
    )
    data = mujoco.MjData(model)

    def distance(centre):
        data.mocap_pos[0] = centre
        mujoco.mj_kinematics(model, data)
        return mujoco.mj_geomDistance(model, data, 0, 1, 100.0, None)

    return distance


def test_spheres(run):
    c1, c2 = run.normal(3), np.tile([0.5, 0.0, -0.25], (53, 1))
    oracle = mujoco_distance('size="1" pos="0.5 0 -0.25"')
    distance, rate = run(glass.sphere_sphere_dist, c1, 0.25, c2, 1.0, gradient=True)
    run.close(distance, each(oracle, c1))
    np.testing.assert_allclose(rate, each(lambda c: gradient(oracle, c), c1), atol=1e-6)
    distance, rate = run(glass.sphere_sphere_dist, c2, 0.25, c2, 1.0, gradient=True)
    assert (distance == -1.25).all() and (rate == 0).all()
    assert glass.sphere_sphere_dist((3, 4, 0), 1, (0, 0, 0), 2) == 2


def test_box(run):
    c, h = run.normal(3), np.tile([1.0, 0.75, 1.5], (53, 1))
    oracle = mujoco_distance('type="box" size="1 0.75 1.5"')
    distance, rate = run(glass.sphere_box_dist, c, 0.25, h, gradient=True)
    assert (distance < -0.25).sum() > 5
    run.close(distance, each(oracle, c))
    np.testing.assert_allclose(rate, each(lambda c: gradient(oracle, c), c), atol=1e-6)
    ties = [[0, 0, 0], [0, -0.5, -0.5], [0, 0, -1], [-1, 1, 1]]
    distance, rate = run(glass.sphere_box_dist, ties, 0.25, np.ones((4, 3)), gradient=True)
    assert distance.tolist() == [-1.25, -0.75, -0.25, -0.25]
    assert rate.tolist() == [[1, 0, 0], [0, -1, 0], [0, 0, -1], [-1, 0, 0]]


def test_transform_sphere(run):
    q, p, sphere = run.unit(4), run.unit(3), run.unit(4)
    expected = np.c_[Rotation.from_quat(q).apply(sphere[:, :3]) + p, sphere[:, 3]]
    run.close(run(glass.transform_sphere, q, p, sphere), expected)


def test_frame_from_vector(run):
    n = np.r_[[[0, 0, 1], [0, 0, -1], [1, 0, 0.0], [1, 0, -0.0]], run.unit(3)]
    t, b = run(glass.frame_from_vector, n)
    frames = np.stack([t, b, n], axis=1)
    run.close(frames @ frames.transpose(0, 2, 1) - np.eye(3), 0.0)
    run.close(np.cross(t, b), n)
    assert t[:4].tolist() == [[1, 0, 0], [1, 0, 0], [0, 0, -1], [0, 0, 1]]
    assert b[:2].tolist() == [[0, 1, 0], [0, -1, 0]]


def closest(p1, q1, p2, q2):
    found = lsq_linear(np.c_[q1 - p1, p2 - q2], p2 - p1, (0, 1), method="bvls", tol=1e-16)
    return np.linalg.norm(found.fun), *found.x


def test_segments(run):
    p1, q1, p2, q2 = ends = [run.unit(3) for _ in range(4)]
    square, s, t, c1, c2 = run(glass.segment_segment_closest, *ends)
    expected = each(closest, *ends)
    run.close(np.sqrt(square), expected[:, 0])
    run.close(np.c_[s, t], expected[:, 1:], 10)
    run.close(c1, p1 + s[:, None] * (q1 - p1))
    run.close(c2, p2 + t[:, None] * (q2 - p2))


def test_nearly_parallel_segments_that_cross(run):
    middle, along, across = (run.unit(3) for _ in range(3))
    tilt = np.r_[0, np.geomspace(1e-12, 0.1, 52)][:, None] * across
    ends = [run.rounded(middle + d) for d in (-along, along, -0.5 * (along + tilt), along + tilt)]
    run.close(np.sqrt(run(glass.segment_segment_closest, *ends)[0]), each(closest, *ends)[:, 0], 2)


def test_points_and_parallels_follow_the_stated_choice(run):
    cases = [  # p1, q1, p2 and q2 along x, with the second segment raised by 1; then s and t
        (1, 1, 0, 4, 0, 0.25),
        (0, 4, 3, 3, 0.75, 0),
        (1, 1, 1, 1, 0, 0),
        (1, 3, 0, 4, 0, 0.25),
        (0, 4, 2, 6, 0.5, 0),
    ]
    table = np.array(cases, float)
    ends = [np.outer(table[:, i], [1, 0, 0]) + [0, 0, i // 2] for i in range(4)]
    square, s, t, _, _ = run(glass.segment_segment_closest, *ends)
    run.close(np.c_[s, t, square], np.c_[table[:, 4:], np.ones(5)])


def test_a_sphere_may_be_a_pair():
    assert glass.transform_sphere((0, 0, 1, 0), (1, 2, 3), ((1, 0, 0), 0.5)) == ((0, 2, 3), 0.5)
