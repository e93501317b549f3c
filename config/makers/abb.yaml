# An ABB arm on abb_ros2, through EGM. The names are for an IRB 1200.
#   ros2 launch mink_warp_ros ros2_control.launch.py \
#     params_file:=$(ros2 pkg prefix --share mink_warp_ros)/config/makers/abb.yaml
# First start abb_bringup's abb_control.launch.py, and the EGM program on the robot.
/**:
  ros__parameters:
    robot_description_topic: robot_description
    frames: [tool0]
    controllers: [joint_trajectory_controller]

    # A quarter of full speed for the first moves. Then: ros2 param set /ik speed_scale 1.0
    speed_scale: 0.25
