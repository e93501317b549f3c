# For poses that are streamed from a hand tracker, a VR controller or a haptic device:
#   ros2 launch mink_warp_ros ik.launch.py params_file:=teleop.yaml
# Copy it, and add your robot's model and joint_limits. docs/your-robot.md has the recipe.
/**:
  ros__parameters:
    feed_forward: true      # use the hand's velocity, and so trail it by under 40 ms, not over 100
    target_noise: 0.001     # metres of noise per axis in a still hand's poses; 0 for no filter
    max_target_speed: 3.0   # m/s; a pose that jumps faster is ignored for up to 0.5 s
