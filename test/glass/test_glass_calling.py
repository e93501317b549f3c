"""The ways in which a user's kernel can call a wrapped operator."""

import numpy as np
import pytest
import warp as wp
from scipy import special
from scipy.spatial.transform import Rotation

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.conventions import Length, Real, Vec3, VecN
from glass_kernels.folds import fold
from glass_kernels.jit.trace.memory import native_value


@pytest.fixture(autouse=True)
def cpu_blocks(monkeypatch):
    monkeypatch.setattr(wp.config, "enable_cpu_blocks", True)


def turned(phi: Vec3, x: Vec3, gain: Real = 2.0):
    return tuple(gain * y for y in glass.quat_rotate(glass.quat_exp(phi), x))


quat_mul = glass.thread(glass.quat_mul)
quat_mul_wxyz = glass.thread(glass.quat_mul, layout=glass.QuatLayout.WXYZ)
retract = glass.thread(glass.se3_retract)
so3_exp = glass.thread(glass.so3_exp)
so3_log = glass.thread(glass.so3_log)
cross_axis = glass.thread(glass.motion_cross_mul, axis=2)
distance = glass.thread(glass.sphere_sphere_dist, gradient=True)
project3 = glass.thread(glass.soc_project, m=3)
own_formula = glass.thread(turned)


@wp.kernel  # with Warp's default, which compiles a backward pass too
def by_value(
    q: wp.array(dtype=wp.quat),
    pose: wp.array(dtype=wp.transform),
    R: wp.array(dtype=wp.mat33),
    v3: wp.array(dtype=wp.vec3),
    v4: wp.array(dtype=wp.vec4d),
    v6: wp.array(dtype=wp.spatial_vector),
):
    x, z = wp.vec3(1.0, 0.0, 0.0), wp.vec3(0.0, 0.0, 1.0)
    q[0] = quat_mul(wp.quat(1.0, 0.0, 0.0, 0.0), wp.quat(0.0, 1.0, 0.0, 0.0))
    v4[0] = quat_mul_wxyz(v4[0], v4[0])
    pose[0] = retract(wp.transform(z, wp.quat_identity()), x, wp.vec3(0.0))
    R[0] = so3_exp(z)
    v3[0] = so3_log(R[0])
    gap, normal = distance(3.0 * z, 0.5, wp.vec3(0.0), 0.5)
    v3[1] = gap * normal
    v3[2] = project3(2.0 * z)
    v3[3] = own_formula(wp.half_pi * z, x)
    v6[0] = cross_axis(2.0, wp.spatial_vector(x, z))


def test_values_in_and_out(device):
    types = [wp.quat, wp.transform, wp.mat33, wp.vec3, wp.vec4d, wp.spatial_vector]
    arrays = [wp.ones(4, dtype=t, device=device) for t in types]
    wp.launch(by_value, 1, arrays, device=device, block_dim=1)
    q, pose, R, v3, v4, v6 = (a.numpy() for a in arrays)
    assert q[0].tolist() == [0, 0, 1, 0] and v4[0].tolist() == [-2, 2, 2, 2]
    assert pose[0].tolist() == [1, 0, 1, 0, 0, 0, 1] and v6[0].tolist() == [0, -2, 0, 0, 0, 0]
    np.testing.assert_allclose(R[0], Rotation.from_rotvec([0, 0, 1]).as_matrix(), atol=1e-6)
    np.testing.assert_allclose(v3, [[0, 0, 1], [0, 0, 2], [1, 0, 1], [0, 2, 0]], atol=1e-6)


def busiest_thread(n: Length, x: VecN):
    """The highest rank among the threads that evaluate a term."""
    return fold(n, lambda _: jit.cast(native_value("rank", jit.INT), jit.FLOAT32), jit.maximum, 0.0)


