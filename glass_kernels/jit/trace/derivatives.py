"""Forward-mode derivatives of straight-line traced code.

Forward mode is used because a tangent follows the side that a `select` takes: a singularity on
the other side cannot turn it into NaN.
"""

from collections.abc import Callable, Sequence

from .graph import FLOAT32, Expr, Scalar, TraceError, cast, current_graph, is_zero
from .primitives import copysign, precision, select


def watch(x: Scalar) -> Expr:
    """A copy of x that is never folded or shared, so that it can be differentiated against."""
    kind = precision(x)
    return current_graph().append("copy", [cast(x, kind)], kind)


def with_derivative(
    value: Expr, inputs: Sequence[Scalar], partials: Callable[[], Sequence[Scalar]]
) -> Expr:
    """`value`, whose derivatives are `partials()` and not those of the code that computed it."""
    node = current_graph().share("copy", [value], value.kind)
    node.data = (inputs, partials)
    return node


def tangents(outputs: Sequence[Scalar], seeds: Sequence[tuple[Expr, Scalar]]) -> list[Scalar]:
    """The rate of change of `outputs` when each watched x of `seeds` changes at its rate."""
    known: dict[int, Scalar] = {x.id: rate for x, rate in seeds}
    first = min(known, default=len(current_graph().nodes))

    def inputs(node: Expr) -> Sequence[Scalar]:
        return node.data[0] if node.op == "copy" and node.data else node.args

    def rate_of(x: Scalar) -> Scalar:
        return known.get(x.id, 0.0) if isinstance(x, Expr) else 0.0

    between: dict[int, Expr] = {}
    todo = list(outputs)
    while todo:
        x = todo.pop()
        is_real = isinstance(x, Expr) and x.kind is not None and x.kind >= FLOAT32
        if is_real and x.id > first and x.id not in between and x.id not in known:
            if x.op in ("variable", "recall"):
                raise TraceError("loops and branches cannot be differentiated: use jit.select")
            between[x.id] = x
            todo += inputs(x)
    for index in sorted(between):
        node = between[index]
        rates = [rate_of(x) for x in inputs(node)]
        if not all(is_zero(rate) for rate in rates):
            known[index] = _chain(node, rates)
    return [rate_of(y) for y in outputs]


def _chain(node: Expr, rates: list[Scalar]) -> Scalar:
    args = node.args
    match node.op:
        case "copy" if node.data:
            return sum(p * rate for p, rate in zip(node.data[1](), rates, strict=True))
        case "copy" | "cast":
            return cast(rates[0], node.kind)
        case "add":
            return rates[0] + rates[1]
        case "sub":
            return rates[0] - rates[1]
        case "mul":
            return rates[0] * args[1] + args[0] * rates[1]
        case "div":
            return (rates[0] - node * rates[1]) * (1.0 / args[1])
        case "neg":
            return -rates[0]
        case "abs":
            return select(args[0] < 0.0, -rates[0], rates[0])
        case "copysign":
            return rates[0] * copysign(1.0, args[0]) * copysign(1.0, args[1])
        case "sqrt":  # 0 at 0, which is what a norm needs
            return rates[0] * select(node == 0.0, 0.0, 0.5 / node)
        case "select":
            return select(args[0], rates[1], rates[2])
        case "floor" | "rint":
            return 0.0
    raise TraceError(f"{node.op} cannot be differentiated")
