"""Every pair of the node's options starts, reaches a target and makes a move, or says why not."""

import numpy as np
import pytest
import yaml
from pairwise import pairwise
from rcl_interfaces.srv import GetParameters, ListParameters
from rclpy.parameter import Parameter, parameter_value_to_python
from rosgraph_msgs.msg import Clock

import mink_warp_ros as mw
from evaluation.rigs.ik_client import Client, MoveClient, pose_message
from evaluation.rigs.ros_graph import ARM
from mink_warp_ros.action import Move
from mink_warp_ros.msg import IKStatus
from mink_warp_ros.nodes.ik_node import IKNode
from mink_warp_ros.nodes.sim_node import SimNode
from mink_warp_ros.srv import Solve

# Small, since each structure compiles kernels of its own.
MODEL = """
<mujoco>
  <compiler angle="radian"/>
  <default><joint range="-2 2"/><geom type="capsule" size="0.02"/></default>
  <worldbody>
    <body name="base"><geom type="sphere" size="0.03"/>
      <body name="upper" pos="0 0 0.1">
        <joint name="swing" axis="0 0 1"/> <joint name="lift" axis="0 1 0"/>
        <geom fromto="0 0 0 0 0 0.3"/>
        <body name="lower" pos="0 0 0.3">
          <joint name="elbow" axis="0 1 0"/> <geom fromto="0 0 0 0.3 0 0"/>
          <site name="tool" pos="0.3 0 0"/>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
"""
JOINTS = ["swing", "lift", "elbow"]
TABLE = {
    "obstacles": ["table"],
    "obstacle.table.shape": "plane",
    "obstacle.table.pose": [0.0, 0.0, -0.1],
}
FILES = {
    "joint_limits": "joint_limits:\n  lift: {has_velocity_limits: true, max_velocity: 0.7}\n",
    "srdf": '<robot name="r"><disable_collisions link1="base" link2="lower"/></robot>',
}
OPTIONS = {
    "solver": [{}, {"solver": "dls"}, {"solver": "lm"}, {"solver": "lbfgs"}],
    "rows": [{}, {"constrained.use_inequalities": True}],
    "switchable": [{}, {"switchable_solvers": False}],
    "output": [{}, {"output": "position"}],
    "stamp": [{}, {"trajectory_stamp": "clock"}, {"trajectory_stamp": "zero"}],
    "loop": [{}, {"rate": 40, "step_duration": 0.06, "delivery_window": 0.05, "status_rate": 50}],
    "collisions": [{"avoid_collisions": False}, {"srdf": ""}, TABLE],
    "services": [{}, {"pose_services": False}],
    "moves": [{}, {"moves": False}],
    "jerk": [{}, {"max_jerk": 200.0}],
    "hand": [{}, {"feed_forward": True, "target_noise": 0.001, "max_target_speed": 3.0}],
    "fleet": [{}, {"robots": ["a", "b"]}],
    "base": [{}, {"base_pose": [0.1, 0.2, 0.3, 0.0, 0.0, 1.0], "world_frame": "map"}],
    "floating": [{}, {"floating_base": True, "com_cost": [1e-3, 1e-3, 0.0]}],
    "joints": [{}, {"joints": JOINTS[::-1]}],
    "tool": [{}, {"frame.tool.offset": [0.05, 0.0, 0.0]}],
    "costs": [{}, {"orientation_cost": 0.0, "posture_cost": 0.003}],
    "limits": [{}, {"joint_limits": ""}, {"max_velocity": 0.8, "max_acceleration": 3, "gain": 0.7}],
    "time": [{}, {"use_sim_time": True}],
    "extras": [{}, {"use_tf": False, "interactive_markers": False, "use_controller_state": False}],
    "device": [{}, {"device": "cpu", "show_collision_shapes": True, "pose_timeout": 600}],
}


def lack_a_move(rows):
    """The options, as (name, value), that occur in no row in which a move is made."""
    moving = [row for row in rows if not (row["moves"] or row["floating"])]
    others = [(n, v) for n in OPTIONS if n not in ("moves", "floating") for v in OPTIONS[n]]
    return [(name, value) for name, value in others if all(r[name] != value for r in moving)]


