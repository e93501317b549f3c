"""Scalar functions that are one machine instruction, on numbers and on traced scalars."""

import math

from .graph import BOOL, FLOAT32, Expr, Kind, Scalar, cast, current_graph, kind_of, operation


def precision(*values: Scalar) -> Kind:
    """FLOAT32 or FLOAT64: what `values` are computed in. Outside a trace, FLOAT64."""
    return kind_of(*values, 1.0)


def epsilon(*values: Scalar) -> float:
    """Machine epsilon of the precision that `values` are computed in."""
    return 2.0**-23 if precision(*values) == FLOAT32 else 2.0**-52


def select(condition: Scalar, if_true: Scalar, if_false: Scalar) -> Scalar:
    """Choose per lane. Both sides are evaluated, so guard a divisor that may be 0 on floats."""
    if not isinstance(condition, Expr):
        return if_true if condition else if_false
    if condition.op == "not":
        return select(condition.args[0], if_false, if_true)
    kind = kind_of(if_true, if_false)
    a, b = cast(if_true, kind), cast(if_false, kind)
    if a is b or (not isinstance(a, Expr) and repr(a) == repr(b)):
        return a
    if kind == BOOL:
        return (condition & a) | (logical_not(condition) & b)
    return current_graph().share("select", (cast(condition, BOOL), a, b), kind)


def logical_not(x: Scalar) -> Scalar:
    """Negation of a condition (Python's ``~True`` is -2, so ``~`` is not used)."""
    if not isinstance(x, Expr):
        return not x
    return x.args[0] if x.op == "not" else operation("not", cast(x, BOOL))


def minimum(a: Scalar, b: Scalar) -> Scalar:
    """``a if a < b else b``: the second argument wins where either is NaN."""
    return select(a < b, a, b)


def maximum(a: Scalar, b: Scalar) -> Scalar:
    """``a if a > b else b``: the second argument wins where either is NaN."""
    return select(a > b, a, b)


def clip(x: Scalar, lower: Scalar, upper: Scalar) -> Scalar:
    """x moved into [lower, upper]. A NaN in x passes through; `upper` wins an empty interval."""
    return minimum(upper, maximum(lower, x))


def is_finite(x: Scalar) -> Scalar:
    """Whether x is neither NaN nor infinite."""
    return abs(x) < math.inf


def sqrt(x: Scalar) -> Scalar:
    """Square root; NaN below 0."""
    if isinstance(x, Expr):
        return operation("sqrt", cast(x, precision(x)))
    return math.sqrt(x) if x >= 0 else math.nan


def floor(x: Scalar) -> Scalar:
    """The largest whole number not above x, as a real."""
    if isinstance(x, Expr):
        return operation("floor", cast(x, precision(x)))
    return float(math.floor(x)) if math.isfinite(x) else x


def rint(x: Scalar) -> Scalar:
    """The nearest whole number, ties to even, as a real."""
    if isinstance(x, Expr):
        return operation("rint", cast(x, precision(x)))
    return float(round(x)) if math.isfinite(x) else x


def copysign(magnitude: Scalar, sign: Scalar) -> Scalar:
    """`magnitude` with the sign bit of `sign`."""
    if isinstance(magnitude, Expr) or isinstance(sign, Expr):
        kind = precision(magnitude, sign)
        return operation("copysign", cast(magnitude, kind), cast(sign, kind))
    return math.copysign(magnitude, sign)
