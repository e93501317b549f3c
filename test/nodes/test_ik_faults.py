"""`ik_node` when the robot, the clock or the process misbehaves."""

import signal

import numpy as np
import pytest
from geometry_msgs.msg import Point, PointStamped, PoseStamped
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Float64MultiArray, String
from toy_robots import TURRET, TWO_ARMS

import mink_warp_ros as mw
from evaluation.rigs.control_rig import frame_pose, shifted
from evaluation.rigs.ik_client import UNCHECKED, Client, malformed, report, set_parameter
from evaluation.rigs.ros_support import PATIENCE
from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.msg import IKStatus
from mink_warp_ros.nodes.ik_node import IKNode

ARM = mw.load_model()
HOME = ARM.key("home").qpos
FAR = HOME + [2.0, 0, 0, 0, 0, 0, 2.0]
JOINTS = [f"joint{i}" for i in range(1, 8)]


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_in_mid_move_ends_at_rest(ros, signum):
    ros.start("sim_node")
    ros.forks = False
    ik = ros.start("ik_node", **UNCHECKED, max_velocity=0.5)
    arm = Client(ros, ARM).watch_states()
    arm.send(arm.pose(FAR))
    ros.wait(lambda: arm.speed() > 0.3)
    assert ik.stop(signum) == (-signum if signum == signal.SIGKILL else 0)
    assert "Traceback" not in ik.output
    ros.wait(lambda: np.allclose(arm.qpos(), arm.trajectories[-1].points[-1].positions, atol=1e-9))
    ros.wait(lambda: not any(arm.states[-1].velocity))
    ros.wait(lambda: (arm.speed() == 0) == (signum != signal.SIGKILL))
    arm.check_trajectories()


def test_position_output_reaches_a_pose_and_brakes_on_a_signal(ros):
    order = JOINTS[::-1]
    ik = ros.start("ik_node", **UNCHECKED, output="position", joints=order, max_velocity=0.5)
    ros.start("sim_node", joints=order)
    commands = ros.record(Float64MultiArray, "joint_command")
    arm = Client(ros, ARM).watch_states()
    arm.reach(HOME + 0.1)
    arm.send(arm.pose(FAR))
    ros.wait(lambda: arm.qpos()[0] > 0.2)
    assert ik.stop() == 0
    ros.wait(lambda: commands[-1].data == commands[-2].data)
    # However late a tick is, it covers at most 2.5 steps of 20 ms.
    assert abs(np.diff([command.data for command in commands], axis=0)).max() <= 0.5 * 0.05
    assert "staircase" in ik.output
    assert not arm.trajectories


def test_split_best_effort_joint_states_stale_states_and_a_robot_that_does_not_follow(ros):
    ros.start("ik_node", **UNCHECKED)
    arm = Client(ros, ARM)
    arm.send(arm.pose(FAR))
    upper = {"finger": 0.02, **dict(zip(JOINTS[:3:-1], HOME[:3:-1]))}
    report(ros, upper)
    arm.until(IKStatus.WAITING, words="joint1, joint2, joint3, joint4.")
    assert not arm.trajectories

    lower = dict(zip(JOINTS[:4], HOME))
    timer = report(ros, lower)
    arm.until(IKStatus.STALE, words="lags")
    np.testing.assert_allclose(arm.trajectories[0].points[0].positions, HOME, atol=2e-3)

    assert set_parameter(ros, "max_tracking_error", 0).successful
    assert set_parameter(ros, "joint_state_timeout", 0.3).successful
    timer.cancel()
    arm.until(IKStatus.STALE, words="joint states")
    arm.falls_silent()
    arm.check_trajectories()
    arm.trajectories.clear()
    lower["joint1"] = -1.0
    timer.reset()
    first = ros.wait(lambda: arm.trajectories)[0].points[0].positions
    np.testing.assert_allclose(first, [-1.0, *HOME[1:]], atol=2e-3)


def test_a_robot_that_lags_by_100_ms_does_not_oscillate(ros):
    ros.start("ik_node", **UNCHECKED, max_velocity=0.3)
    ros.start("sim_node", lag=0.1)
    arm = Client(ros, ARM).watch_states()
    arm.send(target := shifted(arm.pose(), 0.1, 0, 0))
    arm.arrives(target)
    distances = [target[4] - arm.pose(state.position)[4] for state in arm.states]
    assert min(distances) > -1e-4
    assert (distances - np.minimum.accumulate(distances)).max() < 1e-3


