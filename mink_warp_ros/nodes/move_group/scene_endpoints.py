"""The services and topics that read and edit the planning scene."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from moveit_msgs.msg import (
    AttachedCollisionObject,
    CollisionObject,
    PlanningScene,
    PlanningSceneWorld,
)
from moveit_msgs.srv import (
    ApplyPlanningScene,
    GetPlanningScene,
    LoadGeometryFromFile,
    SaveGeometryToFile,
)
from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message

from mink_warp_ros.control.move_group.scene import scene_file
from mink_warp_ros.control.move_group.scene.records import SceneEdit, State
from mink_warp_ros.control.move_group.scene.view import SceneView
from mink_warp_ros.control.scene.editor import MOST_WAITING
from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.nodes.core.rclpy_workarounds import create_deferred_service, service_read_aside
from mink_warp_ros.nodes.core.subscription import AnyQosSubscription
from mink_warp_ros.nodes.move_group.context import MoveGroupContext
from mink_warp_ros.nodes.move_group.scene_messages import (
    read_attached,
    read_object,
    read_scene,
    read_world,
)

# The middleware silently drops what its queue cannot hold, so that is as long as the editor's.
_QOS = QoSProfile(depth=MOST_WAITING)
_TOPICS: dict[str, tuple[type, Callable[[Any], SceneEdit]]] = {
    "planning_scene": (PlanningScene, lambda message: read_scene(message, message.is_diff)),
    "planning_scene_world": (PlanningSceneWorld, read_world),
    "collision_object": (CollisionObject, lambda message: SceneEdit([read_object(message)])),
    "attached_collision_object": (
        AttachedCollisionObject,
        lambda message: SceneEdit(state=State(attached=[read_attached(message)])),
    ),
}

_Respond = Callable[[Any], None]


class SceneEndpoints:
    """Passes each edit to the scene's keeper. Workers decode the messages, and write the answers.

    These services have no field for a cause, so that of a refusal is logged.
    """

    def __init__(self, context: MoveGroupContext) -> None:
        self._node, self._world, self._workers = context.node, context.world, context.first.workers
        offer = partial(create_deferred_service, context.node)
        offer(GetPlanningScene, "get_planning_scene", self._on_get)
        context.first.cleanup.enter_context(
            service_read_aside(
                self._node, ApplyPlanningScene, "apply_planning_scene", self._on_apply
            )
        )
        offer(SaveGeometryToFile, "save_geometry_to_file", self._on_save)
        offer(LoadGeometryFromFile, "load_geometry_from_file", self._on_load)
        for name, (kind, read) in _TOPICS.items():
            receive = partial(self._on_message, kind, read)
            subscription = AnyQosSubscription(context.node, kind, name, receive, _QOS, raw=True)
            context.first.loop.after_tick.append(subscription.look)

    def _on_message(self, kind: type, read: Callable[[Any], SceneEdit], data: bytes) -> None:
        self._world.keeper.receive(lambda: read(deserialize_message(data, kind)), len(data))

    def _on_apply(self, request: ApplyPlanningScene.Request, respond: _Respond) -> None:
        read = partial(read_scene, request.scene, request.scene.is_diff)
        self._world.keeper.request(read, partial(self._answer, ApplyPlanningScene, respond))

    def _on_load(self, request: LoadGeometryFromFile.Request, respond: _Respond) -> None:
        read = partial(scene_file.load, request.file_path_and_name)
        self._world.keeper.request(read, partial(self._answer, LoadGeometryFromFile, respond))

    def _on_get(self, request: GetPlanningScene.Request, respond: _Respond) -> None:
        def write(view: Future[SceneView]) -> None:
            if view.exception():  # The editor is overrun. An empty answer would be a wrong one.
                return self._later(partial(self._on_get, request, respond))
            scene = self._world.scene_to_msg(view.result(), request.components.components)
            respond(GetPlanningScene.Response(scene=scene))

        self._world.view().add_done_callback(partial(self._workers.submit, write))

    def _on_save(self, request: SaveGeometryToFile.Request, respond: _Respond) -> None:
        def write(view: Future[SceneView]) -> None:
            try:
                scene_file.save(request.file_path_and_name, view.result())
            except MinkWarpError as error:
                self._answer(SaveGeometryToFile, respond, error)
            else:
                self._answer(SaveGeometryToFile, respond, None)

        self._world.view().add_done_callback(partial(self._workers.submit, write))

    def _later(self, work: Callable[[], None]) -> None:
        """Has the main thread do something, behind all that it has yet to do."""
        if executor := self._node.executor:
            executor.create_task(work)

    def _answer(self, kind: Any, respond: _Respond, error: Exception | None) -> None:
        if error:
            sentence = f"{kind.__name__} was refused, and nothing has changed: {error}."
            self._node.get_logger().error(sentence)
        respond(kind.Response(success=not error))
