"""The allowed collision matrix, read from the scene's rules and written to them.

The matrix says what is really checked. Writing it changes only the pairs for which it differs from
that, so margins of pairs and the links that a held object may touch stay as they are. A pair of
links that a matrix does not list gets the SRDF's setting back.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import combinations, product

from mink_warp_ros.collision.snapshot.pair_table import forbidden_gaps, geom_pairs
from mink_warp_ros.collision.snapshot.rules import ALLOWED, FORBIDDEN, USUAL, Pair
from mink_warp_ros.control.move_group.scene.records import Table
from mink_warp_ros.control.move_group.scene.view import SceneView
from mink_warp_ros.control.scene.cameras import refuse_touching
from mink_warp_ros.control.scene.seen_names import MAP, is_seen
from mink_warp_ros.exceptions import InvalidArgument

OCTOMAP = "<octomap>"  # MoveIt's name for what the cameras see.

Names = frozenset[str]


class Matrix:
    """The matrix of one view, which must have a snapshot."""

    def __init__(self, view: SceneView) -> None:
        assert view.snapshot
        self._view, self._snapshot, self._robot = view, view.snapshot, view.snapshot.robot
        self._names, self._links = view.cell.body_names, view.cell.links
        self._exempt = {self._names[body]: True for body in self._robot.exempt}
        self._defaults = self._exempt if view.catalog.defaults is None else view.catalog.defaults

    def table(self) -> Table:
        """Returns the matrix of every link, and of each object that has an entry of its own."""
        defaults = self._defaults
        special = [*self._view.catalog.waiting, *self._ruled_pairs()]
        own = (pair for pair in special if self._allows(pair) != _by_default(defaults, pair))
        names = sorted({*self._links, *defaults}.union(*own), key=_outer)
        rows = [[False] * len(names) for _ in names]
        for (i, a), (j, b) in combinations(enumerate(names), 2):
            rows[i][j] = rows[j][i] = self._allows(frozenset((a, b)))
        return Table([*map(_outer, names)], rows, [*map(_outer, defaults)], [*defaults.values()])

    def replaced(self, table: Table) -> SceneView:
        """Returns the view with another matrix, or raises `InvalidArgument`."""
        names, links = [*map(_inner, table.names)], self._links.keys()
        is_square = all(len(each) == len(names) for each in (table.rows, *table.rows))
        if not is_square or len(table.default_names) != len(table.default_values):
            raise InvalidArgument("it needs a row and a column for each name, and each default")
        defaults = dict(zip(map(_inner, table.default_names), map(bool, table.default_values)))
        defaults = defaults if names or defaults else self._exempt
        entries = {}
        for (i, a), (j, b) in combinations(enumerate(names), 2):  # MoveIt reads this half too.
            pair, allowed = frozenset((a, b)), bool(table.rows[i][j])
            if a != b and (pair <= links or allowed != _by_default(defaults, pair)):
                entries[pair] = allowed
        refuse_touching(*(name for name, allowed in defaults.items() if allowed))
        refuse_touching(*(name for pair, allowed in entries.items() if allowed for name in pair))
        pairs = {*self._ruled_pairs(), *self._defaulted(defaults, self._snapshot.items)}
        pairs.update(frozenset(pair) for pair in product(defaults, links) if pair[0] != pair[1])
        return self._settled(entries, defaults, pairs | entries.keys())

    def with_newcomers(self) -> SceneView:
        """Returns the view once the obstacles that are new have the entries that awaited them."""
        catalog = self._view.catalog
        if not (catalog.waiting or self._defaults != self._exempt):
            return self._view
        present = self._snapshot.items.merged().keys()
        if present == catalog.ruled:
            return self._view
        pairs = {*catalog.waiting, *self._defaulted(self._defaults, present - catalog.ruled)}
        return self._settled(catalog.waiting, self._defaults, pairs - {*self._ruled_pairs()})

    def _settled(
        self, entries: Mapping[Names, bool], defaults: Mapping[str, bool], pairs: Collection[Names]
    ) -> SceneView:
        """Returns the view with these pairs as the entries and the defaults have them."""
        draft = self._snapshot.draft()
        for pair in filter(self._key, pairs):
            unlisted = pair <= self._links.keys() and self._usually_allows(pair)
            wanted = entries.get(pair, unlisted or _by_default(defaults, pair))
            if any(map(is_seen, pair)):  # No default lets anything touch what the cameras see.
                wanted = wanted and self._usually_allows(pair)
            if wanted != self._allows(pair):
                draft.set_rule(self._key(pair), self._rule_for(pair, wanted))
        waiting = {pair: allowed for pair, allowed in entries.items() if not self._key(pair)}
        catalog = self._view.catalog._replace(
            defaults=defaults, waiting=waiting, ruled=frozenset(self._snapshot.items)
        )
        snapshot = self._snapshot.after(draft) if draft.rules != self._snapshot.rules else None
        return replace(self._view, snapshot=snapshot or self._snapshot, catalog=catalog)

    def _rule_for(self, pair: Names, allowed: bool) -> bytes | None:
        """Returns the rule that makes a pair so. None is its usual one."""
        if allowed == self._usually_allows(pair):
            return None
        if allowed or not pair <= self._links.keys():
            return ALLOWED if allowed else FORBIDDEN
        robot, (a, b) = self._robot, (self._links[name] for name in pair)
        if robot.anchor(a) == robot.anchor(b) or not geom_pairs(robot, a, b):
            return None  # They have no distance that could change.
        if not forbidden_gaps(robot, a, b):
            first, second = sorted(pair)
            raise InvalidArgument(f"'{first}' and '{second}' always touch, so cannot be checked")
        return FORBIDDEN

    def _allows(self, pair: Names) -> bool:
        if not (key := self._key(pair)):
            return self._view.catalog.waiting.get(pair, _by_default(self._defaults, pair))
        rule = self._snapshot.rules.get(key, USUAL)[:1]
        return self._usually_allows(pair) if rule == USUAL else rule == ALLOWED

    def _usually_allows(self, pair: Names) -> bool:
        if pair <= self._links.keys():
            return self._key(pair) not in self._checked
        return not pair.isdisjoint(self._exempt)

    @cached_property
    def _checked(self) -> set[Pair]:
        bodies = self._robot.model.geom_bodyid.tolist()
        return {frozenset((bodies[a], bodies[b])) for a, b in self._robot.gaps}

    def _key(self, pair: Names) -> Pair:
        """Returns a pair as the scene's rules name it. It is empty if one of them is absent."""
        if all(name in self._links or name in self._snapshot.items for name in pair):
            return frozenset(self._links.get(name, name) for name in pair)
        return frozenset()

    def _ruled_pairs(self) -> Iterator[Names]:
        for pair in self._snapshot.rules:
            yield frozenset(end if isinstance(end, str) else self._names[end] for end in pair)

    def _defaulted(self, defaults: Mapping[str, bool], objects: Collection[str]) -> Iterator[Names]:
        """Yields the pairs of some objects that a default entry may decide."""
        everything, special = [*self._links, *self._snapshot.items], [*defaults, *self._exempt]
        for name in objects:
            others = everything if name in defaults else special
            yield from (frozenset((name, other)) for other in others if other != name)


def _by_default(defaults: Mapping[str, bool], pair: Names) -> bool:
    """Returns whether a pair with no entry may touch: if one default allows it and none forbids."""
    values = [defaults[name] for name in pair if name in defaults]
    return bool(values) and all(values)


def _inner(name: str) -> str:
    return MAP if name == OCTOMAP else name


def _outer(name: str) -> str:
    return OCTOMAP if name == MAP else name
