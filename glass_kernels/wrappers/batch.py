"""`batched`: an operator over arrays, with a problem per SIMD lane or CUDA thread.

An *operator* is a function of one problem, such as `so3_exp`. An array's *extents* are its shape
without the batch axis. A `Span` is a vector whose length is known only at run time.
"""

import math
import numbers
import struct
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import warp as wp

from .. import jit
from ..conventions import OperatorError
from ..folds import Span
from ..jit import Scalar
from ..jit.run.launch import host_address
from ..jit.trace.memory import native_value
from .arguments import NUMBER, Checked, Form, check, inspect_value
from .signature import Argument, Signature, arranged

_PRECISIONS = {"float32": jit.FLOAT32, "float64": jit.FLOAT64}
_ITEM_SIZES = {wp.bool: 1, wp.int32: 4, wp.uint32: 4, wp.float32: 4, wp.float64: 8}
_WARP_OR_NUMPY = {dtype: {dtype, np.dtype(dtype.__name__)} for dtype in _ITEM_SIZES}
_LARGE = 2**14  # From this many entries, NumPy allocates a CPU result; `_empty` says why.
_DOUBLE, _WORD = struct.Struct("d"), struct.Struct("Q")

# The ways to pass an argument to the kernel: absent, by value, as rows, or as a `Span`.
# A kernel takes three 64-bit words for each: the address or value, the stride and the size.
# The last two are in bytes and rows for `_ROWS`, and in scalars and elements for `_SPAN`.
_ABSENT, _VALUE, _ROWS, _SPAN = range(4)
_Way = tuple[int, tuple[int, ...]]  # one of those, and the extents that are compiled in
# An input: the word that holds its address, the array, its bytes, and whether it has a batch.
_Read = tuple[int, Any, int, bool]


def batched(op: Callable[..., Any], *, device: Any = None, **options: Any) -> "Batched":
    """Return a function that runs the operator `op` over a batch, with `options` compiled in.

    It takes the operator's arguments with a batch axis in front, as NumPy, Warp or DLPack
    (PyTorch, JAX) arrays, and returns Warp arrays in the precision of the input. An argument
    without the batch axis serves every problem. It runs where its arrays are; NumPy arrays are
    copied to `device` if one is named. Pass ``out=`` to reuse arrays; they may be the inputs.
    """
    alias = None if device is None else jit.get_device(device).alias
    return _batched(op, alias, tuple(sorted(options.items())))


@lru_cache(1024)
def _batched(op: Callable[..., Any], device: str | None, options: Any) -> "Batched":
    return Batched(Signature(op, dict(options)), device)


def _integer_argument(key: Any, offset: int = 0) -> Scalar:
    """An integer passed by value. `offset` picks one of the three 64-bit words of the argument."""
    return native_value(f"(unsigned)args[{jit.table(key).slot + offset}]", jit.INT, uniform=True)


class _Variant:
    """The operator's kernel for one precision and one way of passing each argument."""

    def __init__(self, signature: Signature, ways: Sequence[_Way], dtype: str) -> None:
        self.signature, self.ways, self.dtype = signature, ways, dtype
        self.outputs: list[tuple[tuple[Any, ...], Any]] = []
        self.kernel = jit.Kernel(self._trace, _PRECISIONS[dtype])
        iterates = any(node.op == "for" for node in self.kernel.graph.nodes)
        if iterates and all(way != _SPAN for way, _ in ways):
            self.kernel.lanes *= 2  # two vectors at once hide the latency of dependent operations
        self.program = cache(lambda device: jit.Program(self.kernel, device=device))

    def _trace(self) -> None:
        arguments = self.signature.arguments
        values = [self._load(a, *way) for a, way in zip(arguments, self.ways, strict=True)]
        results, self.returns_tuple = self.signature.trace(values)
        index = wp.uint32 if self.signature.has_indices else wp.int32
        for key, result in enumerate(results):
            dtype = {jit.BOOL: wp.bool, jit.INT: index}.get(result.kind, getattr(wp, self.dtype))
            self.outputs.append((result.extents, dtype))
            if isinstance(result.entries, Span):
                self._store_span(key, result.entries)
            else:
                jit.rows(key, len(result.entries), result.kind).store(result.entries)

    @staticmethod
    def _load(argument: Argument, way: int, extents: tuple[int, ...]) -> Any:
        name, size = argument.name, math.prod(extents)
        kind = jit.INT if argument.shape and argument.shape.integer else jit.precision()
        if way == _ABSENT:
            return None
        if argument.is_length:
            return _integer_argument(name)
        if way == _VALUE:
            bits = f"GLASS_DOUBLE(args[{jit.table(name).slot}])"
            return jit.cast(native_value(bits, jit.FLOAT64, uniform=True), kind)
        if way == _ROWS:
            return arranged(jit.rows(name, size, kind).load(), extents)
        table = jit.table(name, kind)
        start = jit.world_row() * _integer_argument(name, 1)

        def at(i: Scalar) -> Any:
            return arranged([table[start + i * size + c] for c in range(size)], extents)

        return Span(_integer_argument(name, 2), at)

    @staticmethod
    def _store_span(key: int, span: Span) -> None:
        flat, start = jit.rows(key, 1), jit.world_row() * span.length
        jit.loop(span.length, lambda i, _: flat.store([span[i]], start + i), None)


