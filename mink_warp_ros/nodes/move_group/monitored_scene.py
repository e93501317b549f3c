"""`monitored_planning_scene`: keeps rviz's copy of the planning scene up to date."""

import math
import time
from concurrent.futures import Future

import numpy as np
from moveit_msgs.msg import CollisionObject, PlanningScene

from mink_warp_ros.control.move_group.scene.changes import Change, changes
from mink_warp_ros.control.move_group.scene.view import SceneView
from mink_warp_ros.nodes.move_group.context import MoveGroupContext
from mink_warp_ros.nodes.move_group.scene_messages import object_to_msg
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, inverse

_PERIOD = 0.1  # Seconds between two messages, at least.
_STILL = 1e-5  # rad or m by which a joint may change without a message


class MonitoredScene:
    """Publishes the whole scene to a new subscriber, and then what has changed.

    Nothing is done while nobody subscribes. A worker compares and writes, one message at a time.
    """

    def __init__(self, context: MoveGroupContext) -> None:
        self._world, self._workers = context.world, context.first.workers
        self._publisher = context.node.create_publisher(
            PlanningScene, "monitored_planning_scene", 100
        )
        self._looked_at, self._subscribers, self._is_busy = -math.inf, 0, False
        self._shown: SceneView | None = None
        self._origin, self._q = IDENTITY, np.zeros(0)  # as they were last sent
        context.first.loop.after_tick.append(self._after_tick)

    def _after_tick(self) -> None:
        if self._is_busy or (now := time.monotonic()) < self._looked_at + _PERIOD:
            return
        self._looked_at, count = now, self._publisher.get_subscription_count()
        if count != self._subscribers:
            self._shown, self._subscribers = None, count
        if count:
            self._is_busy = True
            self._world.view().add_done_callback(lambda v: self._workers.submit(self._send, v))

    def _send(self, found: Future[SceneView]) -> None:
        try:
            view = found.result()
            origin = inverse(view.frame(""))
            if message := self._message(view, origin):
                self._publisher.publish(message)
                self._q = view.q
            self._shown, self._origin = view, origin
        finally:
            self._is_busy = False

    def _message(self, view: SceneView, origin: WxyzXyz) -> PlanningScene | None:
        world, has_moved = self._world, origin != self._origin
        changed = changes(self._shown, view, has_moved) if self._shown else None
        if changed is None:
            return world.scene_to_msg(view)
        if not (changed or has_moved or abs(view.q - self._q).max() > _STILL):
            return None
        message = PlanningScene(is_diff=True, robot_state=world.state_to_msg(view, attached=False))
        message.robot_state.is_diff = True
        for change, each in changed:
            if change == Change.ADDED:
                entry = object_to_msg(each, world.frame, origin)
            else:
                entry = object_to_msg(each._replace(shapes=(), subframes={}), world.frame, origin)
                is_moved = change == Change.MOVED
                entry.operation = CollisionObject.MOVE if is_moved else CollisionObject.REMOVE
            message.world.collision_objects.append(entry)
        return message
