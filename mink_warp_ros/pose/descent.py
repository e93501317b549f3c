"""One attempt of pose IK: damped Gauss-Newton steps from one start, until it succeeds or stalls.

The cost is ``eᵀ D⁻¹ e``, where the diagonal D makes lengths comparable with angles, and a step is
``Δq = Jᵀ (J Jᵀ + λ D)⁻¹ e``. The damping λ follows the cost, so steps are cautious far away and
converge quadratically close by. A joint that the gradient presses into a limit is left out of J.

Where no configuration meets the target exactly, the least cost splits the error between position
and orientation. So once the one with the looser tolerance is within it, its entries of D are
multiplied by `slack`. It then costs less, and the other can reach its tighter tolerance.
"""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.gauss_newton import solve_symmetric
from glass_kernels.jit import Scalar, is_zero
from glass_kernels.vectors import dot, identity, neg, sub, transpose

from ..model.constraints import constraints_on
from ..model.goal import FrameGoal
from ..model.group import JointGroup
from ..model.joints import FREE, HINGE, WXYZ, Joint
from ..model.kinematics import Kinematics, Pose, Vector
from ..model.ranges import JointRange, clip, nearest_turn
from .constraints import TOLERANCE, check_supported, constraint_rows
from .extent import Extent

SIZE_PER_RADIAN = 0.3
"""The share of the robot's size that counts as much as a radian."""

COST_CAP = 10.0
"""The damping stops growing here, so that a slide or a floating base can cover any distance."""

_LEAST_DAMPING = 50.0  # machine epsilons: keeps the pivots positive where J loses rank
_PROGRESS = 0.8  # a step that leaves more than this share of the cost has stalled
_PROGRESS_PRICE = 0.05  # a stalled step uses 1 of the attempt's budget; any other step uses this


class Query(NamedTuple):
    """One row's targets and q0, in the kernel's precision. Positions are relative to `origin`."""

    targets: list[Pose]
    q0: list[Scalar]
    origin: list[Scalar]
    tolerances: list[Scalar]  # of position and orientation, reduced by the worst rounding error
    valid: Scalar


class Fit(NamedTuple):
    """How well an x meets the targets. The two errors are the worst frame's, squared."""

    cost: Scalar
    position: Scalar
    orientation: Scalar
    met: Scalar


class Attempt(NamedTuple):
    """The state of a descent. Once it has `ended`, `fit` is that of `x`."""

    x: list[Scalar]
    damping_factor: Scalar  # λ over the cost
    budget: Scalar  # the stalled steps that are left; the attempt ends at 0
    adapts: Scalar  # whether that factor falls after a good step and rises after a bad one
    fit: Fit = Fit(math.inf, 0.0, 0.0, False)
    ended: Scalar = False


