"""The `move` action, `move_pose`, `~/stop` and `target_joints`, over real rclpy."""

import signal
from importlib.util import find_spec

import numpy as np
import pytest
from action_msgs.msg import GoalStatus
from geometry_msgs.msg import Point, Vector3
from rclpy.time import Time
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import Trigger
from toy_robots import TWO_ARMS
from trajectory_msgs.msg import JointTrajectory
from visualization_msgs.msg import Marker, MarkerArray

import mink_warp_ros as mw
from evaluation.oracles.judge import frame_pose
from evaluation.rigs.control_rig import pose_distance, shifted
from evaluation.rigs.ik_client import MoveClient, pause, set_parameter
from evaluation.rigs.ros_graph import pose_message
from mink_warp_ros.action import Move
from mink_warp_ros.control.moves.goal import Outcome
from mink_warp_ros.msg import IKStatus

ARM = mw.load_model()
HOME = ARM.key("home").qpos
LEFT, RIGHT = (HOME + np.eye(7)[0] * angle for angle in (1.2, -1.2))
JOINTS = [f"joint{i}" for i in range(1, 8)]
# A busy machine may hold up the planner. The checks of the joint states and of lag stay on.
PATIENT = {"planning_timeout": 30.0, "switchable_solvers": False, "pose_services": False}
PATIENT["status_rate"] = 50.0  # Most waits end with the next status.
WALL = {"shape": "box", "size": [0.3, 0.01, 0.6], "pose": [0.41, 0.0, 0.15]}


def joints(q, names=JOINTS):
    return JointState(name=names, position=list(map(float, q)))


def older(status, other):
    return Time.from_msg(status.header.stamp) < Time.from_msg(other.header.stamp)


def tool(q):
    return frame_pose(ARM, "tool", q)


@pytest.fixture(scope="module")
def fleet(ros_module):
    robots = {"robots": ["a", "b"]}
    ros_module.start("ik_node", **PATIENT, **robots, obstacles=["wall"], obstacle={"wall": WALL})
    ros_module.start("sim_node", **robots)
    return [MoveClient(ros_module, ARM, robot=name).watch_states() for name in "ab"]


@pytest.fixture
def arm(ros_module, fleet):
    assert fleet[0].move(joints=joints(LEFT)).code == Move.Result.SUCCEEDED
    ros_module.wait(lambda: abs(fleet[0].qpos() - LEFT).max() < 1e-3)  # States may be queued here.
    yield fleet[0]
    if not find_spec("control_msgs"):  # Otherwise moves leave as goals.
        fleet[0].check_trajectories()
    fleet[0].trajectories.clear()


def test_the_results_codes_are_the_controllers():
    assert all(getattr(Move.Result, outcome.name) == outcome for outcome in Outcome)


def test_two_robots_move_at_once_with_progress_and_a_drawn_path(ros_module, fleet, arm):
    markers = ros_module.record(MarkerArray, "/ik/markers")
    goals = [each.start(poses=[pose_message(tool(RIGHT))], speed_scale=0.5) for each in fleet]
    for each, goal in zip(fleet, goals):
        result = each.result(goal)
        assert (result.code, each.status) == (0, GoalStatus.STATUS_SUCCEEDED), result.message
        ros_module.wait(lambda each=each: pose_distance(each.pose(), tool(RIGHT))[0] < 1e-3)
        ends = [tool(result.trajectory.points[i].positions) for i in (0, -1)]
        assert pose_distance(ends[1], tool(RIGHT))[0] < 2e-4
        assert sorted(each.fractions) == each.fractions and 0 < np.median(each.fractions) < 1
        each.until(IKStatus.REACHED)
    line = next(m for array in markers for m in array.markers if m.ns == "b/path")
    drawn = [[p.x, p.y, p.z] for p in (line.points[0], line.points[-1])]
    np.testing.assert_allclose(drawn, np.array(ends)[:, 4:], atol=1e-6)
    assert any(m.ns == "b/goal" for array in markers for m in array.markers)
    ros_module.node.destroy_subscription(list(ros_module.node.subscriptions)[-1])


