"""The space that a robot can reach with what it holds, which is all that a map need cover."""

import math

import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.model.joints import FREE, SLIDE, Joint
from mink_warp_ros.model.kinematics import Kinematics
from mink_warp_ros.transforms import WxyzXyz, rotate

_ALLOWANCE = 0.3  # Metres beyond the robot, beside the margin, for parts that it has yet to take.


class Reach:
    """A ball that each robot never leaves. It goes along with a base that can travel.

    Args:
        q: The robots' live (robots, nq) configurations.
    """

    def __init__(self, scene: CollisionScene, q: np.ndarray) -> None:
        self._scene, self._q = scene, q
        self._tree = tree = scene.snapshot.robot.joints
        model = tree.model
        self._base = max((joint.body for joint in tree if _travel(joint) == math.inf), default=0)
        moves, parents = model.body_weldid > 0, model.body_parentid
        shoulders = np.flatnonzero(moves & ~moves[parents]).tolist()  # The first links that move.
        rest = Kinematics(tree, model.qpos0.tolist())
        places = np.array([rest.body_pose(body).position for body in shoulders or [0]])
        self._centre: np.ndarray = places.mean(axis=0)
        steps = np.linalg.norm(model.body_pos, axis=1)
        steps[shoulders] = np.linalg.norm(places - self._centre, axis=1)[: len(shoulders)]
        for joint in tree:
            steps[joint.body] += _travel(joint) + 2.0 * math.hypot(*model.jnt_pos[joint.id])
        self._lengths = lengths = np.zeros(model.nbody)  # From the centre to each body, at most.
        for body in np.flatnonzero(moves & (steps < math.inf)):
            lengths[body] = lengths[parents[body]] + steps[body]
        extents = np.linalg.norm(model.geom_pos, axis=1) + model.geom_rbound
        bodies = model.geom_bodyid
        self._links = float((lengths[bodies] + extents)[moves[bodies]].max(initial=0.0))

    def contains(self, robot: int, base: WxyzXyz, points: np.ndarray) -> np.ndarray:
        """Returns which (n, 3) points are in a robot's ball. Its model is at `base` among them."""
        offsets = (x - at for x, at in zip(points.T, self.centre(robot, base).tolist()))
        return np.asarray(sum(x * x for x in offsets) < self.radius() ** 2)

    def centre(self, robot: int, base: WxyzXyz) -> np.ndarray:
        """Returns the centre of a robot's ball, in a frame that has its model at `base`."""
        centre = self._centre.tolist()
        if self._base:
            centre = Kinematics(self._tree, self._q[robot].tolist()).body_pose(self._base).position
        return np.add(base[4:], rotate(base, centre))

    def radius(self) -> float:
        """Returns the radius in metres, with all that any robot holds."""
        snapshot, furthest = self._scene.snapshot, self._links
        for item in snapshot.contents.held.values():
            for world in range(item.width):
                if item.geometry and (hold := item.hold_in(world)):
                    box, frame = item.geometry.box, hold.frame
                    offsets = frame.position, item.pose_in(world)[4:], box[:3], box[3:6]
                    way = sum(math.hypot(*each) for each in offsets) + box[6]
                    furthest = max(furthest, self._lengths[frame.body] + way)
        return furthest + snapshot.contents.margin + _ALLOWANCE


def _travel(joint: Joint) -> float:
    """Returns how many metres a joint can shift its body."""
    if joint.type == SLIDE:
        return max(abs(joint.lower), abs(joint.upper))
    return math.inf if joint.type == FREE else 0.0
