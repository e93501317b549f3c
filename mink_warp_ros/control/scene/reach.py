"""The space that a robot can reach with what it holds, which is all that a map need cover."""

import math

import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.model.joints import FREE, SLIDE, Joint
from mink_warp_ros.model.kinematics import Kinematics
from mink_warp_ros.transforms import WxyzXyz, rotate

_ALLOWANCE = 0.3  # Metres beyond the robot, beside the margin, for parts that it has yet to take.


class Reach:
    """Balls that each robot never leaves: one at its shoulders, and one at each base that travels.

    Args:
        q: The robots' live (robots, nq) configurations.
    """

    def __init__(self, scene: CollisionScene, q: np.ndarray) -> None:
        self._scene, self._q = scene, q
        self._tree = tree = scene.snapshot.robot.joints
        model = tree.model
        steps = np.zeros(model.nbody)  # The most metres that its joints shift each body.
        for joint in tree:
            pivot = math.hypot(*model.jnt_pos[joint.id])
            steps[joint.body] += _travel(joint, model.qpos0[joint.qpos]) + 2.0 * pivot
        travelling = np.flatnonzero(steps == math.inf).tolist()
        carriers = {j.body for body in travelling for j in tree.above(body) if j.body != body}
        self._bases = [body for body in travelling if body not in carriers]

        moves, parents = model.body_weldid > 0, model.body_parentid
        shoulders = np.flatnonzero(moves & ~moves[parents] & (steps < math.inf)).tolist()
        rest = Kinematics(tree, model.qpos0.tolist())
        places = np.reshape([rest.body_pose(body).position for body in shoulders], (-1, 3))
        self._fixed = [places.mean(axis=0).tolist()] if shoulders else []
        offsets = np.linalg.norm(model.body_pos, axis=1)
        offsets[shoulders] = np.linalg.norm(places - (self._fixed or 0.0), axis=1)
        self._lengths = lengths = np.zeros(model.nbody)  # From its centre to each body, at most.
        for body in np.flatnonzero(moves & (steps < math.inf)):
            lengths[body] = lengths[parents[body]] + offsets[body] + steps[body]
        extents = np.linalg.norm(model.geom_pos, axis=1) + model.geom_rbound
        bodies = model.geom_bodyid
        self._links = float((lengths[bodies] + extents)[moves[bodies]].max(initial=0.0))

    def contains(self, robot: int, base: WxyzXyz, points: np.ndarray) -> np.ndarray:
        """Returns which (n, 3) points are in a robot's reach. Its model is at `base` among them."""
        found, radius = np.zeros(len(points), bool), self.radius()
        for centre in self.centres(robot, base).tolist():
            found |= sum((x - at) ** 2 for x, at in zip(points.T, centre)) < radius**2
        return found

    def centres(self, robot: int, base: WxyzXyz) -> np.ndarray:
        """Returns the (k, 3) centres of a robot's balls, in a frame with its model at `base`."""
        now = Kinematics(self._tree, self._q[robot].tolist())
        own = [*self._fixed, *(now.body_pose(body).position for body in self._bases)]
        return np.add(base[4:], [rotate(base, centre) for centre in own])

    def radius(self) -> float:
        """Returns the balls' radius in metres, with all that any robot holds."""
        snapshot, furthest = self._scene.snapshot, self._links
        for item in snapshot.contents.held.values():
            for world in range(item.width):
                if item.geometry and (hold := item.hold_in(world)):
                    box, frame = item.geometry.box, hold.frame
                    offsets = frame.position, item.pose_in(world)[4:], box[:3], box[3:6]
                    way = sum(math.hypot(*each) for each in offsets) + box[6]
                    furthest = max(furthest, self._lengths[frame.body] + way)
        return furthest + snapshot.contents.margin + _ALLOWANCE


def _travel(joint: Joint, rest: float) -> float:
    """Returns how many metres a joint can shift its body, from its position at rest."""
    if joint.type == SLIDE:
        return float(max(rest - joint.lower, joint.upper - rest))
    return math.inf if joint.type == FREE else 0.0
