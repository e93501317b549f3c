"""The launch files, handles and example client, under ROS packages that PyPI does not have."""

import json
import shutil
import signal
import sys
from pathlib import Path

import mujoco
import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped, Vector3
from rcl_interfaces.srv import GetParameters
from rclpy.qos import DurabilityPolicy, QoSProfile
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory
from visualization_msgs.msg import InteractiveMarkerFeedback, InteractiveMarkerUpdate
from visualization_msgs.srv import GetInteractiveMarkers

import mink_warp_ros as mw
from evaluation.rigs.ik_client import QUICK, Client
from evaluation.rigs.moveit_rig import panda_config
from evaluation.rigs.ros_support import PATIENCE
from mink_warp_ros.msg import IKStatus

ROOT = Path(__file__).resolve().parents[2]
DOWN = {"x": 1.0, "w": 0.0}  # half a turn about x


@pytest.fixture
def launch(ros):
    pytest.importorskip("launch_ros", reason="needs launch_ros, from a ROS distribution")
    if not shutil.which("ros2"):
        pytest.skip("needs the ros2 command, from a ROS distribution")
    return lambda file, *arguments: ros.run(
        "ros2", "launch", "--noninteractive", "mink_warp_ros", file, "rviz:=false", *arguments
    )


def publish_once(ros, topic, position, orientation, frame="world"):
    pose = {"position": dict(zip("xyz", position)), "orientation": orientation}
    text = json.dumps({"header": {"frame_id": frame}, "pose": pose})
    command = ros.run("ros2", "topic", "pub", "--once", topic, "geometry_msgs/PoseStamped", text)
    ros.wait(lambda: command.poll() == 0)


def arrives(ros, model, frame, position, xyzw, topic="joint_states"):
    """Waits until MuJoCo puts the simulated frame within 1 mm and 0.01 rad of the pose."""
    data, states = mujoco.MjData(model), ros.record(JointState, topic)
    tip = data.site(frame) if model.nsite else data.body(frame)

    def there():
        for name, value in zip(states[-1].name, states[-1].position):
            data.joint(name).qpos = value
        mujoco.mj_kinematics(model, data)
        turn = Rotation.from_matrix(tip.xmat.reshape(3, 3)) * Rotation.from_quat(xyzw).inv()
        return np.linalg.norm(tip.xpos - position) < 1e-3 and turn.magnitude() < 0.01

    return ros.wait(lambda: states and there())


def ready(ros, topic="ik_status"):
    statuses = ros.record(IKStatus, topic)
    return ros.wait(lambda: statuses)


def test_move_group_starts_from_a_folder_and_is_simulated(ros, launch, tmp_path):
    pytest.importorskip("moveit_msgs", reason="needs moveit_msgs")
    config, folder = panda_config(), tmp_path / "my panda" / "config"
    folder.mkdir(parents=True)
    (folder / "panda.urdf").write_text(config.pop("robot_description"))
    (folder / "panda.srdf").write_text(config.pop("robot_description_semantic"))
    limits, meshes = config.pop("robot_description_planning"), config.pop("package_dirs")[0]
    (folder / "joint_limits.yaml").write_text(json.dumps(limits))
    (folder / "moveit_controllers.yaml").write_text(json.dumps(config))
    process = launch(
        "move_group.launch.py", f"config:={folder.parent}", f"package_dirs:={meshes}", "sim:=true"
    )
    ready(ros)
    assert "[move_group]: Ready" in process.output
    publish_once(ros, "move_pose", [0.4, 0.2, 0.4], DOWN)
    model = mw.load_model(folder / "panda.urdf", package_dirs=[meshes])
    assert arrives(ros, model, "panda_link8", [0.4, 0.2, 0.4], [1, 0, 0, 0])


