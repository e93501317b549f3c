"""The limbs of a joint group, and which of its joints a request leaves still."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ..model.frames import Frame
from ..model.group import JointGroup
from ..model.kinematics import Matrix, Vector


class Limbs:
    """Splits a group's joints into limbs: chains with no fork and no tool between their joints.

    Two arms on a torso are three limbs. One arm on a rail is one.

    Attributes:
        masks: (limbs, n): the joints of each limb.
        drives: (frames, n): the joints that move each tool.
    """

    def __init__(self, group: JointGroup, tools: Sequence[Frame]) -> None:
        def moving(body: int) -> list[bool]:
            joints = group.tree.moving([body])
            return [joint in joints for joint in group.joints]

        self.drives = np.array([moving(tool.body) for tool in tools])
        self._unused = self.drives.sum(axis=0) == 0
        chains = {tuple(moving(joint.body)) for joint in group.joints}
        tips = [c for c in chains if not any(c != d and all(np.less_equal(c, d)) for d in chains)]
        limbs = defaultdict(list)
        for i, carried in enumerate(np.vstack([self.drives, tips]).T):
            limbs[carried.tobytes()].append(i)
        self.masks = np.array([np.isin(range(len(group)), limb) for limb in limbs.values()])

    def held_for_joints(self, named: np.ndarray) -> np.ndarray:
        """Returns (n,) flags for the joints of all limbs in which no joint is `named`."""
        return self.masks[~(self.masks & named).any(axis=1)].any(axis=0)

    def held_for_frames(self, given: np.ndarray) -> np.ndarray:
        """Returns (n,) flags for the joints that move no `given` tool, or that move another."""
        if all(given.tolist()):
            return self._unused
        return self._unused | self.drives[~given].any(axis=0)


class Movable:
    """In a trace: where the joints may be. Those whose flag in `held` is not 0 stay at `x0`."""

    def __init__(self, group: JointGroup, held: Vector, x0: Vector) -> None:
        self._ranges, self._x0 = group.ranges, x0
        self.held = [flag != 0.0 for flag in held]

    def hold(self, x: Vector, kind: jit.Kind = jit.FLOAT32) -> list[Scalar]:
        """Returns x with the held joints at `x0`. `kind` is the precision of x."""
        return list(map(jit.select, self.held, [jit.cast(start, kind) for start in self._x0], x))

    def clip(self, x: Vector, kind: jit.Kind = jit.FLOAT32) -> list[Scalar]:
        """Likewise, and with the other joints inside their ranges."""
        return self.hold([r.clip(value) for r, value in zip(self._ranges, x)], kind)

    def columns(self, jacobian: Matrix) -> list[list[Scalar]]:
        """Returns a Jacobian with zeros in the columns of the held joints."""
        return [[jit.select(held, 0.0, x) for held, x in zip(self.held, row)] for row in jacobian]
