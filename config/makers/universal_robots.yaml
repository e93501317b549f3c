# A Universal Robots arm on its scaled controller. The names are for every model, such as the UR5e.
#   ros2 launch mink_warp_ros ros2_control.launch.py \
#     params_file:=$(ros2 pkg prefix --share mink_warp_ros)/config/makers/universal_robots.yaml
# First start ur_robot_driver's ur_control.launch.py, and External Control on the pendant.
#
# The node finds the active controller. That is scaled_joint_trajectory_controller on Jazzy and
# Kilted, and joint_trajectory_controller from Lyrical on.
/**:
  ros__parameters:
    robot_description_topic: robot_description
    frames: [tool0]

    # A quarter of full speed for the first moves. Then: ros2 param set /ik speed_scale 1.0
    speed_scale: 0.25
