"""Robots as their makers ship them."""

import mink
import mujoco
import numpy as np
import pytest
from solver_support import Case, relative_errors

import mink_warp_ros as mw

pytestmark = pytest.mark.filterwarnings("ignore::mink_warp_ros.exceptions.ModelWarning")


def arm(lib, model):
    return [lib.FrameTask("attachment_site", "site", 1.0, 1.0), lib.PostureTask(model, 0.1)]


def whole_body(lib, model):
    sites = ("left_palm", "right_palm", "left_foot", "right_foot")
    limbs = [lib.FrameTask(site, "site", 2.0, 1.0) for site in sites]
    return [*limbs, lib.ComTask(2.0), lib.PostureTask(model, 0.3)]


@pytest.mark.parametrize(("name", "stack"), [("panda", arm), ("ur5e", arm), ("g1", whole_body)])
def test_steps_match_mink(shared_robots, name, stack):
    model = mw.load_model(shared_robots / "mjcf" / f"{name}.xml")
    case = Case(model, stack, distance=0.05)
    uncoupled = slice(7 if name == "panda" else None)
    step = mw.DLSSolver(case.configuration).solve(case.tasks, 1.0).numpy()
    np.testing.assert_allclose(step[:, uncoupled], case.mink_steps()[:, uncoupled], atol=1e-4)

    speeds = {model.joint(j).name: 0.03 for j in np.flatnonzero(model.jnt_type == 3)}
    ours, theirs = (
        [k.ConfigurationLimit(model), k.VelocityLimit(model, speeds)] for k in (mw, mink)
    )
    step = mw.ConstrainedSolver(case.configuration, ours).solve(case.tasks, 1.0).numpy()
    exact = case.mink_steps(limits=theirs)
    assert relative_errors(step[:, uncoupled], exact[:, uncoupled]).max() < 0.01


def test_cassies_loops_stay_closed_through_a_squat(shared_robots, device):
    model = mw.load_model(shared_robots / "mjcf" / "cassie.xml")
    configuration = mw.Configuration(model, device=device)
    pelvis, *feet = (
        mw.FrameTask(body, "body", 100.0, 10.0)
        for body in ("cassie-pelvis", "left-foot", "right-foot")
    )
    posture = mw.PostureTask(model, 0.5)
    for task in (pelvis, *feet, posture):
        task.set_target_from_configuration(configuration)
    tasks = [pelvis, *feet, posture, mw.EqualityConstraintTask(model, 500.0)]
    standing = configuration.get_transform_frame_to_world("cassie-pelvis", "body").numpy()[0].copy()
    solver, data = mw.DLSSolver(configuration), mujoco.MjData(model)
    for depth in 0.3 * np.sin(np.linspace(0, np.pi, 200)) ** 2:
        pelvis.set_target(standing - depth * np.eye(7)[6])
        solver.step(tasks, 0.01)
        data.qpos = configuration.q.numpy()[0]
        mujoco.mj_fwdPosition(model, data)
        gaps = data.efc_pos[data.efc_type == mujoco.mjtConstraint.mjCNSTR_EQUALITY].reshape(4, 3)
        assert np.linalg.norm(gaps, axis=1).max() < 1e-3
        assert data.body("cassie-pelvis").xpos[2] == pytest.approx(standing[6] - depth, abs=5e-3)
