"""`groups` over real ROS: `ik_node` and `sim_node` with the example robot's SRDF."""

import numpy as np
import pytest
import yaml
from geometry_msgs.msg import Vector3
from sensor_msgs.msg import JointState
from std_srvs.srv import SetBool, Trigger
from visualization_msgs.msg import Marker, MarkerArray

import mink_warp_ros as mw
from evaluation.oracles.collisions import Judge
from evaluation.oracles.judge import frame_pose
from evaluation.rigs.group_rig import DUAL_ARM
from evaluation.rigs.ik_client import MoveClient, edit_scene, get_scene, malformed, set_parameter
from evaluation.rigs.ros_graph import pose_message
from mink_warp_ros.action import Move
from mink_warp_ros.cli import main
from mink_warp_ros.msg import IKStatus
from mink_warp_ros.nodes import ik_node
from mink_warp_ros.srv import Attach, Solve

MODEL = mw.load_model(DUAL_ARM)
JOINTS = [MODEL.joint(index).name for index in range(MODEL.njnt)]
LEFT, RIGHT = JOINTS[1:8], JOINTS[8:]
ROBOT = {"model": str(DUAL_ARM), "srdf": str(DUAL_ARM.with_name("dual_arm.srdf"))}
ARMS = ROBOT | {"groups": ["left_arm", "right_arm"]}
FRAMES = {"left_arm": "left_hand", "right_arm": "right_hand", "left_arm_and_waist": "left_hand"}
SUCCEEDED = Move.Result.SUCCEEDED


@pytest.fixture(scope="module")
def cell(ros_module):
    """A client for each group. The left arm is slower than the right."""
    ros, parameters = ros_module, ROBOT | {"groups": list(FRAMES)}
    parameters["group"] = {"left_arm": {"max_velocity": 0.8}}
    sim = ros.start("sim_node", **parameters)
    patient = {"joint_state_timeout": 5.0, "planning_timeout": 30.0}
    ros.start("ik_node", **parameters, **patient, switchable_solvers=False)
    clients = [MoveClient(ros, MODEL, frame, name) for name, frame in FRAMES.items()]
    states = ros.record(JointState, "joint_states")
    for client in clients:
        client.states = states
    ros.wait(lambda: states)
    yield ros, *clients
    assert not malformed(sim)
    assert Judge(MODEL, {}).least(np.array(each.position) for each in states[::3]) > 0.005


def joints(**positions):
    return JointState(name=list(positions), position=list(map(float, positions.values())))


def positions(client, joint, since=0):
    return np.array([each.position[JOINTS.index(joint)] for each in client.states[since:]])


def test_each_group_has_its_own_goals_joints_and_limits(cell):
    _, left, right, _ = cell
    goals = [
        left.start(joints=joints(left_shoulder_yaw=1.2)),
        right.start(joints=joints(right_shoulder_yaw=-1.2)),
    ]
    results = left.result(goals[0]), right.result(goals[1])
    assert [each.code for each in results] == [SUCCEEDED] * 2
    assert [each.trajectory.joint_names for each in results] == [LEFT, RIGHT]
    speeds = [max(abs(p.velocities[2]) for p in each.trajectory.points) for each in results]
    assert speeds[0] <= 0.8 < speeds[1]
    assert left.statuses[-1].frames == ["left_hand"]
    refused = left.move(joints=joints(right_elbow=-1.0))
    assert refused.code == Move.Result.REJECTED and "left_elbow" in refused.message


def test_one_group_is_paused_or_stopped_while_the_other_tracks(cell):
    ros, left, right, _ = cell

    def pause(name, paused):
        return ros.call(SetBool, f"/{name}/pause", SetBool.Request(data=paused)).message

    pause("left_arm", True)
    since, raised = len(left.states), [each.pose() + 0.05 * np.eye(7)[6] for each in (left, right)]
    left.send(raised[0])
    right.send(raised[1])
    right.arrives(raised[1])
    pause("ik", True)
    right.until(IKStatus.PAUSED)
    assert "left_arm/pause still holds" in pause("ik", False)
    right.until(IKStatus.REACHED)
    assert left.statuses[-1].code == IKStatus.PAUSED
    assert np.ptp(positions(left, "left_elbow", since)) == 0
    pause("left_arm", False)
    left.arrives(raised[0])
    ros.call(Trigger, "/left_arm/stop", Trigger.Request())
    left.until(IKStatus.WAITING, words="Stopped on request")
    right.until(IKStatus.REACHED)


def test_a_group_with_the_waist_takes_turns_with_both_arms(cell):
    _, left, right, with_waist = cell
    goal = with_waist.start(joints=joints(waist=0.5, left_shoulder_yaw=0.2))
    with_waist.until(IKStatus.TRACKING, words="On a move")
    later = [
        left.start(joints=joints(left_wrist_yaw=0.3)),
        right.start(joints=joints(right_shoulder_yaw=-0.2)),
    ]
    results = with_waist.result(goal), left.result(later[0]), right.result(later[1])
    assert [each.code for each in results] == [SUCCEEDED] * 3
    assert any("'left_arm_and_waist' to be done with 'waist'" in s.message for s in right.statuses)
    np.testing.assert_allclose(left.qpos()[[0, 3, 5, 10]], [0.5, 0.2, 0.3, -0.2], atol=2e-3)


