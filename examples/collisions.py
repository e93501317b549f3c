"""Reach behind a wall: one collision-free pose query, then tracking that slides over the wall."""

import numpy as np

import mink_warp_ros as mw

model = mw.load_model()
home = model.key("home").qpos
scene = mw.CollisionScene(model, margin=0.02)
scene.add_plane("table", (0, 0, 0))
scene.add_box("wall", (0.45, 0, 0.26), (0.01, 0.3, 0.26))
target = np.array([0, 1, 0, 0, 0.62, 0, 0.46])  # wxyz, then xyz

result = mw.PoseSolver(model, ["tool"], collisions=scene).solve(target[None], q0=home)
distance, link, other = scene.nearest(result.q[0])
print(f"pose found: {result.success[0]}, with {link} {1e3 * distance:.0f} mm from {other}")

configuration = mw.Configuration(model, home)
limits = [mw.ConfigurationLimit(model), mw.VelocityLimit(model), scene.limit()]
solver = mw.make_solver(configuration, "constrained", limits=limits, damping=1e-3)
task = mw.FrameTask("tool", "site", position_cost=1.0, orientation_cost=0.3)
task.set_target(target)

least = np.inf
for _ in range(200):
    solver.step([task], dt=0.01)
    least = min(least, scene.clearance(configuration.q)[0])
tool = configuration.get_transform_frame_to_world("tool", "site").numpy()[0, 4:]
print(f"tracked to within {1e3 * np.linalg.norm(tool - target[4:]):.1f} mm of the target")
print(f"least clearance on the way: {1e3 * least:.0f} mm")
