"""SO(3) and SE(3) against mpmath over all angles, and against Pinocchio and SciPy."""

from functools import cache

import mpmath
import numpy as np
import pinocchio as pin
import pytest
from glass_support import Runner, each, run_fixture  # noqa: F401
from scipy.linalg import expm, expm_frechet
from scipy.spatial.transform import Rotation

import glass_kernels as glass
from glass_kernels import jit

ANGLES = np.r_[
    np.geomspace(1e-9, np.pi, 120), np.linspace(1, 3.1, 60), np.pi - np.geomspace(1e-7, 0.1, 20)
]


def hat(x):
    return np.array([[0, -x[2], x[1]], [x[2], 0, -x[0]], [-x[1], x[0], 0]])


def exact(rho, phi):
    """The textbook closed forms, with enough digits that their cancellation does no harm."""
    rho, phi = (np.array([mpmath.mpf(x) for x in v]) for v in (rho, phi))
    t = mpmath.sqrt(phi @ phi)
    sin, cos = mpmath.sin(t), mpmath.cos(t)
    a, b, c = sin / t, (1 - cos) / t**2, (t - sin) / t**3
    d, g = (t**2 / 2 + cos - 1) / t**4, (2 * t - 3 * sin + t * cos) / (2 * t**5)
    k = 1 / t**2 - mpmath.cot(t / 2) / (2 * t)
    S, P, I = hat(phi), hat(rho), np.eye(3, dtype=int)
    SS, SPS = S @ S, S @ P @ S
    R, Jr, inverse = I + S * a + SS * b, I - S * b + SS * c, I + S / 2 + SS * k
    Q = -P / 2 + (S @ P + P @ S - SPS) * c - (SS @ P + P @ SS - 3 * SPS) * d
    Q = Q + (SPS @ S + S @ SPS) * g
    values = {
        "quat_exp": np.r_[phi * (mpmath.sin(t / 2) / t), mpmath.cos(t / 2)],
        "so3_exp": R,
        "so3_right_jacobian": Jr,
        "so3_left_jacobian": Jr.T,
        "so3_right_jacobian_inv": inverse,
        "so3_left_jacobian_inv": inverse.T,
        "se3_Q_block": Q,
        "se3_retract_jacobian_q": np.block([[R.T, -hat(Jr @ rho) @ R.T], [0 * I, R.T]]),
        "se3_retract_jacobian_v": np.block([[Jr, Q], [0 * I, Jr]]),
        "translation": Jr.T @ rho,
        "corner": -inverse @ Q @ inverse,
    }
    return {name: value.astype(float) for name, value in values.items()}


@cache
def sweep(dtype, beyond=False):
    run, angles = Runner(dtype, False, None), np.linspace(3.1, 5, 20) if beyond else ANGLES
    rho = run.unit(3, len(angles))
    phi = run.rounded(run.unit(3, len(angles)) * angles[:, None])
    with mpmath.workdps(90):
        rows = [exact(*row) for row in zip(rho, phi)]
    return rho, phi, {name: np.array([row[name] for row in rows]) for name in rows[0]}


@pytest.mark.parametrize("beyond", [False, True], ids=["to_pi", "beyond_pi"])
def test_maps_and_jacobians_over_all_angles(run, beyond):
    rho, phi, expected = sweep(run.dtype.name, beyond)
    scale = 5 if beyond else 1  # the inverses grow towards their pole
    for name in expected.keys() & glass.__all__:
        args = (rho, phi) if name.startswith("se3") else (phi,)
        run.close(run(getattr(glass, name), *args), expected[name], scale)
    R, p = run(glass.se3_exp, rho, phi)
    run.close(R, expected["so3_exp"])
    run.close(p, expected["translation"])
    A, B = run(glass.se3_right_jacobian_inv_blocks, rho, phi)
    run.close(A, expected["so3_right_jacobian_inv"], scale)
    run.close(B, expected["corner"], scale)


def test_logarithms_over_all_angles(run):
    rho, phi, expected = sweep(run.dtype.name)
    R, q, p = (run.rounded(expected[key]) for key in ("so3_exp", "quat_exp", "translation"))
    origin = np.tile([0.0, 0, 0, 0, 0, 0, 1], (len(q), 1))
    run.close(run(glass.se3_retract, origin, rho, phi), np.c_[p, q])
    tangents = run(glass.se3_log, R, p), run(glass.se3_difference, origin, np.c_[p, q])
    clear = np.pi - 1e-5 > ANGLES  # nearer to π the sign is free, and only the rotation is fixed
    for log in (run(glass.so3_log, R), run(glass.quat_log, q), *(t[1] for t in tangents)):
        run.close(
            log[clear] / np.minimum(ANGLES[clear], 1)[:, None],
            (phi.T / np.minimum(ANGLES, 1)).T[clear],
        )
        run.close(Rotation.from_rotvec(log.astype(float)).as_matrix(), expected["so3_exp"])
    for linear, _ in tangents:
        run.close(linear[clear], rho[clear])


