"""ROS 2 nodes: the only code that imports rclpy or a message type.

The modules that read the parameters import neither, so that the command line can use them.
"""
