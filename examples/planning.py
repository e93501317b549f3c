"""The built-in arm carries a cup over a wall, and then draws a square on the far side."""

import numpy as np

import mink_warp_ros as mw

model = mw.load_model()
scene = mw.CollisionScene(model, margin=0.01)
scene.add_plane("table", (0, 0, 0))
scene.add_box("wall", (0.5, 0.0, 0.2), (0.2, 0.01, 0.2))
planner = mw.MotionPlanner(model, ["tool"], collisions=scene, max_acceleration=10.0, timeout=5.0)

down = [0.0, 1.0, 0.0, 0.0]  # qw, qx, qy, qz
fetch = planner.to_pose(model.key("home").qpos, [*down, 0.5, 0.25, 0.15])
q = fetch.trajectory.knots[-1, 0]
carry = planner.to_pose(q, [*down, 0.5, -0.25, 0.15], keep_level=0.1)
q = carry.trajectory.knots[-1, 0]
square = [(0.5, -0.25), (0.6, -0.25), (0.6, -0.35), (0.5, -0.35), (0.5, -0.25)]
wipe = planner.along(q, [[*down, x, y, 0.15] for x, y in square], speed=0.1)

for name, motion in (("Fetch", fetch), ("Carry", carry), ("Wipe", wipe)):
    times = np.linspace(0.0, motion.trajectory.duration, 500)
    positions, velocities, _ = motion.trajectory.at(times)
    print(
        f"{name}: {times[-1]:.2f} s, at up to {abs(velocities).max():.2f} rad/s, "
        f"{1e3 * scene.clearance(positions).min():.0f} mm clear"
    )
print("Into the wall:", planner.to_pose(q, [*down, 0.5, 0.0, 0.3]).message)
