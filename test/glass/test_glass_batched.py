"""What `batched` takes, returns and refuses."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import warp as wp
from scipy import special
from scipy.spatial.transform import Rotation

import glass_kernels as glass
from glass_kernels.wrappers.arguments import inspect_value

PHI = np.random.default_rng(0).normal(size=(5000, 3)).astype(np.float32)
R = Rotation.from_rotvec(PHI).as_matrix()
exp = glass.batched(glass.so3_exp)


class Foreign:
    """An array of another library, which offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def close(result, expected):
    np.testing.assert_allclose(result.numpy(), expected, atol=2e-6)


@pytest.mark.parametrize("count", [0, 1, 15, 17, 5000])
def test_any_batch_size_gives_the_same_bits(count):
    result = exp(PHI[:count])
    assert isinstance(result, wp.array) and result.shape == (count, 3, 3)
    np.testing.assert_array_equal(result.numpy(), exp(PHI).numpy()[:count])


def test_kinds_of_array(device):
    on_device = wp.array(PHI, device=device)
    wide = wp.array(np.c_[PHI, PHI], device=device)
    for phi in (on_device, on_device.view(wp.vec3), wide[:, 3:], Foreign(on_device)):
        result = exp(phi)
        assert result.dtype is wp.float32 and result.device == on_device.device
        close(result, R)
    close(exp(np.asfortranarray(PHI)), R)
    close(exp(PHI[::-2]), R[::-2])
    assert exp(PHI.astype(float)).dtype is exp(PHI[:2].tolist()).dtype is wp.float64


def test_out_is_written_where_it_lies():
    for wrap in (np.asarray, Foreign, lambda a: wp.array(a, wp.mat33, device="cpu", copy=False)):
        memory = np.zeros((5000, 3, 3), np.float32)
        out = wrap(memory)
        assert exp(PHI, out=out) is out
        np.testing.assert_allclose(memory, R, atol=2e-6)


def test_in_place():
    x = PHI[:21].copy()
    glass.batched(glass.softmax)(-1.0, x, out=x)
    np.testing.assert_allclose(x, special.softmax(-PHI[:21], axis=1), atol=1e-6)
    q = Rotation.from_rotvec(PHI[:21]).as_quat().astype(np.float32)
    glass.batched(glass.quat_mul)(q, q, out=q)
    transforms = np.full((21, 4, 4), 7, np.float32)
    glass.batched(glass.quat_to_rot, lda=4)(q, out=transforms)
    np.testing.assert_allclose(transforms[:, :3, :3], R[:21] @ R[:21], atol=2e-6)
    assert (transforms[:, 3] == 7).all() and (transforms[:, :, 3] == 7).all()


@pytest.mark.parametrize("wrap", [np.asarray, lambda a: wp.array(a, device="cpu", copy=False)])
@pytest.mark.parametrize("first", [0, slice(1), 40, slice(100)])
def test_out_may_overlap_an_input_in_any_way(wrap, first):
    q = Rotation.from_rotvec(PHI[:101]).as_quat().astype(np.float32)
    expected = Rotation.from_quat(q[first]) * Rotation.from_quat(q[1:])
    for out in (slice(1, None), slice(100)):
        a = q.copy()
        glass.batched(glass.quat_mul)(wrap(a[first]), wrap(a[1:]), out=wrap(a[out]))
        np.testing.assert_allclose(a[out], expected.as_quat(), atol=2e-6)


def test_flat_matrices_are_column_major_in_a_direct_call():
    r, v, q = (1, 2, 3), range(6), (0, 0.6, 0, 0.8)
    T = np.arange(16.0).reshape(4, 4)
    T[:3, :3] = E = R[0]
    for call, m in [
        *((op, E) for op in (glass.rot_to_quat, glass.so3_log, glass.closest_rotation)),
        *((op, E) for op in (glass.eig3, glass.svd3)),
        (lambda m: glass.motion_transform(m, r), E),
        (lambda m: glass.force_transform(m, r), E),
        (lambda m: glass.motion_transform_mul(1, m, r, v), E),
        (lambda m: glass.force_transform_mul(1, m, r, v, inverse=True), E),
        (lambda m: glass.rot_to_quat(m, lda=4), T),
        (lambda m: glass.quat_to_rot(q, m, lda=4), T),
    ]:
        assert call(m.ravel("F")) == call(m.ravel("F").tolist()) == call(m)
    with pytest.raises(glass.OperatorError, match="9 entries, not 16"):
        glass.rot_to_quat(T.ravel())


def test_an_argument_without_the_batch_axis_serves_all():
    rotate, expected = glass.batched(glass.quat_rotate), PHI[:, [2, 0, 1]]
    for q in ([0.5] * 4, np.full(4, 0.5, "f"), np.full((1, 4), 0.5, "f")):
        close(rotate(q, PHI), expected)
    close(rotate(x=PHI, q=(0.5, 0.5, 0.5, 0.5)), expected)


def test_lengths_are_run_time_values(monkeypatch):
    softmax = glass.batched(glass.softmax)
    softmax(3, 1.0, PHI)
    monkeypatch.setattr(glass.jit, "Kernel", None)  # nothing may be traced again
    x = PHI.reshape(3, -1)
    close(softmax(4000, 2, x), special.softmax(2 * x[:, :4000], axis=1))
    close(softmax(np.float32(2), x), special.softmax(2 * x, axis=1))
    close(softmax(2.0, x, n=2), special.softmax(2 * x[:, :2], axis=1))
    assert softmax(1.0, x[:, :0]).shape == (3, 0)


