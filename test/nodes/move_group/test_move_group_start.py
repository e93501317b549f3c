"""`move_group` starts from a MoveIt configuration, and describes it to MoveIt's clients."""

import pytest

pytest.importorskip("moveit_msgs", reason="needs moveit_msgs")

import numpy as np
import pinocchio
from control_msgs.action import FollowJointTrajectory, GripperCommand, ParallelGripperCommand
from moveit_msgs.srv import GetGroupUrdf, GetPlannerParams, QueryPlannerInterfaces, SetPlannerParams
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.action import ActionClient, ActionServer
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from evaluation.rigs.moveit_rig import ARM, BENT, FINGER, panda_config, start_move_group
from mink_warp_ros.action import Move

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
DESCRIPTIONS = ["robot_description", "robot_description_semantic"]
FINGERS = [FINGER, "panda_finger_joint2"]


def parameters(ros, names):
    request = GetParameters.Request(names=names)
    return ros.call(GetParameters, "move_group/get_parameters", request).values


def move(ros, names, positions):
    """Moves by the package's own action, and returns where the joints are reported then."""
    states = ros.record(JointState, "joint_states", 1)
    client = ActionClient(ros.node, Move, "move")
    ros.wait(lambda: client.server_is_ready() and states)
    sent = client.send_goal_async(Move.Goal(joints=JointState(name=names, position=positions)))
    ros.wait(sent.done)
    ended = sent.result().get_result_async()
    ros.wait(ended.done)
    client.destroy()
    assert ended.result().result.code == Move.Result.SUCCEEDED, ended.result().result.message
    states.clear()
    ros.wait(lambda: states)
    return dict(zip(states[-1].name, states[-1].position))


def test_it_starts_with_no_warning(panda):
    assert "frames panda_link8" in panda.server.output
    assert parameters(panda, ["rate"])  # It has spun.
    assert "warn" not in panda.server.output.lower()


def test_clients_get_the_descriptions_and_moveits_parameters(panda):
    config, limit = panda_config(), "robot_description_planning.cartesian_limits.max_trans_vel"
    *texts, speed = parameters(panda, [*DESCRIPTIONS, limit])
    assert [text.string_value for text in texts] == [config[name] for name in DESCRIPTIONS]
    assert speed.double_value == 1.0
    change = SetParameters.Request(parameters=[Parameter(limit, value=2.0).to_parameter_msg()])
    assert not panda.call(SetParameters, "move_group/set_parameters", change).results[0].successful

    latched = panda.record(String, "robot_description_semantic", LATCHED)
    assert panda.wait(lambda: latched)[0].data == config["robot_description_semantic"]
    assert panda.node.count_publishers("robot_description") == 0


def test_the_planner_queries_answer(panda):
    request = QueryPlannerInterfaces.Request()
    found = panda.call(QueryPlannerInterfaces, "query_planner_interface", request)
    assert {each.pipeline_id: each.planner_ids for each in found.planner_interfaces} == {
        "ompl": ["RRTConnect"],
        "pilz_industrial_motion_planner": ["PTP", "LIN", "CIRC"],
    }
    change = SetPlannerParams.Request()
    change.params.keys, change.params.values = ["range"], ["0.1"]
    panda.call(SetPlannerParams, "set_planner_params", change)
    panda.wait(lambda: "range is refused" in panda.server.output)
    options = panda.call(GetPlannerParams, "get_planner_params", GetPlannerParams.Request())
    assert not options.params.keys


def test_get_urdf_gives_a_groups_part(panda):
    answer = panda.call(GetGroupUrdf, "get_urdf", GetGroupUrdf.Request(group_name="panda_arm"))
    assert list(pinocchio.buildModelFromXML(answer.urdf_string).names)[1:] == ARM
    refused = panda.call(GetGroupUrdf, "get_urdf", GetGroupUrdf.Request(group_name="leg"))
    assert refused.error_code.val == refused.error_code.INVALID_GROUP_NAME


def test_the_model_may_come_on_its_topic_and_the_controllers_from_their_manager(ros):
    config = panda_config()
    urdf = config.pop("robot_description")
    del config["moveit_simple_controller_manager"]
    config["moveit_controller_manager"] = "moveit_ros_control_interface/Ros2ControlManager"
    ros.node.create_publisher(String, "robot_description", LATCHED).publish(String(data=urdf))
    node, _ = start_move_group(ros, config, publish_robot_description=True)
    assert "The active controllers are /hand_controller, /panda_arm_controller" in node.output
    assert parameters(ros, ["robot_description"])[0].string_value == urdf
    reported = move(ros, [*ARM, FINGER], [*BENT, 0.03])
    np.testing.assert_allclose([reported[x] for x in ARM + FINGERS], [*BENT, 0.03, 0.03], atol=1e-3)
    assert ros.node.count_publishers("robot_description") == 1


@pytest.mark.parametrize(
    ("kind", "fields", "read", "expected"),
    [
        (GripperCommand, {"parallel": True}, lambda goal: goal.command.position, 0.06),
        (
            ParallelGripperCommand,
            {"max_velocity": 0.02, "max_effort": 9.0},
            lambda goal: [*goal.command.position, *goal.command.velocity, *goal.command.effort],
            [0.03, 0.02, 9.0],
        ),
        (
            FollowJointTrajectory,
            {},
            lambda goal: list(goal.trajectory.points[-1].positions),
            [0.03, 0.03],
        ),
    ],
)
def test_a_gripper_gets_the_goal_that_moveit_would_send(ros, kind, fields, read, expected):
    config, goals = panda_config(), []
    hand = {"type": kind.__name__, "action_ns": "grip", "joints": FINGERS, **fields}
    manager = config["moveit_simple_controller_manager"] | {"panda_hand_controller": hand}

    def execute(handle):
        goals.append(handle.request)
        handle.succeed()
        return kind.Result()

    ros.callback(ActionServer(ros.node, kind, "panda_hand_controller/grip", execute).destroy)
    start_move_group(
        ros, config, moveit_simple_controller_manager=manager, publish_robot_description=True
    )
    move(ros, [FINGER], [0.03])
    assert read(goals[0]) == pytest.approx(expected)
    latched = ros.record(String, "robot_description", LATCHED)
    assert ros.wait(lambda: latched)[0].data == config["robot_description"]