class Descent:
    """The formulas of an attempt. Its unknown `x` is the group's `positions`."""

    def __init__(self, group: JointGroup, goals: Sequence[FrameGoal]) -> None:
        self.constraints = constraints_on(group.tree, group.joints)
        check_supported(group.model, self.constraints)
        self._unwrapped = {j for c in self.constraints if not c.periodic for j in c.joints}
        """The joints for which a whole turn matters, since a constraint reads their values."""
        group = group.subgroup(group.joints)
        group.ranges = [
            r._replace(periodic=False) if r.joint in self._unwrapped else r for r in group.ranges
        ]
        self.group, self.goals = group, goals
        self.extent = Extent(group, [goal.frame for goal in goals])
        self._length = SIZE_PER_RADIAN * self.extent.size
        self.searched = group.subgroup(group.joints)
        """The group during the search. A joint that can turn fully is searched unbounded, and
        `answer` wraps it to the turn nearest q0."""
        self.searched.ranges = [
            JointRange(r.joint, -math.inf, math.inf, True) if r.turns_fully else r
            for r in group.ranges
        ]
        self.pose_width = 7 if any(goal.needs_rotation for goal in goals) else 3
        """The numbers that a kernel reads for each frame: wxyz_xyz, or xyz alone."""

    def origin(self, targets: Vector) -> Vector:
        """Returns the origin for lengths: the robot's base, or the first target if that floats."""
        return targets[: self.pose_width][-3:] if self.extent.floats else self.extent.anchor

    def query(self, targets: Vector, q0: Vector, tolerances: Vector) -> Query:
        """Returns the query for float64 targets and q0. It is not `valid` if any is unusable."""
        extent, origin, real = self.extent, self.origin(targets), jit.precision()
        size = jit.cast(sum(abs(value) for value in (*q0, *origin)), real)
        valid, poses = jit.is_finite(size), []
        for i, goal in enumerate(self.goals):
            *wxyz, x, y, z = targets[i * self.pose_width : (i + 1) * self.pose_width]
            position = [jit.cast(value, real) for value in sub((x, y, z), origin)]
            valid &= jit.is_finite(dot(position, position))
            if goal.needs_rotation:
                wxyz = [jit.cast(value, real) for value in wxyz]
                valid &= (dot(wxyz, wxyz) > 1e-20) & (dot(wxyz, wxyz) < 1e20)
                poses.append(Pose.from_wxyz_xyz([*wxyz, *position]))
            else:
                poses.append(Pose(identity(3), position))
        resolution = 2.0**-50 * (1.0 + extent.size) * size  # rounding of the float64 answer
        reduced = [
            jit.maximum(tolerance * (1.0 - 8.0 * jit.epsilon()) - rounding - resolution, 0.0)
            for tolerance, rounding in zip(tolerances, extent.rounding(jit.epsilon()))
        ]
        q0 = [jit.cast(value, real) for value in self._reduced(q0, origin)]
        return Query(poses, q0, [jit.cast(value, real) for value in origin], reduced, valid)

    def _reduced(self, q0: Vector, origin: Vector) -> list[Scalar]:
        """Returns q0 relative to `origin`, with continuous joints wrapped, to fit float32."""
        group = self.group
        q = group.tree.couple(shifted(q0, neg(origin), group.tree), self.extent.joints)
        held = [j for j in self.extent.joints if j.dof not in group.source]
        held = [j for j in held if (j.leader or j) not in self._unwrapped]
        endless = [j for j in held if j.type == HINGE and not j.limited]
        for joint in endless + [r.joint for r in group.ranges if r.continuous]:
            q[joint.qpos] = glass.angle_wrap(q[joint.qpos])
        return q

    def moved(self, q: Vector, change: Vector) -> list[Scalar]:
        """Returns the group's positions after a change from q, clipped to the limits."""
        group = self.searched
        q = group.tree.integrate(q, group.expand(change))
        for r in group.ranges:
            if r.periodic and r.width >= math.pi:  # a step may cross the gap between its ends
                q[r.joint.qpos] = nearest_turn(q[r.joint.qpos], 0.0 if r.continuous else r.middle)
        return group.positions(group.clip(q))

    def start(self, q0: Vector) -> list[Scalar]:
        """Returns the x nearest q0 that is within the limits."""
        return self.moved(self._normalised(q0), [0.0] * len(self.group))

    def nearest(self, x: Vector, q0: Vector) -> list[Scalar]:
        """Returns x as a configuration, with the whole turns in range that are nearest q0."""
        q = self.group.configuration(x, q0)
        for r in self.group.ranges:
            q[r.joint.qpos] = r.nearest(q[r.joint.qpos], q0[r.joint.qpos])
        return q

    def answer(self, x: Vector, q0: Vector, origin: Vector) -> list[Scalar]:
        """Returns x as a float64 q: exactly inside the limits, and exactly q0 where none moves."""
        group, x = self.group, [jit.cast(value, jit.FLOAT64) for value in x]
        q = group.clip(self._normalised(shifted(self.nearest(x, q0), origin, group.spatial)))
        q = group.tree.couple(q, self.extent.joints)
        for joint in group.followers:  # only rounding can have put it outside
            q[joint.qpos] = clip(q[joint.qpos], *group.range_of(joint))
        return q

    def _normalised(self, q: Vector) -> list[Scalar]:
        q = list(q)
        for joint in self.group.spatial:
            q[joint.quaternion] = glass.quat_normalize(q[joint.quaternion], layout=WXYZ)
        return q

    def advance(
        self,
        query: Query,
        attempt: Attempt,
        slack: Vector,
        offsets: Sequence[Pose] = (),
        held: Vector = (),
    ) -> Attempt:
        """Returns the attempt after its next step, or as ended if it has succeeded or stalled.

        `offsets` are the frames' tools. A joint whose flag in `held` is set takes no step.
        """
        group, weights = self.searched, [self._length**2, 1.0]
        inverses = [1.0 / weight for weight in weights]
        q = group.configuration(attempt.x, query.q0)
        origin = query.origin if self.extent.floats else self.extent.anchor  # constants fold away
        kinematics = Kinematics(group.tree, q).measured_from(origin)
        goals = [goal._replace(offset=o) for goal, o in zip(self.goals, offsets)] or self.goals
        pairs = [goal.residuals(kinematics, t) for goal, t in zip(goals, query.targets)]
        misses = [[residual.miss for residual in kind] for kind in zip(*pairs)]
        position, orientation = (reduce(_worse, kind) for kind in misses)

        met: Scalar = True
        roundings = self.extent.further_rounding(jit.epsilon(), q)
        for i, miss in enumerate((position, orientation)):
            allowed, rounding = query.tolerances[i], roundings[i]
            if not is_zero(miss):
                allowed = allowed if is_zero(rounding) else jit.maximum(allowed - rounding, 0.0)
                within = miss < allowed * allowed
                met &= within
                usual, eased = weights[i], weights[i] * slack[i]
                weights[i] = jit.select(within, eased, usual)
                inverses[i] = jit.select(within, 1.0 / eased, 1.0 / usual)
        cost = sum(sum(kind) * inverse for kind, inverse in zip(misses, inverses))
        weighted = [entry for both in pairs for entry in zip(both, weights, inverses)]
        if self.constraints:
            kept, weight = constraint_rows(kinematics, self.constraints), self._length**2
            met &= kept.miss < jit.minimum(query.tolerances[0], 0.9 * TOLERANCE) ** 2
            cost += kept.miss * (1.0 / weight)
            weighted.append((kept, weight, 1.0 / weight))
        progressed = cost < _PROGRESS * attempt.fit.cost
        budget = attempt.budget - jit.select(progressed, _PROGRESS_PRICE, 1.0)
        ended = met | (budget <= 0.0)

        rows = [group.reduce(row) for part, _, _ in weighted for row in part.jacobian]
        if held:
            rows = [[jit.select(still, 0.0, x) for x, still in zip(row, held)] for row in rows]
        error = [e for part, _, _ in weighted for e in part.error]
        diagonal = [weight for part, weight, _ in weighted for _ in part.error]
        pull = [e * inverse for part, _, inverse in weighted for e in part.error]
        for r in (r for r in group.ranges if not r.continuous):
            j, value = group.dofs.index(r.joint.dof), q[r.joint.qpos]
            rising = dot([row[j] for row in rows], pull) > 0.0
            blocked = jit.select(rising, value >= r.upper, value <= r.lower)
            for row in rows:
                row[j] = jit.select(blocked, 0.0, row[j])
        adapted = attempt.damping_factor * jit.select(cost < attempt.fit.cost, 0.8, 2.0)
        factor = jit.select(attempt.adapts, adapted, attempt.damping_factor)
        damping = factor * jit.minimum(cost, COST_CAP) + _LEAST_DAMPING * jit.epsilon()
        change = least_norm(rows, error, [damping * weight for weight in diagonal])
        x = jit.choose(ended, attempt.x, self.moved(q, change))
        fit = Fit(cost, position, orientation, met)
        return Attempt(x, factor, budget, attempt.adapts, fit, ended)


def shifted(q: Vector, by: Vector, joints: Iterable[Joint]) -> list[Scalar]:
    """Returns q with the free joints among `joints` moved by a vector."""
    q = list(q)
    for joint in joints:
        for i in range(3 if joint.type == FREE else 0):
            q[joint.qpos + i] = q[joint.qpos + i] + by[i]
    return q


def _worse(a: Scalar, b: Scalar) -> Scalar:
    """Returns the larger of two errors, or NaN if either is."""
    return a + b if is_zero(a) or is_zero(b) else jit.select((a > b) | (a != a), a, b)


def least_norm(rows: Sequence[Vector], error: Vector, diagonal: Vector) -> list[Scalar]:
    """Returns ``Jᵀ (J Jᵀ + diag)⁻¹ error``, by LDLᵀ.

    `glass_kernels.least_squares` is more accurate and costs more. A search needs no accurate
    step, since it measures the error again after each one.
    """

    def entry(i: int, j: int) -> Scalar:
        return dot(rows[i], rows[j]) + (diagonal[i] if i == j else 0.0)

    y, _ = solve_symmetric(entry, error)
    return [dot(column[::-1], y[::-1]) for column in transpose(rows)]
