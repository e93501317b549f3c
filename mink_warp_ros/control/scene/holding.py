"""Makes the `Attach` and `Detach` of a sequence in the scene, in turn with all other edits."""

from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np

from mink_warp_ros.collision.obstacles import named_item
from mink_warp_ros.collision.snapshot.placement import Hold
from mink_warp_ros.control.moves.steps.runner import Edit
from mink_warp_ros.control.scene.placement import Placement
from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.planning.sequence.segments import Attach, Detach


class Hands:
    """Takes and leaves parts for the robots of a scene. Call it where the scene may be edited."""

    def __init__(self, placement: Placement) -> None:
        self.placement = placement

    def hold(self, name: str, robot: int) -> Hold | None:
        """Returns how a robot holds a part, if it does."""
        return named_item(self.placement.editor.scene.snapshot.contents, name).hold_in(robot)

    def attach(
        self, name: str, robot: int, link: str, q: np.ndarray, touching: Sequence[str]
    ) -> None:
        self.placement.grasp(name, robot, link, q, touching)

    def detach(self, name: str, robot: int, q: np.ndarray) -> None:
        self.placement.parts.detach(name, robot, q)


def change_hold(
    placement: Placement, robot: int, step: Edit, q: np.ndarray, hands: Hands | None = None
) -> Future[Edit]:
    """Has a robot take or leave a part, as that lies at q. A group has `hands` of its own.

    Once that counts, the future gives the edit that would take it back.
    """
    editor, scene, done = placement.editor, placement.editor.scene, Future[Edit]()
    own = hands or Hands(placement)

    def edit() -> None:
        opposite: Edit = Detach(step.part)
        if hold := own.hold(step.part, robot):
            touching = [scene.model.body(body).name for body in hold.touching]
            opposite = Attach(step.part, hold.link, touching)
        if isinstance(step, Attach):
            own.attach(step.part, robot, step.link, q, step.touching)
        else:
            own.detach(step.part, robot, q)
        editor.announce()
        done.set_result(opposite)

    def finish(error: Exception | None) -> None:
        if error:
            done.set_exception(error)

    try:
        editor.submit(edit, finish)
    except MinkWarpError as error:
        finish(error)
    return done
