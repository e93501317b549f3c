"""Joints for poses of the built-in arm: one, ten thousand, several for one, and around a lamp."""

import numpy as np

import mink_warp_ros as mw

np.set_printoptions(precision=2, suppress=True)
model = mw.load_model()
home = model.key("home").qpos
ik = mw.PoseSolver(model, ["tool"])

# (qw, qx, qy, qz, x, y, z): half a metre ahead, pointing down.
target = np.array([0.0, 1.0, 0.0, 0.0, 0.5, 0.0, 0.2])
result = ik.solve(target, q0=home)
print("Near home:", result.q[0], "solved" if result.success[0] else "failed")

grid = np.tile(target, (10_000, 1))
grid[:, 4:6] = np.mgrid[0.3:0.6:100j, -0.3:0.3:100j].reshape(2, -1).T
print(f"Over a table: {ik.solve(grid).success.sum()} of {len(grid)} solved")

several = ik.solve_distinct(target, 4, q0=home, separation=1.0)
print("Other postures:", *several.q[several.success], sep="\n  ")

scene = mw.CollisionScene(model)
scene.add_sphere("lamp", (0.25, 0.0, 0.65), 0.06)
result = mw.PoseSolver(model, ["tool"], collisions=scene).solve(target, q0=home)
print("Around a lamp:", result.q[0], "solved" if result.success[0] else "failed")
