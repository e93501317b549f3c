"""The space that a robot can reach with what it holds, which is all that a map need cover."""

import math

import numpy as np

from mink_warp_ros.collision.snapshot.snapshot import Snapshot
from mink_warp_ros.model.joints import FREE, SLIDE, Joint, Joints
from mink_warp_ros.model.kinematics import Kinematics

_ALLOWANCE = 0.5  # Metres beyond the robot, for margins and for parts that it has yet to take.


class Reach:
    """A ball that one model's robots never leave. It goes along with a base that can travel."""

    def __init__(self, tree: Joints) -> None:
        self._tree = tree
        model = tree.model
        self._base = max((joint.body for joint in tree if _travel(joint) == math.inf), default=0)
        self._lengths = lengths = np.zeros(model.nbody)  # From the base to each body, at most.
        for body in range(1, model.nbody):
            if body != self._base:
                way = sum(_travel(joint) for joint in tree if joint.body == body)
                way += math.hypot(*model.body_pos[body])
                lengths[body] = lengths[model.body_parentid[body]] + (way if way < math.inf else 0)
        moves = model.body_weldid[model.geom_bodyid] > 0
        extents = np.linalg.norm(model.geom_pos, axis=1) + model.geom_rbound
        self._links = float((lengths[model.geom_bodyid] + extents)[moves].max(initial=0.0))

    def centre(self, q: np.ndarray) -> np.ndarray:
        """Returns the ball's centre in the model's coordinates."""
        if not self._base:
            return np.zeros(3)
        return np.array(Kinematics(self._tree, q.tolist()).body_pose(self._base).position)

    def radius(self, snapshot: Snapshot) -> float:
        """Returns its radius in metres, with all that any robot holds."""
        furthest = self._links
        for item in snapshot.contents.held.values():
            for world in range(item.width):
                if item.geometry and (hold := item.hold_in(world)):
                    box, frame = item.geometry.box, hold.frame
                    offsets = frame.position, item.pose_in(world)[4:], box[:3], box[3:6]
                    way = sum(math.hypot(*each) for each in offsets) + box[6]
                    furthest = max(furthest, self._lengths[frame.body] + way)
        return furthest + _ALLOWANCE


def _travel(joint: Joint) -> float:
    """Returns how many metres a joint can shift its body."""
    if joint.type == SLIDE:
        return max(abs(joint.lower), abs(joint.upper))
    return math.inf if joint.type == FREE else 0.0
