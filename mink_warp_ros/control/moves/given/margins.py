"""The margins with which another planner's path runs.

Such a planner may keep no margin at all. So the path is cut into stretches, and each gets the
widest margin that it is proved to keep: the scene's, or a half of that, a quarter, and so on. The
robot is then watched with those margins, as in a sequence whose segments have their own.
"""

import math

import numpy as np

from mink_warp_ros.control.moves.goal import LONGEST_WAIT
from mink_warp_ros.control.moves.whole import FIT_TOLERANCE
from mink_warp_ros.planning.assumptions import Assumed
from mink_warp_ros.planning.planner import MotionPlanner
from mink_warp_ros.planning.stretches import ANYWHERE, Planned

LEAST_MARGIN = 3e-4  # m. A path that comes nearer than this, away from its ends, never runs.

_STRETCH_TIME, _MOST_STRETCHES = 0.2, 32  # s that a stretch lasts at least


def narrowed(planner: MotionPlanner, motion: Planned) -> tuple[Planned, float] | None:
    """Returns the motion with those stretches, and the least margin. None if it is not clear."""
    scene = planner.collisions
    assert scene
    count = min(math.ceil(motion.duration / _STRETCH_TIME), _MOST_STRETCHES)
    edges = np.linspace(0.0, motion.duration, count + 1).tolist()
    (whole,) = Planned.between_own_ends(motion, ANYWHERE).stretches
    cut = Planned(motion.times, motion.knots, tuple(map(whole.ending, edges[1:])))

    def keeping(margin: float, spans: dict[int, tuple[float, float]]) -> list[int]:
        with scene.as_in(planner.scene_under(Assumed(margin=margin))):
            proofs = (
                planner.is_clear(cut, between=x, timeout=LONGEST_WAIT) for x in spans.values()
            )
            return [index for index, is_clear in zip(spans, proofs) if is_clear]

    least = min(LEAST_MARGIN, scene.margin)
    if not (count and keeping(least, {0: (0.0, motion.duration)})):
        return None
    margins, margin = [least] * count, scene.margin
    left = dict(enumerate(zip(edges, edges[1:])))
    while left and margin > least:
        for index in keeping(margin, left):
            margins[index] = margin
            del left[index]
        margin /= 2
    # Room is left for the fit to a driver, after which the path is proved again.
    assumed = {x: Assumed(margin=max(x - FIT_TOLERANCE, x / 3)) for x in margins}
    stretches = (each._replace(assumed=assumed[x]) for each, x in zip(cut.stretches, margins))
    return Planned(motion.times, motion.knots, tuple(stretches)), min(margins)
