# A Yaskawa arm on MotoROS2, which takes moves but no tracking or jogging. The names are for a GP8.
#   ros2 launch mink_warp_ros ik.launch.py model:=/path/to/gp8.xacro \
#     params_file:=$(ros2 pkg prefix --share mink_warp_ros)/config/makers/yaskawa.yaml
# First start the micro-ROS agent, and enable the servos:
#   ros2 service call /start_traj_mode motoros2_interfaces/srv/StartTrajMode
#
# MotoROS2 publishes no URDF. gp8.xacro is in motoman_gp8_support. Your model's joint names must be
# those of joint_names in motoros2_config.yaml: by default joint_1 to joint_6, for a lone arm.
/**:
  ros__parameters:
    frames: [tool0]
    move_output: action
    controllers: [motoros2]
    controller:
      motoros2:
        action: follow_joint_trajectory
        max_points: 200

    # A quarter of full speed for the first moves. Then: ros2 param set /ik speed_scale 1.0
    speed_scale: 0.25
