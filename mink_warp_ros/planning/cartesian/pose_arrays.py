"""Arrays of poses (..., 7) and of unit quaternions (..., 4), which broadcast like any others."""

import numpy as np

import glass_kernels as glass

from ...model.joints import WXYZ

_UNITS = np.eye(4).tolist()
_PRODUCT = np.array([glass.quat_mul(a, b, layout=WXYZ) for a in _UNITS for b in _UNITS], float)
_CONJUGATE = np.array([1.0, -1.0, -1.0, -1.0])


def _bilinear(a: np.ndarray, b: np.ndarray, factors: np.ndarray) -> np.ndarray:
    outer = a[..., :, None] * b[..., None, :]
    return np.einsum("...i,ij", outer.reshape(*outer.shape[:-2], 16), factors)  # `@` wakes BLAS.


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Returns the quaternions a b."""
    return _bilinear(a, b, _PRODUCT)


def conjugate(wxyz: np.ndarray) -> np.ndarray:
    return wxyz * _CONJUGATE


# Entry (row, column) of a rotation matrix is that row of q · (axis column) · q⁻¹.
_UNIT = np.eye(4)
_MATRIX = product(product(_UNIT[:, None, None], _UNIT[1:]), conjugate(_UNIT)[:, None])
_MATRIX = _MATRIX[..., 1:].swapaxes(-1, -2).reshape(16, 9)


def matrices(wxyz: np.ndarray) -> np.ndarray:
    """Returns (..., 9) rotation matrices, by rows."""
    return _bilinear(wxyz, wxyz, _MATRIX)


def rotated(wxyz: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...ij,...j", matrices(wxyz).reshape(*wxyz.shape[:-1], 3, 3), vectors)


def composed(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Returns the poses b, which are given in the frames at a, in the parent of those."""
    position = a[..., 4:] + rotated(a[..., :4], b[..., 4:])
    return np.concatenate([product(a[..., :4], b[..., :4]), position], axis=-1)


def inverted(poses: np.ndarray) -> np.ndarray:
    back = conjugate(poses[..., :4])
    return np.concatenate([back, rotated(back, -poses[..., 4:])], axis=-1)


def as_rows(poses: np.ndarray) -> np.ndarray:
    """Returns (..., 12) poses, as `Pose.from_rows` reads them."""
    return np.concatenate([matrices(poses[..., :4]), poses[..., 4:]], axis=-1)


def lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))


def angles(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Returns the radians of the shortest turns between quaternions."""
    return 4.0 * np.arcsin(0.5 * np.minimum(lengths(a - b), lengths(a + b)))


def slerp(a: np.ndarray, b: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    """Returns the quaternions that lie a share of the shortest turn from a to b."""
    half = 0.5 * angles(a, b) + 1e-30
    sign = np.copysign(1.0, np.einsum("...i,...i", a, b))
    first, second = np.sin((1.0 - share) * half), sign * np.sin(share * half)
    return (first[..., None] * a + second[..., None] * b) / np.sin(half)[..., None]
