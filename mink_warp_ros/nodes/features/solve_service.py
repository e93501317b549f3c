"""`~/solve` and `~/batch_targets`: joints for poses, found beside the tracking loop."""

import copy
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial

import numpy as np
from sensor_msgs.msg import JointState

from mink_warp_ros.control.moves.goal import LONGEST_WAIT
from mink_warp_ros.control.status import Code
from mink_warp_ros.exceptions import (
    InvalidArgument,
    InvalidJoint,
    InvalidTarget,
    MinkWarpError,
    choices,
)
from mink_warp_ros.msg import BatchSolutions, BatchTargets
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.messages.geometry import pose_fields
from mink_warp_ros.nodes.messages.pose_batch import (
    PoseBatch,
    count_rows,
    read_poses,
    solve,
    transformed,
)
from mink_warp_ros.nodes.parameters import FLAG, Spec
from mink_warp_ros.pose import PoseSolver
from mink_warp_ros.runtime.cancel import Stop
from mink_warp_ros.srv import Solve
from mink_warp_ros.transforms import WxyzXyz

MAX_PENDING = 16  # Requests in progress. One more is refused, so that memory stays bounded.
MAX_SERVICE_POSES = 256  # Each is a Python object, and all are read between two ticks.
_LOOK_PERIOD = 0.002  # Seconds between two looks at whether the scene is ready.
_COMPILER_LOOK_PERIOD = 0.02  # Likewise for the kernel, whose tracing each look interrupts.

_Reply = Callable[[BatchSolutions], None]


