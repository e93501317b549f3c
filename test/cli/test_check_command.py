"""`mink-warp-ros check` passes where the solvers are right, and only there."""

import mujoco
import numpy as np
import pytest
import warp as wp

import mink_warp_ros as mw
from mink_warp_ros.cli import main, trials


def results(capsys, device):
    """What the table says of each solver."""
    rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith(device)]
    return {row[8:21].strip(): row[59:] for row in rows[1:]}


def test_every_solver_passes(device, capsys):
    device = wp.get_device(device).alias
    assert main(["check", "--device", device, "--worlds", "8"]) == 0
    assert results(capsys, device) == dict.fromkeys([*mw.SOLVERS, "pose"], "ok")


@pytest.fixture
def only_dls(monkeypatch):
    monkeypatch.setattr(trials, "SOLVERS", {"dls": mw.DLSSolver})


def test_it_prints_the_versions_the_cache_and_every_device(only_dls, capsys):
    assert main(["check", "--worlds", "2"]) == 0
    out, count = capsys.readouterr().out, 2 * len(wp.get_devices())
    for word in (mw.__version__, wp.__version__, mujoco.__version__, wp.config.kernel_cache_dir):
        assert word in out
    assert f"{count} of {count} checks passed" in out


@pytest.mark.parametrize("error", [1e-3, np.nan])
def test_a_device_that_computes_wrongly_fails(only_dls, monkeypatch, capsys, error):
    monkeypatch.setattr(trials, "to_numpy", lambda array: array.numpy() + error)
    assert main(["check", "--device", "cpu", "--worlds", "8"]) == 1
    assert results(capsys, "cpu") == {"dls": "FAILED: a target was missed", "pose": "ok"}


@pytest.mark.parametrize(
    ("field", "change", "says"),
    [
        ("q", lambda q: q + 1e-3, "a target was missed"),
        ("q", lambda q: q + 2 * np.pi, "a joint is past its limit"),
        ("success", lambda success: success & (np.arange(8) < 6), "only 6 poses were solved"),
    ],
)
def test_a_wrong_pose_search_fails(monkeypatch, capsys, field, change, says):
    solve = mw.PoseSolver.solve

    def wrong(solver, targets):
        result = solve(solver, targets)
        return result._replace(**{field: change(getattr(result, field))})

    monkeypatch.setattr(trials, "SOLVERS", {})
    monkeypatch.setattr(mw.PoseSolver, "solve", wrong)
    assert main(["check", "--device", "cpu", "--worlds", "8"]) == 1
    assert results(capsys, "cpu") == {"pose": f"FAILED: {says}"}


def test_a_kernel_that_cannot_run_fails_alone(only_dls, monkeypatch, capsys):
    def refuse(*_):
        raise RuntimeError("CUDA error 222:\n  unsupported PTX version")

    monkeypatch.setattr(trials, "make_solver", refuse)
    assert main(["check", "--device", "cpu", "--worlds", "8"]) == 1
    expected = {"dls": "FAILED: CUDA error 222: unsupported PTX version", "pose": "ok"}
    assert results(capsys, "cpu") == expected


def test_an_obstacle_is_avoided_and_one_that_is_not_seen_is_noticed(monkeypatch, capsys):
    monkeypatch.setattr(trials, "SOLVERS", {})
    command = ["check", "--device", "cpu", "--worlds", "8", "--collisions"]
    assert main(command) == 0
    assert results(capsys, "cpu") == {"pose": "ok", "avoidance": "ok", "pose, clear": "ok"}
    monkeypatch.setattr(mw.CollisionScene, "add_sphere", lambda *_: None)
    assert main(command) == 1
    assert "from the obstacle" in results(capsys, "cpu")["avoidance"]


def test_a_driver_that_is_too_old_is_named(monkeypatch, capsys):
    monkeypatch.setattr(trials, "SOLVERS", {})
    monkeypatch.setattr(wp, "get_cuda_driver_version", lambda: (11, 4))
    main(["check", "--device", "cpu", "--worlds", "2"])
    out = capsys.readouterr().out
    assert "supports CUDA 11.4" in out and "too old" in out


@pytest.mark.parametrize(("option", "value"), [("--worlds", "0"), ("--device", "tpu")])
def test_bad_options_are_named(capsys, option, value):
    assert main(["check", option, value]) == 2
    out, err = capsys.readouterr()
    assert not out and value in err
