"""Which links and parts of two arms are kept apart, and which part is whose.

*Mates* are arms of one model, in one scene. While an arm holds a part that others share, their own
worlds have that part `AWAY`: they meet it as a piece of its holder.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ...collision.snapshot.contents import Contents
from ...collision.snapshot.pair_table import link_gaps
from ...collision.snapshot.rules import ALLOWED, USUAL
from ...collision.snapshot.snapshot import Snapshot
from .kernel.capsules import RADIUS
from .outline import Capsules, Outline, Owner
from .sweep import Sweep

AWAY = (1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 700.0)  # in a model's coordinates
_AT_ONCE = 4  # samples whose fine capsules are measured in one launch
_SAME_PART = 0.05  # m between two arms' beliefs of where one part is
_BUILT_CLOSE = 0.1  # m of usual gap, within which two links of mates are left to their scene

Pairs = frozenset[tuple[Owner, Owner]]
"""Links or parts of one arm, each with one of another arm."""

NONE: Pairs = frozenset()


def is_away(pose: Sequence[float]) -> bool:
    """Returns whether that wxyz_xyz is `AWAY`, even after the base of its model has moved."""
    return math.hypot(*pose[4:]) > 0.5 * AWAY[6]


@lru_cache(1024)
def checked(own: Capsules, theirs: Capsules, exempt: Pairs, with_fixed: bool) -> np.ndarray:
    """Returns the table that `Sweep.gaps` takes. The other's fixed links count if `with_fixed`."""
    mask = np.outer(~own.is_fixed, ~theirs.is_fixed | with_fixed)
    if exempt:
        mask &= [[(a, b) not in exempt for b in theirs.owners] for a in own.owners]
    return mask.astype(np.float32)


def first_conflict(
    own: Sweep,
    other: Sweep,
    exempt: Pairs,
    with_fixed: bool,
    within: float,
    samples: slice = slice(None),
    theirs: slice = slice(None),
) -> int | None:
    """Returns the first of some samples at which fine capsules are that near to the other's."""
    first, mask = samples.start or 0, checked(own.capsules, other.capsules, exempt, with_fixed)
    lasts = own.conflicts(other, mask, within, samples, theirs)
    suspects = np.flatnonzero(lasts >= 0)
    while len(suspects):
        begin, end = suspects[0], min(suspects[0] + _AT_ONCE, suspects[-1] + 1)
        mask = checked(own.outline.fine, other.outline.fine, exempt, with_fixed)
        ranges = slice(first + begin, first + end), slice(theirs.start, lasts[begin:end].max() + 1)
        if (is_near := own.fine.conflicts(other.fine, mask, within, *ranges) >= 0).any():
            return int(first + begin + is_near.argmax())
        suspects = suspects[suspects >= end]
    return None


def held_by_both(a: Sweep, b: Sweep) -> list[str]:
    """Returns the parts that two single shapes hold in one place, as in a hand-over.

    A name alone does not show that: each arm of a fleet has its own tool of the same name.
    """

    def place(shape: Sweep, name: str) -> np.ndarray:
        own = [owner == name for owner in shape.capsules.owners]
        return shape.placed[0, own, :RADIUS].reshape(-1, 3).mean(axis=0)

    names = a.outline.parts.keys() & b.outline.parts.keys()
    return sorted(name for name in names if math.dist(place(a, name), place(b, name)) < _SAME_PART)


def borrowed(scene: Snapshot, world: int, holder: Outline) -> list[str]:
    """Returns the parts that another arm holds, and that are therefore away in this world."""
    found = ((name, scene.items.find(name)) for name in holder.parts)
    return [name for name, item in found if item and is_away(item.pose_in(world))]


def may_touch(name: str, outline: Outline, contents: Contents, world: int) -> set[int]:
    """Returns the bodies of an arm that its own scene lets touch a part."""
    robot, part = outline.robot, outline.parts.get(name)
    grasping = set[int]()
    if part:
        anchor = robot.anchor(part.hold.frame.body)
        grasping = {*part.hold.touching, *(b for b in outline.bodies if robot.anchor(b) == anchor)}
    rules = {body: _rule(contents, world, name, body) for body in outline.bodies}
    return {b for b, rule in rules.items() if rule == ALLOWED or (rule == USUAL and b in grasping)}


def between_mates(own: Outline, theirs: Outline, contents: Contents, world: int) -> Pairs:
    """Returns the pairs of two mates that the cell need not keep apart."""
    robot = own.robot
    gaps: dict[frozenset, float] = {}
    for geoms, gap in link_gaps(robot, contents.rules).items():
        bodies = frozenset(robot.model.geom_bodyid[list(geoms)].tolist())
        gaps[bodies] = min(gap, gaps.get(bodies, math.inf))

    def is_exempt(a: Owner, b: Owner) -> bool:
        if isinstance(a, int) and isinstance(b, int):
            return gaps.get(frozenset((a, b)), 0.0) < _BUILT_CLOSE
        part, other = (own.parts[a], b) if isinstance(a, str) else (theirs.parts[str(b)], a)
        rule = _rule(contents, world, a, b)
        return rule == ALLOWED or (rule == USUAL and other in part.hold.touching)

    pairs = ((a, b) for a in set(own.fine.owners) for b in set(theirs.fine.owners))
    return frozenset(pair for pair in pairs if is_exempt(*pair))


def _rule(contents: Contents, world: int, a: Owner, b: Owner) -> bytes:
    rule = contents.rules.get(frozenset((a, b)), USUAL)
    return rule[min(world, len(rule) - 1) :][:1]
