"""`move_group` beside a simulated arm, both started from a MoveIt configuration."""

from importlib.metadata import distribution
from pathlib import Path

ROBOTS = Path(
    distribution("example-robot-data").locate_file("cmeel.prefix/share/example-robot-data/robots")
)
ARM = [f"panda_joint{i}" for i in range(1, 8)]
FINGER = "panda_finger_joint1"
READY = [0.0, -0.785, 0.0, -2.356, 0.0, 1.571, 0.785]
BENT = [0.6, -0.3, 0.2, -1.9, 0.1, 1.7, 0.4]
SIMPLE_MANAGER = "moveit_simple_controller_manager/MoveItSimpleControllerManager"
_MAY_TOUCH = [
    *((f"link{i}", f"link{i + 1}") for i in range(7)),
    *(("link5", "link7"), ("link7", "hand"), ("link6", "hand"), ("link5", "hand")),
    *(("hand", "leftfinger"), ("hand", "rightfinger"), ("leftfinger", "rightfinger")),
]


def _state(group, name, joints, positions):
    entries = (f'<joint name="{j}" value="{x}"/>' for j, x in zip(joints, positions))
    return f'<group_state group="{group}" name="{name}">{"".join(entries)}</group_state>'


def panda_srdf():
    pairs = (f'<disable_collisions link1="panda_{a}" link2="panda_{b}"/>' for a, b in _MAY_TOUCH)
    return f"""<robot name="panda">
      <virtual_joint name="base" type="floating" parent_frame="world" child_link="panda_link0"/>
      <group name="panda_arm"><chain base_link="panda_link0" tip_link="panda_link8"/></group>
      <group name="hand">
        <link name="panda_hand"/><link name="panda_leftfinger"/><link name="panda_rightfinger"/>
      </group>
      <group name="panda_arm_hand"><group name="panda_arm"/><group name="hand"/></group>
      <end_effector name="hand" group="hand" parent_group="panda_arm" parent_link="panda_link8"/>
      {_state("panda_arm", "ready", ARM, READY)}
      {_state("panda_arm", "bent", ARM, BENT)}
      {_state("hand", "open", [FINGER], [0.035])}
      {_state("hand", "close", [FINGER], [0.0])}
      {"".join(pairs)}
    </robot>"""


def panda_config():
    """Returns what `MoveItConfigsBuilder.to_dict()` would, for example-robot-data's Panda."""
    limits = {"has_acceleration_limits": True, "max_acceleration": 5.0}
    return {
        "robot_description": (ROBOTS / "panda_description/urdf/panda.urdf").read_text(),
        "robot_description_semantic": panda_srdf(),
        "robot_description_planning": {
            "joint_limits": {joint: dict(limits) for joint in ARM},
            "cartesian_limits": {
                "max_trans_vel": 1.0,
                "max_trans_acc": 2.25,
                "max_trans_dec": -5.0,
                "max_rot_vel": 1.57,
            },
        },
        "moveit_controller_manager": SIMPLE_MANAGER,
        "moveit_simple_controller_manager": {
            "controller_names": ["panda_arm_controller", "panda_hand_controller"],
            "panda_arm_controller": {
                "type": "FollowJointTrajectory",
                "action_ns": "follow_joint_trajectory",
                "joints": ARM,
            },
            "panda_hand_controller": {
                "type": "GripperCommand",
                "action_ns": "gripper_cmd",
                "joints": [FINGER],
            },
        },
        "package_dirs": [str(ROBOTS.parents[1])],
    }


def start_move_group(ros, config=None, sim=None, **parameters):
    """Starts `sim_node` and `move_group`, and returns both processes once the latter is ready.

    Args:
        config: MoveIt's parameters, for both. By default the Panda's, which starts at `READY`.
        sim: More parameters for `sim_node`. False starts none.
        parameters: More for `move_group`.
    """
    config = config or panda_config()
    arm = None if sim is False else ros.start("sim_node", **config | (sim or {}))
    node = ros.start("move_group.main", **config | parameters)
    ros.wait(lambda: "Ready" in node.output)
    return node, arm
