"""Puts the robots of a fleet into one cell, as the parameters say."""

from collections.abc import Sequence

import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.cell.cell import Cell
from mink_warp_ros.control.controller import Controller
from mink_warp_ros.nodes.parameters import Values


def join_cell(
    controller: Controller,
    scene: CollisionScene | None,
    robots: Sequence[str],
    base_poses: np.ndarray,
    values: Values,
) -> Cell | None:
    """Returns the fleet's cell, or None where there is nobody to avoid or nothing is checked."""
    if not (scene and len(robots) > 1 and values["avoid_each_other"]):
        return None
    controller.join(cell := Cell(), [robot.strip("/") for robot in robots], base_poses)
    return cell
