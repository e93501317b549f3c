"""Which of many points lie on the robot, or on what it holds."""

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import identity

from ...model.kinematics import Kinematics, Pose
from ..snapshot.schema import FORM, Counts, Row, pose_of
from ..snapshot.snapshot import Snapshot
from .broad_phase import Placed, counts_of
from .narrow_phase import Wanted, between

_WIDTH = 19  # numbers for each mover: its form, its pose, and the corners of a padded box


def movers_at(world: Snapshot, at: Kinematics, padding: float) -> np.ndarray:
    """The table of `trace_on_robot`: the padding, the number of movers, and then each of them."""
    robot, counts = world.robot, Counts(*world.counts.tolist())
    row, numbers = max(counts.only_world, 0), [padding, 0.0]
    for number, form in enumerate(world.forms[: counts.movers, None]):
        if not world.flags[int(FORM.read(form, "gates")[0]), row]:
            continue
        body, bound = int(FORM.read(form, "body")[0]), FORM.read(form, "bound")[0].tolist()
        pose = at.body_pose(body)
        if number >= len(robot.parts):
            own = int(FORM.read(form, "own_poses")[0])
            held = (
                world.poses[(own - 1) * counts.worlds + row] if own else FORM.read(form, "pose")[0]
            )
            pose = at.body_pose(robot.anchor(body)).compose(pose_of(held.tolist()))
        ends, reach = list(zip(pose.apply(bound[:3]), pose.apply(bound[3:6]))), bound[6] + padding
        box = [min(x) - reach for x in ends] + [max(x) + reach for x in ends]
        numbers += [number, *jit.flatten(pose), *box]
    numbers[1] = (len(numbers) - 2) // _WIDTH
    return np.array(numbers, np.float32)


def trace_on_robot(world: jit.Tables) -> None:
    """A kernel with a row for each point. It is the same for every robot."""
    point, table = jit.rows("points", 3).load(), jit.table("movers")
    probe = Placed(Row(world, FORM, counts_of(world).point), Pose(identity(3), point))
    padding = jit.maximum(table[0], 1e-6)

    def one(i: Scalar, _: Scalar) -> Scalar:
        x = [table[2 + _WIDTH * i + j] for j in range(_WIDTH)]
        is_near = True
        for value, lower, upper in zip(point, x[13:16], x[16:]):
            is_near &= (value >= lower) & (value <= upper)

        def closer() -> Scalar:
            mover = Placed(Row(world, FORM, jit.cast(x[0], jit.INT)), pose_of(x[1:13]))
            ends = [mover.pose.apply(mover.form.bound[k : k + 3]) for k in (0, 3)]
            wanted = Wanted(padding, depths=False, yes_or_no=True)
            return between(lambda: mover, ends, probe, wanted).distance < padding

        return jit.branch(is_near, closer, False)

    found = jit.loop(jit.cast(table[1], jit.INT), one, False, lambda found: found)
    jit.rows("out", 1, jit.BOOL).store([found])
