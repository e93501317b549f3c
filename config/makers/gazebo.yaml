# An arm in Gazebo, on gz_ros2_control. The names are for any arm with a tool0, such as a UR5e.
#   ros2 launch mink_warp_ros ros2_control.launch.py \
#     params_file:=$(ros2 pkg prefix --share mink_warp_ros)/config/makers/gazebo.yaml
# First start Gazebo, robot_state_publisher, joint_state_broadcaster, a trajectory controller of any
# name, and a bridge for the clock:
#   ros2 run ros_gz_bridge parameter_bridge '/clock@rosgraph_msgs/msg/Clock[gz.msgs.Clock'
/**:
  ros__parameters:
    robot_description_topic: robot_description
    frames: [tool0]
    use_sim_time: true

    # A quarter of full speed for the first moves. Then: ros2 param set /ik speed_scale 1.0
    speed_scale: 0.25
