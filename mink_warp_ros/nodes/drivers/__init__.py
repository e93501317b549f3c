"""The ROS side of the robot's own controllers. `control/drivers/` has the logic."""
