"""The operations that follow, in any Lie group, from its product, inverse, exp and log."""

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
    """An element X of a group of rigid motions; the base of `SO3` and `SE3`. τ is a tangent."""

    matrix_dim: ClassVar[int]
    parameters_dim: ClassVar[int]
    tangent_dim: ClassVar[int]
    space_dim: ClassVar[int] = 3

    @abstractmethod
    def __init__(self, parameters: ArrayLike) -> None: ...

    @abstractmethod
    def parameters(self) -> np.ndarray:
        """The numbers that X is stored as: `wxyz` or `wxyz_xyz`."""

    @abstractmethod
    def multiply(self, other: Self) -> Self:
        """The product `X·other`, which applies `other` first. `X @ other` is the same."""

    @abstractmethod
    def apply(self, target: ArrayLike) -> np.ndarray:
        """The point `target`, moved by X. `X @ target` is the same."""

    @abstractmethod
    def inverse(self) -> Self:
        """The inverse `X⁻¹`."""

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
        """The right Jacobian `Jr(τ)`; to first order `exp(τ + δ) = exp(τ)·exp(Jr δ)`."""

    @classmethod
    @abstractmethod
    def rjacinv(cls, other: ArrayLike) -> np.ndarray:
        """The inverse of the right Jacobian at τ."""

    @classmethod
    def ljac(cls, other: ArrayLike) -> np.ndarray:
        """The left Jacobian `Jl(τ) = Jr(−τ)`."""
        return cls.rjac(np.negative(other))

    @classmethod
    def ljacinv(cls, other: ArrayLike) -> np.ndarray:
        """The inverse of the left Jacobian at τ."""
        return cls.rjacinv(np.negative(other))

    def jlog(self) -> np.ndarray:
        """The derivative of `log(X·exp(δ))` at δ = 0."""
        return self.rjacinv(self.log())

    def rplus(self, other: ArrayLike) -> Self:
        """`X·exp(τ)`: X after a step in its own axes."""
        return self.multiply(self.exp(other))

    def rminus(self, other: Self) -> np.ndarray:
        """`log(other⁻¹·X)`: the step from `other` to X, in the axes of `other`."""
        return other.inverse().multiply(self).log()

    def lplus(self, other: ArrayLike) -> Self:
        """`exp(τ)·X`: X after a step in the outer frame's axes."""
        return self.exp(other).multiply(self)

    def lminus(self, other: Self) -> np.ndarray:
        """`log(X·other⁻¹)`: the step from `other` to X, in the outer frame's axes."""
        return self.multiply(other.inverse()).log()

    plus, minus = rplus, rminus

    def interpolate(self, other: Self, alpha: float = 0.5) -> Self:
        """The element at the fraction `alpha` of the way to `other`, at a constant twist."""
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
        """Whether the parameters are equal. The quaternions q and −q count as different."""
        if not isinstance(other, type(self)):
            return NotImplemented
        return np.array_equal(self.parameters(), other.parameters())

    def __hash__(self) -> int:
        return hash(tuple(self.parameters().tolist()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.parameters().round(5).tolist()})"
