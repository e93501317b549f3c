"""The files that a model refers to: finding them, and reading meshes."""

import io
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

import mujoco
import numpy as np

from mink_warp_ros.model import metadata
from mink_warp_ros.model.packages import Packages

# MuJoCo needs a hull with volume, so a flat mesh is thickened by this share of its size each way.
_FLAT = 1e-4
_STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("flags", "<u2")])


class Resources:
    """Finds the files of one model, and remembers those that are missing.

    Args:
        folder: Where the model's file is, or None for a model given as text.
        packages: Resolves `package://`.
    """

    def __init__(self, folder: Path | None, packages: Packages) -> None:
        self.folders = [folder or Path.cwd()]
        self.packages = packages
        self.missing: dict[str, str] = {}
        self.missing_by_link: dict[str, list[str]] = defaultdict(list)
        self.uris: dict[str, str] = {}

    def find(self, reference: str) -> Path | None:
        """The file behind a path or a `package://`, `model://` or `file://` URI."""
        scheme, _, path = reference.strip().replace("\\", "/").rpartition("://")
        folders: Iterable[Path] = self.folders
        if scheme in ("package", "model"):
            name, _, path = path.lstrip("/").partition("/")
            folders, path = self.packages.folders(name), path.lstrip("/")
        elif scheme not in ("", "file"):
            folders = []
        for folder in folders:
            for file in (folder / path, folder / unquote(path)):
                if os.path.isfile(file):
                    return file
        self.missing[reference] = "not found"
        return None

    def fill(self, mesh: mujoco.MjsMesh, reference: str) -> bool:
        """Gives `mesh` the triangles of a file. False if the file is absent or unreadable."""
        file = self.find(reference)
        if file is None:
            return False
        try:
            vertices, faces = read_mesh(file)
        except Exception as error:  # Each of trimesh's readers fails in its own way.
            self.missing[reference] = f"unreadable: {error}"
            return False
        mesh.file = mesh.content_type = ""
        mesh.uservert, mesh.userface = vertices.ravel().tolist(), faces.ravel().tolist()
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # Needs no closed surface.
        self.uris[mesh.name] = self.packages.uri(file)
        return True

    def record(self, spec: mujoco.MjSpec) -> None:
        """Keeps in the model where its meshes came from, and which links lack theirs."""
        metadata.write(spec, metadata.MESH_URIS, self.uris)
        metadata.write(spec, metadata.MISSING_MESHES, self.missing_by_link)


def read_mesh(file: Path) -> tuple[np.ndarray, np.ndarray]:
    """Vertices `(n, 3)` with z up, and faces `(m, 3)`, of everything in a mesh file."""
    is_stl = file.suffix.lower() == ".stl"
    if is_stl and b"\0" in (data := file.read_bytes())[:1000]:
        corners = _binary_stl(data)
    else:
        corners = _corners(file)
    if not len(corners):
        raise ValueError("it holds no triangles")

    centred = corners - corners.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1]
    thickness, width, length = np.ptp(centred @ axes, axis=0)
    if not width > _FLAT * length:
        raise ValueError("it has no area")
    if thickness < _FLAT * length:
        offset = _FLAT * length * axes[:, 0]
        corners = np.concatenate([corners + offset, corners - offset])

    rows = np.ascontiguousarray(corners, dtype=np.float32).view("V12").ravel()
    vertices, faces = np.unique(rows, return_inverse=True)
    return vertices.view(np.float32).reshape(-1, 3), faces.reshape(-1, 3)


def _binary_stl(data: bytes) -> np.ndarray:
    """Three corners for each triangle. Most collision meshes are such, and so need no trimesh."""
    count = int.from_bytes(data[80:84], "little")
    if len(data) < 84 + _STL_TRIANGLE.itemsize * count:  # Some programs pad the end.
        raise ValueError("it is cut off: it holds fewer triangles than it states")
    return np.frombuffer(data, _STL_TRIANGLE, count, 84)["corners"].reshape(-1, 3).astype(float)


def _corners(file: Path) -> np.ndarray:
    """Three corners for each triangle of a file in any other format."""
    import trimesh  # It takes longer to import than a robot's kernels take to load.

    suffix = file.suffix.lower()
    source, stated = _plain(file) if suffix in (".obj", ".stl") else (file, None)
    scene = trimesh.load_scene(source, suffix[1:], process=False, skip_materials=True)
    parts = [np.empty((0, 3))]
    for node in scene.graph.nodes_geometry:
        transform, name = scene.graph[node]
        part = scene.geometry[name]
        if isinstance(part, trimesh.Trimesh):
            faces = part.faces[:, ::-1] if np.linalg.det(transform) < 0 else part.faces
            unit = trimesh.units.unit_conversion(part.units, "meters") if part.units else 1.0
            parts.append(unit * trimesh.transform_points(part.vertices[faces.ravel()], transform))
    corners = np.concatenate(parts)
    if stated not in (None, len(corners)):
        raise ValueError("it is cut off or damaged: some of its triangles cannot be read")
    if suffix in (".gltf", ".glb"):  # glTF has y up.
        corners = corners[:, [0, 2, 1]] * [1, -1, 1]
    return corners


def _plain(file: Path) -> tuple[io.BytesIO, int | None]:
    """An OBJ or text STL file in a form that trimesh reads whole, and an STL's corner count."""
    data, is_stl = file.read_bytes(), file.suffix.lower() == ".stl"
    lines, vertices = [], 0
    for line in data.decode("utf-8-sig", "replace").lower().splitlines():
        words = line.partition("#")[0].split()
        keyword = words[0] if words else ""
        vertices += words.count("vertex") if is_stl and "solid" not in keyword else keyword == "v"
        if keyword == "f" and "-" in words[-1]:  # trimesh would count back from the file's end.
            indices = (int(word.partition("/")[0]) for word in words[1:])
            words = ["f", *(str(i if i > 0 else vertices + 1 + i) for i in indices)]
        lines.append(" ".join(words))
    return io.BytesIO("\n".join(lines).encode()), vertices if is_stl else None
