"""`ik_node` with collision avoidance: nothing that it is told is dropped."""

import numpy as np
import pytest
from toy_robots import TWO_ARMS
from visualization_msgs.msg import Marker, MarkerArray

import mink_warp_ros as mw
from evaluation.rigs.control_rig import shifted
from evaluation.rigs.ik_client import QUICK, SOLVING, Client, pose_message, report
from evaluation.rigs.ros_graph import ARM
from mink_warp_ros.collision.obstacles import MAX_OBSTACLES
from mink_warp_ros.msg import IKStatus
from mink_warp_ros.srv import AllowContact, Solve

HOME = ARM.key("home").qpos
DELETE_ALL = Marker(action=Marker.DELETEALL)


def cube(ns, number, centre=(5.0, 0.0, 0.0), size=(0.1, 0.1, 0.1)):
    marker = Marker(ns=ns, id=number, type=Marker.CUBE)
    marker.pose = pose_message([1, 0, 0, 0, *centre]).pose
    marker.scale.x, marker.scale.y, marker.scale.z = size
    return marker


def wall(ns, number):
    return cube(ns, number, (0.0, 0.35, 0.5), (3.0, 0.02, 3.0))


def send(arm, *markers):
    arm.publish("/ik/obstacles", MarkerArray(markers=markers))


@pytest.fixture(scope="module")
def client(ros_module):
    ros_module.start("ik_node", "-p", "avoid_collisions:=true", **SOLVING)
    ros_module.start("sim_node")
    return Client(ros_module, ARM).watch_states()


@pytest.fixture
def arm(client):
    send(client, DELETE_ALL)
    client.reach(HOME)
    return client


def test_the_last_obstacle_that_fits_blocks_tracking_and_the_solve_service(arm):
    send(arm, *(cube("far", number) for number in range(MAX_OBSTACLES - 1)), wall("cell", 0))
    arm.send(shifted(arm.pose(), 0, 0.5, 0))
    assert "'cell/0'" in arm.until(IKStatus.BLOCKED).message
    assert arm.pose()[5] < 0.34

    targets = [pose_message(shifted(arm.pose(HOME), 0, y, 0)) for y in (0.0, 0.35)]
    assert arm.ros.call(Solve, "/ik/solve", Solve.Request(targets=targets)).success == [True, False]


def test_a_refused_obstacle_keeps_the_robot_stopped(arm):
    send(arm, cube("cell", 1, size=(np.nan, 1.0, 1.0)), cube("cell", 2))
    arm.until(IKStatus.REJECTED, words="'cell/1'")
    start, target = arm.qpos(), shifted(arm.pose(), 0.05, 0, 0)
    arm.send(target)
    send(arm, Marker(ns="cell", id=2, action=Marker.DELETE))
    arm.outlast(1.3)  # Longer than a refused target shows.
    assert arm.statuses[-1].code == IKStatus.REJECTED
    np.testing.assert_allclose(arm.qpos(), start, atol=1e-4)


@pytest.mark.parametrize(
    "remedy",
    [cube("cell", 1), Marker(ns="cell", id=1, action=Marker.DELETE), DELETE_ALL],
    ids=["replace", "delete", "delete all"],
)
def test_a_target_is_kept_until_a_refused_obstacle_is_dealt_with(arm, remedy):
    send(arm, cube("cell", 1, size=(np.nan, 1.0, 1.0)), cube("cell", 2))
    arm.until(IKStatus.REJECTED, words="'cell/1'")
    arm.send(target := shifted(arm.pose(), 0.05, 0, 0))
    arm.until(IKStatus.REJECTED, words="'cell/1'")
    send(arm, remedy)
    arm.arrives(target)


def test_one_obstacle_too_many_stops_the_robot(arm):
    send(arm, *(cube("far", number) for number in range(MAX_OBSTACLES)), wall("cell", 0))
    assert str(MAX_OBSTACLES) in arm.until(IKStatus.REJECTED, words="'cell/0'").message


def test_no_pose_is_solved_while_an_obstacle_stands_refused(arm):
    send(arm, cube("cell", 1, size=(np.nan, 1.0, 1.0)))
    arm.until(IKStatus.REJECTED, words="'cell/1'")
    answer = arm.ros.call(Solve, "/ik/solve", Solve.Request(targets=[pose_message(arm.pose())]))
    assert "'cell/1'" in answer.error and not answer.success


def test_no_message_of_a_burst_is_lost(arm):
    publisher = arm.ros.publisher(MarkerArray, "/ik/obstacles", 300)
    for message in [MarkerArray(markers=[cube("burst", number)]) for number in range(300)]:
        publisher.publish(message)

    def allow(name):
        return arm.ros.call(AllowContact, "/allow_contact", AllowContact.Request(a="link7", b=name))

    arm.ros.wait(lambda: allow("burst/299").success)
    assert allow("unknown").message.count("burst/") == 300  # The refusal lists every name.


def test_delete_all_keeps_to_its_namespace(arm):
    send(arm, wall("cell", 0), cube("camera", 0), Marker(ns="camera", action=Marker.DELETEALL))
    arm.send(beyond := shifted(arm.pose(), 0, 0.5, 0))
    arm.until(IKStatus.BLOCKED, words="'cell/0'")
    send(arm, Marker(ns="cell", action=Marker.DELETEALL))
    arm.arrives(beyond)


def test_a_second_arm_is_waited_for_and_a_bare_tool_and_a_colliding_start_are_warned_of(ros):
    ik = ros.start(
        "ik_node",
        **QUICK,
        robot_description=TWO_ARMS,
        frames="left",
        avoid_collisions=True,
        frame={"left": {"offset": [0.1, 0.0, 0.0]}},
    )
    arm = Client(ros, mw.load_model(TWO_ARMS), "left")
    arm.send([1, 0, 0, 0, 0.3, 0.1, 0.2])
    report(ros, {"waist": 0.0, "left_swing": -0.6, "left_lift": 0.0, "left_elbow": 0.0})
    arm.until(IKStatus.WAITING, words="of right_swing, right_lift, right_elbow.")
    assert not arm.trajectories and "'frame.left.offset' has no shape" in ik.output

    report(ros, {"right_swing": 0.9, "right_lift": 0.0, "right_elbow": 0.0})
    ros.wait(lambda: "starts in self-collision" in ik.output)
