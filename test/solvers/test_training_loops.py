"""Resets, weights per world, captured graphs, and calls written for mink."""

import copy
import logging
import subprocess
import sys

import mink
import numpy as np
import pytest
import warp as wp
from jit_support import count_kernels
from solver_support import Case, arm_stack, near, robot

import mink_warp_ros as mw
from mink_warp_ros.exceptions import NotWithinConfigurationLimits

DT = 0.02


def arm(device="cpu", **options):
    return Case(robot("arm"), arm_stack, device, **options)


def accelerating(case):
    accelerations = {f"joint{i}": 5.0 for i in range(1, 8)}
    limits = [mw.VelocityLimit(case.model), mw.AccelerationLimit(case.model, accelerations)]
    return mw.ConstrainedSolver(case.configuration, limits)


def path(solver, tasks, steps=5):
    velocities = [solver.step(tasks, DT).numpy().copy() for _ in range(steps)]
    return np.hstack([*velocities, solver.configuration.q.numpy()])


@pytest.mark.parametrize("on_device", [False, True])
def test_a_reset_world_runs_as_a_new_one_and_the_others_run_on(device, on_device):
    cases = [arm(device, distance=0.5) for _ in range(3)]
    reset, untouched, new = solvers = list(map(accelerating, cases))
    mask, q = np.arange(19) % 3 == 0, near(cases[0].model, cases[0].q, 0.2, 19, seed=4)
    for solver, case in zip(solvers[:2], cases):
        path(solver, case.tasks)
    given = (wp.array(mask, device=device), wp.array(q, float, device=device))
    reset.reset(*(given if on_device else (mask, q)))
    assert (reset.v.numpy().any(axis=1) == ~mask).all()
    new.configuration.update(q)
    found, on, afresh = (path(solver, case.tasks) for solver, case in zip(solvers, cases))
    np.testing.assert_array_equal(found, np.where(mask[:, None], afresh, on))


def test_a_reset_reaches_every_solver_and_takes_each_form_of_q():
    case = arm(count=3)
    configuration, solver = case.configuration, mw.DLSSolver(case.configuration)
    solver.solve_and_integrate(case.tasks, DT, iterations=500)
    q = configuration.q.numpy().copy()
    for mask, given, expected in [
        ([False] * 3, np.zeros((0, 7)), q),
        ([False] * 3, [], q),
        ([1, 0, 1], case.q[:2], [case.q[0], q[1], case.q[1]]),
        ([True, False, False], case.q[2], [case.q[2], q[1], case.q[1]]),
        (np.array([0.0, 0.0, 1.0]), None, [case.q[2], q[1], case.model.qpos0]),
    ]:
        configuration.reset(mask, given)
        np.testing.assert_array_equal(configuration.q.numpy(), np.float32(expected))
    assert solver.converged.numpy().tolist() == [False, True, False]
    for mask, given, says in [
        ([True], None, r"\(3,\)"),
        ([0, 1, 2], None, "indices"),
        ([0, 2], None, "true or false for each world"),
        ([1, 0, 0], [], r"not \(0,\)"),
        ([1, 0, 0], case.q[:2], r"\(3, 7\)"),
    ]:
        with pytest.raises(mw.InvalidArgument, match=says):
            solver.reset(mask, given)
    np.testing.assert_array_equal(configuration.q.numpy(), np.float32(expected))


def test_each_world_has_its_own_costs_and_gains_and_no_change_compiles(device):
    case, rng = arm(device, spread=1.5, distance=0.5), np.random.default_rng(0)
    limit, (frame, posture) = mw.ConfigurationLimit(case.model), case.tasks
    solver = mw.ConstrainedSolver(case.configuration, [limit])

    def step():
        return solver.solve(case.tasks, 1.0, use_graph=True).numpy().copy()

    shared, kernels = step(), count_kernels()
    for _ in range(2):
        position, orientation, weak = (rng.uniform(0.1, 2, (19, k)) for k in (3, 1, 7))
        gain, damping, approach = rng.uniform(0.1, 1, (3, 19))
        frame.set_position_cost(position)
        frame.set_orientation_cost(wp.array(orientation, float, device=device))
        posture.set_cost(0.1 * weak)
        frame.gain, frame.lm_damping, limit.gain = gain, damping[:, None], approach
        for w, found in enumerate(step()):
            configuration, tasks = case.in_mink(w)
            tasks[0].set_position_cost(position[w])
            tasks[0].set_orientation_cost(orientation[w])
            tasks[1].set_cost(0.1 * weak[w])
            tasks[0].gain, tasks[0].lm_damping = gain[w], damping[w]
            limits = [mink.ConfigurationLimit(case.model, approach[w])]
            exact = mink.solve_ik(configuration, tasks, 1.0, "daqp", limits=limits)
            np.testing.assert_allclose(found, exact, atol=2e-4)
    assert frame.cost.shape == (19, 6) and frame.gain.tolist() == gain.tolist()

    frame.set_position_cost(1.0)
    frame.set_orientation_cost(0.7)
    posture.set_cost(0.05)
    frame.gain, frame.lm_damping, limit.gain = 1.0, 0.1, 0.95
    np.testing.assert_array_equal(step(), shared)
    assert frame.cost.shape == (6,) and count_kernels() == kernels


