"""What holds for every backend, and DLS against mink."""

import gc
import sys
import tracemalloc

import mink
import numpy as np
import pytest
from jit_support import count_kernels
from solver_support import STACKS, Case, arm_stack, robot

import mink_warp_ros as mw

every_backend = pytest.mark.parametrize("kind", mw.SOLVERS)


def arm(device, **options):
    return Case(robot("arm"), arm_stack, device, **options)


@pytest.mark.parametrize("name", STACKS)
def test_a_dls_step_is_minks(device, name):
    case = Case(robot(name), STACKS[name], device)
    solver = mw.DLSSolver(case.configuration)
    for damping in (None, 0.3):
        step = 0.02 * solver.solve(case.tasks, 0.02, damping).numpy()
        np.testing.assert_allclose(step, case.mink_steps(damping=damping or 1e-12), atol=1e-4)
    np.testing.assert_array_equal(case.configuration.q.numpy(), case.q)


def frame_alone(lib, model):
    return [lib.FrameTask("tool", "site", 1.0, 1.0)]


def test_a_frame_task_alone_gives_the_least_norm_step(device):
    case = Case(robot("arm"), frame_alone, device, count=300, spread=1.5, distance=0.02)
    steps = mw.DLSSolver(case.configuration).solve(case.tasks, 1.0).numpy()
    error, jacobian, _ = case.tasks[0].error_jacobian_cost(case.configuration)
    for step, e, J in zip(steps, error.numpy().astype(float), jacobian.numpy().astype(float)):
        exact = -np.linalg.pinv(J) @ e
        bound = (3e-3 + 2e-7 * np.linalg.cond(J) ** 2) * np.linalg.norm(exact)
        assert np.linalg.norm(step - exact) < bound


@pytest.mark.parametrize("kind", ["dls", "constrained"])
def test_a_singular_pose_gives_a_sound_step(device, kind):
    case = Case(robot("arm"), frame_alone, device, count=64, spread=1.0)
    q = case.q.copy()
    q[:, [1, 2, 4]] = 0, np.pi / 2, 0  # the axes of joints 1 and 3 coincide, and a rank is lost
    q[0] = 0 if kind == "dls" else q[0]  # stretched out, which is past the elbow's limit
    case.configuration.update(q)
    error, jacobian, _ = case.tasks[0].error_jacobian_cost(case.configuration)
    steps = mw.make_solver(case.configuration, kind).solve(case.tasks, 1.0).numpy()
    for step, e, J in zip(steps, error.numpy().astype(float), jacobian.numpy().astype(float)):
        assert np.linalg.svd(J)[1][-1] < 1e-6
        assert np.linalg.norm(J @ step + e) < np.linalg.norm(e)
        assert np.linalg.norm(step) < 3 * np.linalg.norm(np.linalg.pinv(J, 1e-5) @ e) + 3


def test_unweighted_joints_beside_weighted_ones_are_solved_accurately(device):
    def stack(lib, model):
        return [*frame_alone(lib, model), lib.PostureTask(model, [0, 0, 0.1, 0.1, 100, 0.1, 0.1])]

    case = Case(robot("arm"), stack, device)
    step = mw.DLSSolver(case.configuration).solve(case.tasks, 1.0).numpy()
    np.testing.assert_allclose(step, case.mink_steps(), atol=1e-4)


@every_backend
def test_it_converges_and_says_so(device, kind):
    case = arm(device)
    solver = mw.make_solver(case.configuration, kind)
    solver.step(case.tasks, 0.1)
    assert not solver.converged.numpy().any()
    for w, left in enumerate(solver.error.numpy()):
        configuration, tasks = case.in_mink(w)
        configuration.update(case.configuration.q.numpy()[w])
        errors = np.concatenate([t.cost * t.compute_error(configuration) for t in tasks])
        assert left == pytest.approx(np.linalg.norm(errors), abs=1e-6)
    solver.solve_and_integrate(case.tasks, 0.1, iterations=500)
    assert solver.converged.numpy().all()
    assert solver.error.numpy().max() < 1e-3


