"""The `sequence` action and its examples, over real rclpy."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from action_msgs.msg import GoalStatus
from geometry_msgs.msg import Vector3
from rclpy.serialization import deserialize_message
from rclpy.time import Time
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory
from visualization_msgs.msg import Marker

from evaluation.oracles.collisions import Judge
from evaluation.oracles.judge import frame_pose
from evaluation.oracles.trajectory_judge import check_message
from evaluation.rigs.control_rig import pose_distance, shifted
from evaluation.rigs.ik_client import SequenceClient, edit_scene, get_scene
from evaluation.rigs.ros_graph import ARM, JOINTS, pose_message, stated_limits
from mink_warp_ros.action import Sequence
from mink_warp_ros.control.moves.goal import Outcome
from mink_warp_ros.msg import Segment
from mink_warp_ros.nodes.messages.geometry import pose_fields
from mink_warp_ros.srv import Attach

EXAMPLES = Path(__file__).parents[2] / "examples"
HOME = ARM.key("home").qpos
TOOL = frame_pose(ARM, "tool", HOME)
GO_HOME = Segment(type="to_joints", state="home")
DOWN = Segment(type="line", along_tool=Vector3(z=0.05))
# A busy machine may hold up the planner. The moves are streamed, to be judged here.
PATIENT = {"planning_timeout": 30.0, "switchable_solvers": False, "pose_services": False}
PATIENT |= {"move_output": "stream", "status_rate": 50.0}


def poses(*rows):
    return [pose_message(row).pose for row in rows]


def tool(point):
    return frame_pose(ARM, "tool", np.array(point.positions))


def seconds(stamp):
    return 1e-9 * Time.from_msg(stamp).nanoseconds


@pytest.fixture(scope="module")
def client(ros_module):
    ros_module.start("ik_node", **PATIENT)
    ros_module.start("sim_node")
    made = SequenceClient(ros_module, ARM)
    topic = next(s for s in ros_module.node.subscriptions if s.msg_type is JointTrajectory)
    ros_module.node.destroy_subscription(topic)  # Reading each message would hold up the rest.
    return made.watch_states()


@pytest.fixture
def arm(ros_module, client):
    assert edit_scene(ros_module, Marker(action=Marker.DELETEALL)).success
    assert client.move(segments=[GO_HOME]).code == Sequence.Result.SUCCEEDED
    return client


def test_the_results_codes_are_the_controllers():
    assert all(getattr(Sequence.Result, outcome.name) == outcome for outcome in Outcome)


def test_feedback_gives_the_distance_at_its_stamp_to_a_millimetre(ros_module, arm):
    corner, radius = shifted(TOOL, 0, 0.3, 0), 0.05
    line = Segment(type="line", poses=poses(corner), speed=0.25, blend=0.01)
    arc = Segment(type="arc", via=poses(shifted(corner, radius, radius, 0)), speed=0.15)
    arc.poses = poses(shifted(corner, 2 * radius, 0, 0))
    first = len(arm.states)
    result = arm.move(segments=[line, arc, Segment(type="wait", seconds=0.1)])
    assert (result.code, result.failed_segment, arm.status) == (0, -1, GoalStatus.STATUS_SUCCEEDED)
    assert len(result.times) == 3 and result.times[2] >= result.times[1] + 0.1
    ros_module.wait(lambda: seconds(arm.states[-1].header.stamp) > seconds(arm.feedback[-1].stamp))

    states = arm.states[first:]
    stamps = [seconds(state.header.stamp) for state in states]
    way = np.array([frame_pose(ARM, "tool", np.array(state.position))[4:] for state in states])
    moving = [each for each in arm.feedback if each.segment < 2]
    for each in moving:
        x, y, _ = (np.interp(seconds(each.stamp), stamps, axis) for axis in (way - corner[4:]).T)
        true = radius * np.arctan2(abs(y), radius - x) if each.segment else y + 0.3
        assert abs(each.distance - true) < 1e-3
    assert len(moving) > 20 and {each.segment for each in arm.feedback} == {0, 1, 2}
    assert arm.fractions == sorted(arm.fractions) and arm.fractions[-1] == 1.0


def test_a_plan_starts_from_a_given_state_and_names_its_choices(arm):
    near, far = shifted(TOOL, 0.1, 0, -0.1), shifted(TOOL, 3, 0, 0)
    segments = [Segment(type="to_pose", poses=poses(far, near), blend=0.02), DOWN]
    start = JointState(name=["joint1"], position=[1.0])
    result = arm.move(segments=segments, plan_only=True, start=start)
    points = result.trajectory.points
    assert result.code == 0 and list(result.choices) == [1, 0] and not arm.feedback
    np.testing.assert_allclose(points[0].positions, [1.0, *HOME[1:]], atol=1e-3)
    assert pose_distance(tool(points[-1]), shifted(near, 0, 0, -0.05))[0] < 3e-4
    end = points[-1].time_from_start
    assert result.times[-1] == pytest.approx(end.sec + 1e-9 * end.nanosec)
    assert abs(arm.qpos() - HOME).max() < 0.01


def test_a_frame_a_free_axis_and_a_margin_reach_the_planner(ros_module, arm):
    def end_of(*segments):
        result = arm.move(segments=segments, plan_only=True)
        return tool(result.trajectory.points[-1]) if result.code == 0 else result

    forward = Segment(type="line", frame_id="tool", shift=Vector3(z=0.1))
    assert pose_distance(end_of(forward), shifted(TOOL, 0, 0, -0.1))[0] < 3e-4
    spun = Segment(type="to_pose", poses=poses([0, 0, 1, 0, *TOOL[4:] + 0.01]))
    assert pose_distance(end_of(spun), TOOL)[1] > 2.0
    spun.orientation_axes = "none"
    assert pose_distance(end_of(spun), TOOL)[1] < 1.0

    post = Marker(ns="post", type=Marker.SPHERE, scale=Vector3(x=0.02, y=0.02, z=0.02))
    post.pose = poses(shifted(TOOL, 0, 0.15, -0.04))[0]  # The tool passes 3 cm above it.
    assert edit_scene(ros_module, post).success
    past = Segment(type="line", shift=Vector3(y=0.3))
    assert pose_distance(end_of(past), shifted(TOOL, 0, 0.3, 0))[0] < 3e-4
    past.margin = 0.04
    refused = end_of(Segment(type="wait"), past)
    assert (refused.code, refused.failed_segment) == (Outcome.NOT_PLANNED, 1)
    assert "'post/0'" in refused.message and not refused.choices


def test_a_cancel_leaves_the_part_in_the_hand_and_names_the_segment(ros_module, arm):
    part = Marker(ns="part", type=Marker.CUBE, scale=Vector3(x=0.04, y=0.04, z=0.04))
    part.pose = poses(shifted(TOOL, 0, 0, -0.07))[0]
    assert edit_scene(ros_module, part).success
    carry = Segment(type="line", shift=Vector3(y=0.3), speed=0.02)
    take = Segment(type="attach", part="part/0", link="link7", touching=["link7"])
    leave = Segment(type="detach", part="part/0")
    goal = arm.start(segments=[DOWN, take, carry, leave])
    ended = goal.get_result_async()
    ros_module.wait(lambda: ended.done() or any(each.segment == 2 for each in arm.feedback))
    goal.cancel_goal_async()
    result = arm.result(goal)
    assert (result.code, result.failed_segment, len(result.times)) == (Outcome.CANCELED, 2, 2)
    assert [each.link for each in get_scene(ros_module).obstacles] == ["link7"]
    assert ros_module.call(Attach, "attach", Attach.Request(name=take.part)).success


def test_bad_goals_are_rejected_by_segment_and_leave_the_robot_to_its_move(ros_module, arm):
    slow = arm.start(segments=[Segment(type="wait", seconds=600.0)])
    one, nan = poses(TOOL), float("nan")
    for fields, cause in [
        ({}, "its type is ''"),
        ({"type": "circle"}, "to_pose, to_joints"),
        ({"type": "wait", "speed": 0.1, "link": "x"}, "does not take link, speed"),
        ({"type": "wait", "seconds": -1.0}, "seconds"),
        ({"type": "to_pose"}, "1 to 1,024 poses"),
        ({"type": "to_pose", "poses": one * 1025}, "not 1,025"),
        ({"type": "to_pose", "poses": poses(TOOL * nan)}, "NaN"),
        ({"type": "to_pose", "poses": poses(shifted(TOOL, 400, 0, 0))}, "in metres"),
        ({"type": "to_pose", "poses": one, "frame_id": "nowhere"}, "nowhere"),
        ({"type": "to_pose", "poses": one, "frames": ["link3"]}, "'frames'"),
        ({"type": "to_pose", "poses": one, "blend": 50.0}, "50 mm is 0.05"),
        ({"type": "to_pose", "poses": one, "margin": nan}, "margin"),
        ({"type": "to_pose", "poses": one, "orientation_axes": "roll"}, "some of xyz"),
        ({"type": "line"}, "exactly one"),
        ({"type": "line", "poses": one, "shift": Vector3(x=0.1)}, "exactly one"),
        ({"type": "line", "poses": one, "speed": 100.0}, "100 mm is 0.1"),
        ({"type": "arc", "poses": one}, "'via' needs one pose"),
        ({"type": "to_joints", "state": "ready"}, "names: home"),
        ({"type": "to_joints", "joints": ["elbow"], "positions": [0.0]}, "elbow"),
        ({"type": "grip", "positions": [0.0]}, "name the gripper's joint"),
        ({"type": "attach", "part": "p", "link": "hand"}, "no link 'hand'"),
        ({"type": "attach", "part": "~/points", "link": "link7"}, "cannot be held"),
        ({"type": "detach"}, "'part'"),
    ]:
        result = arm.move(segments=[GO_HOME, Segment(**fields)])
        assert (result.code, result.failed_segment) == (Outcome.REJECTED, 1), result.message
        assert "segment 1: " in result.message and cause in result.message, result.message
    start = JointState(name=["joint1"], position=[90.0])
    for fields, cause in [
        ({"segments": []}, "0 segments"),
        ({"segments": [GO_HOME] * 10_001}, "10,001 segments"),
        ({"segments": [GO_HOME], "start": start}, "needs 'plan_only'"),
        ({"segments": [GO_HOME], "start": start, "plan_only": True}, "90 degrees"),
        ({"segments": [GO_HOME], "speed_scale": 2.0}, "speed_scale"),
    ]:
        result = arm.move(**fields)
        assert (result.code, result.failed_segment) == (Outcome.REJECTED, -1), result.message
        assert cause in result.message
    slow.cancel_goal_async()
    assert arm.result(slow).code == Outcome.CANCELED


def run_example(ros, name):
    """Returns its output, its constants, and the joint positions in every fourth message."""
    raw = []
    topic = ros.node.create_subscription(
        JointTrajectory, "joint_trajectory", raw.append, 10_000, raw=True
    )
    example = ros.run(sys.executable, EXAMPLES / name)
    ros.wait(lambda: example.poll() is not None)
    ros.node.destroy_subscription(topic)
    assert example.returncode == 0, example.output
    messages = (deserialize_message(data, JointTrajectory) for data in raw[::4])
    sent = [check_message(message, stated_limits(ARM, JOINTS))[1] for message in messages]
    return example.output, runpy.run_path(str(EXAMPLES / name)), sent


def test_the_pick_and_place_example_puts_its_parts_down_and_no_command_touches(ros_module, arm):
    output, example, sent = run_example(ros_module, "pick_and_place.py")
    assert output.count("is placed") == 2
    parts = get_scene(ros_module).obstacles[-2:]
    for part, place in zip(parts, example["PLACES"]):
        error = pose_distance(np.array(pose_fields(part.pose.pose)), np.r_[1, 0, 0, 0, place])
        assert not part.link and np.less(error, [1e-3, 0.01]).all()
    boxes = [box for name in ("bin", "shelf") for box in example["CELL"][name]]
    cell = {
        i: ("box", np.r_[1, 0, 0, 0, at], np.divide(size, 2)) for i, (at, size) in enumerate(boxes)
    }
    assert Judge(ARM, cell).least(np.concatenate(sent)) > 0.005


def test_the_glue_example_keeps_to_its_bead_and_times_its_dispenser(ros_module, arm):
    output, example, sent = run_example(ros_module, "glue_path.py")
    switches = re.findall(r"Glue (\w+): (\d+) mm along segment (\d)", output)
    assert [(state, at) for state, _, at in switches] == [
        ("on", "2"),
        ("off", "4"),
        ("on", "4"),
        ("off", "6"),
    ]
    assert 60 <= int(switches[1][1]) < 100 <= int(switches[2][1])
    way = np.array([frame_pose(ARM, "tool", q)[4:] for q in np.concatenate(sent)])
    x, y, z = (way - [*example["CENTRE"], example["TOP"] + example["STAND_OFF"]]).T
    from_axis = np.hypot(x, np.maximum(abs(y) - example["HALF"], 0.0))[z < 1e-3]
    assert z.min() > -5e-4 and abs(from_axis - example["RADIUS"]).max() < 5e-4
    assert np.ptp(y[z < 1e-3]) == pytest.approx(2 * (example["HALF"] + example["RADIUS"]), abs=2e-3)
