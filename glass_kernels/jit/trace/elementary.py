"""Transcendental functions as polynomials, since a libm call would be made lane by lane.

Each reduces its argument and sums a Taylor series that is cut at the working precision, so the
CPU and the GPU run the same arithmetic. Results are good to a few units in the last place; for
`sin` and `cos` that holds up to ``|x|`` of about 1e4 in float32 and 1e8 in float64.
"""

import math
from collections.abc import Sequence

from .derivatives import with_derivative
from .graph import FLOAT32, INT, Expr, Scalar, cast, operation
from .primitives import clip, copysign, floor, precision, rint, select, sqrt

# Constants split into parts whose products with a small whole number are exact.
_HALF_PI_32 = (1.5703125, 4.837512969970703125e-4, 7.549790126404332e-8)
_HALF_PI_64 = (1.5707963109016418, 1.5893254712295857e-8, 6.123233995736766e-17)
_LN2_32 = (0.693359375, -2.1219444005469057e-4)
_LN2_64 = (0.6931471803691238, 1.9082149292705877e-10)


def polynomial(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    """``sum(c[i] * x**i)`` by Horner's rule."""
    total: Scalar = 0.0
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def _is_single(x: Scalar) -> bool:
    return precision(x) == FLOAT32


def _reduce(x: Scalar, multiple: Scalar, parts: Sequence[float]) -> Scalar:
    for part in parts:
        x = x - multiple * part
    return x


def sincos(x: Scalar) -> tuple[Scalar, Scalar]:
    """Sine and cosine, from one argument reduction."""
    if not isinstance(x, Expr):
        return (math.sin(x), math.cos(x)) if math.isfinite(x) else (math.nan, math.nan)
    quarters = rint(x * (2.0 / math.pi))
    r = _reduce(x, quarters, _HALF_PI_32 if _is_single(x) else _HALF_PI_64)
    terms = range(1, 5 if _is_single(x) else 9)
    r2 = r * r
    s = r + r * r2 * polynomial(r2, [(-1) ** j / math.factorial(2 * j + 1) for j in terms])
    c = 1.0 + r2 * polynomial(r2, [(-1) ** j / math.factorial(2 * j) for j in terms])
    quadrant = cast(quarters, INT)
    odd = (quadrant & 1) != 0
    s, c = select(odd, c, s), select(odd, s, c)
    s = select((quadrant & 2) != 0, -s, s)
    c = select(((quadrant + 1) & 2) != 0, -c, c)
    return with_derivative(s, [x], lambda: [c]), with_derivative(c, [x], lambda: [-s])


def sin(x: Scalar) -> Scalar:
    """Sine."""
    return sincos(x)[0]


def cos(x: Scalar) -> Scalar:
    """Cosine."""
    return sincos(x)[1]


def atan2(y: Scalar, x: Scalar) -> Scalar:
    """The angle of the finite point (x, y), in [-pi, pi]; 0 at the origin."""
    if not isinstance(y, Expr) and not isinstance(x, Expr):
        return math.atan2(y, x + 0.0)
    steep = abs(y) > abs(x)
    small, large = select(steep, abs(x), abs(y)), select(steep, abs(y), abs(x))
    upper = small > math.tan(math.pi / 8) * large  # then measure from the diagonal
    divisor = select(upper, small + large, large)
    t = select(upper, small - large, small) / select(divisor == 0.0, 1.0, divisor)
    terms = range(1, 9 if _is_single(t) else 20)
    angle = t + t * (t * t) * polynomial(t * t, [(-1) ** j / (2 * j + 1) for j in terms])
    angle = select(upper, angle + math.pi / 4, angle)
    angle = select(steep, math.pi / 2 - angle, angle)
    angle = copysign(select(x < 0.0, math.pi - angle, angle), y)
    return with_derivative(angle, [y, x], lambda: [x / (x * x + y * y), -y / (x * x + y * y)])


def acos(x: Scalar) -> Scalar:
    """Arc cosine."""
    return atan2(sqrt((1.0 - x) * (1.0 + x)), x)


def asin(x: Scalar) -> Scalar:
    """Arc sine."""
    return atan2(x, sqrt((1.0 - x) * (1.0 + x)))


def _exp_parts(x: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    """p, a and b with ``exp(x) = (1 + p) a b``. Two factors cover overflow and underflow."""
    reach = 110.0 if _is_single(x) else 760.0
    x = clip(x, -reach, reach)
    k = rint(x * (1.0 / math.log(2.0)))
    r = _reduce(x, k, _LN2_32 if _is_single(x) else _LN2_64)
    terms = range(2, 8 if _is_single(x) else 14)
    p = r + r * r * polynomial(r, [1.0 / math.factorial(j) for j in terms])
    half = floor(0.5 * k)
    return p, operation("pow2", half), operation("pow2", k - half)


def exp(x: Scalar) -> Scalar:
    """Exponential; infinite where it overflows."""
    if not isinstance(x, Expr):
        return math.inf if x > 709.782712893384 else math.exp(x)
    p, a, b = _exp_parts(x)
    value = (1.0 + p) * a * b
    return with_derivative(value, [x], lambda: [value])


def expm1(x: Scalar) -> Scalar:
    """``exp(x) - 1``, accurate near 0."""
    if not isinstance(x, Expr):
        return math.expm1(x) if x < 700.0 else exp(x)
    p, a, b = _exp_parts(x)
    value = select(abs(x) < 2.0, p * (a * b) + (a * b - 1.0), (1.0 + p) * a * b - 1.0)
    return with_derivative(value, [x], lambda: [value + 1.0])


def log(x: Scalar) -> Scalar:
    """Natural logarithm; -inf at 0 and NaN below."""
    if not isinstance(x, Expr):
        return math.log(x) if x > 0 else -math.inf if x == 0 else math.nan
    shift = cast(select(x < 1.0, -60.0, 4.0), x.kind)  # away from subnormals and from overflow
    scaled = x * operation("pow2", -shift)
    k = operation("exponent", scaled * math.sqrt(2.0))
    f = scaled * operation("pow2", -k) - 1.0  # x = 2**(k + shift) (1 + f), with 1 + f near 1
    s = f / (2.0 + f)
    terms = range(1, 5 if _is_single(x) else 11)
    value = f - s * (f - s * s * polynomial(s * s, [2.0 / (2 * j + 1) for j in terms]))
    high, low = _LN2_32 if _is_single(x) else _LN2_64
    value = (k + shift) * high + ((k + shift) * low + value)
    value = select(x == math.inf, x, value)
    value = select(x > 0.0, value, select(x == 0.0, -math.inf, math.nan))
    return with_derivative(value, [x], lambda: [1.0 / x])


def log1p(x: Scalar) -> Scalar:
    """``log(1 + x)``, accurate near 0."""
    if not isinstance(x, Expr):
        return math.log1p(x) if x > -1 else log(1.0 + x)
    u = 1.0 + x
    lost = select(abs(x) < 0.99, (x - (u - 1.0)) / u, 0.0)  # corrects for the rounding of u
    return with_derivative(log(u) + lost, [x], lambda: [1.0 / u])


def tanh(x: Scalar) -> Scalar:
    """Hyperbolic tangent."""
    if not isinstance(x, Expr):
        return math.tanh(x)
    e = expm1(2.0 * clip(x, -20.0, 20.0))
    value = e / (e + 2.0)
    return with_derivative(value, [x], lambda: [1.0 - value * value])
