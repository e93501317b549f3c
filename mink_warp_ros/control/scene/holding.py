"""Makes the `Attach` and `Detach` of a sequence in the scene, in turn with all other edits."""

from concurrent.futures import Future

import numpy as np

from mink_warp_ros.collision.obstacles import named_item
from mink_warp_ros.control.moves.steps.runner import Edit
from mink_warp_ros.control.scene.placement import Placement
from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.planning.sequence.segments import Attach, Detach


def change_hold(placement: Placement, robot: int, step: Edit, q: np.ndarray) -> Future[Edit]:
    """Has a robot take or leave a part, as that lies at q.

    Once that counts, the future gives the edit that would take it back.
    """
    editor, scene, done = placement.editor, placement.editor.scene, Future[Edit]()

    def edit() -> None:
        opposite: Edit = Detach(step.part)
        if hold := named_item(scene.snapshot.contents, step.part).hold_in(robot):
            touching = [scene.model.body(body).name for body in hold.touching]
            opposite = Attach(step.part, hold.link, touching)
        if isinstance(step, Attach):
            placement.grasp(step.part, robot, step.link, q, step.touching)
        else:
            placement.parts.detach(step.part, robot, q)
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
