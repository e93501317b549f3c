"""The compile-time options, and the annotations that give an operator's arguments their shapes.

Arguments are positional and options are keyword-only. The wrappers read both from an operator's
signature, so they know nothing about any one operator.
"""

import enum
from dataclasses import dataclass
from typing import Annotated, Any, Self


class OperatorError(ValueError, TypeError):
    """An argument or an option that an operator cannot take. The message names what it can."""


class _Option(enum.StrEnum):
    @classmethod
    def _missing_(cls, value: object) -> Self:
        if isinstance(value, str) and value.upper() in cls.__members__:
            return cls[value.upper()]
        valid = ", ".join(member.name for member in cls)
        raise OperatorError(f"{value!r} is no {cls.__name__}; valid: {valid}")


class QuatLayout(_Option):
    """The storage order of every quaternion of a call. It changes no mathematics."""

    XYZW = "xyzw"
    WXYZ = "wxyz"
    xyzw = XYZW
    wxyz = WXYZ


class ErrorFrame(_Option):
    """The frame that a rotation error is expressed in."""

    LOCAL = "local"
    WORLD = "world"


@dataclass(frozen=True)
class Shape:
    """The shape of an operator's argument, for use in its annotation.

    An extent is a number, the name of an option, or a letter: a length that the caller chooses.
    """

    extents: tuple[int | str, ...]
    integer: bool = False  # holds indices, or (without extents) the length that it is named after
    updated: bool = False  # the result replaces this argument, in place if it is an array
    warp_type: str | None = None  # Warp's own type of this size, which a result then keeps


Real = Annotated[Any, Shape(())]
Vec3 = Annotated[Any, Shape((3,))]
Vec4 = Annotated[Any, Shape((4,))]
Vec6 = Annotated[Any, Shape((6,))]
Vec10 = Annotated[Any, Shape((10,))]
Mat3 = Annotated[Any, Shape((3, 3))]
Quat = Annotated[Any, Shape((4,), warp_type="quat")]
Pose7 = Annotated[Any, Shape((7,), warp_type="transform")]
Length = Annotated[Any, Shape((), integer=True)]
VecM = Annotated[Any, Shape(("m",))]
VecN = Annotated[Any, Shape(("n",))]
