import copy

import mink
import mujoco
import numpy as np
import pytest
from solver_support import Case, loops_stack, near, robot

import glass_kernels as glass
import mink_warp_ros as mw
from glass_kernels import jit

TASKS = {
    "frame": ("zoo", lambda k, m: k.FrameTask("tip", "site", [1, 2, 3], 0.5, 0.7, 0.3)),
    "relative": ("zoo", lambda k, m: k.RelativeFrameTask("tip", "site", "tail", "body", 2, 1)),
    "posture": ("zoo", lambda k, m: k.PostureTask(m, np.arange(m.nv))),
    "damping": ("zoo", lambda k, m: k.DampingTask(m, 2.0)),
    "com": ("humanoid", lambda k, m: k.ComTask([1, 2, 0])),
    "look_at": ("zoo", lambda k, m: k.LookAtTask("knob", "geom", (1, 2, 0), 2.0)),
    "axis": ("zoo", lambda k, m: k.AxisAlignTask("tip", "site", gain=0.5, lm_damping=1.0)),
    "equality": ("loops", lambda k, m: loops_stack(k, m)[0]),
}


@pytest.mark.parametrize("name", TASKS)
def test_error_jacobian_and_residual_match_mink(device, name):
    model, make = robot(TASKS[name][0]), TASKS[name][1]
    case = Case(model, lambda lib, m: [make(lib, m)], device, spread=0.3, distance=0.5)
    error, jacobian, cost = (
        a.numpy() for a in case.tasks[0].error_jacobian_cost(case.configuration)
    )
    rows, rhs, mu = (a.numpy() for a in case.tasks[0].compute_residual(case.configuration))
    for w in range(len(case.q)):
        configuration, (task,) = case.in_mink(w)
        np.testing.assert_array_equal(cost, task.cost.astype(np.float32))
        np.testing.assert_allclose(error[w], task.compute_error(configuration), atol=1e-5)
        np.testing.assert_allclose(jacobian[w], task.compute_jacobian(configuration), atol=1e-5)
        objective = task.compute_qp_objective(configuration)
        hessian = rows[w].T @ rows[w] + mu[w] * np.eye(model.nv)
        np.testing.assert_allclose(hessian, objective.H, rtol=1e-5, atol=1e-4)
        np.testing.assert_allclose(-rows[w].T @ rhs[w], objective.c, rtol=1e-5, atol=1e-4)


def test_joint_limit_task_measures_the_excess(device):
    model = robot("zoo")
    task = mw.JointLimitTask(model, min_distance_from_limits=0.1)
    q, expected = model.qpos0.copy(), np.zeros(model.nv)
    for name, value, excess in (("skew", 2.5, 0.6), ("rail", -0.25, -0.05), ("spin", 9.0, 0.0)):
        q[model.joint(name).qposadr], expected[model.joint(name).dofadr] = value, excess
    configuration = mw.Configuration(model, q, device=device)
    np.testing.assert_allclose(task.compute_error(configuration).numpy()[0], expected, atol=1e-6)
    diagonal = np.zeros(model.nv)
    diagonal[[model.joint(name).dofadr[0] for name in ("skew", "rail", "wag")]] = 1
    np.testing.assert_array_equal(
        task.compute_jacobian(configuration).numpy()[0], np.diag(diagonal)
    )


class Everything(mw.TargetedTask):
    k, target_width = 4, 1
    power = mw.Setting()

    def error(self, robot):
        tip, tail = robot.pose("tip"), robot.pose("tail", "body")
        gap = [a - b for a, b in zip(tip.position, tail.position)]
        return [
            jit.sqrt(sum(x * x for x in gap)) - self.target.load()[0],
            glass.so3_log(tip.rotation)[1] * jit.exp(self.power * robot.joint("skew")),
            robot.center_of_mass[2] * tail.rotation[0, 1] + tip.position[0],
            robot.q[0] * robot.q[4] + robot.q[-3],
        ]


def test_a_users_task_gets_its_jacobian_derived(device):
    model, h = robot("zoo"), 2e-3
    task = Everything()
    task.power = 0.5
    task.set_target([0.2])
    q = near(model, model.qpos0, 0.5, 1, seed=1)[0]
    nudged = np.tile(q, (2 * model.nv, 1))
    for row, step in zip(nudged, np.r_[np.eye(model.nv), -np.eye(model.nv)]):
        mujoco.mj_integratePos(model, row, step, h)
    errors = task.compute_error(mw.Configuration(model, nudged, len(nudged), device)).numpy()
    jacobian = task.compute_jacobian(mw.Configuration(model, q, device=device)).numpy()[0]
    differences = (errors[: model.nv] - errors[model.nv :]).T / (2 * h)
    np.testing.assert_allclose(jacobian, differences, atol=3e-4)
    assert np.abs(jacobian).max(axis=1).min() > 0.1