def test_a_move_that_fails_shows_its_sentence_and_blames_no_other_pair(ros_module, arm):
    result = arm.move(poses=[pose_message([0, 1, 0, 0, 0.41, 0, 0.3])])
    assert result.code == Move.Result.NOT_PLANNED and "'wall'" in result.message
    arm.until(IKStatus.BLOCKED)
    markers = ros_module.record(MarkerArray, "/ik/markers")
    drawn = {m.ns: m.text for m in ros_module.wait(lambda: markers)[0].markers if not m.action}
    ros_module.node.destroy_subscription(list(ros_module.node.subscriptions)[-1])
    assert drawn["a/status"].split() == ["a:", *result.message.split()]
    assert not {"a/blocked", "a/path", "a/goal"} & drawn.keys()


@pytest.mark.parametrize("how", ["cancel", "stop", "goal", "target", "move_pose"])
def test_an_interrupted_goal_is_told(ros_module, arm, how):
    goal = arm.start(joints=joints(RIGHT), speed_scale=0.05)
    ros_module.wait(lambda: arm.qpos()[0] < LEFT[0] - 0.02)
    if how == "cancel":
        goal.cancel_goal_async()
    elif how == "stop":
        assert ros_module.call(Trigger, "/ik/stop", Trigger.Request()).success
    elif how == "goal":
        assert arm.move(joints=joints(LEFT)).code == Move.Result.SUCCEEDED
    else:
        arm.send(tool(LEFT), topic="target_pose" if how == "target" else how)
    result = arm.result(goal)
    assert result.code == {"cancel": result.CANCELED, "stop": result.STOPPED}.get(how, 5)
    assert arm.status == (GoalStatus.STATUS_CANCELED if how == "cancel" else 6)
    if how in ("cancel", "stop"):
        arm.until(IKStatus.WAITING, words="Waiting for a target")
        ros_module.wait(lambda: arm.speed() == 0)
    else:
        arm.arrives(tool(LEFT))


def ring_around_the_upper_arm(q):
    """Balls that leave the arm room to stand, and no way out."""
    frame = mw.SE3(frame_pose(ARM, "link2", q))
    ring = Marker(ns="ring", type=Marker.SPHERE_LIST, scale=Vector3(x=0.04, y=0.04, z=0.04))
    for angle in np.linspace(0, 2 * np.pi, 12, endpoint=False):
        x, y, z = frame.apply(np.array([0.11 * np.cos(angle), -0.17, 0.11 * np.sin(angle)]))
        ring.points.append(Point(x=x, y=y, z=z))
    return ring


def test_plans_that_find_no_way_hold_up_no_other_robot(ros_module, fleet, arm):
    other, leaning = fleet[1], np.r_[1.2, 1.0, 0.0, -1.0, HOME[4:]]
    away = np.r_[-1.2, leaning[1:]]
    for each, q in (arm, leaning), (other, away):
        assert each.move(joints=joints(q)).code == Move.Result.SUCCEEDED
    ring = ring_around_the_upper_arm(leaning)
    obstacles = ros_module.publisher(MarkerArray, "/ik/obstacles")
    obstacles.publish(MarkerArray(markers=[ring]))
    on_the_ring = joints(leaning + np.eye(7)[1] * 0.5)
    ros_module.wait(lambda: "ring" in arm.move(joints=on_the_ring, plan_only=True).message)

    first = arm.start(joints=joints(away), plan_only=True)
    timed_out = first.get_result_async()
    goals = [arm.start(joints=joints(away)) for _ in range(8)]  # more than there are workers
    assert other.move(joints=joints(away + 0.1)).code == Move.Result.SUCCEEDED
    other.reach(away)
    assert not timed_out.done()

    for goal in (first, goals[-1]):
        goal.cancel_goal_async()
        assert arm.result(goal).code == Move.Result.CANCELED
    obstacles.publish(MarkerArray(markers=[Marker(ns="ring", action=Marker.DELETE)]))
    ros_module.wait(lambda: "ring" not in arm.move(joints=on_the_ring, plan_only=True).message)


