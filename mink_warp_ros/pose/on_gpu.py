"""A batch of pose IK on a GPU: as many threads as it runs at once, in launches that stay short.

A thread starts on the row of its own number, and then claims rows from a counter, so a warp does
not wait for its slowest row. A display's watchdog ends a launch after about 2 s, so a thread makes
only a fixed number of attempts in each. It then saves its progress, and goes on in the next launch.
Attempts are never cut, so the answers do not depend on where the launches end.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import warp as wp

from glass_kernels import jit
from glass_kernels.jit import FLOAT32, INT, NO_ROW, Scalar, choose, select

from ..runtime.cancel import is_stopped
from ..runtime.inputs import to_numpy
from .descent import Attempt
from .search import FOREVER, STRIDE, Candidate, Lane, PoseSearch

_STRIDE_WITH_SCENE = 16  # a collision test costs many steps, so a warp's threads should share it
_PASSES_PER_ATTEMPT = 32  # over the kernel's code: twice the steps of a usual attempt that fails
_SCENE_COST = 4  # of an attempt, since loops over obstacles and triangles repeat operations
_LAUNCHES_PER_LOOK = 16  # a caller who waits anyway looks this often whether all rows are answered
_UNSTARTED, _CLAIMED, _UNDER_WAY = range(3)  # the stages of a thread's row between launches


class _Thread(NamedTuple):
    """The state of a thread between two turns of its loop."""

    lane: Lane
    attempt: Attempt
    opens: Scalar  # whether the row's query has yet to be read
    is_new: Scalar  # whether the row has had no attempt
    attempts_left: Scalar  # in this launch


def each_row_in_launches(search: PoseSearch) -> None:
    """Trace the kernel. Its worlds are the threads."""
    stride = _STRIDE_WITH_SCENE if search.scene else STRIDE
    blank = jit.zeros_like(search.open(0))
    progress = jit.rows("progress", 4, INT)  # stage, row, attempt, last attempt
    saved_best = jit.rows("best", len(jit.flatten(blank.best)))
    unclaimed = search.outputs[0].count() - progress.count()  # rows that no thread starts on

    def claim() -> Scalar:
        ticket = jit.take_ticket("tickets")
        return select(ticket < unclaimed, progress.count() + ticket, NO_ROW)

    # Each formula is traced once, so that a row is rounded alike whether it is new or resumed.
    def turn(_: Scalar, thread: _Thread) -> _Thread:
        def opened() -> Lane:
            new = search.open(thread.lane.row)
            return choose(thread.is_new, new, thread.lane._replace(query=new.query))

        def settled() -> _Thread:
            after, answered = search.settle(lane, attempt, search.shares(lane, attempt), True)
            after = after._replace(row=jit.branch(answered, claim, lane.row))
            return _Thread(after, attempt, answered, answered, thread.attempts_left - 1)

        lane = jit.branch(thread.opens, opened, thread.lane)
        attempt = jit.branch(thread.attempt.ended, lambda: search.begin(lane), thread.attempt)
        attempt = search.advance(lane.query, attempt, stride)
        going = _Thread(lane, attempt, False, False, thread.attempts_left)
        return jit.branch(attempt.ended, settled, going)

    def done(thread: _Thread) -> Scalar:
        return (thread.lane.row == NO_ROW) | (thread.attempts_left == 0) | is_stopped()

    (stage, row, number, last), (rank, *x, position, angle) = progress.load(), saved_best.load()
    row = select(stage != _UNSTARTED, row, jit.world_row())
    lane = Lane(row, blank.query, number, last, Candidate(rank, x, position, angle))
    ended = jit.zeros_like(search.begin(blank))._replace(ended=True)
    thread = _Thread(lane, ended, True, stage != _UNDER_WAY, jit.table("allowance", INT)[0])
    thread = jit.loop(FOREVER, turn, thread, done)
    lane = thread.lane
    progress.store([select(thread.is_new, _CLAIMED, _UNDER_WAY), lane.row, lane.number, lane.last])
    saved_best.store(jit.flatten(lane.best))


class LaunchSeries:
    """The kernel of `each_row_in_launches` on one device. Calls may overlap, or be captured."""

    def __init__(self, kernel: jit.Kernel, device: str, has_scene: bool) -> None:
        cost = _PASSES_PER_ATTEMPT * (_SCENE_COST if has_scene else 1)
        self._allowance = max(jit.passes_per_launch(kernel) // cost, 1)  # attempts of each thread
        allowance = wp.array([self._allowance], wp.int32, device=device)
        self._program = jit.Program(kernel, {"allowance": allowance}, device=device)

    def run(self, arrays: Mapping[str, Any], rows: int, attempts: int, waits: bool) -> None:
        """Queue the launches that `rows` need if each takes all of its `attempts`.

        A thread that has no row leaves at once. A caller who `waits` is spared most such launches.
        """
        kernel, device = self._program.kernel, self._program.device
        threads = min(rows, jit.resident_threads(device))
        if not threads:
            return
        real = wp.float32 if kernel.precision == FLOAT32 else wp.float64
        own = {  # to this call, so that no other stream or graph shares them
            "tickets": wp.zeros(1, wp.uint32, device),
            "progress": wp.zeros((threads, 4), wp.uint32, device),
            "best": wp.empty((threads, kernel.arrays["best"].width), real, device),
        }
        vars(arrays["q"])["_search"] = own  # The queued work, or a graph, needs them for as long.
        for launched in range(1, most_launches(rows, threads, attempts, self._allowance) + 1):
            self._program.run({**arrays, **own}, threads)
            looks = waits and launched % _LAUNCHES_PER_LOOK == 0
            if is_stopped() or (looks and np.all(to_numpy(own["progress"])[:, 1] == NO_ROW)):
                break


def most_launches(rows: int, threads: int, attempts: int, allowance: int) -> int:
    """Returns how many launches are sure to answer every row, however the threads are scheduled.

    Until the launch in which the last row is claimed, every thread uses its whole allowance.
    After it, no thread has more than one row's attempts to make.
    """
    until_claimed = rows * attempts // (threads * allowance) + 1 if rows > threads else 0
    return until_claimed + -(-attempts // allowance)
