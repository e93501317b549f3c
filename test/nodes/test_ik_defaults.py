"""What `ik_node` checks when it is told nothing, and what it does when it cannot check."""

import mujoco
import numpy as np
import pytest
from rclpy.parameter import Parameter
from sensor_msgs.msg import JointState
from visualization_msgs.msg import Marker, MarkerArray

import mink_warp_ros as mw
from evaluation.rigs.control_rig import frame_pose
from evaluation.rigs.ik_client import (
    QUICK,
    UNCHECKED,
    Client,
    MoveClient,
    pose_message,
    set_parameter,
)
from mink_warp_ros.action import Move
from mink_warp_ros.msg import IKStatus
from mink_warp_ros.nodes.ik_node import IKNode
from mink_warp_ros.srv import Solve

ARM = mw.load_model()
HOME = ARM.key("home").qpos
JOINTS = [f"joint{i}" for i in range(1, 8)]
PATIENT = {"planning_timeout": 30.0, "joint_state_timeout": 30.0, "max_tracking_error": 0.5}
PATIENT |= {"delivery_window": 0.05, "switchable_solvers": False, "pose_services": False}
FLOOR = {"obstacles": ["floor"], "obstacle.floor.shape": "plane"}
SLIDE = """<robot name="r"><link name="base"/><link name="tool">{}</link>
  <joint name="x" type="prismatic"><parent link="base"/><child link="tool"/>
  <limit lower="0" upper="1" velocity="1"/></joint></robot>"""
NO_SHAPES = SLIDE.format("")
NO_MESH = SLIDE.format('<collision><geometry><mesh filename="gone.stl"/></geometry></collision>')


@pytest.fixture(scope="module")
def default_node(ros_module):
    ros_module.start("sim_node", start_joints=["joint1"], start_positions=[1.0])
    ros_module.start("ik_node", **PATIENT | {"pose_services": True})
    return MoveClient(ros_module, ARM).watch_states()


def test_a_default_node_solves_for_no_pose_inside_the_robot(default_node):
    ros = default_node.ros
    inside = np.array([0.6, 1.1, 0.3, -2.9, -0.8, 1.6, -1.2])  # The tool is in the base.
    poses = [pose_message(frame_pose(ARM, "tool", q)) for q in (HOME, inside)]
    assert ros.call(Solve, "/ik/solve", Solve.Request(targets=poses)).success == [True, False]


def test_a_default_node_goes_round_a_box_that_it_is_sent(default_node):
    arm, ros = default_node, default_node.ros
    centre, size = frame_pose(ARM, "tool", HOME)[4:], np.array([0.2, 0.1, 0.2])
    box = Marker(type=Marker.CUBE, pose=pose_message([1, 0, 0, 0, *centre]).pose)
    box.scale.x, box.scale.y, box.scale.z = size
    arm.publish("/ik/obstacles", MarkerArray(markers=[box]))
    drawn = ros.record(MarkerArray, "/ik/markers", 1)
    ros.wait(lambda: drawn and any("obstacle" in marker.ns for marker in drawn[-1].markers))

    goal = JointState(name=JOINTS, position=(HOME - np.eye(7)[0]).tolist())
    assert arm.move(joints=goal).code == Move.Result.SUCCEEDED
    spec = mujoco.MjSpec.from_file(str(mw.model.loader.BUILT_IN_ARM))
    spec.worldbody.add_geom(name="box", type=mujoco.mjtGeom.mjGEOM_BOX, pos=centre, size=size / 2)
    model = spec.compile()
    data, links = mujoco.MjData(model), np.flatnonzero(model.geom_bodyid)
    for state in arm.states:
        data.qpos[:] = state.position
        mujoco.mj_kinematics(model, data)
        gaps = [
            mujoco.mj_geomDistance(model, data, g, model.geom("box").id, 1, None) for g in links
        ]
        assert min(gaps) > 0.01
    arm.publish("/ik/obstacles", MarkerArray(markers=[Marker(action=Marker.DELETEALL)]))


