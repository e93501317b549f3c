"""The edits of a scene that name links: attachments, allowed contacts and margins of pairs."""

from collections.abc import Callable, Iterable
from threading import RLock
from typing import Any

import mujoco
import numpy as np

from glass_kernels import jit

from ..exceptions import InvalidArgument, choices
from ..model.frames import find_frame, frame_names
from ..model.kinematics import Kinematics, Pose
from ..runtime.inputs import numbers
from .arguments import unit_poses, world_number, world_numbers
from .obstacles import Obstacles, named_item, named_worlds, read_margin, refuse_held_plane
from .robot.link_shapes import colliding_geoms
from .robot.model import Robot
from .snapshot.contents import MOST_HELD
from .snapshot.items import Item
from .snapshot.pair_table import forbidden_gaps, geom_pairs
from .snapshot.placement import Hold
from .snapshot.rules import ALLOWED, FORBIDDEN, USUAL, Pair, changed_margin, changed_rule
from .snapshot.snapshot import Snapshot, Snapshots


class Attachments(Obstacles):
    """The base class of `CollisionScene` that attaches obstacles and sets the rules of pairs.

    A `world` argument is a row of the batch or a list of rows, and None means all. `q` may have a
    row for each of those worlds. Poses are wxyz_xyz, and lengths are in metres.
    """

    _robot: Robot

    def attach(
        self, name: str, link: str, q: Any, touching: Iterable[str] = (), world: Any = None
    ) -> None:
        """Attaches an obstacle to a link or a site, keeping their relative pose at q.

        The obstacle may then touch that link, the links welded to it, and those in `touching`.
        """
        self._reattach(name, self.hold(link, touching), q, world)

    def detach(self, name: str, q: Any, world: Any = None) -> None:
        """Detaches an obstacle, and leaves it where it is at q."""
        self._reattach(name, None, q, world)

    def fix(self, name: str, link: str, touching: Iterable[str] = ()) -> None:
        """Attaches a tool in all worlds: the obstacle's pose is read as relative to the link."""
        hold = self.hold(link, touching)
        with self.edit():
            item = named_item(self._current(), name)
            poses = item.entries.poses if item.entries else [item.pose]
            self._put_held(name, item, item.placed(None, poses, hold))

    def placement(self, name: str, world: int = 0) -> tuple[str | None, tuple[float, ...]]:
        """Returns an obstacle's link and its pose in that, or None and its pose in the world."""
        item, row = named_item(self._current(), name), world_number(world)
        hold = item.hold_in(row)
        return hold.link if hold else None, item.pose_in(row)

    def allow(self, a: str, b: str, world: Any = None) -> None:
        """Lets a and b touch. Each is the name of a link or an obstacle."""
        self._set_rule(a, b, ALLOWED, world)

    def forbid(self, a: str, b: str, world: Any = None) -> None:
        """Keeps a and b apart, even if `touching`, `ignore` or the SRDF let them touch."""
        self._set_rule(a, b, FORBIDDEN, world)

    def set_margin(self, a: str, b: str, margin: float | None, world: Any = None) -> None:
        """Gives one pair a margin of its own, in metres. None restores the scene's.

        Each of a and b is a link or an obstacle. The margin may be smaller or larger than the
        scene's. It has no effect while the two are allowed to touch.
        """
        value = None if margin is None else read_margin(margin)
        with self.edit():
            now, pair = self._current(), self._pair(a, b)
            links = [end for end in pair if isinstance(end, int)]
            if value and len(links) == 1:
                _require_shape(self._robot.model, links[0])
            has_no_rule = len(links) == 2 and pair not in now.rules
            if (
                value
                and has_no_rule
                and not self._robot.gaps.keys() & geom_pairs(self._robot, *links)
            ):
                raise InvalidArgument(
                    f"{a!r} and {b!r} are not checked against each other, so no margin could be "
                    "kept: forbid their contact first"
                )
            own = changed_margin(now.pair_margins.get(pair), value or 0.0, _worlds(world))
            now.set_pair_margin(pair, own)

    def margin_of(self, a: str, b: str, world: int = 0) -> float:
        """Returns the margin that `set_margin` gave to a pair, or else the scene's."""
        own, row = self._current().pair_margins.get(self._pair(a, b)), world_number(world)
        return (own and float(own.entries[min(row, len(own.entries) - 1)])) or self.margin

    def edited(self, snapshot: Snapshot, change: Callable[["Attachments"], None]) -> Snapshot:
        """Returns a snapshot after the edits that `change` makes. This scene stays as it is."""
        private = object.__new__(Attachments)
        vars(private).update(self.__getstate__(), _lock=RLock(), _snapshots=Snapshots(snapshot))
        with private.edit():
            change(private)
        return private._snapshots.latest

    def adopt(self, snapshot: Snapshot) -> None:
        """Makes a snapshot the scene's. Edits since the one that it was made from are lost."""
        with self._lock:
            self._snapshots.publish(snapshot)

    def _set_rule(self, a: str, b: str, entry: bytes, world: Any) -> None:
        with self.edit():
            now, pair = self._current(), self._pair(a, b)
            rule = now.rules.get(pair, USUAL)
            links = [end for end in pair if isinstance(end, int)]
            if len(links) == 2 and entry == FORBIDDEN and not forbidden_gaps(self._robot, *links):
                if ALLOWED not in rule:
                    raise InvalidArgument(
                        f"{a!r} and {b!r} cannot be kept apart: they always touch, are welded "
                        "together, or lack collision shapes"
                    )
                entry = USUAL  # They cannot be checked, so this only undoes an `allow`.
            now.set_rule(pair, changed_rule(rule, entry, _worlds(world)))

    def _pair(self, a: str, b: str) -> Pair:
        pair = frozenset((self._key_of(a), self._key_of(b)))
        if len(pair) == 1:
            raise InvalidArgument(f"expected two different names, not {a!r} twice")
        return pair

    def _key_of(self, name: str) -> str | int:
        """Returns a name as rules hold it: an obstacle's name, or a link's body id."""
        now = self._current()
        links = frame_names(self._robot.model, "body")
        if not isinstance(name, str) or not name or not (name in links or name in now.items):
            valid = choices([*now.items, *links])
            raise InvalidArgument(f"there is no obstacle or link {name!r}; names: {valid}")
        if name in links and name in now.items:
            raise InvalidArgument(f"{name!r} is both a link and an obstacle: rename the obstacle")
        return name if name in now.items else links.index(name)

    def hold(self, link: str, touching: Iterable[str]) -> Hold:
        """Returns the attachment that `attach` would make, for a planner's private snapshots."""
        robot, model = self._robot, self._robot.model
        frame = find_frame(model, link, "body" if link in frame_names(model, "body") else None)
        names = [touching] if isinstance(touching, str) else touching
        if not isinstance(names, Iterable):
            raise InvalidArgument(f"touching must be a list of links, not {touching!r}")
        bodies = frozenset(find_frame(model, name, "body").body for name in names)
        offset = robot.rest.pose(frame).relative_to(robot.rest.body_pose(robot.anchor(frame.body)))
        return Hold(link, frame, bodies, tuple(jit.flatten(offset)))

    def _reattach(self, name: str, hold: Hold | None, q: Any, world: Any) -> None:
        """Moves an obstacle to another link, or to the world (None), keeping its place at q."""
        joints = self._robot.joints
        rows = np.atleast_2d(numbers(q, "q", InvalidArgument))
        if rows.shape[1:] != (joints.model.nq,) or not np.isfinite(rows).all():
            raise InvalidArgument(f"q must be rows of {joints.model.nq} finite numbers")
        with self.edit():
            item, worlds = named_item(self._current(), name), named_worlds(world, len(rows))
            poses, robots = [], [Kinematics(joints, row) for row in rows.tolist()]
            for i, each in enumerate(worlds or range(item.width)):
                at, pose = robots[i % len(rows)], Pose.from_wxyz_xyz(item.pose_in(each))
                if old := item.hold_in(each):
                    pose = at.pose(old.frame).compose(pose)
                pose = pose.relative_to(at.pose(hold.frame)) if hold else pose
                poses.append(pose.wxyz_xyz() if old or hold else item.pose_in(each))
            checked = unit_poses(name, poses, many=True)
            self._put_held(name, item, item.placed(worlds, checked, hold))

    def _put_held(self, name: str, old: Item, new: Item) -> None:
        refuse_held_plane(name, new)
        draft = self._current()
        draft.replace(name, old, new)
        if sum(len(item.held) for item in draft.held.values()) > MOST_HELD:
            raise InvalidArgument(f"cannot attach {name!r}: the limit is {MOST_HELD} attachments")


def _require_shape(model: mujoco.MjModel, link: int) -> None:
    """Refuses a link such as `tool0`, which is only a frame: its margin would have no effect."""
    shaped = dict.fromkeys(model.geom_bodyid[colliding_geoms(model)].tolist())
    if link not in shaped:
        welded = [body for body in shaped if model.body_weldid[body] == model.body_weldid[link]]
        raise InvalidArgument(
            f"{model.body(link).name!r} has no collision shape, so no margin could be kept: "
            f"name a link that has one: {choices(model.body(x).name for x in welded or shaped)}"
        )


def _worlds(world: Any) -> list[int] | None:
    return None if world is None else world_numbers(world)
