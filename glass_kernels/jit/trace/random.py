"""Counter-based random numbers: a pure function of integer keys, alike on every device."""

from .graph import INT_MASK, Scalar, cast
from .primitives import precision


def random_bits(*keys: Scalar) -> Scalar:
    """32 well-mixed bits, by one xorshift-multiply round per key (Wellons's lowbias32)."""
    x: Scalar = 0
    for key in keys:
        x = (x + key + 0x9E3779B9) & INT_MASK
        x = ((x ^ (x >> 16)) * 0x7FEB352D) & INT_MASK
        x = ((x ^ (x >> 15)) * 0x846CA68B) & INT_MASK
        x = x ^ (x >> 16)
    return x


def random_uniform(*keys: Scalar) -> Scalar:
    """A number in [0, 1), with 24 random bits."""
    return cast(random_bits(*keys) >> 8, precision()) * 2.0**-24
