"""ROS parameters without ROS: their types, names and files, for the nodes and the command line."""
