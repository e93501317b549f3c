"""Sharing a GPU with other libraries and threads."""

import gc
import threading
import weakref
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest
import warp as wp
from pose_support import check, reachable, solver_for

import glass_kernels as glass
import mink_warp_ros as mw
from mink_warp_ros.runtime.cancel import Stop
from mink_warp_ros.runtime.weights import weights_of

PATIENCE = 120.0  # seconds


class Foreign:
    """An array that, like PyTorch's or JAX's, is known only through DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def lend(values, device):
    """A foreign array, and a function that says whether its memory is still held."""
    array = wp.array(np.asarray(values, np.float32), device=device)
    reference = weakref.ref(array)
    return Foreign(array), lambda: gc.collect() >= 0 and reference() is not None


def set_q(rows):
    configuration = mw.Configuration(solver_for("arm").model, nworld=2, device="cuda:0")
    configuration.update(rows)


def solve_poses(rows):
    solver = solver_for("arm", attempts=1)
    solver.solve(rows)
    solver.solve(wp.zeros((2, 7), wp.float32, "cuda:0"))  # It keeps its last call's arrays.


@pytest.mark.parametrize(
    ("use", "width"), [(set_q, 7), (solve_poses, 7), (glass.batched(glass.quat_normalize), 4)]
)
def test_an_imported_buffer_is_held_until_the_gpu_has_read_it(cuda, monkeypatch, use, width):
    rows, is_held = lend(np.ones((2, width)), cuda)
    with monkeypatch.context() as busy:
        busy.setattr(wp.Event, "is_complete", False)
        use(rows)
        del rows
        use(lend(np.ones((2, width)), cuda)[0])
        assert is_held()
    wp.synchronize_device(cuda)
    use(lend(np.ones((2, width)), cuda)[0])
    assert not is_held()


def test_an_import_during_a_capture_touches_no_event(cuda, monkeypatch):
    configuration = mw.Configuration(solver_for("arm").model, nworld=2, device=cuda)
    source = wp.ones((2, 14), wp.float32, cuda)
    configuration.update(Foreign(source[:, ::2]))
    with monkeypatch.context() as patch, wp.ScopedCapture(cuda, force_module_load=False) as capture:
        patch.setattr(wp.Stream, "record_event", lambda *_: pytest.fail("an event was recorded"))
        patch.setattr(wp.Event, "is_complete", property(lambda _: pytest.fail("it was queried")))
        configuration.update(Foreign(source[:, ::2]))
    source.assign(np.arange(28, dtype=np.float32).reshape(2, 14))
    wp.capture_launch(capture.graph)
    np.testing.assert_array_equal(configuration.q.numpy().ravel(), np.arange(0, 28, 2))


def test_a_captured_reset_or_gain_does_not_read_host_memory_that_was_freed(cuda):
    model = solver_for("arm").model
    configuration, home = mw.Configuration(model, nworld=2, device=cuda), model.key("home").qpos
    task, mask = mw.DampingTask(model, 1.0), wp.array([1.0, 0.0], float, device=cuda)
    weights = weights_of(task).array_for(cuda, 2)
    configuration.reset(mask, home)
    with wp.ScopedCapture(cuda, force_module_load=False) as capture:
        configuration.reset(mask, home)
        task.gain = [0.25, 0.5]
    task.gain = 1.0
    configuration.update(np.zeros(7))
    reused = [np.full(size, 9.0, np.float32) for size in (7, weights.size) for _ in range(100)]
    wp.capture_launch(capture.graph)
    del reused
    np.testing.assert_array_equal(configuration.q.numpy(), np.float32([home, np.zeros(7)]))
    assert weights.numpy()[:, 0].tolist() == [0.25, 0.5]


def test_two_threads_on_one_pose_solver_leave_the_stream_as_it_was(cuda, monkeypatch):
    """The second thread starts to read its result inside the first one's read, and ends last."""
    solver = mw.PoseSolver(solver_for("arm").model, "tool", device=cuda)
    _, targets = reachable(solver, 4)
    stream, to = cuda.stream, wp.array.to
    reading, own = [threading.Event(), threading.Event()], threading.local()
    first_is_done = threading.Event()

    def interleaved(array, device, **options):
        if device == "cpu" and not reading[own.number].is_set():
            reading[own.number].set()
            assert (first_is_done if own.number else reading[1]).wait(PATIENCE)
        return to(array, device, **options)

    def solve(number):
        own.number = number
        assert not number or reading[0].wait(PATIENCE)
        result = solver.solve(targets)
        first_is_done.set()
        return result

    solver.solve(targets)
    with monkeypatch.context() as patch, ThreadPoolExecutor(2) as threads:
        patch.setattr(wp.array, "to", interleaved)
        results = list(threads.map(solve, (0, 1)))
    left = cuda.stream
    cuda.set_stream(stream)
    assert left is stream
    for result in results:
        check(solver, targets, result)


def test_a_stopped_search_ends_on_the_gpu_too(cuda):
    """Unless the kernel sees the flag, these rows take all 100,000 attempts."""
    solver = mw.PoseSolver(solver_for("arm").model, "tool", attempts=100_000, device=cuda)
    far = np.tile([1.0, 0, 0, 0, 5, 0, 0], (64, 1))
    with Stop() as stop, pytest.raises(CancelledError):
        flag = stop.array(wp.get_device(cuda))
        stop.set()
        wp.synchronize_device(cuda)
        solver.solve(far)
    assert flag.numpy().tolist() == [1]
