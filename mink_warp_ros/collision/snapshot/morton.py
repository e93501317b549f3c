"""Morton codes of three 14-bit numbers, in the top 42 bits of a 64-bit sort key.

Kernels have 32-bit integers, so a key is its low and its high word there.
"""

from collections.abc import Sequence

import numpy as np

from glass_kernels.jit import Scalar

AXIS_BITS = 14
SPARE_BITS = 22
"""The lowest bits of a key, which the code leaves 0."""

_SPREADS = (16, 0x030000FF), (8, 0x0300F00F), (4, 0x030C30C3), (2, 0x09249249)


def encode(cell: Sequence[Scalar]) -> tuple[Scalar, Scalar]:
    """Returns the low and the high word of a cell's key."""
    coarse, fine = 0, 0
    for axis, x in enumerate(cell):
        coarse |= _spread((x >> 4) & 0x3FF) << axis
        fine |= _spread(x & 0xF) << axis
    return fine << SPARE_BITS, (coarse << 2) | ((fine >> 10) & 3)


def decode(low: Scalar, high: Scalar) -> list[Scalar]:
    """Returns the cell of a key."""
    fine = ((high & 3) << 10) | ((low >> SPARE_BITS) & 0x3FF)
    return [(_packed(high >> (2 + axis)) << 4) | _packed(fine >> axis) for axis in range(3)]


def words(keys: np.ndarray) -> np.ndarray:
    """Returns uint64 keys as the rows of two words that kernels read."""
    return keys.view(np.uint32).reshape(-1, 2)


def _spread(x: Scalar) -> Scalar:
    """Returns ten bits with two zeros after each."""
    for shift, mask in _SPREADS:
        x = (x | (x << shift)) & mask
    return x


def _packed(x: Scalar) -> Scalar:
    """Returns every third bit: the inverse of `_spread`."""
    for shift, mask in reversed(_SPREADS):
        x &= mask
        x |= x >> shift
    return x & 0x3FF
