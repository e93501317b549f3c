"""The self-filter: finds the points of a cloud that lie on the robot, or on an attached object."""

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import identity

from ...model.kinematics import Pose
from ..snapshot.schema import FORM, POSED_WIDTH
from .broad_phase import Placed
from .narrow_phase import GapRequest, between
from .rows import Row, counts_of


def trace_on_robot(tables: jit.Tables) -> None:
    """Traces a kernel that sets "out" for each of "points" that is near a moving shape.

    The table "shapes" comes from `snapshot.posed_shapes`. It holds the padding in metres and the
    number of moving shapes. Then each shape has its row in `FORM`, its pose, and the corners of a
    padded box. No geometry is compiled in, so one kernel serves every robot.
    """
    point, table = jit.rows("points", 3).load(), jit.table("shapes")
    probe = Placed(Row(tables, FORM, counts_of(tables).point), Pose(identity(3), point))
    padding = jit.maximum(table[0], 1e-6)

    def one(i: Scalar, _: Scalar) -> Scalar:
        x = [table[2 + POSED_WIDTH * i + j] for j in range(POSED_WIDTH)]
        is_near = True
        for value, lower, upper in zip(point, x[13:16], x[16:]):
            is_near &= (value >= lower) & (value <= upper)

        def closer() -> Scalar:
            shape = Placed(Row(tables, FORM, jit.cast(x[0], jit.INT)), Pose.from_rows(x[1:13]))
            ends = [shape.pose.apply(shape.form.bound[k : k + 3]) for k in (0, 3)]
            wanted = GapRequest(padding, depths=False, yes_or_no=True)
            return between(lambda: shape, ends, probe, wanted).distance < padding

        return jit.branch(is_near, closer, False)

    found = jit.loop(jit.cast(table[1], jit.INT), one, False, lambda found: found)
    jit.rows("out", 1, jit.BOOL).store([found])
