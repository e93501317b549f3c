"""A MoveIt configuration, as parameters or as a package, becomes the node's own parameters."""

import sys

import pytest
import yaml

from mink_warp_ros.control.drivers.wiring import Wiring
from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.group_urdf import group_urdf
from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.model.files.joint_limits_yaml import read_joint_limits
from mink_warp_ros.nodes.config.moveit.configuration import MoveItConfig
from mink_warp_ros.nodes.move_group import main

CLOUDS = "occupancy_map_monitor/PointCloudOctomapUpdater"
SIMPLE = "moveit_simple_controller_manager"


def joint(name, parent, kind="revolute", extra=""):
    return (
        f'<link name="{name}_link"/><joint name="{name}" type="{kind}"><parent link="{parent}"/>'
        f'<child link="{name}_link"/><origin xyz="0 0.1 0.2"/>'
        f'<limit lower="-1" upper="1" effort="1" velocity="1"/>{extra}</joint>'
    )


def arm(side):
    return "".join(
        [
            joint(f"{side}1", "lift_link"),
            joint(f"{side}2", f"{side}1_link"),
            joint(f"{side}_tool", f"{side}2_link", "fixed"),
        ]
    )


# A lift that carries two arms. The left one has a hand with two fingers.
URDF = f"""<robot name="two"><link name="base"/>{joint("lift", "base", "prismatic")}
  {arm("l")}{arm("r")}{joint("jaw", "l_tool_link", "prismatic")}
  {joint("jaw2", "l_tool_link", "prismatic", '<mimic joint="jaw"/>')}</robot>"""
SRDF = """<robot name="two">
  <virtual_joint name="mount" type="planar" parent_frame="odom" child_link="base"/>
  <group name="left"><chain base_link="lift_link" tip_link="l_tool_link"/></group>
  <group name="right arm"><joint name="r1"/><joint name="r2"/><joint name="r_tool"/></group>
  <group name="all"><group name="left"/><group name="right arm"/><joint name="lift"/></group>
  <group name="hand"><link name="jaw_link"/><link name="jaw2_link"/></group>
  <group name="gone"><link name="no_such_link"/></group>
  <end_effector name="hand" group="hand" parent_link="l_tool_link"/>
  <group_state name="up" group="left"><joint name="l1" value="0.5"/></group_state>
  <group_state name="up" group="all"><joint name="l1" value="0.25"/></group_state>
</robot>"""


def controllers(**each):
    """Returns the simple manager's parameters. Each controller is its joints, or its fields."""
    flat = {f"{SIMPLE}.controller_names": list(each)}
    for name, fields in each.items():
        fields = fields if isinstance(fields, dict) else {"joints": fields}
        fields = {"type": "FollowJointTrajectory", **fields}
        flat |= {f"{SIMPLE}.{name}.{key}": value for key, value in fields.items()}
    return flat


def configured(written, texts=None):
    described = {} if "moveit_config" in written or texts else {"robot_description": URDF}
    described |= {} if "moveit_config" in written else {"robot_description_semantic": SRDF}
    return MoveItConfig(described | written, lambda topic, _: texts[topic])


def test_the_groups_are_read_as_moveit_reads_them():
    semantics = configured({}).semantics
    assert (semantics.root_link, semantics.model_frame) == ("base", "odom")
    assert semantics.group("right arm").tips == ("r_tool_link",)
    assert semantics.group("hand")[1:3] == (("jaw",), ("jaw", "jaw2"))
    assert semantics.group("left").states == {"up": {"l1": 0.5}}
    assert semantics.group("all").states == {"up": {"l1": 0.25}}
    for name, words in (("gone", "no_such_link"), ("leg", "its groups are left")):
        with pytest.raises(Refusal, match=words) as caught:
            semantics.group(name)
        assert caught.value.code == ErrorCode.INVALID_GROUP_NAME


