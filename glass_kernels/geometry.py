"""Collision geometry. Signed distances are negative in penetration."""

from typing import Any

from . import jit
from .conventions import Quat, QuatLayout, Real, Vec3, Vec4
from .jit import Scalar
from .lie.quaternion import XYZW, quat_rotate
from .vectors import Vector, add, cross, dot, norm, scale, sub

_NO_LENGTH = 1e-12


def sphere_sphere_dist(c1: Vec3, r1: Real, c2: Vec3, r2: Real, *, gradient: bool = False) -> Any:
    """The signed distance of two spheres; with `gradient`, that and its derivative in c1.

    The gradient is 0 where the centres coincide.
    """
    offset = sub(c1, c2)
    length = norm(offset)
    distance = length - r1 - r2
    if not gradient:
        return distance
    inverse = 1.0 / jit.maximum(_NO_LENGTH, length)
    return distance, scale(jit.select(length <= _NO_LENGTH, 0.0, inverse), offset)


def sphere_box_dist(c: Vec3, r: Real, h: Vec3, *, gradient: bool = False) -> Any:
    """The signed distance of a sphere from the box ``[-h, h]``, in the frame of the box.

    With `gradient`, that and its derivative in c, a unit vector. Inside, it is the normal of the
    nearest face, with the lowest axis and then the positive side winning a tie.
    """
    z = sub([abs(x) for x in c], h)
    outside = [jit.maximum(0.0, x) for x in z]
    length = norm(outside)
    rest = jit.maximum(z[1], z[2])
    distance = length + jit.minimum(jit.maximum(z[0], rest), 0.0) - r
    if not gradient:
        return distance
    face = jit.choose(z[1] >= z[2], (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))
    face = jit.choose(z[0] >= rest, (1.0, 0.0, 0.0), face)
    away = scale(1.0 / jit.maximum(_NO_LENGTH, length), outside)
    normal = jit.choose(length <= _NO_LENGTH, face, away)
    return distance, tuple(jit.select(x < 0.0, -n, n) for x, n in zip(c, normal, strict=True))


def transform_sphere(q: Quat, p: Vec3, sphere: Vec4, *, layout: QuatLayout = XYZW) -> Vector:
    """The sphere (centre, radius) with its centre moved to ``R(q) centre + p``.

    It is four numbers or, in a direct call, a pair. The result has the same form.
    """
    *centre, radius = sphere
    is_pair = len(centre) == 1
    moved = add(quat_rotate(q, centre[0] if is_pair else centre, layout=layout), p)
    return (moved, radius) if is_pair else (*moved, radius)


def frame_from_vector(n: Vec3) -> tuple[Vector, Vector]:
    """Unit t and b with ``t × b = n``, for a unit n (Duff et al. 2017). They jump at n_z = 0."""
    x, y, z = n
    s = jit.copysign(1.0, z)
    kappa = -1.0 / (s + z)
    xy = kappa * x * y
    return (1.0 + s * kappa * x * x, s * xy, -s * x), (xy, s + kappa * y * y, -y)


def segment_segment_closest(
    p1: Vec3, q1: Vec3, p2: Vec3, q2: Vec3
) -> tuple[Scalar, Scalar, Scalar, Vector, Vector]:
    """The **squared** distance of two segments, s, t, and their closest points c1 and c2.

    ``c1 = p1 + s (q1 - p1)`` and ``c2 = p2 + t (q2 - p2)``, chosen as in Ericson's Real-Time
    Collision Detection, 5.1.9. A segment of squared length up to 1e-12 is a point.
    """
    d1, d2, r = sub(q1, p1), sub(q2, p2), sub(p1, p2)
    a, b, e = dot(d1, d1), dot(d1, d2), dot(d2, d2)

    def reciprocal(x: Scalar, least: Scalar) -> Scalar:
        return jit.select(x > least, 1.0 / jit.select(x > least, x, 1.0), 0.0)

    # Ericson's a e - b² cancels for nearly parallel lines; the cross product keeps its digits.
    normal = cross(d1, d2)
    parallel = (4.0 * jit.epsilon(a, e)) ** 2 * (a * e)
    s = dot(normal, cross(d2, r)) * reciprocal(dot(normal, normal), parallel)
    s = jit.select(a > _NO_LENGTH, jit.clip(s, 0.0, 1.0), 0.0)
    free = (b * s + dot(d2, r)) * reciprocal(e, _NO_LENGTH)
    t = jit.clip(free, 0.0, 1.0)
    best = jit.clip((b * t - dot(d1, r)) * reciprocal(a, _NO_LENGTH), 0.0, 1.0)
    s = jit.select((free != t) | (e <= _NO_LENGTH), best, s)
    c1, c2 = add(p1, scale(s, d1)), add(p2, scale(t, d2))
    gap = sub(c1, c2)
    return dot(gap, gap), s, t, c1, c2
