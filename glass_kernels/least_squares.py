"""Damped least squares by orthogonal transformations: ``min ‖Ax − b‖² + ‖Sx − u‖²``, S diagonal.

Forming AᵀA or AAᵀ would square the condition number, which float32 cannot afford: a weak posture
term beside a frame task gives 1e5 already. Rotating A into S instead costs about as much, needs
no rank decision, and stays accurate when a few rows or entries of S are huge, which is how
constraints are imposed.

Structural zeros are skipped, and columns go last to first, so a kinematic tree (parents first)
causes no fill. A few wide rows, such as a centre of mass, would fill everything; they are added
afterwards in the dual form, by the same transformations on the transposed problem.
"""

from collections.abc import Sequence
from typing import NamedTuple

from . import jit
from .jit import Scalar, is_zero
from .vectors import dot, minus_dot

Vector = Sequence[Scalar]


def _short_dot(a: Vector, b: Vector) -> Scalar:
    """A dot product as two sums, which a processor can work on at once."""
    return dot(a, b) if len(a) < 5 else dot(a[::2], b[::2]) + dot(a[1::2], b[1::2])


class _Rotation(NamedTuple):
    """The rotation that takes (s, column) to (norm, 0); `rows` are those where column is not 0."""

    rows: list[int]
    column: list[Scalar]
    s: Scalar
    inverse_norm: Scalar
    inverse_sum: Scalar  # 1 / (norm + s)
    inverse_both: Scalar  # their product

    def apply(self, top: Scalar, rest: list[Scalar], sign: float) -> Scalar:
        """Rotate (top, rest), backwards if `sign` is -1. Returns the top; changes `rest`."""
        if not self.rows:
            return top
        along = _short_dot(self.column, [rest[r] for r in self.rows])
        turned = (self.s * top + sign * along) * self.inverse_norm
        share = (
            along * self.inverse_both if is_zero(top) else sign * (top + turned) * self.inverse_sum
        )
        for r, entry in zip(self.rows, self.column):
            rest[r] = rest[r] - entry * share
        return turned


class _Triangle:
    """The factorisation ``(S; A) = Q (R; 0)``, with R lower triangular and Q as rotations."""

    def __init__(self, diagonal: Vector, rows: Sequence[Vector]) -> None:
        n = len(diagonal)
        columns = [[row[j] for row in rows] for j in range(n)]
        self.rotations: dict[int, _Rotation] = {}
        self.below: dict[int, list[Scalar]] = {}  # row j of R, left of its diagonal
        for j in reversed(range(n)):
            touched = [r for r, entry in enumerate(columns[j]) if not is_zero(entry)]
            column, s = [columns[j][r] for r in touched], diagonal[j]
            if touched:
                square = _short_dot([s, *column], [s, *column])
                norm = jit.sqrt(square)
                both = 1.0 / (square + norm * s)  # one division serves two reciprocals
                rotation = _Rotation(touched, column, s, both * (norm + s), both * norm, both)
            else:
                rotation = _Rotation([], [], s, 1.0 / s, 0.0, 0.0)
            self.rotations[j] = rotation
            self.below[j] = [rotation.apply(0.0, c, 1.0) for c in reversed(columns[:j])][::-1]

    def rotate(self, top: Vector, rest: Vector, back: bool = False) -> tuple[list, list]:
        """``Qᵀ (top; rest)``, or with `back`, ``Q (top; rest)``."""
        top, rest = list(top), list(rest)
        for j in sorted(self.rotations, reverse=not back):
            top[j] = self.rotations[j].apply(top[j], rest, -1.0 if back else 1.0)
        return top, rest

    def solve(self, y: Vector) -> list[Scalar]:
        """``R⁻¹ y``."""
        x: list[Scalar] = []
        for j, total in enumerate(y):
            x.append(minus_dot(total, self.below[j], x) * self.rotations[j].inverse_norm)
        return x

    def solve_transposed(self, y: Vector) -> list[Scalar]:
        """``R⁻ᵀ y``."""
        x = list(y)
        for j in reversed(range(len(x))):
            x[j] = x[j] * self.rotations[j].inverse_norm
            for k, entry in enumerate(self.below[j]):
                x[k] = x[k] - entry * x[j]
        return x


