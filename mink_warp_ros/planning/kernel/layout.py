"""The planning kernel's inputs and outputs, the sizes of its arrays, and helpers to read them.

A *point* has a position for each of the n planned joints. A path is straight between its *corners*.
A motion is cubic between its *knots*.
"""

import enum
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import FLOAT32, FLOAT64, Points, Scalar

from ...model.group import JointGroup
from ...model.kinematics import Matrix, Vector
from ...runtime.cancel import is_stopped
from ..corridor import WIDTH

MAX_NODES = 16_384  # in each of the search's two trees
MAX_CORNERS = 512  # of a path
MAX_KNOTS = 4 * MAX_CORNERS
MAX_CANDIDATES = 256  # goals that one launch is offered
MAX_GOALS = 15  # candidates that it keeps
MAX_STRETCHES = MAX_CANDIDATES // 2  # in one proof; `candidates` holds their two ends
VERSIONS = 48  # of a path, kept while it is improved
WIDEST = 16  # the most SIMD lanes on any CPU


class Mode(enum.IntEnum):
    """What a launch is to do."""

    PATH = 0  # find a short path to one of the candidates, and write its corners as knots
    MOTION = 1  # the same for a quick motion
    CERTIFY = 2  # prove the given knots clear


class Request(NamedTuple):
    """The scalar inputs of one launch. Times are those of `time.monotonic`."""

    mode: Scalar  # a `Mode`
    seed: Scalar
    count: Scalar  # of candidates, or of knots to certify
    iterations: Scalar  # the most that a search may take
    level: Scalar  # 2 sin(θ/2), where θ is the most that a tool may tilt; 2 or more is no limit
    improve_until: Scalar  # when to stop improving
    deadline: Scalar  # when to give up
    share: Scalar  # the fraction of each margin that a proof asks for
    effort: Scalar  # from 0: how much work goes into a better result, where 1 is the usual
    hurry: Scalar  # from when the effort is 0
    stretches: Scalar  # how many there are to certify


class Report(NamedTuple):
    """The scalar outputs of one launch."""

    status: Scalar  # a `PlanStatus`
    count: Scalar  # of the result's knots; after a proof, see `Launcher.crowding`
    widening: Scalar  # these two are the result's `Reach`
    easing: Scalar
    stopped: Scalar  # the rest say where and why a proof ended: see `Curve`
    ran_out: Scalar
    check: Scalar
    other: Scalar


class Span(NamedTuple):
    """A stretch to be certified, between places on the `Curve`: a piece's index plus 0 to 1."""

    start: Scalar
    end: Scalar
    first: Scalar  # only the part from here to `last` is proved
    last: Scalar
    widening: Scalar  # these two are the stretch's `Reach`
    easing: Scalar


class Exchange:
    """The arrays that the host and the kernel both use, for a group of n joints.

    With `bounded` tools, it also holds the arrays of a `Corridor`.
    """

    def __init__(self, nq: int, n: int, bounded: int = 0) -> None:
        self.request = Points(1, len(Request._fields))
        self.report = Points(1, len(Report._fields))
        self.q0 = Points(2, nq)  # the start, and where the tools count as level
        self.up, self.held = Points(1, 3), Points(1, n)  # as in `Conditions`
        self.limits = Points(3, n)  # of velocity, acceleration and jerk
        self.candidates = Points(MAX_CANDIDATES, n)
        self.weights = Points(MAX_CANDIDATES, 1)  # the factor on the cost of each candidate
        self.spans = Points(MAX_STRETCHES, len(Span._fields))
        self.knots = Points(MAX_KNOTS, 1 + 3 * n)  # time, positions, velocities, accelerations
        if bounded:
            self.bounds, self.windows = Points(bounded, WIDTH), Points(2, n)


class Movable:
    """The joints' freedom in one launch. Those whose flag in `held` is not 0 stay at `x0`."""

    def __init__(self, group: JointGroup, held: Vector, x0: Vector) -> None:
        self._ranges, self._x0 = group.ranges, x0
        self.held = [flag != 0.0 for flag in held]

    def hold(self, x: Vector, kind: jit.Kind = jit.FLOAT32) -> list[Scalar]:
        """Returns x with the held joints at `x0`. `kind` is the precision of x."""
        return list(map(jit.select, self.held, [jit.cast(start, kind) for start in self._x0], x))

    def clip(self, x: Vector, kind: jit.Kind = jit.FLOAT32) -> list[Scalar]:
        """Returns x with the held joints at `x0`, and the others inside their ranges."""
        return self.hold([r.clip(value) for r, value in zip(self._ranges, x)], kind)

    def columns(self, jacobian: Matrix) -> list[list[Scalar]]:
        """Returns a Jacobian with zeros in the columns of the held joints."""
        return [[jit.select(held, 0.0, x) for held, x in zip(self.held, row)] for row in jacobian]


def is_past(time: Scalar) -> Scalar:
    """Returns whether a time of `Request` has passed. Once the stop flag is set, all have."""
    return (jit.clock() >= time) | is_stopped()


def single(x: Vector) -> list[Scalar]:
    """Returns a vector in float32."""
    return [jit.cast(value, FLOAT32) for value in x]


def double(x: Vector) -> list[Scalar]:
    """Returns a vector in float64."""
    return [jit.cast(value, FLOAT64) for value in x]
