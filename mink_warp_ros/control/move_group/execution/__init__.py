"""MoveIt's goals that move the robot, as moves of the node's own controllers."""
