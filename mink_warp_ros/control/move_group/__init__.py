"""The rules by which `move_group` answers MoveIt's requests. They need no ROS."""
