"""The constrained solver against an exact QP solver, and each limit over time."""

import mink
import numpy as np
import pytest
from solver_support import STACKS, Case, arm_stack, near, relative_errors, robot

import mink_warp_ros as mw
from mink_warp_ros.model.metadata import velocity_limits

DT = 0.02


def speeds(model, value):
    kinds = {model.joint(j).name: model.jnt_type[j] for j in range(model.njnt)}
    return {name: [value] * 3 if kind == 1 else value for name, kind in kinds.items() if kind}


def stock_limits(lib, model, speed):
    return [lib.ConfigurationLimit(model, 0.9), lib.VelocityLimit(model, speeds(model, speed))]


class Rows(mink.Limit):
    def __init__(self, G, h):
        self.constraint = mink.limits.Constraint(G, h)

    def compute_qp_inequalities(self, configuration, dt):
        return self.constraint


def assert_exact(case, ours, theirs, **options):
    step = (
        DT * mw.ConstrainedSolver(case.configuration, ours, **options).solve(case.tasks, DT).numpy()
    )
    exact = case.mink_steps(DT, theirs)
    assert relative_errors(case.mink_steps(), exact).max() > 0.1, "the limits must matter"
    assert relative_errors(step, exact).max() < 0.01
    return step


def weak_posture(lib, model):
    return [lib.FrameTask("tool", "site", 1.0, 1.0), lib.PostureTask(model, 1e-2)]


@pytest.mark.parametrize("speed", [0.5, 5.0, 500.0])
@pytest.mark.parametrize("name", STACKS)
def test_boxes_give_the_exact_step(device, name, speed):
    stack, count = (weak_posture, 300) if name == "arm" else (STACKS[name], 40)
    case = Case(robot(name), stack, device, count, spread=1.5, distance=0.3)
    assert_exact(case, *(stock_limits(lib, case.model, speed) for lib in (mw, mink)))


@pytest.mark.parametrize("name", STACKS)
def test_steps_that_start_from_the_last_stay_exact_when_targets_and_bounds_jump(device, name):
    stack, count = (weak_posture, 64) if name == "arm" else (STACKS[name], 16)
    case = Case(robot(name), stack, device, count, spread=1.5, distance=0.3)
    limits = stock_limits(mw, case.model, 0.5)
    solver, bounded = mw.ConstrainedSolver(case.configuration, limits), limits[1].max_velocity < 9
    for tick, speed in enumerate([0.5, 0.5, 0.5, 0.5, 3.0, 3.0, 500.0, 0.5, 0.5]):
        if tick in (3, 5, 7):
            case.goal = near(case.model, case.q, 0.3, count, seed=tick)
            there = mw.Configuration(case.model, case.goal, count, device)
            for task in case.tasks:
                if isinstance(task, mw.TargetedTask):
                    task.set_target_from_configuration(there)
        limits[1].max_velocity = np.where(bounded, speed, np.inf)
        step = DT * solver.step(case.tasks, DT).numpy()
        exact = case.mink_steps(DT, stock_limits(mink, case.model, speed))
        assert relative_errors(step, exact).max() < 0.01
        case.q = case.configuration.q.numpy().astype(float)


@pytest.mark.parametrize("options", [{"admm_iters": 1}, {"rho_scale": 100.0, "alpha": 1.0}, {}])
@pytest.mark.parametrize("use_inequalities", [False, True])
def test_admm_settings_leave_the_result_alone(device, options, use_inequalities):
    options = options | {"use_inequalities": use_inequalities}
    case = Case(robot("arm"), weak_posture, device, 100, spread=1.5, distance=0.3)
    assert_exact(case, *(stock_limits(lib, case.model, 5.0) for lib in (mw, mink)), **options)


@pytest.mark.parametrize("name", STACKS)
def test_rows_give_the_exact_step_and_boxes_stay_exact(device, name):
    stack, count = (weak_posture, 300) if name == "arm" else (STACKS[name], 40)
    case = Case(robot(name), stack, device, count, distance=0.3)
    rng = np.random.default_rng(5)
    G, h = rng.normal(size=(3, case.model.nv)) * [[1], [30], [0.02]], np.array([0.02, 0.0, 0.001])
    ours = [*stock_limits(mw, case.model, 8.0), mw.LinearInequalityLimit(G, h)]
    step = assert_exact(case, ours, [*stock_limits(mink, case.model, 8.0), Rows(G, h)])
    assert ((step @ G.T - h) / np.linalg.norm(G, axis=1)).max() < 1e-5
    assert np.all(np.abs(step) <= DT * ours[1].max_velocity * (1 + 2e-7))


