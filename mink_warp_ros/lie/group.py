"""What follows, in any Lie group, from the product, the inverse, exp and log."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from mink_warp_ros.exceptions import InvalidArgument

Interval = tuple[float, float]
UNBOUNDED = (-np.inf, np.inf)


def shaped(values: ArrayLike, name: str, *shape: int) -> np.ndarray:
    """A float64 copy of `values`, which must have this shape."""
    array = np.array(values, dtype=float)
    if array.shape != shape:
        raise InvalidArgument(f"{name} must have shape {shape}, not {array.shape}")
    return array


class LieGroup(ABC):
    """An element X of a group of rigid motions. τ is a tangent vector."""

    matrix_dim: ClassVar[int]
    parameters_dim: ClassVar[int]
    tangent_dim: ClassVar[int]
    space_dim: ClassVar[int] = 3

    @abstractmethod
    def __init__(self, parameters: ArrayLike) -> None: ...

    @abstractmethod
    def parameters(self) -> np.ndarray:
        """The stored vector."""

    @abstractmethod
    def multiply(self, other: Self) -> Self:
        """`X·other`, which applies `other` first."""

    @abstractmethod
    def apply(self, target: ArrayLike) -> np.ndarray:
        """A point, moved by X."""

    @abstractmethod
    def inverse(self) -> Self:
        """`X⁻¹`."""

    @classmethod
    @abstractmethod
    def exp(cls, tangent: ArrayLike) -> Self:
        """The motion of following τ for unit time."""

    @abstractmethod
    def log(self) -> np.ndarray:
        """The τ with `exp(τ) = X` that turns by at most π."""

    @classmethod
    @abstractmethod
    def rjac(cls, other: ArrayLike) -> np.ndarray:
        """`Jr(τ)`; to first order `exp(τ + δ) = exp(τ)·exp(Jr δ)`."""

    @classmethod
    @abstractmethod
    def rjacinv(cls, other: ArrayLike) -> np.ndarray:
        """`Jr(τ)⁻¹`."""

    @classmethod
    def ljac(cls, other: ArrayLike) -> np.ndarray:
        """`Jl(τ) = Jr(−τ)`."""
        return cls.rjac(np.negative(other))

    @classmethod
    def ljacinv(cls, other: ArrayLike) -> np.ndarray:
        """`Jl(τ)⁻¹`."""
        return cls.rjacinv(np.negative(other))

    def jlog(self) -> np.ndarray:
        """The derivative of `log(X·exp(δ))` at δ = 0."""
        return self.rjacinv(self.log())

    def rplus(self, other: ArrayLike) -> Self:
        """`X·exp(τ)`: a step in X's own axes."""
        return self.multiply(self.exp(other))

    def rminus(self, other: Self) -> np.ndarray:
        """`log(other⁻¹·X)`."""
        return other.inverse().multiply(self).log()

    def lplus(self, other: ArrayLike) -> Self:
        """`exp(τ)·X`: a step in the outer frame's axes."""
        return self.exp(other).multiply(self)

    def lminus(self, other: Self) -> np.ndarray:
        """`log(X·other⁻¹)`."""
        return self.multiply(other.inverse()).log()

    plus, minus = rplus, rminus

    def interpolate(self, other: Self, alpha: float = 0.5) -> Self:
        """The fraction `alpha` of the way to `other`, at a constant twist."""
        if not 0 <= alpha <= 1:
            raise InvalidArgument(f"alpha must be in [0, 1], not {alpha}")
        return self.rplus(alpha * other.rminus(self))

    def copy(self) -> Self:
        """An equal element that shares no memory."""
        return type(self)(self.parameters())

    @overload
    def __matmul__(self, other: Self) -> Self: ...
    @overload
    def __matmul__(self, other: ArrayLike) -> np.ndarray: ...
    def __matmul__(self, other: Self | ArrayLike) -> Self | np.ndarray:
        if not isinstance(other, LieGroup):
            return self.apply(other)
        return self.multiply(other) if isinstance(other, type(self)) else NotImplemented

    def __eq__(self, other: object) -> bool:
        """Equal parameters: q and −q differ."""
        if not isinstance(other, type(self)):
            return NotImplemented
        return np.array_equal(self.parameters(), other.parameters())

    def __hash__(self) -> int:
        return hash(tuple(self.parameters().tolist()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.parameters().round(5).tolist()})"