@pytest.mark.parametrize(
    ("model", "parameters", "warning", "plans"),
    [
        (NO_MESH, {}, "package_dirs", False),
        (NO_MESH, {"avoid_collisions": False}, "'avoid_collisions' is off", True),
        (NO_SHAPES, {}, "no moving link has a collision shape", True),
    ],
    ids=["a missing mesh", "checking off", "no shapes"],
)
def test_without_a_scene_the_node_warns_and_tracks(ros, model, parameters, warning, plans):
    ros.start("sim_node", robot_description=model)
    ik = ros.start("ik_node", robot_description=model, **PATIENT, **parameters)
    arm = MoveClient(ros, mw.load_model(NO_SHAPES)).watch_states()
    arm.reach(np.array([0.05]))
    (line,) = [line for line in ik.output.splitlines() if "Collisions are not checked" in line]
    assert "WARN" in line and warning in line

    result = arm.move(joints=JointState(name=["x"], position=[0.1]))
    assert (result.code == Move.Result.SUCCEEDED) == plans
    if not plans:
        assert all(word in result.message for word in ("gone.stl", warning, "avoid_collisions"))
    arm.publish("/ik/obstacles", MarkerArray(markers=[Marker(type=Marker.CUBE)]))
    arm.until(IKStatus.REJECTED)


@pytest.mark.parametrize("asked", [FLOOR, {"avoid_collisions": True}], ids=["obstacles", "true"])
@pytest.mark.parametrize(
    ("model", "error"),
    [(NO_MESH, mw.MissingMeshes), (NO_SHAPES, mw.NoCollisionShapes)],
    ids=["mesh", "shapes"],
)
def test_checking_that_was_asked_for_is_not_left_out(ros, asked, model, error):
    given = {"robot_description": model, **QUICK, **asked}
    with pytest.raises(error):
        IKNode(
            context=ros.context,
            parameter_overrides=[Parameter(name, value=value) for name, value in given.items()],
        )


def test_moves_use_the_default_scaling_factors_until_a_scale_is_set(ros, tmp_path):
    (file := tmp_path / "joint_limits.yaml").write_text(
        "default_velocity_scaling_factor: 0.1\ndefault_acceleration_scaling_factor: 0.2\n"
        "joint_limits:\n  x: {has_acceleration_limits: true, max_acceleration: 4}\n"
    )
    ros.start("sim_node", robot_description=NO_SHAPES)
    ik = ros.start("ik_node", robot_description=NO_SHAPES, joint_limits=file, **PATIENT)
    arm = MoveClient(ros, mw.load_model(NO_SHAPES)).watch_states()
    assert "Moves use 0.1 of the velocity limits" in ik.output
    assert "Moves use 0.2 of the acceleration limits" in ik.output

    def peaks():
        goal = JointState(name=["x"], position=[0.9])
        points = arm.move(joints=goal, plan_only=True).trajectory.points
        return np.abs([[*p.velocities, *p.accelerations] for p in points]).max(axis=0)

    speed, acceleration = peaks()
    assert speed == pytest.approx(0.1, rel=0.01) and 0.5 < acceleration <= 0.8
    assert set_parameter(ros, "speed_scale", 1.0).successful
    speed, acceleration = peaks()
    assert speed > 0.5 and acceleration <= 0.8
    assert set_parameter(ros, "acceleration_scale", 1.0).successful
    assert 2 < peaks()[1] <= 4


def test_a_passive_joint_is_followed_and_not_commanded(ros, tmp_path):
    (srdf := tmp_path / "arm.srdf").write_text('<robot><passive_joint name="joint3"/></robot>')
    ros.start("sim_node", start_joints=["joint3"], start_positions=[0.3])
    ros.start("ik_node", **UNCHECKED, srdf=srdf)
    arm = Client(ros, ARM).watch_states()
    arm.reach(HOME + [0.1, 0.1, 0.3, 0.1, 0, 0, 0])
    assert arm.qpos()[2] == 0.3
    assert {name for m in arm.trajectories for name in m.joint_names} == set(JOINTS) - {"joint3"}

    listed = [Parameter("srdf", value=str(srdf)), Parameter("joints", value=JOINTS)]
    with pytest.raises(mw.InvalidJoint, match="joint3.*passive"):
        IKNode(context=ros.context, parameter_overrides=listed)
