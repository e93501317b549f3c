"""Scratch arrays, constant tables, special values and rows, in lanes and in threads."""

import numpy as np
import pytest
import warp as wp
from jit_support import DTYPES, run_compiled, run_plain

from glass_kernels import jit


def test_scratch_tables_and_mixed_kinds(device):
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


def test_signed_zeros_and_non_finite_values_survive(device):
    def formula(x):
        return [x[0] * x[1], x[0] + x[1], x[0] - x[1], -x[0], jit.loop(1, lambda _, s: s, x[0])]

    special = [0.0, -0.0, 1.5, -np.inf]
    inputs = [[a, b] for a in special for b in special]
    compiled, plain = run_compiled(formula, inputs, device), run_plain(formula, inputs)
    np.testing.assert_array_equal(compiled, plain)
    np.testing.assert_array_equal(np.signbit(compiled[plain == 0]), np.signbit(plain[plain == 0]))


def test_rows_are_read_before_they_are_overwritten_and_none_past_the_end(device):
    def trace():
        row = jit.rows("in", 40).load()
        jit.rows("out", 40).store(row[::-1])
        jit.rows("odd", 1).store([row[0]], jit.world_row() + 1, where=jit.world_row() % 2 == 0)

    start = np.arange(7 * 40, dtype=np.float32).reshape(7, 40)
    data = wp.array(start, float, device=jit.get_device(device))
    odd = wp.zeros(7, float, device)
    jit.Program(jit.Kernel(trace), {"in": data, "out": data, "odd": odd[:5]}, 5, device)()
    np.testing.assert_array_equal(data.numpy(), [*start[:5, ::-1], *start[5:]])
    assert odd.numpy().tolist() == [0, 0, 0, 80, 0, 0, 0]


@pytest.mark.parametrize("stride", [1, 2])
def test_a_masked_store_writes_whole_vectors_and_parts_of_them(device, stride):
    def trace():
        row = jit.rows("in", 7).load()
        jit.rows("out", 7).store(row, where=row[0] != 7 * 20)

    start = np.arange(53 * 7, dtype=np.float32).reshape(53, 7)
    data = wp.array(start, float, device=jit.get_device(device))
    out = wp.zeros((60 * stride, 7), float, device)
    jit.Program(jit.Kernel(trace), {"in": data, "out": out[::stride]}, 53, device)()
    expected = np.zeros((60 * stride, 7))
    expected[: 53 * stride : stride] = start
    expected[20 * stride] = 0.0
    np.testing.assert_array_equal(out.numpy(), expected)


@pytest.mark.parametrize("count", [3, 16, 37])
@pytest.mark.parametrize("precision", [jit.FLOAT32, jit.FLOAT64])
def test_a_table_is_read_beside_each_worlds_row(count, precision):
    def trace():
        table, row, shift = jit.table("x", jit.FLOAT32), jit.world_row(), jit.table("k", jit.INT)[0]
        jit.rows("out", 4).store([table[i] for i in (row, row + 2, shift + row, row + shift + 1)])

    x, out = np.arange(count + 6, dtype="f4"), np.empty((count, 4), DTYPES[precision])
    arrays = {"x": x, "k": np.array([5], np.int32), "out": out}
    jit.Program(jit.Kernel(trace, precision), arrays, count)()
    np.testing.assert_array_equal(out, np.arange(count)[:, None] + [0, 2, 5, 6])
