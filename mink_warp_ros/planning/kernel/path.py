"""A path that is straight between its corners, with its earlier versions."""

from glass_kernels import jit
from glass_kernels.jit import FLOAT64, INT, Points, Scalar
from glass_kernels.vectors import norm, sub

from ...model.kinematics import Vector
from .layout import MAX_CORNERS, MAX_GOALS, VERSIONS, Movable
from .validity import Validity

_SLOT = MAX_CORNERS + 1


class Path:
    """The versions of a path. Version `latest` is the path, and the next is the draft of a change.

    Corners are float64, so that the ends are exact, and they are within the joints' ranges.

    Attributes:
        goals: For each version, the index of the end that it leads to.
        weights: For each end, the factor on the cost of a motion to it.
    """

    def __init__(self, validity: Validity, movable: Movable) -> None:
        self._ends, self._movable = validity.ends, movable
        self._corners = Points((VERSIONS + 1) * _SLOT, validity.space.n)
        self.weights = jit.Array(1 + MAX_GOALS, FLOAT64)
        self.counts, self.goals = jit.Array(VERSIONS + 1, INT), jit.Array(VERSIONS + 1, INT)
        self.latest = jit.Variable(0)

    def corner(self, version: Scalar, index: Scalar) -> list[Scalar]:
        return self._corners[version * _SLOT + index]

    def put(self, version: Scalar, index: Scalar, x: Vector) -> None:
        """Set a corner between the ends."""
        self._corners[version * _SLOT + index] = self._movable.clip(x, FLOAT64)

    def set_goal(self, version: Scalar, goal: Scalar) -> None:
        """Put a version's last corner at one of the ends."""
        self.goals[version] = goal
        self._corners[version * _SLOT + self.counts[version] - 1] = self._ends[goal]

    @jit.subroutine
    def restart(self, count: Scalar, goal: Scalar) -> None:
        """Make version 0 the path, with the corners that were put there between these ends."""
        self.latest.value, self.counts[0], self._corners[0] = 0, count, self._ends[0]
        self.set_goal(0, goal)

    @jit.subroutine
    def draft(self, first: Scalar, removed: Scalar, added: Scalar) -> None:
        """Copy the path to the draft, with room for `added` corners in place of `removed`."""
        old = self.latest.value
        count = self.counts[old] - removed + added
        self.counts[old + 1], self.goals[old + 1] = count, self.goals[old]
        self._copy(old * _SLOT, (old + 1) * _SLOT, first)
        kept = count - first - added
        self._copy(old * _SLOT + first + removed, (old + 1) * _SLOT + first + added, kept)

    def adopt(self) -> None:
        """Make the draft the path. When there are too many versions, every other is forgotten."""
        self.latest.value += 1
        with jit.when(self.latest.value == VERSIONS):
            for i in jit.span(VERSIONS // 2):
                old, new = 2 * i + 2, i + 1
                self.counts[new], self.goals[new] = self.counts[old], self.goals[old]
                self._copy(old * _SLOT, new * _SLOT, self.counts[old])
            self.latest.value = VERSIONS // 2

    @jit.subroutine
    def rebase(self, repeat: Scalar) -> None:
        """Forget the older versions. With `repeat` 2, each corner between the ends is doubled."""
        self.draft(0, 0, 0)
        source = self.latest.value + 1
        inner = self.counts[source] - 2
        for i in jit.span(inner * repeat):
            self._copy(source * _SLOT + 1 + i // repeat, 1 + i, 1)
        self.restart(inner * repeat + 2, self.goals[source])

    def length(self, version: Scalar) -> Scalar:
        """Returns the sum of a version's edge lengths, in rad or m."""
        total = jit.Variable(0.0, FLOAT64)
        for i in jit.span(self.counts[version] - 1):
            total.value += norm(sub(self.corner(version, i + 1), self.corner(version, i)))
        return total.value

    def _copy(self, source: Scalar, target: Scalar, count: Scalar) -> None:
        for i in jit.span(count):
            self._corners[target + i] = self._corners[source + i]
