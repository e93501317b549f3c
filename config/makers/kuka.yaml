# A KUKA arm on kuka_drivers. The names are for an LBR iiwa 14 R820, through FRI.
#   ros2 launch mink_warp_ros ros2_control.launch.py \
#     params_file:=$(ros2 pkg prefix --share mink_warp_ros)/config/makers/kuka.yaml
# First start kuka_sunrise_fri_driver's startup.launch.py, and activate the driver:
#   ros2 lifecycle set robot_manager configure
#   ros2 lifecycle set robot_manager activate
/**:
  ros__parameters:
    robot_description_topic: robot_description
    frames: [tool0]
    controllers: [joint_trajectory_controller]

    # Seconds. FRI's cycle of 10 ms would leave 5 ms of the default for the tick and the delivery.
    delivery_window: 0.025

    # A quarter of full speed for the first moves. Then: ros2 param set /ik speed_scale 1.0
    speed_scale: 0.25
