"""XML as robot files use it, and the values in URDF's attributes."""

from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import mujoco
import numpy as np

from mink_warp_ros.exceptions import ModelError


def parse(text: str | bytes) -> Element:
    """The root element. Prefixes stay in the tags: ROS accepts files that never declare them."""
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    try:
        parser.Parse(text, True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise ModelError(f"malformed XML: {error}") from None
    return builder.close()


def child(element: Element, tag: str) -> Element:
    """The first child with this tag, or an empty one, whose attributes take their defaults."""
    found = element.find(tag)
    return Element(tag) if found is None else found


def attribute(element: Element, name: str) -> str:
    """An attribute that must be there."""
    value = element.get(name)
    if not value:
        raise ModelError(f"<{element.tag}> needs a '{name}'")
    return value


def numbers(
    element: Element, name: str, count: int, default: str = "", *, finite: bool = True
) -> np.ndarray:
    """An attribute of `count` numbers. Without a default it must be there."""
    text = element.get(name) or default or attribute(element, name)
    try:
        values = np.array(text.split(), dtype=float)
    except ValueError:
        values = np.empty(0)
    if len(values) != count or (~np.isfinite(values) if finite else np.isnan(values)).any():
        wanted = "a number" if count == 1 else f"{count} numbers with spaces between them"
        raise ModelError(f'<{element.tag} {name}="{text}"> must be {wanted}')
    return values


def number(element: Element, name: str, default: str = "", *, finite: bool = True) -> float:
    """An attribute of one number."""
    return float(numbers(element, name, 1, default, finite=finite)[0])


def origin(element: Element) -> tuple[np.ndarray, np.ndarray]:
    """Position and wxyz quaternion of an element's `<origin>`: R = Rz(yaw) Ry(pitch) Rx(roll)."""
    tag, quat = child(element, "origin"), np.empty(4)
    if "quat_xyzw" in tag.attrib:  # URDF 1.1
        quat = np.roll(numbers(tag, "quat_xyzw", 4), 1)
        if "rpy" in tag.attrib or not quat.any():
            raise ModelError("<origin> takes either 'rpy' or a 'quat_xyzw' that is not zero")
        quat /= np.linalg.norm(quat)
    else:
        mujoco.mju_euler2Quat(quat, numbers(tag, "rpy", 3, "0 0 0"), "XYZ")
    return numbers(tag, "xyz", 3, "0 0 0"), quat
