"""The part of a URDF that one group of the SRDF is."""

from xml.etree.ElementTree import Element, tostring

from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.semantics import PlanningGroup
from mink_warp_ros.exceptions import choices
from mink_warp_ros.model.files.xml_reader import parse_xml


def group_urdf(urdf: str, group: PlanningGroup) -> str:
    """Returns a URDF of the group's links, the joint above each, and a bare link to carry them.

    Raises:
        Refusal: Those do not make one tree.
    """
    whole, part = parse_xml(urdf.lstrip("\ufeff").strip()), Element("robot", name=group.name)
    links = [link for link in whole.findall("link") if link.get("name") in group.links]
    joints = {_link(joint, "child"): joint for joint in whole.findall("joint")}
    joints = {child: joint for child, joint in joints.items() if child in group.links}
    bare = sorted({_link(joint, "parent") for joint in joints.values()}.difference(group.links))
    roots = [*bare, *(name for name in group.links if name not in joints)]
    if not links or len(roots) != 1:
        cause = f"its links hang from {choices(roots)}" if links else "it has no link of a URDF"
        raise Refusal(ErrorCode.FAILURE, f"the group '{group.name}' is not one tree: {cause}")
    part.extend([*whole.findall("material"), *(Element("link", name=name) for name in bare)])
    part.extend([*links, *joints.values()])
    return tostring(part, "unicode")


def _link(joint: Element, end: str) -> str:
    return next((each.get("link", "") for each in joint.findall(end)), "")
