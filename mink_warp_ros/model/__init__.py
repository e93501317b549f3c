"""Robot models: URDF, xacro or MJCF in, a plain `mujoco.MjModel` out, and kinematics over it."""
