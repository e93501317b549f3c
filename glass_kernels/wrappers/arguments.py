"""The arguments of a batched call: viewed as arrays, and checked against the operator's shapes."""

import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import warp as wp

from ..conventions import OperatorError
from .dlpack import imported
from .signature import Argument, Signature

_REALS = ("float32", "float64")
_INDICES = ("int32", "uint32")
_MAX_ENTRIES = 2**31 - 1


class Form(NamedTuple):
    """An argument's dtype, shape and device. A Python number or list has no dtype."""

    dtype: Any
    shape: tuple[int, ...]
    device: str | None = None  # None for NumPy, which is copied to wherever the others are

    @property
    def dtype_name(self) -> str:
        """The name that NumPy gives the dtype."""
        return str(self.dtype) if isinstance(self.dtype, np.dtype) else self.dtype.__name__


NUMBER = Form(None, ())


def inspect_value(value: Any) -> tuple[Any, Form | None]:
    """`value` as a number, a NumPy array or a Warp array, sharing its memory, and its form."""
    if isinstance(value, np.ndarray):
        return (value, Form(value.dtype, value.shape)) if value.ndim else (value.item(), NUMBER)
    if not isinstance(value, wp.array):
        if value is None:
            return None, None
        if isinstance(value, float | int | numbers.Real):
            return value, NUMBER
        if not hasattr(value, "__dlpack__"):
            return _from_sequence(value)
        if getattr(value, "ndim", None) == 0:
            return value.item(), NUMBER
        value = imported(value)
    dtype = getattr(value.dtype, "_wp_scalar_type_", value.dtype)
    shape = value.shape if dtype is value.dtype else (*value.shape, *value.dtype._shape_)
    return value, Form(dtype, shape, value.device.alias)


def _from_sequence(value: Any) -> tuple[np.ndarray, Form]:
    try:
        array = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise OperatorError(f"expected an array of float32 or float64: {error}") from None
    return array, Form(None, array.shape)


class Checked(NamedTuple):
    """The batch size, precision, device and shapes of a valid call."""

    count: int  # type: ignore[assignment]
    dtype: str
    device: str
    extents: list[tuple[int, ...] | None]  # each argument's shape without the batch axis
    lengths: dict[str, int]  # the run-time lengths, by their names in the shapes, such as "n"


def describe(extents: Sequence[int | str]) -> str:
    """The shape of a batch of problems with these extents, as text for a message."""
    return f"({', '.join(['batch', *map(str, extents)])}{'' if extents else ','})"


def check(signature: Signature, forms: Sequence[Form | None], device: str | None) -> Checked:
    """Return what the arguments' forms imply, or raise `OperatorError` if they do not fit."""
    counts: dict[str, int] = {}
    lengths: dict[str, int] = {}
    extents: list[tuple[int, ...] | None] = []
    dtype = None
    for argument, form in zip(signature.arguments, forms, strict=True):
        label = f"{signature.name}: {argument.name}"
        if argument.is_length and form not in (None, NUMBER):
            raise OperatorError(f"{label} must be one whole number for the batch, not an array")
        if form is None or argument.is_length:
            if not (argument.optional or argument.is_length):
                raise OperatorError(f"{label} is missing")
            extents.append(None)
            continue
        own = _extents(label, argument, form.shape, lengths)
        extents.append(own)
        if len(form.shape) > len(own):
            counts[argument.name] = form.shape[0]
        if form.dtype is not None:
            dtype = _dtype(label, argument, form.dtype_name, dtype)
        if lengths and math.prod(form.shape) > _MAX_ENTRIES:
            raise OperatorError(f"{label} may hold at most {_MAX_ENTRIES} entries")
        if form.device is not None and form.device != (device := device or form.device):
            raise OperatorError(f"{label} must be on {device}, not {form.device}")

    if not counts:
        first = next(a for a in signature.arguments if not a.is_length)
        shape = describe(first.shape.extents if first.shape else ["..."])
        raise OperatorError(
            f"{signature.name}: no argument has a batch axis; expected {first.name} of shape "
            f"{shape}. For one problem, call the operator itself"
        )
    sizes = set(counts.values()) - {1}
    if len(sizes) > 1:
        found = ", ".join(f"{name} has {count}" for name, count in counts.items())
        raise OperatorError(f"{signature.name}: expected one batch size (or 1), but {found}")
    return Checked(max(sizes, default=1), dtype or "float64", device or "cpu", extents, lengths)


def _extents(
    label: str, argument: Argument, shape: tuple[int, ...], lengths: dict[str, int]
) -> tuple[int, ...]:
    """The shape of one problem's argument, without the batch axis. Fills in `lengths`."""
    if argument.shape is None:
        return shape[1:]
    wanted = argument.shape.extents
    own = shape[len(shape) - len(wanted) :]
    if len(shape) - len(wanted) in (0, 1):
        for extent, size in zip(wanted, own, strict=True):
            if isinstance(extent, str):
                lengths.setdefault(extent, size)
    expected = tuple(lengths.get(str(extent), extent) for extent in wanted)
    if len(shape) - len(wanted) not in (0, 1) or own != expected:
        raise OperatorError(f"{label} must have shape {describe(expected)}, not {shape}")
    return own


def _dtype(label: str, argument: Argument, found: str, precision: str | None) -> str | None:
    """The precision of the call, now that this argument has been seen."""
    if argument.shape and argument.shape.integer:
        if found not in _INDICES:
            raise OperatorError(f"{label} must have dtype uint32 or int32, not {found}")
        return precision
    if found not in _REALS:
        raise OperatorError(f"{label} must have dtype float32 or float64, not {found}")
    if precision not in (None, found):
        raise OperatorError(f"{label} must have dtype {precision} like the others, not {found}")
    return found
