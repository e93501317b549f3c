"""What a stretch of a sequence assumes of the scene, and the private snapshots that show it.

A part that rests on something touches it, and no proof succeeds at a distance of zero. So that pair
is not checked. In its place a *stand-in* is: a copy of the part, held 2 mm higher. It is an
ordinary tight pair, which may be as near as it is at rest and must otherwise keep its margin. A
part can thus leave the floor of a bin, but cannot sink into it or pass through its wall.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ..collision.obstacles import named_item
from ..collision.snapshot.contents import MOST_HELD, Contents
from ..collision.snapshot.items import Item
from ..collision.snapshot.placement import Hold
from ..collision.snapshot.rules import ALLOWED, FORBIDDEN, USUAL, Pair, changed_margin
from ..collision.snapshot.snapshot import Snapshot
from ..exceptions import InvalidArgument
from .overlay import Overlay

RAISED = 2e-3  # metres by which a stand-in is held above its part
STAND_IN = "\0"  # is put before a part's name
_KEPT = 8  # snapshots

Placement = tuple[Hold | None, tuple[float, ...]]
"""What holds an obstacle, and its wxyz_xyz in that link, or else in the world."""


@dataclass(frozen=True, eq=False)
class Placed:
    """An obstacle as an `Attach` or a `Detach` leaves it.

    Attributes:
        placement: None takes it out of the scene.
        planned_from: Its placement in the scene at the time of planning.
    """

    name: str
    placement: Placement | None
    planned_from: Placement | None = None


class Resting(NamedTuple):
    """A held part, the obstacles or bodies under it, and its stand-in's shift in its link."""

    name: str
    supports: tuple[str | int, ...]
    shift: tuple[float, ...] | None  # None leaves the stand-in out


class Assumed(NamedTuple):
    """How the scene and the robot differ, during one stretch, from what a call was given."""

    parts: tuple[Placed, ...] = ()
    touching: tuple[tuple[str, int], ...] = ()  # parts, each with a body that may touch it
    resting: tuple[Resting, ...] = ()
    margin: float | None = None  # metres, in place of the scene's
    joints: tuple[tuple[int, float], ...] = ()  # the entries of q that a `Grip` has set
    gripping: tuple[tuple[int, float], ...] = ()  # those that move meanwhile, with their starts
    overlay: Overlay | None = None

    def contacts_only(self) -> "Assumed":
        """Returns it without the parts' places and the fingers', for once those have come true."""
        return Assumed((), self.touching, self.resting, self.margin, overlay=self.overlay)


class Scenes:
    """Builds the snapshot of each `Assumed`, from the scene's snapshot `base`.

    Args:
        past: What has already happened. Where the scene shows that too, the scene is believed.
    """

    def __init__(self, base: Snapshot, past: Iterable[Placed] = ()) -> None:
        self.base, self._row = base, base.view[1] if base.view else 0
        self._shown = {each for each in past if self._shows(each)}
        self._built = dict[tuple, Snapshot]()
        self._settled = base, dict[str, Placed]()  # the last snapshot with only these parts moved

    def placement(self, parts: Iterable[Placed], name: str) -> Placement:
        """Returns where an obstacle is, once `parts` are as they say."""
        for each in parts:
            if each.name == name and each.placement and each not in self._shown:
                return each.placement
        item = named_item(self.base.contents, name)
        return item.hold_in(self._row), item.pose_in(self._row)

    def snapshot(self, assumed: Assumed | None) -> Snapshot:
        """Returns the scene under these assumptions."""
        if not (assumed and any(key := (*assumed[:4], assumed.overlay))):
            return self.base
        if key not in self._built:
            if len(self._built) == _KEPT:
                del self._built[next(iter(self._built))]
            self._built[key] = self._build(assumed)
        return self._built[key]

    def _shows(self, placed: Placed) -> bool:
        if not (placed.placement and placed.name in self.base.items):
            return False
        item = self.base.items[placed.name]
        hold, wanted = item.hold_in(self._row), placed.placement[0]
        is_edited = (hold, item.pose_in(self._row)) != placed.planned_from
        return is_edited and (hold and hold.frame) == (wanted and wanted.frame)

    def _build(self, assumed: Assumed) -> Snapshot:
        parts = [each for each in assumed.parts if each not in self._shown]
        held = [each for each in parts if each.placement and each.placement[0]]
        settled = self._settle({each.name: each for each in parts if each not in held})
        draft = settled.draft()
        for each in held:
            self._put(draft, each.name, each)
        if assumed.overlay:
            assumed.overlay.apply(draft)
        if assumed.margin:
            draft.set_margin(assumed.margin)
        for name, body in assumed.touching:
            if name in draft.items:
                self._allow(draft, frozenset((name, body)))
        for resting in assumed.resting:
            if resting.name in draft.held:
                self._rest(draft, resting)
        if sum(len(item.held) for item in draft.held.values()) > MOST_HELD:
            raise InvalidArgument(f"a sequence may hold {MOST_HELD - 1} obstacles at once")
        return settled.after(draft).seen_from(self._row) if draft.is_edited else settled

    def _settle(self, parts: dict[str, Placed]) -> Snapshot:
        """Returns the scene with parts that nothing holds. It edits the last, which is quicker."""
        snapshot, before = self._settled
        if changed := [name for name in before | parts if before.get(name) is not parts.get(name)]:
            draft = snapshot.draft()
            for name in changed:
                self._put(draft, name, parts.get(name))
            snapshot = snapshot.after(draft).seen_from(self._row)
            self._settled = snapshot, parts
        return snapshot

    def _put(self, draft: Contents, name: str, placed: Placed | None) -> None:
        """Enters a part as `placed` says, or for None as the scene has it."""
        item, old = self.base.items.find(name), draft.items.find(name)
        if item and placed:
            where = placed.placement
            item = where and Item(item.shape, item.size, item.geometry, where[1], where[0])
        if item or old:
            draft.replace(name, old, item)

    def _allow(self, draft: Contents, pair: Pair) -> None:
        """Lets a pair touch, unless the user has forbidden that."""
        rule = draft.rules.get(pair, USUAL)
        if rule[min(self._row, len(rule) - 1)] != FORBIDDEN[0]:
            draft.set_rule(pair, ALLOWED)

    def _rest(self, draft: Contents, resting: Resting) -> None:
        """Lets a part touch its supports, and adds its stand-in."""
        name, supports, shift = resting
        item, stand_in = draft.items[name], STAND_IN + name
        supports = tuple(x for x in supports if isinstance(x, int) or x in draft.items)
        if shift and (hold := item.hold_in(self._row)):
            robot, pose = self.base.robot, item.pose_in(self._row)
            links = frozenset(part.body for part in robot.parts if robot.anchor(part.body))
            pose = (*pose[:4], *(x + dx for x, dx in zip(pose[4:], shift)))
            copy = Item(item.shape, item.size, item.geometry, pose, hold._replace(touching=links))
            draft.replace(stand_in, None, copy)
            for pair in [pair for pair in draft.rules if name in pair]:
                draft.set_rule(pair - {name} | {stand_in}, draft.rules[pair])
            for pair in [pair for pair in draft.pair_margins if name in pair]:
                draft.set_pair_margin(pair - {name} | {stand_in}, draft.pair_margins[pair])
            for support in supports:
                own = draft.pair_margins.get(frozenset((name, support)))
                margin = own and float(own.entries[min(self._row, len(own.entries) - 1)])
                wider = changed_margin(None, (margin or draft.margin) + RAISED, None)
                draft.set_pair_margin(frozenset((stand_in, support)), wider)
        for support in supports:
            self._allow(draft, frozenset((name, support)))
