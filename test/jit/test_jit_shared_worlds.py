"""A world per warp. Without a GPU, the same C runs on the 32 fibres of a CPU block."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import warp as wp
from jit_support import random_program, run_compiled, run_plain

from glass_kernels import jit
from glass_kernels.jit.codegen import layout
from glass_kernels.jit.codegen.emit_warp import WarpEmitter


@pytest.fixture
def shared(monkeypatch):
    monkeypatch.setenv("GLASS_TEAM", "check")


def programs(x):
    return [random_program(random.Random(i), x, 2)[5:] for i in range(10)]


def holding(count):
    """A kernel in which `count` values are alive at once."""

    def trace():
        x = jit.rows("in", 1).load()[0]
        jit.rows("out", count).store([x + float(i + 1) for i in range(count)])

    return jit.Kernel(trace)


@pytest.mark.parametrize("precision", [jit.FLOAT32, jit.FLOAT64])
def test_random_programs(shared, device, precision):
    inputs = np.random.default_rng(0).integers(-24, 24, (53, 5)) / 8
    compiled = run_compiled(programs, inputs, device, precision)
    np.testing.assert_array_equal(compiled, run_plain(programs, inputs))


def test_no_lane_touches_what_another_writes_in_the_same_step():
    """Fibres take turns in one order, so running them would not show every race."""

    def trace():
        def square(_, m):
            return (np.array(m, object) @ np.array(m, object)).tolist()

        values = jit.flatten(programs(jit.rows("in", 5).load()))
        matrix = [values[i : i + 7] for i in range(0, 49, 7)]
        jit.rows("out", 49).store(jit.flatten(jit.loop(3, square, matrix)))

    steps = [s for s in WarpEmitter(jit.Kernel(trace).graph).program if isinstance(s, list)]
    assert max(map(len, steps)) == 32
    for step in steps:
        used = [(cell.kind, cell.place) for operation in step for cell in operation.cells]
        for operation in step:
            assert all(used.count((cell.kind, cell.place)) == 1 for cell in operation.writes)


def test_scratch_tables_and_mixed_kinds(shared, device):
    def formula(x):
        weights, scratch = jit.Constants([3, 1, 4, 1, 5, np.inf]), jit.Scratch(6)

        def fill(i, pair):
            scratch[i] = pair[0] + weights[i]
            return pair[1], pair[0]

        pair = jit.loop(6, fill, (x[0], x[1]))
        own = jit.cast(x[2], jit.INT)
        before = scratch[own]
        scratch[2] = -x[0]
        jit.branch(x[0] > x[1], lambda: scratch.__setitem__(5 - own, -1.0), None)
        tiny = jit.cast(x[0], jit.FLOAT64) + 2.0**-40 - x[0]
        return pair, before, [scratch[i] for i in range(6)], scratch[own], tiny, (own >> 1) * 1.0

    inputs = np.random.default_rng(0).integers(0, 6, (37, 3))
    compiled = run_compiled(formula, inputs, device, jit.FLOAT32)
    np.testing.assert_array_equal(compiled, run_plain(formula, inputs))


def test_signed_zeros_and_non_finite_values_survive(shared, device):
    def formula(x):
        return [x[0] * x[1], x[0] + x[1], x[0] - x[1], -x[0], jit.loop(1, lambda _, s: s, x[0])]

    special = [0.0, -0.0, 1.5, -np.inf]
    inputs = [[a, b] for a in special for b in special]
    compiled, plain = run_compiled(formula, inputs, device), run_plain(formula, inputs)
    np.testing.assert_array_equal(compiled, plain)
    np.testing.assert_array_equal(np.signbit(compiled[plain == 0]), np.signbit(plain[plain == 0]))


def test_rows_are_read_before_they_are_overwritten_and_none_past_the_end(shared, device):
    def trace():
        row = jit.rows("in", 40).load()
        jit.rows("out", 40).store(row[::-1])
        jit.rows("odd", 1).store([row[0]], jit.world_row() + 1, where=jit.world_row() % 2 == 0)

    start = np.arange(7 * 40, dtype=np.float32).reshape(7, 40)
    data = wp.array(start, float, device=jit.get_device(device))
    odd = wp.zeros(7, float, device)
    launch = jit.Kernel(trace).bind({"in": data, "out": data, "odd": odd[:5]}, 5, device)
    launch()
    assert launch.team == "warp"
    np.testing.assert_array_equal(data.numpy(), [*start[:5, ::-1], *start[5:]])
    assert odd.numpy().tolist() == [0, 0, 0, 80, 0, 0, 0]


def test_equal_kernels_on_two_cpu_threads_keep_their_worlds_apart(shared):
    def trace():
        x = jit.rows("in", 1).load()[0]
        jit.rows("out", 1).store([jit.loop(200, lambda _, total: total + x, x)])

    starts = [np.full((200, 1), x, np.float32) for x in (1, 1000)]
    launches = [jit.Kernel(trace).bind({"in": x, "out": 0 * x}, len(x)) for x in starts]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda launch: launch(), launches))
    np.testing.assert_array_equal([x.arrays["out"] for x in launches], 201 * np.array(starts))


def test_only_a_small_batch_of_a_heavy_kernel_shares_unasked(monkeypatch):
    monkeypatch.delenv("GLASS_TEAM", raising=False)
    light, heavy, most = holding(200), holding(600), layout.MOST_SHARED_WORLDS
    assert heavy.team(most) == "warp"
    assert {light.team(1), heavy.team(most + 1), heavy.team(1, cuda=False)} == {"thread"}
    monkeypatch.setenv("GLASS_TEAM", "thread")
    assert heavy.team(1) == "thread"
    monkeypatch.setenv("GLASS_TEAM", "warp")
    assert (light.team(most + 1), heavy.team(1, cuda=False)) == ("warp", "thread")
    monkeypatch.setenv("GLASS_TEAM", "block")
    with pytest.raises(ValueError, match="GLASS_TEAM must be auto, thread, warp or check"):
        heavy.team(1)


def test_what_cannot_be_shared_keeps_its_threads(shared, tmp_path):
    refilling = jit.Kernel(lambda: jit.rows("out", 1).store([1.0], jit.take_row()))
    for kernel in (refilling, holding(7000)):
        assert kernel.team(1) == "thread"
        with pytest.raises(ValueError, match="cannot share a world"):
            kernel.compile_for_cuda(tmp_path, team="warp")
