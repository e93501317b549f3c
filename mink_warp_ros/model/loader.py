"""`load_model`, which reads a robot from a file or from text into a plain `mujoco.MjModel`."""

import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

import mujoco

from mink_warp_ros.exceptions import ModelError, ModelWarning, choices
from mink_warp_ros.model import metadata
from mink_warp_ros.model.files import mjcf, urdf
from mink_warp_ros.model.files.notes import Notes, errors_in
from mink_warp_ros.model.files.packages import Packages, PathLike, absolute
from mink_warp_ros.model.files.resources import Resources
from mink_warp_ros.model.files.xml_reader import XacroArguments, content, parse_xml
from mink_warp_ros.model.joints import check_counts

BUILT_IN_ARM = Path(__file__).with_name("arm.xml")


def load_model(
    source: PathLike | None = None,
    *,
    floating_base: bool = False,
    package_dirs: Iterable[PathLike] = (),
    xacro_args: Mapping[str, object] | None = None,
) -> mujoco.MjModel:
    """Reads a robot from URDF, xacro or MJCF.

    Args:
        source: A path, or the XML itself. None gives the built-in seven-joint arm. xacro evaluates
            Python, so it runs only on a path whose name has `.xacro` in it, and never on text.
        floating_base: Give the base a free joint, unless it has one.
        package_dirs: Folders that are ROS packages or hold them, for `package://` and `$(find)`.
            The ament index and the folders above the file are searched after these.
        xacro_args: Values for a xacro file's arguments, by name. They reach xacro as text.

    Raises:
        ModelError: The model is missing or malformed.

    Warns:
        ModelWarning: Meshes are missing, and the model is without those shapes; or the file is read
            differently from how ROS reads it.
    """
    return load(_path_or_text(source), floating_base, package_dirs, xacro_args)


def load(
    source: Path | str,
    floating_base: bool = False,
    package_dirs: Iterable[PathLike] = (),
    xacro_args: Mapping[str, object] | None = None,
    solvable: bool = False,
) -> mujoco.MjModel:
    """Like `load_model`, but a `str` is always XML, so text from a message cannot name a file.

    Args:
        solvable: Refuse a model that is too large for the solvers, before the work of building it.
    """
    source = absolute(source) if isinstance(source, Path) else source.lstrip("\ufeff").strip()
    folder = source.parent if isinstance(source, Path) else None
    packages, arguments = Packages(folder, package_dirs), XacroArguments(xacro_args)
    resources, notes = Resources(folder, packages), Notes()
    label = str(source) if folder else "model text"
    with errors_in(label, ValueError, mujoco.FatalError):
        text = content(source, arguments, packages) if isinstance(source, Path) else source
        root = parse_xml(text, expanded=isinstance(source, Path) and isinstance(text, str))
        if root.tag == "robot":
            # A model with no joint may yet get a floating base.
            if solvable and (counts := urdf.counts(root))[0]:
                check_counts(*counts)
            spec = urdf.UrdfReader(root, resources, notes).build(floating_base)
        elif root.tag == "mujoco":
            spec = mjcf.build(text if isinstance(text, str) else source, resources, floating_base)
            if solvable and (counts := mjcf.counts(spec))[0]:
                check_counts(*counts)
        else:
            raise ModelError(f"the root is <{root.tag}>, not <robot> (URDF) or <mujoco> (MJCF)")
        metadata.write(spec, metadata.MESH_URIS, resources.uris)
        metadata.write(spec, metadata.MISSING_MESHES, resources.missing_by_link)
        model = spec.compile()
    notes.warn(label, stacklevel=3)
    if arguments.unused:
        message = f"{label}: it has no xacro argument {choices(sorted(arguments.unused))}"
        warnings.warn(message, ModelWarning, stacklevel=3)
    if resources.missing:
        reference, cause = next(iter(resources.missing.items()))
        more = len(resources.missing) - 1
        others = f" and {more} more file{'s' * (more > 1)}" if more else ""
        message = f"{label}: loaded without {reference} ({cause}){others}"
        warnings.warn(" ".join(message.split()), ModelWarning, stacklevel=3)
    return model


def _path_or_text(source: PathLike | None) -> Path | str:
    """Returns XML text as a `str`, and anything else as a `Path`."""
    if not isinstance(source, str | os.PathLike | None):
        raise ModelError(f"a model is a path or XML text, not {type(source).__name__}")
    if isinstance(source, str):
        text = source.lstrip("\ufeff").strip()
        if not text:
            raise ModelError("the model is empty; give a path or XML text")
        if text.startswith("<") or "\n" in text:
            return text
    return Path(source or BUILT_IN_ARM)
