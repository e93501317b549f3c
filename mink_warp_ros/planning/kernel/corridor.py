"""Traced: how much of a corridor's room a point uses, and the step that leads into it.

Each bounded coordinate has a *band*: the strip inside its bound, or all of it if that is narrow. A
point's *use* is 0 short of the bands, and 1 on a bound.

For a proof, a coordinate's change over a small box of joint positions is its linear part plus a
remainder. With θ the sum of the hinges' changes, a joint's axis turns by at most θ. So the tool's
rotation differs from the linear part by θ²/2, and a point L from the axes by L θ²/2. The rates of
the coordinates are at most S times the angular velocity, and that map changes by at most 2 S² θ,
where S is sec β for Euler angles and below 1.8 for a rotation vector.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.jit import FLOAT32, Points, Scalar
from glass_kernels.lie.so3 import rodrigues
from glass_kernels.vectors import add, dot, mat_mul, mat_t_vec, norm, scale, sub, transpose

from ...model.frames import Frame
from ...model.joints import SLIDE, WXYZ
from ...model.kinematics import Kinematics, Matrix, Vector
from ...pose.descent import SIZE_PER_RADIAN, least_norm
from ..corridor import FREE, POSITION_BAND, TURN_BAND, ToolBounds
from ..space import Space
from .layout import Movable, single

WINDOW_SLACK = 1e-5
"""The rad or m by which a proof lets a joint pass its window, so that it may start on the edge."""

_KEPT = 0.7  # of a band, which a step leaves between the point and the bound
_WIDE = 1.5  # rad; no step aims for the middle of a wider tolerance
_LONGEST_TURN = 0.15  # rad: the θ up to which the remainders hold
_VECTOR_GAIN = 1.8  # S for a rotation vector
_ROUNDING = 4e-6  # of float32: in radians, and in robot lengths
_SOFTNESS, _CAUTION, _DROPPED = 1e-2, 0.05, 1e6  # see `step_into`
_LONGEST_STEP = 0.7  # rad
_STEPS = 4  # in a projection


class Row(NamedTuple):
    """One coordinate of a tool, for a step. Lengths are scaled to compare with radians."""

    error: Scalar  # to where it is aimed
    jacobian: Vector
    band: Scalar
    counts: Scalar  # whether it is off its aim, or has too little room to be left out


class BoundedTool:
    """A tool's coordinates under its bounds, with their Jacobians, at one configuration."""

    def __init__(self, space: Space, at: Kinematics, frame: Frame, bounds: ToolBounds) -> None:
        self._space, self._body, (self._place, self._turn) = space, frame.body, bounds
        pose, region, turn = at.pose(frame), bounds.position.region, bounds.turn
        point = pose.apply(bounds.position.point)
        self._world = at.world_jacobian(frame.body, point)
        jacobian = [space.group.reduce(row) for row in self._world]
        self._position = mat_t_vec(region.rotation, sub(point, region.position))
        self._linear = mat_mul(transpose(region.rotation), jacobian[:3])
        rotation = mat_mul(mat_mul(turn.before, pose.rotation), turn.after)
        angles = jit.choose(turn.is_euler != 0.0, _euler(rotation), _rotation_vector(rotation))
        self._angles, rates, self._cosine = angles
        self._angular = mat_mul(mat_mul(rates, turn.before), jacobian[3:])

    def use(self, step: Vector, spread: Vector) -> Scalar:
        """Returns a bound on the use at each x + s · step + e, with |s| ≤ 1 and |e| ≤ spread."""
        space, place, turn = self._space, self._place, self._turn
        sizes = [abs(along) + aside for along, aside in zip(step, spread)]
        theta, stray = space.turning(sizes, self._body), space.turning(spread, self._body)
        slid = self._sliding(sizes)
        lever = 1.2 * (reduce(jit.maximum, map(norm, transpose(self._world[:3]))) + slid)
        rest = lever * (stray + 0.5 * theta * theta) + self._sliding(spread) + theta * slid
        rest += _ROUNDING * space.size
        shifts = [dot(row, step) for row in self._linear]
        uses = [
            _use(abs(x) + abs(shift) + rest, half, POSITION_BAND)
            for x, shift, half in zip(self._position, shifts, place.halves)
        ]
        ends = (add(self._position, scale(sign, shifts)) for sign in (1.0, -1.0))
        radial = reduce(jit.maximum, map(self._radial, ends))  # A norm is convex.
        uses.append(_use(radial + rest, place.radius, POSITION_BAND))

        secant = 1.0 / jit.maximum(self._cosine - theta, 1e-6)
        gain = jit.select(turn.is_euler != 0.0, secant, _VECTOR_GAIN)
        rest = jit.minimum(gain * (stray + _ROUNDING + 1.5 * gain * theta * theta), math.tau)
        for angle, row, tolerance in zip(self._angles, self._angular, turn.tolerances):
            most = jit.minimum(abs(angle) + abs(dot(row, step)) + rest, math.tau)
            uses.append(_use(most, tolerance, TURN_BAND))
        return jit.select(theta <= _LONGEST_TURN, reduce(jit.maximum, uses, 0.0), math.inf)

    def exact_use(self) -> Scalar:
        """Returns the use at the configuration itself, with nothing added for rounding."""
        place, turn = self._place, self._turn
        uses = [_use(abs(x), h, POSITION_BAND) for x, h in zip(self._position, place.halves)]
        uses += [_use(abs(x), h, TURN_BAND) for x, h in zip(self._angles, turn.tolerances)]
        return reduce(
            jit.maximum, uses, _use(self._radial(self._position), place.radius, POSITION_BAND)
        )

    def rows(self, share: Scalar = 1.0) -> list[Row]:
        """Returns six rows that aim inside the bands. A `share` below 1 aims nearer the middle."""
        place, per_metre = self._place, 1.0 / (SIZE_PER_RADIAN * self._space.size)
        inner = share * _aim(place.radius, POSITION_BAND)
        shrunk = jit.minimum(inner / (self._radial(self._position) + 1e-12), 1.0)
        rows = []
        for x, jacobian, half, flag in zip(self._position, self._linear, place.halves, place.round):
            room = jit.minimum(half, jit.select(flag != 0.0, place.radius, half))
            edge = jit.select(half < FREE, share, 1.0) * _aim(half, POSITION_BAND)
            error = jit.clip(jit.select(flag != 0.0, shrunk * x, x), -edge, edge) - x
            counts = (error != 0.0) | (room <= POSITION_BAND)
            band = per_metre * jit.minimum(room, POSITION_BAND)
            rows.append(Row(per_metre * error, scale(per_metre, jacobian), band, counts))
        for x, jacobian, room in zip(self._angles, self._angular, self._turn.tolerances):
            edge = jit.select(room < _WIDE, share, 1.0) * _aim(room, TURN_BAND)
            error = jit.clip(x, -edge, edge) - x
            counts = (error != 0.0) | (room <= TURN_BAND)
            rows.append(Row(error, jacobian, jit.minimum(room, TURN_BAND), counts))
        return rows

    def _radial(self, position: Vector) -> Scalar:
        return norm([flag * x for flag, x in zip(self._place.round, position)])

    def _sliding(self, sizes: Vector) -> Scalar:
        """Returns a bound in metres on what the slides add, if each joint moves by its size."""
        group = self._space.group
        step = group.expand(sizes)
        return sum(abs(step[j.dof]) for j in group.tree.above(self._body) if j.type == SLIDE)


