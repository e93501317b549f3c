"""The threads beside the control loop: no exception is lost, and builds take turns."""

import gc
import threading

import pytest

from mink_warp_ros.exceptions import ModelError
from mink_warp_ros.runtime.workers import Builder, Workers


def test_a_pool_logs_an_exception_that_nobody_reads(caplog):
    with Workers(1) as workers:
        workers.submit(lambda: 1 / 0)
        assert workers.submit(int, "7").result() == 7
    (record,) = caplog.records
    assert record.exc_info[0] is ZeroDivisionError


def test_builds_run_in_order_unless_one_is_needed_sooner():
    builder, order, go, done = Builder(), [], threading.Event(), threading.Event()
    frozen = gc.get_freeze_count()
    builder.add("the first", lambda: go.wait(60) and order.append(1))
    builder.add("the second", lambda: order.append(2))
    third = builder.add("the third", lambda: order.append(3) or gc.isenabled())
    builder.start(done.set)
    third.start()
    assert third.result(60) and gc.get_freeze_count() == frozen  # The collector is the caller's.
    assert not builder.is_done()
    go.set()
    assert done.wait(60) and builder.is_done()
    assert order == [3, 1, 2]


def test_a_build_that_fails_is_logged_and_stops_no_other(caplog):
    def fail():
        raise ModelError("too large")

    builder, done = Builder(), threading.Event()
    bad, good = builder.add("one", fail), builder.add("another", lambda: 7)
    builder.start(done.set)
    assert done.wait(60) and good.result() == 7 and caplog.messages == ["too large"]
    with pytest.raises(ModelError):
        bad.result()


def test_closing_waits_for_no_build_and_starts_no_more():
    builder, go = Builder(), threading.Event()
    first, second = builder.add("one", lambda: go.wait(60)), builder.add("another", pytest.fail)
    builder.start(pytest.fail)
    builder.close()
    assert first.running() and second.cancelled()
    second.start()
    go.set()
    assert first.result(60)