class SolveService:
    """Checks each request on the node's thread. The worker then solves them in slices, by turns."""

    PARAMETERS = (Spec("pose_services", True, FLAG, "Offer ~/solve and ~/batch_targets."),)

    def __init__(self, context: Context) -> None:
        if not context.parameters["pose_services"]:
            return
        self._context = context
        node, robot_model = context.node, context.robot_model
        settings = context.controller.settings
        self._solver = PoseSolver(
            robot_model.model,
            robot_model.frames,
            offset=settings.offsets,
            **settings.counted_axes(len(robot_model.frames)),
            joints=robot_model.group,
            collisions=context.scene,
            # A tick that shared a GPU with a batch would wait for its hardest row. Another stream
            # would not help: Warp frees memory on the null stream, which waits for all the others.
            device=context.parameters["device"] if context.controller.device == "cpu" else "cpu",
        )
        self._build = context.builder.add("the pose solver", self._solver.compile)
        self._room = threading.Semaphore(MAX_PENDING)
        self._stop = Stop()  # Ends the slice in hand when the node is destroyed.
        context.cleanup.callback(self._stop.set)
        self._frames = len(robot_model.frames)
        self._joints = robot_model.joints
        self._addresses = np.array(robot_model.addresses)

        self._solutions = node.create_publisher(BatchSolutions, "~/batch_solutions", MAX_PENDING)
        for name, nearest in (("~/batch_targets", True), ("~/batch_targets/any", False)):
            on_batch = partial(self._on_batch, nearest)
            node.create_subscription(BatchTargets, name, on_batch, 2 * MAX_PENDING)
        context.create_deferred_service(Solve, "~/solve", self._on_solve)

    def _locate(self, robot: int, frame_id: str) -> np.ndarray:
        return np.array(self._context.locator.locate(robot, frame_id))

    def _robot(self, name: str) -> tuple[int, np.ndarray]:
        """Returns the named robot's index, and a copy of its configuration."""
        if name and name not in self._context.robots:
            raise InvalidArgument(
                f"unknown robot {name!r}; choose from {choices(self._context.robots)}"
            )
        robot = self._context.robots.index(name) if name else 0
        return robot, self._context.controller.q[robot].copy()

    def _start(self, batch: PoseBatch, reply: _Reply, nearest: bool = True) -> None:
        if not self._room.acquire(blocking=False):
            raise MinkWarpError(f"busy: {MAX_PENDING} requests are in progress")
        self._build.start()
        answers = BatchSolutions(joint_names=self._joints)
        slices = self._slices(batch, answers, self._context.controller.settings.offsets, nearest)
        self._context.workers.submit(self._advance, slices, answers, reply)

    def _advance(self, slices: Iterator[None], answers: BatchSolutions, reply: _Reply) -> None:
        """Runs one slice of a request. Then it replies, or goes to the back of the queue."""
        try:
            with self._stop:
                next(slices)
        except StopIteration:
            self._room.release()
            reply(answers)
        except Exception as error:
            self._room.release()
            reply(BatchSolutions(error=str(error) or repr(error)))
            if not isinstance(error, MinkWarpError | CancelledError):
                raise  # The worker logs its traceback.
        else:
            with suppress(RuntimeError):  # The node is being destroyed.
                self._context.workers.submit(self._advance, slices, answers, reply)

    def _slices(
        self, batch: PoseBatch, answers: BatchSolutions, offsets: Sequence[WxyzXyz], nearest: bool
    ) -> Iterator[None]:
        """Waits for the kernel and the scene, and then fills `answers`. It yields between steps."""
        while not self._build.done():
            time.sleep(_COMPILER_LOOK_PERIOD)
            yield
        self._build.result()
        # No answer may ignore an obstacle that is still being read, or was refused.
        deadline = time.monotonic() + LONGEST_WAIT
        while halt := self._context.controller.halt_status():
            code, sentence = halt
            if code != Code.WAITING or time.monotonic() > deadline:
                raise MinkWarpError(sentence)
            time.sleep(_LOOK_PERIOD)
            yield
        solver = copy.copy(self._solver)  # A request keeps the offsets that it was asked under.
        solver.offset = offsets
        if not nearest:
            solver.candidates = 1
        yield from solve(solver, self._context.scene, batch, answers)

    def _on_batch(self, nearest: bool, request: BatchTargets) -> None:
        def reply(answers: BatchSolutions) -> None:
            answers.id = request.id
            self._solutions.publish(answers)

        try:
            robot, start = self._robot(request.robot)
            frame = self._locate(robot, request.frame_id)
            poses, columns = read_poses(request, self._frames)
            batch = PoseBatch(poses, columns, frame, start, self._addresses, robot)
            batch.read_seeds(request.seeds)
            self._start(batch, reply, nearest)
        except MinkWarpError as error:
            reply(BatchSolutions(error=str(error)))

    def _on_solve(self, request: Solve.Request, respond: Callable[[Solve.Response], None]) -> None:
        def reply(answers: BatchSolutions) -> None:
            rows = np.reshape(answers.positions, (-1, len(self._joints))).tolist()
            response = Solve.Response(
                error=answers.error,
                solutions=[JointState(name=self._joints, position=row) for row in rows],
                success=[bool(flag) for flag in answers.success],
                position_error=answers.position_error.tolist(),
                orientation_error=answers.orientation_error.tolist(),
            )
            respond(response)

        try:
            self._start(self._read(request), reply)
        except MinkWarpError as error:
            reply(BatchSolutions(error=str(error)))

    def _read(self, request: Solve.Request) -> PoseBatch:
        """Returns a service request's poses, each brought from its own frame into the model's."""
        targets = request.targets
        if not 0 < len(targets) <= MAX_SERVICE_POSES:
            raise InvalidTarget(
                f"there are {len(targets)} targets; send 1 to {MAX_SERVICE_POSES}, "
                "or use batch_targets"
            )
        rows = count_rows(len(targets), self._frames, "targets")
        robot, start = self._robot(request.robot)
        frames = {name: self._locate(robot, name) for name in {t.header.frame_id for t in targets}}
        poses = [
            transformed(frames[t.header.frame_id], np.array(pose_fields(t.pose))) for t in targets
        ]

        seed = request.seed
        if len(seed.name) != len(seed.position):
            raise InvalidArgument(
                f"the seed has {len(seed.name)} names and {len(seed.position)} positions"
            )
        for name, position in zip(seed.name, seed.position):
            if not (joint := self._context.robot_model.tree.named(name)).is_scalar:
                raise InvalidJoint(f"the seed's joint {name!r} is neither a hinge nor a slide")
            if not np.isfinite(position):
                raise InvalidArgument(f"the seed of {name!r} is {position}")
            start[joint.qpos] = position
        grouped = np.reshape(poses, (rows, self._frames, 7))
        return PoseBatch(grouped, list(range(7)), np.eye(7)[0], start, self._addresses, robot)
