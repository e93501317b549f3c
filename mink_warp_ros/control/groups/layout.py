"""Which links each group of a model moves, and which groups cannot move at the same time."""

from collections.abc import Collection, Mapping, Sequence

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
        hidden: For each group, the bodies that may move while it does. Its own scene leaves them
            out, and the cell keeps it clear of them.
    """

    def __init__(self, tree: Joints, joints: Mapping[str, Sequence[str]]) -> None:
        self._tree, self._joints = tree, joints
        moving = [{j.name for j in tree.moving([body])} for body in range(tree.model.nbody)]
        self.moved = moved = {
            name: frozenset(body for body, above in enumerate(moving) if not above.isdisjoint(own))
            for name, own in joints.items()
        }
        self.coupled = {a: [b for b in moved if a != b and moved[a] & moved[b]] for a in moved}
        self.hidden = {
            name: frozenset[int]().union(*(other for other in moved.values() if not own & other))
            for name, own in moved.items()
        }

    def carriers(self, body: int) -> list[str]:
        """Returns the groups that have the nearest commanded joint above a body."""
        for joint in self._tree.above(body):
            name = (joint.leader or joint).name
            if found := [group for group, own in self._joints.items() if name in own]:
                return found
        return []

    def owned(self, active: Collection[str]) -> dict[str, frozenset[int]]:
        """Gives each body that some group moves to one group, and returns those of each.

        The `active` groups, of which no two are coupled, get all that they move. Any other body
        goes to the smallest of its `carriers`.
        """
        owners = {
            body: min(self.carriers(body), key=lambda name: len(self._joints[name]))
            for body in frozenset[int]().union(*self.moved.values())
        }
        owners |= {body: name for name in active for body in self.moved[name]}
        return {name: frozenset(b for b in owners if owners[b] == name) for name in self.moved}

    def shared_joint(self, a: str, b: str) -> str:
        """Returns the first joint of either of two coupled groups that moves links of both."""
        both = {joint.name for joint in self._tree.moving(self.moved[a] & self.moved[b])}
        named = both & {*self._joints[a], *self._joints[b]}
        return next(joint.name for joint in self._tree if joint.name in named)
