"""Reads poses from CSV. Columns are found by their names, never by their order."""

import csv
import math
import re
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from transforms3d.euler import euler2quat

from mink_warp_ros.exceptions import InvalidTarget, choices

POSITION, QUATERNION, ANGLES = ("x", "y", "z"), ("qw", "qx", "qy", "qz"), ("roll", "pitch", "yaw")

_NAMES = {  # each accepted spelling of a column, without punctuation, to its quantity
    **{f"{p}{a}": a for p in ("", "p", "t", "pos", "position", "translation") for a in "xyz"},
    **{
        f"{p}{a}": f"q{a}"
        for p in ("q", "quat", "quaternion", "orientation", "rotation")
        for a in "wxyz"
    },
    **{name: name for name in ANGLES},
}
_LENGTH_UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "meters": 1.0, "metres": 1.0}
_ANGLE_UNITS = {"rad": 1.0, "radians": 1.0} | dict.fromkeys(("deg", "degrees", "°"), math.pi / 180)
_UNITS = _LENGTH_UNITS | _ANGLE_UNITS
_DELIMITERS = ",;\t| "
_TITLE_LINES = 100  # the header must be among the first so many lines
_AGREEMENT = 0.02  # rad by which a row's quaternion and angles may differ, allowing for rounding


@dataclass(frozen=True)
class Poses:
    """The poses of a file: a row for each of its data rows, in order.

    Attributes:
        targets: `(rows, frames, 7)` as `wxyz_xyz`; NaN in a row that could not be read.
        faults: Row to the reason why it could not be read.
        oriented: False if only positions count.
    """

    targets: np.ndarray
    faults: dict[int, str]
    oriented: bool


@dataclass(frozen=True)
class _Column:
    """One number of a pose: where it is in a row, and its unit."""

    index: int
    title: str
    scale: float  # to metres or radians
    has_unit: bool
    thousands: str  # The mark that may separate thousands here, if any.

    def read(self, row: list[str]) -> float:
        """Returns the cell in metres or radians. Accepts a decimal comma and the Unicode minus."""
        cell = row[self.index].strip()
        if self.thousands and re.fullmatch(rf"[-−+]?[1-9][{self.thousands}]\d\d\d", cell):
            raise InvalidTarget(f"{self.title} '{cell}' is ambiguous: is that mark for thousands?")
        value = _number(cell)
        if value is None or not math.isfinite(value):
            problem = f"'{cell[:40]}' is not a finite number" if cell else "is empty"
            raise InvalidTarget(f"{self.title} {problem}")
        return value * self.scale


_Columns = dict[str, _Column]


class _Ambiguous(Exception):
    """A line that makes other rows ambiguous too, so that the whole file is refused."""


class _Layout:
    """The columns of a file, as its header and its row of units describe them."""

    def __init__(
        self, header: list[str], delimiter: str, frames: Sequence[str], position_only: bool
    ) -> None:
        self.header, self.delimiter, self.frames = header, delimiter, frames
        only_xyz = sum(map(bool, header)) == 3 * len(frames)
        self.oriented = not (position_only or only_xyz)
        self._width = max(i for i, title in enumerate(header, 1) if title)
        self._takes_unit = [_parse_title(title, frames)[1] in POSITION + ANGLES for title in header]
        self._units: list[str] | None = None
        self._parts = self._find_parts([""] * len(header))

    def read(self, row: list[str]) -> list[float]:
        """Returns a data row's wxyz_xyz for each frame, in one list, or raises `InvalidTarget`."""
        if not self._has_all_cells(row):
            raise InvalidTarget(self._width_error(row))
        return [value for part in self._parts for value in _pose(row, *part)]

    def read_heading(self, row: list[str], first: bool) -> bool:
        """Returns whether a row is a repeated header or a row of units, and adopts those units.

        `first` says that no pose has been read yet. A header or units that differ from the earlier
        ones raise `_Ambiguous`.
        """
        comment = not _holds_data(row)
        cells = [row[0].lstrip("#%").strip(), *map(str.strip, row[1:])]
        cells = cells[self.delimiter == " " and not cells[0] :]
        complete = self._has_all_cells(cells)
        units = [unit.strip(" ([])-").casefold() for unit in cells]
        unit_cells = list(compress(units, self._takes_unit)) if complete else units
        if any(_number(cell) is not None for cell in unit_cells):
            return False
        if _names_position(cells, self.frames) and (complete or not comment):
            if not complete or cells[: self._width] != self.header[: self._width]:
                raise _Ambiguous(
                    "a second header differs from the first; keep one, or split the file"
                )
            return True

        known = [unit in _UNITS for unit in unit_cells if unit]
        if comment and (self.delimiter == " " or not complete) and not all(known):
            return False  # Prose, such as "in metres".
        # A row of words right below the header may be units that are unknown here, such as ft.
        words = first and complete and sum(map(str.isalpha, unit_cells)) >= len(POSITION)
        if not (any(known) or (words and not comment)):
            return False
        if not complete:
            raise _Ambiguous(f"the row of units has {self._width_error(cells)}")
        if first and self._units is None:
            try:
                self._units, self._parts = unit_cells, self._find_parts(units)
            except InvalidTarget as error:
                raise _Ambiguous(error) from None
        elif unit_cells != self._units:
            raise _Ambiguous("the units change here; give them once, right below the header")
        return True

    def _has_all_cells(self, row: list[str]) -> bool:
        """Returns whether the row has a cell for each column name. Extra cells must be empty."""
        if len(row) < len(self.header):
            return len(row) == self._width and bool(row[-1].strip())
        return not any(map(str.strip, row[len(self.header) :]))

    def _width_error(self, row: list[str]) -> str:
        return f"{len(row)} cells under {len(self.header)} column names"

    def _find_parts(self, units: list[str]) -> list[list[list[_Column]]]:
        header, frames = self.header, self.frames
        groups = [_columns(header, units, frame, frames, self.delimiter) for frame in frames]
        return [_parts(group, frame, header, self.oriented) for frame, group in zip(frames, groups)]


