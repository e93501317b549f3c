"""`Cell`: the arms that might meet, and which of them can reach each other."""

from collections.abc import Iterable
from itertools import count

import numpy as np

from mink_warp_ros.control.cell.member import Member
from mink_warp_ros.planning.cell.sweep import gaps_program
from mink_warp_ros.transforms import WxyzXyz, rotate

SAME_BASE = 1e-6  # m within which two robots are copies of one, in separate worlds
_GRID = 100.0  # m to which the cell's origin is rounded. Far from it, float32 would be too coarse.


class Cell:
    """Arms of any controllers, which all tick on one thread. `Controller.join` adds them.

    Two are *neighbours* if they can come within a margin of each other, unless they are robots
    whose bases are at one place. An arm with no neighbour is left alone.

    Attributes:
        tickets: Numbers the bookings in their order.
    """

    def __init__(self) -> None:
        self.tickets = count()
        self._bases: dict[Member, WxyzXyz] = {}

    @property
    def members(self) -> list[Member]:
        return list(self._bases)

    def add(self, bases: Iterable[tuple[Member, WxyzXyz]]) -> None:
        """Adds members, each with its model's origin in the world, and compiles what they need."""
        bases = list(bases)
        for outline in {member.outline for member, _ in bases}:
            outline.compile()
        gaps_program()
        self.arrange(bases)

    def couple(self, a: Member, b: Member) -> None:
        """Notes that a never moves while b does, and that their scene keeps it clear of b."""
        a.coupled.append(b)
        self.arrange(())

    def arrange(self, bases: Iterable[tuple[Member, WxyzXyz]]) -> None:
        """Finds the neighbours anew, after these bases, an outline or a margin have changed."""
        self._bases.update(bases)
        members, poses = self.members, np.array([*self._bases.values()])
        places = poses[:, 4:]
        centres = places + [
            rotate(base, m.outline.centre.tolist()) for m, base in self._bases.items()
        ]
        radii = np.array([member.outline.radius + member.scene.margin for member in members])
        can_meet = np.linalg.norm(centres[:, None] - centres, axis=2) < radii[:, None] + radii
        can_meet &= ~np.eye(len(members), dtype=bool)
        worlds: dict[tuple[int, int], int] = {}
        models = np.array([worlds.setdefault((id(m.scene), m.world), len(worlds)) for m in members])
        is_elsewhere = np.linalg.norm(places[:, None] - places, axis=2) > SAME_BASE
        can_meet &= is_elsewhere | (models[:, None] == models)
        places -= _GRID * np.round(places[can_meet.any(axis=1).argmax()] / _GRID)
        for member, pose, row in zip(members, poses.tolist(), can_meet):
            others = map(members.__getitem__, np.flatnonzero(row))
            member.neighbours = [x for x in others if x not in member.coupled]
            member.base = tuple(pose)
            if not member.neighbours:
                member.leave()
