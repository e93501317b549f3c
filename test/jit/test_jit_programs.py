"""Compiled results against plain Python, on random programs and on each kind of control flow."""

import random

import numpy as np
import pytest
from jit_support import random_program, run_compiled, run_plain

from glass_kernels import jit
from glass_kernels.jit.trace.graph import current_graph


@pytest.mark.parametrize("lanes", [4, 8, 16])
@pytest.mark.parametrize("precision", [jit.FLOAT32, jit.FLOAT64])
def test_random_programs(device, precision, lanes):
    def formula(x):
        return [random_program(random.Random(100 * lanes + i), x, 2)[5:] for i in range(10)]

    inputs = np.random.default_rng(lanes).integers(-24, 24, (53, 5)) / 8
    compiled = run_compiled(formula, inputs, device, precision, lanes)
    np.testing.assert_array_equal(compiled, run_plain(formula, inputs))
    assert len(np.unique(compiled, axis=1).T) > 20


def test_a_walk_skips_what_no_lane_needs(device):
    def formula(x):
        def body(i, total):
            needed = x[0] > i
            return i + jit.select(jit.any_lane(needed), 1, 5), total + jit.select(needed, i, 0)

        return [jit.walk(2, 30, body, x[1])]

    inputs = np.random.default_rng(0).integers(0, 40, (37, 2))
    expected = [[start + sum(range(2, min(last, 30)))] for last, start in inputs]
    np.testing.assert_array_equal(run_compiled(formula, inputs, device), expected)
    np.testing.assert_array_equal(run_plain(formula, inputs), expected)


def test_loops_swap_their_state_and_index_tables(device):
    def formula(x):
        weights, scratch = jit.Constants([3, 1, 4, 1, 5, 9]), jit.Scratch(6)

        def fill(i, pair):
            scratch[i] = pair[0] * weights[i]
            return pair[1], pair[0]

        pair = jit.loop(6, fill, (x[0], x[1]))
        own = jit.cast(x[2], jit.INT)
        jit.branch(x[0] > x[1], lambda: scratch.__setitem__(5 - own, -1.0), None)
        steps = jit.loop(99, lambda i, n: n + 1, 0, done=lambda n: n * n > own)
        return pair, [scratch[i] for i in range(6)], scratch[own], weights[own], steps * 1.0

    inputs = np.random.default_rng(0).integers(0, 6, (37, 3))
    np.testing.assert_array_equal(run_compiled(formula, inputs, device), run_plain(formula, inputs))


def test_a_table_with_infinity_compiles_for_cuda(tmp_path):
    def trace():
        jit.rows("out", 1).store([jit.Constants([1.0, -np.inf, np.nan])[jit.world_row()]])

    assert jit.Kernel(trace).compile_for_cuda(tmp_path).read_bytes().startswith(b"\x7fELF")


@pytest.mark.parametrize(("precision", "suffix"), [(jit.FLOAT32, "f32"), (jit.FLOAT64, "f64")])
def test_the_gpus_assembler_is_left_no_product_to_fuse(tmp_path, precision, suffix):
    """It may fuse a `mul` that names no rounding, and does so differently in each kernel."""

    def trace():
        a, b, c, d = jit.rows("in", 4).load()
        jit.rows("out", 4).store([a * b - c * d, a * b + c, d - a * c, b * d - a])

    ptx = jit.Kernel(trace, precision).compile_for_cuda(tmp_path, ptx=True).read_text()
    free, rounded, fused = (ptx.count(f"{name}.{suffix}") for name in ("mul", "mul.rn", "fma.rn"))
    assert free == 0 and fused == 3 * rounded > 0  # Warp writes the body more than once.


def test_float64_inside_a_float32_kernel(device):
    def formula(x):
        wide = jit.cast(x[0], jit.FLOAT64)
        tiny = (wide + 1e-10) - wide
        return [jit.select(wide > 1.5, tiny, -tiny), (x[0] + 1e-10) - x[0]]

    result = run_compiled(formula, [[1.0], [2.0]], device, jit.FLOAT32)
    np.testing.assert_allclose(result, [[-1e-10, 0], [1e-10, 0]], rtol=1e-5)


def test_random_numbers_are_uniform_and_alike_everywhere(device):
    def formula(x):
        return [jit.random_uniform(7, jit.cast(x[0], jit.INT), draw) for draw in (0, 1)]

    rows = np.arange(4000.0)[:, None]
    draws = run_compiled(formula, rows, device, jit.FLOAT32)
    np.testing.assert_array_equal(draws, run_plain(formula, rows))
    counts, *_ = np.histogram2d(*draws.T, bins=5, range=[[0, 1], [0, 1]])
    assert np.sum((counts - 160) ** 2 / 160) < 52  # chi-squared of 24 degrees, p = 0.001


