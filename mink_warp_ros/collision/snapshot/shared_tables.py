"""The tables of forms and of poses, which successive snapshots share.

A row is written once, before any snapshot refers to it, so no launch sees a row change. An
obstacle that moves gets a new row. When no rows are left, the table is copied, and in the copy all
rows that the present snapshot does not use are vacant again. Any thread may take rows.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from .schema import CAPSULE, FORM

_SPARE_FORMS = 256  # rows beyond those in use, plus a quarter of those
_FORM_SIZE, _CAPSULE_SIZE = 4 * FORM.width, 4 * CAPSULE.width  # bytes
_BOUND = slice(4 * FORM.columns["bound"].start, 4 * FORM.columns["bound"].stop)
_place = FORM.packer(
    "pose own_poses anchor body party rules bound first_capsule capsule_count", as_bytes="bound"
).pack_into


class FormTable:
    """The tables "forms" and "capsules", and for each form an obstacle's name or a body id.

    The capsules are the robot's, and then one for each form.
    """

    def __init__(self, capsules: np.ndarray, capacity: int, vacant: Sequence[int] = ()) -> None:
        self._robots = capsules
        self._vacant = iter(vacant)
        self.owners: list[str | int] = [""] * capacity
        self.forms, self.capsules = FORM.rows(capacity), CAPSULE.rows(len(capsules) + capacity)
        self.capsules[: len(capsules)] = capsules
        self._first_capsule = len(capsules)
        self._form_bytes = self.forms.data.cast("B")
        self._capsule_bytes = self.capsules.data.cast("B")

    def take(self, count: int) -> list[int]:
        """Returns the numbers of `count` vacant rows, or of fewer if there are no more."""
        return [*islice(self._vacant, count)]

    def renewed(self, reserved: int, used: np.ndarray, wanted: int) -> "FormTable":
        """Returns a copy with at least `wanted` vacant rows.

        The first `reserved` rows and those in `used` are kept.
        """
        used = used[used >= reserved]
        capacity = reserved + (len(used) + wanted) * 5 // 4 + _SPARE_FORMS
        is_vacant = np.ones(max(capacity, used.max(initial=0) + 1), bool)
        is_vacant[:reserved] = is_vacant[used] = False
        new = FormTable(self._robots, len(is_vacant), np.flatnonzero(is_vacant).tolist())
        kept = min(len(self.forms), len(new.forms))
        new.forms[:kept], new.owners[:kept] = self.forms[:kept], self.owners[:kept]
        new.capsules[: self._first_capsule + kept] = self.capsules[: self._first_capsule + kept]
        return new

    def write(
        self,
        number: int,
        owner: str | int,
        shape: np.ndarray,
        frame: Sequence[float],
        own_poses: int = 0,
        rules: int = 0,
        anchor: int = 0,
        body: int = 0,
    ) -> None:
        """Writes one form from its shape's row. The other arguments are the fields of `FORM`."""
        row, start, capsule = shape.tobytes(), number * _FORM_SIZE, self._first_capsule + number
        bound, forms = row[_BOUND], self._form_bytes
        forms[start : start + _FORM_SIZE] = row
        _place(forms, start, *frame, own_poses, anchor, body, number, rules, bound, capsule, 1)
        start = capsule * _CAPSULE_SIZE
        self._capsule_bytes[start : start + _CAPSULE_SIZE] = bound
        self.owners[number] = owner


class PoseTable(NamedTuple):
    """The table "poses", with a row for each obstacle that differs between worlds."""

    rows: np.ndarray  # (rows, worlds, 12)
    numbers: dict[str, int]  # each obstacle's row, counting from 1 as `FORM.own_poses` does
    vacant: Iterator[int]

    @staticmethod
    def empty() -> "PoseTable":
        return PoseTable(np.zeros((1, 1, 12), np.float32), {}, iter(()))

    def updated(self, worlds: int, changes: Mapping[str, np.ndarray | None]) -> "PoseTable":
        """Returns the table for `worlds` worlds, with these obstacles' (entries, 12) frames.

        None removes an obstacle. The others keep their row numbers.
        """
        rows, numbers, vacant = self.rows, self.numbers.copy(), self.vacant
        for name in changes:
            numbers.pop(name, None)
        new = {name: frames for name, frames in changes.items() if frames is not None}
        taken = [*islice(vacant, len(new))]
        if len(taken) < len(new) or worlds != rows.shape[1] or not (numbers or new):
            used = {*numbers.values()}
            capacity = max(2 * (len(used) + len(new)), *used, 1)
            rows = np.zeros((capacity, worlds, 12), np.float32)
            for number in used:
                _fill(rows[number - 1], self.rows[number - 1, :worlds])
            vacant = iter([number for number in range(1, capacity + 1) if number not in used])
            taken = [*islice(vacant, len(new))]
        for (name, frames), number in zip(new.items(), taken):
            _fill(rows[number - 1], frames)
            numbers[name] = number
        return PoseTable(rows, numbers, vacant)


def _fill(row: np.ndarray, frames: np.ndarray) -> None:
    row[: len(frames)] = frames
    row[len(frames) :] = frames[-1]
