"""Packs what each pair of shapes must keep in each world (a row of the batch): its margin, if any.

A *rule* is a row of the table "margins", with a number for each world: a margin in metres, 0 for
the default margin, or -1 where the pair is not checked. Rule 0 has the default in all worlds. Until
the rules are numbered, each is known by the bytes of its row, and rule 0 by none. A fixed
obstacle's *list*, a row of "rule_lists", has its rule with each moving shape.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from .rules import ALLOWED, FORBIDDEN, USUAL, Margins, Pair, Rules, widened
from .schema import CHECK

Owner = str | int  # an obstacle's name, or the body id of a link or of one of the model's planes


class RuleLists(NamedTuple):
    """The lists of the fixed obstacles. A list keeps its number for as long as it is used."""

    moving: Sequence[Owner]  # the owner of each moving shape
    worlds: int
    numbers: dict[tuple[bytes, ...], int]  # list 0 is that of an obstacle with no rules
    offsets: dict[Owner, int]  # `FORM.rules` of those that have another list


class PairRules:
    """Builds the tables of rules for one snapshot.

    Args:
        exempt: The bodies that may touch any obstacle.
    """

    def __init__(self, rules: Rules, margins: Margins, exempt: Container, worlds: int) -> None:
        self._rules, self._margins, self._exempt, self._worlds = rules, margins, exempt, worlds
        self._numbers = {b"": 0}
        self._rows = dict[tuple, bytes]()  # the results of `_row`

    def no_lists(self, moving: Sequence[Owner]) -> RuleLists:
        """Returns the lists of a scene in which no fixed obstacle has a rule."""
        return RuleLists(moving, self._worlds, {self._list(moving, "", b""): 0}, {})

    def relisted(self, lists: RuleLists, owners: Mapping[Owner, bytes | None]) -> RuleLists:
        """Returns `lists` with those of some owners made anew.

        Each comes with the `Presence.flags` of the worlds where it is fixed, or None if it is gone.
        """
        offsets, length = lists.offsets.copy(), len(lists.moving)
        for owner in owners:
            offsets.pop(owner, None)
        used = {0, *offsets.values()}
        numbers = {own: n for own, n in lists.numbers.items() if n * length in used}
        vacant = (number for number in count(1) if number * length not in used)
        for owner, flags in owners.items():
            if flags is not None:
                if (own := self._list(lists.moving, owner, flags)) not in numbers:
                    numbers[own] = next(vacant)
                if numbers[own]:
                    offsets[owner] = numbers[own] * length
        return lists._replace(numbers=numbers, offsets=offsets)

    def list_table(self, lists: RuleLists) -> np.ndarray:
        """Returns the table "rule_lists"."""
        table = np.zeros((max(lists.numbers.values()) + 1, len(lists.moving) or 1), np.int32)
        for own, number in lists.numbers.items():
            table[number, : len(own)] = [*map(self._number, own)]
        return table

    def presence(self, flags: bytes) -> int:
        """Returns the rule that is checked in the worlds of these `Presence.flags`."""
        return self._number(self._row(frozenset(), True, flags))

    def write_checks(
        self,
        checks: np.ndarray,
        pairs: Sequence[tuple[Pair, bool]],
        present: Mapping[int, bytes],
        lists: RuleLists,
    ) -> None:
        """Writes each check's rule, and the rules with the largest and smallest of its margins.

        Args:
            pairs: Each check's pair, and whether that is checked where no rule applies.
            present: The `Presence.flags` of the attached obstacles, by form.
        """
        ends = zip(*(CHECK.read(checks, end).tolist() for end in ("moving", "other")))
        rules, extremes = [], []
        for (shape, other), (pair, usually) in zip(ends, pairs):
            row = self._row(pair, usually, present.get(shape, b""), present.get(other, b""))
            rules.append(self._number(row))
            if self._margins and other < 0:
                extremes.append(self._extremes({own[shape] for own in lists.numbers}))
            else:
                extremes.append((rules[-1],) * 2 if pair in self._margins else (0, 0))
        CHECK.write(checks, rule=rules, **dict(zip(("widest", "narrowest"), zip(*extremes))))

    def margin_table(self) -> np.ndarray:
        """Returns the table "margins", with all the rules that have been numbered."""
        return self._stacked(self._numbers)

    def _extremes(self, rows: set[bytes]) -> tuple[int, int]:
        """Returns the rules with the largest and the smallest margin that these set, by world."""
        if not any(rows):
            return 0, 0
        own = np.maximum(self._stacked(rows), 0.0)
        widest = own.max(axis=0)
        narrowest = np.where(own > 0.0, own, widest).min(axis=0)
        return self._number(_as_bytes(widest)), self._number(_as_bytes(narrowest))

    def _stacked(self, rows: Iterable[bytes]) -> np.ndarray:
        joined = bytearray().join(row or bytes(4 * self._worlds) for row in rows)
        return np.frombuffer(joined, np.float32).reshape(-1, self._worlds)

    def _list(self, moving: Sequence[Owner], owner: Owner, flags: bytes) -> tuple[bytes, ...]:
        is_plane = isinstance(owner, int)  # One of the model's own, which counts as a link.
        return tuple(
            self._row(frozenset((owner, x)), is_plane or x not in self._exempt, flags)
            for x in moving
        )

    def _row(self, pair: Pair, usually: bool, *flags: bytes) -> bytes:
        """Returns a pair's rule, for the worlds that are in all of some `Presence.flags`.

        `usually` says whether it is checked where neither `allow` nor `forbid` applies.
        """
        rule, margin = self._rules.get(pair, USUAL), self._margins.get(pair)
        if usually and rule == USUAL and not (margin or any(flags)):
            return b""
        if (key := (rule, margin and pair, usually, flags)) not in self._rows:
            entries = self._by_world(rule)
            apart = entries != ALLOWED[0] if usually else entries == FORBIDDEN[0]
            for each in filter(None, flags):
                apart &= self._by_world(each) != 0
            own = widened(margin.entries, self._worlds) if margin else 0.0
            self._rows[key] = _as_bytes(np.where(apart, own, -1.0).astype(np.float32))
        return self._rows[key]

    def _by_world(self, entries: bytes) -> np.ndarray:
        return np.frombuffer(entries.ljust(self._worlds, entries[-1:]), np.uint8)

    def _number(self, row: bytes) -> int:
        return self._numbers.setdefault(row, len(self._numbers))


def _as_bytes(row: np.ndarray) -> bytes:
    return row.tobytes() if row.any() else b""
