# A Kinova arm on ros2_kortex. The names are for a Gen3 with seven joints.
#   ros2 launch mink_warp_ros ros2_control.launch.py \
#     params_file:=$(ros2 pkg prefix --share mink_warp_ros)/config/makers/kinova.yaml
# First start kortex_bringup's gen3.launch.py.
#
# The node finds joint_trajectory_controller. With gripper:=robotiq_2f_85, it also finds
# robotiq_gripper_controller, if that is active by then. Its joint is robotiq_85_left_knuckle_joint.
/**:
  ros__parameters:
    robot_description_topic: robot_description
    frames: [end_effector_link]

    # A quarter of full speed for the first moves. Then: ros2 param set /ik speed_scale 1.0
    speed_scale: 0.25
