"""PyTorch and JAX on a GPU whose streams really run side by side.

Each test stalls one stream, so that work which is not ordered behind it runs too early.
"""

import os
import threading
from concurrent.futures import CancelledError

import numpy as np
import pytest
import warp as wp
from pose_support import check, reachable, solver_for

import glass_kernels as glass
import mink_warp_ros as mw
from mink_warp_ros.pose import PoseResult
from mink_warp_ros.runtime.cancel import Stop

ROWS = 300
STALL = 400_000_000  # cycles, about 0.2 s


@pytest.fixture
def torch(cuda):
    return pytest.importorskip("torch", reason="needs PyTorch")


@pytest.fixture
def jnp(cuda):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    return pytest.importorskip("jax.numpy", reason="needs JAX")


@pytest.fixture(params=["default stream", "side stream"])
def on_a_stream(request, torch):
    with torch.cuda.stream(torch.cuda.Stream() if request.param == "side stream" else None):
        yield
    torch.cuda.synchronize()


@pytest.fixture
def stall_warp(torch, cuda):
    def stall():
        with torch.cuda.stream(wp.stream_to_torch(cuda.stream)):
            torch.cuda._sleep(STALL)

    return stall


def random_q(seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (ROWS, 7)).astype(np.float32)


def configuration_on(cuda):
    return mw.Configuration(solver_for("arm").model, nworld=ROWS, device=cuda)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_pose_ik_waits_for_its_tensor_and_pytorch_for_the_result(torch, on_a_stream, dtype):
    solver = solver_for("arm")
    _, targets = reachable(solver, ROWS)
    source = torch.tensor(targets, dtype=getattr(torch, dtype), device="cuda")
    late = source.flip(0)
    solver.solve(late)
    torch.cuda.synchronize()
    torch.cuda._sleep(STALL)
    late.copy_(source)
    result = [torch.from_dlpack(array).cpu().numpy() for array in solver.solve(late)]
    check(solver, targets, PoseResult(*result), 0.99)


def test_a_tensor_may_be_overwritten_once_a_setter_returns(torch, cuda, on_a_stream, stall_warp):
    configuration, q = configuration_on(cuda), torch.tensor(random_q(), device="cuda")
    configuration.update(q * 0)
    q.clone().zero_()  # Loading a kernel would wait for the stall.
    stall_warp()
    configuration.update(q)
    q.zero_()
    np.testing.assert_array_equal(configuration.q.numpy(), random_q())


@pytest.mark.parametrize("pinned", [False, True], ids=["pageable", "pinned"])
def test_host_memory_may_be_overwritten_once_a_setter_returns(torch, cuda, stall_warp, pinned):
    configuration, q = configuration_on(cuda), torch.tensor(random_q())
    q = q.pin_memory() if pinned else q
    configuration.update(q * 0)
    stall_warp()
    configuration.update(q)
    q.zero_()
    np.testing.assert_array_equal(configuration.q.numpy(), random_q())


def test_pytorch_does_not_reuse_a_dropped_tensor_too_early(torch, on_a_stream, stall_warp):
    solver = solver_for("arm")
    _, targets = reachable(solver, ROWS)
    source = torch.tensor(targets, device="cuda")
    solver.solve(torch.ones_like(source))
    stall_warp()
    result = solver.solve(source.clone())
    solver.solve(source)  # It keeps its last call's arrays.
    reused = [torch.ones_like(source) for _ in range(20)]
    check(solver, targets, PoseResult(*(array.numpy() for array in result)), 0.99)
    del reused


def test_an_operator_takes_a_tensor_that_is_not_yet_written(torch, on_a_stream):
    normalize, values = glass.batched(glass.quat_normalize), random_q()[:, :4]
    source = torch.tensor(values, device="cuda")
    late = torch.ones_like(source)
    normalize(late)
    torch.cuda.synchronize()
    torch.cuda._sleep(STALL)
    late.copy_(source)
    found = torch.from_dlpack(normalize(late)).cpu().numpy()
    expected = values / np.linalg.norm(values, axis=1, keepdims=True)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_queued_steps_each_see_their_own_target_and_gain(torch, cuda, stall_warp):
    def run(device, before):
        configuration = mw.Configuration(solver_for("arm").model, nworld=ROWS, device=device)
        task, solver = mw.PostureTask(configuration.model, 1.0), mw.make_solver(configuration)
        for step in range(6):
            if step == 1:
                before()
            task.set_target(0.3 * random_q(step))
            task.gain = 0.1 * (step + 1)
            solver.solve_and_integrate([task], 0.01 * (step + 1), use_graph=step > 2)
        return configuration.q.numpy()

    np.testing.assert_allclose(run(cuda, stall_warp), run("cpu", lambda: None), atol=1e-5)


def test_pose_ik_takes_and_gives_jax_arrays(jnp):
    solver = solver_for("arm")
    _, targets = reachable(solver, ROWS)
    result = solver.solve(jnp.asarray(targets) * 1.0)
    assert result.q.device.is_cuda
    assert np.array_equal(jnp.from_dlpack(result.success), result.success.numpy())
    check(solver, targets, PoseResult(*(array.numpy() for array in result)), 0.99)


def test_a_setter_takes_a_jax_array(jnp, cuda):
    configuration = configuration_on(cuda)
    configuration.update(jnp.asarray(random_q()) * 2.0)
    np.testing.assert_array_equal(configuration.q.numpy(), 2.0 * random_q())


def test_a_solver_works_on_after_another_thread_stopped_its_search(cuda):
    solver = mw.PoseSolver(solver_for("arm").model, "tool", attempts=100_000, device=cuda)
    solver.solve(reachable(solver, 64)[1])
    with Stop() as stop, pytest.raises(CancelledError):
        threading.Timer(0.05, stop.set).start()
        solver.solve(np.tile([1.0, 0, 0, 0, 5, 0, 0], (64, 1)))
    _, targets = reachable(solver, 64)
    check(solver, targets, solver.solve(targets))
