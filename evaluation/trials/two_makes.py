"""A Panda and a UR5 that face each other across one table, as one model with two groups."""

import xml.etree.ElementTree as ET

from evaluation.oracles.collisions import ROBOTS, example_robots

APART = 1.0  # m between the bases
FRAMES = {"panda": "panda_hand_tcp", "ur": "tool0"}


def urdf():
    """The makers' two files as one. The Panda is at the origin."""
    panda, ur = (
        ET.parse(example_robots() / ROBOTS[name][0]).getroot() for name in ("Panda", "UR5")
    )
    robot = ET.Element("robot", name="two_makes")
    robot.extend(each for each in (*ur, *panda) if each.tag in ("link", "joint"))
    mount = robot.find("joint[@name='world_joint']/origin")
    mount.attrib |= {"xyz": f"{APART} 0 0", "rpy": "0 0 3.141592654"}
    joint = ET.SubElement(robot, "joint", name="panda_mount", type="fixed")
    ET.SubElement(joint, "parent", link="world")
    ET.SubElement(joint, "child", link="panda_link0")
    return ET.tostring(robot, encoding="unicode")