def test_simulated_time_through_a_pause_and_a_jump_back(ros):
    ros.start(
        "ik_node",
        **UNCHECKED,
        use_sim_time=True,
        max_tracking_error=0,
        pose_timeout=60,
        status_rate=200,
    )
    arm, clock = Client(ros, ARM), ros.publisher(Clock, "/clock")
    state = dict(zip(JOINTS, HOME))
    report(ros, state)

    def set_clock(milliseconds):
        message = Clock()
        message.clock.sec, message.clock.nanosec = divmod(milliseconds * 10**6, 10**9)

        def shown():
            clock.publish(message)
            return arm.statuses[-1].header.stamp == message.clock

        ros.wait(shown)

    ticks = iter(range(50_000, 10**6, 10))
    ros.wait(lambda: set_clock(next(ticks)) or "a target" in arm.statuses[-1].message)
    before = next(ticks)
    arm.send(arm.pose(FAR))
    ros.wait(lambda: set_clock(next(ticks)) or arm.speed() > 0.3)
    # The clock stands still while 160 statuses repeat. Each of its steps gave one message at most.
    repeats = len(arm.statuses) + 160
    ros.wait(lambda: len(arm.statuses) > repeats)
    assert len(arm.trajectories) <= (next(ticks) - before) // 10 + 1
    assert arm.statuses[-1].code == IKStatus.TRACKING
    arm.check_trajectories()

    # The simulator is reset: the arm is somewhere else, at an earlier time.
    arm.statuses[:-1] = []
    state["joint1"] = -1.0
    ticks = iter(range(1000, 10**6, 20))
    set_clock(next(ticks))
    arm.trajectories.clear()
    ros.wait(lambda: set_clock(next(ticks)) or arm.trajectories)
    assert IKStatus.STALE in [status.code for status in arm.statuses]
    first = arm.trajectories[0].points[0].positions
    np.testing.assert_allclose(first, [-1.0, *HOME[1:]], atol=2e-3)


def test_a_fleet_has_base_poses_and_one_robots_trouble_stays_its_own(ros):
    bases = {"a": [0.0, 1.0, 0.2, 0.0, 0.0, np.pi / 2]}
    ros.start(
        "ik_node", **UNCHECKED, robots=["a", "b", "lost"], base_poses=bases, world_frame="map"
    )
    ros.start("sim_node", robots=["a", "b"])
    a, b, lost = (Client(ros, ARM, robot=name) for name in ("a", "b", "lost"))
    goal, base = a.pose(HOME + 0.2), mw.SE3(np.array([0.5**0.5, 0, 0, 0.5**0.5, 0, 1, 0.2]))
    a.send((base @ mw.SE3(goal)).wxyz_xyz, "map")
    lost.send(goal, "map")
    b.send([np.nan] * 7, "map")
    b.until(IKStatus.REJECTED)
    a.watch_states().arrives(goal)
    assert {status.code for status in a.statuses} <= {
        IKStatus.WAITING,
        IKStatus.TRACKING,
        IKStatus.REACHED,
    }
    assert not b.trajectories and not lost.trajectories

    a.send(a.pose(HOME), "a/link0")
    a.arrives(a.pose(HOME))


def test_a_latched_description_with_a_mimic_a_continuous_joint_a_tool_and_moveit_limits(
    ros, tmp_path
):
    limits = tmp_path / "joint_limits.yaml"
    limits.write_text("joint_limits:\n  spin: {max_velocity: 0.4, max_acceleration: 1.0}\n")
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    ros.node.create_publisher(String, "robot_description", latched).publish(String(data=TURRET))
    ros.start(
        "ik_node",
        **UNCHECKED,
        robot_description_topic="robot_description",
        joint_limits=limits,
        orientation_cost=0,
        frame={"tip": {"offset": [0.0, 0.05, 0.1]}},
    )
    joints, start = ["spin", "lift", "bend"], [6 * np.pi + 3.0, 0.2, 0.3]
    sim = ros.start(
        "sim_node",
        robot_description=TURRET,
        joints=joints,
        start_joints=list(joints),
        start_positions=start,
    )
    model = mw.load_model(TURRET)
    arm = Client(ros, model, "tip").watch_states()
    tool = mw.SE3(frame_pose(model, "tip", [3.4, 0.3, 0.5, 1.0])) @ mw.SE3(
        np.r_[1, 0, 0, 0, 0, 0.05, 0.1]
    )
    arm.send([1, 0, 0, 0, *tool.wxyz_xyz[4:]], "base")
    ros.wait(lambda: np.allclose(arm.qpos(), [6 * np.pi + 3.4, 0.3, 0.5, 1.0], atol=1e-3))
    arm.until(IKStatus.REACHED)
    arm.check_trajectories(
        ([-np.inf, -1.5, -1], [np.inf, 1.5, 1], np.r_[0.4, 2, 1.5], np.r_[1, 5, 5])
    )
    assert not malformed(sim)


