# A Fanuc arm on fanuc_driver. The names are for the CRX series, such as the CRX-10iA.
#   ros2 launch mink_warp_ros ros2_control.launch.py \
#     params_file:=$(ros2 pkg prefix --share mink_warp_ros)/config/makers/fanuc.yaml
# First start fanuc_hardware_interface's fanuc_physical_control.launch.py, and the speed slider:
#   ros2 run slider_publisher slider_gui_node
#
# The controller does not report its slider, so the node reads speed_scaling_factor too. It tracks
# and jogs only while that is at 100.
/**:
  ros__parameters:
    robot_description_topic: robot_description
    frames: [flange]
    controllers: [joint_trajectory_controller]

    # A quarter of full speed for the first moves. Then: ros2 param set /ik speed_scale 1.0
    speed_scale: 0.25