def test_a_plan_waits_for_the_scene_and_leaves_the_workers_to_moves(ros_module, fleet, arm):
    other, leaning = fleet[1], np.r_[1.2, 1.0, 0.0, -1.0, HOME[4:]]
    away = np.r_[-1.2, leaning[1:]]
    for each, q in (arm, leaning), (other, away):
        assert each.move(joints=joints(q)).code == Move.Result.SUCCEEDED
    obstacles = ros_module.publisher(MarkerArray, "/ik/obstacles")
    obstacles.publish(MarkerArray(markers=[Marker(ns="ring", type=Marker.ARROW)]))
    arm.until(IKStatus.REJECTED, words="'ring/0'")
    early = arm.start(joints=joints(leaning + np.eye(7)[1] * 0.5), plan_only=True)
    arm.until(IKStatus.REJECTED, words="'ring/0'")
    obstacles.publish(MarkerArray(markers=[ring_around_the_upper_arm(leaning)]))
    assert "ring" in arm.result(early).message

    goals = [arm.start(joints=joints(away), plan_only=True) for _ in range(6)]
    results = [goal.get_result_async() for goal in goals]
    assert other.move(joints=joints(away + 0.02)).code == Move.Result.SUCCEEDED
    assert not any(result.done() for result in results)

    for goal in reversed(goals):
        goal.cancel_goal_async()
    ros_module.wait(lambda: all(result.done() for result in results))
    obstacles.publish(MarkerArray(markers=[Marker(ns="ring", action=Marker.DELETE)]))
    on_the_ring = joints(leaning + np.eye(7)[1] * 0.5)
    ros_module.wait(lambda: "ring" not in arm.move(joints=on_the_ring, plan_only=True).message)


def test_a_paused_move_goes_on_and_bad_goals_leave_it_alone(ros_module, arm):
    plan = arm.move(joints=joints(RIGHT), plan_only=True).trajectory
    backwards = JointTrajectory(joint_names=JOINTS, points=plan.points[::-1])
    pose = pose_message(tool(HOME))
    arm.start(joints=joints(RIGHT), speed_scale=0.1)
    ros_module.wait(lambda: arm.qpos()[0] < LEFT[0] - 0.02)
    pause(ros_module, True)
    for bad, cause in [
        ({}, "none of poses"),
        ({"poses": [pose], "joints": joints(HOME)}, "more than one"),
        ({"poses": [pose_message(tool(HOME) * np.nan)]}, "NaN"),
        ({"poses": [pose_message(tool(HOME), "nowhere")]}, "nowhere"),
        ({"poses": [pose] * 2}, "'straight'"),
        ({"poses": [pose] * 1001, "straight": True}, "1000 is the most"),
        ({"poses": [pose], "speed_scale": 1.5}, "speed_scale"),
        ({"poses": [pose], "tool_speed": float("nan")}, "tool_speed"),
        ({"poses": [pose], "keep_level": -1.0}, "keep_level"),
        ({"joints": joints([0], ["elbow"])}, "elbow"),
        ({"joints": joints(HOME[:3])}, "7 names and 3 positions"),
        ({"joints": joints(HOME * np.nan)}, "NaN"),
        ({"joints": joints(HOME), "straight": True}, "needs poses"),
        ({"trajectory": JointTrajectory(joint_names=[*"abcdefg"], points=plan.points)}, "joint1"),
        (
            {"trajectory": JointTrajectory(joint_names=JOINTS[1:], points=plan.points)},
            "7 positions",
        ),
        ({"trajectory": backwards}, "earlier time"),
    ]:
        result = arm.move(**bad)
        assert result.code == result.REJECTED and cause in result.message, result.message
    pause(ros_module, False)
    ros_module.wait(lambda: arm.qpos()[0] < LEFT[0] - 0.2)


def test_a_plan_moves_nothing_and_is_run_later(ros_module, arm):
    planned = arm.move(joints=joints(RIGHT), plan_only=True)
    assert planned.code == planned.SUCCEEDED and abs(arm.qpos() - LEFT).max() < 0.01
    assert arm.move(trajectory=planned.trajectory).code == planned.SUCCEEDED
    ros_module.wait(lambda: abs(arm.qpos() - RIGHT).max() < 1e-6)
    again = arm.move(trajectory=planned.trajectory)
    assert again.code == again.NOT_PLANNED and "away from the start" in again.message
    far = arm.move(poses=[pose_message(shifted(tool(HOME), 3, 0, 0))], plan_only=True)
    assert far.code == far.NOT_PLANNED and "out of reach" in far.message


