"""A scene's obstacles, rules and margins, in containers that an edit copies only in part."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..geometry import Geometry
from .items import Item
from .rules import Margin, Margins, Pair, Rules

MOST_HELD = 32  # attachments in one scene


class Items(Mapping[str, Item]):
    """The obstacles by name, in the order in which they were added.

    Copies share one dictionary, and each has its own changes to that. `Contents` makes those.
    """

    __slots__ = "_shared", "count", "gone", "newer"

    def __init__(
        self, shared: dict[str, Item], gone: set[str], newer: dict[str, Item], count: int
    ) -> None:
        self._shared = shared
        self.gone = gone  # Names that were removed, though they may have been added again.
        self.newer = newer
        self.count = count

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[str]:
        return iter(self.merged())

    def __getitem__(self, name: str) -> Item:
        if item := self.find(name):
            return item
        raise KeyError(name)

    def find(self, name: str) -> Item | None:
        """Returns the obstacle of this name, or None."""
        return self.newer.get(name) or (None if name in self.gone else self._shared.get(name))

    def each(self) -> Iterator[Item]:
        """Yields the obstacles in any order, without first merging them all."""
        yield from self.newer.values()
        for name, item in self._shared.items():
            if name not in self.newer and name not in self.gone:
                yield item

    def merged(self) -> dict[str, Item]:
        """Returns all obstacles in a new dictionary."""
        merged = self._shared.copy()
        for name in self.gone:
            merged.pop(name, None)
        merged.update(self.newer)
        return merged

    def copy(self) -> "Items":
        """Returns a copy. The changes are merged once they outnumber the square root of all."""
        changes = len(self.gone) + len(self.newer)
        if changes * changes > self.count:
            return Items(self.merged(), set(), {}, self.count)
        return Items(self._shared, self.gone.copy(), self.newer.copy(), self.count)


class Stock(NamedTuple):
    """The different meshes, clouds and hulls of a scene, and their total size."""

    users: dict[Geometry, int]  # how many obstacles have each shape
    floats: int = 0
    triangles: int = 0
    points: int = 0

    def exchanged(self, old: Item | None, new: Item | None) -> "Stock":
        """Returns the stock after one obstacle has replaced another. Either may be None."""
        users, floats, triangles, points = self.users.copy(), *self[1:]
        for item, step in ((old, -1), (new, 1)):
            if item and (shape := item.geometry) and shape.block.size:
                had = users.pop(shape, 0)
                if had + step:
                    users[shape] = had + step
                if not (had and had + step):
                    floats += step * shape.block.size
                    triangles += step * len(shape.faces)
                    points += 0 if len(shape.faces) else step * len(shape.vertices)
        return Stock(users, floats, triangles, points)


class Contents:
    """All that edits change. Only a *draft*, a copy that is in no snapshot yet, may be edited.

    An edit replaces each container that it changes, apart from `items`, so `is` tells which did.

    Attributes:
        margin: The scene's, in metres.
        held: The obstacles that are attached in any world.
        widths: The number of entries of each obstacle that differs between worlds.
        replaced: For each name that the draft may have changed, what it was in the snapshot.
        pairs: The pairs whose rules or margins the draft may have changed.
    """

    def __init__(self) -> None:
        self.items = Items({}, set(), {}, 0)
        self.rules: Rules = {}
        self.pair_margins: Margins = {}
        self.margin = 0.0
        self.stock = Stock({})
        self.held: Mapping[str, Item] = {}
        self.widths: Mapping[str, int] = {}
        self.replaced: dict[str, Item | None] = {}
        self.pairs: set[Pair] = set()
        self.is_edited = False

    @property
    def least_margin(self) -> float:
        """The smallest of the scene's margin and those of single pairs, in metres."""
        return min([self.margin, *(own.least for own in self.pair_margins.values())])

    def draft(self, nested: bool = False) -> "Contents":
        """Returns a copy to edit. One that is `nested` in a draft adds to that one's notes."""
        new = object.__new__(Contents)
        new.items = self.items.copy()
        new.rules, new.pair_margins, new.margin = self.rules, self.pair_margins, self.margin
        new.stock, new.held, new.widths = self.stock, self.held, self.widths
        new.replaced, new.pairs = (self.replaced, self.pairs) if nested else ({}, set())
        new.is_edited = nested and self.is_edited
        return new

    def replace(self, name: str, old: Item | None, new: Item | None) -> None:
        """Puts `new` in the place of the present obstacle `old`. None stands for no obstacle."""
        items = self.items
        self.is_edited = True
        self.replaced.setdefault(name, old)
        if new:
            items.newer[name] = new
            if not old:
                items.count += 1
        else:
            items.newer.pop(name, None)
            items.gone.add(name)
            items.count -= 1
        if (old and not old.is_plain) or (new and not new.is_plain):
            self._account_for(name, old, new)

    def _account_for(self, name: str, old: Item | None, new: Item | None) -> None:
        """Updates `stock`, `held` and `widths`, where this exchange of obstacles changes them."""
        before, after = (item.geometry if item else None for item in (old, new))
        if before is not after and any(shape and shape.block.size for shape in (before, after)):
            self.stock = self.stock.exchanged(old, new)
        if (old and old.held) or (new and new.held):
            self.held = _with(self.held, name, new if new and new.held else None)
        if (old and old.entries) or (new and new.entries):
            self.widths = _with(self.widths, name, new.width if new and new.entries else None)

    def set_rule(self, pair: Pair, rule: bytes | None) -> None:
        self.is_edited = True
        self.pairs.add(pair)
        self.rules = _with(self.rules, pair, rule)

    def set_pair_margin(self, pair: Pair, margin: Margin | None) -> None:
        self.is_edited = True
        self.pairs.add(pair)
        self.pair_margins = _with(self.pair_margins, pair, margin)

    def set_margin(self, margin: float) -> None:
        self.is_edited = True
        self.margin = margin


def _with(mapping: Mapping, key: Any, value: Any) -> dict:
    """Returns a copy with another value for one key, or for None without that key."""
    changed = {**mapping, key: value}
    if value is None:
        del changed[key]
    return changed
