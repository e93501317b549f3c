"""Copies of solvers, scenes and planners, in this process and in others; and Ctrl-C."""

import copy
import multiprocessing
import pickle
import signal
import sys
import threading
import time

import numpy as np
import pytest
from planning_support import ARM, HOME, arm_planner, poses_of, turned
from solver_support import Case, arm_stack

import mink_warp_ros as mw
from glass_kernels import jit

TETRAHEDRON = 0.1 * np.eye(4, 3), [[0, 1, 2], [0, 3, 1], [0, 2, 3], [1, 3, 2]]


def steps(solver, tasks):
    before = solver.v.numpy().copy(), solver.error.numpy().copy()
    velocity = solver.solve_and_integrate(tasks, 0.02, iterations=3).numpy()
    return [*before, velocity.copy(), solver.configuration.q.numpy().copy()]


def queries(scene, rows):
    found = [scene.clearance(rows), scene.is_free(rows)]
    scene.add_mesh("later", (0.3, 0.2, 0.5), TETRAHEDRON, scale=2.0)
    scene.remove("cloud")
    return [*found, scene.clearance(rows)]


def solutions(solver, poses):
    return [*solver.solve(poses), *solver.solve(poses[0], HOME)]


def motions(planner, pose):
    moves = planner.to_joints(turned(1.0), turned(-1.0)), planner.to_pose(turned(1.0), pose)
    return [move.trajectory.knots for move in moves]


def stepping(kind, device="cpu"):
    """A solver under way, whose q, targets and previous velocity were each set from one row."""
    case = Case(ARM, arm_stack, device, distance=0.5)
    case.configuration.update(HOME)
    case.tasks[0].gain = np.linspace(0.2, 1.0, 19)
    case.tasks[1].set_target(HOME)
    case.configuration.array(case.tasks[1].target).assign(np.float32(case.goal))
    accelerations = {f"joint{i}": 5.0 for i in range(1, 8)}
    limits = [mw.VelocityLimit(ARM), mw.AccelerationLimit(ARM, accelerations)]
    options = {"limits": limits} if kind == "constrained" else {}
    solver = mw.make_solver(case.configuration, kind, **options)
    solver.step(case.tasks, 0.02)
    return steps, (solver, case.tasks)


@pytest.fixture
def jobs():
    """Functions and their arguments. The scene's come last, since they edit it."""
    planner, rows = arm_planner(), np.random.default_rng(0).uniform(*ARM.jnt_range.T, (64, 7))
    scene, poses = planner.collisions, poses_of(ARM, "tool", [turned(-1.0), turned(-1.5)])
    scene.add_box("blade", (0.55, 0, 0.45), (0.3, 5e-4, 0.3))
    scene.add_mesh("mesh", (-0.4, 0.2, 0.4), TETRAHEDRON)
    scene.add_points("cloud", [[-0.3, -0.3, z] for z in np.linspace(0, 1, 30)])
    scene.add_sphere("held", poses[0], 0.02)
    scene.attach("held", ARM.body(ARM.site("tool").bodyid[0]).name, turned(-1.0))
    planner.seed, solver = 5, mw.PoseSolver(ARM, "tool", seed=3)
    planner.compile()
    solver.compile()
    others = (solutions, (solver, poses)), (motions, (planner, poses[0])), (queries, (scene, rows))
    return [*map(stepping, mw.SOLVERS), *others]


def assert_same(found, expected):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_array_equal(a, b)


def call(function, arguments):
    return function(*arguments)


def test_a_spawned_process_gets_what_this_one_does(jobs):
    expected = [call(*job) for job in copy.deepcopy(jobs)]  # which leaves the originals alone
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        there = pool.starmap(call, jobs, chunksize=len(jobs))
    for job, copied, spawned in zip(jobs, expected, there):
        here = call(*job)
        assert_same(copied, here)
        assert_same(spawned, here)


def test_a_copy_is_reset_by_itself(device):
    _, (solver, tasks) = stepping("constrained", device)
    other, own_tasks = pickle.loads(pickle.dumps((solver, tasks)))
    assert_same(steps(other, own_tasks), steps(solver, tasks))
    other.reset(np.ones(19, bool))
    assert not other.v.numpy().any() and solver.v.numpy().any(axis=1).all()
    with pytest.raises(ValueError, match="read-only"):
        own_tasks[0].cost[0] = 2.0


