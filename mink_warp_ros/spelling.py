"""Suggestions for misspelt names, such as those of parameters."""

import re
from collections.abc import Iterable

_DISTINCT = 7  # A name of this many letters may be mistyped even in its first letter.
_LONG = 8  # A word of this many letters may have two typos.


def meant(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `name` is a misspelling of, if any."""
    words = _words(name)
    slips = {each: _slips(words, _words(each)) for each in candidates}
    return min((each for each in slips if slips[each] <= 2), key=slips.__getitem__, default=None)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).casefold())


def _slips(typed: list[str], right: list[str]) -> int:
    """How far apart two names' words are: 0 for case, separators or order; 1 or 2 for typos;
    3 for a different name.
    """
    a, b = "".join(typed), "".join(right)
    if a == b or sorted(typed) == sorted(right):
        return 0
    if _within(a, b, 1) and (a[:1] == b[:1] or len(b) >= _DISTINCT):
        return 1
    # With more typos, each word must still be recognisable: `min_velocity` is not `max_velocity`.
    alike = (
        x[0] == y[0] and _within(x, y, 1 + (len(y) >= _LONG)) and (x == y or len(y) > 3)
        for x, y in zip(typed, right)
    )
    return 2 if len(typed) == len(right) and all(alike) else 3


def _within(a: str, b: str, edits: int) -> bool:
    """Whether so many insertions, deletions, changes or swaps of letters can turn a into b."""
    if a == b or not edits or abs(len(a) - len(b)) > edits:
        return a == b
    same = next((i for i, (x, y) in enumerate(zip(a, b)) if x != y), min(len(a), len(b)))
    a, b = a[same:], b[same:]
    rests = [(a[1:], b), (a, b[1:]), (a[1:], b[1:])]
    rests += [(a[2:], b[2:])] if a[:2] == b[1::-1] else []
    return any(_within(x, y, edits - 1) for x, y in rests)
