"""A request's goal constraints, as a goal that offers the planner's search its candidates.

A whole pose is first sought at the middle of its tolerances, by the solver that also weighs the
arm's posture. Any other goal, and a pose whose middle will not do, is sought anywhere inside them.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

import numpy as np

from glass_kernels.jit import flatten
from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.planning.arms import TOLERANCES, Arm
from mink_warp_ros.control.move_group.planning.bounds import OnTool, Windows, on_tools
from mink_warp_ros.control.move_group.planning.constraints import Constraints, JointWindow
from mink_warp_ros.control.move_group.planning.links import Poses
from mink_warp_ros.model.joints import SLIDE
from mink_warp_ros.model.kinematics import Pose
from mink_warp_ros.planning.corridor import Corridor
from mink_warp_ros.planning.goals import Candidates, JointGoal, PoseGoal
from mink_warp_ros.planning.kernel.layout import MAX_CANDIDATES
from mink_warp_ros.planning.launcher import NO_OFFSET, Conditions
from mink_warp_ros.planning.result import NotPlanned, PlanStatus
from mink_warp_ros.transforms import IDENTITY, WxyzXyz

_BEYOND_HINGE, _BEYOND_SLIDE = 0.1, 0.01  # rad and m past a limit, up to which a goal is put on it
_WIDE = 0.01  # rad or m; a joint's window that is wider is sampled if its middle will not do
_SAMPLES = 64  # of such windows, in each round
_FREE_TURN = 1.5  # rad; with a wider tolerance, an orientation's middle is not preferred
_LOOSE = 2.0  # times the solver's tolerances, above which a pose has more than its middle
_INSIDE = 0.999  # of a window, so that rounding leaves no point outside
_KEPT = 32  # candidates of one alternative, where each has to be tested


class Alternative:
    """One way to meet a request: constraints that must all hold at the end.

    Attributes:
        constraints: Those given, but with a joint that is just past its limit wanted on it.
        remark: A clause that says so, or "".
        involved: (n,) flags for the joints that it may have to move.

    Raises:
        Refusal: No motion of the group could meet them.
    """

    def __init__(self, arm: Arm, goal: Constraints, path: Constraints, start: Poses) -> None:
        self._arm, self._links, self._start, self._path = arm, arm.links, start, path
        self.constraints, self.remark = goal, ""
        self._check_unmoved()
        self._windows = self._within_limits(Windows.of(arm.group, goal.joints, start.q))
        self._tools, others = on_tools(arm, goal, start)
        self._is_posed = np.array([any(tool) for tool in self._tools])
        self._driving = arm.space.limbs.drives[self._is_posed].any(axis=0)
        lower, upper, self._wanted = np.array(self._windows)
        x0 = start.q[arm.space.entries]
        self.involved = self._driving | (x0 < lower) | (x0 > upper)
        self._is_named = upper < math.inf
        # A goal on the edge of a path constraint needs what room it has, however little.
        self._is_wide = self._is_named & (upper - lower > (0.0 if path.on_links else _WIDE))
        self.has_links = bool(self._is_posed.any())
        self.has_choices = self.has_links or bool(self._is_wide.any())
        self._regions = max((len(each.regions) for each in goal.positions), default=1)
        self._is_plain = not (others or path)
        self._has_middle = self.has_links and self._can_aim()
        self.needs_projections = self.has_links and not (
            self._has_middle and self._is_plain and all(map(_is_tight, self._tools))
        )

    def candidates(self, conditions: Conditions, round_: int) -> Candidates:
        """Returns points that meet the goal and the path constraints. Raises `NotPlanned`."""
        if not self.has_links:
            found = self._in_windows(conditions, round_)
            return self._tested(found) if self._path else found
        parts, failure = [], None
        for region in range(self._regions if self._has_middle else 0):
            try:
                found = self._at_middle(conditions, round_, region)
                parts.append(found if self._is_plain else self._tested(found))
            except NotPlanned as missed:
                failure = failure or missed
        looks_further = self.needs_projections and (round_ or not parts)
        if looks_further and len(x := self.inside(conditions.held, round_)):
            parts.append(Candidates(x))
        if parts:
            return merged(parts, self._start.q[self._arm.space.entries], conditions.limits[0])
        what = "the goal and the path constraints" if self._path else "the goal constraints"
        message = f"the goal is out of reach: no joints were found that meet {what}"
        raise failure or NotPlanned(PlanStatus.OUT_OF_REACH, message)

    def inside(self, held: np.ndarray, round_: int) -> np.ndarray:
        """Returns (k, n) points within the goal and the path constraints, nearest first."""
        arm, q0, size = self._arm, self._start.q, self._arm.space.size
        windows = Windows.of(arm.group, [*self.constraints.joints, *self._path.joints], q0)
        rows, found = windows.rows(arm.group), []
        rows[1] *= _INSIDE
        way = [tool.bounds(round_, round_) for tool in on_tools(arm, self._path, self._start)[0]]
        has_way = bool(self._path.on_links)
        start = arm.space.configuration(self._completed(q0[arm.space.entries], held), q0)
        for region in range(self._regions):
            goal = Corridor.of([tool.bounds(region, round_) for tool in self._tools], rows, size)
            corridors = goal, Corridor.of(way, rows, size) if has_way else None
            found.append(arm.projections.find(start, held | ~self._driving, *corridors, round_))
        x = np.concatenate(found)
        x = x[np.square(x - q0[arm.space.entries]).sum(axis=1).argsort()]
        return x[self._passing(x)]

    def _check_unmoved(self) -> None:
        """Refuses a constraint that the group cannot change and that is not met, or is relative."""
        group = self._arm.group
        for each in self.constraints.each():
            if isinstance(each, JointWindow):
                is_moved = each.joint.dof in group.joints.source
            else:
                is_moved = group.mount(each.link.body) is not None
                if group.mount(each.carrier) not in (None, group.mount(each.link.body)):
                    message = f"{each.label} is given in a frame that the group moves apart from it"
                    raise Refusal(ErrorCode.INVALID_GOAL_CONSTRAINTS, message)
            if not (is_moved or each.test(self._start).is_met):
                message = f"group '{group.name}' cannot meet {each.label}: it does not move that"
                raise Refusal(ErrorCode.INVALID_GOAL_CONSTRAINTS, message)

    def _within_limits(self, windows: Windows) -> Windows:
        """Returns the windows, cut to the joints' ranges. A start that is outside widens those."""
        for i, (joint, lower, upper, _) in enumerate(self._arm.group.joints.ranges):
            low, high, wanted = (column[i] for column in windows)
            if high == math.inf and low == -math.inf:
                continue
            if low > high + 1e-12:
                message = f"the constraints on joint '{joint.name}' and its mimic joints contradict"
                raise Refusal(ErrorCode.INVALID_GOAL_CONSTRAINTS, message)
            here = self._start.q.item(joint.qpos)
            lower, upper = min(lower, here), max(upper, here)
            windows.wanted[i] = inside = min(max(wanted, lower), upper)
            windows.lower[i], windows.upper[i] = (
                min(max(low, lower), inside),
                max(min(high, upper), inside),
            )
            if not low - 1e-12 <= inside <= high + 1e-12:
                past = f"{wanted:.6g} is outside the limits [{lower:.6g}, {upper:.6g}] of joint "
                past += f"'{joint.name}'"
                if abs(inside - wanted) > (_BEYOND_SLIDE if joint.type == SLIDE else _BEYOND_HINGE):
                    raise Refusal(ErrorCode.GOAL_STATE_INVALID, f"the goal is out of range: {past}")
                others = [
                    x for x in self.constraints.joints if (x.joint.leader or x.joint) != joint
                ]
                on_limit = JointWindow(joint, inside, 0.0, 0.0)
                self.constraints = self.constraints._replace(joints=[*others, on_limit])
                self.remark = f"{past}, which goes to its limit"
        return windows

    def _can_aim(self) -> bool:
        """Returns whether the pose solver can meet the goal at its middle."""
        others = self._arm.space.limbs.drives[~self._is_posed].any(axis=0)
        return not (self._driving & (others | self._is_named)).any() and all(
            tool.position
            and tool.orientation
            and all(region.room > TOLERANCES[0] for region in tool.position[0].regions)
            and all(1.01 * TOLERANCES[1] < x < _FREE_TURN for x in tool.orientation[0].tolerances)
            for tool in self._tools
            if any(tool)
        )

    def _at_middle(self, conditions: Conditions, round_: int, region: int) -> Candidates:
        poses, offsets = [], []
        for tool in self._tools:
            pose, offset = IDENTITY, NO_OFFSET
            if tool.position and tool.orientation:
                (position, shifted), (orientation, turned) = tool.position, tool.orientation
                middle = position.regions[region % len(position.regions)].pose[4:]
                pose = (*orientation.target[:4], *middle)
                offset = _as_rows((*turned[:4], *position.where(shifted)))
            poses.append(pose)
            offsets.append(offset)
        own = conditions._replace(offsets=np.array(offsets), held=conditions.held | ~self._driving)
        goal = PoseGoal(self._arm.planner.toolbox.usual.solutions, np.array(poses), self._is_posed)
        found = goal.candidates(own, round_)
        return found._replace(x=self._completed(found.x, conditions.held))

    def _completed(self, x: np.ndarray, held: np.ndarray) -> np.ndarray:
        """Returns points in which the joints that move no constrained link are as wanted."""
        return np.where(self._driving | held, x, self._wanted)

    def _in_windows(self, conditions: Conditions, round_: int) -> Candidates:
        found = JointGoal(self._arm.space, self._wanted).candidates(conditions, round_)
        if not (round_ and (is_drawn := self._is_wide & ~conditions.held).any()):
            return found
        lower, upper = np.clip(self._windows[:2], self._wanted - math.pi, self._wanted + math.pi)
        drawn = np.random.default_rng(round_).uniform(lower, upper, (_SAMPLES, len(lower)))
        drawn = drawn[np.square((drawn - self._wanted) * is_drawn).sum(axis=1).argsort()]
        return Candidates(np.vstack([found.x, np.where(is_drawn, drawn, found.x[0])]))

    def _passing(self, x: np.ndarray) -> list[int]:
        """Returns the first rows of (k, n) points that meet the goal and the path constraints."""
        rows = map(self._links.at, self._arm.group.joints.configurations(x, self._start.q))
        passes = (not (self.constraints.broken(at) or self._path.broken(at)) for at in rows)
        return list(islice((i for i, is_met in enumerate(passes) if is_met), _KEPT))

    def _tested(self, found: Candidates) -> Candidates:
        if kept := self._passing(found.x):
            return Candidates(found.x[kept], np.broadcast_to(found.weights, len(found.x))[kept])
        at = self._links.at(self._arm.space.configuration(found.x[0], self._start.q))
        if broken := self._path.broken(at):
            message = f"the goal does not meet {broken.label} of the path"
            raise NotPlanned(PlanStatus.NOT_LEVEL, message)
        raise NotPlanned(PlanStatus.OUT_OF_REACH, "no joints were found that meet all of the goal")