def test_a_fixed_virtual_joint_leaves_the_root_link_as_the_planning_frame():
    fixed = {"robot_description_semantic": SRDF.replace("planar", "fixed")}
    assert configured(fixed).parameters()["world_frame"] == "base"


def test_a_groups_urdf_holds_its_links_and_what_carries_them():
    pinocchio = pytest.importorskip("pinocchio")
    text = group_urdf(URDF, configured({}).semantics.group("left"))
    model = pinocchio.buildModelFromXML(text)
    assert list(model.names)[1:] == ["l1", "l2"]
    assert model.existFrame("l_tool_link") and model.existFrame("lift_link")


def test_one_arm_needs_no_groups_and_the_default_controller_is_taken():
    left = ["l1", "l2"]
    config = configured(
        controllers(plain=left, scaled={"joints": left, "default": True}, absent=["other"])
    )
    values = config.parameters()
    assert (values["controllers"], values["frames"]) == (["scaled"], ["l_tool_link"])
    assert values["controller.scaled.action"] == "scaled/follow_joint_trajectory"
    assert "groups" not in values
    assert sorted(note.split()[0] for note in config.notes) == ["absent", "plain"]


def test_each_set_of_controllers_that_a_group_needs_becomes_a_group():
    written = controllers(l=["l1", "l2"], r=["r1", "r2"], axis=["lift"], hand=["jaw", "jaw2"])
    values = configured(written).parameters()
    assert values["groups"] == ["left", "right_arm", "all"]
    assert values["group.all.joints"] == ["l1", "l2", "r1", "r2", "lift"]
    assert values["group.right_arm.frames"] == ["r_tool_link"]
    assert "controller.axis.type" not in values
    assert values["controller.hand.type"] == "gripper"
    assert values["controller.hand.command_joints"] == ["jaw", "jaw2"]


@pytest.mark.parametrize(
    ("fields", "sent"),
    [({}, ["jaw"]), ({"command_joint": "jaw2"}, ["jaw2"]), ({"parallel": True}, ["jaw", "jaw2"])],
)
def test_a_gripper_is_sent_the_joints_that_moveit_would_send(fields, sent):
    hand = {"type": "GripperCommand", "joints": ["jaw", "jaw2"], "max_effort": 7, **fields}
    values = configured(controllers(l=["l1", "l2"], hand=hand)).parameters()
    assert values["controller.hand.joints"] == ["jaw"]
    assert values["controller.hand.command_joints"] == sent
    assert values["controller.hand.max_effort"] == 7.0


def test_the_model_comes_from_its_topic_and_the_controllers_from_their_manager():
    written = {
        "moveit_controller_manager": "moveit_ros_control_interface/Ros2ControlManager",
        "ros_control_namespace": "/cell/",
    }
    config = configured(written, {"robot_description": URDF})
    assert (config.manager, config.from_topic) == (
        "/cell/controller_manager",
        {"robot_description"},
    )
    values = config.parameters([Wiring("r", ("r1", "r2"))])
    assert (values["frames"], values["robot_description"]) == (["r_tool_link"], URDF)


def test_limits_are_read_and_our_own_parameters_win():
    written = controllers(l=["l1", "l2"]) | {
        "robot_description_planning.joint_limits.l1.has_velocity_limits": True,
        "robot_description_planning.joint_limits.l1.max_velocity": 0.3,
        "robot_description_planning.default_velocity_scaling_factor": 0.1,
        "robot_description_planning.cartesian_limits.max_trans_vel": 1.0,
        "planning_pipelines": ["mine"],
        "mine.anything": 1,
        "frames": ["l2_link"],
        "colision_margin": 0.1,
    }
    config = configured(written)
    values = config.parameters()
    limits = read_joint_limits(values["joint_limits"])
    assert (limits.velocity, limits.velocity_scale) == ({"l1": 0.3}, 0.1)
    assert values["frames"] == ["l2_link"]
    # The node looks for typos in all that is not MoveIt's.
    assert "colision_margin" in values and "mine.anything" not in values
    assert config.given["mine.anything"] == 1


