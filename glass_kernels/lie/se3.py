"""SE(3): the retract ``T ⊞ ξ = T exp(ξ)`` and its derivatives, for ``ξ = (ρ, φ)``.

With ``S = [φ]`` and ``P = [ρ]``, each Jacobian is a power series f of ``ad = (S, P; 0, S)``, and
so equals ``(f(S), Df(S)[P]; 0, f(S))``. Since ``f(S) = I + α S + β S²`` for two functions α and β
of θ², the corner block and the Hessian are just derivatives of that one form.
"""

from .. import jit
from ..conventions import Mat3, Pose7, QuatLayout, Vec3
from ..jit import Scalar
from ..vectors import ZERO3, Entries, Matrix, Vector, add, blocks, dot, identity, scale, sub
from .coefficients import k_and_slope, k_within_half_turn, stumpff
from .quaternion import XYZW, quat_conj, quat_log, quat_mul, quat_retract, quat_rotate
from .so3 import rodrigues, rodrigues_apply, so3_exp, so3_log


def _skew_and_products(w: Entries, a: Entries, b: Entries) -> Matrix:
    """``[w] + [a][b] + [b][a]``."""
    xx, yy, zz = a[0] * b[0], a[1] * b[1], a[2] * b[2]
    xy, xz, yz = (a[i] * b[j] + a[j] * b[i] for i, j in ((0, 1), (0, 2), (1, 2)))
    return Matrix(
        (
            (-2.0 * (yy + zz), xy - w[2], xz + w[1]),
            (xy + w[2], -2.0 * (xx + zz), yz - w[0]),
            (xz - w[1], yz + w[0], -2.0 * (xx + yy)),
        )
    )


def _first_derivative(phi: Entries, u: Entries, coefficients: list[Scalar]) -> Matrix:
    """The derivative of ``I + α S + β S²`` along u, from (α, β, α′, β′)."""
    alpha, beta, d_alpha, d_beta = coefficients[:4]
    along = dot(phi, u)
    w = add(scale(alpha, u), scale(2.0 * along * d_alpha, phi))
    return _skew_and_products(w, phi, add(scale(beta, u), scale(along * d_beta, phi)))


def _second_derivative(phi: Entries, u: Entries, v: Entries, coefficients: list[Scalar]) -> Matrix:
    """The derivative of `_first_derivative` along v, from (α, β, α′, β′, α″, β″)."""
    _, beta, d_alpha, d_beta, dd_alpha, dd_beta = coefficients
    pu, pv, uv = dot(phi, u), dot(phi, v), dot(u, v)
    mixed = scale(2.0, add(scale(pv, u), scale(pu, v)))
    w = add(scale(d_alpha, mixed), scale(2.0 * uv * d_alpha + 4.0 * pu * pv * dd_alpha, phi))
    b = add(scale(d_beta, mixed), scale(uv * d_beta + 2.0 * pu * pv * dd_beta, phi))
    rest = _skew_and_products((0.0, 0.0, 0.0), scale(beta, u), v)
    return Matrix(map(add, _skew_and_products(w, phi, b), rest))


def _retract_coefficients(phi: Entries, is_q: bool, order: int) -> list[Scalar]:
    """α and β with their derivatives: (-a, b) for Jq and (-b, c) for Jv."""
    pairs = stumpff(dot(phi, phi), 1 if is_q else 2, order)
    return [c if i % 2 else -c for i, c in enumerate(pairs)]


def _retract_jacobian(rho: Entries, phi: Entries, is_q: bool) -> Matrix:
    coefficients = _retract_coefficients(phi, is_q, 1)
    diagonal = rodrigues(phi, *coefficients[:2])
    return blocks(diagonal, _first_derivative(phi, rho, coefficients), ZERO3, diagonal)


def _translation(rho: Entries, phi: Entries) -> Vector:
    """``Jl(φ) ρ``."""
    b, c = stumpff(dot(phi, phi), 2)
    return rodrigues_apply(phi, b, c, rho)


def _linear_tangent(p: Entries, phi: Entries) -> Vector:
    """``Jl(φ)⁻¹ p``, for a φ that a logarithm gave."""
    return rodrigues_apply(phi, -0.5, k_within_half_turn(dot(phi, phi)), p)


