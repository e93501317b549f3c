"""SO3 and SE3 against mink's classes and SciPy's matrix exponential."""

import mink
import numpy as np
import pytest
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

import mink_warp_ros as mw
from mink_warp_ros.exceptions import InvalidArgument

pytestmark = pytest.mark.parametrize("group", [mw.SO3, mw.SE3])


def plain(result):
    """A result of either library as an array that does not depend on a quaternion's sign."""
    return result.as_matrix() if hasattr(result, "as_matrix") else np.array(result)


def calls(cls, seed):
    rng = np.random.default_rng(seed)
    tangent, first, second = rng.normal(size=(3, cls.tangent_dim))
    a, b, point = cls.exp(2 * first), cls.exp(second), rng.normal(size=3)
    yield from (a, a.parameters(), a.copy(), a.inverse(), a @ b, a.multiply(b), a @ point)
    yield from (a.log(), a.adjoint(), a.jlog(), a.interpolate(b, 0.3), cls.identity())
    yield from (a.plus(tangent), a.rplus(tangent), a.lplus(tangent))
    yield from (a.minus(b), a.rminus(b), a.lminus(b))
    yield from (f(tangent) for f in (cls.ljac, cls.ljacinv, cls.rjac, cls.rjacinv))
    yield from (cls.from_matrix(a.as_matrix()), cls(2 * a.parameters()).normalize())
    yield a.clamp(roll_radians=(-0.1, 0.2), yaw_radians=(0.3, 0.4))
    if cls.tangent_dim == 3:
        yield from (cls.from_rpy_radians(*point), a.as_rpy_radians())
        yield from (getattr(cls, f"from_{axis}_radians")(point[0]) for axis in "xyz")
        yield from (a.compute_roll_radians(), a.compute_pitch_radians(), a.compute_yaw_radians())
    else:
        yield from (a.rotation(), a.translation(), a.clamp((0, 0.1), (-0.2, 0), (1, 2)))
        yield from (cls.from_rotation(a.rotation()), cls.from_translation(point))
        yield cls.from_rotation_and_translation(b.rotation(), point)


def test_every_method_agrees_with_mink(group):
    oracle = getattr(mink, group.__name__)
    assert {name for name in dir(oracle) if name[0] != "_"} <= set(dir(group))
    for seed in range(20):
        for ours, theirs in zip(calls(group, seed), calls(oracle, seed), strict=True):
            np.testing.assert_allclose(plain(ours), plain(theirs), atol=1e-9)


@pytest.mark.parametrize("angle", [0, 1e-12, 1e-6, 1e-3, 1, np.pi - 1e-9])
def test_exp_and_log_near_zero_and_half_a_turn(group, angle):
    phi, rho = angle * np.array([2, -3, 6]) / 7, np.array([0.5, 1, -2])
    generator = np.zeros((4, 4))
    generator[:3, :3], generator[:3, 3] = np.cross(np.eye(3), phi), rho
    tangent, size = np.append(rho, phi)[-group.tangent_dim :], group.matrix_dim
    element = group.exp(tangent)
    np.testing.assert_allclose(element.as_matrix(), expm(generator)[:size, :size], atol=1e-14)
    np.testing.assert_allclose(element.log(), tangent, atol=1e-14)


def test_clamping_nothing_keeps_a_rotation_in_gimbal_lock(group):
    matrix = np.eye(group.matrix_dim)
    matrix[:3, :3] = Rotation.from_euler("xyz", [0.3, np.pi / 2, -1.1]).as_matrix()
    np.testing.assert_allclose(group.from_matrix(matrix).clamp().as_matrix(), matrix, atol=1e-7)


def test_samples_are_uniform(group):
    np.random.seed(0)
    rotations = np.array([group.sample_uniform().as_matrix()[:3, :3] for _ in range(2000)])
    np.testing.assert_allclose(rotations.mean(axis=0), 0, atol=0.05)
    np.testing.assert_allclose((rotations**2).mean(axis=0), 1 / 3, atol=0.03)


def test_elements_are_values(group):
    one = group.identity()
    assert {one, one.copy()} == {one} and one != group.exp(np.ones(group.tangent_dim))
    assert not np.shares_memory(one.parameters(), one.copy().parameters())
    for wrong in (group, group.exp, group.from_matrix, one.apply):
        with pytest.raises(InvalidArgument, match="shape"):
            wrong(np.zeros(5))
    with pytest.raises(InvalidArgument, match="alpha"):
        one.interpolate(one, 1.5)