def test_at_zero_and_bit_for_bit(run):
    zero, phi = np.zeros((1, 3)), run.normal(3)
    for op in (glass.so3_exp, glass.so3_right_jacobian, glass.so3_left_jacobian_inv):
        np.testing.assert_array_equal(run(op, zero)[0], np.eye(3))
    for op in (glass.se3_retract_jacobian_q, glass.se3_retract_jacobian_v):
        np.testing.assert_array_equal(run(op, zero, zero)[0], np.eye(6))
    np.testing.assert_array_equal(run(glass.so3_log, [np.eye(3)]), zero)
    left = run(glass.so3_left_jacobian, phi)
    np.testing.assert_array_equal(left, run(glass.so3_right_jacobian, -phi))
    np.testing.assert_array_equal(run(glass.skew, phi), np.cross(np.eye(3), phi[:, None]))


def test_against_pinocchio(run):
    model = pin.Model()
    model.addJoint(0, pin.JointModelFreeFlyer(), pin.SE3.Identity(), "base")
    start, end, rho, phi = run.poses(), run.poses(), run.unit(3), run.normal(3)
    xi = np.c_[rho, phi]
    moved, expected = (
        run(glass.se3_retract, start, rho, phi),
        each(lambda *a: pin.integrate(model, *a), start, xi),
    )
    expected[:, 3:] *= np.sign((moved[:, 3:] * expected[:, 3:]).sum(1))[:, None]
    run.close(moved, expected)
    difference = np.hstack(run(glass.se3_difference, start, end))
    run.close(difference, each(lambda *a: pin.difference(model, *a), start, end), 2)
    Jq, Jv = each(lambda *a: pin.dIntegrate(model, *a), start, xi).transpose(1, 0, 2, 3)
    run.close(run(glass.se3_retract_jacobian_q, rho, phi), Jq)
    run.close(run(glass.se3_retract_jacobian_v, rho, phi), Jv)


def ad(xi):
    return np.block([[hat(xi[3:]), hat(xi[:3])], [np.zeros((3, 3)), hat(xi[3:])]])


@pytest.mark.parametrize("is_q", [True, False])
def test_hessian(run, is_q):
    def frechet(xi):
        generator = np.block([[-ad(xi), np.eye(6)], [np.zeros((6, 12))]])
        rates = [expm_frechet(generator, np.pad(-ad(e), (0, 6)))[1] for e in np.eye(6)]
        return np.array([(r[:6, :6] if is_q else r[:6, 6:]).ravel("F") for r in rates]).ravel()

    angles = np.r_[0, np.geomspace(1e-9, np.pi, 30), 3.2, 5, 7]
    rho, phi = run.unit(3, 34), run.rounded(run.unit(3, 34) * angles[:, None])
    hessian = run(glass.se3_retract_hessian, rho, phi, is_q=is_q)
    # Evaluated in float64, so in float32 only the last rounding is left.
    np.testing.assert_allclose(hessian, each(frechet, np.c_[rho, phi]), rtol=run.eps, atol=1e-13)


def test_traced_maps_can_be_differentiated(device):
    def with_rate(xi, direction):
        xi = [jit.watch(x) for x in xi]
        R, p = glass.se3_exp(xi[:3], xi[3:])
        seeds = list(zip(xi, direction))
        return tuple(jit.tangents([*jit.flatten(R), *p], seeds)), tuple(
            jit.tangents(jit.flatten(glass.se3_log(R, p)), seeds)
        )

    def transform(xi):
        T = expm(np.block([[hat(xi[3:]), xi[:3, None]], [np.zeros(4)]]))
        return np.r_[T[:3, :3].ravel(), T[:3, 3]]

    run = Runner("float64", True, device)
    xi = np.c_[run.unit(3, 6), run.unit(3, 6) * np.c_[[0, 1e-9, 1e-4, 1, 3.14, 4]]]
    direction = run.unit(6, 6)
    exp_rate, log_rate = run(with_rate, xi, direction)
    expected = each(
        lambda x, d: (transform(x + 1e-5 * d) - transform(x - 1e-5 * d)) / 2e-5, xi, direction
    )
    np.testing.assert_allclose(exp_rate, expected, atol=1e-9)
    np.testing.assert_allclose(log_rate[:5], direction[:5], atol=1e-11)
