"""MoveIt's actions and `stop`, over real rclpy, on the simulated Panda."""

import numpy as np
import pytest

pytest.importorskip("moveit_msgs", reason="moveit_msgs is not installed")

from action_msgs.msg import GoalStatus
from geometry_msgs.msg import Pose, Transform
from moveit_msgs import msg
from moveit_msgs.action import ExecuteTrajectory, MoveGroup, MoveGroupSequence
from moveit_msgs.srv import ApplyPlanningScene, GetPlanningScene
from rclpy.action import ActionClient
from rclpy.time import Time
from sensor_msgs.msg import JointState
from shape_msgs.msg import SolidPrimitive
from std_msgs.msg import String
from trajectory_msgs.msg import MultiDOFJointTrajectoryPoint

from evaluation.oracles import other_planners as other
from evaluation.rigs.moveit_rig import ARM, BENT, FINGER, READY, panda_config, start_move_group
from mink_warp_ros import Trajectory
from mink_warp_ros.nodes.messages.trajectory import trajectory_points

Codes = msg.MoveItErrorCodes
SUCCESS = GoalStatus.STATUS_SUCCEEDED, Codes.SUCCESS
ABORTED = GoalStatus.STATUS_ABORTED
ACTIONS = {
    ExecuteTrajectory.Goal: (ExecuteTrajectory, "execute_trajectory"),
    MoveGroup.Goal: (MoveGroup, "move_action"),
    MoveGroupSequence.Goal: (MoveGroupSequence, "sequence_move_group"),
}
SWUNG = [1.6, *READY[1:]]


class Client:
    def __init__(self, ros):
        self.ros, self._states = ros, ros.record(JointState, "joint_states")
        self._actions = {goal: ActionClient(ros.node, *each) for goal, each in ACTIONS.items()}
        for action in self._actions.values():
            ros.callback(action.destroy)
        self._events = ros.publisher(String, "trajectory_execution_event")
        ros.wait(lambda: self._states and all(a.server_is_ready() for a in self._actions.values()))

    def q(self, names=ARM):
        named = dict(zip(self._states[-1].name, self._states[-1].position))
        return np.array([named[name] for name in names])

    def start(self, goal):
        self.feedback = states = []
        sent = self._actions[type(goal)].send_goal_async(
            goal, lambda message: states.append(message.feedback.state)
        )
        self.ros.wait(sent.done)
        return sent.result()

    def finish(self, handle):
        """Returns the status and the code. The whole result is then `result`."""
        self.ros.wait((done := handle.get_result_async()).done)
        ended = self.ros.node.get_clock().now().nanoseconds
        self.ros.wait(lambda: Time.from_msg(self._states[-1].header.stamp).nanoseconds > ended)
        self.ros.spin(0.05)  # for the last feedback
        self.result = result = getattr(done.result().result, "response", done.result().result)
        self.sentence = result.error_code.message
        return done.result().status, result.error_code.val

    def run(self, goal):
        return self.finish(self.start(goal))

    def stop(self):
        self._events.publish(String(data="stop"))

    def to(self, goal, share=0.5):
        return execution(other.time_optimal([self.q(), goal], share, 2 * share))

    def edit(self, *objects):
        request = ApplyPlanningScene.Request(scene=diff(*objects))
        assert self.ros.call(ApplyPlanningScene, "apply_planning_scene", request).success


@pytest.fixture(scope="module")
def client(ros_module):
    """Its hand is under a trajectory controller."""
    config = panda_config()
    hand = config["moveit_simple_controller_manager"]["panda_hand_controller"]
    hand.update(type="FollowJointTrajectory", action_ns="follow_joint_trajectory")
    start_move_group(ros_module, config)
    return Client(ros_module)


@pytest.fixture
def arm(client):
    if abs(client.q() - READY).max() > 2e-3:
        assert client.run(client.to(READY, 1.5)) == SUCCESS, client.sentence
    return client