def test_rows_that_cannot_be_met_leave_the_boxes_exact(device):
    case = Case(robot("arm"), weak_posture, device)
    G = np.ones((3, 7)) * [[1], [1], [2]]
    limits = [stock_limits(mw, case.model, 1.0)[1], mw.LinearInequalityLimit(G, [-5, -5, -10])]
    velocity = mw.ConstrainedSolver(case.configuration, limits).solve(case.tasks, DT).numpy()
    np.testing.assert_allclose(velocity, -1.0, rtol=1e-6)


def test_ball_and_free_joints_are_limited_as_in_mink(device):
    def stack(lib, model):
        tip, base = lib.FrameTask("tip", "site", 1, 1), lib.FrameTask("base", "body", 0.5, 0.5)
        return [tip, base, lib.PostureTask(model, 0.3)]

    def limits(lib):
        base = lib.FreeJointVelocityLimit(case.model, [1.0, 4.0, 9.0], 6.0)
        return [*stock_limits(lib, case.model, 20.0), base]

    case = Case(robot("zoo"), stack, device, 60, spread=0.25, distance=0.5)
    assert_exact(case, limits(mw), limits(mink))


def test_a_frame_task_alone_gets_the_least_cost(device):
    case = Case(robot("arm"), lambda k, m: weak_posture(k, m)[:1], device, 200, 1.5, 0.3)
    solver = mw.ConstrainedSolver(case.configuration, stock_limits(mw, case.model, 10.0))
    e, J, _ = (a.numpy() for a in case.tasks[0].error_jacobian_cost(case.configuration))
    exact = case.mink_steps(DT, stock_limits(mink, case.model, 10.0), damping=1e-9)
    ours, best = (
        np.linalg.norm(np.einsum("wij,wj->wi", J, step) + e, axis=1)
        for step in (DT * solver.solve(case.tasks, DT).numpy(), exact)
    )
    assert np.all(ours < best + 1e-3 * np.linalg.norm(e, axis=1))


def test_a_start_outside_the_limits_returns_at_bounded_speed(device):
    case = Case(robot("arm"), arm_stack, device, count=2)
    lower, upper = case.model.jnt_range.T
    case.configuration.update(np.array([lower - 1.0, upper + 1.0]))
    limits = [mw.ConfigurationLimit(case.model), mw.VelocityLimit(case.model)]
    solver = mw.ConstrainedSolver(case.configuration, limits)
    most = np.array(list(velocity_limits(case.model).values()))
    np.testing.assert_allclose(solver.step(case.tasks, DT).numpy(), [most, -most], rtol=1e-6)
    for _ in range(40):
        assert np.all(np.abs(solver.step(case.tasks, DT).numpy()) <= most * (1 + 1e-6))
    q = case.configuration.q.numpy()
    assert np.all((q >= lower - 1e-6) & (q <= upper + 1e-6))


def test_acceleration_holds_and_joints_brake_in_time(device):
    model, rng = robot("arm"), np.random.default_rng(2)
    lower, upper = model.jnt_range.T
    configuration = mw.Configuration(model, rng.uniform(lower, upper, (32, 7)), 32, device)
    task = mw.PostureTask(model, 1.0)
    limits = [mw.AccelerationLimit(model, speeds(model, 5.0)), *stock_limits(mw, model, 2.0)]
    limits[0].gain = limits[1].gain
    solver = mw.ConstrainedSolver(configuration, limits)
    previous = 0.0
    for tick in range(600):
        if tick in (0, 40, 100, 300):
            goal = rng.choice([-10.0, 10.0], (32, 7))
            task.set_target(goal)
        velocity = solver.step([task], DT).numpy().copy()
        q = configuration.q.numpy()
        assert np.abs(velocity - previous).max() <= 5.0 * DT + 1e-4
        assert np.abs(velocity).max() <= 2.0 + 1e-6
        assert np.all((q >= lower - 1e-6) & (q <= upper + 1e-6))
        previous = velocity
    np.testing.assert_allclose(q, goal.clip(lower, upper), atol=1e-5)