def test_the_built_in_arm_is_simulated_and_obeys_the_ros2_command(ros, launch):
    process = launch("ik.launch.py")
    ready(ros)
    publish_once(ros, "target_pose", [0.4, 0.2, 0.4], DOWN)
    assert arrives(ros, mw.load_model(), "tool", [0.4, 0.2, 0.4], [1, 0, 0, 0])

    request = "{targets: [{pose: {position: {x: 0.5, z: 0.3}, orientation: {x: 1, w: 0}}}]}"
    call = ros.run("ros2", "service", "call", "/ik/solve", "mink_warp_ros/srv/Solve", request)
    assert call.wait(60) == 0 and "success=[True]" in call.output

    assert process.stop(signal.SIGINT) == 0
    assert process.output.count("process has finished cleanly") == 2


def test_loading_a_dump_into_the_running_node_unsets_a_later_cap(ros, launch, tmp_path):
    def param(verb, *arguments):
        command = ros.run("ros2", "param", verb, "--no-daemon", "--spin-time=3", "/ik", *arguments)
        assert command.wait(120) == 0, command.output
        return command.output

    launch("ik.launch.py")
    ready(ros)
    (dump := tmp_path / "dump.yaml").write_text(param("dump"))
    assert "successful" in param("set", "max_velocity", "0.1")
    param("load", dump)
    sent = ros.record(JointTrajectory, "joint_trajectory")
    publish_once(ros, "target_pose", [0.4, 0.2, 0.4], DOWN)
    assert arrives(ros, mw.load_model(), "tool", [0.4, 0.2, 0.4], [1, 0, 0, 0])
    assert max(abs(v) for m in sent for p in m.points for v in p.velocities) > 0.5


@pytest.mark.parametrize("stated", ["true", "false"])
def test_the_argument_avoid_collisions_overrides_the_file(ros, launch, tmp_path, stated):
    other = {"true": "false", "false": "true"}[stated]
    file = tmp_path / "parameters.yaml"
    file.write_text(f"ik:\n  ros__parameters:\n    avoid_collisions: {other}\n")
    launch("ik.launch.py", f"avoid_collisions:={stated}", f"params_file:={file}")
    ready(ros)
    request = GetParameters.Request(names=["avoid_collisions"])
    (value,) = ros.call(GetParameters, "ik/get_parameters", request).values
    assert value.bool_value == (stated == "true")


def test_the_readmes_cell_runs(ros, launch):
    launch("ik.launch.py")
    example = ros.run(sys.executable, ROOT / "examples/pick_and_place.py")
    ros.wait(lambda: example.poll() is not None, 2 * PATIENCE)
    assert example.returncode == 0, example.output
    assert example.output.count("is placed") == 2


def test_a_real_robot_file(ros, launch, shared_robots):
    urdf = shared_robots / "urdf" / "ur5.urdf"
    launch("ik.launch.py", f"model:={urdf}", "frames:=[tool0]", "sim:=true", "device:=cpu")
    ready(ros)
    publish_once(ros, "target_pose", [0.45, 0.2, 0.3], DOWN)
    with pytest.warns(UserWarning, match="mesh"):
        model = mw.load_model(urdf)
    assert arrives(ros, model, "tool0", [0.45, 0.2, 0.3], [1, 0, 0, 0])


@pytest.mark.parametrize("where", ["argument", "params_file"])
def test_another_model_starts_no_simulator_and_a_bad_one_ends_the_launch(launch, tmp_path, where):
    file = tmp_path / "parameters.yaml"
    file.write_text("\ufeffik:\r\n  ros__parameters:\r\n    model: absent.urdf\r\n")
    argument = "model:=absent.urdf" if where == "argument" else f"params_file:={file}"
    process = launch("ik.launch.py", argument)
    process.wait(120)
    assert "absent.urdf: No such file" in process.output
    assert "sim_node" not in process.output and "Traceback" not in process.output


@pytest.mark.parametrize("name", ["params_file", "rviz", "sim", "use_sim_time", "avoid_collisions"])
def test_a_bad_argument_starts_nothing(launch, name):
    process = launch("ik.launch.py", f"{name}:=absent.yaml")
    assert process.wait(120) == 1
    assert "absent.yaml" in process.output and "ik_node" not in process.output


