# A UFactory arm on xarm_ros2. The names are for an xArm 6 with the xArm Gripper.
#   ros2 launch mink_warp_ros ros2_control.launch.py \
#     params_file:=$(ros2 pkg prefix --share mink_warp_ros)/config/makers/xarm.yaml
# First start xarm_moveit_config's xarm6_moveit_realmove.launch.py with add_gripper:=true.
/**:
  ros__parameters:
    robot_description_topic: robot_description

    # With no gripper, the frame is link_eef. Delete xarm_gripper from the list, and its section.
    frames: [link_tcp]
    controllers: [xarm6_traj_controller, xarm_gripper]
    controller:
      xarm_gripper:
        type: gripper
        joints: [drive_joint]
        action: xarm_gripper/gripper_action

    # A quarter of full speed for the first moves. Then: ros2 param set /ik speed_scale 1.0
    speed_scale: 0.25
