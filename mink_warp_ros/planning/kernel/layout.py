"""The planning kernel's inputs and its workspace, which is allocated once."""

import enum
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import FLOAT32, FLOAT64, INT, Scalar

from ...model.kinematics import Vector

MAX_NODES = 16_384  # in each of the search's two trees
MAX_CORNERS = 512  # of a path
MAX_KNOTS = 4 * MAX_CORNERS
MAX_CANDIDATES = 256  # goals that one launch is offered
MAX_GOALS = 15  # those of them that it keeps
MAX_STRETCHES = MAX_CANDIDATES // 2  # that one launch proves: their ends are the candidates
VERSIONS = 48  # of a path, kept while it is improved
WIDEST = 16  # lanes


class Mode(enum.IntEnum):
    """What a launch is to do."""

    PATH = 0  # find a short path from the start to one of the candidates
    MOTION = 1  # the same for a quick motion, and write its knots
    CERTIFY = 2  # prove the given knots clear


class PlannerSettings(NamedTuple):
    """The planner's tuning. Lengths are shares of the robot's size."""

    stride: float = 0.85  # rad: the longest edge of a tree
    domain: float = 1.0  # of `Space.width`: the reach of a node that has met an obstacle
    first_spread: float = 0.25  # of the joints' ranges: how far samples first stray from the line
    spreading: float = 1000  # iterations in which that grows by the whole ranges
    sliding: float = 0.5  # the share of steps that are those of `sliding.py`
    spacing: float = 0.058  # between the samples of an edge
    padding: float = 0.003  # kept beyond the margin while sampling, so that certifying is quick
    fading: float = 0.15  # the distance over which the padding fades, at an end that lacks it
    patience: float = 600  # iterations of the search before it first lowers the padding
    path_moves: float = 70  # random changes that are tried on a path
    path_gain: float = 0.1  # rad: the least that such a change must save
    path_search_gain: float = 1.7  # rad that a further search must be able to save
    motion_moves: float = 70  # these three are the same for a motion, in seconds
    motion_gain: float = 0.02
    motion_search_gain: float = 0.3
    searches: float = 8  # the most for one request; the best result counts


class Request(NamedTuple):
    """The numbers of one launch. Times are those of `time.monotonic`."""

    order: Scalar
    seed: Scalar
    count: Scalar  # of candidates, or of knots to certify
    iterations: Scalar  # the most that a search may take
    level: Scalar  # the chord of the angle that a tool may tilt; 2 or more is any
    improve_until: Scalar  # when to stop improving
    deadline: Scalar  # when to give up
    share: Scalar  # of the room that a proof usually asks for
    stretches: Scalar  # how many there are to certify


class Report(NamedTuple):
    """What a launch found."""

    status: Scalar
    count: Scalar  # of the corners or knots of the result; after a proof, see `Engine.crowding`
    widening: Scalar  # these two are the result's `Reach`
    easing: Scalar
    stopped: Scalar  # the rest are as in `Curve`
    ran_out: Scalar
    check: Scalar
    other: Scalar


class Span(NamedTuple):
    """A stretch that is to be certified, by places on the `Curve`."""

    start: Scalar
    end: Scalar
    first: Scalar  # only the part from here to `last` is proved
    last: Scalar
    widening: Scalar  # these two are the stretch's `Reach`
    easing: Scalar


class Points:
    """Vectors of one length, in a `jit.Array`."""

    def __init__(self, count: int, width: int, kind: jit.Kind = FLOAT64) -> None:
        self.count, self.width = count, width
        self.array = jit.Array(max(count * width, WIDEST), kind)

    def __getitem__(self, index: Scalar) -> list[Scalar]:
        return [self.array[index * self.width + i] for i in range(self.width)]

    def __setitem__(self, index: Scalar, values: Vector) -> None:
        for i, value in enumerate(values):
            self.array[index * self.width + i] = value


class Exchange:
    """The arrays that the host and the kernel both use, for a group of n joints."""

    def __init__(self, nq: int, n: int) -> None:
        self.request = Points(1, len(Request._fields))
        self.effort = Points(1, len(PlannerSettings._fields), FLOAT32)
        self.report = Points(1, len(Report._fields))
        self.q0 = Points(2, nq)  # the start, and where the tools count as level
        self.up, self.held = Points(1, 3), Points(1, n)  # as in `Conditions`
        self.limits = Points(3, n)  # of velocity, acceleration and jerk
        self.candidates = Points(MAX_CANDIDATES, n)
        self.weights = Points(
            MAX_CANDIDATES, 1
        )  # by which the cost of a motion to each is multiplied
        self.spans = Points(MAX_STRETCHES, len(Span._fields))
        self.corners = Points(MAX_CORNERS, n)
        self.knots = Points(MAX_KNOTS, 1 + 3 * n)  # time, positions, velocities, accelerations

    def live_request(self) -> Request:
        """In a trace: the request. Its times are read at each use, so the host can end a launch."""

        def live(name: str) -> property:
            return property(lambda _: self.request.array[Request._fields.index(name)])

        class Live(Request):
            improve_until, deadline = live("improve_until"), live("deadline")

        return Live(*self.request[0])


class Workspace:
    """One set of a kernel's arrays. A view of each `Points` of `shared` is an attribute."""

    def __init__(self, kernel: jit.Kernel, shared: object) -> None:
        arrays = {key: key.allocate() for key in kernel.graph.arrays if isinstance(key, jit.Array)}
        self.program = jit.Program(kernel, arrays, 1)
        for name, points in vars(shared).items():
            rows = arrays.get(points.array, points.array.allocate())[: points.count * points.width]
            setattr(self, name, rows.reshape(points.count, points.width))

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> np.ndarray: ...


class Rng:
    """In a trace: a sequence of random numbers that depends only on the seed."""

    def __init__(self, seed: Scalar) -> None:
        self._state = jit.Variable(jit.random_bits(jit.cast(seed, INT)))

    def bits(self) -> Scalar:
        """32 random bits."""
        self._state.value += 1
        return jit.random_bits(self._state.value)

    def uniform(self) -> Scalar:
        """A number in [0, 1)."""
        return jit.cast(self.bits() >> 8, FLOAT32) * 2.0**-24

    def below(self, count: Scalar) -> Scalar:
        """A whole number from 0 to count − 1."""
        return jit.cast(self.uniform() * jit.cast(count, FLOAT32), INT)


def single(x: Vector) -> list[Scalar]:
    """A vector in float32."""
    return [jit.cast(value, FLOAT32) for value in x]


def double(x: Vector) -> list[Scalar]:
    """A vector in float64."""
    return [jit.cast(value, FLOAT64) for value in x]
