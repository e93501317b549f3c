"""`~/solve` and `~/batch_targets`: joints for poses, found beside the tracking loop."""

import copy
import threading
import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mink_warp_ros.control.moves.goal import LONGEST_WAIT
from mink_warp_ros.control.status import Code
from mink_warp_ros.exceptions import InvalidArgument, MinkWarpError, choices
from mink_warp_ros.msg import BatchSolutions, BatchTargets
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.core.rclpy_workarounds import create_deferred_service
from mink_warp_ros.nodes.messages import pose_batch
from mink_warp_ros.nodes.parameters import FLAG, Spec
from mink_warp_ros.pose import PoseSolver
from mink_warp_ros.runtime.cancel import Stop
from mink_warp_ros.runtime.workers import Build
from mink_warp_ros.srv import Solve

MAX_PENDING = 16  # Requests in progress. One more is refused, so that memory stays bounded.
_LOOK_PERIOD = 0.002  # Seconds between two looks at whether the scene is ready.
_COMPILER_LOOK_PERIOD = 0.02  # Likewise for the kernel, whose tracing each look interrupts.

_Reply = Callable[[BatchSolutions], None]
_Job = Generator[None, None, BatchSolutions]  # It yields wherever another request may go first.


class _Arm(NamedTuple):
    """A robot or a group that a request can name, and its solver."""

    context: Context
    robot: int
    solver: PoseSolver
    build: Build[Any]


def _solver(context: Context) -> PoseSolver:
    robot_model, settings = context.robot_model, context.controller.settings
    return PoseSolver(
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


class SolveService:
    """Checks each request on the node's thread. The worker then solves them in slices, by turns."""

    ONCE = True
    PARAMETERS = (Spec("pose_services", True, FLAG, "Offer ~/solve and ~/batch_targets."),)

    def __init__(self, context: Context) -> None:
        if not context.parameters["pose_services"]:
            return
        self._context, node = context, context.node
        self._arms: dict[str, _Arm] = {}  # by the name of a robot or a group
        for each in context.groups:
            solver = _solver(each)
            build = context.builder.add("the pose solver", solver.compile)
            self._arms |= {name: _Arm(each, i, solver, build) for i, name in enumerate(each.robots)}
        self._room = threading.Semaphore(MAX_PENDING)
        self._stop = Stop()  # Ends the slice in hand when the node is destroyed.
        context.cleanup.callback(self._stop.set)
        self._solutions = node.create_publisher(BatchSolutions, "~/batch_solutions", MAX_PENDING)
        for name, nearest in (("~/batch_targets", True), ("~/batch_targets/any", False)):
            on_batch = partial(self._on_batch, nearest)
            node.create_subscription(BatchTargets, name, on_batch, 2 * MAX_PENDING)
        create_deferred_service(node, Solve, "~/solve", self._on_solve)

    def _on_batch(self, nearest: bool, request: BatchTargets) -> None:
        def reply(answers: BatchSolutions) -> None:
            answers.id = request.id
            self._solutions.publish(answers)

        self._start(request, pose_batch.read_batch, reply, nearest)

    def _on_solve(self, request: Solve.Request, respond: Callable[[Solve.Response], None]) -> None:
        self._start(request, pose_batch.read_request, lambda a: respond(pose_batch.response(a)))

    def _start(
        self, request: Any, read: Callable[..., Any], reply: _Reply, nearest: bool = True
    ) -> None:
        name, robots = request.robot, list(self._arms)
        try:
            if name and name not in robots:
                raise InvalidArgument(f"unknown robot {name!r}; choose from {choices(robots)}")
            context, robot, _, build = arm = self._arms[name or robots[0]]
            locate = partial(context.locator.locate, robot)
            slices = read(request, context.robot_model, locate, context.controller.q[robot].copy())
            if not self._room.acquire(blocking=False):
                raise MinkWarpError(f"busy: {MAX_PENDING} requests are in progress")
        except MinkWarpError as error:
            reply(BatchSolutions(error=str(error)))
            return
        build.start()
        job = self._solve(arm, slices, context.controller.settings.offsets, nearest)
        context.workers.submit(self._advance, job, reply)

    def _advance(self, job: _Job, reply: _Reply) -> None:
        """Runs one step of a request. Then it replies, or goes to the back of the queue."""
        try:
            with self._stop:
                next(job)
        except StopIteration as end:
            self._room.release()
            reply(end.value)
        except Exception as error:
            self._room.release()
            reply(BatchSolutions(error=str(error) or repr(error)))
            if not isinstance(error, MinkWarpError | CancelledError):
                raise  # The worker logs its traceback.
        else:
            with suppress(RuntimeError):  # The node is being destroyed.
                self._context.workers.submit(self._advance, job, reply)

    def _solve(
        self, arm: _Arm, slices: Iterable[pose_batch.Slice], offsets: Any, nearest: bool
    ) -> _Job:
        """Waits for the kernel and the scene, and then solves. `offsets` are those at receipt."""
        context, robot = arm.context, arm.robot
        robot_model, scene = context.robot_model, context.scene
        while not arm.build.done():
            time.sleep(_COMPILER_LOOK_PERIOD)
            yield
        arm.build.result()
        # No answer may ignore an obstacle that is still being read, or was refused.
        deadline = time.monotonic() + LONGEST_WAIT
        while halt := context.controller.halt_status():
            code, sentence = halt
            if code != Code.WAITING or time.monotonic() > deadline:
                raise MinkWarpError(sentence)
            time.sleep(_LOOK_PERIOD)
            yield
        solver = copy.copy(arm.solver)
        solver.offset = offsets
        if not nearest:
            solver.candidates = 1
        answers = BatchSolutions(joint_names=robot_model.joints)
        for targets, q0 in slices:
            if first_row := len(answers.success):
                yield
            started = time.perf_counter()
            with scene.frozen(world=robot) if scene else nullcontext():
                result = solver.solve(targets, q0=q0, first_row=first_row)
            answers.solve_time += time.perf_counter() - started
            for field, values in (
                (answers.positions, result.q[:, robot_model.addresses]),
                (answers.success, result.success),
                (answers.position_error, result.position_error),
                (answers.orientation_error, result.orientation_error),
            ):
                field.frombytes(np.asarray(values, field.typecode).tobytes())
        return answers
