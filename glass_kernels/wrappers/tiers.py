"""The three tiers: an operator as a Warp function that a thread, a warp or a block runs.

Three layers are generated: the formula in C for each precision, a Warp function that returns its
results, and a generic one that reads the caller's values or arrays and writes the outputs.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import warp as wp

from .. import jit
from ..conventions import OperatorError
from ..folds import Span, folding
from ..jit import Kind, Scalar
from ..jit.codegen.emit import ThreadEmitter
from ..jit.trace.graph import Graph
from ..jit.trace.memory import native_statement, native_value
from .signature import Argument, Signature, TracedResult, arranged
from .teams import BlockTeam, ThreadTeam, WarpTeam
from .warp_functions import (
    REALS,
    Overload,
    barrier,
    function,
    loader,
    retyper,
    storer,
    subscripts,
    value_type,
)


def thread(op: Callable[..., Any], **options: Any) -> Any:
    """Return the operator `op` as a Warp function for one thread, with `options` compiled in.

    It takes the operator's arguments in either precision, as Warp values or as arrays of scalars,
    and returns its results. Given one more array for each vector or matrix result, it writes
    those there and returns only the scalars.
    """
    return _wrap(op, ThreadTeam, False, tuple(sorted(options.items())))


def warp(op: Callable[..., Any], **options: Any) -> Any:
    """Return `op` as a Warp function that all 32 lanes of a warp call with the same arguments.

    It is called like that of `thread`. The lanes divide reductions and the writing of outputs, and
    finish with a warp barrier.
    """
    return _wrap(op, WarpTeam, True, tuple(sorted(options.items())))


def block(op: Callable[..., Any], *, trailing_sync: bool = True, **options: Any) -> Any:
    """Return `op` as a Warp function that all threads of a block call with the same arguments.

    It works like that of `warp`, and gives the same result at any block size. It finishes with a
    block barrier, unless `trailing_sync` is False.
    """
    return _wrap(op, BlockTeam, bool(trailing_sync), tuple(sorted(options.items())))


def _extents(argument: Argument) -> tuple[Any, ...]:
    assert argument.shape is not None
    return argument.shape.extents


def _is_fixed(extents: Sequence[Any]) -> bool:
    """Whether these are the extents of a vector or matrix that Warp can hold in registers."""
    return bool(extents) and isinstance(extents[0], int)


class _Formula:
    """The operator traced in one precision, for its first `count` arguments."""

    def __init__(
        self, signature: Signature, team: type[ThreadTeam], count: int, kind: Kind
    ) -> None:
        self.real = REALS[kind]
        self.parameters: dict[str, Any] = {}  # in C: inputs, and outputs of run-time length
        self.returned: dict[str, Any] = {}
        graph = Graph(kind)
        with graph.tracing():
            self.team = team()
            token = folding.set(self.team.fold)
            try:
                values = [
                    self._read(f"in{i}", a) for i, a in enumerate(signature.arguments[:count])
                ]
                self.results, _ = signature.trace(
                    values + [None] * len(signature.arguments[count:])
                )
                index = wp.uint32 if signature.has_indices else wp.int32
                for i, result in enumerate(self.results):
                    self._write(f"result{i}", result, index)
            finally:
                folding.reset(token)
        self.source = team.prelude + ThreadEmitter(graph).body()

        # Find the argument that is updated in place, the entries of it that do not change, and
        # whether the formula reads any entry that does.
        self.target = next(
            (i for i, a in enumerate(signature.arguments[:count]) if a.shape and a.shape.updated),
            None,
        )
        old = [] if self.target is None else jit.flatten(values[self.target])
        self.kept = frozenset(i for i, x in enumerate(old) if x is self.results[0].entries[i])
        live = graph.live()
        self.reads_target = any(x.id in live for i, x in enumerate(old) if i not in self.kept)

    def _read(self, name: str, argument: Argument) -> Any:
        extents, real = _extents(argument), jit.precision()
        if argument.is_length:
            self.parameters[name] = wp.int32
            return native_value(f"{name} < 0 ? 0 : {name}", jit.INT, uniform=True)
        if extents == ("lanes",):
            integer = argument.shape is not None and argument.shape.integer
            self.parameters[name] = wp.uint32 if integer else self.real
            own = native_value(name, jit.INT if integer else real)
            return Span(self.team.size, lambda _: own)  # a fold asks lane i for entry i alone
        if _is_fixed(extents) or not extents:
            self.parameters[name] = value_type(extents, self.real)
            return arranged([native_value(name + s, real) for s in subscripts(extents)], extents)
        self.parameters[name] = wp.array(dtype=self.real, ndim=len(extents))
        columns = [f", {c}" for c in range(extents[1])] if extents[1:] else [""]

        def at(i: Scalar) -> Any:
            row = [native_value(f"wp::index({name}, (int){{0}}{c})", real, [i]) for c in columns]
            return arranged(row, extents[1:])

        return Span(native_value(f"{name}.shape[0]", jit.INT, uniform=True), at)

    def _write(self, name: str, result: TracedResult, index: Any) -> None:
        if isinstance(span := result.entries, Span):
            self.parameters[name] = wp.array(dtype=self.real)
            store = f"wp::index({name}, (int){{0}}) = {{1}};"
            self.team.each(span.length, lambda i: native_statement(store, [i, span[i]]))
            return
        scalar = {jit.BOOL: wp.bool, jit.INT: index}.get(result.kind, self.real)
        self.returned[name] = value_type(result.extents, scalar)
        for subscript, entry in zip(subscripts(result.extents), result.entries, strict=True):
            native_statement(f"{name}{subscript} = {{0}};", [entry])

    def overload(self, name: str) -> Overload:
        """The C function behind a Warp function that returns what it writes by reference."""
        references = {key: wp.ref[kind] for key, kind in self.returned.items()}
        native = function(f"{name}_formula", [Overload(self.parameters | references, self.source)])
        zero = {wp.bool: "False", wp.int32: "0", wp.uint32: "0"}
        lines = [f"{key} = {key}_type({zero.get(t, '0.0')})" for key, t in self.returned.items()]
        lines.append(f"formula({', '.join([*self.parameters, *references])})")
        lines.append(f"return {', '.join(references)}")
        names = {"formula": native} | {f"{key}_type": t for key, t in self.returned.items()}
        return Overload(self.parameters, "\n".join(lines), native=False, names=names)


def _forms(
    signature: Signature, team: Any, count: int, sync: bool, name: str
) -> Iterator[Overload]:
    """The overloads that take the first `count` arguments: without output arrays, and with."""
    formulas = [_Formula(signature, team, count, kind) for kind in REALS]
    formula, arguments = formulas[0], signature.arguments[:count]
    names = {
        "glass_run": function(f"{name}_in_one_precision", [f.overload(name) for f in formulas])
    }

    def call(helper: Any, *inputs: str) -> str:
        names[f"glass_{len(names)}"] = helper
        return f"glass_{len(names) - 1}({', '.join(inputs)})"

    def read(argument: Argument) -> str:
        shape = argument.shape
        assert shape is not None
        if shape.integer:
            return f"wp.{'uint32' if shape.extents else 'int32'}({argument.name})"
        if _is_fixed(shape.extents):
            return call(loader(shape.extents, shape.warp_type), argument.name)
        return argument.name

    results = {f"result{i}": result for i, result in enumerate(formula.results)}
    spans = [f"out_{key}" for key in results if key not in formula.returned]
    run = f"glass_run({', '.join([*map(read, arguments), *spans])})"
    start = [f"{', '.join(formula.returned)} = {run}" if formula.returned else run]
    end = [call(barrier(team))] if sync else []

    def form(outputs: list[str], lines: list[str], returned: list[str]) -> Overload:
        body = "\n".join([*start, *lines, *end, f"return {', '.join(returned)}"])
        generic = dict.fromkeys([*(a.name for a in arguments), *spans, *outputs], Any)
        return Overload(generic, body, native=False, names=names)

    returned, lines = list(formula.returned), []
    if formula.target is not None:
        lines += [call(barrier(team))] if formula.reads_target else []
        store = storer(team, results["result0"].extents, formula.kept, True)
        lines.append(call(store, arguments[formula.target].name, "result0"))
    elif (shape := signature.returns) and shape.warp_type:
        for model in [a for a in arguments if a.shape == shape][:1]:
            returned = [
                call(retyper(results["result0"].extents, shape.warp_type), model.name, "result0")
            ]
    yield form([], lines, returned)

    fixed = [key for key, result in results.items() if _is_fixed(result.extents)]
    if fixed and formula.target is None and count == len(signature.arguments):
        stores = {key: storer(team, results[key].extents, frozenset(), False) for key in fixed}
        lines = [call(store, f"out_{key}", key) for key, store in stores.items()]
        yield form(
            [f"out_{k}" for k in fixed], lines, [k for k in formula.returned if k not in fixed]
        )


def _check(signature: Signature, team: type[ThreadTeam]) -> None:
    for argument in signature.arguments:
        label = f"{signature.name}: {argument.name}"
        if argument.shape is None:
            raise OperatorError(f"{label} needs a shape from glass_kernels.conventions, as Vec3")
        if argument.shape.extents == ("lanes",) and team is not WarpTeam:
            raise OperatorError(f"{signature.name} takes a value per lane, so it needs glass.warp")
        for extent in argument.shape.extents[1:]:
            if isinstance(extent, str):
                raise OperatorError(f"{label} needs its number of columns, as the option {extent}")


@cache
def _wrap(op: Callable[..., Any], team: Any, sync: bool, options: Any) -> Any:
    signature = Signature(op, dict(options))
    _check(signature, team)
    name = f"{team.name}_{signature.name if signature.name.isidentifier() else 'operator'}"
    most = len(signature.arguments)
    overloads = list(_forms(signature, team, most, sync, name))
    for count in range(sum(not a.optional for a in signature.arguments), most):
        try:
            overloads += _forms(signature, team, count, sync, name)
        except OperatorError:  # these options need more of the optional arguments
            continue
    wrapped = function(name, overloads)
    wrapped.__doc__ = op.__doc__
    return wrapped