class Windows:
    """The joints' windows, as in `Corridor.windows`, inside what `movable` allows."""

    def __init__(self, space: Space, movable: Movable, middles: Vector, halves: Vector) -> None:
        self._ranges, self.movable = space.group.ranges, movable
        self._middles, self.halves = middles, halves

    def offsets(self, x: Vector) -> list[Scalar]:
        """Returns each joint's position less its window's middle."""
        return [r.difference(*both) for r, *both in zip(self._ranges, x, self._middles)]

    def clip(self, x: Vector) -> list[Scalar]:
        moves = [jit.clip(d, -half, half) - d for d, half in zip(self.offsets(x), self.halves)]
        return self.movable.clip(add(x, moves), jit.precision())

    def blocks(self, x: Vector, pull: Vector) -> list[Scalar]:
        """Returns for each joint whether it is held, or `pull` presses it into an end."""
        probe = [value + jit.copysign(1e-5, sign) for value, sign in zip(x, pull)]
        return [abs(a - b) < 5e-6 for a, b in zip(self.clip(probe), x)]


def step_into(rows: Sequence[Row], windows: Windows, x: Vector) -> list[Scalar]:
    """Returns x after one damped least-squares step on some rows.

    A row yields in proportion to its band, so an arm with few joints uses the room that it has.
    """
    narrowest = reduce(jit.minimum, [row.band for row in rows])
    caution = _CAUTION * sum((row.error * narrowest / row.band) ** 2 for row in rows)
    caution += 100.0 * jit.epsilon()
    diagonal = [
        jit.select(row.counts, caution + _SOFTNESS * (row.band / TURN_BAND) ** 2, _DROPPED)
        for row in rows
    ]
    weighted = [row.error / entry for row, entry in zip(rows, diagonal)]
    blocked = windows.blocks(x, mat_t_vec([row.jacobian for row in rows], weighted))
    jacobian = [[jit.select(b, 0.0, j) for b, j in zip(blocked, row.jacobian)] for row in rows]
    change = least_norm(jacobian, [row.error for row in rows], diagonal)
    shorter = jit.minimum(_LONGEST_STEP / (norm(change) + 1e-12), 1.0)
    return windows.clip(add(x, scale(shorter, change)))