@pytest.mark.parametrize(
    "file", ["ik", "fleet", "shared_bin", "camera", "dual_arm", "ros2_control"]
)
def test_an_unknown_argument_is_refused_with_the_right_name(launch, file):
    process = launch(f"{file}.launch.py", "joint_limit:=limits.yaml")
    assert process.wait(120) == 1
    assert "Did you mean 'joint_limits'?" in process.output and "ik_node" not in process.output


@pytest.mark.parametrize("file", ["ik", "fleet", "dual_arm", "ros2_control"])
def test_the_srdf_the_limits_and_the_start_reach_the_nodes(ros, launch, tmp_path, file):
    joint = "left_elbow" if file == "dual_arm" else "joint1"
    (srdf := tmp_path / "arm.srdf").write_text(f"""<robot><group_state name="aside" group="arm">
      <joint name="{joint}" value="-0.75"/></group_state></robot>""")
    (limits := tmp_path / "limits.yaml").write_text(
        "default_acceleration_scaling_factor: 0.3\njoint_limits: {}"
    )
    arguments = [f"srdf:={srdf}", f"joint_limits:={limits}", "start:=aside", "sim:=true"]
    if file == "ros2_control":
        arguments += [f"model:={mw.model.loader.BUILT_IN_ARM}", "controller:=arm"]
    process = launch(f"{file}.launch.py", *arguments)
    states = ros.record(JointState, "west/" * (file == "fleet") + "joint_states")
    ros.wait(lambda: states and "Ready" in process.output)
    assert states[0].position[states[0].name.index(joint)] == -0.75
    assert "Moves use 0.3 of the acceleration limits" in process.output
    assert "Unknown" not in process.output and "self-collision" not in process.output
    request = GetParameters.Request(names=["srdf"])
    assert ros.call(GetParameters, "ik/get_parameters", request).values[0].string_value == str(srdf)


def test_a_panda_needs_no_argument_for_safety(ros, launch, example_robots):
    urdf = example_robots / "panda_description/urdf/panda.urdf"
    process = launch("ik.launch.py", f"model:={urdf}", "frames:=panda_hand_tcp", "sim:=true")
    statuses = ready(ros)
    publish_once(ros, "target_pose", [0.45, 0.2, 0.3], DOWN)
    assert arrives(ros, mw.load_model(urdf), "panda_hand_tcp", [0.45, 0.2, 0.3], [1, 0, 0, 0])
    publish_once(ros, "target_pose", [0.0, 0.0, 0.2], DOWN)  # inside its first link
    ros.wait(lambda: statuses[-1].code == IKStatus.BLOCKED)
    assert "self-collision" not in process.output


@pytest.mark.parametrize("file", ["ik.launch.py", "dual_arm.launch.py"])
def test_without_rviz_the_nodes_run_and_take_use_sim_time(ros, launch, file):
    if shutil.which("rviz2"):
        pytest.skip("rviz2 is installed")
    process = launch(file, "rviz:=true", "use_sim_time:=true")
    for node in ("sim", "ik"):
        request = GetParameters.Request(names=["use_sim_time"])
        assert ros.call(GetParameters, f"{node}/get_parameters", request).values[0].bool_value
    assert "rviz2 is not installed" in process.output and process.poll() is None


@pytest.mark.parametrize("way", ["parameter", "launch argument"])
def test_xacro_arguments_reach_both_nodes(ros, request, tmp_path, way):
    file = tmp_path / "slide.urdf.xacro"
    file.write_text("""<robot name="r"><link name="base"/><link name="tool"/>
      <joint name="$(arg name)" type="prismatic"><parent link="base"/><child link="tool"/>
      <limit lower="0" upper="$(arg travel)" velocity="1"/></joint></robot>""")
    arguments = "xacro_args:=name:='010, ${a b}' travel:=0.75"
    if way == "parameter":
        ros.start("sim_node", model=file, xacro_args=["name:=010, ${a b}", "travel:=0.75"])
        ros.start("ik_node", "-p", arguments, model=file, **QUICK)
    else:
        request.getfixturevalue("launch")("ik.launch.py", f"model:={file}", "sim:=true", arguments)
    ready(ros)
    target = PoseStamped()
    target.pose.position.x = 0.7
    ros.publisher(PoseStamped, "target_pose").publish(target)
    model = mw.load_model(file, xacro_args={"name": "010, ${a b}", "travel": "0.75"})
    assert arrives(ros, model, "tool", [0.7, 0, 0], [0, 0, 0, 1])


