"""`~/solve` and `~/batch_targets`: joints for poses, found beside the tracking loop."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import mujoco
import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import JointState

from mink_warp_ros.exceptions import (
    InvalidArgument,
    InvalidJoint,
    InvalidTarget,
    MinkWarpError,
    choices,
)
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.msg import BatchSolutions, BatchTargets
from mink_warp_ros.nodes.batch import Problems, count_rows, solve, transformed
from mink_warp_ros.nodes.convert import pose_from_msg
from mink_warp_ros.pose import PoseSolver
from mink_warp_ros.srv import Solve

MAX_PENDING = 16  # Requests in progress. One more is refused, so that memory stays bounded.
MAX_SERVICE_POSES = 256  # Each is a Python object, and is read between two ticks.

_Done = Callable[[BatchSolutions], None]


class PoseServices:
    """Requests are checked on the node's thread and solved, a slice at a time, on another.

    Args:
        solver: A `PoseSolver` of `frame_count` frames. Only the worker thread uses it afterwards.
        joints: The joints that seeds give and answers hold.
        present: A robot's index to its configuration, (nq,).
        locate: A robot's index and a frame's name to that frame's pose `wxyz_xyz` in the model's
            coordinates. It raises a `MinkWarpError` for a frame that it does not know.
    """

    def __init__(
        self,
        node: Node,
        solver: PoseSolver,
        model: mujoco.MjModel,
        frame_count: int,
        joints: Sequence[str],
        robots: Sequence[str],
        present: Callable[[int], np.ndarray],
        locate: Callable[[int, str], np.ndarray],
    ) -> None:
        self._solver, self._model = solver, model
        self._frames, self._joints, self._robots = frame_count, list(joints), list(robots)
        self._present, self._locate = present, locate
        self._all = Joints(model)
        self._addresses = np.array([self._all.named(name).qpos for name in joints], dtype=int)
        self._room = threading.Semaphore(MAX_PENDING)
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="pose")
        solver.compile()

        self._solutions = node.create_publisher(BatchSolutions, "~/batch_solutions", MAX_PENDING)
        node.create_subscription(BatchTargets, "~/batch_targets", self._on_batch, 2 * MAX_PENDING)
        # rclpy sends whatever a callback returns at once, and Jazzy's EventsExecutor cannot await.
        # So the callback hands the request on to where the answer would be sent, with its header.
        service = node.create_service(Solve, "~/solve", lambda request, _: request)
        self._respond, service.send_response = service.send_response, self._on_solve

    def close(self) -> None:
        """Finishes the slice in hand and drops the rest."""
        self._worker.shutdown(cancel_futures=True)

    def _robot(self, name: str) -> tuple[int, np.ndarray]:
        """The robot's index, and a copy of its configuration."""
        if name and name not in self._robots:
            raise InvalidArgument(f"unknown robot {name!r}; choose from {choices(self._robots)}")
        robot = self._robots.index(name) if name else 0
        q = self._present(robot)
        return robot, np.where(np.isfinite(q), q, self._model.qpos0)

    def _start(self, problems: Problems, done: _Done) -> None:
        """Has the worker solve the problems, and then call `done`."""
        if not self._room.acquire(blocking=False):
            raise MinkWarpError(f"busy: {MAX_PENDING} requests are in progress")
        answers = BatchSolutions(joint_names=self._joints)
        self._queue(solve(self._solver, problems, answers), answers, done)

    def _queue(self, slices: Iterator[None], answers: BatchSolutions, done: _Done) -> None:
        with contextlib.suppress(RuntimeError):  # Closed.
            self._worker.submit(self._advance, slices, answers, done)

    def _advance(self, slices: Iterator[None], answers: BatchSolutions, done: _Done) -> None:
        try:
            next(slices)
        except Exception as end:  # Whatever it is, the caller is waiting to hear.
            self._room.release()
            done(answers if isinstance(end, StopIteration) else BatchSolutions(error=repr(end)))
        else:
            self._queue(slices, answers, done)

    def _on_batch(self, request: BatchTargets) -> None:
        def reply(answers: BatchSolutions) -> None:
            answers.id = request.id
            self._solutions.publish(answers)

        try:
            robot, start = self._robot(request.robot)
            frame = self._locate(robot, request.frame_id)
            problems = Problems.from_message(request, self._frames, frame, start, self._addresses)
            self._start(problems, reply)
        except MinkWarpError as error:
            reply(BatchSolutions(error=str(error)))

    def _on_solve(self, request: Solve.Request, header: Any) -> None:
        def reply(answers: BatchSolutions) -> None:
            rows = np.reshape(answers.positions, (-1, len(self._joints))).tolist()
            response = Solve.Response(
                error=answers.error,
                solutions=[JointState(name=self._joints, position=row) for row in rows],
                success=[bool(flag) for flag in answers.success],
                position_error=answers.position_error.tolist(),
                orientation_error=answers.orientation_error.tolist(),
            )
            self._respond(response, header)

        try:
            self._start(self._read(request), reply)
        except MinkWarpError as error:
            reply(BatchSolutions(error=str(error)))

    def _read(self, request: Solve.Request) -> Problems:
        targets = request.targets
        if not 0 < len(targets) <= MAX_SERVICE_POSES:
            raise InvalidTarget(
                f"there are {len(targets)} targets; send 1 to {MAX_SERVICE_POSES}, "
                "or use batch_targets"
            )
        rows = count_rows(len(targets), self._frames, "targets")
        robot, start = self._robot(request.robot)
        frames = {name: self._locate(robot, name) for name in {t.header.frame_id for t in targets}}
        poses = [transformed(frames[t.header.frame_id], pose_from_msg(t.pose)) for t in targets]

        seed = request.seed
        if len(seed.name) != len(seed.position):
            raise InvalidArgument(
                f"the seed has {len(seed.name)} names and {len(seed.position)} positions"
            )
        for name, position in zip(seed.name, seed.position):
            if not (joint := self._all.named(name)).is_scalar:
                raise InvalidJoint(f"the seed's joint {name!r} is neither a hinge nor a slide")
            if not np.isfinite(position):
                raise InvalidArgument(f"the seed of {name!r} is {position}")
            start[joint.qpos] = position
        grouped = np.reshape(poses, (rows, self._frames, 7))
        return Problems(grouped, list(range(7)), np.eye(7)[0], start, self._addresses)
