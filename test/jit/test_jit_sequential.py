"""Sequential programs: variables, arrays on the heap, and subroutines."""

import time

import numpy as np
import pytest

from glass_kernels import jit


class Sorter:
    """An insertion sort, and the lanes' share of the work: squares, and a gather."""

    values, squares = jit.Array(32, jit.FLOAT64), jit.Array(32, jit.FLOAT64)
    report = jit.Array(16, jit.INT)

    @jit.subroutine
    def swap(self, i, j):
        self.values[i], self.values[j] = self.values[j], self.values[i]

    @jit.subroutine
    def sink(self, i):
        moves = jit.Variable(0)
        for k in jit.span(i):
            jit.leave_if(self.values[i - k - 1] <= self.values[i - k])
            self.swap(i - k - 1, i - k)
            moves.value += 1
        return moves.value

    @jit.subroutine
    def square(self, x):
        return x * x, jit.any_lane(x < 0.0)

    def trace(self):
        moves = jit.Variable(0)
        for i in jit.span(32):
            moves.value += self.sink(i)
        for i in jit.span(32 // jit.lane_count()):
            first = i * jit.lane_count()
            mirrored = self.values[31 - first - jit.lane_index()]
            square, negative = self.square(self.values.lanes(first))
            self.squares.set_lanes(first, square + self.square(mirrored)[0])
            with jit.when(negative):
                self.report[1] = 1
        self.report[0] = moves.value
        self.report[1000] = 7


@pytest.mark.parametrize("lanes", [4, 16])
def test_a_sequential_program_does_what_python_does(lanes):
    values = np.random.default_rng(0).normal(size=32)
    fenced = np.zeros(2000, np.uint32)
    arrays = {Sorter.values: values.copy(), Sorter.squares: Sorter.squares.allocate()}
    kernel = jit.Kernel(Sorter().trace, lanes=lanes)
    jit.Program(kernel, arrays | {Sorter.report: fenced}, 1)()

    ordered = np.sort(values)
    assert arrays[Sorter.values].tolist() == ordered.tolist()
    assert arrays[Sorter.squares] == pytest.approx(ordered**2 + ordered[::-1] ** 2)
    inversions = np.triu(values[:, None] > values).sum()
    assert {i: x for i, x in enumerate(fenced) if x} == {0: inversions, 1: 1, 15: 7}
    assert kernel.source().count("= [&](unsigned v") == 2  # swap and sink, once each


def test_it_compiles_for_cuda(tmp_path):
    assert jit.Kernel(Sorter().trace).compile_for_cuda(tmp_path).stat().st_size


def test_a_kernel_keeps_a_deadline_on_pythons_clock():
    times = jit.Array(16, jit.FLOAT64)

    def trace():
        for _ in jit.span():
            times[1] = jit.clock()
            jit.leave_if(times[1] >= times[0])

    values = times.allocate()
    program = jit.Program(jit.Kernel(trace), {times: values}, 1)
    values[0] = time.monotonic() + 0.01
    program()
    assert values[0] <= values[1] <= time.monotonic()


def test_too_small_an_array_is_refused():
    arrays = {array: array.allocate() for array in (Sorter.values, Sorter.squares)}
    kernel = jit.Kernel(Sorter().trace, lanes=4)
    with pytest.raises(ValueError, match="needs 16 entries"):
        jit.Program(kernel, arrays | {Sorter.report: np.zeros(8, np.uint32)}, 1)()


@pytest.mark.parametrize(
    "trace",
    [
        lambda: jit.leave_if(jit.lane_index() == 0),
        lambda: setattr(jit.Variable(0), "value", jit.lane_index()),
        lambda: jit.branch(jit.lane_index() == 0, lambda: Sorter().sink(1), 0),
    ],
)
def test_control_flow_that_differs_between_lanes_is_refused(trace):
    with pytest.raises(jit.TraceError, match="lanes"):
        jit.Kernel(trace)
