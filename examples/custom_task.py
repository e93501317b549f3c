"""A task of your own: keep the tool at some distance from a point. Only its error is written."""

import numpy as np

import mink_warp_ros as mw
from glass_kernels import jit


class DistanceTask(mw.TargetedTask):
    k = 1  # rows of error
    target_width = 3  # numbers of target in each world
    distance = mw.Setting()  # read at run time, so changing it compiles nothing

    def error(self, robot):
        tool, point = robot.pose("tool").position, self.target.load()
        return [jit.sqrt(sum((a - b) ** 2 for a, b in zip(tool, point))) - self.distance]


configuration = mw.Configuration(mw.load_model(), nworld=100)
configuration.update_from_keyframe("home")
points = np.random.default_rng(0).uniform([0.3, -0.2, 0.1], [0.5, 0.2, 0.3], (100, 3))
task = DistanceTask(cost=1.0)
task.set_target(points)
solver = mw.make_solver(configuration, "lm")

for task.distance in (0.2, 0.1):
    solver.solve_and_integrate([task], dt=1.0, iterations=50)
    tool = configuration.get_transform_frame_to_world("tool", "site").numpy()[:, 4:]
    distances = np.linalg.norm(tool - points, axis=1)
    print(f"wanted {task.distance}: got {distances.min():.5f} to {distances.max():.5f}")
    assert np.abs(distances - task.distance).max() < 1e-4
