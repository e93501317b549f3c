"""Finds the pose of a message's `frame_id` in the model's coordinates."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import mujoco
import numpy as np
from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from rclpy.time import Time

from mink_warp_ros.exceptions import InvalidArgument, InvalidFrame
from mink_warp_ros.nodes.config.robot import namespaces
from mink_warp_ros.nodes.messages.geometry import transform_fields
from mink_warp_ros.nodes.parameters import Values
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, checked, compose, inverse

_BASE_PERIOD = 0.05  # Seconds between two look-ups of the base poses in TF.
_LATEST = Time()


class FrameLocator:
    """Resolves a frame's name: as the world frame, a robot's body or site, or a frame of TF.

    Args:
        values: The node's parameters.
        measured: Takes a robot and a body. Returns the robot's measured q, or None while the
            joints that move the body have not been reported.

    Attributes:
        base_poses: (robots, 7), each model's origin in the world frame. Unless a parameter gives
            it, it comes from the link that is the world frame, or else from TF, which updates it in
            place, or else it is the identity.
        found_in_tf: The robots whose base TF has placed by now.
    """

    def __init__(
        self,
        node: Node,
        model: mujoco.MjModel,
        values: Values,
        measured: Callable[[int, int], np.ndarray | None],
    ) -> None:
        self.robots = robots = namespaces(values)
        self.world_frame = values["world_frame"].lstrip("/")
        self._lock = threading.Lock()  # Guards `_data`.
        self.model = model
        self._data = mujoco.MjData(model)
        self._measured = measured
        self._prefixes = [f"{robot.strip('/')}/" if robot else "" for robot in robots]
        # MuJoCo calls the model's origin "world" in every model, which need not be TF's.
        self._bodies = {model.body(body).name: body for body in range(1, model.nbody)}
        self._sites = {model.site(site).name: site for site in range(model.nsite)}
        for names in (self._bodies, self._sites):  # An empty frame_id is the world frame.
            names.pop("", None)
        self._root = model.body(min(1, model.nbody - 1)).name
        self._tf: Any = _listen(node) if values["use_tf"] else None
        self._node = node
        self._broadcaster: Any = None
        # For each robot, the poses of the frames that no joint moves.
        self._fixed: list[dict[str, WxyzXyz]] = [{} for _ in robots]
        self.base_poses = np.zeros((len(robots), 7))

        own = (values.get(f"base_poses.{robot}") for robot in robots)
        base_poses = [values["base_pose"] if pose is None else pose for pose in own]
        link = self._world_link(any(pose is not None for pose in base_poses))
        for robot, pose in enumerate(base_poses):
            self._place(robot, link or (IDENTITY if pose is None else tuple(pose.tolist())))
        is_fixed = self._root and not self.is_moving(self._bodies.get(self._root, 0))
        follows_tf = self._tf and is_fixed and not link
        self._placed_by_tf = {r for r, pose in enumerate(base_poses) if follows_tf and pose is None}
        self.found_in_tf: set[int] = set()
        if self._placed_by_tf:
            node.create_timer(_BASE_PERIOD, self._follow_tf)

    def locate(
        self, robot: int, frame_id: str, q: np.ndarray | None = None, stamp: Time | None = None
    ) -> WxyzXyz:
        """Returns the frame's present pose. At the model's origin, it is the object `IDENTITY`.

        For its pose at an earlier time, give the robot's `q` then, and the `stamp` for TF.
        Any thread may call it.

        Raises:
            InvalidFrame: The frame is unknown, or moves with joints that are not known yet.
        """
        if pose := self._fixed[robot].get(frame_id):
            return pose
        name = frame_id.lstrip("/")
        pose = self._fixed[robot].get(name) or self._on_robot(robot, name, q)
        return pose or self._in_tf(robot, name, stamp)

    def link(self, robot: int, frame_id: str) -> str:
        """Returns the model's name for a frame that may carry the robot's namespace."""
        name = frame_id.lstrip("/")
        known = name in self._bodies or name in self._sites
        return name if known else name.removeprefix(self._prefixes[robot])

    def body(self, robot: int, frame_id: str) -> int:
        """Returns the body that a frame is fixed to, or 0 if the frame is not on the robot."""
        site = self._sites.get(link := self.link(robot, frame_id))
        return self._bodies.get(link, 0) if site is None else int(self.model.site_bodyid[site])

    def pin(
        self, robot: int, frame_id: str, q: np.ndarray | None, stamp: Time | None
    ) -> tuple[WxyzXyz, str | None]:
        """Finds where a frame was at a stamp, for an obstacle that stays there if the base moves.

        Returns:
            A pose, and the frame that it is given in: the world frame or, for a frame that is
            known only relative to the robot, None for the model's coordinates.
        """
        name = frame_id.lstrip("/")
        if name in ("", self.world_frame):
            return IDENTITY, self.world_frame
        is_own = self._is_own(robot, name)
        is_in_tf_world = not is_own and robot in self._placed_by_tf and self._base_in_tf(robot)
        if is_in_tf_world and (pose := self._lookup(self.world_frame, name, stamp)):
            return pose, self.world_frame  # Where the base was then does not matter.
        pose = self.locate(robot, name, q, stamp)
        if robot in self._placed_by_tf and (base := self._base_in_tf(robot, stamp)):
            return compose(base, pose), self.world_frame
        roots = self._tf_names(robot, self._root)
        if is_own or any(self._transform(root, name) for root in roots):
            return pose, None
        return self.in_world(robot, pose), self.world_frame

    def is_behind(self, robot: int, frame_id: str, stamp: Time) -> bool:
        """Whether TF has yet to reach the stamp, so that `pin` gives an earlier pose."""
        name, roots = frame_id.lstrip("/"), self._tf_names(robot, self._root)
        if not self._tf or name in ("", self.world_frame):
            return False
        if self._is_own(robot, name):
            chains = [(self.world_frame, root) for root in roots if robot in self._placed_by_tf]
        else:
            chains = [(parent, name) for parent in (*roots, self.world_frame)]
        latest = (self._transform(*chain) for chain in chains)
        return any(found and 0 < _nanoseconds(found) < stamp.nanoseconds for found in latest)

    def base_at(self, robot: int, stamp: Time | None) -> tuple[WxyzXyz, bool]:
        """Returns a robot's base pose at a stamp, and whether TF has yet to reach that."""
        if stamp is not None and robot in self.found_in_tf:
            with suppress(InvalidFrame):  # TF begins after the stamp.
                if base := self._base_in_tf(robot, stamp):
                    return base, self.is_behind(robot, self._root, stamp)
        return tuple(self.base_poses[robot].tolist()), False

    def carrier(self, robot: int, frame_id: str) -> tuple[str, WxyzXyz] | None:
        """Returns the moving link or site that a frame is fixed to, if any, and its pose there."""
        if body := self.body(robot, frame_id):
            return (self.link(robot, frame_id), IDENTITY) if self.is_moving(body) else None
        for link, body in self._bodies.items() if self._tf else ():
            for parent in self._tf_names(robot, link) if self.is_moving(body) else ():
                found = self._transform(parent, frame_id.lstrip("/"))
                if found and not _nanoseconds(found):  # Only a static chain has no stamp.
                    return link, checked(transform_fields(found.transform))
        return None

    def is_moving(self, body: int) -> bool:
        return bool(self.model.body_weldid[body])

    def in_world(self, robot: int, pose: Sequence[float]) -> WxyzXyz:
        """Returns a pose of the model's coordinates in the world frame."""
        return compose(self.base_poses[robot].tolist(), pose)

    def announce_world(self) -> None:
        """Makes the world frame known to TF, where that is in use. rviz warns until it is.

        The frame gets a child of our own. No other frame gets a parent, so no user's tree changes.
        """
        if self._tf and self.world_frame and not self._broadcaster:
            from tf2_ros import StaticTransformBroadcaster

            child = TransformStamped(child_frame_id=f"{self.world_frame}_mink_warp_ros")
            child.header.frame_id = self.world_frame
            self._broadcaster = StaticTransformBroadcaster(self._node)
            self._broadcaster.sendTransform(child)

    def _place(self, robot: int, base: WxyzXyz) -> None:
        self.base_poses[robot] = base
        world = IDENTITY if base == IDENTITY else inverse(base)
        self._fixed[robot].update({"": world, self.world_frame: world})

    def _is_own(self, robot: int, frame_id: str) -> bool:
        link = self.link(robot, frame_id)
        return link in self._bodies or link in self._sites

    def _world_link(self, has_base_pose: bool) -> WxyzXyz | None:
        """Returns the base pose if `world_frame` is a link or site of the robot, or else None."""
        name = self.world_frame
        if name not in self._bodies and name not in self._sites:
            return None
        if self.is_moving(self.body(0, name)) or has_base_pose:
            cause = "it takes no base pose" if has_base_pose else "it must not move with a joint"
            raise InvalidArgument(f"world_frame '{name}' is a frame of the robot, so {cause}")
        return inverse(self._on_robot(0, name) or IDENTITY)

    def _follow_tf(self) -> None:
        for robot in self._placed_by_tf:
            if base := self._base_in_tf(robot):
                self._place(robot, base)
                self.found_in_tf.add(robot)

    def _base_in_tf(self, robot: int, stamp: Time | None = None) -> WxyzXyz | None:
        for root in self._tf_names(robot, self._root):
            if pose := self._lookup(self.world_frame, root, stamp):
                return compose(pose, inverse(self.locate(robot, root)))
        return None

    def _tf_names(self, robot: int, link: str) -> set[str]:
        """Returns a link's names in TF: with the robot's prefix and, if it is alone, without."""
        bare = {link} if len(self.robots) == 1 else set()
        return {self._prefixes[robot] + link} | bare

    def _lookup(self, parent: str, child: str, stamp: Time | None = None) -> WxyzXyz | None:
        """Returns the child's pose at the stamp, or the latest if TF has not got that far yet.

        Raises:
            InvalidFrame: The stamp is older than what TF has.
        """
        found = self._transform(parent, child)
        if found and stamp is not None and stamp.nanoseconds < _nanoseconds(found):
            late = _nanoseconds(found) - stamp.nanoseconds
            found = self._transform(parent, child, stamp)
            if not found:
                raise too_old(child, 1e-9 * late)
        return checked(transform_fields(found.transform)) if found else None

    def _transform(self, parent: str, child: str, time: Time = _LATEST) -> Any:
        if self._tf and parent and child and self._tf.buffer.can_transform(parent, child, time):
            return self._tf.buffer.lookup_transform(parent, child, time)
        return None

    def _on_robot(self, robot: int, name: str, q: np.ndarray | None = None) -> WxyzXyz | None:
        """Returns a body's or site's pose at `q` or as measured, or None for any other name."""
        model, data = self.model, self._data
        link = self.link(robot, name)
        site, body = self._sites.get(link), self.body(robot, name)
        if not body and site is None:
            return None
        now = self._measured(robot, body)
        moves = self.is_moving(body)
        q = now if q is None or now is None else q
        if q is None and moves:
            raise InvalidFrame(f"frame '{name}' cannot be placed before its joint states arrive")
        with self._lock:
            data.qpos[:] = model.qpos0 if q is None else q
            mujoco.mj_kinematics(model, data)
            pose = (*data.xquat[body].tolist(), *data.xpos[body].tolist())
        if site is not None:
            pose = compose(pose, [*model.site_quat[site].tolist(), *model.site_pos[site].tolist()])
        if not moves:
            self._fixed[robot][name] = IDENTITY if pose == IDENTITY else pose
        return pose

    def _in_tf(self, robot: int, name: str, stamp: Time | None) -> WxyzXyz:
        """Returns a TF frame's pose, by way of the robot's root link or else of the world frame."""
        for anchor in [*self._tf_names(robot, self._root), self.world_frame] if self._tf else ():
            if pose := self._lookup(anchor, name, stamp):
                return compose(self.locate(robot, anchor), pose)
        hint = "nor connected to either in TF" if self._tf else "and TF is not in use"
        raise InvalidFrame(
            f"unknown frame '{name:.100}': not '{self.world_frame}', not on the robot, {hint}"
        )


def too_old(frame: str, age: float) -> InvalidFrame:
    """Returns the error for a moving frame whose pose `age` seconds ago is not known."""
    return InvalidFrame(
        f"it is not known where frame '{frame:.100}' was at the stamp, {age:.3g} s ago "
        "(a stamp of 0 means now)"
    )


def _nanoseconds(transform: Any) -> int:
    return Time.from_msg(transform.header.stamp).nanoseconds


def _listen(node: Node) -> Any:
    """Returns a TF listener, or None where tf2_ros is not installed."""
    try:
        from tf2_ros import Buffer, TransformListener
    except ImportError:
        return None
    return TransformListener(Buffer(node=node), node)
