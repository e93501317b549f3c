"""Ctrl-C in a launch that several threads share."""

import signal
import threading

import pytest

from glass_kernels.jit.run import cpu

PATIENCE = 60.0  # seconds


@pytest.mark.parametrize("while_waiting", [False, True])
def test_no_helper_is_still_writing_when_ctrl_c_reaches_the_caller(while_waiting):
    started, left, events = threading.Event(), threading.Event(), []
    caller = threading.current_thread()

    def first():
        if threading.current_thread() is caller:
            assert started.wait(PATIENCE)
            if not while_waiting:
                raise KeyboardInterrupt

    def second():
        if threading.current_thread() is caller:
            threading.Timer(0.05, signal.pthread_kill, [caller.ident, signal.SIGINT]).start()
            return
        started.set()
        left.wait(0.5)  # The caller must not be able to end this wait.
        events.append("helper")

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            cpu.run_together([first, second], 0)
            threading.Event().wait(PATIENCE)  # On a busy machine the signal may come late.
        events.append("caller")
    finally:
        left.set()
        signal.signal(signal.SIGINT, previous)
    assert events == ["helper", "caller"]


def test_what_a_helper_raises_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        cpu.run_together([lambda: 1 / 0], cpu.this_thread.room + 1)