def se3_exp(rho: Vec3, phi: Vec3) -> tuple[Matrix, Vector]:
    """The rotation matrix and translation of ``exp(ξ)``, for a twist (ρ linear, φ angular)."""
    return so3_exp(phi), _translation(rho, phi)


def se3_log(R: Mat3, p: Vec3) -> tuple[Vector, Vector]:
    """The twist (ρ linear, φ angular) whose exponential is the pose (R, p), with ``|φ| ≤ π``."""
    phi = so3_log(R)
    return _linear_tangent(p, phi), phi


def se3_retract(pose: Pose7, rho: Vec3, phi: Vec3, *, layout: QuatLayout = XYZW) -> Pose7:
    """``pose ⊞ ξ``: the pose (position, then quaternion) moved by ξ in its own frame."""
    p, q = tuple(pose)[:3], tuple(pose)[3:]
    step = quat_rotate(q, _translation(rho, phi), layout=layout)
    return (*add(p, step), *quat_retract(q, phi, layout=layout))


def se3_difference(
    pose_from: Pose7, pose_to: Pose7, *, layout: QuatLayout = XYZW
) -> tuple[Vector, Vector]:
    """The twist (ρ, φ) by which `se3_retract` takes `pose_from` to `pose_to`, with ``|φ| ≤ π``."""
    start, end = tuple(pose_from), tuple(pose_to)
    back = quat_conj(start[3:], layout=layout)
    phi = quat_log(quat_mul(back, end[3:], layout=layout), layout=layout)
    return _linear_tangent(quat_rotate(back, sub(end[:3], start[:3]), layout=layout), phi), phi


def se3_Q_block(rho: Vec3, phi: Vec3) -> Matrix:
    """The upper right 3x3 block of `se3_retract_jacobian_v`: Barfoot's Q at ``(-ρ, -φ)``."""
    return _first_derivative(phi, rho, _retract_coefficients(phi, False, 1))


def se3_retract_jacobian_q(rho: Vec3, phi: Vec3) -> Matrix:
    """The 6x6 Jacobian Jq of `se3_retract` in the pose: ``(T ⊞ δ) ⊞ ξ = (T ⊞ ξ) ⊞ Jq δ``."""
    return _retract_jacobian(rho, phi, True)


def se3_retract_jacobian_v(rho: Vec3, phi: Vec3) -> Matrix:
    """The 6x6 Jacobian Jv of `se3_retract` in the twist: ``T ⊞ (ξ + δ) ≈ (T ⊞ ξ) ⊞ Jv δ``."""
    return _retract_jacobian(rho, phi, False)


def se3_right_jacobian_inv_blocks(rho: Vec3, phi: Vec3) -> tuple[Matrix, Matrix]:
    """The 3x3 blocks A and B of ``Jv⁻¹ = (A, B; 0, A)``, the Jacobian of the logarithm."""
    k, slope = k_and_slope(dot(phi, phi))
    return rodrigues(phi, 0.5, k), _first_derivative(phi, rho, [0.5, k, 0.0, slope])


def se3_retract_hessian(rho: Vec3, phi: Vec3, *, is_q: bool) -> Vector:
    """The derivative of a Jacobian J of `se3_retract` in the twist ξ, as 216 numbers.

    Entry ``36 i + 6 column + row`` is ``∂J[row, column] / ∂ξ_i``. J is Jq if `is_q`, else Jv. It is
    evaluated in float64 and rounded once.
    """
    precision = jit.precision(*rho, *phi)
    rho, phi = ([jit.cast(x, jit.FLOAT64) for x in v] for v in (rho, phi))
    coefficients = _retract_coefficients(phi, is_q, 2)
    first = [_first_derivative(phi, e, coefficients) for e in identity(3)]
    second = [_second_derivative(phi, rho, e, coefficients) for e in identity(3)]
    slices = [blocks(ZERO3, b, ZERO3, ZERO3) for b in first]
    slices += [blocks(a, b, ZERO3, a) for a, b in zip(first, second, strict=True)]
    return tuple(jit.cast(row[c], precision) for s in slices for c in range(6) for row in s)
