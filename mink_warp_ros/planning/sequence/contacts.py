"""Follows the parts through a sequence: what holds each, and when it may touch what."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ...collision.obstacles import named_item
from ...collision.snapshot.placement import Hold
from ...exceptions import InvalidArgument, MinkWarpError
from ..assumptions import Scenes
from ..space import Space
from .legs import Leg, in_segment
from .segments import Attach, Detach


def note_contacts(space: Space, scenes: Scenes, legs: Sequence[Leg]) -> None:
    """Fills in each leg's carrier and contacts. Raises for a part that is unknown, or not held."""
    holds = dict[str, Hold | None]()
    for i, leg in enumerate(legs):
        if not leg.part:
            continue
        try:
            item = named_item(scenes.base.contents, leg.part)
            hold = holds.setdefault(leg.part, scenes.placement((), leg.part)[0])
            if leg.kind is Attach and item.shape == "plane":
                raise InvalidArgument(f"{leg.part!r} would be an attached plane: use a box")
            if leg.kind is not Attach and not hold:
                raise InvalidArgument(f"{leg.part!r} is not held here: put an Attach before it")
            leg.carrier = _carrier(space, leg.hold or hold)
            if not leg.is_stop:
                if leg.carrier is None:
                    raise InvalidArgument(f"{leg.part!r} does not move as one with any frame")
                leg.given = np.arange(len(space.tools)) == leg.carrier
                continue
        except MinkWarpError as error:
            raise in_segment(error, leg.index, leg.kind) from None
        holds[leg.part] = leg.hold
        before, after = (
            [*_until_moving(legs[j] for j in way)]
            for way in (range(i - 1, -1, -1), range(i + 1, len(legs)))
        )
        _let_touch(before, leg.part, leg.hold)
        _let_touch(after, leg.part, hold)
        for each in after if leg.hold else before:
            if each.kind in (Attach, Detach) and each.part == leg.part:
                break
            if leg.hold:
                each.lifts += (leg.part,)
            else:
                each.sets_down += (leg.part,)


def _until_moving(legs: Iterable[Leg]) -> Iterator[Leg]:
    """Yields legs, up to and with the first in which the arm moves."""
    for leg in legs:
        yield leg
        if not leg.is_stop:
            return


def _let_touch(legs: Sequence[Leg], part: str, hold: Hold | None) -> None:
    """Lets a hold's links touch a part in some legs. A planned way must go round it."""
    pairs = [(part, body) for body in sorted(hold.touching)] if hold else []
    for leg in legs:
        if not leg.is_free:
            leg.touching += tuple(pair for pair in pairs if pair not in leg.touching)


def _carrier(space: Space, hold: Hold | None) -> int | None:
    """Returns the index of the frame that the planned joints move as one with a link, if any."""
    assert hold
    planned = set(space.group.joints + space.group.followers)
    joints = [
        planned.intersection(space.group.tree.above(frame.body))
        for frame in (*space.tools, hold.frame)
    ]
    return joints.index(joints[-1]) if joints[-1] in joints[:-1] else None