def test_each_world_has_its_own_step_bounds(device):
    case = Case(robot("arm"), arm_stack, device, count=3)
    bounds = mw.StepBounds(case.model)
    bounds.set_bounds(np.outer([-9, 0.01, 0.2], np.ones(7)), np.outer([9, 0.01, 0.1], np.ones(7)))
    step = mw.ConstrainedSolver(case.configuration, [bounds]).solve(case.tasks, 1.0).numpy()
    np.testing.assert_allclose(step, [case.mink_steps()[0], [0.01] * 7, [0] * 7], atol=1e-5)


@pytest.mark.parametrize(
    ("call", "error", "says"),
    [
        (lambda m: mw.ConfigurationLimit(m, gain=0), mw.InvalidGain, r"\(0, 1\]"),
        (lambda m: mw.ConfigurationLimit(m, 1, 0.5), mw.LimitDefinitionError, "rail"),
        (lambda m: mw.VelocityLimit(m, {"elbow": 1}), mw.LimitDefinitionError, "skew"),
        (lambda m: mw.VelocityLimit(m, {"skew": -1}), mw.LimitDefinitionError, "0 or more"),
        (lambda m: mw.VelocityLimit(m, {"root": 1}), mw.LimitDefinitionError, "FreeJoint"),
        (lambda m: mw.VelocityLimit(m, {"ball": [1, 2]}), mw.LimitDefinitionError, r"\(3,\)"),
        (lambda m: mw.FreeJointVelocityLimit(m), mw.LimitDefinitionError, "max_linear"),
        (lambda m: mw.FreeJointVelocityLimit(m, 1, 1, "skew"), mw.LimitDefinitionError, "root"),
        (lambda m: mw.LinearInequalityLimit([[1, 2]], [1, 2]), mw.LimitDefinitionError, "shape"),
        (lambda m: mw.LinearInequalityLimit([[np.nan]], [1]), mw.LimitDefinitionError, "finite"),
    ],
)
def test_bad_limits_are_refused(call, error, says):
    with pytest.raises(error, match=says):
        call(robot("zoo"))


def test_an_acceleration_limit_does_not_make_the_arm_swing(device):
    case = Case(robot("arm"), weak_posture, device, count=64, spread=0.1, distance=0.3)
    limits = [
        *stock_limits(mw, case.model, 2.0),
        mw.AccelerationLimit(case.model, speeds(case.model, 5.0)),
    ]
    solver = mw.ConstrainedSolver(case.configuration, limits)
    solver.step(case.tasks, 1e-3)
    assert not solver.converged.numpy().any(), "a step that is small by force has not converged"
    least = solver.error.numpy().copy()
    for _ in range(250):
        solver.step(case.tasks, 0.01)
        assert np.all(solver.error.numpy() < least + 2e-3)
        least = np.minimum(least, solver.error.numpy())
    assert solver.converged.numpy().all() and least.max() < 1e-4


def test_a_ball_joint_brakes_for_its_limit(device):
    model = robot("zoo")
    ball = slice(model.joint("ball").qposadr[0], model.joint("ball").qposadr[0] + 4)
    configuration, task = mw.Configuration(model, device=device), mw.PostureTask(model, 1.0)
    goal = model.qpos0.copy()
    goal[ball] = mink.SO3.exp(np.array([2.0, 1.0, -0.5])).wxyz
    task.set_target(goal)
    limits = [mw.ConfigurationLimit(model), mw.AccelerationLimit(model, {"ball": 5.0})]
    solver, angles = mw.ConstrainedSolver(configuration, limits), []
    for _ in range(200):
        solver.step([task], 0.01)
        angles.append(2 * np.arccos(configuration.q.numpy()[0, ball][0]))
    assert max(angles) < 0.801 and angles[-1] > 0.799


def test_a_bound_that_the_kernel_would_not_see_is_refused():
    limit = mw.ConfigurationLimit(robot("zoo"))
    limit.upper = 0.5 * limit.upper
    with pytest.raises(mw.LimitDefinitionError, match="build another"):
        limit.upper = np.ones(limit.nv)
    with pytest.warns(UserWarning, match="limits nothing"):
        mw.VelocityLimit(robot("zoo"))