class _PreparedCall(NamedTuple):
    """The kernel and checked shapes that calls with the same dtypes, shapes and devices share."""

    variant: _Variant
    program: jit.Program
    checked: Checked
    inputs: list[tuple[int, str, int, int, int]]  # way, dtype, stride, rows or length, bytes


class Batched:
    """An operator over a batch; see `batched`. Any thread may call it."""

    def __init__(self, signature: Signature, device: str | None) -> None:
        self._signature, self._device = signature, device
        self._names = [a.name for a in signature.arguments]
        self._lengths = [i for i, a in enumerate(signature.arguments) if a.is_length]
        # Arguments that the result replaces. If one is left out, `out` supplies it.
        self._updated = [
            i for i, a in enumerate(signature.arguments) if a.shape and a.shape.updated
        ]
        self._variant = cache(lambda ways, dtype: _Variant(signature, ways, dtype))
        self._prepared = lru_cache(64)(self._prepare)
        self.__doc__ = signature.op.__doc__

    def __repr__(self) -> str:
        return f"batched({self._signature.name})({', '.join(self._names)})"

    def __call__(self, *args: Any, out: Any = None, **named: Any) -> Any:
        if named or len(args) != len(self._names):
            args = self._arrange(args, named, out)
        values, forms = zip(*map(inspect_value, args), strict=True)
        variant, program, checked, inputs = self._prepared(forms)

        words: list[int] = []
        alive = []  # arrays that the launch reaches only by address
        read: list[_Read] = []
        span_length = 0
        for position, (value, (way, dtype, stride, size, nbytes)) in enumerate(zip(values, inputs)):
            if position in self._lengths:
                span_length = self._length(position, value, checked)
                words += (span_length, 0, 0)
            elif way == _VALUE:
                words += (*_WORD.unpack(_DOUBLE.pack(value)), 0, 0)
            elif way != _ABSENT:
                value = _packed(value, dtype, program.device)
                read.append((len(words), value, nbytes, stride != 0))
                words += (_address(value), stride, size)
                span_length = size if way == _SPAN and not self._lengths else span_length

        targets = self._targets(out, variant)
        results = []
        for target, (extents, dtype) in zip(targets, variant.outputs):
            is_span = extents == (None,)
            shape = (checked.count, span_length) if is_span else (checked.count, *extents)
            if target is None:
                array = target = _empty(shape, dtype, program.device)
            else:
                array = self._writable(target, shape, dtype, checked.device)
            alive.append(array)
            results.append(target)
            item, address, entries = _ITEM_SIZES[dtype], _address(array), math.prod(shape)
            if out is not None:
                alive += _copy_overlapped(read, words, address, item * entries)
            if is_span:
                words += (address, item, entries)  # `_store_span` writes it as rows of one entry
            else:
                words += (address, item * math.prod(extents), checked.count)

        program.run_unchecked(words, checked.count)
        return tuple(results) if variant.returns_tuple else results[0]

    def _arrange(self, args: tuple[Any, ...], named: dict[str, Any], out: Any) -> tuple[Any, ...]:
        """The arguments in order, with None for each that was left out."""
        values = list(args)
        if self._lengths == [0] and len(args) + len(set(named) - {self._names[0]}) < len(
            self._names
        ):
            values.insert(0, None)  # a leading length may be left out: softmax([n,] alpha, x)
        rest = self._names[len(values) :] + [self._names[i] for i in self._lengths]
        if len(values) > len(self._names) or not set(named) <= set(rest):
            raise OperatorError(
                f"{self._signature.name} takes the arguments ({', '.join(self._names)}); "
                "options go to batched() itself"
            )
        values += [None] * (len(self._names) - len(values))
        values = [named.get(name, value) for name, value in zip(self._names, values, strict=True)]
        for i in self._updated:
            values[i] = out if values[i] is None else values[i]
        return tuple(values)

    def _prepare(self, forms: tuple[Form | None, ...]) -> _PreparedCall:
        checked = check(self._signature, forms, self._device)
        ways: list[_Way] = []
        inputs = []
        for argument, form, extents in zip(self._signature.arguments, forms, checked.extents):
            dtype = "uint32" if argument.shape and argument.shape.integer else checked.dtype
            if extents is None or form is None or form == NUMBER:
                ways.append((_VALUE if argument.is_length or form else _ABSENT, ()))
                inputs.append((ways[-1][0], dtype, 0, 0, 0))
                continue
            rows = form.shape[0] if len(form.shape) > len(extents) else 1
            stride = math.prod(extents) if rows > 1 else 0
            item = np.dtype(dtype).itemsize
            nbytes = item * math.prod(form.shape)
            # A letter as the first extent, such as "n", declares a run-time length.
            if argument.shape and extents and isinstance(argument.shape.extents[0], str):
                ways.append((_SPAN, extents[1:]))
                inputs.append((_SPAN, dtype, stride, extents[0], nbytes))
            else:
                ways.append((_ROWS, extents))
                inputs.append((_ROWS, dtype, stride * item, rows, nbytes))
        variant = self._variant(tuple(ways), checked.dtype)
        return _PreparedCall(variant, variant.program(checked.device), checked, inputs)

    def _length(self, position: int, value: Any, checked: Checked) -> int:
        """A length argument's checked value. None means the arrays' whole width."""
        name = self._names[position]
        most = checked.lengths[name]
        if value is None:
            return most
        if not isinstance(value, numbers.Integral) or not 0 <= int(value) <= most:
            raise OperatorError(
                f"{self._signature.name}: {name} must be a whole number from 0 to {most}, "
                f"not {value!r}"
            )
        return int(value)

    def _targets(self, out: Any, variant: _Variant) -> Sequence[Any]:
        count = len(variant.outputs)
        targets = (
            (None,) * count if out is None else out if isinstance(out, tuple | list) else [out]
        )
        if len(targets) != count:
            raise OperatorError(f"{self._signature.name}: out must be {count} arrays, in a tuple")
        return targets

    def _writable(self, target: Any, shape: tuple[int, ...], dtype: Any, device: str) -> Any:
        """The `out` array as NumPy or Warp, checked against the result's shape, type and device."""
        array, form = inspect_value(target)
        if not (
            form is not None
            and form.shape == shape
            and form.dtype in _WARP_OR_NUMPY[dtype]
            and (form.device or "cpu") == device
            and (array.is_contiguous if form.device else array.flags.carray)
        ):
            raise OperatorError(
                f"{self._signature.name}: out must be a writable, contiguous {dtype.__name__} "
                f"array of shape {shape} on {device}"
            )
        return array


