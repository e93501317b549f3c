"""The traced Hessian of an `Objective` after some pivots, in product form.

A pivot subtracts ``uuᵀ/p`` from the matrix, for a vector u and a number p. Only these are stored.
A column is then that of ``AᵀA``, by two sparse products, less its share of each u.
"""

from collections.abc import Sequence

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import dot

from ..model.kinematics import Matrix, Vector

_REGISTERS = 15  # sums that are formed side by side, and fit in a CPU's registers


class Entries:
    """A vector that loops change in place, and that each lane may index in its own way.

    A short one is indexed by comparing, and a long one through memory. An index equal to its length
    reads any number, and changes nothing.
    """

    def __init__(self, values: Vector) -> None:
        self._size, self._values = len(values), in_memory([*values, 1.0])

    def all(self) -> list[Scalar]:
        """Every entry."""
        return [self._values[i] for i in range(self._size)]

    def set_all(self, values: Vector) -> None:
        """Overwrite every entry."""
        for i, value in enumerate(values):
            self._values[i] = value

    def __getitem__(self, k: Scalar) -> Scalar:
        if self._size > _REGISTERS:
            return self._values[k]
        found, *others = self.all()
        for i, value in enumerate(others, 1):
            found = jit.select(k == i, value, found)
        return found

    def __setitem__(self, k: Scalar, value: Scalar) -> None:
        if self._size > _REGISTERS:
            self._values[k] = value
        else:
            self.set_all([jit.select(k == i, value, old) for i, old in enumerate(self.all())])


class Tableau:
    """``AᵀA − Σ uuᵀ/p`` over up to `most` pivots, where A has these `columns`.

    A *count* of pivots is the same in all lanes. A lane that is done adds pivots with 1/p = 0.
    """

    def __init__(self, columns: Sequence[Vector], most: int) -> None:
        self._columns, self._n = columns, len(columns)
        self._vectors = jit.Scratch(most * self._n)
        self.inverses = jit.Scratch(most)
        """The 1/p of each pivot."""

    def entry(self, pivot: Scalar, i: Scalar) -> Scalar:
        """Entry i of a pivot's u."""
        return self._vectors[pivot * self._n + i]

    def vector(self, pivot: Scalar, size: int) -> list[Scalar]:
        """The first `size` entries of a pivot's u."""
        return [self.entry(pivot, i) for i in range(size)]

    def add(self, count: Scalar, u: Vector, inverse: Scalar) -> None:
        """Add the pivot that follows `count` others. `u` may lack the entries at the end."""
        self.inverses[count] = inverse
        for i, value in enumerate(u):
            self._vectors[count * self._n + i] = value

    def column(self, count: Scalar, k: Scalar, of_a: Vector, size: int) -> list[Scalar]:
        """The first `size` entries of column k after `count` pivots. `of_a` is column k of A.

        If k is `size` and `of_a` is 0, they are all 0.
        """
        entries = product(self._columns[:size], of_a, [0.0] * size)
        shares, is_column = jit.Scratch(len(self.inverses)), k != size

        def part(first: int) -> list[Scalar]:
            def subtract(j: Scalar, sums: list[Scalar]) -> list[Scalar]:
                u = [self.entry(j, first + i) for i in range(len(sums))]
                if size <= _REGISTERS:  # All of u is at hand, and a gather across lanes is slow.
                    share = dot(u, unit(k, size)) * self.inverses[j]
                elif first == 0:
                    share = self.entry(j, jit.select(is_column, k, 0)) * self.inverses[j]
                    share = shares[j] = jit.select(is_column, share, 0.0)
                else:
                    share = shares[j]
                return [total - share * own for total, own in zip(sums, u)]

            return jit.loop(count, subtract, entries[first : first + _REGISTERS])

        return [entry for first in range(0, size, _REGISTERS) for entry in part(first)]


def in_memory(values: Vector) -> jit.Scratch:
    """An array of these values, for a loop to index."""
    array = jit.Scratch(len(values))
    for i, value in enumerate(values):
        array[i] = value
    return array


def unit(k: Scalar, size: int) -> list[Scalar]:
    """The vector with 1 at index k, and 0 elsewhere."""
    return [jit.select(k == i, 1.0, 0.0) for i in range(size)]


def product(rows: Matrix, x: Vector, start: Vector) -> list[Scalar]:
    """``start + rows · x``, several rows side by side, so that no sum waits for its last term."""
    sums = list(start)
    for first in range(0, len(rows), _REGISTERS):
        for j, value in enumerate(x):
            for i, row in enumerate(rows[first : first + _REGISTERS], first):
                sums[i] = sums[i] + row[j] * value
    return sums
