"""Reductions against SciPy and NumPy."""

import numpy as np
import pytest
from glass_support import run_fixture  # noqa: F401
from scipy import special

import glass_kernels as glass

INF, NAN, EMPTY = np.inf, np.nan, 2**32 - 1


@pytest.mark.parametrize("n", [1, 2, 33, 300])
@pytest.mark.parametrize("alpha", [1.0, -7.5, 0.0])
def test_softmax_and_logsumexp(run, n, alpha):
    x = run.normal(300, count=19)
    run.close(run(glass.softmax, n, alpha, x), special.softmax(alpha * x[:, :n], axis=1))
    run.close(run(glass.logsumexp, n, alpha, x), special.logsumexp(alpha * x[:, :n], axis=1), 4)


def test_softmax_at_the_extremes(run):
    x = run.rounded([[INF, 1, 1], [3e35, 1e35, 2e35], [1, NAN, 2], [1, -INF, 2], [INF, INF, INF]])
    expected = [[0, 0.5, 0.5], [0, 1, 0], [NAN] * 3, [NAN] * 3, [NAN] * 3]
    np.testing.assert_array_equal(run(glass.softmax, 3, -0.3, x), expected)
    expected = [np.log(2) - 0.3, -3e34, NAN, NAN, NAN]
    np.testing.assert_allclose(run(glass.logsumexp, 3, -0.3, x), expected, rtol=run.tolerance)


@pytest.mark.parametrize("name", ["argmax", "argmin", "argmax_fast", "argmin_fast"])
def test_extrema(run, name):
    op, oracle = getattr(glass, name), getattr(np, "nan" + name[:6])
    x = np.round(2 * run.normal(70))  # with many ties
    x[run.rng.uniform(size=x.shape) < 0.3] = NAN
    x[0], x[1], x[2] = NAN, -INF, INF
    x[1:3, 0] = NAN
    expected = np.r_[0, 1, 1, oracle(x[3:, :60], axis=1)]
    index, value = run(op, 60, x, with_value=True)
    np.testing.assert_array_equal(index, expected)
    np.testing.assert_array_equal(value, x[np.arange(len(x)), expected])
    index, value = run(op, 0, x, with_value=True)
    np.testing.assert_array_equal(index, 0)
    np.testing.assert_array_equal(value, x[:, 0])


@pytest.mark.parametrize("op, sign", [(glass.argmax_pair, 1), (glass.argmin_pair, -1)])
def test_pairs(run, op, sign):
    keys = sign * np.array([[1, 5, 5, 9], [NAN, -INF, NAN, 3], [1, 2, 3, 4]])
    indices = np.array([[0, 3 * 10**9, 7, EMPTY], [0, 3 * 10**9, 2, EMPTY], [EMPTY] * 4], np.uint32)
    index, key = run(op, keys, indices, with_value=True)
    assert index.tolist() == [7, 3 * 10**9, EMPTY]
    assert (sign * key[:2]).tolist() == [5, -INF]


@pytest.mark.parametrize("form", [list, lambda x: np.array(x, np.int32)])
def test_minus_one_marks_an_empty_lane(form):
    keys, indices = [[5.0, 1.0, 6.0, 7.0]] * 2, [[-1, 3, -1, -1], [-1] * 4]
    assert [glass.argmax_pair(k, form(i)) for k, i in zip(keys, indices)] == [3, EMPTY]
    assert glass.batched(glass.argmax_pair)(keys, form(indices)).numpy().tolist() == [3, EMPTY]