def test_the_dual_arm(ros, launch):
    launch("dual_arm.launch.py")
    ready(ros)
    hands = {"left_hand": [0.35, 0.3, 0.7], "right_hand": [0.4, -0.15, 0.6]}
    for hand, position in hands.items():
        publish_once(ros, f"target_pose/{hand}", position, {"w": 1.0})
    model = mw.load_model(ROOT / "config" / "dual_arm.urdf.xacro")
    for hand, position in hands.items():
        assert arrives(ros, model, hand, position, [0, 0, 0, 1])


def test_the_groups(ros, launch):
    launch("groups.launch.py")
    ready(ros, "waist/ik_status")
    hands = {"left": [0.35, 0.3, 0.7], "right": [0.4, -0.15, 0.6]}
    for side, position in hands.items():
        publish_once(ros, f"{side}_arm/move_pose", position, {"w": 1.0})
    model = mw.load_model(ROOT / "config" / "dual_arm.urdf.xacro")
    for side, position in hands.items():
        assert arrives(ros, model, f"{side}_hand", position, [0, 0, 0, 1])


def test_the_fleet(ros, launch):
    launch("fleet.launch.py")
    ready(ros, "west/ik_status")
    publish_once(ros, "west/target_pose", [-0.8, 0.2, 0.4], DOWN)
    assert arrives(ros, mw.load_model(), "tool", [0.4, 0.2, 0.4], [1, 0, 0, 0], "west/joint_states")


def test_the_ros2_control_wiring(ros, launch, example_robots):
    urdf = example_robots / "ur_description/urdf/ur5_robot.urdf"
    model = mw.load_model(urdf)
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    description = ros.node.create_publisher(String, "robot_description", latched)
    description.publish(String(data=urdf.read_text()))
    ros.start(
        "sim_node",
        *("-r", "joint_trajectory:=arm/joint_trajectory"),
        model=urdf,
        joints=[model.joint(i).name for i in range(6)],
        start_joints=["shoulder_lift_joint", "elbow_joint", "wrist_1_joint", "wrist_2_joint"],
        start_positions=[-1.5, 1.5, -1.5, -1.5],
    )
    process = launch("ros2_control.launch.py", "frames:=tool0", "controller:=arm")
    ready(ros)
    publish_once(ros, "target_pose", [0.45, 0.2, 0.3], DOWN)
    assert arrives(ros, model, "tool0", [0.45, 0.2, 0.3], [1, 0, 0, 0])
    assert "sim_node" not in process.output


def test_the_example_client(ros):
    pytest.importorskip("tf_transformations", reason="needs it from a ROS distribution")
    ros.start("sim_node")
    ros.start("ik_node", switchable_solvers=False)
    client = ros.run(sys.executable, ROOT / "examples/send_pose.py", 0.4, -0.2, 0.4, 3, 0.2, -0.3)
    assert client.wait(180) == 0, client.output
    xyzw = Rotation.from_euler("xyz", [3, 0.2, -0.3]).as_quat()
    assert arrives(ros, mw.load_model(), "tool", [0.4, -0.2, 0.4], xyzw)


