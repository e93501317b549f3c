"""`Program` and `Tables`: which arrays a launch sees."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest
import warp as wp

from glass_kernels import jit
from mink_warp_ros.runtime.inputs import PerWorld, Shared


class Snapshot(NamedTuple):
    values: np.ndarray
    count: np.ndarray


def world(n):
    """Its values sum to n², and do so only with its own count."""
    return Snapshot(np.full(n, float(n)), np.array([n], np.int32))


def summing(tables):
    def trace():
        values, count = tables.table("values", jit.FLOAT64), tables.table("count", jit.INT)
        total = jit.loop(count[0], lambda i, total: total + values[i], 0.0)
        jit.rows("out", 1).store([total])

    return jit.Kernel(trace, jit.FLOAT64)


@pytest.mark.parametrize("graph", [False, True])
def test_a_launch_sees_the_latest_snapshot_or_the_pinned_one(device, graph):
    tables = jit.Tables(world(1))
    out = wp.zeros(3, wp.float64, jit.get_device(device))
    program = jit.Program(summing(tables), {"out": out}, 3, device)

    def seen():
        results = []
        for _ in range(3):  # a plain launch, a capture, a replay
            out.zero_()
            program(graph=graph)
            results += out.numpy().tolist()
        return set(results)

    assert seen() == {1}
    tables.publish(world(500))
    with tables.pinned() as first:
        tables.publish(world(7))
        with tables.pinned():
            assert seen() == {500**2}
        assert ThreadPoolExecutor(1).submit(lambda: tables.snapshot).result() is tables.latest
    assert seen() == {49}
    with tables.pinned(first):
        assert seen() == {500**2}


def test_an_edit_that_a_callers_own_graph_would_miss_warns(device):
    if device == "cpu":
        pytest.skip("only CUDA has graphs")
    tables, out = jit.Tables(world(3)), wp.zeros(1, wp.float64, device)
    program = jit.Program(summing(tables), {"out": out}, 1, device)
    program()
    with wp.ScopedCapture(device, force_module_load=False) as capture:
        program()
    with pytest.warns(UserWarning, match="capture it again"):
        tables.publish(world(4))
    program()
    wp.capture_launch(capture.graph)
    assert out.numpy().tolist() == [9]


def test_threads_share_a_program_and_never_see_half_an_edit():
    tables, finished = jit.Tables(world(2000)), threading.Event()
    program = jit.Program(summing(tables))

    def edit():
        while not finished.wait(1e-5):
            tables.publish(world(5000 - len(tables.latest.values)))

    def read(rows):
        seen = set()
        for turn in range(100_000):
            out = np.zeros(rows)
            program({"out": out}, rows)
            assert len(set(out)) == 1
            seen.add(out[0])
            if turn > 200 and len(seen) > 1:
                break
        return seen

    with ThreadPoolExecutor(4) as pool:
        pool.submit(edit)
        try:
            seen = set().union(*pool.map(read, [1, 40, 300]))
        finally:
            finished.set()
    assert seen == {2000**2, 3000**2}


def test_a_refused_call_spoils_no_later_one_and_a_large_batch_is_released():
    tables = jit.Tables(world(2))
    program, small, large = jit.Program(summing(tables)), np.zeros(4), np.zeros(5000)
    program({"out": small}, 4)
    tables.publish(world(3))
    with pytest.raises(ValueError, match="has 4 rows"):
        program({"out": small}, 5)
    with pytest.raises(KeyError, match="out"):
        program({}, 4)
    program({"out": small}, 4)
    program({"out": large}, 5000)
    assert set(small) == set(large) == {9}
    alive, large = weakref.ref(large), None
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    ("values", "count", "cause"),
    [
        (np.ones(2, np.float32), np.ones(1, np.int32), "float64"),
        (np.ones(4)[::2], np.ones(1, np.int32), "contiguous"),
        (np.ones(2), np.ones(0, np.int32), "needs 1 entries"),
    ],
)
def test_a_table_that_does_not_fit_is_refused_and_leaves_no_trace(values, count, cause):
    tables, out = jit.Tables(good := world(3)), np.zeros(1)
    program = jit.Program(summing(tables), {"out": out}, 1)
    program()
    with tables.pinned(Snapshot(values, count)), pytest.raises(ValueError, match=cause):
        program()
    out[:] = 0
    program()
    assert tables.latest is good and out[0] == 9


@pytest.mark.parametrize("precision", [jit.FLOAT32, jit.FLOAT64])
def test_programs_of_two_sizes_follow_the_inputs_that_they_share(device, precision):
    scale, offset = Shared([2.0]), PerWorld(1, "offset")
    kernel = jit.Kernel(
        lambda: jit.rows("out", 1, jit.FLOAT32).store([scale[0] * offset.load()[0]]), precision
    )
    offset.set([1.0])
    outs = [wp.zeros(n, float, jit.get_device(device)) for n in (2, 5)]
    programs = [jit.Program(kernel, {"out": out}, len(out), device) for out in outs]
    for value in (3.0, 4.0):
        offset.set([value])
        for program, out in zip(programs, outs):
            program(graph=True)
            assert set(out.numpy()) == {2 * value}
