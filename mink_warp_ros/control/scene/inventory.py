"""What a scene holds for one robot, as plain values: obstacles, attachments and rules."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mink_warp_ros.collision.snapshot.rules import ALLOWED, USUAL
from mink_warp_ros.collision.snapshot.snapshot import Snapshot
from mink_warp_ros.planning.cell.pairs import is_away
from mink_warp_ros.transforms import WxyzXyz

_NO_POINTS, _NO_TRIANGLES = np.zeros((0, 3), np.float32), np.zeros((0, 3), np.uint32)


class Listed(NamedTuple):
    """An obstacle. Its `size` has full lengths, as the node's parameters give them."""

    name: str
    shape: str
    size: list[float]
    pose: WxyzXyz  # in `link`, or without one in the model's coordinates
    link: str
    holder: int  # the robot whose link that is
    touching: list[str]
    points: np.ndarray  # (n, 3) of a mesh or a cloud, in the frame of `pose`
    triangles: np.ndarray


class Rule(NamedTuple):
    """Two links or obstacles that may touch, or else are kept `margin` metres apart."""

    a: str
    b: str
    allow: bool
    margin: float


def obstacles(snapshot: Snapshot, robot: int) -> Iterator[Listed]:
    """Yields the obstacles in the order in which they were added."""
    model = snapshot.robot.model
    for name, item in snapshot.items.merged().items():
        holder = robot
        if is_away(item.pose_in(robot)):  # Another robot of the cell has it.
            holder = next((other for other in range(item.width) if item.hold_in(other)), robot)
        hold, data = item.hold_in(holder), item.obstacle.data
        radii = int(item.shape != "box")  # The scene keeps every other length as its half.
        size = [*item.size[:radii], *(2.0 * half for half in item.size[radii:])]
        touching = [model.body(body).name for body in sorted(hold.touching)] if hold else []
        if item.shape != "mesh":
            data = _NO_POINTS if data is None else data, _NO_TRIANGLES
        link = hold.link if hold else ""
        yield Listed(name, item.shape, size, item.pose_in(holder), link, holder, touching, *data)


def rules(snapshot: Snapshot, robot: int) -> Iterator[Rule]:
    """Yields the pairs that have a rule or a margin of their own. A link comes first in each."""
    model, now = snapshot.robot.model, snapshot.contents
    for pair in {**now.rules, **now.pair_margins}:
        rule, own = now.rules.get(pair, USUAL), now.pair_margins.get(pair)
        entry = rule[min(robot, len(rule) - 1) :][:1]
        margin = float(own.entries[min(robot, len(own.entries) - 1)]) if own else 0.0
        if entry != USUAL or margin:
            ends = sorted(pair, key=lambda end: (isinstance(end, str), end))
            a, b = (end if isinstance(end, str) else model.body(end).name for end in ends)
            yield Rule(a, b, entry == ALLOWED, 0.0 if entry == ALLOWED else margin or now.margin)