def read_poses(
    lines: Sequence[str],
    frames: Sequence[str],
    position_only: bool = False,
    progress: Callable[[Sequence[str]], Iterable[str]] = iter,
) -> Poses:
    """Reads the lines of a CSV file. `progress` wraps the data lines, to show progress.

    A row that cannot be read is listed in `Poses.faults`, and does not affect the others.

    Raises:
        InvalidTarget: The header or the table as a whole cannot be read.
    """
    start, delimiter, header = _find_header(lines, frames)
    layout = _Layout(header, delimiter, frames, position_only)
    reader = _reader(progress(lines[start:]), delimiter)
    values, faults = array("d"), {}
    count, line = 0, start + 1  # the data rows so far, and the number of the present line
    try:
        for row in reader:
            if _holds_data(row):
                try:
                    values.extend(layout.read(row))
                    count += 1
                except InvalidTarget as fault:
                    if not layout.read_heading(row, first=not count):
                        faults[count] = f"line {line}: {fault}"
                        values.extend([math.nan] * 7 * len(frames))
                        count += 1
            elif row:
                layout.read_heading(row, first=not count)
            line = start + reader.line_num + 1
    except _Ambiguous as error:
        raise InvalidTarget(f"line {line}: {error}") from None
    except csv.Error as error:
        raise InvalidTarget(f"line {line}: {error}; check its quotes") from None
    if not count:
        raise InvalidTarget("there are no poses below the header")
    if len(faults) == count:
        raise InvalidTarget(f"no row can be read; {faults[0]}")
    return Poses(np.reshape(values, (count, len(frames), 7)), faults, layout.oriented)


def _reader(lines: Iterable[str], delimiter: str) -> Any:
    if delimiter == " ":
        lines = (line.strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)


def _holds_data(row: list[str]) -> bool:
    """Returns False for blank rows and comments. A first cell such as #N/A or #3 is data."""
    comment = bool(row) and (re.match(r"#(\s|#|$)", row[0]) or (row[0][:1] == "#" and not row[1:]))
    return not comment and any(map(str.strip, row))


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None


def _find_header(lines: Sequence[str], frames: Sequence[str]) -> tuple[int, str, list[str]]:
    """Returns the number of the line that names x, y and z, its delimiter, and its cells.

    A title or comment may contain those names too. The header is the last such line above the data
    that is not a comment. If there is none, it is the comment with the most known column names.
    """
    plain, comments = None, []
    for number, line in enumerate(lines[:_TITLE_LINES], 1):
        if "\0" in line:
            raise InvalidTarget("this is not UTF-8 text; save it as CSV UTF-8")
        split = _as_header(line.lstrip("#%"), frames)
        if line.startswith(("#", "%")) and split:
            comments.append((number, *split))
        elif split:
            plain = (number, *split)
        elif plain or (comments and re.match(r"(?!#\D|%).*\d", line)):
            break

    def likeness(candidate: tuple[int, str, list[str]]) -> tuple[int, int]:
        cells = candidate[2]
        return sum(bool(_parse_title(cell, frames)[1]) for cell in cells), -len(cells)

    if plain or comments:
        return plain or max(comments, key=likeness)
    prefix = f"{frames[0]}." * (len(frames) > 1)
    example = ",".join(prefix + name for name in POSITION + QUATERNION)
    raise InvalidTarget(f"no header names the columns x, y and z; start with one such as {example}")


