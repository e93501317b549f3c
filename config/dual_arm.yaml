# Two hands that share a waist, solved together:
#   ros2 launch mink_warp_ros dual_arm.launch.py
# Targets go to /target_pose/left_hand and /target_pose/right_hand.
/**/ik:
  ros__parameters:
    frames: [left_hand, right_hand]
    switchable_solvers: false  # compiles only one backend

/**/sim:
  ros__parameters:
    start_joints: [left_elbow, right_elbow]
    start_positions: [-1.5708, -1.5708]
