"""A GPU is used only once it has agreed with the CPU. Faults are put into its kernel or driver."""

import numpy as np
import pytest
import warp as wp

import mink_warp_ros as mw
from evaluation.oracles.judge import locate
from glass_kernels import jit
from mink_warp_ros.cli import main
from mink_warp_ros.runtime import devices

ARM = mw.load_model()


def miscompile(monkeypatch):
    source = jit.Kernel.source

    def wrong(kernel, cuda=False):
        text = source(kernel, cuda)
        return text.replace("0.1", "0.2") if cuda else text

    monkeypatch.setattr(jit.Kernel, "source", wrong)
    return "differ from the CPU's by 0"


def lose_launches(monkeypatch):
    monkeypatch.setattr(wp.Launch, "launch", lambda *_, **__: None)
    return "differ from the CPU's by nan"


def refuse_launches(monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("CUDA error 222:\n  unsupported PTX version")

    monkeypatch.setattr(wp.Launch, "launch", refuse)
    return "CUDA error 222: unsupported PTX version"


@pytest.fixture(params=[miscompile, lose_launches, refuse_launches], ids=lambda f: f.__name__)
def cause(request, cuda, monkeypatch):
    """Breaks the GPU, and gives the words that must name the fault."""
    devices.self_test.cache_clear()
    yield request.param(monkeypatch)
    devices.self_test.cache_clear()


def test_a_sound_cuda_device_passes_once(cuda, monkeypatch):
    devices.self_test.cache_clear()
    assert mw.Configuration(ARM, nworld=devices.GPU_FROM, device="auto").device == cuda.alias
    refuse_launches(monkeypatch)
    assert mw.Configuration(ARM, device="cuda").device == cuda.alias


def test_auto_warns_of_a_faulty_cuda_device_and_solves_on_the_cpu(cause):
    q = ARM.key("home").qpos + np.random.default_rng(0).uniform(-0.3, 0.3, (devices.GPU_FROM, 7))
    targets = locate(ARM, q, ("tool", "site"))
    with pytest.warns(RuntimeWarning, match=cause):
        result = mw.PoseSolver(ARM, "tool", device="auto").solve(targets)
    assert result.success.all()
    assert abs(locate(ARM, result.q, ("tool", "site")) - targets)[:, 4:].max() < 1e-4
    for device in ("auto", None):
        with pytest.warns(RuntimeWarning, match=cause):
            assert mw.Configuration(ARM, nworld=devices.GPU_FROM, device=device).device == "cpu"


def test_a_faulty_cuda_device_that_is_named_fails_with_the_cause(cause, cuda):
    with pytest.raises(mw.DeviceError, match=cause):
        mw.Configuration(ARM, device="cuda")
    with pytest.raises(mw.DeviceError, match=cause):
        mw.PoseSolver(ARM, "tool", device=cuda)
    with pytest.raises(mw.DeviceError, match=cause):
        mw.PoseSolver(ARM, "tool").solve(wp.ones((2, 7), float, cuda))


def test_check_reports_a_faulty_cuda_device(cause, cuda, capsys):
    assert main(["check", "--device", cuda.alias, "--worlds", "2"]) == 1
    rows = [row for row in capsys.readouterr().out.splitlines() if "FAILED" in row]
    assert len(rows) == len(mw.SOLVERS) + 1 and all(cause in row for row in rows)
