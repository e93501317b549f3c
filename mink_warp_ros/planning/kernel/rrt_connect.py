"""RRT-Connect (Kuffner and LaValle, 2000), from the start to any of several goals.

The trees take turns, unless one is much larger. Each try from a node makes it count as further
away, and its steps shorter. So a node that faces an obstacle does not draw all the samples beyond
that. Distances weigh each joint by its lever arm. An edge's samples are spread over the lanes, so
that a blocked edge usually fails in its first batch.

End 0 is the start, and the other *ends* are goals. A *tight pair* is inside its margin at an end,
and may stay so within its *reach*. A slow search widens that: see `tight_pairs.py`.
"""

import math
from collections.abc import Callable

from glass_kernels import jit
from glass_kernels.jit import FLOAT32, INT, Rng, Scalar, logical_not
from glass_kernels.vectors import add, dot, norm, scale, sub

from ...model.kinematics import Kinematics, Vector
from ...pose.descent import least_norm
from ..space import Space
from .certify import Curve
from .layout import MAX_CORNERS, MAX_NODES, WIDEST, Movable, double, single
from .path import Path
from .settings import PlannerSettings
from .tight_pairs import Demand
from .validity import SLACK, Validity, batches_for

_FAR = 1e15  # the coordinates of the unused nodes that fill the last lanes of a tree
_STRIDE = MAX_NODES + 3 * WIDEST  # between columns; not a power of 2, which would thrash the cache


