"""Where the frame that a message is stamped in lies, in the model's coordinates."""

from collections.abc import Callable, Sequence
from typing import Any

import mujoco
import numpy as np
from rclpy.node import Node
from rclpy.time import Time

from mink_warp_ros.control.poses import IDENTITY, Pose, checked, compose, inverse
from mink_warp_ros.errors import InvalidFrame
from mink_warp_ros.nodes.convert import transform_fields


class Locator:
    """Resolves the world frame, the robots' own bodies and sites, and TF frames, in that order.

    Args:
        base_poses: (robots, 7): the model's origin in the world frame.
        measured: A robot's measured qpos, or None while it is unknown.
    """

    def __init__(
        self,
        node: Node,
        model: mujoco.MjModel,
        robots: Sequence[str],
        base_poses: np.ndarray,
        world_frame: str,
        measured: Callable[[int], np.ndarray | None],
        use_tf: bool,
    ) -> None:
        self.world_frame = world_frame
        self._model, self._data, self._measured = model, mujoco.MjData(model), measured
        self._prefixes = [f"{robot.strip('/')}/" if robot else "" for robot in robots]
        self._bases = [tuple(pose) for pose in base_poses.tolist()]
        worlds = [IDENTITY if base == IDENTITY else inverse(base) for base in self._bases]
        self._fixed = [{"": world, world_frame: world} for world in worlds]
        self._bodies = {model.body(body).name: body for body in range(model.nbody)}
        self._sites = {model.site(site).name: site for site in range(model.nsite)}
        self._root = model.body(min(1, model.nbody - 1)).name
        self._tf: Any = _listen(node) if use_tf else None

    def locate(self, robot: int, frame_id: str) -> Pose:
        """The frame's pose now. It is `IDENTITY` itself where nothing has to be transformed.

        Raises:
            InvalidFrame: The frame is unknown, or moves with joints that are not known yet.
        """
        if pose := self._fixed[robot].get(frame_id):
            return pose
        name = frame_id.lstrip("/")
        pose = self._fixed[robot].get(name) or self._on_robot(robot, name)
        return pose or self._in_tf(robot, name)

    def link(self, robot: int, frame_id: str) -> str:
        """The model's name for a frame that may carry the robot's namespace."""
        name = frame_id.lstrip("/")
        known = name in self._bodies or name in self._sites
        return name if known else name.removeprefix(self._prefixes[robot])

    def in_world(self, robot: int, pose: Sequence[float]) -> Pose:
        return compose(self._bases[robot], pose)

    def _on_robot(self, robot: int, name: str) -> Pose | None:
        model, data, link = self._model, self._data, self.link(robot, name)
        site = self._sites.get(link)
        body = self._bodies.get(link) if site is None else model.site_bodyid[site]
        if body is None:
            return None
        q, moves = self._measured(robot), model.body_weldid[body] != 0
        if q is None and moves:
            raise InvalidFrame(f"frame '{name}' cannot be placed before joint states arrive")
        data.qpos[:] = model.qpos0 if q is None else q
        mujoco.mj_kinematics(model, data)
        pose = (*data.xquat[body].tolist(), *data.xpos[body].tolist())
        if site is not None:
            pose = compose(pose, [*model.site_quat[site].tolist(), *model.site_pos[site].tolist()])
        if not moves:
            self._fixed[robot][name] = IDENTITY if pose == IDENTITY else pose
        return pose

    def _in_tf(self, robot: int, name: str) -> Pose:
        """The latest transform, from the robot's root link if TF has that, else from the world."""
        anchors = [self._prefixes[robot] + self._root, self.world_frame]
        anchors += [self._root] * (len(self._bases) == 1)
        for anchor in anchors if self._tf else ():
            if self._tf.buffer.can_transform(anchor, name, Time()):
                found = self._tf.buffer.lookup_transform(anchor, name, Time())
                return compose(
                    self.locate(robot, anchor), checked(transform_fields(found.transform))
                )
        hint = "nor connected to either in TF" if self._tf else "and TF is not in use"
        raise InvalidFrame(
            f"unknown frame '{name:.100}': not '{self.world_frame}', not on the robot, {hint}"
        )


def _listen(node: Node) -> Any:
    """A TF listener, or None where tf2_ros is not installed."""
    try:
        from tf2_ros import Buffer, TransformListener
    except ImportError:
        return None
    return TransformListener(Buffer(node=node), node)
