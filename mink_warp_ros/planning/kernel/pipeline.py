"""The planning kernel: choose goals, search, shortcut and certify, all in one launch.

The *ends* of a request are its start, which has index 0, and the goals that are chosen from its
candidates. A set of goals is a bit mask by those indices. Edges are only sampled while the kernel
searches, and a result is proved clear before it is kept.
"""

import math

from glass_kernels import jit
from glass_kernels.jit import FLOAT32, FLOAT64, INT, Rng, Scalar, logical_not
from glass_kernels.vectors import norm, sub

from ...collision import CollisionScene
from ..result import PlanStatus
from ..space import Space
from .blend_timing import Blends
from .certify import Curve
from .corridor import CorridorLimit
from .end_survey import TOUCHING, EndSurvey
from .layout import (
    MAX_GOALS,
    WIDEST,
    Exchange,
    Mode,
    Movable,
    Report,
    Request,
    Span,
    is_past,
    single,
)
from .path import Path
from .rrt_connect import RrtConnect
from .settings import PlannerSettings
from .shortcut import Shortcutter
from .tight_pairs import ANY_END, MAX_TIGHT, Demand
from .tilt import TiltLimit
from .validity import SLACK, Validity


class Pipeline:
    """The kernel's program. Constructing it and calling `run` traces it."""

    def __init__(self, space: Space, scene: CollisionScene | None, exchange: Exchange) -> None:
        self._space, self._exchange = space, exchange
        self._request = request = Request(*exchange.request[0])
        rng = Rng(request.seed)
        movable = Movable(space.group, exchange.held[0], space.group.positions(exchange.q0[0]))
        q0, upright, up = single(exchange.q0[0]), single(exchange.q0[1]), single(exchange.up[0])
        limit = jit.cast(request.level, FLOAT32)
        level = (
            CorridorLimit(space, movable, q0, (exchange.bounds, exchange.windows), limit)
            if hasattr(exchange, "bounds")
            else TiltLimit(space, movable, q0, upright, up, limit)
        )
        self._validity = validity = Validity(space, scene, q0, level, request)
        self._curve = curve = Curve(validity, PlannerSettings.SPACING * space.size)
        self._survey = EndSurvey(validity, curve)
        self._path = path = Path(validity, movable)
        self._blends = Blends(path, exchange.limits)
        self._rrt = RrtConnect(validity, movable, curve, rng)
        self._shortcutter = Shortcutter(
            validity, curve, path, self._blends, rng, request.improve_until
        )
        self._timed = request.mode == float(Mode.MOTION)
        self._status = jit.Variable(int(PlanStatus.NO_WAY_FOUND))
        self._count = jit.Variable(0)  # as in `Report`
        self._best = jit.Variable(math.inf, FLOAT64)  # the cost of the result so far
        self._reach = jit.Variable(1.0), jit.Variable(1.0)  # the `Reach` that it needs
        self._bounds = jit.Array(WIDEST, FLOAT64)  # the cost of going straight to each goal
        self._in_turn = jit.Variable(False)  # whether each search has only one of the goals

    def run(self) -> None:
        """Carry out the request, and write the report."""
        curve, certifying = self._curve, self._request.mode == float(Mode.CERTIFY)
        with jit.when(certifying):
            self._certify_knots()
        with jit.when(logical_not(certifying)):
            self._take_ends()
            with jit.when(self._status.value == int(PlanStatus.NO_WAY_FOUND)):
                self._plan()
        found = self._status, self._count, *self._reach, curve.stopped, curve.ran_out, *curve.blamed
        self._exchange.report[0] = Report(*(variable.value for variable in found))

    def _take_ends(self) -> None:
        """Choose the goals, and find what they and the start allow. A failure sets the status."""
        validity, survey = self._validity, self._survey
        validity.add_end(self._space.group.positions(self._exchange.q0[0]))
        is_apart = survey.find_tight_pairs(0, False)
        with jit.when(logical_not(is_apart)):
            self._status.value = int(PlanStatus.START_COLLIDES)
        with jit.when(is_apart):
            have_margins = self._choose_goals(jit.cast(self._request.count, INT))
            self._in_turn.value = logical_not(have_margins) & (validity.end_count.value > 2)
            with jit.when(logical_not(have_margins) | (validity.tight.count.value > 0)):
                for i in jit.span(validity.end_count.value - 1):
                    survey.find_tight_pairs(i + 1, False)
                survey.widen_towards_other_end(1.0, 1.0)
            validity.choose_padding()

    def _choose_goals(self, count: Scalar) -> Scalar:
        """Take the first distinct candidates that have their margins as goals.

        If there are none, take those that do not touch. Returns whether the goals have their
        margins. A pair that is tight at the start may be so at the goals too.
        """
        validity, candidates, lanes = self._validity, self._exchange.candidates, jit.lane_count()
        usable, some_level = jit.Array(WIDEST, INT), jit.Variable(False)
        have_margins = jit.Variable(True)
        for second in jit.span(2):
            have_margins.value = second == 0
            required = jit.choose(have_margins.value, (1.0, SLACK), (0.0, 1.5 * TOUCHING))
            for batch in jit.span((count + lanes - 1) // lanes):
                first = batch * lanes
                x = single(candidates[jit.minimum(first + jit.lane_index(), count - 1)])
                level = jit.Variable(jit.varying(True))
                with jit.when(validity.level.applies):
                    level.value = validity.level.tilt_at(x) < 0.999 * validity.level.limit
                some_level.value |= jit.any_lane(level.value)
                verdict = validity.meets(x, Demand(*required, ends=(0, 0)))
                usable.set_lanes(0, level.value & verdict.allowed)
                for lane in jit.span(jit.minimum(lanes, count - first)):
                    with jit.when((usable[lane] != 0) & (validity.end_count.value <= MAX_GOALS)):
                        self._add_goal(first + lane)
                jit.leave_if(validity.end_count.value > MAX_GOALS)
            jit.leave_if(validity.end_count.value > 1)
        with jit.when(validity.end_count.value == 1):
            causes = int(PlanStatus.GOAL_COLLIDES), int(PlanStatus.NOT_LEVEL)
            self._status.value = jit.select(some_level.value, *causes)
        return have_margins.value

    def _add_goal(self, candidate: Scalar) -> None:
        """Make a candidate an end, unless it is close to a goal that was already chosen."""
        validity, distinct = self._validity, jit.Variable(True)
        x = self._exchange.candidates[candidate]
        for i in jit.span(validity.end_count.value - 1):
            distinct.value &= norm(sub(x, validity.ends[i + 1])) > PlannerSettings.GOAL_SEPARATION
        with jit.when(distinct.value):
            (self._path.weights[validity.end_count.value],) = self._exchange.weights[candidate]
            validity.add_end(x)

    def _certify_knots(self) -> None:
        """Prove each stretch in turn, with the tight pairs of its own two ends."""
        exchange, validity, curve = self._exchange, self._validity, self._curve
        survey = self._survey
        knots, good = exchange.knots, jit.Variable(True)
        curve.clear()
        for i in jit.span(jit.cast(self._request.count, INT) - 1):
            curve.add_between(knots[i], knots[i + 1])
        for i in jit.span(jit.cast(self._request.stretches, INT)):
            span = Span(*exchange.spans[i])
            is_dictated = span.widening == math.inf
            validity.clear_ends()
            for end in jit.span(2):
                validity.add_end(exchange.candidates[2 * i + end])
                is_apart = survey.find_tight_pairs(end, is_dictated)
                self._count.value += jit.select(is_apart, 0, MAX_TIGHT)
            with jit.when(is_dictated):
                survey.widen_along_curve(span.start, span.end)
            with jit.when(logical_not(is_dictated)):
                survey.widen_towards_other_end(*single([span.widening, span.easing]))
            good.value = curve.is_certified_between(1, span.first, span.last)
            jit.leave_if(logical_not(good.value))
        for i in jit.span(validity.tight.count.value):
            self._count.value += validity.tight.reach[i] < math.inf
        with jit.when(good.value):
            self._status.value = int(PlanStatus.SUCCESS)

    def _plan(self) -> None:
        """Go straight to a goal if that is allowed. Then search for as long as it may pay."""
        validity, path, shortcutter = self._validity, self._path, self._shortcutter
        for i in jit.span(validity.end_count.value - 1):
            path.restart(2, i + 1)
            validity.goal.value = i + 1
            shortcutter.begin(self._timed)
            self._bounds[i + 1] = shortcutter.cost.value
            with jit.when(shortcutter.cost.value < self._best.value):
                ends = [single(validity.ends[end]) for end in (0, i + 1)]
                with jit.when(self._rrt.is_edge_allowed(*ends)):
                    self._finish()
        self._search()

    def _search(self) -> None:
        """Run RRT-Connect again and again, while some goal could still be reached at a lower cost.

        After a failed proof the samples are closer, and after several every edge is proved. Goals
        that lack their margins take turns, since a way to one must not use another's tight pairs.
        """
        request, curve, shortcutter = self._request, self._curve, self._shortcutter
        done, failed = jit.Variable(0), jit.Variable(0)  # counts of searches, and of their proofs
        turn = jit.Variable(1)  # the goal whose turn it is
        in_turn = self._in_turn.value
        usual, turns = jit.cast(request.iterations, INT), PlannerSettings.GOAL_TURNS
        for _ in jit.span():
            solved, is_first = self._best.value < math.inf, done.value == 0
            goals = self._promising_goals(is_first & logical_not(in_turn))
            enough = solved & (done.value >= self._by_effort(PlannerSettings.SEARCHES))
            until = jit.select(solved, request.improve_until, request.deadline)
            jit.leave_if((goals == 0) | enough | is_past(until))
            # A search is brief if it is for a better result, or a first try among several goals.
            brief = solved | (is_first & (self._validity.end_count.value > 2))
            iterations = jit.select(brief, PlannerSettings.FURTHER_ITERATIONS, usual)
            iterations = jit.select(in_turn & logical_not(solved), usual // turns, iterations)
            turn.value = _next_goal(goals, turn.value)
            self._validity.goal.value = jit.select(in_turn, turn.value, ANY_END)
            goals = jit.select(in_turn, ((goals >> turn.value) & 1) << turn.value, goals)
            found = self._rrt.connect(goals, iterations, logical_not(solved), self._path)
            done.value += jit.select(solved & logical_not(found), PlannerSettings.FRUITLESS, 1)
            jit.leave_if(logical_not(found | brief | (in_turn & (done.value < turns))))
            turn.value += logical_not(found | solved)
            with jit.when(found):
                self._improve()
                with jit.when(shortcutter.cost.value < self._best.value):
                    with jit.when(logical_not(self._finish())):
                        failed.value += 1
                        curve.spacing.value *= jit.select(curve.certify_every_edge.value, 1.0, 0.5)
                        failed_often = failed.value >= PlannerSettings.SAMPLED_ATTEMPTS
                        curve.certify_every_edge.value = failed_often

    def _promising_goals(self, only_nearest: Scalar) -> Scalar:
        """Returns the mask of the goals whose straight-line cost is well below the best cost."""
        count = self._validity.end_count.value - 1
        least, goals = jit.Variable(self._bounds[1]), jit.Variable(0)
        for i in jit.span(count):
            least.value = jit.minimum(least.value, self._bounds[i + 1])
        gain = jit.select(self._timed, *PlannerSettings.SEARCH_GAIN)
        for i in jit.span(count):
            bound, weight = self._bounds[count - i], self._path.weights[count - i]
            promising = bound + weight * gain < self._best.value
            near = logical_not(only_nearest) | (
                bound < least.value + weight * PlannerSettings.GOAL_TIE
            )
            goals.value = 2 * goals.value + (promising & near)
        return 2 * goals.value

    def _improve(self) -> None:
        """Shortcut the path, first by its length and then, for a motion, by its duration."""
        shortcutter = self._shortcutter
        shortcutter.begin(False)
        shortcutter.skip_corners(PlannerSettings.MOST_SKIPPED)
        with jit.when(self._timed):
            shortcutter.begin(True)
            shortcutter.skip_corners(2)
        gain = jit.select(self._timed, *PlannerSettings.CHANGE_GAIN)
        shortcutter.try_changes(self._by_effort(PlannerSettings.CHANGES), gain)

    def _by_effort(self, amounts: tuple[float, float]) -> Scalar:
        """Returns a setting at the request's effort, given its values at efforts 0 and 1."""
        effort = jit.select(is_past(self._request.hurry), 0.0, self._request.effort)
        return amounts[0] + (amounts[1] - amounts[0]) * jit.cast(effort, FLOAT32)

    @jit.subroutine
    def _finish(self) -> Scalar:
        """Certify the path, and keep it if it is the best. Returns whether it is clear."""
        path, exchange, certified = self._path, self._exchange, self._shortcutter.certify()
        with jit.when(certified & (self._shortcutter.cost.value < self._best.value)):
            version, self._best.value = path.latest.value, self._shortcutter.cost.value
            self._status.value, self._count.value = int(PlanStatus.SUCCESS), path.counts[version]
            tight = self._validity.tight
            for factor, column in zip(self._reach, (tight.widening, tight.easing)):
                factor.value = tight.largest(column, path.goals[version])
            for i in jit.span(self._count.value):
                exchange.knots[i] = [i, *path.corner(version, i), *[0.0] * (2 * self._space.n)]
            with jit.when(self._timed):
                self._count.value = self._blends.write_knots(version, 0, self._count.value - 1)
                for i in jit.span(self._count.value):
                    exchange.knots[i] = self._blends.knots[i]
        return certified


def _next_goal(goals: Scalar, first: Scalar) -> Scalar:
    """Returns the lowest bit from `first` on that is set in `goals`, or else the lowest of all."""
    goal = jit.Variable(first)
    for _ in jit.span(MAX_GOALS + 1):
        jit.leave_if(((goals >> goal.value) & 1) != 0)
        goal.value = jit.select(goal.value < MAX_GOALS, goal.value + 1, 1)
    return goal.value