def test_tracking_that_is_stuck_points_to_move_pose_if_that_can_get_there(arm):
    here, there = (np.array([0, 1, 0, 0, 0.45, y, 0.15]) for y in (0.2, -0.2))
    arm.send(here, topic="move_pose")
    arm.arrives(here)
    arm.send(there)
    arm.until(IKStatus.BLOCKED, words="move_pose")
    arm.send(there, topic="move_pose")
    arm.arrives(there)
    arm.send(shifted(there, 0, -3, 0))
    assert "move_pose" not in arm.until(IKStatus.UNREACHABLE).message


def test_no_status_that_is_stamped_after_a_target_shows_the_last_ones_reached(ros_module, arm):
    for count in range(10):
        target = shifted(tool(LEFT), 0, 0, 0.02 * (count % 2 + 1))
        ros_module.spin(0.013 * count)
        seen = len(arm.statuses)
        arm.send(target)
        sent = ros_module.node.get_clock().now()
        arm.arrives(target)
        since = [s for s in arm.statuses if Time.from_msg(s.header.stamp) > sent]
        moving = [s for s in arm.statuses[seen:] if s.code != IKStatus.REACHED]
        assert all(s.code != IKStatus.REACHED for s in since if older(s, moving[0]))


def test_joint_targets_and_jogs(ros_module, arm):
    arm.publish("target_joints", joints([1.0, 0.3], ["joint1", "joint7"]))
    ros_module.wait(lambda: abs(arm.qpos() - [1.0, *LEFT[1:6], 0.3]).max() < 1e-3)
    arm.until(IKStatus.REACHED)
    jog = JointState(name=["joint7"], velocity=[0.5])
    timer = ros_module.node.create_timer(0.02, lambda: arm.publish("target_joints", jog))
    ros_module.wait(lambda: arm.qpos()[6] > 0.6)
    timer.cancel()
    arm.until(IKStatus.STALE, words="target")
    for bad, cause in [
        (joints([0], ["elbow"]), "elbow"),
        (JointState(name=["joint1"]), "0 vel"),
        (joints([90], ["joint1"]), "90 degrees is 1.5708"),
    ]:
        arm.publish("target_joints", bad)
        arm.until(IKStatus.REJECTED, words=cause)


def test_max_jerk_is_set_at_rest(ros_module, arm):
    ros_module.wait(lambda: set_parameter(ros_module, "max_jerk", 100.0).successful)
    goal = arm.start(joints=joints(RIGHT), speed_scale=0.05)
    ros_module.wait(lambda: arm.qpos()[0] < LEFT[0] - 0.02)
    assert "at rest" in set_parameter(ros_module, "max_jerk", 200.0).reason
    goal.cancel_goal_async()


def test_one_of_two_arms_moves_with_position_output_and_a_signal_ends_the_goal(ros, tmp_path):
    (path := tmp_path / "two.xml").write_text(TWO_ARMS)
    model, frames = mw.load_model(path), ["left", "right"]
    names = [model.joint(i).name for i in range(model.njnt)]
    both = {"model": path, "joints": names}
    ik = ros.start("ik_node", **PATIENT, **both, frames=frames, output="position")
    ros.start("sim_node", **both)
    commands = ros.record(Float64MultiArray, "joint_command")
    arm = MoveClient(ros, model, frames[0]).watch_states()
    start = arm.qpos()
    there = start + 0.4 * np.array([name.startswith("left") for name in names])
    assert arm.move(poses=[pose_message(arm.pose(there))]).code == Move.Result.SUCCEEDED
    ros.wait(lambda: pose_distance(arm.pose(), arm.pose(there))[0] < 1e-3)
    other = [frame_pose(model, frames[1], q) for q in (start, arm.qpos())]
    assert pose_distance(*other)[0] < 1e-3

    goal = arm.start(joints=joints(start, names), speed_scale=0.02)
    result = goal.get_result_async()
    ros.wait(lambda: abs(arm.qpos() - there).max() > 0.01 and len(arm.fractions) > 3)
    pause(ros, True)
    sent = None
    while sent != len(commands):  # With nothing left to brake, the node could exit at once.
        sent = len(commands)
        for _ in range(2):
            arm.until(IKStatus.PAUSED)
    ik.send_signal(signal.SIGINT)
    ros.wait(result.done)
    assert result.result().result.code == Move.Result.STOPPED and ik.wait(60) == 0
    assert abs(np.diff([command.data for command in commands], axis=0)).max() <= 0.1
