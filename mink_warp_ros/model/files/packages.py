"""Finds the folders of ROS packages, whether they are installed or only checked out."""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree

from mink_warp_ros.exceptions import ModelWarning

PathLike = str | os.PathLike[str]

_DEPTH = 5  # How many levels of folders below a workspace are searched.
_IGNORE_MARKERS = {"AMENT_IGNORE", "CATKIN_IGNORE", "COLCON_IGNORE"}


def absolute(path: PathLike) -> Path:
    """Returns the absolute path, with `~` expanded and symbolic links left alone."""
    return Path(os.path.abspath(os.path.expanduser(path)))


class Packages:
    """A resolver of the package names in `package://` and `$(find)`.

    Args:
        folder: Where the model's file is, or None for a model given as text.
        package_dirs: Folders that are ROS packages or hold them.
    """

    def __init__(self, folder: Path | None, package_dirs: PathLike | Iterable[PathLike]) -> None:
        given = [package_dirs] if isinstance(package_dirs, str | os.PathLike) else package_dirs
        self._given = list(map(absolute, given))
        self._above = [folder, *folder.parents] if folder else []
        prefixes = os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)
        self._shares = [Path(prefix, "share").absolute() for prefix in prefixes if prefix]
        self._searched: dict[tuple[Path, int], dict[str, list[Path]]] = {}

    def folders(self, name: str) -> Iterator[Path]:
        """Yields a package's folders: in `package_dirs`, installed, then near the model."""
        for folder in self._given:
            yield from self._inside(folder, name, _DEPTH)
        yield from self._installed(name)
        for folder in self._above:
            # The model's own checkout or workspace is searched in depth, and other folders are not.
            deep = folder.name == "src" or os.path.exists(folder / ".git")
            yield from self._inside(folder, name, _DEPTH if deep else 1)

    def uri(self, file: Path) -> str:
        """Returns a URI by which rviz finds `file`, on another machine too if it is installed."""
        for share in self._shares:
            if file.is_relative_to(share):
                inside = file.relative_to(share)
                if any(self._installed(inside.parts[0])):
                    return f"package://{inside.as_posix()}"
        return file.resolve().as_uri()

    def _installed(self, name: str) -> Iterator[Path]:
        for share in self._shares:
            if os.path.isfile(share / "ament_index/resource_index/packages" / name):
                yield share / name

    def _inside(self, folder: Path, name: str, depth: int) -> Iterator[Path]:
        """Yields the folders whose package.xml has this name, then those that are only so named."""
        yield from (near for near in (folder, folder / name) if _package_name(near) == name)
        if (folder, depth) not in self._searched:
            self._searched[folder, depth] = _search(folder, depth)
        found = self._searched[folder, depth][name]
        if len(found) > 1 and len(found[0].parts) == len(found[1].parts):
            message = f"package '{name}' is taken from {found[0]}, but is also in {found[1]}"
            warnings.warn(f"{message}; choose one with package_dirs", ModelWarning, stacklevel=1)
            del found[1:]
        yield from found
        if folder.name == name:
            yield folder
        if os.path.isdir(folder / name):
            yield folder / name


def _search(top: Path, depth: int) -> dict[str, list[Path]]:
    """Returns each package's folders below `top`, least deep first. Skips what colcon skips."""
    found, level = defaultdict(list), [str(top)]
    for _ in range(depth + 1):
        folders, level = level, []
        for folder in folders:
            _, children, files = next(os.walk(folder), ("", [], []))
            if folder == str(top) or _IGNORE_MARKERS.isdisjoint(files):
                if "package.xml" in files:
                    found[_package_name(Path(folder))].append(Path(folder))
                level += [os.path.join(folder, name) for name in sorted(children) if name[0] != "."]
    return found


def _package_name(folder: Path) -> str:
    """Returns the name in the folder's package.xml, or "" if there is none."""
    try:
        return ElementTree.parse(folder / "package.xml").findtext("name", "").strip()
    except (OSError, ValueError, ElementTree.ParseError):
        return ""
