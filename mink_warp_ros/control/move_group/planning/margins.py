"""The scenes in which a path is tried whose course the request dictates.

MoveIt keeps no margin. A line that passes nearer than ours is still what was asked for, so it is
tried again with hardly any.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import combinations

from mink_warp_ros.collision.robot.model import Robot
from mink_warp_ros.collision.snapshot.rules import ALLOWED
from mink_warp_ros.collision.snapshot.snapshot import Snapshot
from mink_warp_ros.planning.result import FOUND, MotionResult, PlanStatus

THIN_MARGIN = 1e-3  # metres
INSIDE_MARGIN = "it passes inside the collision margin"


def thinned(snapshot: Snapshot) -> Snapshot:
    """Returns a scene with `THIN_MARGIN`. Pairs that have margins of their own keep those."""
    draft = snapshot.draft()
    draft.set_margin(min(THIN_MARGIN, draft.margin))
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


def with_any_margin(
    plan: Callable[[Snapshot | None], MotionResult], snapshot: Snapshot | None
) -> tuple[MotionResult, str]:
    """Returns a plan with the scene's margin, or else with a thin one, and a remark on it."""
    result, remarks = plan(snapshot), []
    if snapshot and result.status is PlanStatus.CANNOT_FOLLOW:
        result, remarks = plan(thinned(snapshot)), [INSIDE_MARGIN]
    if result.success and result.message != FOUND:
        remarks.append(result.message.removeprefix(f"{FOUND}, but "))
    return result, ", and ".join(remarks)
