"""A MoveIt configuration, as the parameters of this package's nodes. It needs no ROS."""
