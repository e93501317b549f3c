"""Attaching obstacles to links, and the rules and margins of single pairs."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import mujoco
import numpy as np

from ..exceptions import InvalidArgument, choices
from ..model.frames import find_frame, frame_names
from ..model.kinematics import Kinematics, Pose
from ..runtime.inputs import numbers
from .arguments import unit_poses, world_number, world_numbers
from .obstacles import Obstacles, read_margin
from .robot.pairs import colliding_geoms
from .snapshot.items import Hold, Item
from .snapshot.pair_table import forbidden_gaps, geom_pairs


class Attachments(Obstacles):
    """The edits that involve links. `world` is as in `move`, and q may have a row for each."""

    def attach(
        self, name: str, link: str, q: Any, touching: Iterable[str] = (), world: Any = None
    ) -> None:
        """From now on an obstacle moves with a link or a site, as it lies against that at q.

        It may touch that link, the links welded to it, and those in `touching`.
        """
        self._hand_over(name, self._hold(link, touching), q, world)

    def detach(self, name: str, q: Any, world: Any = None) -> None:
        """An attached obstacle stays where it is at q."""
        self._hand_over(name, None, q, world)

    def fix(self, name: str, link: str, touching: Iterable[str] = ()) -> None:
        """Attach an obstacle in all worlds, reading its pose as relative to the link: a tool."""
        hold = self._hold(link, touching)
        with self.edit():
            item = self._item(name)
            self._put_held(name, replace(item, holds=(hold,) * len(item.holds)))

    def placement(self, name: str, world: int = 0) -> tuple[str | None, tuple[float, ...]]:
        """An obstacle's link and its pose relative to that, or None and its pose in the world."""
        item = self._item(name)
        entry = item.entry(world_number(world))
        hold = item.holds[entry]
        return hold.link if hold else None, tuple(item.poses[entry].tolist())

    def allow(self, a: str, b: str, world: Any = None) -> None:
        """Let two things touch. Each is a link or an obstacle."""
        self._rule(a, b, True, world)

    def forbid(self, a: str, b: str, world: Any = None) -> None:
        """Keep two things apart, even if `touching`, `ignore` or the SRDF let them touch."""
        self._rule(a, b, False, world)

    def set_margin(self, a: str, b: str, margin: float | None, world: Any = None) -> None:
        """Give one pair a margin of its own, in metres. None restores the scene's.

        Each of the two is a link or an obstacle. The margin may be smaller or larger than the
        scene's. It has no effect while the two are allowed to touch.
        """
        value = None if margin is None else read_margin(margin)
        with self.edit():
            now, pair = self._current(), self._pair(a, b)
            links = [end for end in pair if isinstance(end, int)]
            if value and len(links) == 1:
                _require_shape(now.robot.model, links[0])
            as_built = len(links) == 2 and pair not in now.rules
            if value and as_built and not now.robot.gaps.keys() & geom_pairs(now.robot, *links):
                raise InvalidArgument(
                    f"{a!r} and {b!r} are not checked against each other, so no margin could be "
                    "kept: forbid their contact first"
                )
            values = _with_entries(now.pair_margins.get(pair, (None,)), value, world)
            margins = {**now.pair_margins, pair: values}
            if not any(values):
                del margins[pair]
            self._draft(replace(now, pair_margins=margins))

    def margin_of(self, a: str, b: str, world: int = 0) -> float:
        """The margin that `set_margin` gave to a pair, or else the scene's."""
        values = self._current().pair_margins.get(self._pair(a, b), (None,))
        return values[min(world_number(world), len(values) - 1)] or self.margin

    def _rule(self, a: str, b: str, allowed: bool | None, world: Any) -> None:
        with self.edit():
            now, pair = self._current(), self._pair(a, b)
            rule = now.rules.get(pair, (None,))
            links = [end for end in pair if isinstance(end, int)]
            if len(links) == 2 and not allowed and not forbidden_gaps(now.robot, *links):
                if not any(rule):
                    raise InvalidArgument(
                        f"{a!r} and {b!r} cannot be kept apart: they always touch, are welded "
                        "together, or lack collision shapes"
                    )
                allowed = None
            rule = _with_entries(rule, allowed, world)
            self._draft(replace(now, rules={**now.rules, pair: rule}))

    def _pair(self, a: str, b: str) -> frozenset[str | int]:
        pair = frozenset((self._party(a), self._party(b)))
        if len(pair) == 1:
            raise InvalidArgument(f"expected two different names, not {a!r} twice")
        return pair

    def _party(self, name: str) -> str | int:
        now = self._current()
        links = frame_names(now.robot.model, "body")
        if not isinstance(name, str) or not name or not (name in links or name in now.items):
            valid = choices([*now.items, *links])
            raise InvalidArgument(f"there is no obstacle or link {name!r}; names: {valid}")
        if name in links and name in now.items:
            raise InvalidArgument(f"{name!r} is both a link and an obstacle: rename the obstacle")
        return name if name in now.items else links.index(name)

    def _hold(self, link: str, touching: Iterable[str]) -> Hold:
        model = self._current().robot.model
        frame = find_frame(model, link, "body" if link in frame_names(model, "body") else None)
        names = [touching] if isinstance(touching, str) else touching
        if not isinstance(names, Iterable):
            raise InvalidArgument(f"touching must be a list of links, not {touching!r}")
        return Hold(link, frame, frozenset(find_frame(model, x, "body").body for x in names))

    def _hand_over(self, name: str, hold: Hold | None, q: Any, world: Any) -> None:
        joints = self._current().robot.joints
        rows = np.atleast_2d(numbers(q, "q", InvalidArgument))
        if rows.shape[1:] != (joints.model.nq,) or not np.isfinite(rows).all():
            raise InvalidArgument(f"q must be rows of {joints.model.nq} finite numbers")
        with self.edit():
            item, entries = self._entries(name, world, len(rows))
            poses, robots = [], [Kinematics(joints, row) for row in rows.tolist()]
            for i, entry in enumerate(entries):
                at, pose = robots[i % len(rows)], Pose.from_wxyz_xyz(item.poses[entry].tolist())
                if old := item.holds[entry]:
                    pose = at.pose(old.frame).compose(pose)
                pose = pose.relative_to(at.pose(hold.frame)) if hold else pose
                poses.append(pose.wxyz_xyz() if old or hold else item.poses[entry])
            checked = unit_poses(name, poses, many=True)
            self._put_held(name, item.placed(entries, checked, [hold] * len(entries)))

    def _put_held(self, name: str, item: Item) -> None:
        self._put(name, item)
        now = self._current()
        if sum(len(set(x.holds) - {None}) for x in now.items.values()) > now.robot.most_held:
            most = now.robot.most_held
            raise InvalidArgument(f"cannot attach {name!r}: the limit is {most} attachments")


def _require_shape(model: mujoco.MjModel, link: int) -> None:
    """Refuse a link such as `tool0`, which is only a frame: its margin would have no effect."""
    shaped = dict.fromkeys(model.geom_bodyid[colliding_geoms(model)].tolist())
    if link not in shaped:
        welded = [body for body in shaped if model.body_weldid[body] == model.body_weldid[link]]
        raise InvalidArgument(
            f"{model.body(link).name!r} has no collision shape, so no margin could be kept: "
            f"name a link that has one: {choices(model.body(x).name for x in welded or shaped)}"
        )


def _with_entries(entries: tuple, value: Any, world: Any) -> tuple:
    """A pair's entries for each world, with `value` in some worlds, or with None in all."""
    if world is None:
        return (value,)
    changed = list(entries)
    for each in world_numbers(world):
        changed += changed[-1:] * (each + 2 - len(changed))
        changed[each] = value
    return tuple(changed)
