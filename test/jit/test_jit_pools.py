"""Work that passes between lanes, tickets that threads share, and batches cut into launches."""

import numpy as np
import pytest
import warp as wp

from glass_kernels import jit
from glass_kernels.jit.run import gpu


def sum_and_keep_odd():
    """Pools every row, lists the odd ones, and answers those from whichever lane gets them."""
    pool, odd = jit.Pool((0, False, [0.0] * 5), 40), jit.Worklist(40)
    for group in jit.span(40):
        row, slot = jit.take_row(), group * jit.lane_count() + jit.lane_index()
        values = jit.rows("values", 5).load(row)
        pool.store((row, values[0] > 0.0, values), slot, row != jit.NO_ROW)
        odd.append(slot, (row != jit.NO_ROW) & (row & 1 == 1))
    for slot, is_item in odd.drain():
        odd.append(slot, is_item & pool.load(slot)[1])
    for slot, is_item in odd.drain():
        row, _, values = pool.load(slot)
        jit.rows("sums", 1).store([sum(values)], row, is_item)


def run_pool(kernel, count, device):
    values = np.random.default_rng(0).integers(-9, 9, (count, 5))
    real = wp.float32 if kernel.precision == jit.FLOAT32 else wp.float64
    arrays = {
        "values": wp.array(values, real, device=device),
        "sums": wp.zeros(count, real, device),
    }
    jit.Program(kernel, arrays, count, device)()
    kept = (np.arange(count) % 2 == 1) & (values[:, 0] > 0)
    assert arrays["sums"].numpy().tolist() == (values.sum(axis=1) * kept).tolist()


@pytest.mark.parametrize("lanes", [4, 8, 16])
@pytest.mark.parametrize("precision", [jit.FLOAT32, jit.FLOAT64])
def test_listed_states_come_back_whole_in_any_lane(lanes, precision):
    kernel = jit.Kernel(sum_and_keep_odd, precision, lanes=lanes)
    assert kernel.stack > 40 * lanes * 5 * 4
    for count in (1, 2, 37, 64):
        run_pool(kernel, count, "cpu")


@pytest.mark.parametrize("count", [0, 1, 61])
def test_a_worklist_is_sorted_stably(count):
    def trace():
        items, place = jit.Worklist(16), jit.Variable(0)
        for _ in jit.span(16):
            items.append(row := jit.take_row(), row != jit.NO_ROW)
        items.sort(lambda row: jit.rows("keys", 1, jit.INT).load(row)[0], 4)
        for row, is_item in items:
            jit.rows("order", 1, jit.INT).store([row], place.value + jit.lane_index(), is_item)
            place.value += jit.lane_count()

    keys, order = np.random.default_rng(0).integers(0, 16, count, np.int32), np.zeros(count, "i4")
    jit.Program(jit.Kernel(trace), {"keys": keys, "order": order}, count)()
    assert order.tolist() == np.argsort(keys, kind="stable").tolist()


def test_a_cuda_thread_has_a_pool_of_its_own(cuda):
    run_pool(jit.Kernel(sum_and_keep_odd), 70, cuda)


def test_no_ticket_is_given_twice_or_skipped(device):
    def trace():
        wants = jit.world_row() % 3 != 0
        ticket = jit.branch(wants, lambda: jit.take_ticket("counter"), -1)
        jit.rows("tickets", 1, jit.INT).store([ticket])

    arrays = {
        "counter": wp.full(1, 5, wp.int32, device),
        "tickets": wp.zeros(960, wp.int32, device),
    }
    jit.Program(jit.Kernel(trace), arrays, 960, device)()
    tickets = arrays["tickets"].numpy()
    assert (tickets[::3] == -1).all() and sorted(tickets[tickets >= 0]) == list(range(5, 645))
    assert arrays["counter"].numpy().tolist() == [645]


@pytest.mark.parametrize("graph", [False, True])
def test_a_huge_batch_on_cuda_is_cut_into_launches(cuda, monkeypatch, graph):
    def trace():
        totals = jit.rows("totals", 1, jit.INT)
        totals.store([totals.load()[0] + jit.world_row()])

    sizes, launch = [], wp.Launch.launch
    monkeypatch.setattr(gpu, "worlds_per_launch", lambda *_: 100)
    monkeypatch.setattr(wp.Launch, "launch", lambda x: (sizes.append(x.bounds.size), launch(x)))
    totals = wp.zeros(250, wp.int32, cuda)
    program = jit.Program(jit.Kernel(trace), {"totals": totals}, device=cuda)
    for count in (250, 250, 250, 100):
        program.run(count=count, graph=graph)
    assert totals.numpy().tolist() == [row * (4 if row < 100 else 3) for row in range(250)]
    assert sizes[:3] == [100, 100, 50] and max(sizes) == sizes[-1] == 100
