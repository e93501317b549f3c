"""Three kernels that measure shapes at given poses. They hold no model, and so serve every robot.

The first two measure a pair of links while a scene is built. Each reads rows of "poses", with the
pose of the first link in the frame of the second, and writes a distance in metres to "out". It is
exact below `cutoff`, and a lower bound from there on. The third finds the points near shapes.
"""

from collections.abc import Sequence

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import identity, mat_t_vec, neg, norm, scale, sub

from ...model.kinematics import ZERO, Pose
from ..snapshot.schema import FORM, POSED_WIDTH
from .broad_phase import Placed
from .containment import is_inside, surface_gap
from .gjk import Corner, separation
from .mesh_distance import NUDGE, furthest_corner
from .narrow_phase import GapRequest, between, point_in
from .primitives import Solid
from .rows import Row, counts_of


def trace_hull_distance(cutoff: float) -> None:
    """Traces GJK on the hulls of the points "a" and "b". "groups" counts their groups of four."""
    pose, groups = Pose.from_rows(jit.rows("poses", 12).load()), jit.table("groups", jit.INT)
    a, b = jit.table("a"), jit.table("b")

    def support(normal: Sequence[Scalar]) -> Corner:
        backwards = neg(mat_t_vec(pose.rotation, normal))
        point = pose.apply(furthest_corner(a, 0, groups[0], backwards))
        return Corner(sub(point, furthest_corner(b, 0, groups[1], normal)), point)

    way = sub(pose.position, NUDGE)
    found = separation(support, scale(1.0 / (norm(way) + 1e-15), way), cutoff, 1)
    jit.rows("out", 1).store([found.distance])


def trace_form_distance(tables: jit.Tables, cutoff: float) -> None:
    """Traces the whole narrow phase, triangles included, on shapes 0 and 1 of `tables`."""
    a = Placed(Row(tables, FORM, 0), Pose.from_rows(jit.rows("poses", 12).load()))
    b = Placed(Row(tables, FORM, 1), Pose(identity(3), ZERO))
    jit.rows("out", 1).store([_distance(a, b, GapRequest(cutoff, depths=False))])


def trace_near_shapes(tables: jit.Tables) -> None:
    """Traces a kernel that sets "out" for each of "points" that is in or near one of some shapes.

    The table "shapes" comes from `shapes_table` in `snapshot/posed_shapes.py`.
    """
    point, table = jit.rows("points", 3).load(), jit.table("shapes")
    probe = Placed(Row(tables, FORM, counts_of(tables).point), Pose(identity(3), point))
    padding = jit.maximum(table[0], 1e-6)

    def is_in_box(start: Scalar) -> Scalar:
        is_in = True
        for axis, value in enumerate(point):
            is_in &= (value >= table[start + axis]) & (value <= table[start + axis + 3])
        return is_in

    def one(i: Scalar, _: Scalar) -> Scalar:
        start = 8 + POSED_WIDTH * i

        def closer() -> Scalar:
            x = [table[start + j] for j in range(13)]
            form, pose = Row(tables, FORM, jit.cast(x[0], jit.INT)), Pose.from_rows(x[1:13])
            local = point_in(pose, point)

            def of_primitive() -> Scalar:
                return Solid.of(form).distance_outside(local) < padding

            def of_items() -> Scalar:
                reach = padding + form.radius
                is_on = surface_gap(form, local, 1.001 * reach).distance < reach
                is_open = form.is_closed & jit.logical_not(is_on)
                return jit.branch(is_open, lambda: is_inside(form, local), is_on)

            def of_hull() -> Scalar:
                wanted = GapRequest(padding, depths=False, yes_or_no=True)
                return _distance(Placed(form, pose), probe, wanted) < padding

            is_primitive = form.corner_count == 0
            has_items = form.is_concave & jit.logical_not(form.is_link)
            found = jit.branch(is_primitive, of_primitive, False)
            found = jit.branch(has_items, of_items, found)
            return jit.branch(jit.logical_not(is_primitive | has_items), of_hull, found)

        return jit.branch(is_in_box(start + 13), closer, False)

    def any_shape() -> Scalar:
        return jit.loop(jit.cast(table[1], jit.INT), one, False, lambda found: found)

    jit.rows("out", 1, jit.BOOL).store([jit.branch(is_in_box(2), any_shape, False)])


def _distance(a: Placed, b: Placed, wanted: GapRequest) -> Scalar:
    ends = [a.pose.apply(a.form.bound[k : k + 3]) for k in (0, 3)]
    return between(lambda: a, ends, b, wanted).distance