block_rotation = glass.block(glass.quat_to_rot, lda=4, trailing_sync=False)
block_softmax, warp_softmax = glass.block(glass.softmax), glass.warp(glass.softmax)
block_argmax = glass.block(glass.argmax, with_value=True)
warp_argmax = glass.warp(glass.argmax, with_value=True)
warp_pair = glass.warp(glass.argmin_pair)
block_workers, warp_workers = glass.block(busiest_thread), glass.warp(busiest_thread)


@wp.kernel(module="unique", enable_backward=False)
def in_teams(
    square: wp.array2d(dtype=float),
    flat: wp.array(dtype=float),
    x: wp.array2d(dtype=float),
    n: int,
    seen: wp.array2d(dtype=float),
):
    i = wp.tid()
    q = wp.vec4(0.5)
    block_rotation(q, square)
    block_rotation(q, flat)
    index, value = block_argmax(n, x[3])
    seen[i, 0] = float(index)
    seen[i, 1] = value
    index, value = warp_argmax(n, x[3])
    seen[i, 2] = float(index)
    seen[i, 3] = float(warp_pair(float(i % 5), wp.where(i < 32, 100 - i, -1)))
    seen[i, 4] = block_workers(n, x[0])
    seen[i, 5] = warp_workers(n, x[0])
    block_softmax(n, -1.0, x[0], x[0])
    warp_softmax(n, -1.0, x[1 + i // 32], x[1 + i // 32])


@pytest.mark.parametrize("n", [1, 7, 1000])
def test_teams_divide_the_work_and_all_get_the_result(device, n):
    x = np.random.default_rng(0).normal(size=(4, 1000)).astype("f")
    x[2] = 1e32 * (2 + abs(x[2]))
    x[3, ::2], x[3, 5::6] = np.nan, 9
    square, flat = wp.full((4, 4), 7.0, device=device), wp.full(16, 7.0, device=device)
    y, seen = wp.array(x, device=device), wp.zeros((64, 6), device=device)
    wp.launch(in_teams, 64, [square, flat, y, n, seen], device=device, block_dim=64)

    expected = [[0, 0, 1, 7], [1, 0, 0, 7], [0, 1, 0, 7], [7, 7, 7, 7]]
    assert square.numpy().tolist() == flat.numpy().reshape(4, 4).T.tolist() == expected
    np.testing.assert_allclose(y.numpy()[:3, :n], special.softmax(-x[:3, :n], axis=1), rtol=2e-6)
    np.testing.assert_array_equal(y.numpy()[:, n:], x[:, n:])
    best = 5 if n > 1 else 0
    for i, row in enumerate(seen.numpy()):
        pair = 70 if i < 32 else np.float32(2**32 - 1)
        workers = [min(n, 64) - 1, min(n, 32) - 1]
        np.testing.assert_array_equal(row, [best, x[3, best], best, pair, *workers])


def test_mixed_precisions_are_refused_by_name(device):
    @wp.kernel(module="unique")
    def mixed(q: wp.array(dtype=wp.vec4d)):
        q[0] = quat_mul(q[0], wp.vec4(0.5))

    with pytest.raises(wp.WarpCodegenError, match="quat_mul_in_one_precision"):
        wp.launch(mixed, 1, [wp.zeros(1, dtype=wp.vec4d, device=device)], device=device)


@pytest.mark.parametrize(
    "wrap, op, options, message",
    [
        (glass.thread, glass.so3_exp, {"layout": "wxyz"}, "no option 'layout'"),
        (glass.thread, glass.quat_mul, {"layout": "zyxw"}, "valid: XYZW, WXYZ"),
        (glass.block, glass.se3_retract_hessian, {}, "needs the option is_q"),
        (glass.block, glass.argmax_pair, {}, "needs glass.warp"),
        (glass.warp, glass.gn_step, {}, "the option n"),
        (glass.warp, glass.rot_to_quat, {"lda": 5}, "3 or 4"),
        (glass.thread, lambda x: x, {}, "needs a shape"),
    ],
)
def test_bad_options_are_explained(wrap, op, options, message):
    with pytest.raises(glass.OperatorError, match=message):
        wrap(op, **options)
