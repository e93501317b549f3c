"""The limbs of a joint group, and the joints that a goal for only some of them leaves still."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..model.frames import Frame
from ..model.group import JointGroup


class Limbs:
    """A group's joints, split into limbs: chains with no fork and no tool between their joints.

    Two arms on a torso are three limbs. One arm on a rail is one.

    Attributes:
        masks: (limbs, n) flags for the joints of each limb.
        drives: (frames, n) flags for the joints that move each tool.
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