def test_a_target_is_copied_and_normalised(device):
    configuration = mw.Configuration(robot("arm"), nworld=2, device=device)
    task = mw.FrameTask("tool", "site", 1.0, 1.0)
    pose = mink.SE3.exp(np.arange(6.0) / 5).wxyz_xyz
    task.set_target(mw.SE3(pose))
    expected = task.compute_error(configuration).numpy().copy()
    typed = pose * np.r_[[-3.0] * 4, 1, 1, 1]
    task.set_target(typed)
    typed[:] = 1
    np.testing.assert_allclose(task.compute_error(configuration).numpy(), expected, atol=1e-6)


def test_one_task_serves_batches_of_different_sizes(device):
    model = robot("arm")
    task = mw.PostureTask(model, 1.0)
    task.set_target(np.ones(7))
    small, large = (mw.Configuration(model, np.zeros(7), n, device) for n in (2, 40))
    for target, configuration in enumerate((small, large, small, large), 1):
        task.set_target(np.full(7, target))
        assert (task.compute_error(configuration).numpy() == -target).all()
    task.set_target(np.zeros((40, 7)))
    with pytest.raises(mw.InvalidTarget, match=r"\(2, 7\), not \(40, 7\)"):
        task.compute_error(small)


def frame(**changes):
    return mw.FrameTask(
        **{"frame_name": "tool", "frame_type": "site", "position_cost": 1, "orientation_cost": 1}
        | changes
    )


@pytest.mark.parametrize(
    ("call", "error", "says"),
    [
        (lambda c: frame(position_cost=-1), mw.TaskDefinitionError, r"\[0, "),
        (lambda c: frame(position_cost=np.nan), mw.TaskDefinitionError, "nan"),
        (lambda c: frame(orientation_cost=[1, 2]), mw.TaskDefinitionError, r"\(3,\)"),
        (lambda c: frame(gain=1.5), mw.InvalidGain, r"\[0, 1\]"),
        (lambda c: frame(lm_damping=-1), mw.InvalidDamping, "lm_damping"),
        (lambda c: frame(frame_type="link"), mw.UnsupportedFrame, "site"),
        (lambda c: frame(frame_name="hand").compute_error(c), mw.InvalidFrame, "tool"),
        (lambda c: frame().compute_error(c), mw.TargetNotSet, "FrameTask"),
        (lambda c: frame().set_target(np.ones(6)), mw.InvalidTarget, r"\(7,\)"),
        (lambda c: frame().set_target([0, 0, 0, 0, 1, 2, 3]), mw.InvalidTarget, "zero quaternion"),
        (lambda c: frame().set_target(np.ones((3, 7)), configuration=c), mw.InvalidTarget, "2, 7"),
        (lambda c: mw.PostureTask(c.model, [1, 2]), mw.TaskDefinitionError, r"\(7,\)"),
        (lambda c: mw.DampingTask(robot("zoo"), 1).compute_error(c), mw.TaskDefinitionError, "7"),
        (lambda c: mw.LookAtTask("tool", "site", (0, 0, 0)), mw.TaskDefinitionError, "axis"),
        (
            lambda c: mw.AxisAlignTask("tool", "site").set_target([0, 0, 0]),
            mw.InvalidTarget,
            "zero",
        ),
        (lambda c: mw.EqualityConstraintTask(c.model, 1), mw.TaskDefinitionError, "no active"),
        (
            lambda c: mw.EqualityConstraintTask(robot("loops"), 1, ["x"]),
            mw.InvalidConstraint,
            "cam",
        ),
        (
            lambda c: mw.EqualityConstraintTask(robot("loops"), 1, [4]),
            mw.InvalidConstraint,
            "active",
        ),
    ],
)
def test_bad_input_says_what_was_expected(call, error, says):
    with pytest.raises(error, match=says):
        call(mw.Configuration(robot("arm"), nworld=2))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_of_a_task_is_its_own(duplicate):
    configuration, task = (
        mw.Configuration(robot("arm"), np.zeros(7)),
        mw.PostureTask(robot("arm"), 1),
    )
    task.set_target(np.ones(7))
    other = duplicate(task)
    other.gain = 0.5
    assert (other.compute_residual(configuration)[1].numpy() == 0.5).all()
    other.set_target(np.zeros(7))
    assert (task.compute_residual(configuration)[1].numpy() == 1.0).all()
