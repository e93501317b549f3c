"""An operator's arguments, read from its annotations, and its results, found by tracing it."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .. import jit
from ..conventions import OperatorError, Shape
from ..folds import Span
from ..jit import Kind, Scalar
from ..jit.trace.graph import kind_of
from ..vectors import Matrix


@dataclass(frozen=True)
class Argument:
    """A positional parameter. `shape` is None where it has no annotation."""

    name: str
    shape: Shape | None
    optional: bool

    @property
    def is_length(self) -> bool:
        """Whether this is the number of entries to use, as n is for `softmax`."""
        return self.shape is not None and self.shape.integer and not self.shape.extents


@dataclass(frozen=True)
class TracedResult:
    """One result of a trace: its entries by rows, or a `Span` whose extents are ``(None,)``."""

    extents: tuple[Any, ...]
    kind: Kind
    entries: Any


def _shape(annotation: Any) -> Shape | None:
    return next((x for x in getattr(annotation, "__metadata__", ()) if isinstance(x, Shape)), None)


class Signature:
    """An operator with its options fixed. An option named after a length fixes that length."""

    def __init__(self, op: Callable[..., Any], options: Mapping[str, Any]) -> None:
        if not callable(op):
            raise OperatorError(f"expected an operator such as glass.so3_exp, not {op!r}")
        self.op, self.name = op, getattr(op, "__name__", "the operator")
        declared = inspect.signature(op, eval_str=True)
        parameters = declared.parameters.values()
        positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        defaults = {p.name: p.default for p in parameters if p.kind == p.KEYWORD_ONLY}
        shapes = {p.name: _shape(p.annotation) for p in positional}
        letters = {e for s in shapes.values() if s for e in s.extents if isinstance(e, str)}
        letters -= {*defaults, "lanes"}

        valid = [*defaults, *sorted(letters)]
        for name, value in options.items():
            if name not in valid:
                listed = ", ".join(valid) or "none"
                raise OperatorError(f"{self.name} has no option {name!r}; its options: {listed}")
            if name in letters and not (isinstance(value, int) and value > 0):
                raise OperatorError(f"{name} must be a whole number from 1, not {value!r}")
        self.options = {name: options.get(name, default) for name, default in defaults.items()}
        for name, value in self.options.items():
            if value is inspect.Parameter.empty:
                raise OperatorError(f"{self.name} needs the option {name}")

        known = {**defaults, **options}
        self._fixed = {i: options[p.name] for i, p in enumerate(positional) if p.name in options}
        self.arguments = [
            Argument(
                p.name,
                s and replace(s, extents=tuple(known.get(str(e), e) for e in s.extents)),
                p.default is not p.empty,
            )
            for p, s in zip(positional, shapes.values(), strict=True)
            if p.name not in options
        ]
        self._defaults = [p.default for p in positional if p.name not in options]
        self.returns = _shape(declared.return_annotation)

    @property
    def has_indices(self) -> bool:
        """Whether an argument holds unsigned indices, which makes integer results unsigned."""
        return any(a.shape and a.shape.integer and a.shape.extents for a in self.arguments)

    def trace(self, values: Sequence[Any]) -> tuple[list[TracedResult], bool]:
        """The results for these arguments (None for a default), and whether they form a tuple.

        A plain tuple of scalars is one vector and a `Matrix` is one matrix. A named tuple, or a
        tuple that holds anything but scalars, is several results.
        """
        given = [
            default if value is None and argument.optional else value
            for argument, default, value in zip(self.arguments, self._defaults, values, strict=True)
        ]
        for position, value in self._fixed.items():
            given.insert(position, value)
        returned = self.op(*given, **self.options)
        several = hasattr(returned, "_fields") or (
            isinstance(returned, tuple | list)
            and not isinstance(returned, Matrix)
            and any(isinstance(x, tuple | list | Span) for x in returned)
        )
        return [_result(x) for x in (returned if several else [returned])], several


def _result(value: Any) -> TracedResult:
    if isinstance(value, Span):
        return TracedResult((None,), jit.precision(), value)
    entries, extents = jit.flatten(value), []
    while isinstance(value, tuple | list):
        extents.append(len(value))
        value = value[0]
    kind = kind_of(*entries)
    kind = jit.precision() if kind >= jit.FLOAT32 or extents else kind
    return TracedResult(tuple(extents), kind, [jit.cast(x, kind) for x in entries])


def arranged(entries: Sequence[Scalar], extents: Sequence[int]) -> Any:
    """Entries in row order as a scalar, a vector or a matrix."""
    if not extents:
        return entries[0]
    step = math.prod(extents[1:])
    rows = [arranged(entries[i * step : (i + 1) * step], extents[1:]) for i in range(extents[0])]
    return Matrix(rows) if len(extents) == 2 else tuple(rows)
