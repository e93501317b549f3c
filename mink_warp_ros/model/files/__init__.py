"""Readers of robot files: URDF, xacro, MJCF, SRDF states, meshes and `joint_limits.yaml`."""
