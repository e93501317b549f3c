"""Quaternions, pose errors and angles against SciPy, MuJoCo and mpmath."""

import mpmath
import mujoco
import numpy as np
import pytest
from glass_support import Runner, each, run_fixture  # noqa: F401
from scipy.spatial.transform import Rotation, Slerp

import glass_kernels as glass

TO_WXYZ, TO_XYZW = [3, 0, 1, 2], [1, 2, 3, 0]


def mujoco_result(function, size, *args):
    result = np.zeros(size)
    function(result, *args)
    return result


def test_product_and_conjugate(run):
    a, b = run.normal(4), run.unit(4)
    expected = each(lambda a, b: mujoco_result(mujoco.mju_mulQuat, 4, a, b), a, b)
    run.close(run(glass.quat_mul, a, b, layout=glass.QuatLayout.WXYZ), expected)
    expected = each(lambda a: mujoco_result(mujoco.mju_negQuat, 4, a), a)
    np.testing.assert_array_equal(run(glass.quat_conj, a, layout="wxyz"), expected)


def test_normalize(run):
    q = run.normal(4)
    q[0], q[1], q[2] = 0.0, (0, -3, 0, 0.0), (0, -3, 0, -0.0)
    with np.errstate(invalid="ignore"):
        unit = q / np.linalg.norm(q, axis=1, keepdims=True)
    run.close(run(glass.quat_normalize, q), unit)
    run.close(run(glass.quat_normalize, q, canonical=True), np.where(q[:, 3:] < 0, -unit, unit))


def test_exp_keeps_its_sign_past_half_a_turn(run):
    phi = run.rounded(run.unit(3) * np.linspace(0, 9, 53)[:, None])
    q = run(glass.quat_exp, phi)
    run.close(q, Rotation.from_rotvec(phi).as_quat())
    assert q[20, 3] < 0


def test_log(run):
    q = run.unit(4)
    run.close(run(glass.quat_log, q), Rotation.from_quat(q).as_rotvec())
    edges = [[0, 0, 0, 1], [0, 0, 0, -1], [0, 1, 0, 0], [0, -1, 0, 0], [0, 0, 0, 0]]
    expected = [[0, 0, 0], [0, 0, 0], [0, np.pi, 0], [0, -np.pi, 0], [np.nan] * 3]
    run.close(run(glass.quat_log, edges), expected)
    tiny = run(glass.quat_log, [[1e-30, 0, 0, -1], [1e-9, 0, 0, 1]])
    np.testing.assert_allclose(tiny[:, 0], [-2e-30, 2e-9], rtol=4 * run.eps)


def test_rotate_and_matrices(run):
    q, x = run.unit(4), run.unit(3)
    rotation = Rotation.from_quat(q)
    run.close(run(glass.quat_rotate, q, x), rotation.apply(x))
    run.close(run(glass.quat_to_rot, q), rotation.as_matrix())
    run.close(np.stack(run(glass.quat_to_basis, 3 * q), axis=2), rotation.as_matrix())
    run.close(run(glass.rot_to_quat, rotation.as_matrix()), rotation.as_quat(canonical=True))


def test_half_turns_follow_the_pivot_rule(run):
    axes = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [-1, 1, 0], [0, -1, 1], [-1, -1, 1]], float)
    square = (axes**2).sum(1)
    R = 2 * axes[:, :, None] * axes[:, None] / square[:, None, None] - np.eye(3)
    unit = axes / np.sqrt(square)[:, None]
    run.close(run(glass.rot_to_quat, R), np.c_[unit, np.zeros(6)])
    run.close(run(glass.so3_log, R), np.pi * unit)


def test_rotation_inside_a_transform(run):
    q, transform = run.unit(4), run.normal(4, 4)
    result = run(glass.quat_to_rot, q, transform, lda=4)
    run.close(result[:, :3, :3], Rotation.from_quat(q).as_matrix())
    np.testing.assert_array_equal(result[:, 3], transform[:, 3])
    np.testing.assert_array_equal(result[:, :, 3], transform[:, :, 3])
    run.close(run(glass.rot_to_quat, result, lda=4), q * np.sign(q[:, 3:]))
    np.testing.assert_array_equal(glass.quat_to_rot((0, 0, 0, 1), lda=4), np.eye(4))


def test_retract(run):
    def integrated(q, phi):
        q = q[TO_WXYZ]
        mujoco.mju_quatIntegrate(q, phi, 1.0)
        return q[TO_XYZW]

    q, phi = run.unit(4), 2 * run.normal(3)
    run.close(run(glass.quat_retract, 1.5 * q, phi), each(integrated, q, phi))