@lru_cache(64)
def _as_rows(offset: WxyzXyz) -> tuple[float, ...]:
    """Returns a row of `Conditions.offsets`."""
    return tuple(flatten(Pose.from_wxyz_xyz(offset)))


def _is_tight(tool: OnTool) -> bool:
    """Returns whether a tool's bounds leave little more room than the pose solver uses."""
    if not (tool.position and tool.orientation):
        return True
    is_small = all(region.radius <= _LOOSE * TOLERANCES[0] for region in tool.position[0].regions)
    return is_small and max(tool.orientation[0].tolerances) <= _LOOSE * TOLERANCES[1]


def merged(parts: Sequence[Candidates], x0: np.ndarray, speeds: np.ndarray) -> Candidates:
    """Returns the best of several sets of candidates, by the weighted time to reach them."""
    if len(parts) == 1:
        return parts[0]
    x = np.concatenate([part.x for part in parts])
    weights = np.concatenate([np.broadcast_to(part.weights, len(part.x)) for part in parts])
    best = (weights * (abs(x - x0) / speeds).max(axis=1)).argsort(kind="stable")[:MAX_CANDIDATES]
    return Candidates(x[best], weights[best])


class AnyOf:
    """The `Goal` that any one of some alternatives meets."""

    def __init__(self, arm: Arm, alternatives: Sequence[Alternative]) -> None:
        self._space, self._alternatives = arm.space, alternatives
        has_links = any(each.has_links for each in alternatives)
        self.rounds = PoseGoal.rounds if any(each.has_choices for each in alternatives) else 1
        self.brief_rounds = 2 if has_links and arm.space.has_turns else 0
        if has_links:  # Now, while the request's time is not yet running.
            arm.planner.compile(lines=False)
        if any(each.needs_projections for each in alternatives):
            arm.projections.compile()

    def candidates(self, conditions: Conditions, round_: int) -> Candidates:
        parts, failures = [], []
        for alternative in self._alternatives:
            try:
                parts.append(alternative.candidates(conditions, round_))
            except NotPlanned as failure:
                failures.append(failure)
        if not parts:
            raise failures[0]
        return merged(parts, conditions.q0[self._space.entries], conditions.limits[0])

    def idle_joints(self, conditions: Conditions) -> np.ndarray:
        involved = np.any([each.involved for each in self._alternatives], axis=0)
        return self._space.limbs.held_for_joints(involved)