def test_several_results_and_their_dtypes():
    index, value = glass.batched(glass.argmin, with_value=True)(PHI)
    assert (index.dtype, value.dtype) == (wp.int32, wp.float32)
    np.testing.assert_array_equal(index.numpy(), PHI.argmin(axis=1))


def test_a_formula_of_the_caller():
    close(
        glass.batched(lambda phi, gain: gain * glass.so3_exp(phi)[0, 1])(PHI, 0.5), R[:, 0, 1] / 2
    )


def test_calls_from_many_threads():
    with ThreadPoolExecutor(4) as pool:
        for n, result in enumerate(pool.map(lambda n: exp(PHI[n : 20 * n]), range(200))):
            close(result, R[n : 20 * n])


Q = np.zeros((5, 4), np.float32)


@pytest.mark.parametrize(
    "op, args, keywords, message",
    [
        (glass.so3_exp, [Q], {}, "phi must have shape (batch, 3), not (5, 4)"),
        (glass.so3_exp, [R], {}, "phi must have shape (batch, 3), not (5000, 3, 3)"),
        (glass.so3_exp, [PHI[0]], {}, "expected phi of shape (batch, 3)"),
        (glass.so3_log, [R.reshape(-1, 9)], {}, "R must have shape (batch, 3, 3)"),
        (glass.log_cosh, [Q], {}, "x must have shape (batch,)"),
        (glass.so3_exp, [PHI.astype(int)], {}, "dtype float32 or float64, not int64"),
        (glass.so3_exp, [PHI.astype("f2")], {}, "dtype float32 or float64, not float16"),
        (glass.so3_exp, [PHI.astype(">f4")], {}, "dtype float32 or float64"),
        (glass.so3_exp, ["text"], {}, "expected an array of float32 or float64"),
        (glass.quat_mul, [Q, Q.astype(float)], {}, "b must have dtype float32"),
        (glass.quat_mul, [Q, Q[:3]], {}, "a has 5, b has 3"),
        (glass.quat_mul, [Q], {}, "b is missing"),
        (glass.quat_mul, [Q, Q], {"layout": "wxyz"}, "options go to batched()"),
        (glass.argmax_pair, [Q, Q], {}, "index must have dtype uint32 or int32"),
        (glass.al_soc_value, [Q, PHI[:5], 1.0], {}, "lam must have shape (batch, 4)"),
        (glass.softmax, [5, 1.0, Q], {}, "n must be a whole number from 0 to 4"),
        (glass.softmax, [np.arange(5), 1.0, Q], {}, "one whole number for the batch"),
        (glass.so3_exp, [PHI], {"out": R}, "contiguous float32 array of shape (5000, 3, 3)"),
        (glass.so3_exp, [PHI], {"out": np.zeros((5, 3, 3), "f")}, "shape (5000, 3, 3)"),
        (glass.eig3, [R], {"out": R}, "out must be 2 arrays"),
    ],
)
def test_errors_name_what_was_expected(op, args, keywords, message):
    with pytest.raises(glass.OperatorError, match=re.escape(message)):
        glass.batched(op)(*args, **keywords)


def test_matrices_take_both_kinds_of_index():
    m = glass.skew((1, 2, 3))
    assert m[0, 1] == m[0][1] == -3 and m[:, 2] == (2, -1, 0) and m[1:, :2][1, 0] == -2


def test_import_compiles_nothing_and_needs_no_robot_library(tmp_path):
    code = (
        "import sys, glass_kernels as glass; glass.so3_exp((1, 2, 3)); "
        "print([m for m in ('mujoco', 'rclpy', 'mink_warp_ros') if m in sys.modules])"
    )
    env = os.environ | {"WARP_CACHE_PATH": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", code], env=env, text=True) == "[]\n"
    assert not list(tmp_path.iterdir())


def test_the_reference_lists_every_public_name():
    text = "".join(p.read_text() for p in (Path(__file__).parents[2] / "docs").glob("glass-*.md"))
    assert [name for name in glass.__all__ if not re.search(rf"[`.]{name}\b", text)] == []


@pytest.mark.parametrize("op, args", [(glass.softmax, [3, 1.0, PHI]), (glass.gn_step, [R, PHI])])
def test_run_time_lengths_and_numbers_compile_for_sm_90(op, args, tmp_path):
    function = glass.batched(op)
    args = [a.astype(np.float32) if isinstance(a, np.ndarray) else a for a in args]
    arranged = function._arrange(args, {}, None)
    program = function._prepare(tuple(inspect_value(a)[1] for a in arranged)).program
    assert program.kernel.compile_for_cuda(tmp_path).stat().st_size > 1000


def test_a_process_outlives_an_upgrade_of_the_package(tmp_path):
    shutil.copytree(Path(glass.__file__).parent, tmp_path / "glass_kernels")
    code = (
        "import pathlib, glass_kernels as glass; "
        "file = pathlib.Path('glass_kernels/jit/run/compiler.py'); "
        "assert file.samefile(glass.jit.run.compiler.__file__); "
        "file.write_text('\\n' * 5 + file.read_text()); "
        "print(glass.batched(glass.clamp_unit)([7.0]))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"[1.]\n"
