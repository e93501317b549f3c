"""Reads what an SRDF file says about joints: which are passive, and the named states."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple
from xml.etree.ElementTree import Element

import mujoco

from ...exceptions import ModelError
from ..joints import Joints
from . import elements
from .notes import Inline, errors_in
from .packages import Packages, PathLike, absolute
from .xml_reader import XacroArguments, content, parse_xml

Srdf = PathLike | Inline
"""An SRDF's file, or its text."""


class Semantics(NamedTuple):
    """The joints that an SRDF names, as far as the model has them.

    Attributes:
        passive_joints: The joints that no motor drives, in the model's order. A mimic joint may be
            passive while its leader is not.
        states: The name of each `<group_state>`, in the file's order, to the positions of its
            hinges and slides in radians and metres. Groups' states of the same name are merged.
    """

    passive_joints: tuple[str, ...]
    states: dict[str, dict[str, float]]


def read_semantics(
    model: mujoco.MjModel,
    srdf: Srdf,
    xacro_args: Mapping[str, object] | None = None,
    package_dirs: Iterable[PathLike] = (),
) -> Semantics:
    """Reads the passive joints and the named states of an SRDF file, which may be a xacro file."""
    with errors_in(f"cannot read the SRDF {srdf}"):
        return semantics_of(model, read_srdf(srdf, xacro_args, package_dirs))


def semantics_of(model: mujoco.MjModel, root: Element) -> Semantics:
    """Returns the same from the file's root element."""
    joints = Joints(model)
    scalars = {joint.name for joint in joints if joint.is_scalar}
    states: dict[str, dict[str, float]] = {}
    passive = {_name(entry) for entry in root.iter("passive_joint")}
    for state in root.findall("group_state"):
        positions = states.setdefault(_name(state), {})
        for entry in state.findall("joint"):
            if _name(entry) in scalars:
                positions.setdefault(_name(entry), elements.number(entry, "value"))
    return Semantics(tuple(joint.name for joint in joints if joint.name in passive), states)


def read_srdf(
    srdf: Srdf, xacro_args: Mapping[str, object] | None, package_dirs: Iterable[PathLike]
) -> Element:
    """Returns the root element of an SRDF file, after xacro if its name has `.xacro` in it."""
    if isinstance(srdf, Inline):
        root = parse_xml(srdf.content.lstrip("\ufeff").strip())
    else:
        file, arguments = absolute(srdf), XacroArguments(xacro_args)
        root = parse_xml(content(file, arguments, Packages(file.parent, package_dirs)))
    if root.tag != "robot" or root.find("link") is not None:
        raise ModelError("this is not an SRDF, which is a <robot> with no <link> of its own")
    return root


def _name(entry: Element) -> str:
    return elements.attribute(entry, "name").strip()
