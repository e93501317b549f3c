# The built-in arm with a depth camera at its tool:
#   ros2 launch mink_warp_ros camera.launch.py
#   python examples/depth_camera.py
/**/ik:
  ros__parameters:
    cameras: [wrist]  # ik/cameras/wrist/depth and ik/cameras/wrist/camera_info