class RrtConnect:
    """The two trees and their search. Tree 0 grows from the start, and tree 1 from the goals.

    Node i of tree t has the index t · `_STRIDE` + i.
    """

    def __init__(self, validity: Validity, movable: Movable, curve: Curve, rng: Rng) -> None:
        self._validity, self._curve, self._rng = validity, curve, rng
        self._space, self._movable = validity.space, movable
        self._columns = jit.Array(2 * _STRIDE * self._space.n, FLOAT32)  # one for each joint
        self._parents = jit.Array(2 * _STRIDE, INT)  # a root has -1 minus its end's index
        self._tries = jit.Array(2 * _STRIDE, FLOAT32)  # how many edges were tried from each node
        self._ends = jit.Array(2 * _STRIDE, INT)  # the index of the end at each node's root
        self._sizes = jit.Array(WIDEST, INT)  # of the two trees
        self._roots = jit.Variable(0)  # the number of goals in tree 1
        levers, share = self._space.levers, PlannerSettings.LEVER_WEIGHT
        self._weights = [1.0 + share * (x * len(levers) / sum(levers) - 1.0) for x in levers]
        level_step = PlannerSettings.LEVEL_STEP * jit.sqrt(validity.level.limit)
        self._longest = jit.minimum(PlannerSettings.STEP, level_step)

    def connect(self, goals: Scalar, iterations: Scalar, may_widen: Scalar, path: Path) -> Scalar:
        """Search for a way to a goal in the mask `goals`. Returns whether one was put in `path`.

        It gives up after that many iterations, at the deadline, or when a tree is full. With
        `may_widen`, the tight pairs that hold it back get the reach that its path needs.
        """
        validity, found = self._validity, jit.Variable(False)
        self._plant(goals)
        tree = jit.Variable(0)
        relax_at = jit.Variable(PlannerSettings.HALVE_PADDING_AT)
        widen_at = jit.Variable(PlannerSettings.WIDEN_AT)
        for i in jit.span(iterations):
            full = jit.maximum(self._sizes[0], self._sizes[1]) >= MAX_NODES
            jit.leave_if(full | validity.is_late())
            with jit.when(i == relax_at.value):
                relax_at.value = 2 * i
                validity.strictness.value *= 0.5
            with jit.when(may_widen & (i == widen_at.value)):
                widen_at.value = 2 * i
                self._widen(goals, i)
            other = 1 - tree.value
            has_turn = 3 * self._sizes[other] < 4 * self._sizes[tree.value]
            tree.value = jit.select(has_turn, other, 1 - other)
            new = self._explore(tree.value, self._sample(i))
            with jit.when(new >= 0):
                met = self._reach(1 - tree.value, self._point(new))
                with jit.when(met >= 0):
                    ends = jit.choose(tree.value == 0, (new, met), (met, new))
                    found.value = self._trace_back(*ends, path)
            jit.leave_if(found.value)
        with jit.when(found.value):
            validity.goal.value = path.goals[0]  # Only this goal's tight pairs will count.
        with jit.when(found.value & may_widen):
            self._narrow(path)
        return found.value

    @jit.subroutine
    def is_edge_allowed(self, a: Vector, b: Vector) -> Scalar:
        """Returns whether the samples of the straight edge from a to b are. a itself must be."""
        way, allowed, curve = sub(b, a), jit.Variable(True), self._curve
        batches = batches_for(self._space.travel(way) / curve.spacing.value)
        each = 1.0 / jit.cast(batches * jit.lane_count(), FLOAT32)
        for batch in jit.span(batches):
            share = jit.cast((jit.lane_index() + 1) * batches - batch, FLOAT32) * each
            allowed.value = self._validity.are_allowed(add(a, scale(share, way)))
            jit.leave_if(logical_not(allowed.value))
        with jit.when(allowed.value & curve.certify_every_edge.value):
            curve.clear()
            curve.add_line(a, b)
            allowed.value = curve.is_certified(self._validity.goal.value)
        return allowed.value

    def _plant(self, goals: Scalar) -> None:
        """Empty the trees, and give them the start and the goals in the mask as roots."""
        for tree in (0, 1):
            self._sizes[tree] = 0
        for end in jit.span(self._validity.end_count.value):
            with jit.when(_is_planted(end, goals)):
                self._add(jit.minimum(end, 1), single(self._validity.ends[end]), -1 - end)
        self._roots.value = self._sizes[1]

    def _widen(self, goals: Scalar, iteration: Scalar) -> None:
        """Double the reach of each tight pair that has its margin at no node of its end's tree.

        If that goes on, the pair may also come nearer (*easing*). One that has its margin nowhere
        is eased sooner. Later still, all reaches double. `PlannerSettings` has the iterations.
        """
        tight = self._validity.tight
        for i in jit.span(tight.count.value):
            with jit.when(_is_planted(tight.end[i], goals)):
                holds_back = jit.Variable(iteration >= PlannerSettings.EASE_UNBOUNDED_AT)
                can_leave = tight.reach[i] < math.inf
                with jit.when(can_leave):
                    holds_back.value = logical_not(self._has_left(i))
                may_ease = logical_not(can_leave) | (iteration >= PlannerSettings.EASE_AT)
                with jit.when(holds_back.value & may_ease):
                    tight.ease(i, 2.0 * tight.easing[i])
                times = jit.select(holds_back.value, 2.0, 1.0)
                times *= jit.select(iteration >= PlannerSettings.WIDEN_ALL_AT, 2.0, 1.0)
                tight.widen(i, times * tight.widening[i])

    def _has_left(self, row: Scalar) -> Scalar:
        """Returns whether a tight pair has its margin at any node that grew from its end."""
        end, lanes, found = self._validity.tight.end[row], jit.lane_count(), jit.Variable(False)
        tree = jit.minimum(end, 1)
        for batch in jit.span((self._sizes[tree] + lanes - 1) // lanes):
            back = batch * lanes + jit.lane_index()
            node = tree * _STRIDE + jit.maximum(self._sizes[tree] - 1 - back, 0)
            verdict = self._validity.meets(self._point(node), Demand(1.0, SLACK, only=row))
            found.value = jit.any_lane(verdict.allowed & (self._ends[node] == end))
            jit.leave_if(found.value)
        return found.value

    def _narrow(self, path: Path) -> None:
        """Take back the easing and the widening that a path does not need."""
        tight = self._validity.tight
        self._halve(path, tight.easing, tight.ease)
        self._halve(path, tight.widening, tight.widen)

    def _halve(self, path: Path, column: jit.Array, put: Callable[[Scalar, Scalar], None]) -> None:
        """Halve each factor in a column of the tight pairs, while the path stays allowed."""
        validity = self._validity
        for i in jit.span(validity.tight.count.value):
            with jit.when((validity.tight.end[i] != 0) & (validity.tight.end[i] != path.goals[0])):
                put(i, 1.0)
            for _ in jit.span():
                before, allowed = column[i], jit.Variable(True)
                jit.leave_if((before <= 1.0) | validity.is_late())
                put(i, jit.maximum(0.5 * before, 1.0))
                for k in jit.span(path.counts[0] - 1):
                    corners = (single(path.corner(0, k + j)) for j in range(2))
                    allowed.value = self.is_edge_allowed(*corners)
                    jit.leave_if(logical_not(allowed.value))
                with jit.when(logical_not(allowed.value)):
                    put(i, before)
                jit.leave_if(logical_not(allowed.value))

    def _sample(self, iteration: Scalar) -> list[Scalar]:
        """Returns a random point. Early ones lie near the line to a goal, for shorter paths.

        A continuous joint gets a whole turn, beyond the span of the ends.
        """
        group = self._space.group
        start, end = self._point(0), self._point(_STRIDE + self._rng.below(self._roots.value))
        near = add(start, scale(self._rng.uniform(), sub(end, start)))
        q = group.configuration(start, group.model.qpos0.tolist())
        x = group.positions(group.sample(q, self._rng.bits(), self._space.size))
        for i, r in enumerate(group.ranges):
            if r.width == math.inf:
                x[i] = r.clip(x[i] + near[i] - (0.0 if r.continuous else start[i]))
        growth = jit.cast(iteration, FLOAT32) / PlannerSettings.SPREAD_ITERATIONS
        spread = PlannerSettings.FIRST_SPREAD + growth
        return self._movable.clip(add(near, scale(jit.minimum(spread, 1.0), sub(x, near))))

    def _explore(self, tree: Scalar, target: Vector) -> Scalar:
        """Grow a tree from its node nearest to a random point. Returns the new node, or -1."""
        near, towards = self._nearest(tree, target), [jit.Variable(x) for x in target]
        with jit.when(self._rng.uniform() < PlannerSettings.SLIDE_SHARE):
            at = self._space.kinematics(self._point(near), self._validity.q0)
            for variable, x in zip(towards, _slide(self._space, self._movable, at, self._rng)):
                variable.value = x
        worn = self._tries[near] / (self._tries[near] + PlannerSettings.SHORTER_AFTER)
        stride = self._longest * (1.0 - PlannerSettings.SHORTER_BY * worn * self._rng.uniform())
        return self._extend(tree, near, [x.value for x in towards], stride)

    def _reach(self, tree: Scalar, target: Vector) -> Scalar:
        """Grow a tree to a point. Returns its node there, or -1 if it was stopped."""
        node = jit.Variable(self._nearest(tree, target))
        left = jit.Variable(self._length(sub(target, self._point(node.value))))
        for _ in jit.span():
            node.value = self._extend(tree, node.value, target, self._longest)
            jit.leave_if((node.value < 0) | (left.value <= self._longest))
            before, left.value = left.value, self._length(sub(target, self._point(node.value)))
            stalled = (left.value > before - 0.1 * self._longest) | (self._sizes[tree] >= MAX_NODES)
            node.value = jit.select(stalled, -1, node.value)
            jit.leave_if(stalled)
        return node.value

    @jit.subroutine
    def _extend(self, tree: Scalar, node: Scalar, target: Vector, stride: Scalar) -> Scalar:
        """Add an edge from a node, of at most one stride towards a point. Returns its end or -1."""
        a, new = self._point(node), jit.Variable(-1)
        way = sub(target, a)
        length = self._length(way)
        b = jit.choose(length > stride, add(a, scale(stride / length, way)), target)
        b = self._validity.level.project(list(b))
        self._tries[node] += 1.0
        with jit.when(self.is_edge_allowed(a, b)):
            new.value = self._add(tree, b, node)
        return new.value

    @jit.subroutine
    def _length(self, way: Vector) -> Scalar:
        """Returns a displacement's length. As a subroutine, it rounds alike for all callers."""
        return norm([weight * x for weight, x in zip(self._weights, way)])

    @jit.subroutine
    def _add(self, tree: Scalar, x: Vector, parent: Scalar) -> Scalar:
        """Add a node at the point x. Returns its index."""
        size = self._sizes[tree]
        node = tree * _STRIDE + size
        for i, value in enumerate(x):
            with jit.when((size & (WIDEST - 1)) == 0):
                for k in jit.span(WIDEST):
                    self._columns[2 * _STRIDE * i + node + k] = _FAR
            self._columns[2 * _STRIDE * i + node] = value
        self._parents[node], self._tries[node], self._sizes[tree] = parent, 0.0, size + 1
        self._ends[node] = jit.select(parent < 0, -1 - parent, self._ends[jit.maximum(parent, 0)])
        return node

    def _point(self, node: Scalar) -> list[Scalar]:
        return [self._columns[2 * _STRIDE * i + node] for i in range(self._space.n)]

    @jit.subroutine
    def _nearest(self, tree: Scalar, x: Vector) -> Scalar:
        """Returns a tree's node that is nearest to a point, where each try adds to the distance."""
        lanes = jit.lane_count()
        least, best = jit.Variable(jit.varying(math.inf)), jit.Variable(jit.varying(0))
        for batch in jit.span((self._sizes[tree] + lanes - 1) // lanes):
            first = tree * _STRIDE + batch * lanes
            way = [self._columns.lanes(2 * _STRIDE * i + first) - at for i, at in enumerate(x)]
            way = [weight * x for weight, x in zip(self._weights, way)]
            squared = dot(way, way) + PlannerSettings.TRY_COSTS * self._tries.lanes(first)
            best.value = jit.select(squared < least.value, first, best.value)
            least.value = jit.minimum(squared, least.value)
        nearest = jit.lane_minimum(least.value)
        node = jit.select(least.value == nearest, best.value + jit.lane_index(), 2 * _STRIDE)
        return jit.lane_minimum(node)

    def _trace_back(self, from_start: Scalar, from_goal: Scalar, path: Path) -> Scalar:
        """Write the path through two nodes at the same point. Returns whether it fits."""
        depth, node = jit.Variable(0), jit.Variable(from_start)
        for _ in jit.span():
            node.value = self._parents[node.value]
            jit.leave_if(node.value < 0)
            depth.value += 1
        last = jit.Variable(0)
        for side in jit.span(2):
            node.value = jit.select(side == 0, from_start, from_goal)
            for i in jit.span(MAX_CORNERS):
                last.value = depth.value + jit.select(side == 0, -i, i)
                path.put(0, last.value, double(self._point(node.value)))
                node.value = self._parents[node.value]
                jit.leave_if(node.value < 0)
        path.restart(last.value + 1, -1 - node.value)
        return last.value < MAX_CORNERS // 2


def _is_planted(end: Scalar, goals: Scalar) -> Scalar:
    return (end == 0) | (((goals >> end) & 1) != 0)


def _slide(space: Space, movable: Movable, kinematics: Kinematics, rng: Rng) -> list[Scalar]:
    """Returns a point at which each tool has shifted in a random direction, and hardly turned.

    A hand in a shelf or a box is blocked in most random steps of the joints, but in few of these.
    They lean towards the robot's base, since that is where the arm came in. The point is one damped
    least-squares step away, and within the ranges.
    """
    group = space.group
    x = group.positions(kinematics.q)
    damping = [PlannerSettings.SLIDE_DAMPING * space.size**2] * 3
    damping += [PlannerSettings.SLIDE_TURN_DAMPING] * 3
    for tool in space.tools:
        if chain := [joint for joint in group.tree.above(tool.body) if joint.dof in group.source]:
            tip = kinematics.pose(tool).position
            base = kinematics.body_pose(chain[-1].body).position
            way: Vector = [2.0 * rng.uniform() - 1.0 for _ in range(3)]
            way = add(way, _with_length(PlannerSettings.SLIDE_INWARD, sub(base, tip)))
            rows = [group.reduce(row) for row in kinematics.world_jacobian(tool.body, tip)]
            shift = _with_length(PlannerSettings.SLIDE_LENGTH * space.size, way)
            x = list(add(x, least_norm(movable.columns(rows), [*shift, 0.0, 0.0, 0.0], damping)))
    return movable.clip(x)


def _with_length(length: float, v: Vector) -> Vector:
    return scale(length / (norm(v) + 1e-6), v)