def test_a_start_outside_the_limits_returns_and_a_target_past_one_is_reported(ros):
    ros.start("ik_node", **UNCHECKED, joints=["joint1", "joint7"])
    ros.start("sim_node", start_joints=["joint1"], start_positions=[3.05])
    arm = Client(ros, ARM).watch_states()
    arm.send(arm.pose([3.1, *HOME[1:]]))
    arm.until(IKStatus.AT_LIMIT, words="joint1")
    ros.wait(lambda: arm.qpos()[0] < ARM.jnt_range[0, 1] and arm.speed() == 0)
    assert np.diff([m.points[0].positions[0] for m in arm.trajectories]).max() < 1e-4
    assert max(point.positions[0] for m in arm.trajectories for point in m.points) <= 3.05
    arm.check_trajectories()


def test_a_floating_base_moves_under_its_speed_limit(ros):
    ros.start(
        "ik_node",
        **UNCHECKED,
        robot_description=TWO_ARMS,
        floating_base=True,
        frames="left",
        com_cost=[1, 1, 0],
    )
    ros.start("sim_node", robot_description=TWO_ARMS)
    bases = ros.record(PoseStamped, "base_command")
    robot = Client(ros, mw.load_model(TWO_ARMS), "left")
    robot.publish("target_com", PointStamped(point=Point(x=0.45)))
    robot.send(shifted(robot.pose(robot.model.qpos0), 0.4, 0, 0))
    ros.wait(lambda: bases and bases[-1].pose.position.x > 0.3)
    assert robot.until(IKStatus.REACHED).frames == ["left", "com"]
    seconds = [base.header.stamp.sec + 1e-9 * base.header.stamp.nanosec for base in bases]
    arrival = next(t for t, base in zip(seconds, bases) if base.pose.position.x > 0.3)
    assert arrival - seconds[0] > 0.8 * 0.3 / 0.25


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"model": "/no/such/robot.urdf"}, ["robot.urdf", "No such file"]),
        ({"robot_description": "<robot><link"}, ["malformed"]),
        ({"robot_description": "robot.urdf.xacro"}, ["malformed"]),
        ({"frames": ["hand"]}, ["hand", "link7"]),
        ({"robot_description": TWO_ARMS}, ["frames", "left, right"]),
        ({"joints": ["elbow"]}, ["elbow", "joint7"]),
        ({"solver": "newton"}, ["newton", "lbfgs"]),
        ({"device": "cuda:9"}, ["cuda:9", "cpu"]),
        ({"world_frame": "link3", **UNCHECKED}, ["link3", "must not move"]),
        ({"joints": "null", "base_pose": "null", "solver": 3}, ["solver"]),
        ({"robots": ["a", "/a"]}, ["same namespace"]),
        ({"rate": -1}, ["rate", "at least 1"]),
        ({"robots": ["left arm"]}, ["left arm"]),
        ({"obstacles": ["table"]}, ["obstacle.table.size", "x, y, z"]),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_a_bad_start_names_the_cause(ros, parameters, words):
    overrides = [Parameter(name, value=value) for name, value in parameters.items()]
    with pytest.raises(MinkWarpError) as caught:
        IKNode(context=ros.context, parameter_overrides=overrides)
    (line,) = str(caught.value).splitlines()
    assert all(word in line for word in words)


@pytest.mark.parametrize("parameters", [{"model": "/no/such/robot.urdf"}, {"device": "cuda:9"}])
def test_a_bad_start_prints_one_line_and_fails(ros, parameters):
    ros.forks = False
    node = ros.start("ik_node", **parameters)
    assert node.wait(PATIENCE) == 1
    (line,) = node.output.splitlines()
    assert all(value in line for value in parameters.values())