@every_backend
def test_a_world_does_not_depend_on_its_neighbours(device, kind):
    crowd = arm(device, count=37, spread=2.0, distance=0.5)
    q = crowd.q.copy()
    q[3, 2], q[20] = np.nan, np.inf
    crowd.configuration.update(q)
    targets = crowd.configuration.array(crowd.tasks[0].target).numpy().copy()
    targets[7, 5], targets[8, :4] = np.nan, 0
    crowd.tasks[0].set_target(targets)
    solver = mw.make_solver(crowd.configuration, kind)
    velocity = solver.solve_and_integrate(crowd.tasks, 0.1, iterations=8).numpy()

    failed = [3, 7, 8, 20]
    assert not velocity[failed].any() and not solver.converged.numpy()[failed].any()
    np.testing.assert_array_equal(crowd.configuration.q.numpy()[failed], q[failed])
    alone = mw.make_solver(mw.Configuration(crowd.model, device=device), kind)
    tasks = arm_stack(mw, crowd.model)
    for w in sorted(set(range(37)) - set(failed)):
        alone.configuration.update(q[w])
        tasks[0].set_target(targets[w])
        tasks[1].set_target(crowd.goal[w])
        own = alone.solve_and_integrate(tasks, 0.1, iterations=8).numpy()[0]
        np.testing.assert_array_equal(velocity[w], own)
        assert own.any()


@every_backend
def test_changes_are_never_missed_and_never_recompile(device, kind):
    case = arm(device)
    solver = mw.make_solver(case.configuration, kind)
    frame, posture = case.tasks
    changes = [
        lambda: frame.set_position_cost([1.0, 0.2, 0.0]),
        lambda: posture.set_cost(0.5),
        lambda: posture.set_target(case.q[0]),
        lambda: setattr(solver, "tolerance", 10.0),
    ]
    if kind in ("dls", "constrained"):
        changes += [lambda: setattr(frame, "gain", 0.3), lambda: setattr(solver, "damping", 1.0)]

    def solve(using, dt=0.1):
        return using.solve(case.tasks, dt, iterations=2, use_graph=using is solver).numpy().copy()

    last = solve(solver)
    kernels = count_kernels()
    for change in changes:
        change()
        previous, last = last, solve(solver)
        assert np.abs(last - previous).max() > 1e-4
    solver.invalidate_graph()
    np.testing.assert_allclose(solve(solver, dt=0.2), last / 2, rtol=1e-6)
    mw.make_solver(mw.Configuration(case.model, case.q[0], 19, device), kind).solve(case.tasks, 1.0)
    assert count_kernels() == kernels


@every_backend
def test_held_and_unlisted_joints_stay_still(device, kind):
    case = arm(device)
    solver = mw.make_solver(case.configuration, kind, joints=[f"joint{i}" for i in range(2, 8)])
    mask = np.random.default_rng(0).random((19, 7)) < 0.3
    solver.hold(mask)
    solver.solve_and_integrate(case.tasks, 0.1, iterations=3)
    mask[:, 0] = True
    np.testing.assert_array_equal(case.configuration.q.numpy() == case.q, mask)


def test_a_held_joint_leaves_the_others_their_best_step(device):
    case = arm(device)
    solver = mw.DLSSolver(case.configuration)
    solver.hold(np.arange(7) == 3)
    expected = case.mink_steps(limits=[mink.VelocityLimit(case.model, {"joint4": 0.0})])
    np.testing.assert_allclose(solver.solve(case.tasks, 1.0).numpy(), expected, atol=1e-4)


@every_backend
def test_threads_change_nothing(kind):
    case = arm("cpu", count=1003)
    solver = mw.make_solver(case.configuration, kind)
    try:
        mw.set_num_threads(3)
        shared = solver.solve(case.tasks, 0.1, iterations=3).numpy().copy()
        mw.set_num_threads(1)
        np.testing.assert_array_equal(solver.solve(case.tasks, 0.1, iterations=3).numpy(), shared)
    finally:
        mw.set_num_threads()


@pytest.mark.parametrize("lanes", [4, 8])
def test_the_lane_width_changes_only_rounding(monkeypatch, lanes):
    case = arm("cpu", spread=2.0)
    expected = mw.ConstrainedSolver(case.configuration).solve(case.tasks, 1.0).numpy()
    monkeypatch.setenv("GLASS_LANES", str(lanes))
    found = mw.ConstrainedSolver(case.configuration).solve(case.tasks, 1.0).numpy()
    np.testing.assert_allclose(found, expected, atol=1e-5)


@every_backend
def test_it_compiles_for_sm_90(kind, tmp_path):
    case = arm("cpu")
    solver = mw.make_solver(case.configuration, kind)
    binary = solver.compile_for_cuda(case.tasks, tmp_path)
    assert "sm90" in binary.name and binary.read_bytes().startswith(b"\x7fELF")