def execution(points, names=ARM, **fields):
    goal = ExecuteTrajectory.Goal(**fields)
    goal.trajectory.joint_trajectory.joint_names = names
    goal.trajectory.joint_trajectory.points.extend(trajectory_points(points))
    return goal


def lines(*rows, seconds=1.0):
    return Trajectory(seconds * np.arange(len(rows)), np.array(rows, float)[:, None])


def request(positions, names=ARM, group="panda_arm", scale=0.5, **fields):
    joints = [
        msg.JointConstraint(
            joint_name=name, position=x, tolerance_above=1e-4, tolerance_below=1e-4, weight=1.0
        )
        for name, x in zip(names, positions)
    ]
    return msg.MotionPlanRequest(
        group_name=group,
        goal_constraints=[msg.Constraints(joint_constraints=joints)],
        allowed_planning_time=30.0,
        max_velocity_scaling_factor=scale,
        max_acceleration_scaling_factor=scale,
        start_state=msg.RobotState(is_diff=True),
        **fields,
    )


def move(wish, **options):
    options.setdefault("planning_scene_diff", diff())
    return MoveGroup.Goal(request=wish, planning_options=msg.PlanningOptions(**options))


def diff(*objects):
    scene = msg.PlanningScene(is_diff=True, robot_state=msg.RobotState(is_diff=True))
    scene.world.collision_objects = objects
    return scene


def ball(angle, operation=msg.CollisionObject.ADD):
    """It is where the hand would be, if the first joint turned that far from `READY`."""
    pose = Pose()
    pose.position.x, pose.position.y = 0.307 * np.cos(angle), 0.307 * np.sin(angle)
    pose.position.z = 0.52
    shape = SolidPrimitive(type=SolidPrimitive.SPHERE, dimensions=[0.03])
    thing = msg.CollisionObject(id="ball", pose=pose, primitives=[shape], operation=operation)
    thing.header.frame_id = "panda_link0"
    return thing


def test_another_planners_trajectory_runs(arm):
    assert arm.run(arm.to(BENT)) == SUCCESS, arm.sentence
    assert arm.q() == pytest.approx(BENT, abs=1e-3) and arm.feedback == ["MONITOR", "IDLE"]


def test_a_hand_moves_alone_or_beside_the_arm_and_its_mimic_joint_may_be_listed(arm):
    fingers = [FINGER, "panda_finger_joint2"]
    assert arm.run(execution(lines(arm.q([FINGER] * 2), [0.03] * 2), fingers)) == SUCCESS, (
        arm.sentence
    )
    assert arm.q([FINGER]) == pytest.approx(0.03, abs=1e-3)
    both = execution(lines([0.03, *READY], [0.01, *BENT]), [FINGER, *ARM])
    assert arm.run(both) == SUCCESS, arm.sentence
    assert arm.q([FINGER, *ARM]) == pytest.approx([0.01, *BENT], abs=1e-3)


@pytest.mark.parametrize("status", [ABORTED, GoalStatus.STATUS_CANCELED])
def test_stop_and_cancel_brake_the_arm(arm, status):
    handle = arm.start(arm.to(SWUNG, 0.2))
    arm.ros.wait(lambda: arm.q()[0] > 0.05)
    arm.stop() if status == ABORTED else handle.cancel_goal_async()
    assert arm.finish(handle) == (status, Codes.PREEMPTED)
    stopped = arm.q()
    arm.ros.spin(0.2)
    assert stopped[0] < 1.5 and arm.q() == pytest.approx(stopped, abs=1e-3)


