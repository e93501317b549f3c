"""Reads the triangles of a mesh file: all that rviz would draw, or else an error."""

import codecs
import marshal
import re
import subprocess
import sys
from functools import cache, reduce
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...exceptions import ModelError

# MuJoCo needs a hull with volume, so a flat mesh is thickened by this fraction of its size.
_FLAT = 1e-4
_STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("flags", "<u2")])
_SECONDS, _SECONDS_PER_BYTE = 20.0, 1e-6  # how long Assimp may take


class Part(NamedTuple):
    """The (3m, 3) corners of m triangles of a file, and their RGBA if the file gives one."""

    corners: np.ndarray
    rgba: tuple[float, ...] = ()


def read_mesh(file: Path) -> tuple[np.ndarray, np.ndarray]:
    """Returns the (n, 3) vertices, with z up, and the (m, 3) faces of everything in a file.

    Raises:
        ModelError: The file is damaged, or holds no triangles.
        OSError: It cannot be opened.
    """
    corners = np.concatenate([np.empty((0, 3)), *(part.corners for part in read_parts(file))])
    if not len(corners):
        raise ModelError("it holds no triangles")
    if not np.isfinite(corners).all():
        raise ModelError("it has a vertex that is NaN or infinite")

    centred = corners - corners.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1]
    thickness, width, length = np.ptp(centred @ axes, axis=0)
    if not width > _FLAT * length:
        raise ModelError("it has no area")
    if thickness < _FLAT * length:
        offset = _FLAT * length * axes[:, 0]
        corners = np.concatenate([corners + offset, corners - offset])

    rows = np.ascontiguousarray(corners, dtype=np.float32).view("V12").ravel()
    vertices, faces = np.unique(rows, return_inverse=True)
    return vertices.view(np.float32).reshape(-1, 3), faces.reshape(-1, 3)


def has_several_parts(file: Path) -> bool:
    """Returns whether an OBJ file starts another object or group after its first face."""
    data = file.read_bytes()
    face = re.search(rb"^[ \t]*f\s", data, re.MULTILINE)
    return bool(face and re.search(rb"^[ \t]*[og]\s", data[face.end() :], re.MULTILINE))


def read_parts(file: Path) -> list[Part]:
    """Returns a file's triangles as they stand, with z up. Raises as `read_mesh` does.

    STL is a plain list of them, and is read here: that is quicker, and Assimp refuses or truncates
    some STL files that are in use.
    """
    suffix, data = file.suffix.lower(), file.read_bytes()
    if suffix == ".stl":
        return [Part(_binary_stl(data) if b"\0" in data[:1000] else _text_stl(data))]
    if suffix == ".obj":
        plain = _plain_obj(data)
        return _assimp(len(plain), "-", "obj", data=plain) if plain else []
    if suffix == ".ply":
        _require_whole_ply(data)
    parts = _assimp(len(data), str(file.absolute()))
    if suffix in (".gltf", ".glb"):  # glTF has y up.
        return [Part(corners[:, [0, 2, 1]] * [1, -1, 1], rgba) for corners, rgba in parts]
    return parts


def _binary_stl(data: bytes) -> np.ndarray:
    count, size = int.from_bytes(data[80:84], "little"), _STL_TRIANGLE.itemsize
    if len(data) < 84 + size * count:
        raise ModelError("it is cut off: it holds fewer triangles than it states")
    if len(data[84 + size * count :].strip(b"\0 \r\n")) >= _STL_TRIANGLE["corners"].itemsize:
        raise ModelError("it is damaged: it holds more triangles than it states")  # not padding
    return np.frombuffer(data, _STL_TRIANGLE, count, 84)["corners"].reshape(-1, 3).astype(float)


def _text_stl(data: bytes) -> np.ndarray:
    text = data.lower()
    corners = re.findall(rb"vertex" + rb"\s+([-+.\d][-+.\de]*)(?!\S)" * 3, text)
    has_ended = text.rfind(b"endsolid") > max(map(text.rfind, (b"endfacet", b"facet normal")))
    if corners and not (has_ended and len(corners) == 3 * text.count(b"endfacet")):
        raise ModelError("it is cut off or damaged: some of its triangles cannot be read")
    try:
        return np.array(corners, float).reshape(-1, 3)
    except ValueError as error:
        raise ModelError(f"it is damaged: {error}") from None


def _plain_obj(data: bytes) -> bytes:
    """Returns an OBJ file's vertices and faces, in the one spelling of which Assimp skips none."""
    text = re.sub(rb"#[^\r\n]*", b"", data.removeprefix(codecs.BOM_UTF8).lower())
    lines = []
    for line in re.sub(rb"\\\r?\n(?=[-+.\d \t])", b" ", text).splitlines():
        keyword, *words = line.split() or [b""]
        if keyword == b"f":
            lines.append(b" ".join([b"f", *(word.partition(b"/")[0] for word in words)]))
        elif keyword == b"v":
            try:
                lines.append(b"v %.9g %.9g %.9g" % tuple(map(float, words[:3])))
            except (TypeError, ValueError):
                shown = line.decode(errors="replace").strip()
                raise ModelError(f"it is damaged: {shown!r} is not three numbers") from None
    return b"\n".join(lines)


def _require_whole_ply(data: bytes) -> None:
    """Refuses a truncated text PLY file, whose missing elements Assimp would make up."""
    header, _, body = data.partition(b"end_header")
    stated = sum(map(int, re.findall(rb"element\s+\S+\s+(\d+)", header)))
    if re.search(rb"format\s+ascii", header) and len(body.strip().splitlines()) < stated:
        raise ModelError("it is cut off: it holds fewer elements than it states")


def _assimp(size: int, *source: str, data: bytes = b"") -> list[Part]:
    """Returns the parts that Assimp reads. `source` is the arguments of `assimp.py`.

    `size` is the number of bytes to read, which sets the time-out.
    """
    program = [sys.executable, "-I", "-S", str(Path(__file__).with_name("assimp.py")), _library()]
    try:
        done = subprocess.run(
            [*program, *source],
            input=data,
            capture_output=True,
            timeout=_SECONDS + _SECONDS_PER_BYTE * size,
        )
    except subprocess.TimeoutExpired:
        raise ModelError("it is cut off or damaged: Assimp did not finish reading it") from None
    if done.returncode:
        cause = " ".join(done.stderr.decode(errors="replace").split())
        raise ModelError(cause or "it is damaged: Assimp crashed on it")
    parts = []
    for transforms, vertices, triangles, rgba in marshal.loads(done.stdout):
        chain = np.frombuffer(transforms, np.float32).reshape(-1, 4, 4).astype(float)
        transform = reduce(np.matmul, chain)
        points = np.frombuffer(vertices, np.float32).reshape(-1, 3)
        faces = np.frombuffer(triangles, np.uint32).reshape(-1, 3)
        if faces.size and faces.max() >= len(points):
            raise ModelError("it is damaged: a face refers to a vertex that it does not have")
        faces = faces[:, ::-1] if np.linalg.det(transform) < 0 else faces  # It is mirrored.
        corners = points[faces.ravel()] @ transform[:3, :3].T + transform[:3, 3]
        parts.append(Part(corners, tuple(np.frombuffer(rgba, np.float32).tolist())))
    return parts


@cache
def _library() -> str:
    return str(distribution("cmeel-assimp").locate_file("cmeel.prefix/lib/libassimp.so"))
