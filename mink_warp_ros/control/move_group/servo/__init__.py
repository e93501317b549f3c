"""MoveIt Servo's commands, as targets of the node's own tracking and jogging."""