def _as_header(line: str, frames: Sequence[str]) -> tuple[str, list[str]] | None:
    """Returns the delimiter and the cells with which a line names x, y and z, or None."""
    for delimiter in _DELIMITERS:
        try:
            cells = [cell.strip() for cell in next(_reader([line], delimiter))]
        except csv.Error:
            continue
        if _names_position(cells, frames):
            return delimiter, cells
    return None


def _names_position(cells: list[str], frames: Sequence[str]) -> bool:
    return {_parse_title(cell, frames)[1] for cell in cells} >= set(POSITION)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def _parse_title(title: str, frames: Sequence[str]) -> tuple[str | None, str | None, str]:
    """Returns the frame, quantity and unit in a title such as `tool0.position.x (mm)`."""
    units = "|".join(_UNITS)
    found = re.search(rf"[(\[](.*)[)\]]$|[\W_]({units})$|(°)$", title.casefold())
    unit = "".join(found.groups("")).strip() if found else ""
    name = _letters(title.casefold()[: found.start()] if found else title)
    for frame in (None, *frames):
        prefix = _letters(frame or "")
        quantity = re.sub("^(field)?(pose|transform|target)*", "", name.removeprefix(prefix))
        if name.startswith(prefix) and quantity in _NAMES:
            return frame, _NAMES[quantity], unit
    return None, None, unit


def _columns(
    header: list[str], below: list[str], frame: str, frames: Sequence[str], delimiter: str
) -> _Columns:
    """Returns a frame's columns by quantity. `below` is the row of units under the header."""
    group: _Columns = {}
    for index, title in enumerate(header):
        owner, quantity, unit = _parse_title(title, frames)
        if quantity is None or (owner != frame and len(frames) > 1):
            continue
        if quantity in group:
            raise InvalidTarget(
                f"the columns '{group[quantity].title}' and '{title}' mean the same"
            )
        units = (
            _LENGTH_UNITS if quantity in POSITION else _ANGLE_UNITS if quantity in ANGLES else {}
        )
        stated = [name for name in (unit, below[index]) if name and units]
        for unit in stated:
            if unit not in units:
                raise InvalidTarget(
                    f"column '{title}': unknown unit '{unit[:40]}'; valid ones: {choices(units)}"
                )
        if len({units[name] for name in stated}) > 1:
            raise InvalidTarget(f"column '{title}' has two units: {choices(stated)}")
        thousands = ("." if delimiter == ";" else ",") * (unit == "mm")
        group[quantity] = _Column(index, title, units.get(unit, 1.0), bool(stated), thousands)
    return group


def _parts(group: _Columns, frame: str, header: list[str], oriented: bool) -> list[list[_Column]]:
    """Returns a frame's position, quaternion and angle columns. An incomplete set is refused."""
    parts: list[list[_Column]] = []
    for names in (POSITION, QUATERNION, ANGLES):
        absent = [name for name in names if name not in group]
        if names != POSITION and (not oriented or len(absent) == len(names)):
            parts.append([])
        elif absent:
            raise InvalidTarget(
                f"no column {frame}.{absent[0]} or, for one frame, {absent[0]}; "
                f"columns: {choices(header)}"
            )
        else:
            parts.append([group[name] for name in names])
            if len({column.has_unit for column in parts[-1]}) > 1:
                titles = choices(column.title for column in parts[-1])
                raise InvalidTarget(f"only some of the columns {titles} have a unit; give each one")
    if oriented and not (parts[1] or parts[2]):
        raise InvalidTarget(
            f"no orientation for {frame}: name columns qw,qx,qy,qz or roll,pitch,yaw, "
            f"or pass --position-only; columns: {choices(header)}"
        )
    return parts


def _pose(
    row: list[str], position: list[_Column], quaternion: list[_Column], angles: list[_Column]
) -> list[float]:
    """Returns one frame's wxyz_xyz in a row. A quaternion and angles must agree."""
    xyz, wxyz = [column.read(row) for column in position], [1.0, 0.0, 0.0, 0.0]
    if quaternion:
        wxyz = [column.read(row) for column in quaternion]
        if (norm := math.hypot(*wxyz)) < 1e-6:
            raise InvalidTarget("the quaternion is zero")
        wxyz = [value / norm for value in wxyz]
    if angles:
        rpy = [column.read(row) for column in angles]
        for column, angle in zip(angles, rpy):
            if column.scale == 1 and abs(angle) > 2 * math.pi + 0.02:
                raise _Ambiguous(  # Other rows in degrees could pass for radians.
                    f"{column.title} is {angle:g} radians, more than a turn; "
                    "for degrees, name the columns roll_deg, pitch_deg and yaw_deg"
                )
        turned = euler2quat(*rpy, axes="sxyz").tolist()
        if not quaternion:
            wxyz = turned
        elif abs(np.dot(turned, wxyz)) < math.cos(_AGREEMENT / 2):
            raise InvalidTarget("the quaternion and roll, pitch and yaw disagree")
    return wxyz + xyz
