"""The kernels for each SRDF group and set of links, which are compiled on first use and kept.

While a group moves, every link is fixed to the last of the group's joints above it, its *mount*.
Links with the same mount share their kernels, and differ only by an offset.
"""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property

import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.collision.snapshot.snapshot import Snapshot
from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.planning.links import Link, Links
from mink_warp_ros.control.move_group.scene.view import SceneView
from mink_warp_ros.control.move_group.semantics import RobotSemantics
from mink_warp_ros.control.moves.time_scaling import PLANNED_SHARE
from mink_warp_ros.exceptions import choices
from mink_warp_ros.model.group import JointGroup
from mink_warp_ros.model.joints import Joint
from mink_warp_ros.model.metadata import RATE_LIMITS
from mink_warp_ros.planning.corridor import Corridor
from mink_warp_ros.planning.ik.projection import Projections
from mink_warp_ros.planning.launcher import UNLIMITED
from mink_warp_ros.planning.planner import MotionPlanner
from mink_warp_ros.planning.space import Space
from mink_warp_ros.planning.timing.limits import DEFAULT_RAMP, LEAST_LIMIT
from mink_warp_ros.runtime.kernels import Recent
from mink_warp_ros.transforms import WxyzXyz

TOLERANCES = 9e-5, 9e-4
"""Metres and radians to which a planner meets a pose: just inside those of MoveGroupInterface."""

MAX_TOOLS = 8  # mounts that one request may constrain

Rates = Callable[[], Mapping[str, Sequence[float]]]
"""Returns the limits of velocity, acceleration and jerk that the node keeps now, by joint."""


class Group:
    """An SRDF group's joints, with their limits and mounts.

    Attributes:
        tips: The links that a pose is for, if a request names none.
        usual: The mounts for which a planner is made, unless a request constrains others.
        apart: The bodies of other limbs, which are neither below nor above its own.
    """

    def __init__(self, name: str, joints: JointGroup, tips: Sequence[Link]) -> None:
        self.name, self.joints, self.tips = name, joints, tips
        moved, tree = {*joints.joints, *joints.followers}, joints.tree
        self._mounts = [
            max(moved.intersection(tree.above(body)), key=lambda joint: joint.id, default=None)
            for body in range(joints.model.nbody)
        ]
        inner = {joint for each in joints.joints for joint in tree.above(each.body)[1:]}
        leaves = [joint for joint in joints.joints if joint not in inner]
        self.usual = self.mounts(tips) or tuple(leaves[:MAX_TOOLS])
        own = moved | inner
        self.apart = {
            body
            for body in range(joints.model.nbody)
            if not own.issuperset(above := tree.above(body)) and {*leaves}.isdisjoint(above)
        }

    def mount(self, body: int) -> Joint | None:
        """Returns a body's mount, or None if the group does not move it."""
        return self._mounts[body]

    def mounts(self, links: Iterable[Link]) -> tuple[Joint, ...]:
        """Returns the mounts of those links that the group moves, in the model's order."""
        found = {mount for link in links if (mount := self._mounts[link.body])}
        return tuple(sorted(found, key=lambda joint: joint.id))

    def require_known(self, view: SceneView) -> None:
        """Raises a `Refusal` unless the view has a position for each of the joints."""
        if view.unknown and (unknown := view.unknown.intersection(self.joints.names)):
            message = f"joint_states has not reported {choices(sorted(unknown))}"
            raise Refusal(ErrorCode.ROBOT_STATE_STALE, f"{message}, and the request gives no value")