def pickled(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickled])
def test_a_copy_refuses_an_edit_that_its_kernel_would_miss(duplicate):
    limit, solver = duplicate((mw.VelocityLimit(ARM), mw.PoseSolver(ARM, "tool", offset=[0, 0, 1])))
    for array in (limit.max_velocity, solver.offset):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0.1


def test_a_pose_solver_that_was_given_a_warp_device_is_pickled():
    solver = mw.PoseSolver(ARM, "tool", device=jit.get_device("cpu"))
    pose = [0, 1, 0, 0, 0.4, 0, 0.4]
    assert_same(pickled(solver).solve(pose), solver.solve(pose))


def test_a_shallow_copy_of_a_limit_leaves_the_original_alone():
    (_, (solver, tasks)), (_, untouched) = stepping("constrained"), stepping("constrained")
    velocity, acceleration = map(copy.copy, solver.limits)
    velocity.max_velocity, acceleration.gain = 0.01 * velocity.max_velocity, 0.01
    acceleration.set_velocity(np.ones(7))
    assert_same(steps(solver, tasks), steps(*untouched))
    assert velocity.model is ARM


def test_a_copy_resets_the_limits_that_solve_ik_has_used():
    _, (solver, tasks) = stepping("constrained")
    original, limits, mask = solver.configuration, solver.limits, np.arange(19) % 2 == 0
    mw.solve_ik(original, tasks, 0.02, "daqp", limits=limits)
    configuration, (_, acceleration) = copy.deepcopy(pickled((original, limits)))
    configuration.reset(mask)
    assert (configuration.array(acceleration.velocity).numpy().any(axis=1) == ~mask).all()
    assert original.array(limits[1].velocity).numpy().any(axis=1).all()


def interrupt(call):
    """Press Ctrl-C once `call` has handed its launch over. Unheard, it would run for hours."""
    ended, main = threading.Event(), threading.get_ident()

    def launching():
        return sys._current_frames()[main].f_code.co_name == "_on_worker"

    def press():
        while not ended.wait(0.05):
            if launching():
                time.sleep(0.05)
                return signal.pthread_kill(main, signal.SIGINT)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    presser = threading.Thread(target=press)
    presser.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        ended.set()
        presser.join()
        signal.signal(signal.SIGINT, usual)


@pytest.mark.parametrize("kind", mw.SOLVERS)
def test_ctrl_c_ends_a_long_solve_and_the_next_one_is_whole(kind):
    case = Case(ARM, arm_stack, count=1)
    configuration = mw.Configuration(ARM, case.q, 100_000, "cpu")
    solver = mw.make_solver(configuration, kind, tolerance=0.0)
    expected = solver.solve(case.tasks, 1.0, iterations=2).numpy().copy()
    interrupt(lambda: solver.solve_and_integrate(case.tasks, 1.0, iterations=1_000_000))
    assert np.isfinite(configuration.q.numpy()).all()
    assert not solver.converged.numpy().any()
    configuration.update(case.q)
    np.testing.assert_array_equal(solver.solve(case.tasks, 1.0, iterations=2).numpy(), expected)


@pytest.mark.parametrize("in_a_batch", [False, True])
def test_ctrl_c_ends_a_hopeless_search_and_the_next_one_works(in_a_batch):
    planner = arm_planner()
    scene = planner.collisions
    for side in (-1, 1):
        scene.add_box(f"wall {side}", (side * 2.12, 0, 0), (2, 5e-4, 3))
    scene.add_box("lintel", (0, 0, 2.42), (0.2, 5e-4, 2))
    left, right = (np.array([angle, 1.2, 0, -1, 0, 1.5, 0]) for angle in (1.57, -1.57))
    planner.timeout = 1e5
    plan, goal = (
        (planner.to_joints_batch, [right] * 99) if in_a_batch else (planner.to_joints, right)
    )
    interrupt(lambda: plan(left, goal))
    assert arm_planner().to_joints_batch(left, [right] * 4)[3].success
    assert arm_planner().to_joints(left, right).success
