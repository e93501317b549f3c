"""Hamilton quaternions, with vector part v and scalar part w, stored in either layout."""

from typing import Annotated, Any

from .. import jit
from ..conventions import OperatorError, Quat, QuatLayout, Shape, Vec3
from ..jit import Scalar
from ..vectors import (
    Entries,
    Matrix,
    Vector,
    add,
    by_rows,
    cross,
    divide,
    dot,
    identity,
    matrix,
    neg,
    scale,
    transpose,
)
from .coefficients import stumpff

XYZW = QuatLayout.XYZW
Rotation = Annotated[Any, Shape(("lda", "lda"))]
RotationToUpdate = Annotated[Any, Shape(("lda", "lda"), updated=True)]


def _scalar_first(layout: QuatLayout) -> bool:
    return layout is not XYZW and QuatLayout(layout) is not XYZW


def split(q: Entries, layout: QuatLayout) -> tuple[Vector, Scalar]:
    """The parts v and w of a stored quaternion."""
    a, b, c, d = q
    return ((b, c, d), a) if _scalar_first(layout) else ((a, b, c), d)


def join(v: Entries, w: Scalar, layout: QuatLayout) -> Vector:
    """The quaternion with the parts v and w, in storage order."""
    return (w, *v) if _scalar_first(layout) else (*v, w)


def _check_lda(lda: int) -> None:
    if lda not in (3, 4):
        raise OperatorError(f"lda must be 3 or 4, not {lda!r}")


def quat_mul(a: Quat, b: Quat, *, layout: QuatLayout = XYZW) -> Quat:
    """The product ``a ⊗ b``, which rotates by b and then by a. It is not renormalised."""
    (va, wa), (vb, wb) = split(a, layout), split(b, layout)
    v = add(add(scale(wa, vb), scale(wb, va)), cross(va, vb))
    return join(v, wa * wb - dot(va, vb), layout)


def quat_conj(q: Quat, *, layout: QuatLayout = XYZW) -> Quat:
    """The conjugate, which for a unit q is the inverse rotation."""
    v, w = split(q, layout)
    return join(neg(v), w, layout)


def quat_normalize(q: Quat, *, layout: QuatLayout = XYZW, canonical: bool = False) -> Quat:
    """The unit quaternion ``q / |q|``, negated if `canonical` and w < 0. Zero gives NaN."""
    v, w = split(q, layout)
    sign = jit.select(w < 0.0, -1.0, 1.0) if canonical else 1.0
    return scale(divide(sign, jit.sqrt(dot(v, v) + w * w)), q)


def quat_exp(phi: Vec3, *, layout: QuatLayout = XYZW) -> Quat:
    """The unit quaternion of the rotation vector φ (rad). Past half a turn, w is negative."""
    half = scale(0.5, phi)
    cosine, sinc = stumpff(dot(half, half), 0)
    return join(scale(sinc, half), cosine, layout)


def quat_log(q: Quat, *, layout: QuatLayout = XYZW) -> Vector:
    """The rotation vector of q, at most π long. The length of q does not matter."""
    v, w = split(q, layout)
    square = dot(v, v)
    length = jit.sqrt(square)
    tiny = square < jit.epsilon(square, w) * (w * w)  # then atan(|v| / w) rounds to |v| / w
    half_angle = jit.select(tiny, 1.0, jit.atan2(length, abs(w)))
    factor = divide(half_angle, jit.select(tiny, abs(w), length))
    return scale(jit.select(w < 0.0, -2.0, 2.0) * factor, v)


def quat_rotate(q: Quat, x: Vec3, *, layout: QuatLayout = XYZW) -> Vector:
    """The vector x, rotated by the unit quaternion q."""
    v, w = split(q, layout)
    t = scale(2.0, cross(v, x))
    return add(add(x, scale(w, t)), cross(v, t))


def quat_to_rot(
    q: Quat, transform: RotationToUpdate = None, *, layout: QuatLayout = XYZW, lda: int = 3
) -> Matrix:
    """The rotation matrix ``R(q) = I + 2w[v] + 2[v]²`` of a unit q.

    With ``lda=4``, the 4x4 `transform` (by default the identity) with R as its rotation.
    """
    _check_lda(lda)
    (x, y, z), w = split(q, layout)
    x2, y2, z2 = 2.0 * x, 2.0 * y, 2.0 * z
    rotation = (
        (1.0 - (y * y2 + z * z2), x * y2 - w * z2, x * z2 + w * y2),
        (x * y2 + w * z2, 1.0 - (x * x2 + z * z2), y * z2 - w * x2),
        (x * z2 - w * y2, y * z2 + w * x2, 1.0 - (x * x2 + y * y2)),
    )
    if lda == 3:
        return Matrix(rotation)
    around = identity(4) if transform is None else by_rows(transform, 4)
    return matrix([*((*rotation[r], around[r][3]) for r in range(3)), around[3]])


def shepperd(R: Entries) -> tuple[Vector, Scalar]:
    """R's quaternion q up to scale: ``4 p q`` as xyzw, and ``4 p²``, for a large component p."""
    xx, yy, zz = R[0][0], R[1][1], R[2][2]
    xy, xz, yz = R[0][1] + R[1][0], R[0][2] + R[2][0], R[1][2] + R[2][1]
    wx, wy, wz = R[2][1] - R[1][2], R[0][2] - R[2][0], R[1][0] - R[0][1]
    trace = (xx + yy) + zz
    pw, pz = 1.0 + trace, (1.0 + zz) - (xx + yy)
    px, py = (1.0 - zz) + (xx - yy), (1.0 - zz) - (xx - yy)
    best = jit.choose(yy > zz, ((xy, py, yz, wy), py), ((xz, yz, pz, wz), pz))
    best = jit.choose((xx > yy) & (xx > zz), ((px, xy, xz, wx), px), best)
    return jit.choose(trace > 0.0, ((wx, wy, wz, pw), pw), best)


def rot_to_quat(R: Rotation, *, layout: QuatLayout = XYZW, lda: int = 3) -> Quat:
    """The quaternion of R with w ≥ 0, by Shepperd's method. With ``lda=4``, R is a 4x4."""
    _check_lda(lda)
    (*v, w), pivot = shepperd(by_rows(R, lda))
    factor = jit.select(w < 0.0, -0.5, 0.5) / jit.sqrt(pivot)
    return join(scale(factor, v), factor * w, layout)


def quat_to_basis(q: Quat, *, layout: QuatLayout = XYZW) -> tuple[Vector, ...]:
    """The three columns of ``R(q / |q|)``: the rotated axes."""
    return tuple(transpose(quat_to_rot(quat_normalize(q, layout=layout), layout=layout)))


def quat_retract(q: Quat, phi: Vec3, *, layout: QuatLayout = XYZW) -> Quat:
    """``normalize(q ⊗ exp φ)``: q turned by φ (rad) in its own frame."""
    return quat_normalize(quat_mul(q, quat_exp(phi, layout=layout), layout=layout), layout=layout)
