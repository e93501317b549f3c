# ik_node beside a running ros2_control arm:
#   ros2 launch mink_warp_ros ros2_control.launch.py frames:=tool0
# It finds the active controllers. To choose one, add controller:=arm_controller.
/**/ik:
  ros__parameters:
    # robot_state_publisher latches the URDF here.
    robot_description_topic: robot_description

    # A controller drops a message unless it names exactly its joints. If you choose one yourself,
    # and it has others than those between the base and the frames, list them all:
    # joints: [joint1, joint2, joint3, joint4, joint5, joint6]

    # `trajectory` for joint_trajectory_controller; `position` for forward_position_controller,
    # which needs `joints` in its own order.
    output: trajectory

    # From your MoveIt configuration, if you have one. They are launch arguments too.
    # joint_limits: /path/to/joint_limits.yaml
    # srdf: /path/to/my_arm.srdf

    # A quarter of full speed for the first moves, in place of joint_limits' default velocity
    # scaling factor. Raise it while running:
    #   ros2 param set /ik speed_scale 1.0
    speed_scale: 0.25
