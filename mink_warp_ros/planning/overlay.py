"""`Overlay`: edits that hold for one motion, on top of a scene that goes on changing."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..collision.snapshot.contents import Contents
from ..collision.snapshot.items import Item
from ..collision.snapshot.rules import Pair, changed_margin


@dataclass(frozen=True, eq=False)
class Overlay:
    """Obstacles, rules and margins that differ from those of a scene.

    Attributes:
        items: By name, the scene's obstacle and what stands in its place. None is no obstacle.
            Once the scene has another of that name, that one counts.
        rules: None gives a pair its usual rule.
        margins: In metres, for pairs that have no margin of their own.
    """

    items: Mapping[str, tuple[Item | None, Item | None]] = field(default_factory=dict)
    rules: Mapping[Pair, bytes | None] = field(default_factory=dict)
    margins: Mapping[Pair, float] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.items or self.rules or self.margins)

    @staticmethod
    def between(old: Contents, new: Contents) -> "Overlay":
        """Returns the obstacles and rules in which `new` differs."""
        were, are = old.items.merged(), new.items.merged()
        items = {x: (were.get(x), are.get(x)) for x in were | are if were.get(x) is not are.get(x)}
        changed = {pair for pair, _ in old.rules.items() ^ new.rules.items()}
        return Overlay(items, {pair: new.rules.get(pair) for pair in changed})

    def without_removals(self) -> "Overlay":
        """Returns it with each of the scene's obstacles left where it is."""
        return replace(self, items={x: each for x, each in self.items.items() if not each[0]})

    def apply(self, draft: Contents) -> None:
        """Makes the edits, but for those of pairs whose obstacles are gone."""

        def exists(pair: Pair) -> bool:
            return all(isinstance(end, int) or end in draft.items for end in pair)

        for name, (old, new) in self.items.items():
            if draft.items.find(name) is old:
                draft.replace(name, old, new)
        for pair in filter(exists, self.rules):
            if draft.rules.get(pair) != self.rules[pair]:
                draft.set_rule(pair, self.rules[pair])
        for pair in filter(exists, self.margins.keys() - draft.pair_margins.keys()):
            draft.set_pair_margin(pair, changed_margin(None, self.margins[pair], None))
