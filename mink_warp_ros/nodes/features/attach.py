"""`attach` and `allow_contact`: what each robot holds, and what it may touch."""

from collections.abc import Callable
from functools import partial
from typing import Any

from mink_warp_ros.exceptions import InvalidArgument, MinkWarpError
from mink_warp_ros.model import units
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.core.scene_updates import SceneEditor
from mink_warp_ros.nodes.features import point_cloud
from mink_warp_ros.nodes.messages.geometry import topic
from mink_warp_ros.srv import AllowContact, Attach

_WIDEST_MARGIN = 1.0  # m; more can only be meant in millimetres

_Change = tuple[Callable[[], None], str]  # an edit, and the sentence that reports it


class AttachServices:
    """A request waits its turn behind the obstacles that are being read."""

    def __init__(self, context: Context) -> None:
        self._context = context
        for index, robot in enumerate(context.robots):
            for kind, name, prepare in (
                (Attach, "attach", self._attach),
                (AllowContact, "allow_contact", self._allow),
            ):
                handle = partial(self._serve, kind.Response, partial(prepare, index))
                context.create_deferred_service(kind, topic(robot, name), handle)

    def _serve(
        self,
        response: type,
        prepare: Callable[[SceneEditor, Any], _Change],
        request: Any,
        respond: Callable[[Any], None],
    ) -> None:
        editor, sentence = self._context.editor, ""

        def finish(error: BaseException | None) -> None:
            if editor and not error:
                editor.announce()
            respond(
                response(success=not error, message=f"Refused: {error}." if error else sentence)
            )

        try:
            if editor is None:
                raise InvalidArgument(self._context.no_scene.rstrip("."))
            edit, sentence = prepare(editor, request)
            editor.submit(edit, finish)
        except MinkWarpError as error:
            finish(error)

    def _attach(self, robot: int, editor: SceneEditor, request: Attach.Request) -> _Change:
        locator, controller, name = self._context.locator, self._context.controller, request.name
        link, *touching = (locator.link(robot, each) for each in (request.link, *request.touching))
        if link and name == point_cloud.NAME:
            raise InvalidArgument(f"'{name}' is all that the camera sees, so it cannot be held")
        q = controller.measured_qpos(robot)
        if q is None or controller.measured_qpos(robot, locator.body(robot, link)) is None:
            raise InvalidArgument("the joint states that place the link have not arrived")
        placer = self._context.placer
        if not link:
            return partial(editor.scene.detach, name, q, world=robot), f"'{name}' is detached."

        def edit() -> None:
            editor.scene.attach(name, link, q, touching, world=robot)
            placer.note_grasp(name, robot)
            for listener in editor.after_attach:
                listener(robot, q)

        return edit, f"'{name}' moves with '{link}'."

    def _allow(self, robot: int, editor: SceneEditor, request: AllowContact.Request) -> _Change:
        locator, scene = self._context.locator, editor.scene
        a, b = (
            locator.link(robot, name) if locator.body(robot, name) else name
            for name in (request.a, request.b)
        )
        if request.allow and not request.margin:
            return partial(scene.allow, a, b, world=robot), f"'{a}' and '{b}' may touch."
        margin = request.margin or None
        if margin and margin > _WIDEST_MARGIN:
            raise units.millimetres(f"the margin is {margin:g} m", margin)

        def edit() -> None:
            with scene.edit():
                scene.forbid(a, b, world=robot)
                scene.set_margin(a, b, margin, world=robot)

        return edit, f"'{a}' and '{b}' are kept {f'{margin:g} m ' if margin else ''}apart."