def test_folding_sharing_and_dead_code():
    def size(formula):
        return jit.Kernel(lambda: jit.rows(0, 1).store([formula(*jit.rows(1, 2).load())])).size

    plain = size(lambda a, b: a * b)
    assert size(lambda a, b: (-a * 1.0 + 0.0 * jit.sin(b)) * (0 - b) / 1.0) == plain
    assert size(lambda a, b: a * b + b * a) == plain + 1
    assert size(lambda a, b: jit.loop(9, lambda i, s: s * a, b) * 0 + a * b) == plain


def escape(x):
    leaked = []
    jit.branch(x > 0, lambda: leaked.append(x * x), None)
    return leaked[0] + 1.0


@pytest.mark.parametrize(
    ("formula", "says"),
    [
        (lambda x: 1.0 if x > 0 else 0.0, "select"),
        (lambda x: float(x), "jit.sin"),
        (lambda x: x**0.5, "sqrt"),
        (escape, "escaped"),
        (lambda x: jit.loop(3, lambda i, s: s + x, 0), "0.0"),
        (lambda x: jit.loop(jit.cast(x, jit.INT), lambda i, s: s, x), "all lanes"),
    ],
)
def test_what_cannot_be_traced_says_why(formula, says):
    with pytest.raises(jit.TraceError, match=says):
        jit.Kernel(lambda: formula(jit.rows("x", 1).load()[0]))
    assert not jit.is_tracing()


def test_small_negative_integers_mean_what_they_say(device):
    def formula(x):
        return [jit.select(x[0] > 0, 1, -1) * x[0], ((x[0] > 0) - (x[0] < 0)) * x[0]]

    assert run_compiled(formula, [[-2.5], [3.0]], device).tolist() == [[2.5, 2.5], [3.0, 3.0]]


def integer_formula(x):
    a, b = (jit.cast(value, jit.INT) for value in x)
    bits, odd = jit.random_bits(a), b | 1
    return [
        *(a < b, a <= b, a > -3, a >= 0, a < 2**31, a - 1 < 0, jit.minimum(a, b), abs(a | 1)),
        *(a // odd, a % odd, a // 3, a % 3, a // -4, a % -4, a % 8, a >> 3, a & 0xFFFFFFFF),
        *(bits, bits >> 4, bits % 7, bits // 5, bits > a, bits <= a, bits < 3 * 10**9, bits > -1),
        *((bits & 3) + (b >> 1) < 0, bits % 5 - 2 < 0, bits % (2**32 - 5), a % (2**32 - 5)),
        jit.loop(3, lambda i, total: total + (i - 1 < 0), 0),
    ]


def test_integers_behave_as_in_python(device):
    values = [-(2**31) + 1, -1000, -12, -7, -1, 0, 1, 2, 7, 12, 2**31 - 1]
    inputs = [[a, b] for a in values for b in values]
    compiled = run_compiled(integer_formula, inputs, device)
    np.testing.assert_array_equal(compiled, run_plain(integer_formula, inputs))


def test_a_negative_count_loops_never_and_is_the_least_of_the_lanes():
    def formula(x):
        least = jit.lane_minimum(jit.cast(x[0], jit.INT))
        return least, jit.loop(least, lambda _, turns: turns + 1, 0)

    assert run_compiled(formula, [[5.0], [-2.0]]).tolist() == [[-2, 0], [-2, 0]]


@pytest.mark.parametrize("kind", [jit.FLOAT32, None])
def test_an_unknown_operation_raises(kind):
    def trace():
        graph = current_graph()
        graph.effects.append(graph.append("cbrt", jit.rows("x", 1).load(), kind))

    kernel = jit.Kernel(trace)
    for cuda in (False, True):
        with pytest.raises(jit.TraceError, match="'cbrt'"):
            kernel.source(cuda)


def test_scratch_is_lowered_only_in_active_lanes_at_an_offset_from_a_negative_index(device):
    def formula(x):
        least = jit.Scratch(3)
        for i in range(3):
            least[i] = 0.5

        def lower(i, _):
            jit.branch(x[0] > 0.0, lambda: least.lower((i - 2) + 3, x[1] * (i + 1.0)), None)

        jit.loop(2, lower, None)
        return [least[i] for i in range(3)]

    rows = np.random.default_rng(0).uniform(-1, 1, (40, 2))
    expected = np.where(rows[:, :1] > 0, np.minimum(rows[:, 1:] * (1, 1, 2), 0.5), 0.5)
    expected[:, 0] = 0.5
    np.testing.assert_array_equal(run_compiled(formula, rows, device), expected)
