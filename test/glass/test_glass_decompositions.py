"""Decompositions and the Gauss-Newton step against LAPACK and SciPy."""

import numpy as np
import pytest
from glass_support import apply, each, run_fixture, transposed  # noqa: F401
from scipy.spatial.transform import Rotation

import glass_kernels as glass

SPECTRA = [
    (1, 1, 1),
    (1, 1, -1),
    (1, 1 + 1e-6, 0.3),
    (1, 0.5, -1e-4),
    (1, 1e-4, 1e-5),
    (1, 1e-6, -1e-12),
    (1, 1, 0),
    (1, 0, 0),
]


def matrices(run, symmetric):
    """Random, repeated, graded, singular and sparse matrices, of about unit size."""
    groups = [run.normal(3, 3) / 2, np.round(run.normal(3, 3)) / 2, np.zeros((1, 3, 3))]
    groups = [(A + transposed(A)) / 2 if symmetric else A for A in groups]
    for spectrum in SPECTRA:
        U, V = (Rotation.from_quat(run.unit(4)).as_matrix() for _ in range(2))
        groups.append(U * spectrum @ transposed(U if symmetric else V))
    return run.rounded(np.concatenate(groups))


def sizes(run):
    return [1.0, 2.0**-100, 2.0**120] if run.dtype == np.float32 else [1.0, 2.0**-900, 2.0**1000]


def test_eig3(run):
    A = matrices(run, True)
    for size in sizes(run):
        W, V = (x.astype(float) for x in run(glass.eig3, size * A))
        run.close(W / size, np.linalg.eigvalsh(A))
        run.close(V * (W / size)[:, None] @ transposed(V), A)
        run.close(transposed(V) @ V - np.eye(3), 0.0)
        assert (np.diff(W) >= 0).all()


def test_eig3_conventions(run):
    W, V = run(glass.eig3, [np.diag([3.0, 1, 1]), [[1, -1, 0], [7, 1, 0], [7, 7, 5]]])
    assert W[0].tolist() == [1, 1, 3] and V[0].tolist() == [[0, 0, 1], [1, 0, 0], [0, 1, 0]]
    run.close(W[1], [0, 2, 5])  # from the upper triangle alone
    run.close(V[1, :2, :2], np.array([[1, 1], [1, -1]]) / np.sqrt(2))  # +45°, then sorted


def test_svd3(run):
    A = matrices(run, False)
    for size in sizes(run):
        U, sigma, V = (x.astype(float) for x in run(glass.svd3, size * A))
        run.close(sigma / size, np.linalg.svd(A, compute_uv=False))
        run.close(U * (sigma / size)[:, None] @ transposed(V), A)
        for Q in (U, V):
            run.close(transposed(Q) @ Q - np.eye(3), 0.0)
        assert (np.diff(sigma) <= 0).all() and (sigma >= 0).all()


def test_svd3_completes_u(run):
    U = run(glass.svd3, [np.zeros((3, 3)), np.outer([3, 0, 4], [1, 0, 0])])[0]
    run.close(transposed(U[0]), [[1, 0, 0], [0, 0, 1], [0, -1, 0]])
    run.close(transposed(U[1]), [[0.6, 0, 0.8], [-0.8, 0, 0.6], [0, -1, 0]])


def test_nan_is_not_hidden(run):
    A = np.ones((1, 3, 3))
    A[0, 0, 1] = np.nan
    for result in (run(glass.eig3, A)[0], run(glass.svd3, A)[1], run(glass.closest_rotation, A)):
        assert np.isnan(result).all()


def test_closest_rotation(run):
    A = matrices(run, False)
    R = run(glass.closest_rotation, A).astype(float)
    run.close(transposed(R) @ R - np.eye(3), 0.0)
    run.close(np.linalg.det(R), 1.0)
    sigma = np.linalg.svd(A, compute_uv=False)
    best = sigma[:, 0] + sigma[:, 1] + np.sign(np.linalg.det(A)) * sigma[:, 2]
    run.close((R * A).sum((1, 2)), best, 2)

    a = run.normal(8, 3)
    b = a @ transposed(run.rotations()) + 0.2 * run.normal(8, 3)
    expected = each(lambda b, a: Rotation.align_vectors(b, a)[0].as_matrix(), b, a)
    run.close(run(glass.closest_rotation, transposed(b) @ a), expected)


@pytest.mark.parametrize(
    "options", [{}, {"reg_diag": False}, {"regularize": False, "check": False}]
)
def test_gn_step(run, options):
    J, r = run.normal(40, 5), run.normal(40)
    H = transposed(J) @ J
    D = np.eye(5) * (H if options.get("reg_diag", True) else 1) * options.get("regularize", True)
    delta, failed = run(glass.gn_step, J, r, 0.5, **options)
    run.close(delta, each(np.linalg.solve, H + 0.5 * D, apply(transposed(J), r)))
    assert not failed.any()


def test_gn_step_flags_a_zero_column(run):
    J, r = run.normal(7, 5), run.normal(7)
    J[::2, :, 3] = 0
    delta, failed = run(glass.gn_step, J, r, 0.5)
    assert failed[::2].all() and not failed[1::2].any() and not delta[::2].any()
    assert not run(glass.gn_step, J, r, 0.5, reg_diag=False)[1].any()