def test_sensors_become_cameras_beside_our_own():
    written = {"sensors": ["eye", "off"], "octomap_resolution": 0.05, "cameras": ["wrist"]}
    written |= {"eye.sensor_plugin": CLOUDS, "eye.point_cloud_topic": "/seen", "eye.max_range": 2.0}
    config = configured(written | {"off.sensor_plugin": ""})
    values = config.parameters()
    assert (values["cameras"], values["map.resolution"]) == (["eye", "wrist"], 0.05)
    assert (values["camera.eye.points_topic"], values["camera.eye.required"]) == ("/seen", False)
    assert "without max_range" in config.notes[-2] and "switched off" in config.notes[-1]


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ({"robot_description_planning.default_robot_padding": 0.01}, "default_robot_padding"),
        ({"robot_description_planning.joint_limit.l1.max_velocity": 0.1}, "joint_limit.l1"),
        ({"robot_description_planning.max_trans_vel": 0.1}, "below joint_limits, cartesian_limits"),
        ({"robot_description_planing.joint_limits.l1.max_velocity": 0.1}, "did you mean"),
        ({"capabilities": "move_group/ExecuteTaskSolutionCapability"}, "ExecuteTaskSolution"),
        ({"disable_capabilities": "move_group/MoveGroupMoveAction"}, "MoveGroupMoveAction"),
        ({"trajectory_execution.control_multi_dof_joint_variables": True}, "multi_dof"),
        ({"planning_scene_monitor_options.joint_state_topic": "/other"}, "remap joint_states"),
        ({"moveit_controller_manager": "my/Manager"}, "my/Manager"),
        ({"sensors": ["eye"], "eye.sensor_plugin": "my/Updater"}, "eye.sensor_plugin"),
        ({"sensors": ["eye"], "eye.sensor_plugin": CLOUDS}, "eye.point_cloud_topic"),
        ({"sensors": [{"sensor_plugin": CLOUDS}]}, "'sensors' must be a list"),
        ({"robots": ["a", "b"]}, "'robots'"),
        (controllers(l={"joints": ["l1"], "type": "MultiDof"}), "l.type"),
        (controllers(l={"joints": ["l1"], "max_efort": 1.0}), "did you mean 'max_effort'"),
        (controllers(l={}), "l.joints"),
        (controllers(l=["l1", "l9"]), "l9"),
        (controllers(l=["other"]), "none of the model's joints"),
        (controllers(l=["l1", "l2", "jaw2"]), "mimic joints jaw2"),
        (
            controllers(h={"type": "GripperCommand", "joints": ["l2", "r2"], "parallel": True}),
            "h.parallel",
        ),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(written, words):
    with pytest.raises(MinkWarpError, match=words):
        configured(written).parameters()


def nested(flat):
    tree = {}
    for name, value in flat.items():
        *path, last = name.split(".")
        branch = tree
        for key in path:
            branch = branch.setdefault(key, {})
        branch[last] = value
    return yaml.safe_dump(tree)


@pytest.fixture
def package(tmp_path):
    """A configuration as the Setup Assistant writes it, beside the package of its model."""
    left, assistant = controllers(l=["l1", "l2"]), "moveit_setup_assistant_config"
    urdf = URDF.replace('name="two"', 'name="$(arg name)" xmlns:xacro="http://ros.org/wiki/xacro"')
    files = {
        "../two_description/urdf/two.xacro": urdf,
        ".setup_assistant": nested(
            {
                f"{assistant}.urdf.package": "two_description",
                f"{assistant}.urdf.relative_path": "urdf/two.xacro",
                f"{assistant}.urdf.xacro_args": "name:=stated",
                f"{assistant}.srdf.relative_path": "config/two.srdf",
            }
        ),
        "config/two.srdf": SRDF,
        "config/joint_limits.yaml": "joint_limits: {l1: {has_jerk_limits: true, max_jerk: 1e2}}",
        "config/pilz_cartesian_limits.yaml": "cartesian_limits: {max_trans_vel: 0.5}",
        "config/moveit_controllers.yaml": nested(left),
        "config/right_controllers.yaml": nested(controllers(r=["r1", "r2"])),
        "config/ros2_controllers.yaml": "controller_manager: {ros__parameters: {update_rate: 9}}",
        "config/ompl_planning.yaml": "planning_plugins: [ompl_interface/OMPLPlanner]",
        "config/sensors_3d.yaml": "sensors: []",
    }
    folder = tmp_path / "two_moveit_config"
    for name, text in files.items():
        file = (folder / name).resolve()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return folder


