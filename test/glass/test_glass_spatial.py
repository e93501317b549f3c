"""Spatial algebra against Pinocchio, and each fused form against its matrix."""

import numpy as np
import pinocchio as pin
import pytest
from glass_support import apply, each, run_fixture, transposed  # noqa: F401

import glass_kernels as glass

SWAP = [3, 4, 5, 0, 1, 2]  # Pinocchio puts the linear half first


def swapped(matrix):
    return matrix[np.ix_(SWAP, SWAP)]


def test_cross_matrices_are_exact(run):
    v, f = run.normal(6), run.normal(6)
    action = each(lambda v: swapped(pin.Motion(v[SWAP]).action), v)
    np.testing.assert_array_equal(run(glass.motion_cross, v), action)
    np.testing.assert_array_equal(run(glass.force_cross, v), -transposed(action))
    dual = run(glass.force_cross_dual, f)
    np.testing.assert_array_equal(dual, -transposed(dual))
    expected = each(lambda v, f: pin.Motion(v[SWAP]).cross(pin.Force(f[SWAP])).vector[SWAP], v, f)
    np.testing.assert_allclose(apply(dual, v), expected, atol=1e-14)


def test_transforms(run):
    E, r = run.rotations(), run.normal(3)
    X = each(lambda E, r: swapped(pin.SE3(E.T, r).toActionMatrixInverse()), E, r)
    run.close(run(glass.motion_transform, E, r), X)
    run.close(run(glass.force_transform, E, r), transposed(np.linalg.inv(X)), 4)


def test_inertia(run):
    pi = run.normal(10)
    pi[:, 0] = run.rounded(1 + abs(pi[:, 0]))
    theirs = pi[:, [0, 1, 2, 3, 4, 5, 7, 6, 8, 9]]
    inertia = run(glass.spatial_inertia, pi)
    run.close(
        inertia, each(lambda p: swapped(pin.Inertia.FromDynamicParameters(p).matrix()), theirs)
    )
    np.testing.assert_array_equal(inertia, transposed(inertia))


def test_inertia_gives_the_momentum_of_point_masses(run):
    mass, points, v = run.rng.uniform(size=9), run.rng.normal(size=(9, 3)), run.normal(6, count=1)
    about_origin = sum(m * (p @ p * np.eye(3) - np.outer(p, p)) for m, p in zip(mass, points))
    pi = np.r_[mass.sum(), mass @ points, about_origin[np.triu_indices(3)]]
    momenta = mass[:, None] * (v[0, 3:] + np.cross(v[0, :3], points))
    expected = np.r_[np.cross(points, momenta).sum(0), momenta.sum(0)]
    run.close(run(glass.spatial_inertia_mul, 1.0, [pi], v)[0], expected, 10)


FUSED = [
    (glass.motion_cross_mul, glass.motion_cross, {}),
    (glass.force_cross_mul, glass.force_cross, {}),
    (glass.spatial_inertia_mul, glass.spatial_inertia, {}),
    (glass.motion_transform_mul, glass.motion_transform, {}),
    (glass.motion_transform_mul, glass.motion_transform, {"inverse": True}),
    (glass.force_transform_mul, glass.force_transform, {}),
    (glass.force_transform_mul, glass.force_transform, {"inverse": True}),
]


@pytest.mark.parametrize("fused, dense, options", FUSED)
def test_fused_equals_composed(run, fused, dense, options):
    if "transform" in dense.__name__:
        parts = run.rotations(), run.unit(3)
    else:
        parts = (run.unit(10 if dense is glass.spatial_inertia else 6),)
    matrix = run(dense, *parts).astype(float)
    x, y, beta = run.unit(6), run.unit(6), run.normal()
    product = 0.75 * apply(np.linalg.inv(matrix) if options else matrix, x)
    beta[:5], y[:5] = 0.0, np.nan
    expected = product + beta[:, None] * np.nan_to_num(y)
    run.close(run(fused, 0.75, *parts, x, beta, y, has_beta=True, **options), expected)
    if not run.compiled:
        run.close(run(fused, 0.75, *parts, x, beta, y, **options), product)


def test_axis_form_equals_dense_form_exactly(run):
    v = run.normal(6)
    for axis in (2, 4) if run.compiled else range(6):
        dense = run(glass.motion_cross_mul, 0.3, v, np.tile(np.eye(6)[axis], (len(v), 1)))
        np.testing.assert_array_equal(run(glass.motion_cross_mul, 0.3, v, axis=axis), dense)


def test_missing_operands_are_named():
    v = np.ones(6)
    with pytest.raises(glass.OperatorError, match="needs x"):
        glass.motion_cross_mul(1.0, v)
    with pytest.raises(glass.OperatorError, match="0 to 5"):
        glass.motion_cross_mul(1.0, v, axis=6)
    with pytest.raises(glass.OperatorError, match="beta and y"):
        glass.force_cross_mul(1.0, v, v, has_beta=True)
