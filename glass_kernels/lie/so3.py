"""SO(3): the exponential, the logarithm and their Jacobians.

``S = [φ]`` is the `skew` matrix of a rotation vector φ, and ``θ = |φ|``. The coefficients a, b, c
and k are functions of θ, from `coefficients`.
"""

from ..conventions import Mat3, Vec3
from ..jit import Scalar
from ..vectors import Entries, Matrix, Vector, add, by_rows, cross, dot, neg, scale
from .coefficients import k_and_slope, stumpff
from .quaternion import quat_log, shepperd


def skew(x: Vec3) -> Matrix:
    """``[x]``, the matrix with ``[x] y = x × y``."""
    a, b, c = x
    return Matrix(((0.0, -c, b), (c, 0.0, -a), (-b, a, 0.0)))


def rodrigues(phi: Entries, alpha: Scalar, beta: Scalar) -> Matrix:
    """``I + α S + β S²``, the form of every matrix here."""
    (x, y, z), (ax, ay, az), (bx, by, bz) = phi, scale(alpha, phi), scale(beta, phi)
    return Matrix(
        (
            (1.0 - (by * y + bz * z), bx * y - az, bx * z + ay),
            (bx * y + az, 1.0 - (bx * x + bz * z), by * z - ax),
            (bx * z - ay, by * z + ax, 1.0 - (bx * x + by * y)),
        )
    )


def rodrigues_apply(phi: Entries, alpha: Scalar, beta: Scalar, x: Entries) -> Vector:
    """``(I + α S + β S²) x``."""
    turned = cross(phi, x)
    return add(add(x, scale(alpha, turned)), scale(beta, cross(phi, turned)))


def so3_exp(phi: Vec3) -> Matrix:
    """The 3x3 rotation matrix of the rotation vector φ (rad)."""
    return rodrigues(phi, *stumpff(dot(phi, phi), 1))


def so3_log(R: Mat3) -> Vector:
    """The rotation vector of R, at most π long. At π its largest component is positive."""
    return quat_log(shepperd(by_rows(R))[0])


def so3_right_jacobian(phi: Vec3) -> Matrix:
    """The right Jacobian ``Jr = I - b S + c S²``, with ``exp(φ + δ) ≈ exp(φ) exp(Jr δ)``."""
    return so3_left_jacobian(neg(phi))


def so3_left_jacobian(phi: Vec3) -> Matrix:
    """The left Jacobian ``Jl = I + b S + c S²``, with ``exp(φ + δ) ≈ exp(Jl δ) exp(φ)``."""
    return rodrigues(phi, *stumpff(dot(phi, phi), 2))


def so3_right_jacobian_inv(phi: Vec3) -> Matrix:
    """The inverse ``I + S/2 + k S²`` of `so3_right_jacobian`. It is singular at ``|φ| = 2π``."""
    return rodrigues(phi, 0.5, k_and_slope(dot(phi, phi))[0])


def so3_left_jacobian_inv(phi: Vec3) -> Matrix:
    """The inverse ``I - S/2 + k S²`` of `so3_left_jacobian`. It is singular at ``|φ| = 2π``."""
    return so3_right_jacobian_inv(neg(phi))
