"""The files that a model refers to: finding them, and reading meshes."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import mujoco
import numpy as np

from mink_warp_ros.model import metadata

# Half the thickness given to a flat mesh, relative to its size. MuJoCo needs a hull with volume.
_FLAT = 1e-4


class Resources:
    """Finds the files of one model, and remembers those that are missing.

    Args:
        folder: Where the model's file is, or None for a model given as text.
        package_dirs: Folders that are ROS packages or hold them.
    """

    def __init__(self, folder: Path | None, package_dirs: Iterable[Path]) -> None:
        self.folders = [folder or Path.cwd()]
        self._given = list(package_dirs)
        self._above = [folder, *folder.parents] if folder else []
        prefixes = os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)
        self._shares = [Path(prefix, "share").absolute() for prefix in prefixes if prefix]
        self._packages: dict[str, list[Path]] = {}
        self.missing: dict[str, str] = {}
        self.unprotected: dict[str, list[str]] = defaultdict(list)
        self.uris: dict[str, str] = {}

    def package(self, name: str) -> list[Path]:
        """The folders of a package: in `package_dirs`, the ament index, then above the model."""
        if name not in self._packages:
            self._packages[name] = [
                *_packages_at(self._given, name),
                *self._installed(name),
                *_packages_at(self._above, name),
            ]
        return self._packages[name]

    def find(self, reference: str) -> Path | None:
        """The file behind a path or a `package://`, `model://` or `file://` URI."""
        scheme, _, path = reference.strip().replace("\\", "/").rpartition("://")
        folders = self.folders
        if scheme in ("package", "model"):
            name, _, path = path.lstrip("/").partition("/")
            folders, path = self.package(name), path.lstrip("/")
        elif scheme not in ("", "file"):
            folders = []
        for folder in folders:
            for file in (folder / path, folder / unquote(path)):
                if os.path.isfile(file):
                    return file
        self.missing[reference] = "not found"
        return None

    def uri(self, file: Path) -> str:
        """A name under which rviz finds `file`, on another machine too if it is installed."""
        for share in self._shares:
            if file.is_relative_to(share):
                inside = file.relative_to(share)
                if any(self._installed(inside.parts[0])):
                    return f"package://{inside.as_posix()}"
        return file.resolve().as_uri()

    def fill(self, mesh: mujoco.MjsMesh, reference: str) -> bool:
        """Gives `mesh` the triangles of a file. False if the file is absent or unreadable."""
        file = self.find(reference)
        if file is None:
            return False
        try:
            vertices, faces = _read_mesh(file)
        except Exception as error:  # Each of trimesh's readers fails in its own way.
            self.missing[reference] = f"unreadable: {error}"
            return False
        mesh.file = mesh.content_type = ""
        mesh.uservert, mesh.userface = vertices.ravel().tolist(), faces.ravel().tolist()
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # Needs no closed surface.
        self.uris[mesh.name] = self.uri(file)
        return True

    def record(self, spec: mujoco.MjSpec) -> None:
        """Keeps in the model where its meshes came from, and which links lack theirs."""
        metadata.write(spec, metadata.MESH_URIS, self.uris)
        metadata.write(spec, metadata.MISSING_MESHES, self.unprotected)

    def _installed(self, name: str) -> Iterator[Path]:
        for share in self._shares:
            if os.path.isfile(share / "ament_index/resource_index/packages" / name):
                yield share / name


def _packages_at(folders: Iterable[Path], name: str) -> Iterator[Path]:
    for folder in folders:
        if name in (folder.name, _manifest_name(folder)):
            yield folder
        if os.path.isdir(folder / name):
            yield folder / name


def _manifest_name(folder: Path) -> str | None:
    """A checkout need not be named after its package."""
    try:
        return ElementTree.parse(folder / "package.xml").findtext("name", "").strip()
    except (OSError, ElementTree.ParseError):
        return None


def _read_mesh(file: Path) -> tuple[np.ndarray, np.ndarray]:
    """Vertices `(n, 3)` with z up, and faces `(m, 3)`, of everything in a mesh file."""
    import trimesh  # Slow to import, and many models have no meshes.

    suffix = file.suffix.lower()
    scene = trimesh.load_scene(file, process=False, skip_materials=True)
    parts = []
    for node in scene.graph.nodes_geometry:
        transform, name = scene.graph[node]
        part = scene.geometry[name]
        if isinstance(part, trimesh.Trimesh):
            corners = part.vertices[part.faces].reshape(-1, 3)
            unit = trimesh.units.unit_conversion(part.units, "meters") if part.units else 1.0
            parts.append(unit * trimesh.transform_points(corners, transform))
    if not sum(map(len, parts)):
        raise ValueError("it holds no triangles")
    corners = np.concatenate(parts)
    if suffix in (".gltf", ".glb"):  # glTF has y up.
        corners = corners[:, [0, 2, 1]] * [1, -1, 1]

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