class Solution(NamedTuple):
    """The minimiser, with ``u − Sx`` and ``b − Ax``, which are accurate on heavy rows too."""

    x: list[Scalar]
    diagonal_residual: list[Scalar]
    residual: list[Scalar]


class LeastSquares:
    """The factors of the stacked matrix (S; A), to solve for any number of right-hand sides.

    S is `diagonal`, which must be positive, and A is `rows`. The scalars may be traced.
    """

    def __init__(self, diagonal: Vector, rows: Sequence[Vector]) -> None:
        self._wide = _wide_rows(rows, len(diagonal))
        self._narrow = [r for r in range(len(rows)) if r not in self._wide]
        self._primal = _Triangle(diagonal, [rows[r] for r in self._narrow])
        # In terms of y = Rx the wide rows are Zᵀ, which leaves a least-norm problem.
        self._z = [self._primal.solve_transposed(rows[r]) for r in self._wide]
        z_rows = [[z[j] for z in self._z] for j in range(len(diagonal))]
        self._dual = _Triangle([1.0] * len(self._wide), z_rows)

    def minimiser(self, u: Vector, b: Vector) -> list[Scalar]:
        """The x that minimises ``‖Ax − b‖² + ‖Sx − u‖²``."""
        y, _ = self._primal.rotate(u, [b[r] for r in self._narrow])
        return self._finish(y, [b[r] for r in self._wide])[0]

    def solve(self, u: Vector, b: Vector) -> Solution:
        """The x of `minimiser` with its residuals. In one trace, the two share their work."""
        y, unexplained = self._primal.rotate(u, [b[r] for r in self._narrow])
        x, wide_residual, shift = self._finish(y, [b[r] for r in self._wide])
        top, narrow_residual = self._primal.rotate([-w for w in shift], unexplained, back=True)
        residual = dict(zip(self._narrow + self._wide, narrow_residual + wide_residual))
        return Solution(x, top, [residual[r] for r in range(len(b))])

    def apply_inverse(self, g: Vector) -> list[Scalar]:
        """``(S² + AᵀA)⁻¹ g``."""
        return self._finish(self._primal.solve_transposed(g), [0.0] * len(self._wide))[0]

    def _finish(self, y: Vector, b_wide: Vector) -> tuple[list, list, list]:
        """Shift y by the w that minimises ``‖w‖² + ‖Zᵀ(y + w) − b_wide‖²``, and solve for x."""
        missing = self._dual.solve_transposed([b - dot(z, y) for z, b in zip(self._z, b_wide)])
        residual, shift = self._dual.rotate(missing, [0.0] * len(y), back=True)
        return self._primal.solve([a + w for a, w in zip(y, shift)]), residual, shift


def _wide_rows(rows: Sequence[Vector], n: int) -> list[int]:
    """The rows with the most nonzeros, as many as make the factorisation cheapest."""
    supports = [{j for j, entry in enumerate(row) if not is_zero(entry)} for row in rows]

    def cost(width: int) -> int:
        wide = [s for s in supports if len(s) > width]
        products, entries = _count([s for s in supports if len(s) <= width], n)
        touched = [{i for i, s in enumerate(wide) if j in s} for j in range(n)]
        return products + len(wide) * (entries + 3 * n) + _count(touched, len(wide))[0]

    widest = min(sorted({0, *map(len, supports)}, reverse=True), key=cost)
    return [r for r, support in enumerate(supports) if len(support) > widest]


def _count(supports: Sequence[set[int]], n: int) -> tuple[int, int]:
    """The products that `_Triangle` spends on rows with these nonzeros, and the entries of R."""
    groups = [(1, set(support)) for support in supports]  # rows that share a support, counted
    products = entries = 0
    for j in reversed(range(n)):
        mixed = [group for group in groups if j in group[1]]
        groups = [group for group in groups if j not in group[1]]
        height, support = sum(g[0] for g in mixed), set().union(*(g[1] for g in mixed))
        products += (2 * height + 2) * len(support)
        entries += len(support)
        groups.append((height, support - {j}))
    return products, entries
