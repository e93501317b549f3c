"""`compute_ik` and `check_state_validity`."""

import copy
import threading
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mink_warp_ros.collision.snapshot.rules import ALLOWED
from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.planning.arms import Arms, Group
from mink_warp_ros.control.move_group.planning.constraints import Constraints
from mink_warp_ros.control.move_group.planning.goals import Alternative
from mink_warp_ros.control.move_group.planning.links import Link
from mink_warp_ros.control.move_group.planning.pilz import pose_goal
from mink_warp_ros.control.move_group.scene.view import SceneView
from mink_warp_ros.model.joints import Joint
from mink_warp_ros.planning.result import named
from mink_warp_ros.pose import PoseSolver
from mink_warp_ros.runtime.cancel import is_stopped
from mink_warp_ros.runtime.kernels import Recent
from mink_warp_ros.transforms import IDENTITY, WxyzXyz

IK_TOLERANCES = 2e-5, 1e-4
"""Metres and radians to which a pose is met: well within MoveGroupInterface's tolerances."""

MAX_CONTACTS = 64
_QUICK_ATTEMPTS = 32  # of the solver; so few take no time from the control loop
_ROUNDS, _LONGEST = 16, 5.0  # of the wider search: the least, and the most seconds for more


class IkRequest(NamedTuple):
    """Poses of the model's world for some links. With `position_only`, their turns are free."""

    group: str
    targets: Sequence[tuple[Link, WxyzXyz]]
    avoid_collisions: bool = False
    constraints: Constraints = Constraints()
    timeout: float = 0.0
    position_only: bool = False


class Contact(NamedTuple):
    """Two links or objects that touch, and the metres by which they overlap."""

    first: str
    second: str
    depth: float


class Kinematics:
    """Solves poses from a view's q, and prefers the solution nearest to that. Any thread may."""

    def __init__(self, arms: Arms) -> None:
        self._arms = arms
        self._solvers, self._lock = Recent(), threading.Lock()  # each with its tools

    def compile(self, group: Group, mounts: tuple[Joint, ...], avoids: bool) -> None:
        """Make the solver with which `solve_quickly` serves links on those mounts."""
        if (key := (group.name, mounts, avoids)) not in self._solvers:
            tools = self._arms.tools(group, mounts)
            solver = PoseSolver(
                group.joints.model,
                [tool.name for tool in tools],
                offset=[IDENTITY] * len(tools),
                position_tolerance=IK_TOLERANCES[0],
                orientation_tolerance=IK_TOLERANCES[1],
                joints=group.joints,
                collisions=self._arms.scene if avoids else None,
                attempts=_QUICK_ATTEMPTS,
            )
            solver.solve(np.full((len(tools), 7), np.nan))
            with self._lock:
                self._solvers.find(key, lambda: (solver, tools))

    def solve_quickly(self, request: IkRequest, view: SceneView) -> np.ndarray | None:
        """Returns q if a few attempts of a compiled solver find it, or else None."""
        group = self._arms.group(request.group)
        for each in request.constraints.on_links:
            if group.mount(each.carrier):
                message = f"{each.label} is given in a frame that moves with the group"
                raise Refusal(ErrorCode.INVALID_GOAL_CONSTRAINTS, message)
        mounts = group.mounts(link for link, _ in request.targets)
        known = self._solvers.get((group.name, mounts, request.avoid_collisions))
        if not known or request.position_only or len(mounts) != len(request.targets):
            return None
        order = {group.mount(link.body): (link, pose) for link, pose in request.targets}
        links, poses = zip(*map(order.__getitem__, mounts))
        offsets = (self._arms.links.between(*pair, view.q) for pair in zip(known[1], links))
        solver = _with_offsets(known[0], *offsets)
        if solver.options.precision is not known[0].options.precision:  # It would have to compile.
            return None
        with self._seeing(view, request.avoid_collisions):
            found = solver.solve(np.array(poses), view.q)
        q = found.q[0]
        is_broken = request.constraints and request.constraints.broken(self._arms.links.at(q))
        return q if found.success[0] and not is_broken else None

    def solve(self, request: IkRequest, view: SceneView) -> np.ndarray:
        """Returns q, or raises a `Refusal`. It may compile, and search for seconds."""
        arms, links = self._arms, [link for link, _ in request.targets]
        group = arms.group(request.group)
        for link in links:
            if not group.mount(link.body):
                message = f"group '{group.name}' does not move '{link.name}'"
                raise Refusal(ErrorCode.INVALID_LINK_NAME, message)
        if not request.position_only:
            self.compile(group, group.mounts(links), request.avoid_collisions)
        if (q := self.solve_quickly(request, view)) is not None:
            return q
        arm = arms.arm(group, [*links, *(each.link for each in request.constraints.on_links)])
        poses = [pose_goal(*target, IK_TOLERANCES) for target in request.targets]
        turns = [] if request.position_only else [each.orientations[0] for each in poses]
        goal = Constraints(request.constraints.joints, [x.positions[0] for x in poses], turns)
        others = request.constraints._replace(joints=())
        search = Alternative(arm, goal, others, arms.links.at(view.q))
        arm.projections.compile()
        deadline, round_ = time.monotonic() + min(request.timeout, _LONGEST), 0
        cause = "no joints were found that reach the pose"
        cause += " and meet the constraints" if request.constraints else ""
        while (round_ < _ROUNDS or time.monotonic() < deadline) and not is_stopped():
            points = search.inside(np.zeros(arm.space.n, bool), round_)
            for q in group.joints.configurations(points, view.q):
                if not (found := request.avoid_collisions and self.contacts(view.at(q), group, 1)):
                    return q
                cause = f"every solution that was found collides: {named(found[0][:2])} touch"
            round_ += 1
        raise Refusal(ErrorCode.NO_IK_SOLUTION, cause)

    def contacts(
        self, view: SceneView, group: Group | None, most: int = MAX_CONTACTS
    ) -> list[Contact]:
        """Returns the pairs that touch, the deepest first. With a group, those that it moves."""
        scene, snapshot, found = self._arms.scene, view.snapshot, list[Contact]()
        view.require_complete()
        moved = group.joints.names if group else None
        while scene and snapshot:
            with scene.as_in(snapshot):
                distance, *pair = scene.nearest(view.q, joints=moved)
            if distance > 0.0:
                break
            found.append(Contact(pair[0], pair[1], -distance))
            if len(found) == most:
                break
            draft = snapshot.draft()
            owners = (x if x in draft.items else scene.model.body(x).id for x in pair)
            draft.set_rule(frozenset(owners), ALLOWED)
            snapshot = snapshot.after(draft).seen_from(0)
        return found

    def _seeing(self, view: SceneView, avoids: bool) -> AbstractContextManager[Any]:
        if not (avoids and self._arms.scene and view.snapshot):
            return nullcontext()
        view.require_complete()
        return self._arms.scene.as_in(view.snapshot)


@lru_cache(64)
def _with_offsets(solver: PoseSolver, *offsets: WxyzXyz) -> PoseSolver:
    """Returns a solver that shares the kernels of another, for links at these offsets."""
    solver = copy.copy(solver)
    solver.offset = offsets
    return solver
