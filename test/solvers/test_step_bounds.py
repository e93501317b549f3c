"""`Solver.keep_within`, which gives tracking its joint limits whatever the backend."""

import numpy as np
import pytest
from scipy.optimize import least_squares

import mink_warp_ros as mw

ARM = mw.load_model()
HOME = ARM.key("home").qpos


@pytest.mark.parametrize("kind", mw.SOLVERS)
def test_the_other_joints_make_up_for_one_that_is_at_its_bound(device, kind):
    configuration = mw.Configuration(ARM, HOME + 0.02, nworld=2, device=device)
    tool, posture = mw.FrameTask("tool", "site", 1.0, 0.5), mw.PostureTask(ARM, 0.1)
    tool.set_target_from_configuration(configuration)
    posture.set_target(HOME)
    lower, upper = np.full((2, 7), -1.0), np.ones((2, 7))
    upper[0, [1, 3]], lower[1, 0] = 0.002, 0.03  # The second world starts out of bounds.
    bounds = mw.StepBounds(ARM)
    bounds.set_bounds(lower, upper)
    solver = mw.make_solver(configuration, kind)
    solver.keep_within(bounds)
    configuration.host_view(configuration.q)[:] = HOME
    iterations = {"lm": 20, "lbfgs": 100}.get(kind)
    steps = solver.solve_on_host([tool, posture], 1.0, iterations).copy()
    assert (steps >= lower - 1e-7).all() and (steps <= upper + 1e-7).all()

    def residual(step):
        configuration.update(HOME + step)
        return np.r_[tool.cost * tool.compute_error(configuration).numpy()[0], 0.1 * step]

    def jacobian(step):
        configuration.update(HOME + step)
        rows = tool.cost[:, None] * tool.compute_jacobian(configuration).numpy()[0]
        return np.vstack([rows, 0.1 * np.eye(7)])

    for step, low, high in zip(steps, lower, upper):
        best = least_squares(residual, np.clip(0, low, high), jacobian, (low, high), "dogbox")
        assert best.active_mask.any()
        np.testing.assert_allclose(step, best.x, atol=1e-3)
