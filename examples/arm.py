"""A thousand arms each follow their own circle, within joint and speed limits."""

import numpy as np

import mink_warp_ros as mw

WORLDS, DT = 1000, 0.01

model = mw.load_model()
configuration = mw.Configuration(model, nworld=WORLDS, device="auto")
configuration.update_from_keyframe("home")

tool = mw.FrameTask("tool", "site", position_cost=1.0, orientation_cost=1.0)
posture = mw.PostureTask(model, cost=1e-2)
posture.set_target_from_configuration(configuration)
limits = [mw.ConfigurationLimit(model), mw.VelocityLimit(model)]
solver = mw.make_solver(configuration, "constrained", limits=limits)

home = configuration.get_transform_frame_to_world("tool", "site").numpy().copy()
radii = np.linspace(0.02, 0.1, WORLDS)
for angle in np.linspace(0, 2 * np.pi, 300):
    targets = home.copy()  # a row per world: qw, qx, qy, qz, x, y, z
    targets[:, 4:6] += np.outer(radii, [np.sin(angle), 1 - np.cos(angle)])
    tool.set_target(targets)
    solver.step([tool, posture], DT)

miss = np.abs(tool.compute_error(configuration).numpy()).max()
print(f"largest error after one turn: {miss:.1e}")
assert miss < 1e-3
