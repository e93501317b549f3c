"""Simulated depth cameras on a rig's clock. It stands in for `nodes/features/cameras.py`."""

import functools
from collections import deque

import mujoco
import numpy as np

from evaluation.oracles.collisions import Judge
from evaluation.oracles.depth_camera import DepthCamera, spoil
from evaluation.oracles.judge import frame_pose
from mink_warp_ros.control.scene.cameras import Cameras
from mink_warp_ros.control.scene.depth_images import DepthImage
from mink_warp_ros.control.scene.editor import SceneEditor
from mink_warp_ros.control.scene.holding import change_hold
from mink_warp_ros.control.scene.joint_history import JointHistory
from mink_warp_ros.control.scene.placement import Place, Placement, StampedFrame
from mink_warp_ros.control.scene.sightings import View
from mink_warp_ros.runtime.workers import Builder
from mink_warp_ros.transforms import IDENTITY

PERIOD, LATENCY = 1 / 15, 0.04  # seconds between two frames, and from a frame's stamp to its use


class Watched:
    """Gives a `DriverRig` one camera, which sees a true world that the scene knows nothing of.

    Attributes:
        mount: The name of the frame that the camera is, or its fixed pose. None turns it off.
        before_frame: Is called before each frame, and may move things in `world`.
        on_frame: Is called with the true points of the obstacles that each frame has a reading of.
    """

    def __init__(self, rig, camera=None):
        self.rig, self.camera = rig, camera or DepthCamera(160, 120, 70.0)
        self.mount, self.on_frame, self.rng = None, None, np.random.default_rng(0)
        self.before_frame = lambda: None
        self._model, self._frames, self._due = rig.robot_model.model, deque(), 0.0
        self.editor = SceneEditor(rig.scene, rig.controller, rig.workers)
        self.history = JointHistory(rig.controller, lambda: rig.now)
        self.placement = Placement(self.editor, lambda _: [Place(IDENTITY)], None)
        rig.moves.edit_scene = functools.partial(change_hold, self.placement)
        self.cameras = Cameras(self.placement, self.history, builder := Builder(), 2.0)
        builder.start()
        builder._builds[0].result()
        self.feed = self.cameras.add("~/cameras/eye", "/eye")
        tick = rig.tick
        rig.tick = lambda: (tick(), self._after_tick())

    def show(self, obstacles, held=()):
        """Sets the true world: `Judge`'s arguments."""
        self.world = Judge(self._model, obstacles, held)

    def clear(self):
        self._frames.clear()
        self.cameras.clear(lambda _: None)

    def qpos(self):
        rig = self.rig
        return rig.qpos() if hasattr(rig, "qpos") else rig.arm.position

    def _after_tick(self):
        now = self.rig.now
        self.history.record()
        self.editor.wake_robots()
        if self.mount is not None and now >= self._due:
            self._due = max(self._due, now - PERIOD) + PERIOD
            self._frames.append((now, functools.partial(self._look, self.mount), self._picture()))
        while self._frames and self._frames[0][0] + LATENCY <= now:
            stamp, look, image = self._frames.popleft()
            self.feed.receive(StampedFrame("", round(1e9 * stamp)), look, lambda x=image: x)
        self.cameras.advance(retry=False)
        self.feed.halt_robots(None, True)

    def _pose(self, mount, q):
        return frame_pose(self._model, mount, q) if isinstance(mount, str) else mount

    def _picture(self):
        self.before_frame()
        model, data = self.world.model, self.world.data
        data.qpos[:] = self.qpos()
        mujoco.mj_kinematics(model, data)
        pose = self._pose(self.mount, data.qpos)
        # The rays start 1 mm ahead, outside the link that carries the camera.
        pose = np.r_[pose[:4], pose[4:] + 1e-3 * self.camera.rays(pose).mean(axis=(0, 1))]
        depth, geoms = self.camera.render(model, data, pose)
        spoiled = spoil(depth, self.rng)
        if self.on_frame:
            is_seen = (spoiled > 0) & (geoms >= 0) & (model.geom_bodyid[geoms] == 0)
            self.on_frame(self.camera.points(depth, pose)[is_seen])
        return DepthImage(spoiled, self.camera.intrinsics)

    def _look(self, mount, frame):
        pose = tuple(self._pose(mount, self.history.at(0, 1e-9 * frame.stamp)).tolist())
        return View([Place(pose)], [pose], [IDENTITY], is_sensor=True)