def test_errors(run):
    pose, wanted = run.poses(), run.poses()
    q, q_des = pose[:, 3:], wanted[:, 3:]
    local = each(
        lambda a, b: mujoco_result(mujoco.mju_subQuat, 3, a[TO_WXYZ], b[TO_WXYZ]), q, q_des
    )
    world = (Rotation.from_quat(q) * Rotation.from_quat(q_des).inv()).as_rotvec()
    for frame, expected in ((glass.ErrorFrame.LOCAL, local), (glass.ErrorFrame.WORLD, world)):
        run.close(run(glass.quat_error, q, -q_des, frame=frame), expected)
        run.close(run(glass.quat_error, q_des, q, frame=frame), -expected)
        both = np.c_[pose[:, :3] - wanted[:, :3], expected]
        run.close(run(glass.pose_error, pose, wanted, frame=frame), both)
    run.close(run(glass.quat_angle, q, q_des), np.linalg.norm(world, axis=1))
    run.close(run(glass.quat_angle, q, -q), 0.0)


LAYOUTS = {  # arguments and results: a quaternion, a pose, or something without a layout
    "quat_mul": "qq:q",
    "quat_conj": "q:q",
    "quat_normalize": "q:q",
    "quat_exp": "v:q",
    "quat_log": "q:v",
    "quat_rotate": "qv:v",
    "quat_to_rot": "q:R",
    "rot_to_quat": "R:q",
    "quat_to_basis": "q:R",
    "quat_retract": "qv:q",
    "se3_retract": "pvv:p",
    "se3_difference": "pp:v",
    "quat_error": "qq:v",
    "pose_error": "pp:v",
    "quat_angle": "qq:v",
    "transform_sphere": "qvs:s",
}


def test_every_operator_with_a_layout_is_listed():
    defaults = {name: getattr(getattr(glass, name), "__kwdefaults__", 0) for name in glass.__all__}
    assert {name for name, d in defaults.items() if d and "layout" in d} == set(LAYOUTS)


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts_are_exact_permutations(name):
    def permuted(x, kind):
        order = {"q": TO_WXYZ, "p": [0, 1, 2, 6, 3, 4, 5]}.get(kind)
        return x if order is None else x[:, order]

    run, (kinds, result) = Runner("float64", False, None), LAYOUTS[name].split(":")
    make = {"p": run.poses, "R": run.rotations, "v": lambda: run.normal(3)}
    args = [make.get(kind, lambda: run.unit(4))() for kind in kinds]
    first = run(getattr(glass, name), *map(permuted, args, kinds), layout=glass.QuatLayout.WXYZ)
    np.testing.assert_array_equal(first, permuted(run(getattr(glass, name), *args), result))


def test_log_cosh_keeps_its_digits_everywhere(run):
    x = run.rounded(np.r_[np.geomspace(1e-15, 1e30, 150), -np.linspace(0, 4, 81)])
    with mpmath.workdps(60):
        value = [float(mpmath.log(mpmath.cosh(v))) for v in x]
    np.testing.assert_allclose(run(glass.log_cosh, x), value, rtol=6 * run.eps)
    np.testing.assert_allclose(run(glass.log_cosh_grad, x), np.tanh(x), rtol=6 * run.eps)


def test_angles(run):
    a, b, t = 4 * run.normal(), 4 * run.normal(), run.rounded(run.rng.uniform(size=53))
    run.close(run(glass.angle_wrap, a), np.arctan2(np.sin(a), np.cos(a)))
    run.close(run(glass.angle_diff, a, b), np.angle(np.exp(1j * (a - b))))

    def slerp(a, b, t):
        return Slerp([0, 1], Rotation.from_rotvec([[0, 0, a], [0, 0, b]]))(t).as_rotvec()[2]

    run.close(run(glass.angle_lerp, a, b, t), each(slerp, a, b, t))


def test_angles_at_the_cut(run):
    pi = run.dtype.type(np.pi)
    np.testing.assert_array_equal(
        run(glass.angle_wrap, [-pi, pi, 1e-20]), run.rounded([pi, pi, 1e-20])
    )
    np.testing.assert_array_equal(run(glass.angle_diff, [0, pi], [pi, 0]), [pi, pi])
    run.close(run(glass.angle_lerp, [0, 0, 0], [pi, -pi, 1], [0.5, 0.5, -2]), [pi / 2, pi / 2, -2])
    cuts = np.arange(-99, 100, 2).astype(run.dtype) * pi
    wrapped = run(
        glass.angle_wrap, np.r_[cuts, np.nextafter(cuts, 0), np.nextafter(cuts, 2 * cuts)]
    )
    assert ((-pi < wrapped) & (wrapped <= pi)).all()
    x = [-np.inf, -1.5, 0.25, 7, np.nan]
    np.testing.assert_array_equal(run(glass.clamp_unit, x), np.clip(x, -1, 1))


def test_huge_angles_stay_in_range(run):
    x = np.r_[np.logspace(4, 38, 200), np.finfo(run.dtype).max]
    wrapped, pi = run(glass.angle_wrap, np.r_[x, -x]), run.dtype.type(np.pi)
    assert ((-pi < wrapped) & (wrapped <= pi)).all()
    assert np.isnan(run(glass.angle_wrap, [np.inf, -np.inf, np.nan])).all()
