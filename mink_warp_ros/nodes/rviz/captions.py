"""The sentences that rviz shows above a robot."""

import textwrap
import time
from collections.abc import Iterator, Sequence

from visualization_msgs.msg import Marker

from mink_warp_ros.control.status import Code, Reason
from mink_warp_ros.nodes.rviz import shapes

READING_TIME = 4.0  # Seconds for which a refusal is still shown. It is the status for only one.
_WRAPPER = textwrap.TextWrapper(44, max_lines=6, placeholder=" ...", break_on_hyphens=False)
_AMBER = (1.0, 0.75, 0.1, 1.0)  # It stands out from the background, and from a white arm.
_ROUTINE = (Code.TRACKING, Code.REACHED)


class Troubles:
    """Picks the statuses of one controller's robots that are worth reading."""

    def __init__(self) -> None:
        self._refusals: dict[int, tuple[str, float]] = {}  # By robot: a sentence, and its end.

    def sentences(self, robot: int, code: Code, sentence: str) -> Iterator[str]:
        """Takes a robot's status. Yields a recent refusal, and the status unless all is well."""
        now = time.monotonic()
        if code == Code.REJECTED:
            self._refusals[robot] = sentence, now + READING_TIME
        refusal, until = self._refusals.get(robot, ("", 0.0))
        if now < until:
            yield refusal
        if code not in (*_ROUTINE, Code.REJECTED) and sentence != Reason.NO_TARGET.sentence:
            yield sentence


def caption(sentences: Sequence[str], foot: Sequence[float], size: float) -> Marker:
    """Returns a text that stands on the point `foot`, in letters that are `size` metres high."""
    # rviz's font has only ASCII.
    plain = (each.encode("ascii", "replace").decode() for each in sentences)
    lines = [line for each in plain for line in _WRAPPER.wrap(each)]
    text = shapes.marker(Marker.TEXT_VIEW_FACING, (0.5 * size, size, size), _AMBER)
    text.text = "\n".join(lines)  # `scale.x` is the width of a space.
    x, y, z = foot
    return shapes.placed(text, (1.0, 0, 0, 0, x, y, z + size * (0.5 * len(lines) + 1)))
