import mujoco
import numpy as np
import pytest

import mink_warp_ros as mw

FINGER = mujoco.MjModel.from_xml_string("""
<mujoco>
  <compiler angle="radian"/>
  <default><geom size="0.01"/><joint axis="0 0 1"/></default>
  <worldbody><body><joint name="knuckle" range="-2 2"/><geom/>
    <body pos="0.3 0 0"><joint name="middle" range="-0.9 1.3" ref="0.1"/><geom/>
      <body pos="0.3 0 0"><joint name="last"/><geom/><site name="tip" pos="0.3 0 0"/></body>
  </body></body></worldbody>
  <equality>
    <joint joint1="last" joint2="middle" polycoef="0.2 0.5 0 0 0"/>
    <joint joint1="middle" joint2="knuckle" polycoef="0 -2 0 0 0"/>
  </equality>
</mujoco>
""")


def coupled(knuckle):
    return np.array([knuckle, 0.1 - 2 * knuckle, 0.2 - knuckle])


def aimed_at(knuckle, device):
    configuration = mw.Configuration(FINGER, coupled(knuckle), device=device)
    task = mw.FrameTask("tip", "site", 1.0, 0.3)
    task.set_target_from_configuration(configuration)
    configuration.update(coupled(0.0))
    return configuration, [task]


@pytest.mark.parametrize("kind", mw.SOLVERS)
def test_followers_move_with_their_leader(device, kind):
    configuration, tasks = aimed_at(0.3, device)
    configuration.update([0.0, 0.0, 0.0])  # not where the leader says
    solver = mw.make_solver(configuration, kind)
    velocity = solver.step(tasks, 1.0).numpy()[0]
    q = configuration.q.numpy()[0]
    np.testing.assert_allclose(q, velocity, atol=1e-7)
    np.testing.assert_allclose(q, coupled(q[0]), atol=1e-7)
    solver.step(tasks, 1.0, iterations=50)
    np.testing.assert_allclose(configuration.q.numpy()[0], coupled(0.3), atol=1e-4)


@pytest.mark.parametrize(("wanted", "reached"), [(0.7, 0.5), (-0.8, -0.6)])
def test_a_follower_narrows_its_leaders_limits(device, wanted, reached):
    configuration, tasks = aimed_at(wanted, device)
    limits = [mw.ConfigurationLimit(FINGER), mw.VelocityLimit(FINGER, {"middle": 1.0})]
    solver = mw.ConstrainedSolver(configuration, limits)
    velocity = solver.step(tasks, 0.1).numpy()[0]
    np.testing.assert_allclose(velocity, np.sign(wanted) * np.array([0.5, -1, -0.5]), atol=1e-6)
    solver.step(tasks, 0.1, iterations=50)
    np.testing.assert_allclose(configuration.q.numpy()[0], coupled(reached), atol=1e-5)

    configuration.update(coupled(0.0) + [0, 1, 0])
    assert abs(solver.step(tasks, 0.1).numpy()[0, 1]) <= 1 + 1e-6


def test_holding_the_mimic_equalities_as_a_task_changes_nothing(device):
    configuration, tasks = aimed_at(0.3, device)
    configuration.update(coupled(0.1) + [0, 0, 0.01])
    solver = mw.DLSSolver(configuration)
    plain = solver.solve(tasks, 1.0).numpy().copy()
    both = solver.solve([*tasks, mw.EqualityConstraintTask(FINGER, 500.0)], 1.0)
    np.testing.assert_allclose(both.numpy(), plain, atol=1e-6)
