"""Reads and writes MoveIt's `.scene` files, which hold the objects of a world as text.

Any client may name a path. So only files that end in `.scene` are opened, only a scene is ever
overwritten, and no error quotes what a file holds.
"""

import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mink_warp_ros.control.move_group.scene.records import Mesh, ObjectEdit, SceneEdit, Shape
from mink_warp_ros.control.move_group.scene.shapes import SIZES
from mink_warp_ros.control.move_group.scene.view import SceneView
from mink_warp_ros.exceptions import InvalidArgument
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, compose, inverse

_LARGEST = 2**28  # bytes
_RADIUS_FIRST = ("cylinder", "cone")  # Messages have the height first.


def load(path: str) -> SceneEdit:
    """Returns the edit that adds a file's objects, or raises `InvalidArgument`."""
    file = _scene_path(path)
    try:
        if not file.is_file():
            raise InvalidArgument(f"there is no file '{file}'")
        if file.stat().st_size > _LARGEST:
            raise InvalidArgument(f"'{file}' is larger than {_LARGEST >> 20} MiB")
        reader = _Reader(file.read_text("utf-8-sig", errors="replace"))
    except OSError as error:
        raise InvalidArgument(f"'{file}' cannot be read: {error.strerror}") from None
    try:
        return reader.scene()
    except (ValueError, IndexError, KeyError, OverflowError):
        raise InvalidArgument(f"'{file}' is no scene: see line {reader.line}") from None


def save(path: str, view: SceneView) -> None:
    """Writes the world's objects, in the planning frame. It replaces the file at once, or not."""
    file = _scene_path(path)
    text = "\n".join(_lines(view)) + "\n"
    try:
        if file.exists() and not (file.is_file() and file.stat().st_size == 0):
            try:
                load(path)
            except InvalidArgument as error:
                raise InvalidArgument(f"{error}, so it is not overwritten") from None
            if not os.access(file, os.W_OK):
                raise InvalidArgument(f"'{file}' is read-only")
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            draft = Path(folder, file.name)
            draft.write_text(text, "utf-8")
            if file.exists():
                draft.chmod(file.stat().st_mode)
            draft.replace(file)
    except OSError as error:
        raise InvalidArgument(f"'{file}' cannot be written: {error.strerror}") from None


def _scene_path(path: str) -> Path:
    file = Path(os.path.realpath(os.path.expanduser(path)))  # A link is judged by its target.
    if file.suffix != ".scene":
        raise InvalidArgument(f"the file's name must end in .scene, unlike '{path:.200}'")
    return file


def _lines(view: SceneView) -> Iterator[str]:
    origin = inverse(view.frame(""))
    yield " ".join(view.catalog.name.splitlines())
    for each in view.objects():
        for name in each.subframes:
            if name.split() != [name]:
                raise InvalidArgument(f"a file cannot hold the subframe {name!r:.100}: rename it")
        if each.name.strip().splitlines() != [each.name]:
            raise InvalidArgument(f"a file cannot hold the id {each.name!r:.100}: rename it")
        yield f"* {each.name}"
        yield from _pose_lines(compose(origin, each.pose))
        yield str(len(each.shapes))
        for kind, size, pose, mesh in each.shapes:
            yield kind
            if mesh:
                yield f"{len(mesh.vertices)} {len(mesh.faces)}"
                yield from map(_numbers, [*mesh.vertices.tolist(), *mesh.faces.tolist()])
            else:
                yield _numbers(size[::-1] if kind in _RADIUS_FIRST else size)
            yield from _pose_lines(pose)
            yield _numbers(view.catalog.colours.get(each.name, (0, 0, 0, 0)))
        yield str(len(each.subframes))
        for name, pose in each.subframes.items():
            yield name
            yield from _pose_lines(pose)
    yield "."


def _numbers(values: Sequence[float]) -> str:
    return " ".join(map(str, values))


def _pose_lines(pose: WxyzXyz) -> tuple[str, str]:
    return _numbers(pose[4:]), _numbers((*pose[1:4], pose[0]))


class _Reader:
    """Reads a file word by word. `line` is the number of the last line that it has reached."""

    def __init__(self, text: str) -> None:
        self._lines, self.line = text.splitlines(), 1
        self._words: list[str] = []  # that are left of that line, the next one last

    def scene(self) -> SceneEdit:
        objects, colours = [], {}
        while (mark := self._word()) != ".":
            if mark != "*":
                raise ValueError
            name, self._words = self._lines[self.line - 1].partition("*")[2].strip(), []
            # Files in the older format give neither the object's pose nor its subframes.
            is_new = len(self._lines[self.line].split()) != 1
            pose, shapes = self._pose() if is_new else IDENTITY, []
            for _ in range(self._count()):
                shapes.append(self._shape())
                if any(colour := self._floats(4)):
                    colours[name] = colour
            subframes = {self._word(): self._pose() for _ in range(self._count() if is_new else 0)}
            objects.append(ObjectEdit(name, pose=pose, shapes=tuple(shapes), subframes=subframes))
        return SceneEdit(objects, name=self._lines[0].strip(), colours=colours)

    def _shape(self) -> Shape:
        kind, mesh = self._word(), None
        size = self._floats(SIZES[kind])
        if kind == "mesh":
            points, triangles = self._count(), self._count()
            vertices = np.array(self._floats(3 * points)).reshape(-1, 3)
            faces = np.array([self._count() for _ in range(3 * triangles)], np.int64)
            mesh = Mesh(vertices, faces.reshape(-1, 3))
        return Shape(kind, size[::-1] if kind in _RADIUS_FIRST else size, self._pose(), mesh)

    def _pose(self) -> WxyzXyz:
        x, y, z, i, j, k, w = self._floats(7)
        return w, i, j, k, x, y, z

    def _floats(self, count: int) -> tuple[float, ...]:
        return tuple(float(self._word()) for _ in range(count))

    def _count(self) -> int:
        if (count := int(self._word())) < 0:
            raise ValueError
        return count

    def _word(self) -> str:
        while not self._words:
            self._words = self._lines[self.line].split()[::-1]
            self.line += 1
        return self._words.pop()
