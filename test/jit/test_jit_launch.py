"""Arrays, threads, lane refill and the disk cache."""

import gc
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import warp as wp

from glass_kernels import jit
from glass_kernels.jit.run import cpu, launch, machine_code


def reverse(width):
    def trace():
        scale = jit.table("scale")[0]
        jit.rows("out", width).store([scale * x for x in reversed(jit.rows("in", width).load())])

    return jit.Kernel(trace)


@pytest.fixture(params=[1, 3])
def threads(request):
    jit.set_num_threads(request.param)
    yield
    jit.set_num_threads()


@pytest.mark.parametrize("width", [1, 3, 4, 7, 19])
def test_any_batch_size_and_stride_and_nothing_past_the_end(threads, width):
    kernel, scale = reverse(width), np.array([2], np.float32)
    data = np.arange(2000 * (width + 1), dtype=np.float32).reshape(2000, -1)
    for count in (0, 1, 15, 16, 17, 999):
        for source in (data[:, :width].copy(), data[::-2, 1:], data[:1, 1:]):
            out = np.full((1000, width), -1, np.float32)
            jit.Program(kernel, {"in": source, "out": out, "scale": scale}, count)()
            expected = np.broadcast_to(2 * source[: count or 1, ::-1], (count or 1, width))
            np.testing.assert_array_equal(out[:count], expected[:count])
            assert (out[count:] == -1).all()


@pytest.mark.parametrize(("work", "expected"), [(60e-6, 1), (1e-3, 4), (1.0, 16)])
def test_the_time_to_wake_threads_is_not_taken_for_work(monkeypatch, work, expected):
    """On a clock by which waking takes 1 ms, and the caller's share its part of `work` seconds."""
    now, used, start, shares = [0.0], [], cpu._Pool.start, launch.Launch._shares

    def wake(*arguments):
        now[0] += 1e-3
        start(*arguments)

    def timed_shares(self, threads):
        def first():
            now[0] += work / threads * (threading.current_thread() is threading.main_thread())
            own()

        used[-1] = threads
        own, *others = shares(self, threads)
        return [first, *others]

    for module in (cpu, launch):
        monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    monkeypatch.setattr(cpu, "_threads", 16)
    monkeypatch.setattr(cpu._Pool, "start", wake)
    monkeypatch.setattr(launch.Launch, "_shares", timed_shares)
    rows = np.ones((1024, 1), np.float32)
    program = jit.Program(reverse(1), {"in": rows, "out": rows.copy(), "scale": rows[0]}, 1024)
    for _ in range(3):
        used.append(1)
        program()
    assert used == [16, expected, expected]


def test_lanes_refill_until_every_row_is_done(threads, device):
    """Rows take 0 to 111 steps of the Collatz map."""

    def trace():
        def start(row):
            return row, jit.rows("start", 1, jit.INT).load(row)[0], 0

        def advance(_, state):
            row, n, steps = state
            jit.rows("steps", 1, jit.INT).store([steps], row, where=n == 1)
            onward = row, jit.select(n % 2 == 0, n >> 1, 3 * n + 1), steps + 1
            return jit.branch(n == 1, lambda: start(jit.take_row()), onward)

        jit.loop(10**9, advance, start(jit.take_row()), done=lambda s: s[0] == jit.NO_ROW)

    def collatz(n):
        return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)

    starts = np.random.default_rng(0).integers(1, 50, 501)
    arrays = {"start": wp.array(starts, wp.int32, device=jit.get_device(device))}
    arrays["steps"] = wp.full(501, -1, wp.int32, device)
    jit.Program(jit.Kernel(trace), arrays, 501, device)()
    assert arrays["steps"].numpy().tolist() == [collatz(n) for n in starts]


@pytest.mark.parametrize(
    ("wrong", "says"),
    [
        ({"in": np.zeros((5, 3))}, "float32"),
        ({"in": np.zeros((5, 4), np.float32)}, "rows of 3"),
        ({"in": np.zeros((3, 5), np.float32).T}, "contiguous"),
        ({"in": np.zeros((4, 3), np.float32)}, "4 rows"),
        ({"out": np.zeros((1, 3), np.float32)}, "1 rows"),
        ({"scale": np.zeros(0, np.float32)}, "needs 1"),
    ],
)
def test_an_array_that_does_not_fit_is_refused(wrong, says):
    arrays = {key: np.zeros((5, 3), np.float32) for key in ("in", "out", "scale")}
    with pytest.raises(ValueError, match=says):
        jit.Program(reverse(3), arrays | wrong, 5)()


def test_keys_never_reach_the_source():
    kernel = jit.Kernel(lambda: jit.rows("*/ evil", 1).store([jit.table("evil")[0]]))
    assert "evil" not in kernel.source() + kernel.source(cuda=True)


PROGRAM = """
import numpy as np
from glass_kernels import jit
x = np.arange(3, dtype=np.float32)
kernel = jit.Kernel(lambda: jit.rows(0, 1).store([jit.rows(0, 1).load()[0] + 1]), name="the test")
RUN
print(x.tolist())
"""
# CUDA's kernels are cached as Warp modules. Their C also compiles for the CPU, so no GPU is needed.
AS_A_WARP_MODULE = """
from glass_kernels.jit.run import compiler
launch = compiler.record(kernel.for_cuda(), jit.get_device("cpu"), 1, kernel.name)
launch.set_param_at_index(0, kernel.for_cuda().adj.args[0].type(3, 0, 0, x.ctypes.data, 4, 3))
launch.set_dim(3)
launch.launch()
"""


@pytest.fixture(params=["jit.Program(kernel, {0: x}, 3)()", AS_A_WARP_MODULE], ids=["cpu", "warp"])
def program(request):
    return PROGRAM.replace("RUN", request.param)


