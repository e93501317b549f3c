"""The scenes in which a path is tried whose course the request dictates.

MoveIt keeps no margin. A line that passes nearer than ours is still what was asked for, so the
pairs that it brings too near get hardly any. What a camera has seen, and another limb, keep the
whole margin: their places are only roughly known, and the node executes no path that comes nearer.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from itertools import combinations, product

from mink_warp_ros.collision.robot.model import Robot
from mink_warp_ros.collision.snapshot.rules import ALLOWED
from mink_warp_ros.collision.snapshot.snapshot import Snapshot
from mink_warp_ros.control.scene.seen_names import is_seen
from mink_warp_ros.model.frames import frame_names
from mink_warp_ros.planning.overlay import Overlay
from mink_warp_ros.planning.result import MotionResult, PlanStatus, named

THIN_MARGIN = 1e-3  # metres
MOST_PAIRS = 8  # that are given a thin margin one by one. Each costs a plan.

_INSIDE = "it passes inside the collision margin"


def with_any_margin(
    plan: Callable[[Snapshot | None], MotionResult],
    snapshot: Snapshot | None,
    apart: Collection[int],
    most_pairs: int = MOST_PAIRS,
) -> tuple[MotionResult, str]:
    """Returns a plan with the scene's margin, or else with a thin one and a remark that says so.

    `apart` are the bodies of other limbs. If over `most_pairs` need the thin margin, all get it.
    """
    result = plan(snapshot)
    if not (snapshot and result.status is PlanStatus.CANNOT_FOLLOW):
        return result, ""
    snapshot = _keeping(snapshot, apart)
    if not (thin := plan(_thin_for_all(snapshot))).success:
        return thin, ""
    near: list[tuple[str, ...]] = []
    while result.pair and result.pair not in near and len(near) < most_pairs:
        near.append(result.pair)
        if (result := plan(_thin_for(snapshot, near))).success:
            return result, f"{_INSIDE} of {', and of '.join(map(named, near))}"
    return thin, _INSIDE


def _keeping(snapshot: Snapshot, apart: Collection[int]) -> Snapshot:
    """Returns the same scene, with its margin as the own one of each pair that must keep it."""
    draft = snapshot.draft()
    bodies: dict[str | int, int] = {part.body: part.body for part in snapshot.robot.parts}
    bodies |= {name: hold.frame.body for name in draft.held if (hold := draft.items[name].hold)}
    unsure = [*filter(is_seen, draft.items), *(end for end in bodies if bodies[end] in apart)]
    pairs = map(frozenset, product(unsure, bodies.keys() - unsure))
    Overlay(margins=dict.fromkeys(pairs, draft.margin)).apply(draft)
    return snapshot.after(draft).seen_from(0) if unsure else snapshot


def _thin_for_all(snapshot: Snapshot) -> Snapshot:
    """Returns a scene with `THIN_MARGIN`. Pairs that have margins of their own keep those."""
    draft = snapshot.draft()
    draft.set_margin(min(THIN_MARGIN, draft.margin))
    return snapshot.after(draft).seen_from(0)


def _thin_for(snapshot: Snapshot, pairs: Iterable[Sequence[str]]) -> Snapshot:
    """Returns the same for only some pairs of links and obstacles, by their names."""
    draft = snapshot.draft()
    links = {name: body for body, name in enumerate(frame_names(snapshot.robot.model, "body"))}
    ends = (frozenset(x if x in draft.items else links.get(x, x) for x in pair) for pair in pairs)
    Overlay(margins=dict.fromkeys(ends, min(THIN_MARGIN, draft.margin))).apply(draft)
    return snapshot.after(draft).seen_from(0)


@lru_cache(1)
def emptied(robot: Robot) -> Snapshot:
    """Returns a scene with no obstacles, in which all links may touch."""
    empty = Snapshot.of(robot)
    draft = empty.draft()
    draft.set_margin(THIN_MARGIN)
    for pair in combinations({part.body for part in robot.parts}, 2):
        draft.set_rule(frozenset(pair), ALLOWED)
    return empty.after(draft)
