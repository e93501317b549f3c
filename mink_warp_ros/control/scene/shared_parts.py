"""Keeps a part in one place for all robots of a cell, though each has its own world in the scene.

Robots *share* an obstacle that lies at one place in the world for them. While some of them hold it,
it is `AWAY` for the rest, and the cell keeps them clear of it as of its holder. One that a robot
has relative to its own base, such as an obstacle from the parameters, is that robot's alone.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.cell.cell import SAME_BASE
from mink_warp_ros.model.kinematics import Kinematics
from mink_warp_ros.planning.cell.pairs import AWAY, is_away
from mink_warp_ros.transforms import WxyzXyz, compose, inverse

_SAME_PLACE = 1e-3  # m


class SharedParts:
    """Attaches and detaches for the robots of a fleet. Call it where the scene may be edited.

    Args:
        base_poses: (robots, 7), each model's origin in the world. With None, nothing is shared.
        measured: Returns a robot's measured q.
    """

    def __init__(
        self,
        scene: CollisionScene,
        base_poses: np.ndarray | None,
        measured: Callable[[int], np.ndarray | None],
    ) -> None:
        self._scene, self._base_poses, self._measured = scene, base_poses, measured
        self._sharers: dict[str, list[int]] = {}  # of each shared part that is held

    def attach(
        self, name: str, robot: int, link: str, q: np.ndarray, touching: Sequence[str]
    ) -> None:
        """Has a robot take a part where it is, which may be in another's hand."""
        scene = self._scene
        with scene.edit():
            if (holder := self.holder(name, robot)) != robot:
                self._put_down(name, holder, [robot])
            sharers = self._sharers.get(name, [])
            if robot not in sharers and not scene.placement(name, robot)[0]:
                sharers = sharers + self._others_that_see(name, robot)
            scene.attach(name, link, q, touching, world=robot)
            if sharers:
                self._sharers[name] = sorted({robot, *sharers})
            self.keep_away(name)

    def detach(self, name: str, robot: int, q: np.ndarray) -> None:
        """Has a robot let go of a part. Unless another holds it, it then lies there for all."""
        scene, sharers = self._scene, self._sharers.get(name, [])
        with scene.edit():
            was_held = scene.placement(name, robot)[0]
            scene.detach(name, q, world=robot)
            if not was_held or robot not in sharers:
                return
            if any(scene.placement(name, other)[0] for other in sharers):
                self.keep_away(name)
            else:
                self._place(name, robot, scene.placement(name, robot)[1], self._sharers.pop(name))

    def keep_away(self, name: str) -> None:
        """Takes a held part out of the other worlds again, as after its marker was sent anew."""
        if sharers := self._sharers.get(name):
            self._scene.move(name, AWAY, sharers)

    def forget(self, name: str) -> None:
        """Notes that an obstacle has been removed."""
        self._sharers.pop(name, None)

    def holder(self, name: str, robot: int) -> int:
        """Returns the robot in whose world a part really is: its holder, or else this one."""
        link, pose = self._scene.placement(name, robot)
        others = self._sharers.get(name, []) if not link and is_away(pose) else []
        return next((other for other in others if self._scene.placement(name, other)[0]), robot)

    def _others_that_see(self, name: str, robot: int) -> list[int]:
        """Returns the robots at other bases for which a part lies where it does for this one."""
        if self._base_poses is None:
            return []
        bases, found = self._base_poses.tolist(), []
        place = compose(bases[robot], self._scene.placement(name, robot)[1])[4:]
        for other, base in enumerate(bases):
            link, pose = self._scene.placement(name, other)
            is_there = not link and math.dist(compose(base, pose)[4:], place) < _SAME_PLACE
            if is_there and math.dist(base[4:], bases[robot][4:]) > SAME_BASE:
                found.append(other)
        return found

    def _put_down(self, name: str, holder: int, robots: list[int]) -> None:
        """Puts a part into these robots' worlds, where its holder is measured to have it."""
        scene, q = self._scene, self._measured(holder)
        link, pose = scene.placement(name, holder)
        assert link and q is not None
        hand = Kinematics(scene.snapshot.robot.joints, q.tolist()).pose(scene.hold(link, ()).frame)
        self._place(name, holder, compose(hand.wxyz_xyz(), pose), robots)

    def _place(self, name: str, origin: int, pose: WxyzXyz, robots: list[int]) -> None:
        """Moves a part for these robots, to a pose in the model of the robot `origin`."""
        assert self._base_poses is not None
        bases = self._base_poses.tolist()
        in_world = compose(bases[origin], pose)
        self._scene.move(name, [compose(inverse(bases[r]), in_world) for r in robots], robots)