class CorridorLimit:
    """The constraint that keeps a motion in a corridor. It takes the place of a `TiltLimit`.

    What that calls a tilt is here the use, times `limit`.
    """

    def __init__(
        self,
        space: Space,
        movable: Movable,
        q0: Vector,
        corridor: tuple[Points, Points],
        limit: Scalar,
    ) -> None:
        self._space, self._movable, self._q0, self._corridor = space, movable, q0, corridor
        self.limit, self.applies = limit, limit < 2.0

    @jit.subroutine
    def tilt(self, x: Vector, step: Vector, spread: Vector) -> Scalar:
        """Returns a bound on it at each x + s · step + e, with |s| ≤ 1 and |e| ≤ spread."""
        use = reduce(jit.maximum, [tool.use(step, spread) for tool in self._tools(x)])
        windows = self._windows()
        for offset, half, along, aside in zip(windows.offsets(x), windows.halves, step, spread):
            use = jit.select(abs(offset) + abs(along) + aside <= half + WINDOW_SLACK, use, math.inf)
        return self.limit * use

    def tilt_at(self, x: Vector) -> Scalar:
        still = [jit.varying(0.0)] * len(x)
        return self.tilt([jit.varying(value) for value in x], still, still)

    @jit.subroutine
    def project(self, x: Vector) -> list[Scalar]:
        """Returns a point near x and within the windows, that is nearer to the corridor."""
        point = [jit.Variable(value, FLOAT32) for value in self._windows().clip(x)]
        for _ in jit.span(_STEPS):
            x = [entry.value for entry in point]
            rows = [row for tool in self._tools(x) for row in tool.rows()]
            for entry, value in zip(point, step_into(rows, self._windows(), x)):
                entry.value = value
        return [entry.value for entry in point]

    def _windows(self) -> Windows:
        return Windows(self._space, self._movable, *(single(self._corridor[1][i]) for i in (0, 1)))

    def _tools(self, x: Vector) -> list[BoundedTool]:
        space, at = self._space, self._space.kinematics(x, self._q0)
        bounds = (ToolBounds.of(single(self._corridor[0][i])) for i in range(len(space.tools)))
        return [BoundedTool(space, at, *both) for both in zip(space.tools, bounds)]


def _use(size: Scalar, bound: Scalar, band: float) -> Scalar:
    return 1.0 - (bound - size) / jit.minimum(bound, band)


def _aim(bound: Scalar, band: float) -> Scalar:
    return bound - _KEPT * jit.minimum(bound, band)


def _euler(r: Matrix) -> tuple[list[Scalar], list[list[Scalar]], Scalar]:
    """Returns the xyz angles, the map from angular velocity to their rates, and cos β."""
    cosine = norm([r[1][2], r[2][2]])
    secant = 1.0 / jit.maximum(cosine, 1e-6)
    sin, cos = -r[1][2] * secant, r[2][2] * secant  # of α
    angles = [
        jit.atan2(-r[1][2], r[2][2]),
        jit.atan2(r[0][2], cosine),
        jit.atan2(-r[0][1], r[0][0]),
    ]
    spin = [0.0, -sin * secant, cos * secant]
    return angles, [list(sub((1.0, 0.0, 0.0), scale(r[0][2], spin))), [0.0, cos, sin], spin], cosine


def _rotation_vector(r: Matrix) -> tuple[list[Scalar], list[list[Scalar]], Scalar]:
    """Returns the same for the rotation vector, which has no β."""
    w, *v = quaternion = glass.rot_to_quat(r, layout=WXYZ)
    vector = glass.quat_log(quaternion, layout=WXYZ)
    # The inverse of the left Jacobian. GLASS's branches, and so could not be uniform.
    square = dot(vector, vector)
    closed = (1.0 - 0.5 * w * jit.sqrt(square) / (norm(v) + 1e-12)) / (square + 1e-12)
    rates = rodrigues(vector, -0.5, jit.select(square < 0.1, 1.0 / 12.0 + square / 720.0, closed))
    return list(vector), [list(row) for row in rates], 1.0
