# An arm in Isaac Sim, through its ROS 2 bridge. The names are for its Franka Panda.
#   ros2 run mink_warp_ros ik_node --ros-args -p model:=/path/to/panda.urdf \
#     -r joint_commands:=joint_command \
#     --params-file $(ros2 pkg prefix --share mink_warp_ros)/config/makers/isaac_sim.yaml
# First play a stage whose action graph publishes joint_states and /clock, and passes joint_command
# to an Articulation Controller. The bridge publishes no URDF: give one with the same joint names.
/**:
  ros__parameters:
    frames: [panda_hand]
    output: joint_state
    use_sim_time: true

    # A quarter of full speed for the first moves. Then: ros2 param set /ik speed_scale 1.0
    speed_scale: 0.25
