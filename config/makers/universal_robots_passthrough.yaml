# A Universal Robots arm on its passthrough controller, which takes moves but no tracking or
# jogging. The names are for every model, such as the UR5e.
#   ros2 launch mink_warp_ros ros2_control.launch.py \
#     params_file:=$(ros2 pkg prefix --share mink_warp_ros)/config/makers/universal_robots_passthrough.yaml
# First start ur_robot_driver's ur_control.launch.py with
# initial_joint_controller:=passthrough_trajectory_controller, and External Control on the pendant.
/**:
  ros__parameters:
    robot_description_topic: robot_description
    frames: [tool0]
    controllers: [passthrough_trajectory_controller]
    move_output: action

    # A quarter of full speed for the first moves. Then: ros2 param set /ik speed_scale 1.0
    speed_scale: 0.25