@pytest.mark.parametrize("kind", ["lm", "lbfgs"])
def test_the_optimisers_weigh_each_world_by_itself(device, kind):
    case = arm(device, count=2)
    solver, found = mw.make_solver(case.configuration, kind), []
    for cost in (0.05, 1.0, [[0.05], [1.0]]):
        case.tasks[1].set_cost(cost)
        found.append(solver.solve(case.tasks, 1.0).numpy().copy())
    np.testing.assert_array_equal(found[2], [found[0][0], found[1][1]])
    assert (found[0] != found[1]).all()


def test_each_form_of_a_cost_may_be_assigned():
    case, twin = arm(count=2), arm(count=2)
    solver, other = (mw.DLSSolver(each.configuration) for each in (case, twin))
    frame, posture = case.tasks
    for cost in (0.5, [[0.2], [3.0]]):
        frame.position_cost, frame.orientation_cost, posture.cost = cost, [0, 1, 2], cost
        twin.tasks[0].set_position_cost(cost)
        twin.tasks[0].set_orientation_cost([0, 1, 2])
        twin.tasks[1].set_cost(cost)
        found, expected = solver.solve(case.tasks, DT), other.solve(twin.tasks, DT)
        np.testing.assert_array_equal(found.numpy(), expected.numpy())
    assert frame.position_cost.tolist() == [[0.2] * 3, [3.0] * 3]
    assert frame.orientation_cost.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="read-only"):
        frame.orientation_cost[0] = 1.0
    with pytest.raises(mw.TaskDefinitionError, match=r"\(7,\)"):
        posture.cost = [1.0, 2.0]


class ZeroDimensional:
    """Like ``torch.tensor(0.5)``, or the mean of a JAX array."""

    def __init__(self, value):
        array = np.array(value)
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__
        self.ndim, self.item = 0, array.item


def test_a_scalar_tensor_is_a_cost_or_a_gain():
    task = mw.FrameTask("tool", "site", ZeroDimensional(2.0), 1.0, gain=ZeroDimensional(0.5))
    assert task.cost.tolist() == [2, 2, 2, 1, 1, 1] and task.gain == 0.5
    with pytest.raises(mw.InvalidTarget, match=r"not \(\)"):
        task.set_target(ZeroDimensional(1.0))


def test_weights_for_another_number_of_worlds_are_refused():
    case = arm(count=3)
    solver, (frame, _) = mw.DLSSolver(case.configuration), case.tasks
    solver.step(case.tasks, DT)
    frame.gain = [0.1, 0.2]
    with pytest.raises(mw.InvalidArgument, match="for 2 worlds, not for 3"):
        solver.step(case.tasks, DT)
    with pytest.raises(mw.TaskDefinitionError, match="2 and 3"):
        frame.set_position_cost([[1.0], [2.0], [3.0]])
    with pytest.raises(mw.InvalidGain, match="1.5"):
        frame.gain = [0.1, 1.5, 0.3]
    with pytest.raises(mw.InvalidGain, match="shape"):
        frame.gain = np.ones((3, 2))
    assert frame.gain.tolist() == [0.1, 0.2] and frame.cost.shape == (6,)


def test_a_captured_step_keeps_its_arguments_whatever_is_solved_later(cuda):
    case, twin = arm(cuda), arm(cuda)
    solver, eager = (mw.DLSSolver(each.configuration) for each in (case, twin))
    for each in (case, twin):
        each.tasks[0].gain = each.tasks[1].gain = 0.2
    solver.step(case.tasks, DT)
    eager.step(twin.tasks, DT)
    with wp.ScopedCapture(cuda) as capture:
        solver.step(case.tasks, DT)
    for _ in range(3):
        before = case.configuration.q.numpy()
        solver.solve(case.tasks, 1.0, 0.5, iterations=2)
        np.testing.assert_array_equal(case.configuration.q.numpy(), before)
        wp.capture_launch(capture.graph)
        np.testing.assert_array_equal(solver.v.numpy(), eager.step(twin.tasks, DT).numpy())
        np.testing.assert_array_equal(case.configuration.q.numpy(), twin.configuration.q.numpy())
        for each in (case, twin):
            each.tasks[0].gain = np.linspace(0.1, 0.3, 19)