def test_the_cache_survives_a_race_and_damage(tmp_path, program):
    def start():
        environment = os.environ | {"WARP_CACHE_PATH": str(tmp_path)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [sys.executable, "-c", program], env=environment, text=True, **pipes
        )

    def compiled(process):
        output, log = process.communicate(timeout=300)
        assert output == "[1.0, 2.0, 3.0]\n", log
        return "Compiling the test" in log

    assert sorted(map(compiled, [start(), start()])) == [False, True]
    assert not compiled(start())
    (binary,) = tmp_path.rglob("*.o")
    binary.write_bytes(binary.read_bytes()[:200] + bytes(999))
    assert compiled(start())
    for path in tmp_path.rglob("*.meta"):
        path.write_text("{")
    compiled(start())


def adding(constant):
    return jit.Kernel(lambda: jit.rows(0, 1).store([jit.rows(0, 1).load()[0] + constant]))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    jit.devices()
    monkeypatch.setattr(wp.config, "kernel_cache_dir", str(tmp_path))
    monkeypatch.setattr(machine_code, "_loaded", {})


def test_programs_are_built_while_others_compile(empty_cache, monkeypatch, threads):
    translate, all_built = machine_code.translate, threading.Event()

    def later(*arguments):
        assert all_built.wait(300)
        return translate(*arguments)

    monkeypatch.setattr(machine_code, "translate", later)
    x = np.zeros(200, np.float32)
    with jit.compiling_together():
        with jit.compiling_together():
            programs = [jit.Program(adding(c), {0: x}, len(x)) for c in (1, 10, 100, 1)]
        all_built.set()
        programs[2]()
        assert (x == 100).all()
    monkeypatch.setattr(machine_code, "translate", None)
    for program in programs:
        program()
    assert (x == 212).all()


def test_programs_outlive_an_interrupted_compilation(empty_cache, threads):
    x = np.zeros(1, np.float32)
    with pytest.raises(KeyboardInterrupt), jit.compiling_together():
        programs = [jit.Program(adding(c), {0: x}, 1) for c in (1, 2, 4, 8, 16)]
        raise KeyboardInterrupt
    for program in programs:
        program()
    assert x[0] == 31


def test_a_failure_to_compile_together_is_raised_and_not_kept(empty_cache, monkeypatch):
    kernel, x = adding(1), np.zeros(1, np.float32)
    with monkeypatch.context() as patch:
        patch.setattr(machine_code, "FLAGS", "-include absent.h")
        with pytest.raises(Exception, match="build failed"), jit.compiling_together():
            program = jit.Program(kernel, {0: x}, 1)
    program()
    assert x[0] == 1


@pytest.mark.parametrize("enabled", [False, True])
def test_a_failed_trace_leaves_the_garbage_collector_as_it_was(enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        with pytest.raises(jit.TraceError):
            jit.Kernel(lambda: bool(jit.table(0)[0]))
        assert gc.isenabled() == enabled
    finally:
        gc.enable()


WITHOUT_ROOT = """
import ctypes
libc, header = ctypes.CDLL(None), (ctypes.c_uint32 * 2)(0x20080522, 0)
assert libc.capset(header, (ctypes.c_uint32 * 6)()) == 0  # with no capabilities, root obeys modes
"""


def test_a_read_only_cache_is_used_and_what_it_lacks_is_compiled(tmp_path, program):
    def run(cache, program=program):
        command = [sys.executable, "-c", WITHOUT_ROOT + program]
        environment = os.environ | {"WARP_CACHE_PATH": str(cache)}
        return subprocess.run(command, env=environment, text=True, capture_output=True, timeout=300)

    def set_modes(mode):
        for path in [tmp_path, *tmp_path.rglob("*")]:
            path.chmod(mode)

    run(tmp_path)
    set_modes(0o555)
    try:
        warm = run(tmp_path, "import tempfile; tempfile.tempdir = '/proc'" + program)
        assert (warm.stdout, warm.stderr) == ("[1.0, 2.0, 3.0]\n", "")
        cold = run(tmp_path, program.replace("+ 1", "+ 2"))
        assert cold.stdout == "[2.0, 3.0, 4.0]\n" and "is read-only" in cold.stderr
        assert "WARP_CACHE_PATH" in run(tmp_path / "absent").stderr.splitlines()[-1]
        set_modes(0o755)
        next(tmp_path.rglob("*.o")).write_bytes(bytes(999))
        set_modes(0o555)
        assert run(tmp_path).stdout == "[1.0, 2.0, 3.0]\n"
    finally:
        set_modes(0o755)


DEEP = """
import threading
import numpy as np
from glass_kernels import jit

N = 400_000  # 6 to 26 MB of stack, depending on the number of lanes

def trace():
    x, kept = jit.rows("x", 1), jit.Scratch(N)
    (value,) = x.load()
    jit.loop(N, lambda i, _: kept.__setitem__(i, value + i), None)
    x.store([kept[jit.cast(value, jit.INT)] + 1])

def check():
    for count in (1, 200):
        x = np.arange(count, dtype=np.float32)
        program({"x": x}, count)
        print(x.tolist() == list(range(1, 2 * count, 2)))

jit.set_num_threads(2)
threading.stack_size(2**18)
program = jit.Program(jit.Kernel(trace))
check()
thread = threading.Thread(target=check)
thread.start()
thread.join()
print(threading.stack_size() == 2**18)
"""


def test_a_kernel_larger_than_the_stack_runs_from_any_thread():
    result = subprocess.run([sys.executable, "-c", DEEP], text=True, capture_output=True)
    assert (result.returncode, result.stdout.split()) == (0, ["True"] * 5), result.stderr