@pytest.mark.parametrize("base", [[0, 0, 0], [0.3, 0.0, 0.2]], ids=["at the origin", "from TF"])
def test_dragging_a_handle_moves_the_arm(ros, base):
    pytest.importorskip("interactive_markers", reason="needs it from a ROS distribution")
    if any(base):
        tf2_ros = pytest.importorskip("tf2_ros", reason="needs it from a ROS distribution")
        mount = tf2_ros.TransformStamped(child_frame_id="link0")
        mount.header.frame_id = "world"
        mount.transform.translation = Vector3(x=base[0], y=base[1], z=base[2])
        broadcaster = tf2_ros.StaticTransformBroadcaster(ros.node)
        broadcaster.sendTransform(mount)
    ros.start("sim_node")
    ros.start("ik_node", switchable_solvers=False)
    arm = Client(ros, mw.load_model())
    ros.record(InteractiveMarkerUpdate, "ik/handles/update")
    service = GetInteractiveMarkers, "ik/handles/get_interactive_markers"
    ros.wait(lambda: ros.call(*service, GetInteractiveMarkers.Request()).markers)
    arm.outlast(1.1)  # The server ignores a new client in a handle's first second.
    (handle,) = ros.call(*service, GetInteractiveMarkers.Request()).markers
    p, q = handle.pose.position, handle.pose.orientation
    assert len(handle.controls) == 7

    def tool_is_at_the_handle():
        position = np.subtract([p.x, p.y, p.z], base)
        return arrives(ros, mw.load_model(), "tool", position, [q.x, q.y, q.z, q.w])

    assert tool_is_at_the_handle()

    feedback = ros.publisher(InteractiveMarkerFeedback, "ik/handles/feedback")
    drag = InteractiveMarkerFeedback(header=handle.header, marker_name=handle.name)
    drag.pose = handle.pose
    drag.event_type = drag.MOUSE_DOWN
    feedback.publish(drag)
    drag.event_type, p.y = drag.POSE_UPDATE, p.y + 0.2
    feedback.publish(drag)
    assert tool_is_at_the_handle()


def test_a_handle_is_parked_and_its_menu_plans_a_move(ros):
    pytest.importorskip("interactive_markers", reason="needs it from a ROS distribution")
    ros.start("sim_node")
    ros.start("ik_node", switchable_solvers=False, joint_state_timeout=30.0, planning_timeout=30.0)
    arm = Client(ros, mw.load_model())
    statuses, sent = arm.statuses, arm.trajectories
    ros.record(InteractiveMarkerUpdate, "ik/handles/update")
    service = GetInteractiveMarkers, "ik/handles/get_interactive_markers"
    feedback = ros.publisher(InteractiveMarkerFeedback, "ik/handles/feedback")

    def handle():
        return ros.wait(lambda: ros.call(*service, GetInteractiveMarkers.Request()).markers)[0]

    def menu():
        """rviz2 reports the id of a FEEDBACK entry."""
        entries = handle().menu_entries
        assert all(e.id and e.command_type == e.FEEDBACK for e in entries)
        return {entry.title: entry.id for entry in entries}

    def report(dy=0.0, **fields):
        """As rviz2 does, with the pose at which it shows the handle."""
        shown = handle()
        shown.pose.position.y += dy
        place = {"header": shown.header, "marker_name": shown.name, "pose": shown.pose}
        feedback.publish(InteractiveMarkerFeedback(**place, **fields))
        p, q = shown.pose.position, shown.pose.orientation
        return [p.x, p.y, p.z], [q.x, q.y, q.z, q.w]

    def choose(title):
        return report(event_type=InteractiveMarkerFeedback.MENU_SELECT, menu_entry_id=menu()[title])

    def drag(dy):
        report(event_type=InteractiveMarkerFeedback.MOUSE_DOWN)
        position, xyzw = report(dy, event_type=InteractiveMarkerFeedback.POSE_UPDATE)
        ros.wait(lambda: abs(handle().pose.position.y - position[1]) < 1e-9)
        report(event_type=InteractiveMarkerFeedback.MOUSE_UP)
        return position, xyzw

    handle()
    arm.outlast(1.1)  # The server ignores a new client in a handle's first second.
    choose("Preview: drag the handle without the robot")
    ros.wait(lambda: "Follow the handle again" in menu())
    parked = drag(0.2)
    arm.outlast(1.5)  # By now a handle that is not parked would be back on the tool.
    assert handle().pose.position.y == pytest.approx(parked[0][1]) and not sent

    choose("Move here by a planned path")
    ros.wait(lambda: statuses[-1].message == "The move is done.")
    assert arrives(ros, mw.load_model(), "tool", *parked)

    drag(-0.3)
    choose("Follow the handle again")
    ros.wait(lambda: abs(handle().pose.position.y - parked[0][1]) < 1e-3)
    assert arrives(ros, mw.load_model(), "tool", *drag(-0.1))
