"""Which links each group of a model moves, and which groups cannot move at the same time."""

from collections.abc import Mapping, Sequence

from mink_warp_ros.model.joints import Joints


class Layout:
    """The groups of one model, by name. Bodies are given by id.

    Two groups are *coupled* if one link moves with both: they share a joint, or a joint of one
    carries the other. Coupled groups take turns, and all others may move at once.

    Args:
        joints: The independent joints that each group commands.

    Attributes:
        moved: The bodies that each group's joints move.
        coupled: The other groups that each is coupled with.
        foreign: For each group, the joints that may move while it does: those of the groups that it
            is not coupled with, and of their grippers. The cell watches their states for it.
    """

    def __init__(self, tree: Joints, joints: Mapping[str, Sequence[str]]) -> None:
        self.tree, self.joints = tree, joints
        moving = [{j.name for j in tree.moving([body])} for body in range(tree.model.nbody)]
        self.moved = moved = {
            name: frozenset(body for body, above in enumerate(moving) if not above.isdisjoint(own))
            for name, own in joints.items()
        }
        self.coupled = {a: [b for b in moved if a != b and moved[a] & moved[b]] for a in moved}
        self.foreign: dict[str, list[str]] = {}
        for name, own in moved.items():
            apart = set[int]().union(*(other for other in moved.values() if not own & other))
            self.foreign[name] = [j.name for j in tree.independent(None) if j.body in apart]

    def carriers(self, body: int) -> list[str]:
        """Returns the groups that have the nearest commanded joint above a body."""
        for joint in self.tree.above(body):
            name = (joint.leader or joint).name
            if found := [group for group, own in self.joints.items() if name in own]:
                return found
        return []

    def shared_joint(self, a: str, b: str) -> str:
        """Returns the first joint of either of two coupled groups that moves links of both."""
        both = {joint.name for joint in self.tree.moving(self.moved[a] & self.moved[b])}
        named = both & {*self.joints[a], *self.joints[b]}
        return next(joint.name for joint in self.tree if joint.name in named)
