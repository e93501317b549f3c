"""Warp functions built from text, and the helpers that carry values to and from a formula.

Each is overloaded for both precisions, so a wrapper with generic arguments can call them by name.
"""

import hashlib
import math
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import warp as wp

from .. import jit

REALS = {jit.FLOAT32: wp.float32, jit.FLOAT64: wp.float64}
Extents = tuple[int, ...]
_NATIVE = "@wp.func_native(snippet)\n"  # Warp reads a return type only after this line


class Overload(NamedTuple):
    """One signature of a function, with a body in Warp's Python or (if `native`) in C."""

    arguments: Mapping[str, Any]
    body: str
    returns: Any = None
    native: bool = True
    names: Mapping[str, Any] = {}  # what a Python body refers to


def function(name: str, overloads: Iterable[Overload]) -> Any:
    """The Warp function with these overloads. It has no adjoint."""
    overloads = list(overloads)
    digest = hashlib.sha256("".join(o.body for o in overloads).encode()).hexdigest()[:16]
    module = wp.get_module(f"glass_{name}_{digest}")  # a new one, so nothing loaded is rebuilt
    made = []
    for overload in overloads:
        body = "..." if overload.native else overload.body.replace("\n", "\n    ")
        arrow = "" if overload.returns is None else " -> Returned"
        source = f"def {name}({', '.join(overload.arguments)}){arrow}:\n    {body}\n"
        namespace = {"wp": wp, "__name__": __name__, "Returned": overload.returns, **overload.names}
        exec(source, namespace)  # Warp takes a function's signature from a Python function
        stub: Any = namespace[name]
        stub.__annotations__ = {**overload.arguments, **stub.__annotations__}
        snippets = {"native_snippet": overload.body, "adj_native_snippet": ""}
        made.append(
            wp.Function(
                stub,
                name,
                "",
                module=module,
                source=_NATIVE * overload.native + source,
                scope_locals={},
                **(snippets if overload.native else {}),
            )
        )
    for other in made[1:]:
        made[0].add_overload(other)
    return made[0]


def value_type(extents: Extents, scalar: Any) -> Any:
    """The Warp scalar, vector or matrix of these extents."""
    if not extents:
        return scalar
    if len(extents) == 1:
        return wp.types.vector(extents[0], scalar)
    return wp.types.matrix(extents, scalar)


def subscripts(extents: Extents) -> list[str]:
    """The C suffix that reaches each entry of a Warp value of these extents, by rows."""
    places = product(*map(range, extents))
    member = ("", ".c", ".data")[len(extents)]
    return [member + "".join(f"[{i}]" for i in place) for place in places]


def _label(extents: Extents) -> str:
    return "x".join(map(str, extents))


def _value_entry(extents: Extents) -> str:
    return ".c[i]" if len(extents) == 1 else f".data[i / {extents[1]}][i % {extents[1]}]"


def _array_entry(extents: Extents) -> str:
    """The C for entry i (by rows) of `array`. Warp's overloads cannot tell ranks apart."""
    if len(extents) == 1:
        return "wp::index(array, (int)i)"
    row, column = f"(int)(i / {extents[1]})", f"(int)(i % {extents[1]})"
    flat = f"wp::index(array, {column} * {extents[0]} + {row})"
    return f"(array.ndim == 2 ? wp::index(array, {row}, {column}) : {flat})"


def _own_type(warp_type: str, scalar: Any) -> Any:
    return getattr(wp, warp_type + ("f" if scalar is wp.float32 else "d"))


def _c_type(extents: Extents, scalar: Any) -> str:
    kind = "vec_t" if len(extents) == 1 else "mat_t"
    return f"wp::{kind}<{', '.join(map(str, extents))}, wp::{scalar.__name__}>"


def _copy(extents: Extents, c_type: str) -> str:
    moves = " ".join(f"result[{i}] = value[{i}];" for i in range(extents[0]))
    return f"{c_type} result; {moves} return result;"


@cache
def loader(extents: Extents, warp_type: str | None) -> Any:
    """A Warp function from a value, or an array (column-major if flat), to a vector or matrix."""
    overloads = []
    for scalar in REALS.values():
        plain, c_type = value_type(extents, scalar), _c_type(extents, scalar)
        overloads.append(Overload({"value": plain}, "return value;", plain))
        if warp_type:
            own = _own_type(warp_type, scalar)
            overloads.append(Overload({"value": own}, _copy(extents, c_type), plain))
        body = (
            f"{c_type} result;\nfor (unsigned i = 0; i < {math.prod(extents)}; ++i)\n"
            f"    result{_value_entry(extents)} = {_array_entry(extents)};\nreturn result;"
        )
        overloads.append(Overload({"array": wp.array(dtype=scalar)}, body, plain))
    return function(f"expected_{_label(extents)}_{warp_type or 'entries'}", overloads)


@cache
def retyper(extents: Extents, warp_type: str) -> Any:
    """A Warp function that gives `value` the quaternion or transform type of `model`, if any."""
    overloads = [Overload({"model": Any, "value": Any}, "return value", native=False)]
    for scalar in REALS.values():
        own = _own_type(warp_type, scalar)
        arguments = {"model": own, "value": value_type(extents, scalar)}
        overloads.append(Overload(arguments, _copy(extents, "decltype(model)"), own))
    return function(f"as_{warp_type}", overloads)


@cache
def storer(team: Any, extents: Extents, kept: frozenset[int], or_value: bool) -> Any:
    """A Warp function that writes `value`, except the entries `kept`, into an array.

    Thread i of N writes entries i, i + N, ... With `or_value`, a value in place of the array is
    accepted, and left alone.
    """
    wanted = " && ".join([f"i != {i}" for i in sorted(kept)]) or "true"
    body = (
        f"{team.prelude}for (unsigned i = rank; i < {math.prod(extents)}; i += size)\n"
        f"    if ({wanted}) {_array_entry(extents)} = value{_value_entry(extents)};"
    )
    overloads = []
    for scalar in REALS.values():
        plain = value_type(extents, scalar)
        if or_value:
            overloads.append(Overload({"array": plain, "value": plain}, ";"))
        overloads.append(Overload({"array": wp.array(dtype=scalar), "value": plain}, body))
    return function(f"expected_output_array_of_{_label(extents)}", overloads)


@cache
def barrier(team: Any) -> Any:
    """A Warp function that waits for all threads of the team."""
    return function(f"{team.name}_barrier", [Overload({}, f"{team.prelude}barrier();")])
