"""`attach` and `allow_contact`: what each robot holds, and what it may touch."""

from collections.abc import Callable
from functools import partial
from typing import Any

from mink_warp_ros.control.scene import cameras
from mink_warp_ros.control.scene.holding import Hands
from mink_warp_ros.control.scene.placement import Placement
from mink_warp_ros.exceptions import InvalidArgument, MinkWarpError
from mink_warp_ros.model import units
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.core.rclpy_workarounds import create_deferred_service
from mink_warp_ros.nodes.messages.geometry import topic
from mink_warp_ros.srv import AllowContact, Attach

_WIDEST_MARGIN = 1.0  # Metres. More can only be meant in millimetres.

_Change = tuple[Callable[[], None], str]  # An edit of the scene, and the sentence that reports it.


class AttachServices:
    """Both services, for each robot. A request is answered once its edit has had its turn."""

    def __init__(self, context: Context) -> None:
        self._context = context
        node = context.node
        for index, robot in enumerate(context.robots):
            attach = partial(self._serve, Attach, partial(self._attach, index))
            allow = partial(self._serve, AllowContact, partial(self._allow, index))
            create_deferred_service(node, Attach, topic(robot, "attach"), attach)
            create_deferred_service(node, AllowContact, topic(robot, "allow_contact"), allow)

    def _serve(
        self, kind: Any, prepare: Callable[..., _Change], request: Any, respond: Callable[..., None]
    ) -> None:
        placement, sentence = self._context.placement, ""

        def finish(error: Exception | None) -> None:
            if placement and not error:
                placement.editor.announce()
            message = f"Refused: {error}." if error else sentence
            respond(kind.Response(success=not error, message=message))

        try:
            if placement is None:
                raise InvalidArgument(self._context.no_scene)
            edit, sentence = prepare(placement, request)
            placement.editor.submit(edit, finish)
        except MinkWarpError as error:
            finish(error)

    def _attach(self, robot: int, placement: Placement, request: Attach.Request) -> _Change:
        """A request with no link detaches. Either way, the part lies as at the measured state."""
        locator, controller, name = self._context.locator, self._context.controller, request.name
        link, *touching = (locator.link(robot, each) for each in (request.link, *request.touching))
        if link:
            cameras.refuse_holding(name)
        q = controller.measured_qpos(robot)
        if q is None or controller.measured_qpos(robot, locator.body(robot, link)) is None:
            raise InvalidArgument("the joint states that place the link have not arrived")
        hands = self._context.hands or Hands(placement)
        if link:
            grasp = partial(hands.attach, name, robot, link, q, touching)
            return grasp, f"'{name}' moves with '{link}'."
        detach = partial(hands.detach, name, robot, q)
        return detach, f"'{name}' is detached."

    def _allow(self, robot: int, placement: Placement, request: AllowContact.Request) -> _Change:
        locator, scene = self._context.locator, placement.editor.scene
        a, b = (
            locator.link(robot, name) if locator.body(robot, name) else name
            for name in (request.a, request.b)
        )
        if request.allow and not request.margin:
            cameras.refuse_touching(a, b)
            return partial(scene.allow, a, b, world=robot), f"'{a}' and '{b}' may touch."
        margin = request.margin or None
        if margin and margin > _WIDEST_MARGIN:
            raise units.millimetres(f"the margin is {margin:g} m", margin)

        def edit() -> None:
            with scene.edit():
                scene.forbid(a, b, world=robot)
                scene.set_margin(a, b, margin, world=robot)

        return edit, f"'{a}' and '{b}' are kept {f'{margin:g} m ' if margin else ''}apart."