ROWS = pairwise(OPTIONS, seed=82)  # These rows share many kernels.
while lack_a_move(ROWS):  # Most rows refuse moves, so some are repeated with what those need.
    repeats = [row | {"moves": {}, "floating": {}} for row in ROWS]
    ROWS.append(min(repeats, key=lambda row: len(lack_a_move([*ROWS, row]))))


def start(ros, kind, parameters):
    overrides = [Parameter(name, value=value) for name, value in parameters.items()]
    return ros.add(kind(context=ros.context, parameter_overrides=overrides))


def run_clock(ros):
    publisher, message, steps = ros.node.create_publisher(Clock, "/clock", 1), Clock(), [100]

    def step():
        steps[0] += 1
        message.clock.sec, message.clock.nanosec = divmod(steps[0] * 10**7, 10**9)
        publisher.publish(message)

    ros.node.create_timer(0.01, step)


@pytest.mark.parametrize("row", ROWS)
def test_each_pair_of_options(ros, row, tmp_path):
    given = {"robot_description": MODEL, "frames": ["tool"], "planning_timeout": 30.0}
    given |= {name: value for option in row.values() for name, value in option.items()}
    for name in given.keys() & FILES.keys():
        (tmp_path / name).write_text(FILES[name])
        given[name] = str(tmp_path / name)

    start(ros, IKNode, given)
    shared = {name: given[name] for name in given.keys() & {"robots", "use_sim_time"}}
    start(
        ros, SimNode, {"robot_description": MODEL, "joints": given.get("joints", JOINTS), **shared}
    )
    if row["time"]:
        run_clock(ros)
    robot = "b" if row["fleet"] else ""
    arm = MoveClient(ros, mw.load_model(MODEL), robot=robot).watch_states()
    offset = mw.SE3(np.r_[1, 0, 0, 0, given.get("frame.tool.offset", [0, 0, 0])])
    goal = np.array([0.1, 0.1, -0.1])
    target = (mw.SE3(arm.pose(goal)) @ offset).wxyz_xyz
    arm.send(target, "base")
    assert arm.until(IKStatus.REACHED).position_error[0] < 1e-3
    if not row["floating"]:
        ros.wait(lambda: np.allclose(arm.qpos(), goal, atol=5e-3))
    if not (row["services"] or row["floating"]):
        request = Solve.Request(targets=[pose_message(target, "base")], robot=robot)
        assert ros.call(Solve, "/ik/solve", request).success == [True]

    away = np.array([-0.1, 0.2, 0.0])
    result = arm.move(poses=[pose_message((mw.SE3(arm.pose(away)) @ offset).wxyz_xyz, "base")])
    if row["moves"] or row["floating"]:
        cause = "'moves' is off" if row["moves"] else "floating base"
        assert result.code == Move.Result.REJECTED and cause in result.message
    else:
        assert result.code == Move.Result.SUCCEEDED, result.message
        ros.wait(lambda: np.allclose(arm.qpos(), away, atol=5e-3))


def test_a_dump_of_the_parameters_reproduces_the_speed(ros, tmp_path):
    first = ros.start("ik_node", switchable_solvers=False, pose_services=False)
    names = ros.call(ListParameters, "/ik/list_parameters", ListParameters.Request()).result.names
    values = ros.call(
        GetParameters, "/ik/get_parameters", GetParameters.Request(names=names)
    ).values
    dump = {name: parameter_value_to_python(value) for name, value in zip(names, values)}
    (tmp_path / "dump.yaml").write_text(yaml.safe_dump({"/ik": {"ros__parameters": dump}}))
    first.stop()

    ros.start("ik_node", "--params-file", tmp_path / "dump.yaml")
    ros.start("sim_node")
    arm = Client(ros, ARM).watch_states()
    arm.send(arm.pose(ARM.key("home").qpos + [2.0, 0, 0, 0, 0, 0, 0]))
    ros.wait(lambda: arm.speed() > 1.1 or arm.statuses[-1].code == IKStatus.REACHED)
    assert max(abs(v) for m in arm.trajectories for p in m.points for v in p.velocities) > 1.1