def test_a_package_is_found_by_its_folder_or_its_name(package):
    by_name = {"moveit_config": package.name, "package_dirs": [str(package.parent)]}
    for written in (
        {"moveit_config": str(package)},
        {"moveit_config": f"{package}/config"},
        by_name,
    ):
        config = configured(written)
        values = config.parameters()
        assert 'name="stated"' in config.urdf
        assert (values["controllers"], values["world_frame"]) == (["l"], "odom")
        assert read_joint_limits(values["joint_limits"]).jerk == {"l1": 100.0}
        assert config.given["robot_description_planning.cartesian_limits.max_trans_vel"] == 0.5
        assert config.given["planning_pipelines"] == ["ompl"]


def test_pilzs_limits_are_found_elsewhere_and_under_their_parameters_name(package):
    name = "robot_description_planning.cartesian_limits.max_trans_vel"
    (package / "config/pilz_cartesian_limits.yaml").unlink()
    (package / "config/cartesian_limits.yaml").write_text(
        nested({f"/**.ros__parameters.{name}": 0.2})
    )
    assert configured({"moveit_config": str(package)}).given[name] == 0.2


def test_a_packages_files_can_be_chosen(package):
    written = {"moveit_config": str(package), "xacro_args": "name:=mine"}
    config = configured(written | {"moveit_controllers": "right_controllers.yaml"})
    assert 'name="mine"' in config.urdf and config.parameters()["controllers"] == ["r"]

    limit = {"robot_description_planning.joint_limits.l1.max_jerk": 7.0}
    limits = read_joint_limits(configured(written | limit).parameters()["joint_limits"])
    assert limits.jerk == {"l1": 7.0}

    with_hand = nested(controllers(l=["l1", "l2"], hand=["jaw"]))
    (package / "config/gripper_moveit_controllers.yaml").write_text(with_hand)
    assert configured(written).parameters()["controllers"] == ["l", "hand"]


@pytest.mark.parametrize(
    ("removed", "added", "words"),
    [
        ("config/joint_limits.yaml", None, "set 'joint_limits'"),
        ("config/moveit_controllers.yaml", "config/a_controllers.yaml", "set 'moveit_controllers'"),
    ],
)
def test_a_file_that_is_missing_or_in_doubt_is_asked_for(package, removed, added, words):
    (package / removed).unlink()
    if added:
        (package / added).write_text(nested(controllers(l=["l1", "l2"])))
    with pytest.raises(MinkWarpError, match=words):
        configured({"moveit_config": str(package)})


def test_of_several_srdfs_the_robots_own_is_taken_and_else_one_is_asked_for(package):
    (package / ".setup_assistant").unlink()
    (package / "config/two.urdf").write_text(URDF)
    (package / "config/other.srdf").write_text("<robot/>")
    assert configured(written := {"moveit_config": str(package)}).semantics.name == "two"
    with pytest.raises(MinkWarpError, match="no file .*nope.yaml"):
        configured(written | {"moveit_controllers": "nope.yaml"})
    (package / "config/two.srdf").rename(package / "config/third.srdf")
    with pytest.raises(MinkWarpError, match="set 'srdf'.*config/other.srdf, config/third.srdf"):
        configured(written)


def test_without_moveit_msgs_it_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "moveit_msgs", None)
    assert main.main([]) == 1
    assert "ros-$ROS_DISTRO-moveit-msgs" in capsys.readouterr().err
