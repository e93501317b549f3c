"""The `move` action while the planner is compiled or busy, and the writing of its results."""

import signal
import sys
import threading
from unittest.mock import Mock, patch

import numpy as np
import pytest
from action_msgs.msg import GoalStatus
from rclpy.parameter import Parameter
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

import mink_warp_ros as mw
from evaluation.rigs.control_rig import pose_distance, shifted
from evaluation.rigs.cycle_rig import ARM, HOME
from evaluation.rigs.ik_client import MoveClient
from evaluation.rigs.ros_graph import pose_message
from mink_warp_ros.action import Move
from mink_warp_ros.control.controller import Controller
from mink_warp_ros.exceptions import ModelError
from mink_warp_ros.msg import IKStatus
from mink_warp_ros.nodes.features import goal_server
from mink_warp_ros.nodes.ik_node import IKNode
from mink_warp_ros.nodes.sim_node import SimNode

PARAMETERS = {"switchable_solvers": False, "pose_services": False, "planning_timeout": 30.0}
PARAMETERS["status_rate"] = 50.0
TURN = JointState(name=["joint1"], position=[0.2])
ENDLESS_COMPILER = """
import sys, threading, mink_warp_ros as mw
from mink_warp_ros.nodes.ik_node import main
mw.MotionPlanner.compile = lambda *_, **__: threading.Event().wait()
sys.exit(main())
"""


@pytest.fixture
def gate(ros):
    """An event for threads to wait for. It is set before the nodes are destroyed."""
    yield (event := threading.Event())
    event.set()


def start(ros):
    overrides = [Parameter(name, value=value) for name, value in PARAMETERS.items()]
    ros.add(IKNode(context=ros.context, parameter_overrides=overrides))
    ros.add(SimNode(context=ros.context))
    return MoveClient(ros, ARM).watch_states()


def test_the_node_serves_while_the_planner_is_compiled(ros, gate, monkeypatch, capfd):
    compile_ = mw.MotionPlanner.compile
    monkeypatch.setattr(
        mw.MotionPlanner, "compile", lambda *a, **k: gate.wait() and compile_(*a, **k)
    )
    arm = start(ros)
    arm.reach(HOME + 0.02)
    for plan_only in (False, True):
        goal = arm.start(joints=TURN, plan_only=plan_only)
        goal.cancel_goal_async()
        assert arm.result(goal).code == Move.Result.CANCELED
    assert "A plan_only goal is waiting for the compiler." in capfd.readouterr().err
    goal = arm.start(joints=TURN)
    assert ros.call(Trigger, "/ik/stop", Trigger.Request()).success
    assert arm.result(goal).code == Move.Result.STOPPED

    goal = arm.start(joints=TURN)
    arm.until(IKStatus.WAITING, words="Compiling the planner")
    assert set(ros.wait(lambda: arm.fractions)) == {0.0}
    gate.set()
    assert arm.result(goal).code == Move.Result.SUCCEEDED


def test_a_signal_ends_the_goals_and_the_node_while_the_planner_is_compiled(ros):
    given = [word for name, value in PARAMETERS.items() for word in ("-p", f"{name}:={value}")]
    ik = ros.run(sys.executable, "-c", ENDLESS_COMPILER, "--ros-args", *given)
    ros.add(SimNode(context=ros.context))
    arm = MoveClient(ros, ARM)
    results = [arm.start(joints=TURN, plan_only=each).get_result_async() for each in (False, True)]
    arm.until(IKStatus.WAITING, words="Compiling the planner")
    ik.send_signal(signal.SIGINT)
    ros.wait(lambda: all(result.done() for result in results))
    assert {result.result().result.code for result in results} == {Move.Result.STOPPED}
    assert ik.wait(60) == 0


def test_a_planner_that_cannot_be_built_refuses_goals_with_the_cause(ros, monkeypatch):
    monkeypatch.setattr(
        mw.MotionPlanner, "compile", Mock(side_effect=ModelError("it is too large"))
    )
    arm = start(ros)
    assert "too large" in arm.move(joints=TURN).message
    result = arm.move(joints=TURN)
    assert result.code == Move.Result.REJECTED and "too large" in result.message
    arm.reach(HOME + 0.02)


def test_a_long_result_is_whole_and_waits_for_no_plan(ros, gate):
    original = Controller.enable_moves
    with patch.object(Controller, "enable_moves", autospec=True, side_effect=original) as enable:
        arm = start(ros)
    down = shifted(arm.pose(), 0, 0, -0.2)
    goal = arm.start(poses=[pose_message(down)], straight=True, tool_speed=0.04)
    ros.wait(lambda: arm.fractions and arm.fractions[-1] > 0)

    planners = enable.call_args.args[1]
    waiting = [planners.submit(gate.wait) for _ in range(50)]  # more than there are threads
    assert arm.move().code == Move.Result.REJECTED
    goal.cancel_goal_async()
    result = arm.result(goal)
    times = [
        p.time_from_start.sec + 1e-9 * p.time_from_start.nanosec for p in result.trajectory.points
    ]
    assert result.code == Move.Result.CANCELED and len(times) > 200 and (np.diff(times) > 0).all()
    assert pose_distance(arm.pose(np.array(result.trajectory.points[-1].positions)), down)[0] < 2e-4
    assert not any(each.done() for each in waiting)


def test_an_error_in_writing_a_result_reaches_the_client(ros):
    def fail(_):
        raise OverflowError("a time is too large")
        yield

    arm = start(ros)
    with patch.object(goal_server, "trajectory_points", fail):
        result = arm.move(joints=TURN, plan_only=True)
    assert result.code == Move.Result.FAULT and "a time is too large" in result.message
    assert arm.status == GoalStatus.STATUS_ABORTED
    assert arm.move(joints=TURN).code == Move.Result.SUCCEEDED
