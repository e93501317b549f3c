"""Counter-based random numbers: a pure function of integer keys, alike on every device."""

from .graph import FLOAT32, INT, INT_MASK, Scalar, cast
from .primitives import precision
from .sequential import Variable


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


class Rng:
    """A stream of random numbers for a sequential kernel. It depends only on the seed."""

    def __init__(self, seed: Scalar) -> None:
        self._counter = Variable(random_bits(cast(seed, INT)))

    def bits(self) -> Scalar:
        """Returns 32 random bits."""
        self._counter.value += 1
        return random_bits(self._counter.value)

    def uniform(self) -> Scalar:
        """Returns a float32 in [0, 1)."""
        return cast(self.bits() >> 8, FLOAT32) * 2.0**-24

    def below(self, count: Scalar) -> Scalar:
        """Returns a whole number from 0 to count − 1."""
        return cast(self.uniform() * cast(count, FLOAT32), INT)
