"""Knows the node's own plans when a client sends them back, and the scenes they were made in."""

from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np

from mink_warp_ros.control.move_group.execution.sampling import with_more_points
from mink_warp_ros.control.move_group.planning.requests import Motion
from mink_warp_ros.control.move_group.scene.view import SceneView
from mink_warp_ros.control.moves.goal import Backdrop
from mink_warp_ros.control.scene.seen_names import is_seen
from mink_warp_ros.planning.overlay import Overlay
from mink_warp_ros.trajectory import Trajectory

PLANS_KEPT = 256


def backdrop_of(scene: SceneView, request: SceneView) -> Backdrop:
    """Returns that of a plan in a request's view, which was made from the view of the `scene`."""
    if not (scene.snapshot and request.snapshot):
        return Backdrop()
    old, new = scene.snapshot.contents, request.snapshot.contents
    known = {name: item for name, item in new.items.merged().items() if not is_seen(name)}
    return Backdrop(known, Overlay() if new is old else Overlay.between(old, new))


class IssuedPlans:
    """The latest plans that clients were given. Any thread may use it."""

    def __init__(self) -> None:
        self._plans = deque[tuple[Motion, Backdrop]](maxlen=PLANS_KEPT)

    def note(self, motions: Iterable[Motion], backdrop: Backdrop) -> None:
        """A plan may only ask "what if". So what its request took out of the way stays there."""
        backdrop = backdrop._replace(overlay=backdrop.overlay.without_removals())
        self._plans.extend([(each, backdrop) for each in motions])

    def backdrop(self, names: Sequence[str], points: Trajectory) -> Backdrop:
        """Returns that of the plan with these positions, whatever times the client gave them."""
        positions = points.knots[:, 0]
        ends = [*names], positions[0].tolist(), positions[-1].tolist()
        for motion, backdrop in reversed(self._plans.copy()):
            plan = motion.trajectory
            if ends == ([*motion.names], plan.knots[0, 0].tolist(), plan.knots[-1, 0].tolist()):
                is_it = np.array_equal(with_more_points(plan).knots[:, 0], positions)
                return backdrop if is_it else Backdrop()
        return Backdrop()