def test_ticks_allocate_nothing_that_stays(device):
    case = arm(device)
    solver = mw.ConstrainedSolver(case.configuration)
    target = case.configuration.get_transform_frame_to_world("tool", "site").numpy().copy()

    def memory_after(ticks):
        for i in range(ticks):
            case.tasks[0].set_target(target)
            solver.step(case.tasks, 0.01 + 1e-6 * i)
        gc.collect()
        sys._clear_type_cache()  # It keeps the names of attributes that Warp looks up.
        return tracemalloc.get_traced_memory()[0]

    solver.compile(case.tasks)
    tracemalloc.start()
    try:
        # A leak grows in both runs. Python may rebuild a table of its own in one, such as that of
        # ctypes' array types, and the new table counts while the old one was never traced.
        start, middle, end = memory_after(100), memory_after(3000), memory_after(3000)
        assert min(middle - start, end - middle) < 3000
    finally:
        tracemalloc.stop()


@every_backend
def test_solve_ik_never_moves_the_configuration(kind):
    case = arm("cpu")
    solver = mw.make_solver(case.configuration, kind)
    assert solver.name == kind and solver.supports_limits == (kind == "constrained")
    velocity = mw.solve_ik(case.configuration, case.tasks, 0.1, solver=solver).numpy().copy()
    np.testing.assert_array_equal(case.configuration.q.numpy(), case.q)
    np.testing.assert_array_equal(solver.solve_and_integrate(case.tasks, 0.1).numpy(), velocity)


def test_the_shortcuts_pick_their_solver():
    case = arm("cpu", spread=3.0, distance=1.0)
    lower, upper = case.model.jnt_range.T

    def stays_inside(**limits):
        q = case.q + mw.solve_ik(case.configuration, case.tasks, 1.0, **limits).numpy()
        return np.all((q > lower - 1e-6) & (q < upper + 1e-6))

    assert stays_inside(limits=None) and not stays_inside() and not stays_inside(limits=[])
    case = arm("cpu")
    q = mw.solve_ik_iterations(case.configuration, case.tasks, 0.1, iterations=200)
    np.testing.assert_allclose(q.numpy(), case.goal, atol=1e-3)


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda c, t: mw.make_solver(c, "newton"), "dls, lm, lbfgs, constrained"),
        (lambda c, t: mw.make_solver(c, "lm", limits=[]), "cannot honour limits"),
        (lambda c, t: mw.make_solver(c, "dls", history=3), "no option 'history'"),
        (lambda c, t: mw.make_solver(c, "lbfgs", history=0), "history"),
        (lambda c, t: mw.make_solver(c, "lbfgs", line_search=()), "line_search"),
        (lambda c, t: mw.make_solver(c, "constrained", admm_iters=0), "admm_iters"),
        (lambda c, t: mw.make_solver(c, joints=["elbow"]), "joint4"),
        (lambda c, t: mw.DLSSolver(c).step(t, 0.0), "dt"),
        (lambda c, t: mw.DLSSolver(c).step(t, np.nan), "dt"),
        (lambda c, t: mw.DLSSolver(c).step(t, 0.1, iterations=0), "iterations"),
        (lambda c, t: mw.DLSSolver(c).step(t, 0.1, damping=-1), "damping"),
        (lambda c, t: mw.DLSSolver(c).step([t], 0.1), "list of tasks"),
        (lambda c, t: mw.DLSSolver(mw.Configuration(c.model)).step(t, 0.1), r"\(1, 7\)"),
        (lambda c, t: mw.solve_ik(c, t, 0.1, solver=mw.LMSolver(c), limits=None), "not both"),
        (
            lambda c, t: mw.solve_ik(mw.Configuration(c.model), t, 1, solver=mw.LMSolver(c)),
            "another",
        ),
        (lambda c, t: mw.ConstrainedSolver(c, [mw.ConfigurationLimit(robot("zoo"))]), "dofs"),
    ],
)
def test_bad_input_is_refused(call, says):
    case = arm("cpu")
    with pytest.raises(mw.MinkWarpError, match=says) as raised:
        call(case.configuration, case.tasks)
    assert isinstance(raised.value, ValueError)


def test_strong_tasks_do_not_drown_weak_ones(device):
    case = Case(robot("humanoid"), STACKS["humanoid"], device, distance=0.03)
    for task, cost in zip(case.tasks, (200.0, 200.0, 1.0, 200.0, 1e-3)):
        task.set_cost(cost)
    case.tasks[-1].set_target(case.q + 0.3)
    mw.DLSSolver(case.configuration).solve_and_integrate(case.tasks, 1.0, iterations=50)
    hand = case.tasks[2].compute_error(case.configuration).numpy()
    # The floor, about 4e-5, pulls 0.3 rad against a hand whose softest direction is about 0.05.
    assert np.median(np.abs(hand).max(axis=1)) < 2 * 4e-5 * 0.3 / 0.05
