"""The frames on the robot that requests name, and their poses in float64."""

import threading
from functools import lru_cache, partial
from typing import NamedTuple

import mujoco
import numpy as np

from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.scene.view import SceneView
from mink_warp_ros.model.frames import find_frame
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, compose, inverse


class Link(NamedTuple):
    """A link, an attached object or one of its subframes, as a pose in a body of the model."""

    name: str
    body: int
    offset: WxyzXyz = IDENTITY


class Poses(NamedTuple):
    """The robot at one configuration."""

    q: np.ndarray
    wxyz: np.ndarray  # (bodies, 4)
    xyz: np.ndarray

    def of(self, link: Link) -> WxyzXyz:
        """Returns a link's pose in the model's world."""
        body = (*self.wxyz[link.body].tolist(), *self.xyz[link.body].tolist())
        return body if link.offset == IDENTITY else compose(body, link.offset)


class Links:
    """Finds links by name, and places them. Any thread may use it."""

    def __init__(self, tree: Joints) -> None:
        self.model = tree.model
        self._named: dict[str, Link] = {}
        self.joints = {joint.name: joint for joint in tree if joint.is_scalar}
        self._welds = tree.model.body_weldid.tolist()
        self._rigidly_between = lru_cache(256)(partial(self._between, tree.model.qpos0))
        self._per_thread = threading.local()

    def named(self, name: str) -> Link:
        """Returns one of the model's own links or sites."""
        if name not in self._named:
            body, position, wxyz = find_frame(self.model, name)
            self._named[name] = Link(name, body, (*wxyz, *position))
        return self._named[name]

    def find(self, view: SceneView, name: str) -> Link:
        """Returns the link or the attached frame of that name, or raises a `Refusal`."""
        if not (found := name and view.on_robot(name)):
            message = f"'{name:.80}' is no link of the robot, and no object that it holds"
            raise Refusal(ErrorCode.INVALID_LINK_NAME, message)
        link = self.named(found[0])
        return link if found[0] == name else Link(name, link.body, compose(link.offset, found[1]))

    def carrier(self, view: SceneView, frame: str) -> int:
        """Returns the body with which any frame moves. 0 is the world."""
        return self.named(found[0]).body if (found := frame and view.on_robot(frame)) else 0

    def between(self, parent: Link, link: Link, q: np.ndarray) -> WxyzXyz:
        """Returns a link's pose in the frame of another, at a configuration."""
        is_rigid = self._welds[parent.body] == self._welds[link.body]
        return self._rigidly_between(parent, link) if is_rigid else self._between(q, parent, link)

    def _between(self, q: np.ndarray, parent: Link, link: Link) -> WxyzXyz:
        at = self.at(q)
        return IDENTITY if parent == link else compose(inverse(at.of(parent)), at.of(link))

    def at(self, q: np.ndarray) -> Poses:
        """Returns the poses at a configuration whose mimic joints are coupled."""
        if (data := getattr(self._per_thread, "data", None)) is None:
            data = self._per_thread.data = mujoco.MjData(self.model)
        data.qpos = q
        mujoco.mj_kinematics(self.model, data)
        return Poses(q, data.xquat.copy(), data.xpos.copy())
