"""Parses XML as leniently as ROS does, and reads the values in a URDF's attributes."""

import math
from collections.abc import Callable
from xml.etree.ElementTree import Element, SubElement

import mujoco
import numpy as np
from pugixml import pugi

from mink_warp_ros.exceptions import ModelError

# These may stray outside the root element, where ROS ignores them. They hold no kinematics.
_HARMLESS = ("gazebo", "material", "ros2_control", "transmission")


def parse(text: str | bytes) -> Element:
    """Returns the root element, with attributes but no text. Tags keep their prefixes.

    Like the parser of ROS, pugixml lets blemishes pass (in a comment, the declaration or a value,
    or an undeclared prefix) and refuses broken structure. It has no recovery mode that could drop
    an element.
    """
    document, options = pugi.XMLDocument(), pugi.PARSE_DEFAULT | pugi.PARSE_DOCTYPE
    data = text.encode(errors="replace") if isinstance(text, str) else text
    encoding = pugi.ENCODING_UTF8 if isinstance(text, str) else pugi.ENCODING_AUTO
    result = document.load_buffer(data, len(data), options, encoding)
    if not result:
        line = data.count(b"\n", 0, result.offset) + 1
        raise ModelError(f"malformed XML: {result.description().lower()}, at line {line}")

    top = Element("")
    pending = [(document, top)]
    for node, parent in pending:
        for inner in node.children():
            if inner.type() == pugi.NODE_ELEMENT:
                element = SubElement(parent, _string(inner.name))
                _copy_attributes(inner, element)
                pending.append((inner, element))
            elif inner.type() == pugi.NODE_DOCTYPE and "<!ENTITY" in _string(inner.value):
                raise ModelError("ROS does not expand an <!ENTITY>; use xacro instead")
    root, *others = [element for element in top if element.tag not in _HARMLESS] or top
    if others:
        raise ModelError(f"malformed XML: <{others[0].tag}> comes after the end of <{root.tag}>")
    return root


def _copy_attributes(node: pugi.XMLNode, element: Element) -> None:
    for entry in node.attributes():
        name = _string(entry.name)
        if name in element.attrib:
            raise ModelError(f"malformed XML: a <{element.tag}> has '{name}' twice")
        element.set(name, _string(entry.value))


def _string(read: Callable[[], str]) -> str:
    """Returns a name or a value. Bytes that are not UTF-8 are escaped, so names stay distinct."""
    try:
        return read()
    except UnicodeDecodeError as error:
        return error.object.decode(errors="backslashreplace")


def child(element: Element, tag: str) -> Element:
    """Returns the first child with this tag, or an empty one, so that defaults apply."""
    found = element.find(tag)
    return Element(tag) if found is None else found


def attribute(element: Element, name: str) -> str:
    """Returns an attribute's text, or raises `ModelError` if it is absent or empty."""
    value = element.get(name)
    if not value:
        raise ModelError(f"<{element.tag}> needs a '{name}'")
    return value


def numbers(
    element: Element, name: str, count: int, default: str = "", *, finite: bool = True
) -> np.ndarray:
    """Returns an attribute of `count` numbers. It is required unless there is a `default`."""
    text = element.get(name) or default or attribute(element, name)
    try:
        values = [float(word) for word in text.split()]
    except ValueError:
        values = []
    if len(values) != count or any(math.isnan(v) or (finite and math.isinf(v)) for v in values):
        wanted = "a number" if count == 1 else f"{count} numbers with spaces between them"
        raise ModelError(f'<{element.tag} {name}="{text}"> must be {wanted}')
    return np.array(values)


def number(element: Element, name: str, default: str = "", *, finite: bool = True) -> float:
    """Returns an attribute of one number. It is required unless there is a `default`."""
    return float(numbers(element, name, 1, default, finite=finite)[0])


def origin(element: Element) -> tuple[np.ndarray, np.ndarray]:
    """Returns the position and wxyz quaternion of an element's `<origin>`.

    Its `rpy` stands for Rz(yaw) Ry(pitch) Rx(roll).
    """
    tag, quat = child(element, "origin"), np.empty(4)
    if "quat_xyzw" in tag.attrib:  # URDF 1.1
        quat = np.roll(numbers(tag, "quat_xyzw", 4), 1)
        if "rpy" in tag.attrib or not quat.any():
            raise ModelError("<origin> takes either 'rpy' or a 'quat_xyzw' that is not zero")
        quat /= np.linalg.norm(quat)
    else:
        mujoco.mju_euler2Quat(quat, numbers(tag, "rpy", 3, "0 0 0"), "XYZ")
    return numbers(tag, "xyz", 3, "0 0 0"), quat
