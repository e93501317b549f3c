"""Spatial 6-D algebra, angular half first: a motion is ``(ω, u)`` and a force is ``(n, l)``.

A transform is a pair: E takes coordinates in frame A to frame B, and r is the origin of B in A.
Each fused ``*_mul`` form gives ``α M x`` without building M, plus ``β y`` if `has_beta`. Where β
is 0, y is dropped even if it holds a NaN.
"""

from typing import Annotated, Any

from . import jit
from .conventions import Mat3, OperatorError, Real, Shape, Vec3, Vec6, Vec10
from .jit import Scalar
from .lie.so3 import skew
from .vectors import (
    ZERO3,
    Entries,
    Matrix,
    Vector,
    add,
    blocks,
    by_rows,
    cross,
    identity,
    mat_mul,
    mat_scale,
    mat_t_vec,
    mat_vec,
    neg,
    scale,
    sub,
)

Sum = Annotated[Any, Shape((6,), updated=True)]


def _halves(x: Entries) -> tuple[Vector, Vector]:
    a, b, c, d, e, f = x
    return (a, b, c), (d, e, f)


def _accumulate(alpha: Scalar, result: Vector, beta: Scalar, y: Entries, has_beta: bool) -> Vector:
    scaled = scale(alpha, result)
    if not has_beta:
        return scaled
    if y is None:
        raise OperatorError("with has_beta, the arguments beta and y are needed")
    return add(scaled, scale(beta, [jit.select(beta == 0.0, 0.0, old) for old in y]))


def motion_cross(v: Vec6) -> Matrix:
    """The 6x6 matrix ``v×``, which acts on motions: ``([ω], 0; [u], [ω])``."""
    omega, u = _halves(v)
    return blocks(skew(omega), ZERO3, skew(u), skew(omega))


def force_cross(v: Vec6) -> Matrix:
    """The 6x6 matrix ``v×*``, which acts on forces: ``([ω], [u]; 0, [ω])``."""
    omega, u = _halves(v)
    return blocks(skew(omega), skew(u), ZERO3, skew(omega))


def force_cross_dual(f: Vec6) -> Matrix:
    """The matrix that takes v to ``v ×* f``: ``-([n], [l]; [l], 0)``."""
    n, l = _halves(neg(f))
    return blocks(skew(n), skew(l), skew(l), ZERO3)


def motion_cross_mul(
    alpha: Real,
    v: Vec6,
    x: Vec6 = None,
    beta: Real = 0.0,
    y: Sum = None,
    *,
    axis: int = -1,
    has_beta: bool = False,
) -> Vector:
    """The motion ``α v × x``. With `axis` from 0 to 5, x is that unit vector and is not read."""
    if axis not in range(-1, 6):
        raise OperatorError(f"axis must be -1 or from 0 to 5, not {axis!r}")
    if axis < 0 and x is None:
        raise OperatorError("motion_cross_mul needs x, or the option axis")
    (omega, u), (x_omega, x_u) = _halves(v), _halves(x if axis < 0 else identity(6)[axis])
    result = (*cross(omega, x_omega), *add(cross(omega, x_u), cross(u, x_omega)))
    return _accumulate(alpha, result, beta, y, has_beta)


def force_cross_mul(
    alpha: Real, v: Vec6, f: Vec6, beta: Real = 0.0, y: Sum = None, *, has_beta: bool = False
) -> Vector:
    """The force ``α v ×* f``, for a motion v and a force f."""
    (omega, u), (n, l) = _halves(v), _halves(f)
    result = (*add(cross(omega, n), cross(u, l)), *cross(omega, l))
    return _accumulate(alpha, result, beta, y, has_beta)


def motion_transform(E: Mat3, r: Vec3) -> Matrix:
    """The 6x6 matrix ``X = (E, 0; -E[r], E)``, which takes motions from frame A to B."""
    E = by_rows(E)
    return blocks(E, ZERO3, mat_mul(E, skew(neg(r))), E)


def force_transform(E: Mat3, r: Vec3) -> Matrix:
    """The 6x6 matrix ``X* = (E, -E[r]; 0, E)``, which takes forces from frame A to B."""
    E = by_rows(E)
    return blocks(E, mat_mul(E, skew(neg(r))), ZERO3, E)


def _transform(
    E: Entries, r: Entries, free: Vector, moment: Vector, inverse: bool
) -> tuple[Vector, Vector]:
    """A spatial vector in the other frame: its `free` half (ω or l), and its `moment` (u or n)."""
    E = by_rows(E)
    if not inverse:
        return mat_vec(E, free), mat_vec(E, sub(moment, cross(r, free)))
    free = mat_t_vec(E, free)
    return free, add(mat_t_vec(E, moment), cross(r, free))


def motion_transform_mul(
    alpha: Real,
    E: Mat3,
    r: Vec3,
    v: Vec6,
    beta: Real = 0.0,
    y: Sum = None,
    *,
    inverse: bool = False,
    has_beta: bool = False,
) -> Vector:
    """The motion ``α X v``, or with `inverse` ``α X⁻¹ v``, where X is `motion_transform`."""
    omega, u = _transform(E, r, *_halves(v), inverse)
    return _accumulate(alpha, (*omega, *u), beta, y, has_beta)


def force_transform_mul(
    alpha: Real,
    E: Mat3,
    r: Vec3,
    f: Vec6,
    beta: Real = 0.0,
    y: Sum = None,
    *,
    inverse: bool = False,
    has_beta: bool = False,
) -> Vector:
    """The force ``α X* f``, or with `inverse` ``α Xᵀ f``, where X* is `force_transform`."""
    n, l = _halves(f)
    l, n = _transform(E, r, l, n, inverse)
    return _accumulate(alpha, (*n, *l), beta, y, has_beta)


def _inertia_parts(pi: Entries) -> tuple[Scalar, Vector, Matrix]:
    m, hx, hy, hz, xx, xy, xz, yy, yz, zz = pi
    return m, (hx, hy, hz), Matrix(((xx, xy, xz), (xy, yy, yz), (xz, yz, zz)))


def spatial_inertia(pi: Vec10) -> Matrix:
    """The 6x6 inertia ``(I, [h]; -[h], m 1)`` of ``π = (m, h, Ixx, Ixy, Ixz, Iyy, Iyz, Izz)``.

    h is the mass times the centre of mass, and I is taken about the origin of the frame.
    """
    m, h, rotational = _inertia_parts(pi)
    return blocks(rotational, skew(h), skew(neg(h)), mat_scale(m, identity(3)))


def spatial_inertia_mul(
    alpha: Real, pi: Vec10, v: Vec6, beta: Real = 0.0, f: Sum = None, *, has_beta: bool = False
) -> Vector:
    """α times the momentum ``(I ω + h × u, m u - h × ω)`` of v. See `spatial_inertia` for π."""
    (m, h, rotational), (omega, u) = _inertia_parts(pi), _halves(v)
    result = (*add(mat_vec(rotational, omega), cross(h, u)), *sub(scale(m, u), cross(h, omega)))
    return _accumulate(alpha, result, beta, f, has_beta)
