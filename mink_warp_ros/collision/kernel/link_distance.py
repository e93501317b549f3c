"""Two kernels that measure a pair of links at many relative poses, while a scene is built.

Each reads rows of "poses", with the pose of the first link in the frame of the second, and writes a
distance in metres to "out". It is exact below `cutoff`, and a lower bound from there on.
"""

from collections.abc import Sequence

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import identity, mat_t_vec, neg, norm, scale, sub

from ...model.kinematics import ZERO, Pose
from ..snapshot.schema import FORM
from .broad_phase import Placed
from .gjk import Corner, separation
from .mesh_distance import NUDGE, furthest_corner
from .narrow_phase import GapRequest, between
from .rows import Row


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
    ends = [a.pose.apply(a.form.bound[k : k + 3]) for k in (0, 3)]
    found = between(lambda: a, ends, b, GapRequest(cutoff, depths=False))
    jit.rows("out", 1).store([found.distance])
