"""What `allow`, `forbid` and `set_margin` said about pairs of links and obstacles.

Each pair has a sequence of *entries*: entry i is for world i (a row of a batch), and the last also
stands for all later worlds.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

USUAL, ALLOWED, FORBIDDEN = b"\0", b"\1", b"\2"  # the entries of a rule

Pair = frozenset[str | int]
"""Two ends. An obstacle is its name, and a link its body id."""

Rules = Mapping[Pair, bytes]
"""The entries from `allow` and `forbid`, by pair."""


class Margin(NamedTuple):
    """The entries from `set_margin` in metres, where 0 leaves the default, and the least other."""

    entries: np.ndarray
    least: float


Margins = Mapping[Pair, Margin]


def is_checked(rule: bytes | None, usually: bool) -> bool:
    """Returns whether a pair is kept apart in any world. `usually` is the default."""
    return usually if rule is None else FORBIDDEN in rule or (usually and USUAL in rule)


def changed_rule(rule: bytes, entry: bytes, worlds: Sequence[int] | None) -> bytes:
    """Returns a rule with `entry` in the given worlds, or for None in all."""
    if worlds is None:
        return entry
    return _with_entry(np.frombuffer(rule, np.uint8), entry[0], worlds).tobytes()


def changed_margin(
    margin: Margin | None, metres: float, worlds: Sequence[int] | None
) -> Margin | None:
    """Returns a margin with `metres` in the given worlds or in all, or None if it is 0 in all."""
    if worlds is None:
        entries = np.array([metres])
    else:
        entries = _with_entry(margin.entries if margin else np.zeros(1), metres, worlds)
    given = entries[entries > 0.0]
    return Margin(entries, float(given.min())) if len(given) else None


def widened(entries: np.ndarray, count: int) -> np.ndarray:
    """Returns an equivalent copy with at least `count` entries."""
    wide = np.full(max(count, len(entries)), entries[-1])
    wide[: len(entries)] = entries
    return wide


def _with_entry(entries: np.ndarray, entry: float, worlds: Sequence[int]) -> np.ndarray:
    changed = widened(entries, max(worlds) + 2)
    changed[worlds] = entry
    return changed
