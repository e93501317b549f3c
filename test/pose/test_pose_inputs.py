"""The forms that targets may take, what is refused, and the path that a GPU takes."""

import runpy
from pathlib import Path

import mink
import numpy as np
import pytest
import warp as wp
from pose_support import check, errors, reachable, same, solver_for

import mink_warp_ros as mw
from mink_warp_ros.pose import inputs


def test_every_form_of_the_same_targets_gives_the_same_result():
    solver = solver_for("arm")
    q0, targets = reachable(solver, 20)
    q0, rows = q0[3], targets[:, 0]
    expected = solver.solve(targets, q0)
    wide = np.hstack([rows, rows])
    forms = rows, rows.tolist(), np.asfortranarray(rows), wide[:, 7:], rows.astype(">f8")
    for form in (*forms, wp.array(rows, device="cpu"), rows * ([-4] * 4 + [1] * 3)):
        assert same(solver.solve(form, q0.tolist()), expected)
    assert same(solver.solve(rows, np.broadcast_to(q0, (20, 7))), expected)

    one = solver.solve(targets[:1], q0)
    assert [a.shape for a in one] == [(1, 7), (1,), (1,), (1,)]
    for form in (rows[0], rows[:1], tuple(rows[0]), mw.SE3(rows[0]), mink.SE3(rows[0])):
        np.testing.assert_allclose(solver.solve(form, q0[None]).q, one.q, atol=1e-4)


def test_a_later_call_leaves_an_earlier_result_alone():
    solver = solver_for("arm")
    _, targets = reachable(solver, 2)
    first = solver.solve(targets[0])
    solver.solve(targets[1] + 5.0)
    check(solver, targets[:1], first)


def test_no_targets_give_no_rows():
    solver = solver_for("arm")
    assert [a.shape for a in solver.solve(np.empty((0, 7)))] == [(0, 7), (0,), (0,), (0,)]
    assert solver.solve_distinct(np.empty((0, 1, 7)), 3).q.shape == (0, 3, 7)


@pytest.mark.parametrize(
    "targets",
    [np.ones((7, 3)), np.ones((2, 2, 7)), np.ones(14), np.eye(4), 1.0, None, "pose", [[1] * 7, [1]]]
    + [np.ones(7, complex)],
)
def test_wrong_targets_are_refused(targets):
    with pytest.raises(mw.InvalidTarget, match="targets must"):
        solver_for("arm").solve(targets)


@pytest.mark.parametrize("q0", [np.ones(6), np.ones((2, 7)), np.ones((3, 1, 7)), 0.0, "home"])
def test_a_wrong_q0_is_refused(q0):
    with pytest.raises(mw.InvalidArgument, match="q0 must"):
        solver_for("arm").solve(np.ones((3, 7)), q0)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"frames": ["nose"]}, mw.InvalidFrame, "tool"),
        ({"frames": []}, mw.InvalidFrame, "at least one"),
        ({"frames": ["link0"]}, mw.InvalidJoint, "no joint moves"),
        ({"frames": ["link2"], "joints": ["joint7"]}, mw.InvalidJoint, "no joint in joints"),
        ({"joints": ["knee"]}, mw.InvalidJoint, "joint1"),
        ({"joints": "joint1"}, mw.InvalidJoint, "list of names"),
        ({"position_axes": "xw"}, mw.InvalidArgument, "position_axes"),
        ({"orientation_axes": ["x", "y"]}, mw.InvalidArgument, "orientation_axes"),
        ({"position_axes": "", "orientation_axes": ""}, mw.InvalidArgument, "nothing"),
        ({"position_tolerance": 0}, mw.InvalidArgument, "position_tolerance"),
        ({"orientation_tolerance": np.nan}, mw.InvalidArgument, "orientation_tolerance"),
        ({"attempts": 10**9}, mw.InvalidArgument, "attempts"),
        ({"seed": 0.5}, mw.InvalidArgument, "seed"),
        ({"collisions": True}, mw.InvalidArgument, "CollisionScene"),
        ({"device": "cuda:99"}, mw.DeviceError, "cuda:99"),
    ],
)
def test_wrong_options_are_refused_by_name(options, error, words):
    with pytest.raises(error, match=words):
        mw.PoseSolver(solver_for("arm").model, **{"frames": ["tool"]} | options)


@pytest.mark.parametrize(
    "name",
    ["model", "frames", "position_axes", "orientation_axes", "joints", "collisions", "device"],
)
def test_what_only_the_constructor_takes_cannot_be_assigned(name):
    with pytest.raises(mw.InvalidArgument, match=f"{name} cannot be assigned"):
        setattr(solver_for("arm"), name, None)


def test_a_refused_setting_changes_nothing():
    solver = solver_for("arm")
    with pytest.raises(mw.InvalidArgument, match="position_tolerance"):
        solver.position_tolerance = -1
    assert solver.position_tolerance == 1e-4


def kept_in_warp(data):
    is_vectors = isinstance(data, wp.array) and wp.types.type_is_vector(data.dtype)
    return data.view(wp.float32) if is_vectors else data


@pytest.mark.parametrize("about", ["xyz", ""])
def test_arrays_on_a_gpu_are_solved_and_answered_there(device, monkeypatch, about):
    """Without a GPU, the CPU's Warp arrays are made to take the same way."""
    if device == "cpu":
        monkeypatch.setattr(inputs, "scalars", kept_in_warp)
    solver = mw.PoseSolver(solver_for("ur5").model, "tool0", orientation_axes=about)
    q0, targets = reachable(solver, 200)
    targets = targets.astype(np.float32)
    forms = [
        wp.array(targets, device=device),
        wp.array(np.hstack([targets[:, 0]] * 2), device=device)[:, 7:],
        wp.array(targets[:, 0], wp.types.vector(7, wp.float32), device=device),
    ]
    for form, start in zip(forms, (None, q0[0], wp.array(q0, wp.float32, device=device))):
        result = solver.solve(form, start)
        assert all(array.device == form.device for array in result)
        distance, angle = errors(solver, result.q.numpy(), targets.astype(float))
        assert result.success.numpy().all() and distance.max() <= 1e-4
        assert not about or angle.max() <= 1e-3
    assert solver.solve(wp.array(targets[0, 0], device=device)).q.shape == (1, 6)
    assert solver.solve(wp.zeros((0, 7), wp.float32, device)).q.shape == (0, 6)
    assert solver.solve_distinct(forms[1], 1, start).success.all()
    with pytest.raises(mw.InvalidTarget, match="float32 or float64"):
        solver.solve(wp.zeros((2, 7), wp.int32, device))


def test_the_search_compiles_for_cuda(tmp_path):
    ptx = solver_for("ur5").compile_for_cuda(tmp_path, ptx=True)
    assert ".target sm_90" in ptx.read_text()


def test_the_example_runs(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples/pose_ik.py", run_name="__main__")
    assert "10000 of 10000" in capsys.readouterr().out