def test_what_cannot_run_is_refused_by_name(arm):
    driving, later = arm.to(BENT), arm.to(BENT)
    base, ahead = driving.trajectory.multi_dof_joint_trajectory, Transform()
    ahead.translation.x, base.joint_names = 1.0, ["base"]
    base.points = [MultiDOFJointTrajectoryPoint(transforms=[each]) for each in (Transform(), ahead)]
    later.trajectory.joint_trajectory.header.stamp.sec = 2**31 - 1
    way = lines(READY, BENT)
    for goal, code, words in [
        (driving, Codes.CONTROL_FAILED, "moves base"),
        (later, Codes.INVALID_MOTION_PLAN, "stamp"),
        (execution(way, ARM[1:]), Codes.INVALID_MOTION_PLAN, "7 positions"),
        (execution(way, controller_names=["nobody"]), Codes.CONTROL_FAILED, "nobody"),
        (execution(lines(BENT, READY)), Codes.INVALID_MOTION_PLAN, "away from the start"),
    ]:
        assert arm.run(goal) == (ABORTED, code) and words in arm.sentence, arm.sentence
    assert arm.run(ExecuteTrajectory.Goal()) == SUCCESS
    assert arm.q() == pytest.approx(READY, abs=2e-3)


def test_a_plan_is_shown_moves_nothing_and_runs_later(arm):
    shown = arm.ros.record(msg.DisplayTrajectory, "display_planned_path")
    arm.ros.wait(lambda: arm.run(move(request(BENT), plan_only=True)) == SUCCESS and shown)
    plan = arm.result.planned_trajectory
    assert arm.feedback == ["PLANNING", "IDLE"] and arm.q() == pytest.approx(READY, abs=2e-3)
    assert shown[-1].model_id == "panda" and shown[-1].trajectory[0].joint_trajectory.points
    assert set(ARM) < set(arm.result.trajectory_start.joint_state.name)
    assert arm.run(ExecuteTrajectory.Goal(trajectory=plan)) == SUCCESS
    assert arm.sentence == "The move is done." and arm.q() == pytest.approx(BENT, abs=1e-3)


def test_plan_and_execute_ignores_the_start_and_knows_when_it_is_there(arm):
    wish = request(BENT)
    wish.start_state.joint_state = JointState(name=ARM, position=SWUNG)
    assert arm.run(move(wish)) == SUCCESS, arm.sentence
    assert arm.feedback == ["PLANNING", "MONITOR", "IDLE"]
    assert arm.q() == pytest.approx(BENT, abs=1e-3)
    assert arm.result.executed_trajectory.joint_trajectory.points
    assert arm.run(move(wish)) == SUCCESS and "already" in arm.sentence
    assert not arm.result.planned_trajectory.joint_trajectory.points
    assert arm.run(move(request([0.02], [FINGER], "hand"))) == SUCCESS, arm.sentence
    assert arm.q([FINGER]) == pytest.approx(0.02, abs=1e-3)


def test_a_diff_holds_for_one_request_and_a_failure_keeps_its_code(arm):
    blocked = move(request(SWUNG), planning_scene_diff=diff(ball(SWUNG[0])))
    assert arm.run(blocked) == (ABORTED, Codes.GOAL_IN_COLLISION)
    assert arm.run(move(request(SWUNG, group="leg"))) == (ABORTED, Codes.INVALID_GROUP_NAME)
    assert arm.run(move(request(SWUNG), plan_only=True)) == SUCCESS


def test_a_contact_that_a_diff_allows_is_made_and_its_joints_do_not_count(arm):
    arm.edit(ball(SWUNG[0]))
    whole = arm.ros.call(GetPlanningScene, "get_planning_scene", GetPlanningScene.Request()).scene
    grasp = diff()
    grasp.robot_state.joint_state = JointState(name=ARM, position=BENT)
    matrix = grasp.allowed_collision_matrix = whole.allowed_collision_matrix
    matrix.default_entry_names, matrix.default_entry_values = ["ball"], [True]
    outcomes = [arm.run(move(request(SWUNG), planning_scene_diff=grasp)), arm.sentence]
    there, grasp.robot_state.joint_state = arm.q(), JointState()
    arm.run(move(request(READY), planning_scene_diff=grasp, plan_only=True))
    outcomes += [arm.run(ExecuteTrajectory.Goal(trajectory=arm.result.planned_trajectory))]
    arm.edit(ball(0.0, msg.CollisionObject.REMOVE))
    assert outcomes[::2] == [SUCCESS] * 2, (outcomes, arm.sentence)
    assert there == pytest.approx(SWUNG, abs=1e-3)


