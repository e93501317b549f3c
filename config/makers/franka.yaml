# A Franka arm on franka_ros2. The names are for an FR3 with the Franka Hand.
#   ros2 launch mink_warp_ros ros2_control.launch.py \
#     params_file:=$(ros2 pkg prefix --share mink_warp_ros)/config/makers/franka.yaml
# First start franka_fr3_moveit_config's moveit.launch.py. It looks for the hand's joint states
# under another name than the hand's node has, so also run:
#   ros2 run topic_tools relay franka_gripper/joint_states fr3_gripper/joint_states
/**:
  ros__parameters:
    robot_description_topic: robot_description

    # With no hand, the frame is fr3_link8. Delete franka_gripper from the list, and its section.
    frames: [fr3_hand_tcp]
    controllers: [fr3_arm_controller, franka_gripper]
    controller:
      # To grasp, ask for half the part's width. The hand aborts if the width is more than 5 mm off.
      franka_gripper:
        type: gripper
        joints: [fr3_finger_joint1]
        action: franka_gripper/gripper_action
        max_effort: 20.0  # N. The hand grasps with this force, and has no default.

    # A quarter of full speed for the first moves. Then: ros2 param set /ik speed_scale 1.0
    speed_scale: 0.25
