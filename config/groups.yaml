# Two arms that move on their own, and the waist that carries both:
#   ros2 launch mink_warp_ros groups.launch.py
# Each has its topics and actions under its name, as in /left_arm/move. See docs/groups.md.
/**:  # sim_node reads the groups too
  ros__parameters:
    groups: [left_arm, right_arm, waist]  # from dual_arm.srdf
    switchable_solvers: false             # compiles only one backend