def test_a_plan_that_comes_back_keeps_its_margin_from_what_is_new(arm):
    assert arm.run(move(request(SWUNG), plan_only=True)) == SUCCESS
    plan, near = arm.result.planned_trajectory, ball(0.8)
    near.pose.position.z = 0.44  # It is about 8 mm under the fingers.
    arm.edit(near)
    own = arm.run(ExecuteTrajectory.Goal(trajectory=plan)), arm.sentence
    foreign = arm.run(arm.to(SWUNG)), arm.sentence
    arm.edit(ball(0.0, msg.CollisionObject.REMOVE))
    assert own[0] == (ABORTED, Codes.INVALID_MOTION_PLAN) and "since it was planned" in own[1]
    assert foreign[0] == SUCCESS and "margin of only" in foreign[1]


def test_stop_ends_a_goal_that_is_being_planned(arm):
    wish = request(SWUNG, scale=0.15)
    handle = arm.start(move(wish, replan=True, replan_delay=600.0))
    arm.ros.wait(lambda: arm.q()[0] > 0.01)
    arm.edit(ball(1.0))
    arm.ros.wait(lambda: arm.feedback[-2:] == ["MONITOR", "PLANNING"])
    arm.stop()
    outcome = arm.finish(handle)
    arm.edit(ball(0.0, msg.CollisionObject.REMOVE))
    assert outcome == (ABORTED, Codes.PREEMPTED) and "stopped" in arm.sentence


def test_trajectories_queue(arm):
    there, back = (execution(lines(*ends)) for ends in ((READY, BENT), (BENT, READY)))
    assert [*map(arm.finish, [arm.start(there), arm.start(back)])] == [SUCCESS] * 2


def test_a_newer_goal_takes_over_from_rest(arm):
    older = arm.start(move(request(SWUNG, scale=0.1)))
    arm.ros.wait(lambda: arm.q()[0] > 0.05)
    assert arm.run(move(request(BENT))) == SUCCESS, arm.sentence
    assert arm.finish(older) == (ABORTED, Codes.PREEMPTED)
    assert arm.q() == pytest.approx(BENT, abs=1e-3)


@pytest.mark.parametrize("replan", [False, True])
def test_an_obstacle_that_appears_ends_the_goal_unless_it_may_replan(arm, replan):
    handle = arm.start(move(request(SWUNG, scale=0.15), replan=replan, replan_delay=0.1))
    arm.ros.wait(lambda: arm.q()[0] > 0.01)
    arm.edit(ball(1.0))
    outcome = arm.finish(handle)
    arm.edit(ball(1.0, msg.CollisionObject.REMOVE))
    changed = ABORTED, Codes.MOTION_PLAN_INVALIDATED_BY_ENVIRONMENT_CHANGE
    assert outcome == (SUCCESS if replan else changed), arm.sentence
    assert (abs(arm.q() - SWUNG).max() < 1e-3) == replan


def test_a_sequence_runs_its_groups_one_after_another(arm):
    pilz = {"pipeline_id": "pilz_industrial_motion_planner", "planner_id": "PTP"}
    wishes = (
        request(BENT, **pilz),
        request([0.035], [FINGER], "hand", **pilz),
        request(READY, **pilz),
    )
    goal = MoveGroupSequence.Goal()
    goal.request.items = [msg.MotionSequenceItem(req=wish) for wish in wishes]
    assert arm.run(goal) == SUCCESS, arm.sentence
    assert len(arm.result.planned_trajectories) == 3
    assert arm.q([*ARM, FINGER]) == pytest.approx([*READY, 0.035], abs=1e-3)