class Arm:
    """A group with a *tool* on each of some mounts, and the kernels for those."""

    def __init__(
        self,
        group: Group,
        tools: Sequence[Link],
        links: Links,
        scene: CollisionScene | None,
        rates: Rates,
    ) -> None:
        self.group, self.tools, self.links = group, tools, links
        self._scene, self._rates = scene, rates
        self._indices = {group.mount(tool.body): i for i, tool in enumerate(tools)}
        self.planner = MotionPlanner(
            group.joints.model,
            [tool.name for tool in tools],
            collisions=scene or False,
            joints=group.joints,
            position_tolerance=TOLERANCES[0],
            orientation_tolerance=TOLERANCES[1],
        )
        self.space: Space = self.planner.toolbox.launcher.space
        self.projections = Projections(self.space)
        self._lock = threading.Lock()  # A request sets the planner's attributes.
        self._offsets: Sequence[WxyzXyz] | None = None
        self._limits: list[Sequence[float]] = []

    def index(self, link: Link) -> int | None:
        """Returns the tool to which a link is fixed, or None if the group does not move it."""
        return self._indices.get(self.group.mount(link.body))

    @contextmanager
    def planning(
        self,
        snapshot: Snapshot | None,
        timeout: float,
        corridor: Corridor | None = None,
        offsets: Sequence[WxyzXyz] | None = None,
        tool_acceleration: tuple[float, float] = UNLIMITED,
    ) -> Iterator[MotionPlanner]:
        """Yields the planner, set for one request. Other requests for this arm wait meanwhile."""
        planner = self.planner
        planner.toolbox.launcher.compile(bool(corridor))
        with self._lock, self._scene.as_in(snapshot) if self._scene and snapshot else nullcontext():
            planner.timeout, planner.corridor = timeout, corridor
            planner.tool_acceleration = tool_acceleration
            if offsets != self._offsets:
                planner.offset = self._offsets = offsets
            in_force = self._rates()
            limits = [in_force.get(*each) for each in zip(planner.joints, self._stated)]
            if limits != self._limits:
                velocity, acceleration, jerk = np.array(limits).T
                jerk = np.where(jerk < math.inf, jerk, acceleration / DEFAULT_RAMP)
                planned = [velocity, PLANNED_SHARE * acceleration, PLANNED_SHARE * jerk]
                planner.set_limits(*np.maximum(planned, LEAST_LIMIT))
                self._limits = limits
            yield planner

    @cached_property
    def _stated(self) -> list[list[float]]:
        """Each joint's three limits, for those of which the node knows none, such as fingers."""
        return np.array([self.group.joints.rate_limits(kind) for kind in RATE_LIMITS]).T.tolist()


class Arms:
    """Every group's `Group` and `Arm`s. Any thread may use it.

    Args:
        limits: Any group of the model. Its stated limits serve for all joints.
        frames: Links that make the best tools, since kernels for them are compiled anyway.
    """

    def __init__(
        self,
        semantics: RobotSemantics,
        limits: JointGroup,
        scene: CollisionScene | None,
        rates: Rates = dict,
        frames: Iterable[str] = (),
    ) -> None:
        self.semantics, self.scene, self.links = semantics, scene, Links(limits.tree)
        self._limits, self._rates = limits, rates
        self._frames = [self.links.named(name) for name in frames]
        self._groups: dict[str, Group] = {}
        self._arms, self._lock = Recent(), threading.Lock()

    def group(self, name: str) -> Group:
        """Returns the group of that name, or raises a `Refusal`."""
        if name not in self._groups:
            known = self.semantics.group(name)
            if not known.joints:
                raise Refusal(ErrorCode.INVALID_GROUP_NAME, f"group '{name}' has no joint to move")
            joints = self._limits.with_joints(map(self._limits.tree.named, known.joints))
            self._groups[name] = Group(name, joints, [self.links.named(x) for x in known.tips])
        return self._groups[name]

    def usual_groups(self) -> list[str]:
        """Returns the groups to compile ahead: the arms, then those that hold no other group."""
        joints = {name: {*x.joints} for name, x in self.semantics.groups.items() if x.joints}
        least = [name for name, own in joints.items() if not any(x < own for x in joints.values())]
        usual = {*least, *filter(self.is_arm, joints)}
        return sorted(usual, key=lambda name: (not self.is_arm(name), name))

    def is_arm(self, name: str) -> bool:
        """Returns whether a group has one tip, on which a frame of the node is mounted too."""
        group = self.group(name)
        return len(group.usual) == 1 and group.usual == group.mounts(self._frames)

    def tools(self, group: Group, mounts: Sequence[Joint]) -> list[Link]:
        """Returns the link that is the tool on each mount."""
        if len(mounts) > MAX_TOOLS:
            message = f"a request may constrain {MAX_TOOLS} links that move apart, and no more"
            raise Refusal(ErrorCode.INVALID_GOAL_CONSTRAINTS, message)
        model = self._limits.model
        own = [Link(model.body(mount.body).name, mount.body) for mount in mounts]
        best = {group.mount(x.body): x for x in reversed([*self._frames, *group.tips, *own])}
        return [best[mount] for mount in mounts]

    def arm(self, group: Group, links: Iterable[Link] = (), exactly: bool = False) -> Arm:
        """Returns an arm with tools for those links. It may have more, unless `exactly` is set."""
        mounts = group.mounts(links)
        if not exactly and set(mounts) <= set(group.usual):
            mounts = group.usual
        with self._lock:
            return self._arms.find(
                (group.name, mounts),
                lambda: Arm(group, self.tools(group, mounts), self.links, self.scene, self._rates),
            )
