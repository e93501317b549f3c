# Four built-in arms that face one another:
#   ros2 launch mink_warp_ros fleet.launch.py
# Each has its own topics, such as /north/target_pose. Those within reach avoid each other.
/**:
  ros__parameters:
    robots: [north, south, east, west]

/**/ik:
  ros__parameters:
    base_poses:  # x, y, z, roll, pitch, yaw in the world frame
      north: [0.0, 1.2, 0.0, 0.0, 0.0, -1.5708]
      south: [0.0, -1.2, 0.0, 0.0, 0.0, 1.5708]
      east: [1.2, 0.0, 0.0, 0.0, 0.0, 3.1416]
      west: [-1.2, 0.0, 0.0, 0.0, 0.0, 0.0]