def test_the_groups_share_one_scene(cell):
    ros, left, right, _ = cell
    place = frame_pose(MODEL, "left_hand", left.qpos()) + 0.15 * np.eye(7)[6]
    part = Marker(ns="parts", type=Marker.SPHERE, scale=Vector3(x=0.04, y=0.04, z=0.04))
    part.pose = pose_message(place).pose
    assert edit_scene(ros, part).success

    def attach(group, link=""):
        return ros.call(Attach, f"/{group}/attach", Attach.Request(name="parts/0", link=link))

    assert attach("left_arm", "left_hand").success and attach("right_arm", "right_hand").success
    right.send(right.pose() + 0.05 * np.eye(7)[6])
    right.until(IKStatus.WAITING, words="'left_arm' holds 'parts/0' too")
    assert attach("left_arm").success
    right.until(IKStatus.REACHED)
    (held,) = get_scene(ros, robot="left_arm").obstacles
    assert held.link == held.pose.header.frame_id == "right_hand"
    assert not attach("left_arm").success and attach("right_arm").success

    obstacles = ros.publisher(MarkerArray, "/ik/obstacles")
    obstacles.publish(MarkerArray(markers=[Marker(ns="parts", id=1, type=Marker.ARROW)]))
    for client in (left, right):
        client.until(IKStatus.REJECTED, words="parts/1")
    obstacles.publish(MarkerArray(markers=[Marker(action=Marker.DELETEALL)]))
    right.until(IKStatus.REACHED)


def test_the_services_and_markers_of_the_node_cover_every_group(cell):
    ros, left, right, _ = cell
    target = right.pose() + 0.03 * np.eye(7)[4]
    request = Solve.Request(robot="right_arm", targets=[pose_message(target)])
    answer = ros.call(Solve, "/ik/solve", request)
    (solution,), q = answer.solutions, right.qpos()
    q[8:] = solution.position
    assert solution.name == RIGHT and answer.success[0]
    np.testing.assert_allclose(right.pose(q)[4:], target[4:], atol=1e-3)

    for client in (left, right):
        client.send(client.pose())
        client.until(IKStatus.REACHED, words="target")
    markers = ros.record(MarkerArray, "/ik/markers")
    balls = [m for m in ros.wait(lambda: markers)[0].markers if m.ns == "targets"][::2]
    drawn = [[ball.pose.position.x, ball.pose.position.y] for ball in balls]
    np.testing.assert_allclose(drawn, [left.pose()[4:6], right.pose()[4:6]], atol=1e-3)
    assert not set_parameter(ros, "group.left_arm.max_velocity", 90.0).successful


def described(**fields):
    return {"group": {"left_arm": fields}}


def run_by(**controllers):
    return {"controllers": list(controllers), "controller": controllers}


def write(folder, parameters):
    (file := folder / "ik.yaml").write_text(
        yaml.safe_dump({"/**": {"ros__parameters": parameters}})
    )
    return str(file)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"groups": ["left_arm", "leg"]}, "'group.leg.frames'.*SRDF's groups: left_arm"),
        ({"srdf": ""}, "'group.left_arm.frames'.*no 'srdf'"),
        ({"group": {"left": {"frames": ["left_hand"]}}}, "'left', which 'groups' does not list"),
        (described(frame=["left_hand"]), "did you mean 'group.left_arm.frames'"),
        (described(frames=["left_foot"]), "left_foot"),
        (described(frames=["right_hand"]), "none of the joints moves frame 'right_hand'"),
        (described(joints=["left_knee"]), "left_knee"),
        (described(max_velocity=90.0), "1.5708"),
        (described(posture=[0.0]), "'posture' needs a value for each of left_"),
        ({"frames": ["left_hand"]}, "'frames' cannot be used with 'groups'"),
        ({"robots": ["a", "b"]}, "'robots' cannot be used with 'groups'"),
        ({"avoid_each_other": False}, "groups always avoid each other"),
        ({"groups": ["ik"], "group": {"ik": {"frames": ["left_hand"]}}}, "the node's own name"),
        (run_by(both={"joints": LEFT + RIGHT}), "one trajectory at a time"),
        (run_by(left={"joints": LEFT}), "none of the 'controllers' runs right_"),
        (run_by(waist={"joints": ["waist"]}), "in none of the 'groups'"),
        ({"controllers": ["arm"]}, "'controller.arm.joints' must be set"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_wrong_configuration_is_refused_at_the_start(ros, tmp_path, changes, words):
    file = write(tmp_path, ARMS | changes)
    with pytest.raises(mw.MinkWarpError, match=words):
        ik_node.IKNode([file], context=ros.context, cli_args=["--ros-args", "--params-file", file])


def test_the_command_line_plans_for_one_group(tmp_path, capsys):
    file = write(tmp_path, ARMS | described(max_velocity=0.3))
    (poses := tmp_path / "poses.csv").write_text("x,y,z\n0.35,0.3,0.6\n")
    words = ["solve", str(DUAL_ARM), str(poses), "--params-file", file]
    assert main(words) == 2 and "--group must be one of left_arm" in capsys.readouterr().err
    assert main([*words, "--group", "left_arm"]) == 0
    header = capsys.readouterr().out.splitlines()[0]
    assert "left_elbow" in header and "right_elbow" not in header and "waist" not in header