def test_a_loop_written_for_mink_gives_minks_path():
    def run(lib):
        model = robot("arm")
        configuration, tasks = lib.Configuration(model), arm_stack(lib, model)
        configuration.update_from_keyframe("home")
        tasks[0].set_target(mink.SE3(np.array([0.0, 1, 0, 0, 0.05, 0.1, 0.2])))
        tasks[1].set_target_from_configuration(configuration)
        calls = [
            lambda: lib.solve_ik(configuration, tasks, DT, "daqp", 1e-1),
            lambda: lib.solve_ik(configuration, tasks, DT, "daqp", damping=1.0),
            lambda: lib.solve_ik(configuration, tasks, DT, solver="daqp", safety_break=True),
            lambda: lib.solve_ik(configuration, tasks, DT, "daqp", 1e-3, False, None),
            lambda: lib.solve_ik(configuration, tasks, DT, "daqp", 1e-3, limits=[]),
        ]
        rows = []
        for call in calls:
            configuration.check_limits()
            configuration.integrate_inplace(call(), DT)
            rows.append(np.array(configuration.q.numpy()[0] if lib is mw else configuration.q))
        return rows, configuration, tasks

    (ours, configuration, tasks), (theirs, *_) = run(mw), run(mink)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
    with pytest.raises(NotWithinConfigurationLimits):  # only the last call had no limits
        mw.solve_ik(configuration, tasks, DT, "daqp", 1e-3, True)
    with pytest.raises(mw.InvalidArgument, match="daqp"):
        mw.solve_ik(configuration, tasks, DT, "lm")


def test_solve_ik_names_minks_configuration_and_takes_a_lone_limit():
    case = arm()
    with pytest.raises(mw.InvalidArgument, match="of mink_warp_ros, not mink.configuration"):
        mw.solve_ik(mink.Configuration(case.model), case.tasks, DT, "daqp")
    limit = mw.ConfigurationLimit(case.model)
    expected = mw.ConstrainedSolver(case.configuration, limit).solve(case.tasks, DT)
    found = mw.solve_ik(case.configuration, case.tasks, DT, "daqp", limits=limit)
    np.testing.assert_array_equal(found.numpy(), expected.numpy())


def test_poses_of_mink_are_targets():
    case = arm(count=2)
    poses, task = [mink.SE3.exp(np.full(6, x)) for x in (0.1, 0.2)], case.tasks[0]
    task.set_target(poses)
    expected = np.float32([pose.wxyz_xyz for pose in poses])
    np.testing.assert_array_equal(case.configuration.array(task.target).numpy(), expected)


def test_check_limits_agrees_with_mink(caplog):
    model, rng = robot("zoo"), np.random.default_rng(0)
    rows = near(model, model.qpos0, 0.3, 40, seed=0)
    rows[:, 7:10] += rng.normal(0, 0.2, (40, 3))
    configuration, inside = mw.Configuration(model), []
    for q in rows:
        configuration.update(q)
        try:
            mink.Configuration(model, q).check_limits()
        except mink.NotWithinConfigurationLimits as error:
            with pytest.raises(NotWithinConfigurationLimits) as raised:
                configuration.check_limits()
            assert str(raised.value).split("'")[1] in str(error)
        else:
            configuration.check_limits()
            inside.append(q)
    assert 10 < len(inside) < 35
    batch = mw.Configuration(model, [inside[0], np.full(model.nq, np.nan)], 2)
    with caplog.at_level(logging.WARNING):
        batch.check_limits(safety_break=False)
    assert "nan in world 1" in caplog.text


def test_mink_is_not_imported():
    code = "import sys; from mink_warp_ros import *; sys.exit('mink' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_copy_forgets_its_limits_velocity_though_a_plain_reset_is_cached():
    case = arm(distance=0.5)
    limits, everyone = accelerating(arm()).limits, np.ones(19, bool)
    first = mw.solve_ik(case.configuration, case.tasks, DT, limits=limits).numpy().copy()
    arm().configuration.reset(everyone, case.q)
    configuration, tasks, limits = copy.deepcopy((case.configuration, case.tasks, limits))
    configuration.reset(everyone, case.q)
    np.testing.assert_array_equal(
        mw.solve_ik(configuration, tasks, DT, limits=limits).numpy(), first
    )
