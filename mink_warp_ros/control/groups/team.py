"""`Team`: makes the groups of one model members of a cell, with turns and parts to hand over."""

from collections.abc import Mapping
from itertools import permutations

import numpy as np

from mink_warp_ros.control.cell.cell import Cell
from mink_warp_ros.control.cell.member import Member
from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.groups.layout import Layout
from mink_warp_ros.control.groups.parts import GroupHands, GroupParts
from mink_warp_ros.control.groups.turns import Turns
from mink_warp_ros.control.scene.placement import Placement


class Team:
    """The controllers of a model's groups, by name. Call `update` after each tick of any of them.

    Args:
        placement: That of the scene which they all use, or None if collisions are not checked.
        cell: Keeps apart the groups that move at once. With None, nothing does.
        base_poses: (1, 7), the model's origin in the world. It may be changed in place.

    Attributes:
        hands: What each group takes and leaves parts with. It is empty without a scene.
    """

    def __init__(
        self,
        layout: Layout,
        controllers: Mapping[str, Controller],
        placement: Placement | None,
        cell: Cell | None,
        base_poses: np.ndarray,
    ) -> None:
        self._turns = Turns(layout, controllers)
        self._parts = parts = GroupParts(placement, layout) if placement else None
        self.hands = {name: GroupHands(parts, name) for name in controllers} if parts else {}
        self._members: dict[str, Member] = {}
        if cell:
            for name, controller in controllers.items():
                (self._members[name],) = controller.join(
                    cell, [name], base_poses, layout.moved[name]
                )
            for name, member in self._members.items():
                for other in layout.coupled[name]:
                    cell.couple(member, self._members[other])

    def update(self) -> None:
        """Passes the turns on, and keeps two groups still while they hold one part."""
        self._turns.update()
        restraints = {
            a: (self._members[b], f"'{b}' holds '{part}' too")
            for part, hands in (self._parts.shared() if self._parts and self._members else ())
            for own, (b, *_) in permutations(hands, 2)
            for a in own
            if a != b
        }
        for name, member in self._members.items():
            member.restraint = restraints.get(name)
