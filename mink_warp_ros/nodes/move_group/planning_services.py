"""The services that plan, solve kinematics and check a state. None of them moves the robot."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from geometry_msgs.msg import PoseStamped
from moveit_msgs import srv
from moveit_msgs.msg import (
    ConstraintEvalResult,
    ContactInformation,
    MoveItErrorCodes,
    RobotTrajectory,
)

from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.execution.issued import backdrop_of
from mink_warp_ros.control.move_group.planning.cartesian import plan_cartesian
from mink_warp_ros.control.move_group.planning.kinematics import Contact, IkRequest
from mink_warp_ros.control.move_group.planning.requests import Motion
from mink_warp_ros.control.move_group.scene.view import SceneView
from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.nodes.core.rclpy_workarounds import create_deferred_service
from mink_warp_ros.nodes.messages.geometry import pose_to_msg
from mink_warp_ros.nodes.move_group.planner import Answer
from mink_warp_ros.nodes.move_group.request_messages import Reader
from mink_warp_ros.nodes.move_group.trajectories import robot_trajectory
from mink_warp_ros.transforms import compose, inverse

if TYPE_CHECKING:
    from mink_warp_ros.nodes.move_group.context import MoveGroupContext

Reply = Callable[[Any], None]

MAX_FK_LINKS = 4096
_SPARE_POINTS = 512  # that each thread keeps for its next answer
_FEW_NAMES = 256  # joints in the state of a request that is answered on the node's own thread
_BODY_TYPES = {
    "link": ContactInformation.ROBOT_LINK,
    "world": ContactInformation.WORLD_OBJECT,
    "attached": ContactInformation.ROBOT_ATTACHED,
}


class PlanningServices:
    """Six of MoveIt's services. Workers answer all but the usual request for IK, which is quick."""

    def __init__(self, context: "MoveGroupContext") -> None:
        self._context, self._planner, self._world = context, context.planner, context.world
        self._arms, self._kinematics = self._planner.arms, self._planner.kinematics
        self._per_thread = threading.local()
        for kind, name, handle in (
            (srv.GetMotionPlan, "plan_kinematic_path", self._on_plan),
            (srv.GetMotionSequence, "plan_sequence_path", self._on_sequence),
            (srv.GetCartesianPath, "compute_cartesian_path", self._on_cartesian),
            (srv.GetPositionIK, "compute_ik", self._on_ik),
            (srv.GetPositionFK, "compute_fk", self._on_fk),
            (srv.GetStateValidity, "check_state_validity", self._on_validity),
        ):
            create_deferred_service(context.node, kind, name, handle)

    def _on_plan(self, request: srv.GetMotionPlan.Request, reply: Reply) -> None:
        response = srv.GetMotionPlan.Response()
        own = response.motion_plan_response
        own.group_name = request.motion_plan_request.group_name

        def fill(answer: Answer) -> str:
            own.trajectory_start, own.planning_time = answer.start, answer.seconds
            (own.trajectory,) = self._shown(answer.motions, answer.start)
            return answer.remark

        job = self._planner.plan(request.motion_plan_request)
        job.future.add_done_callback(partial(self._reply, reply, response, own.error_code, fill))

    def _on_sequence(self, request: srv.GetMotionSequence.Request, reply: Reply) -> None:
        response = srv.GetMotionSequence.Response()
        own = response.response

        def fill(answer: Answer) -> str:
            own.sequence_start, own.planning_time = answer.start, answer.seconds
            own.planned_trajectories = self._shown(answer.motions, answer.start)
            return answer.remark

        job = self._planner.plan_sequence(request.request)
        job.future.add_done_callback(partial(self._reply, reply, response, own.error_code, fill))

    def _on_cartesian(self, request: srv.GetCartesianPath.Request, reply: Reply) -> None:
        response = srv.GetCartesianPath.Response()

        def work(scene: SceneView) -> Motion:
            view = self._world.for_request(scene, request.start_state)
            read = Reader(self._arms, view, scene).cartesian(request)
            motion, response.fraction = plan_cartesian(self._arms, read, view)
            self._planner.issued.note([motion], backdrop_of(scene, view))
            self._world.state_to_msg(view, into=response.start_state)
            return motion

        def fill(motion: Motion) -> str:
            (response.solution,) = self._shown([motion], response.start_state)
            if request.waypoints and response.fraction < 1.0:
                return f"the path ends at {response.fraction:.0%}: {motion.remark}"
            return motion.remark and f"a path was found, but {motion.remark}"

        finish = partial(self._reply, reply, response, response.error_code, fill)
        self._planner.submit(work).future.add_done_callback(finish)

    def _on_ik(self, request: srv.GetPositionIK.Request, reply: Reply) -> None:
        response, message = srv.GetPositionIK.Response(), request.ik_request

        def solve(solver: Callable[[IkRequest, SceneView], Any], scene: SceneView) -> str | None:
            view = self._world.for_request(scene, message.robot_state)
            name = f"robot_description_kinematics.{message.group_name}.position_only_ik"
            read = Reader(self._arms, view, scene).ik(
                message, self._context.given.get(name) is True
            )
            if (q := solver(read, view)) is None:
                return None
            self._world.state_to_msg(view, q, attached=False, into=response.solution)
            return ""

        # A worker's turn would take longer than the solver does. It explains any failure.
        if _is_small(message) and self._world.keeper.is_idle:
            with suppress(MinkWarpError):
                if solve(self._kinematics.solve_quickly, self._world.view().result()) is not None:
                    response.error_code.val = ErrorCode.SUCCESS.value
                    reply(response)
                    return
        self._submit(partial(solve, self._kinematics.solve), reply, response, response.error_code)

    def _on_fk(self, request: srv.GetPositionFK.Request, reply: Reply) -> None:
        response, names = srv.GetPositionFK.Response(), request.fk_link_names

        def work(scene: SceneView) -> None:
            view = self._world.for_request(scene, request.robot_state)
            if not 0 < len(names) <= MAX_FK_LINKS:
                cause = f"fk_link_names must name 1 to {MAX_FK_LINKS:,} links"
                raise Refusal(ErrorCode.INVALID_LINK_NAME, cause)
            frame = request.header.frame_id or self._world.frame
            origin = inverse(Reader(self._arms, view, scene).stamped(frame))
            now = self._context.node.get_clock().now().to_msg()
            known = [name for name in names if name == self._world.frame or view.on_robot(name)]
            poses = [PoseStamped(pose=pose_to_msg(compose(origin, view.frame(x)))) for x in known]
            for pose in poses:
                pose.header.frame_id, pose.header.stamp = frame, now
            response.fk_link_names, response.pose_stamped = known, poses
            for name in sorted({*names} - {*known}):  # As in MoveIt, the others are still answered.
                self._arms.links.find(view, name)

        self._submit(work, reply, response, response.error_code)

    def _on_validity(self, request: srv.GetStateValidity.Request, reply: Reply) -> None:
        response = srv.GetStateValidity.Response()

        def work(view: SceneView) -> None:
            view = self._world.for_request(view, request.robot_state)
            group = self._arms.group(request.group_name) if request.group_name else None
            poses = self._arms.links.at(view.q)
            constraints = Reader(self._arms, view).constraints(request.constraints, "the request")
            verdicts = [each.test(poses) for each in constraints.each()]
            contacts = self._kinematics.contacts(view, group)
            response.constraint_result = [
                ConstraintEvalResult(result=is_met, distance=float(distance))
                for is_met, distance in verdicts
            ]
            response.contacts = [self._contact(each, view) for each in contacts]
            response.valid = not contacts and all(is_met for is_met, _ in verdicts)

        self._submit(work, reply, response, None)

    def _contact(self, contact: Contact, view: SceneView) -> ContactInformation:
        message = ContactInformation(depth=contact.depth)
        message.header.frame_id = self._world.frame
        message.contact_body_1, message.contact_body_2 = pair = contact[:2]
        message.body_type_1, message.body_type_2 = (_BODY_TYPES[view.kind(x)] for x in pair)
        return message

    def _shown(self, motions: list[Motion], start: Any) -> list[RobotTrajectory]:
        """Returns the motions as messages, which rviz is shown too.

        Send them before this thread's next call, which takes their points for its own.
        """
        pool = vars(self._per_thread).setdefault("points", [])
        frame, spare = self._world.frame, iter(pool)
        messages = [robot_trajectory(x.names, x.trajectory, frame, spare) for x in motions]
        for message in messages[:1]:
            pool += message.joint_trajectory.points[len(pool) : _SPARE_POINTS]
        self._context.runner.display(messages, start)
        return messages

    def _submit(
        self,
        work: Callable[[SceneView], str | None],
        reply: Reply,
        response: Any,
        code: MoveItErrorCodes | None,
    ) -> None:
        """Has a worker fill a response. `work` may return a sentence for its code."""
        finish = partial(self._reply, reply, response, code, lambda sentence: sentence or "")
        self._planner.submit(work, is_plan=False).future.add_done_callback(finish)

    def _reply(
        self,
        reply: Reply,
        response: Any,
        code: MoveItErrorCodes | None,
        fill: Callable[[Any], str],
        future: Future[Any],
    ) -> None:
        """Replies once a job has ended. Where the response has no code, the log gives the cause."""
        try:
            value, sentence = ErrorCode.SUCCESS, fill(future.result())
            if sentence:  # Most clients show only the code.
                self._warn(f"A request succeeded: {sentence}.")
        except Refusal as refusal:
            value, sentence = refusal.code, str(refusal)
            if not isinstance(response, srv.GetPositionIK.Response):  # Programs probe with that.
                self._warn(f"A request failed with {value.name}: {sentence}.")
        if code is not None:
            code.val, code.message, code.source = value.value, sentence, "move_group"
        reply(response)

    def _warn(self, sentence: str) -> None:
        self._context.node.get_logger().warning(sentence)


def _is_small(message: Any) -> bool:
    """Returns whether a request for IK is sure to be read in microseconds."""
    state, constraints = message.robot_state, message.constraints
    is_long = (
        len(state.joint_state.name) > _FEW_NAMES or len(constraints.joint_constraints) > _FEW_NAMES
    )
    on_links = constraints.position_constraints or constraints.orientation_constraints
    has_many = len(message.pose_stamped_vector) > 2
    return not (is_long or on_links or has_many or state.attached_collision_objects)
