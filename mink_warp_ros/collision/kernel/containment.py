"""Where a point lies relative to a mesh or a cloud: whether it is inside, and how far away.

`form` is the shape's row in the scene's tables. Points are in the shape's own frame, in metres.
"""

from collections.abc import Callable
from typing import Any

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import add, cross, dot, neg, norm, scale, sub

from ...model.kinematics import ZERO, Vector
from ..geometry import POINT_WIDTH
from .gjk import Gap
from .mesh_distance import NUDGE, Node, Piece, Probe
from .rows import Row

_SLACK = 1e-6  # BVH boxes grow by this fraction of their size and position, to cover rounding.


def is_inside(form: Row, point: Vector) -> Scalar:
    """Returns whether a point is inside a mesh's closed shells, by the winding number.

    That is the signed count of the triangles which a ray along +x crosses. Two triangles that share
    an edge see the ray on the same side of it, however that is rounded, so no crossing is lost or
    counted twice.
    """

    def is_crossed(node: Node, _: Any = None) -> Scalar:
        x, y, z = sub(point, node.centre)
        a, b, c = (h + _SLACK * (h + abs(at)) for h, at in zip(node.half_extents, node.centre))
        return (x <= a) & (abs(y) <= b) & (abs(z) <= c)

    def count(piece: Piece, winding: Scalar) -> Scalar:
        corners = [sub(corner, point) for corner in piece.corners()]
        turns = 0.0  # how often the triangle's outline winds around the ray
        for a, b in zip(corners, [*corners[1:], corners[0]]):
            rises = a[1] <= 0.0
            low, high = jit.choose(rises, (a, b), (b, a))
            passes = (rises ^ (b[1] <= 0.0)) & (low[2] * high[1] > high[2] * low[1])
            turns += jit.select(passes, jit.select(rises, 1.0, -1.0), 0.0)
        u, v, w = piece.corners()
        is_ahead = turns * dot(cross(sub(v, u), sub(w, u)), corners[0]) < 0.0
        encloses = piece.numbers(9, 1)[0]  # 1 in a closed shell, and 0 in an open one
        return winding + jit.select(is_ahead, turns * encloses, 0.0)

    root = Node.of(form, 1)
    may_be = is_crossed(root) & (point[0] >= root.centre[0] - root.half_extents[0])
    return jit.branch(may_be, lambda: _find_items(form, is_crossed, count, 0.0), 0.0) != 0.0


def surface_gap(form: Row, point: Vector, cutoff: Scalar) -> Gap:
    """Returns the distance and direction from the nearest triangle or point, up to `cutoff`."""

    def is_nearer(node: Node, best: tuple[Scalar, Vector]) -> Scalar:
        offsets = zip(sub(point, node.centre), node.half_extents)
        outside = [jit.maximum(abs(x) - half, 0.0) for x, half in offsets]
        return dot(outside, outside) < best[0]

    def from_triangle(piece: Piece) -> Vector:
        a, b, c = corners = piece.corners()
        face = cross(sub(b, a), sub(c, a))
        area = dot(face, face)
        away, is_over = scale(dot(face, sub(point, a)) / (area + 1e-30), face), area > 1e-24
        edges = []
        for start, end in zip(corners, (b, c, a)):
            is_over &= dot(cross(face, sub(end, start)), sub(point, start)) >= 0.0
            edges.append(neg(Probe(start, end, 0.0).towards(point)))
        for edge in edges[1:]:
            edges[0] = jit.choose(dot(edge, edge) < dot(edges[0], edges[0]), edge, edges[0])
        return jit.choose(is_over, away, edges[0])

    def measure(piece: Piece, best: tuple[Scalar, Vector]) -> tuple[Scalar, Vector]:
        away: Vector = sub(point, piece.numbers(0, 3))
        away = jit.branch(form.item_width != POINT_WIDTH, lambda: from_triangle(piece), away)
        return jit.choose(dot(away, away) < best[0], (dot(away, away), away), best)

    squared, away = _find_items(form, is_nearer, measure, (cutoff * cutoff, ZERO))
    away = add(away, scale(1e-3, NUDGE))
    return Gap(jit.sqrt(squared), scale(1.0 / (norm(away) + 1e-15), away), point)


def _find_items(
    form: Row, enters: Callable[..., Scalar], visit: Callable[[Piece, Any], Any], state: Any
) -> Any:
    """Runs ``state = visit(piece, state)`` for the items in boxes where ``enters(node, state)``."""

    def step(i: Scalar, both: tuple) -> tuple[Scalar, tuple]:
        (state, resume), node = both, Node.of(form, i)
        here = resume <= i
        inside = here & enters(node, state)

        def one(k: Scalar, state: Any) -> Any:
            return visit(Piece(form, node.first_item + k), state)

        resume = jit.select(here & jit.logical_not(inside), node.skip, resume)
        is_leaf = node.item_count > 0
        state = jit.branch(inside & is_leaf, lambda: jit.loop(node.item_count, one, state), state)
        return jit.select(jit.any_lane(inside), i + 1, node.skip), (state, resume)

    return jit.walk(1, form.node_count, step, (state, 0))[0]
