"""Hands a part over between the groups of one model.

The scene attaches a part to one link: that of the group which took it last. While an earlier group
has not let go, its fingers may touch the part too, and the cell lets neither of them move.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from mink_warp_ros.collision.snapshot.placement import Hold
from mink_warp_ros.control.groups.layout import Layout
from mink_warp_ros.control.scene.holding import Hands
from mink_warp_ros.control.scene.placement import Placement
from mink_warp_ros.exceptions import InvalidArgument, choices


class GroupParts:
    """Who holds each part. Change it only where the scene may be edited; any thread may read it."""

    def __init__(self, placement: Placement, layout: Layout) -> None:
        self.placement, self.layout = placement, layout
        self._scene = placement.editor.scene
        # For a part in several hands: the hold that the scene has for them, and each hand's own.
        self._shared: dict[str, tuple[Hold, list[Hold]]] = {}

    def holds(self, name: str) -> list[Hold]:
        """Returns the holds of a part, the earliest first."""
        item = self._scene.snapshot.items.find(name)
        if not (item and item.hold):
            return []
        joint_hold, holds = self._shared.get(name, (None, []))
        return holds if item.hold is joint_hold else [item.hold]

    def holders(self, hold: Hold) -> list[str]:
        """Returns the groups that can let go of a hold. A link that none carries is everybody's."""
        return self.layout.carriers(hold.frame.body) or list(self.layout.moved)

    def shared(self) -> Iterator[tuple[str, list[list[str]]]]:
        """Yields each part that is in several hands, and for each hand its groups."""
        for name in list(self._shared):
            if len(holds := self.holds(name)) > 1:
                yield name, [self.holders(hold) for hold in holds]

    def put(self, name: str, holds: list[Hold], q: np.ndarray) -> None:
        """Makes these the holds of a part, which stays where it is at q."""
        scene, model = self._scene, self._scene.model
        if not holds:
            scene.detach(name, q, world=0)
            self._shared.pop(name, None)
            return
        hands = model.body_weldid[[hold.frame.body for hold in holds[:-1]]]
        bodies = set(np.flatnonzero(np.isin(model.body_weldid, hands)).tolist())
        touching = [model.body(b).name for b in bodies.union(*(each.touching for each in holds))]
        self.placement.grasp(name, 0, holds[-1].link, q, list(filter(None, touching)))
        if len(holds) > 1 and (joint_hold := scene.snapshot.items[name].hold):
            self._shared[name] = joint_hold, holds
        else:
            self._shared.pop(name, None)


class GroupHands(Hands):
    """The hands of one group. What it takes or leaves, another may go on holding."""

    def __init__(self, parts: GroupParts, group: str) -> None:
        super().__init__(parts.placement)
        self._parts, self._group = parts, group

    def hold(self, name: str, robot: int) -> Hold | None:
        return next(filter(self._is_own, self._parts.holds(name)), None)

    def attach(
        self, name: str, robot: int, link: str, q: np.ndarray, touching: Sequence[str]
    ) -> None:
        hold = self.placement.editor.scene.hold(link, touching)
        if not self._is_own(hold):
            owners = choices(self._parts.holders(hold))
            raise InvalidArgument(f"'{link}' is a link of the group {owners}, not of {self._group}")
        self._parts.put(name, [*self._others(name), hold], q)

    def detach(self, name: str, robot: int, q: np.ndarray) -> None:
        others = self._others(name)
        if others and not self.hold(name, robot):
            holders = choices(self._parts.holders(others[-1]))
            raise InvalidArgument(f"'{name}' is held by the group {holders}, not by {self._group}")
        self._parts.put(name, others, q)

    def _others(self, name: str) -> list[Hold]:
        return [hold for hold in self._parts.holds(name) if not self._is_own(hold)]

    def _is_own(self, hold: Hold) -> bool:
        return self._group in self._parts.holders(hold)
