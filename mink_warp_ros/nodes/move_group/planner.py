"""`Planner`: takes MoveIt's requests on the node's thread, and answers them on workers."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from moveit_msgs.msg import (
    MotionPlanRequest,
    MotionSequenceRequest,
    PlanningScene,
    RobotState,
)

from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.execution.issued import IssuedPlans, backdrop_of
from mink_warp_ros.control.move_group.planning import pilz
from mink_warp_ros.control.move_group.planning.arms import Arms
from mink_warp_ros.control.move_group.planning.kinematics import Kinematics
from mink_warp_ros.control.move_group.planning.moves import Moves
from mink_warp_ros.control.move_group.planning.requests import Motion, Request
from mink_warp_ros.control.move_group.planning.sequences import Item, check_start, plan_sequence
from mink_warp_ros.control.move_group.scene.view import SceneView
from mink_warp_ros.control.moves.goal import Backdrop
from mink_warp_ros.control.moves.plan_requests import Job
from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.nodes.move_group.request_messages import Reader
from mink_warp_ros.runtime.cancel import Stop
from mink_warp_ros.runtime.workers import Workers

if TYPE_CHECKING:
    from mink_warp_ros.nodes.move_group.context import MoveGroupContext

Result = TypeVar("Result")

MAX_PENDING = 64  # Requests in progress. One more is refused, so that memory stays bounded.


class Answer(NamedTuple):
    """The plans for a request, the state in which they begin, and the seconds of planning."""

    motions: list[Motion]
    start: RobotState
    seconds: float
    backdrop: Backdrop

    @property
    def remark(self) -> str:
        """A sentence on what differs from the request, or ""."""
        remarks = ", and ".join(each.remark for each in self.motions if each.remark)
        return remarks and f"a motion was found, but {remarks}"


class Planner:
    """The planners of all SRDF groups. Its methods need the main thread, and never raise.

    A job's future raises `Refusal` instead.
    """

    def __init__(self, context: "MoveGroupContext") -> None:
        first, self._world, self._contexts = context.first, context.world, context.contexts
        frames = [name for each in self._contexts for name in each.frames]
        self.arms = Arms(
            context.semantics, first.robot_model.group, first.scene, self._rates, frames
        )
        self.kinematics = Kinematics(self.arms)
        self._moves = Moves(self.arms, pilz.read_limits(context.given))
        self._pipeline = str(context.given.get("default_planning_pipeline", ""))
        self._workers = Workers(2, "kinematics"), Workers(4, "move_group")
        self._pending = set[Stop]()
        self.issued = IssuedPlans()
        first.cleanup.callback(self._close)
        for name in (usual := self.arms.usual_groups()):
            first.builder.add(f"the planner of '{name}'", partial(self._compile, name))
        for name in filter(self.arms.is_arm, usual):
            first.builder.add(f"the path constraints of '{name}'", partial(self._bound, name))

    def plan(
        self,
        request: MotionPlanRequest,
        diff: PlanningScene | None = None,
        from_current: bool = False,
    ) -> Job[Answer]:
        """Plans one motion. `diff` changes the scene for it; `from_current` ignores its start."""

        def plan(view: SceneView) -> list[Motion]:
            return [self._moves.plan(self._read(request, view), view)]

        return self.submit(partial(self._answer, plan, request, diff, from_current))

    def plan_sequence(
        self,
        request: MotionSequenceRequest,
        diff: PlanningScene | None = None,
        from_current: bool = False,
    ) -> Job[Answer]:
        """Plans a motion for each run of items of one group. See `plan`."""

        def read(message: MotionPlanRequest, view: SceneView) -> Request:
            if message is not request.items[0].req:
                stated = self._world.for_request(view, message.start_state)
                check_start(self.arms.group(message.group_name), stated, view)
            return self._read(message, view)

        def plan(view: SceneView) -> list[Motion]:
            items = [
                Item(x.req.group_name, partial(read, x.req), x.blend_radius) for x in request.items
            ]
            return plan_sequence(self._moves, items, view)

        first = request.items[0].req if request.items else None
        return self.submit(partial(self._answer, plan, first, diff, from_current))

    def submit(self, work: Callable[[SceneView], Result], is_plan: bool = True) -> Job[Result]:
        """Has a worker call `work` with the scene, once the edits that came before are in it.

        Plans have workers of their own, so that a short question waits for none.
        """
        job = Job(Future[Result](), Stop())
        if len(self._pending) >= MAX_PENDING:
            busy = f"busy: {MAX_PENDING} requests are in progress"
            job.future.set_exception(Refusal(ErrorCode.FAILURE, busy))
            return job

        def begin(view: Future[SceneView]) -> None:
            with suppress(RuntimeError):  # The node is being destroyed.
                self._workers[is_plan].submit(self._run, job, work, view)

        self._pending.add(job.stop)
        self._world.view().add_done_callback(begin)
        return job

    def _run(
        self, job: Job[Result], work: Callable[[SceneView], Result], view: Future[SceneView]
    ) -> None:
        try:
            if job.future.set_running_or_notify_cancel():
                with job.stop:
                    job.future.set_result(work(view.result()))
        except Refusal as refusal:
            job.future.set_exception(refusal)
        except Exception as error:
            job.future.set_exception(Refusal(ErrorCode.FAILURE, str(error) or repr(error)))
            if not (isinstance(error, MinkWarpError) or job.stop.is_set):
                raise  # The worker logs its traceback.
        finally:
            self._pending.discard(job.stop)

    def _answer(
        self,
        plan: Callable[[SceneView], list[Motion]],
        first: MotionPlanRequest | None,
        diff: PlanningScene | None,
        from_current: bool,
        scene: SceneView,
    ) -> Answer:
        state = first.start_state if first and not from_current else None
        view, began = self._world.for_request(scene, state, diff, from_current), time.monotonic()
        motions, seconds = plan(view), time.monotonic() - began
        self.issued.note(motions, backdrop := backdrop_of(scene, view))
        return Answer(motions, self._world.state_to_msg(view), seconds, backdrop)

    def _read(self, message: MotionPlanRequest, view: SceneView) -> Request:
        return Reader(self.arms, view).request(message, self._pipeline)

    def _rates(self) -> dict[str, Sequence[float]]:
        planners = (each.moves.planner for each in self._contexts if each.moves)
        return {
            name: x for each in planners for name, x in zip(each.joints, each.bounds[2:].T.tolist())
        }

    def _compile(self, name: str) -> None:
        group = self.arms.group(name)
        arm, is_arm = self.arms.arm(group), self.arms.is_arm(name)
        arm.planner.compile(poses=is_arm, lines=is_arm)
        if is_arm:
            arm.projections.compile()
            for avoids in (True, False):
                self.kinematics.compile(group, group.usual, avoids)

    def _bound(self, name: str) -> None:
        self.arms.arm(self.arms.group(name)).planner.toolbox.launcher.compile(is_bounded=True)

    def _close(self) -> None:
        for stop in self._pending.copy():
            stop.set()
        for workers in self._workers:
            workers.shutdown(cancel_futures=True)
