"""`Session`: the viewer's start, goal, ghost and motion, and when each is found anew."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import nullcontext
from functools import partial
from typing import Any

import mujoco
import numpy as np

from ..exceptions import InvalidArgument
from ..model.frames import find_frame
from ..planning import MotionPlanner
from ..runtime.cancel import Stop
from ..runtime.workers import Workers
from ..trajectory import Trajectory
from ..transforms import IDENTITY, WxyzXyz, checked, compose
from . import motion as motions
from .cell import Cell
from .ghost import Ghost, Ghosts, Verdict
from .motion import Job, Motion, Step

_PATIENCE = 0.15  # s that `update` waits for a plan, so that a quick one shows with its edit


class Session:
    """A robot, its goal and the motion there. It draws nothing, and one thread must drive it.

    Edits only mark the motion as outdated, and `update` acts on that. An outdated motion is dropped
    at once, so what is shown is never a plan for another goal or scene.

    Args:
        start: (nq,).
        shown: A trajectory from time 0, or a job, that is the goal until a tool is dragged.
        options: Keywords of every move, such as `speed_scale`.

    Attributes:
        targets: (frames, 7), the tools' poses at the goal.
        motion: None while it is being planned or, unless `is_live`, until `plan` is called.
        ghost: The robot at the goal. None if a job failed at a place that is not known.
        time: The seconds into the motion at which the robot is shown.
        is_live: Whether every edit starts a plan.
    """

    def __init__(
        self,
        planner: MotionPlanner,
        start: np.ndarray,
        shown: Trajectory | Job | None = None,
        options: Mapping[str, Any] = {},
    ) -> None:
        self.planner, self.model, self.scene = planner, planner.model, planner.collisions
        self.cell = Cell(self.scene) if self.scene else None
        self.start = np.array(start, float)
        self.motion: Motion | None = None
        self.ghost: Ghost | None = None
        self.time, self.is_playing, self.is_live = 0.0, False, True
        self._options = options
        self._data = mujoco.MjData(self.model)
        offsets = np.reshape(IDENTITY if planner.offset is None else planner.offset, (-1, 7))
        frames = [find_frame(self.model, name) for name in planner.frames]
        self._tools = [
            (frame.body, compose((*frame.wxyz, *frame.position), offset))
            for frame, offset in zip(frames, np.broadcast_to(offsets, (len(frames), 7)).tolist())
        ]
        self.targets = self.tools(self.start)

        self._ghosts = Ghosts(planner)
        planner.compile(lines=False)
        self._ghosts.of(self.targets, self.start)  # This compiles the rest.
        self._worker = Workers(1, "viewer_planner")
        self._running: tuple[Future[Motion], Stop] | None = None
        self._seen = self.scene and self.scene.snapshot
        self._is_outdated = False
        self._job: Job | None = None  # None stands for a move to `targets`.
        if isinstance(shown, Trajectory):
            move = partial(planner.to_joints, self.start, shown.knots[-1, 0], **options)
            self.targets = goal = self.tools(shown.knots[-1, 0])
            self._job = lambda: [Step(move(), goal=goal)]
            self._accept(motions.given(shown, self.scene))
        else:
            self._job = shown
            self.plan()

    @property
    def is_planning(self) -> bool:
        return self._running is not None

    @property
    def q(self) -> np.ndarray:
        """The configuration at `time`."""
        trajectory = self.motion and self.motion.trajectory
        return trajectory.at(self.time)[0][0] if trajectory else self.start

    @property
    def blamed(self) -> tuple[str, ...]:
        """The two links or obstacles to draw in red, if any."""
        return (self.motion.pair if self.motion else ()) or (self.ghost.pair if self.ghost else ())

    def bodies(self, q: np.ndarray) -> np.ndarray:
        """Returns the (nbody, 7) poses of the bodies."""
        self._data.qpos[:] = q
        mujoco.mj_kinematics(self.model, self._data)
        return np.hstack([self._data.xquat, self._data.xpos])

    def tools(self, q: np.ndarray) -> np.ndarray:
        """Returns the (frames, 7) poses of the tools."""
        bodies = self.bodies(q)
        return np.array([compose(bodies[body].tolist(), pose) for body, pose in self._tools])

    def set_target(self, tool: int, pose: Sequence[float]) -> None:
        """Makes the goal a move from the start, with one tool at this pose."""
        unit: WxyzXyz = checked(pose)
        self.targets = self.targets.copy()  # A plan may be reading it.
        self.targets[tool] = unit
        self._job, self._is_outdated = None, True
        self.scrub(0.0)

    def start_at_ghost(self) -> None:
        """Makes the ghost the start. This also frees a robot whose start collides."""
        if not self.ghost or self.ghost.verdict not in (Verdict.FREE, Verdict.UNCHECKED):
            raise InvalidArgument("the robot can start only from a pose that is reachable and free")
        self.start = self.ghost.q
        self._job, self._is_outdated = None, True
        self.scrub(0.0)

    def plan(self) -> None:
        """Begins a plan, in place of any that is under way."""
        self._drop_motion()
        start, targets, stop = self.start, self.targets, Stop()

        def to_targets() -> list[Step]:
            return [Step(self.planner.to_pose(start, targets, **self._options), goal=targets)]

        def run(job: Job) -> Motion:
            with stop, self.scene.frozen() if self.scene else nullcontext():
                return motions.planned(job, self.scene)

        self._running = self._worker.submit(run, self._job or to_targets), stop

    def scrub(self, time: float) -> None:
        """Pauses at a time of the motion."""
        self.time, self.is_playing = time, False

    def toggle_playing(self) -> None:
        """Pauses, or plays on. At the end, it plays from the start."""
        self.is_playing = not self.is_playing
        if self.is_playing and self.motion and self.time >= self.motion.duration:
            self.time = 0.0

    def update(self, elapsed: float = 0.0, patience: float | None = _PATIENCE) -> None:
        """Acts on the edits, takes a finished plan, and plays on by `elapsed` seconds.

        Edits that other threads made to the scene count too.
        """
        snapshot = self.scene and self.scene.snapshot
        is_edited = self._is_outdated or snapshot is not self._seen
        self._seen, self._is_outdated = snapshot, False
        if is_edited and self.is_live:
            self.plan()
        elif is_edited:
            self._drop_motion()
        if self._running and wait([self._running[0]], patience).done:
            future, self._running = self._running[0], None
            self._accept(future.result())
        elif is_edited:
            self.ghost = self._ghosts.of(self.targets, self.ghost.q if self.ghost else self.start)
        if self.motion:
            self.time = min(self.time + elapsed * self.is_playing, self.motion.duration)
            self.is_playing &= self.time < self.motion.duration

    def close(self) -> None:
        self._drop_motion()
        self._worker.shutdown()

    def _drop_motion(self) -> None:
        if self._running:
            future, stop = self._running
            future.cancel()
            stop.set()
        self._running = self.motion = None

    def _accept(self, motion: Motion) -> None:
        """Takes a motion, and puts the ghost at its end or at the goal where it failed."""
        self.motion, self.ghost = motion, None
        if motion.trajectory:
            end = motion.trajectory.knots[-1, 0]
            if self._job:
                self.targets = self.tools(end)
            is_proved = self.scene and not motion.has_failed
            self.ghost = Ghost(end, Verdict.FREE) if is_proved else self._ghosts.at(end)
        elif motion.goal is not None:
            self.targets = motion.goal
            self.ghost = self._ghosts.of(self.targets, self.start, motion.pair)
