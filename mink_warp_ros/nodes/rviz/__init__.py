"""What `ik_node` shows in rviz."""
