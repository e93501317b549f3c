"""Reads the tables of a scene's snapshot in a kernel. `snapshot/schema.py` defines their rows."""

from typing import Any, NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ..snapshot.schema import AS_INTEGERS, FLAG, INDEX, Counts, Record


class Row(NamedTuple):
    """Row `number` of a table, with its fields as attributes. Each is loaded where it is used."""

    tables: jit.Tables
    record: Record
    number: Scalar

    def __getattr__(self, name: str) -> Any:
        width, column = self.record.widths[name], self.record.columns[name]
        start = self.number * self.record.width + (column.start if width > 1 else column)
        if width == INDEX:
            return self.tables.table(self.record.table + AS_INTEGERS, jit.INT)[start]
        values = reals(self.tables, self.record.table, start, max(width, 1))
        return values[0] != 0.0 if width == FLAG else values if width > 1 else values[0]


def reals(tables: jit.Tables, table: str, start: Scalar, count: int) -> list[Scalar]:
    """Returns `count` consecutive entries of a float32 table, in the kernel's precision."""
    entries = tables.table(table, jit.FLOAT32)
    return [jit.cast(entries[start + i], jit.precision()) for i in range(count)]


def counts_of(tables: jit.Tables) -> Counts:
    """Returns the numbers of checks, shapes and worlds in the snapshot that a launch binds."""
    return Counts(*(tables.table("counts", jit.INT)[i] for i in range(len(Counts._fields))))


def margin_in(tables: jit.Tables, name: str = "margin") -> Scalar:
    """Returns the snapshot's "margin" or "least_margin" in metres, in the kernel's precision."""
    return jit.cast(tables.table(name, jit.FLOAT64)[0], jit.precision())
