# Two built-in arms that face each other across one bin:
#   ros2 launch mink_warp_ros shared_bin.launch.py
#   python examples/shared_bin.py
/**:
  ros__parameters:
    robots: [left, right]

/**/ik:
  ros__parameters:
    base_poses:  # x, y, z, roll, pitch, yaw in the world frame
      left: [-0.55, 0.0, 0.0, 0.0, 0.0, 0.0]
      right: [0.55, 0.0, 0.0, 0.0, 0.0, 3.14159265]
