"""Finds the files that a model refers to, and loads its meshes."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

import mujoco

from mink_warp_ros.exceptions import ModelError
from mink_warp_ros.model.files.meshes import read_mesh
from mink_warp_ros.model.files.packages import Packages


class Resources:
    """The files of one model, with a record of those that are missing.

    `folder` is where the model's file is, or None for a model given as text.

    Attributes:
        missing: The cause, for each reference that could not be found or read.
        missing_by_link: The collision shapes that each link has lost.
        uris: The URI of each loaded mesh, by its name in the model.
    """

    def __init__(self, folder: Path | None, packages: Packages) -> None:
        self.folders = [folder or Path.cwd()]
        self.packages = packages
        self.missing: dict[str, str] = {}
        self.missing_by_link: dict[str, list[str]] = defaultdict(list)
        self.uris: dict[str, str] = {}

    def find(self, reference: str) -> Path | None:
        """Returns the file for a path or a `package://`, `model://` or `file://` URI, or None."""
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
        """Gives `mesh` the triangles of a file. Returns False if that is absent or unreadable."""
        file = self.find(reference)
        if file is None:
            return False
        try:
            vertices, faces = read_mesh(file)
        except (ModelError, OSError) as error:
            self.missing[reference] = f"unreadable: {error}"
            return False
        mesh.file = mesh.content_type = ""
        mesh.uservert, mesh.userface = vertices.ravel().tolist(), faces.ravel().tolist()
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # Needs no closed surface.
        self.uris[mesh.name] = self.packages.uri(file)
        return True