def _copy_overlapped(read: list[_Read], words: list[int], start: int, size: int) -> list[Any]:
    """Points `words` at copies of the inputs that writing these bytes would overwrite.

    A problem reads before it writes, so an output may overlap an input row for row.
    """
    copies = []
    for word, array, nbytes, has_rows in read:
        offset = words[word] - start
        if -nbytes < offset < size and not (has_rows and offset == 0 and nbytes == size):
            copies.append(array.copy() if isinstance(array, np.ndarray) else wp.clone(array))
            words[word] = _address(copies[-1])
    return copies


def _empty(shape: tuple[int, ...], dtype: Any, device: Any) -> Any:
    if device.is_cuda or math.prod(shape) < _LARGE:
        return wp.array(shape=shape, dtype=dtype, device=device)
    # Warp's allocator often maps fresh pages, and touching those costs more than most operators.
    return wp.array(np.empty(shape, dtype.__name__), dtype, device=device, copy=False)


def _packed(array: Any, dtype: str, device: Any) -> Any:
    """The array, contiguous and on the device. It is copied only if it has to be."""
    if isinstance(array, wp.array) and array.size:
        return array if array.is_contiguous else array.contiguous()
    if not array.size:  # some formulas read entry 0 of a vector whatever its length
        array = np.zeros(1, dtype)
    if dtype == "uint32" and array.dtype.kind == "f":  # via int64, so that -1 wraps to 2³² - 1
        array = array.astype(np.int64)
    array = np.ascontiguousarray(array, dtype)
    return wp.array(array, device=device) if device.is_cuda else array


def _address(array: Any) -> int:
    return host_address(array) if isinstance(array, np.ndarray) else array.ptr or 0
