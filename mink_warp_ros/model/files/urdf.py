"""Reads URDF into a `mujoco.MjSpec`: a body for each link, and a joint equality for each mimic.

MuJoCo's own importer drops tip links, velocity limits and mimic joints, and refuses many real files
over their meshes or inertias.
"""

from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

from mink_warp_ros.exceptions import ModelError, choices
from mink_warp_ros.model import metadata
from mink_warp_ros.model.files.elements import attribute, child, number, numbers, origin
from mink_warp_ros.model.files.notes import Notes, errors_in
from mink_warp_ros.model.files.resources import Resources
from mink_warp_ros.model.files.urdf_limits import LimitReader
from mink_warp_ros.model.files.urdf_links import LinkReader, set_inertia

FLOATING_BASE = "floating_base"

_Joint = mujoco.mjtJoint
_SCALAR = {
    "revolute": _Joint.mjJNT_HINGE,
    "continuous": _Joint.mjJNT_HINGE,
    "prismatic": _Joint.mjJNT_SLIDE,
}
_DOFS = dict.fromkeys(_SCALAR, 1) | {"fixed": 0, "planar": 3, "floating": 6}
_MAX_CHAIN = 1022  # MuJoCo refuses more links in a row than this, but only after seconds.
_LOCKED_RANGE = 1e-12  # MuJoCo needs lower < upper.

Origin = tuple[np.ndarray, np.ndarray]  # a position in metres, and a wxyz quaternion


def counts(robot: Element) -> tuple[int, int]:
    """Returns the numbers of dofs and bodies of a `<robot>`, without a floating base."""
    dofs = sum(_DOFS.get(joint.get("type", ""), 1) for joint in robot.findall("joint"))
    return dofs, 1 + sum(link.get("name") != "world" for link in robot.findall("link"))


class UrdfReader:
    """A reader of one `<robot>` element. It adds warnings to `notes`, and raises `ModelError`."""

    def __init__(self, robot: Element, resources: Resources, notes: Notes) -> None:
        self.spec = mujoco.MjSpec()
        self.spec.modelname = robot.get("name") or "robot"
        self.spec.compiler.degree = False
        self.spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
        if meshdir := child(child(robot, "mujoco"), "compiler").get("meshdir"):
            resources.folders.append(resources.folders[0] / meshdir)
        self.link_reader = LinkReader(self.spec, robot, resources, notes)
        self.links, self.joints = _by_name(robot, "link"), _by_name(robot, "joint")
        self.notes, version = notes, robot.get("version", "1.0").strip()
        self.limits = LimitReader(self.spec, version, notes)
        for part in [*self.links.values(), *self.joints.values()] if version == "1.0" else ():
            if part.find(".//origin[@quat_xyzw]") is not None:
                remark = 'quat_xyzw is read here, but ROS needs <robot version="1.1"> for it'
                notes.add(part.attrib["name"], remark)
        self.child_joints: dict[str, list[Element]] = defaultdict(list)
        self.parent_joint: dict[str, Element] = {}
        for joint in self.joints.values():
            with errors_in(f"joint '{joint.get('name')}'"):
                self._connect(joint)

    def build(self, floating_base: bool) -> mujoco.MjSpec:
        """Returns the spec, with the links added depth first in the file's order."""
        root, world = self._root(), self.spec.worldbody
        floats = any(joint.get("type") == "floating" for joint in self._first_moving(root))
        if floating_base and not floats:
            base = self._floating_base(root)
        else:
            base = world if root == "world" else world.add_body(name=root)
        self._fill(world if root == "world" else base, root)

        # Each entry: a joint, its parent's body, and that body's pose if it is fixed in the world.
        in_world: Origin | None = None if base.joints else (np.zeros(3), np.array([1.0, 0, 0, 0]))
        pending = [(joint, base, in_world) for joint in reversed(self.child_joints[root])]
        while pending:
            joint, parent, in_world = pending.pop()
            with errors_in(f"joint '{joint.get('name')}'"):
                body, in_world = self._add_body(joint, parent, in_world)
            self._fill(body, body.name)
            pending += [(joint, body, in_world) for joint in reversed(self.child_joints[body.name])]

        metadata.write(self.spec, metadata.VISUAL_MESHES, self.link_reader.visual_meshes)
        metadata.write(self.spec, metadata.SOFT_LIMITS, self.limits.soft_limits)
        return self.spec

    def _connect(self, joint: Element) -> None:
        """Records a joint between its parent and child links, once it is seen to fit a tree."""
        if attribute(joint, "type") not in _DOFS:
            raise ModelError(f"unknown type '{joint.get('type')}'; valid ones: {choices(_DOFS)}")
        parent, link = (attribute(child(joint, end), "link") for end in ("parent", "child"))
        for name in (parent, link):
            if name not in self.links:
                raise ModelError(f"there is no link '{name}'; links: {choices(self.links)}")
        if link == "world":
            raise ModelError("only the root link may be named 'world'")
        if link in self.parent_joint:
            other = self.parent_joint[link].get("name")
            raise ModelError(f"link '{link}' is already the child of joint '{other}'")
        self.parent_joint[link] = joint
        self.child_joints[parent].append(joint)

    def _root(self) -> str:
        """Returns the name of the root link, once the links are seen to form one tree."""
        if not self.links:
            raise ModelError("the robot has no links")
        roots = [name for name in self.links if name not in self.parent_joint]
        if len(roots) > 1:
            raise ModelError(f"no joint connects the root links {choices(roots)}")
        reached, level, chain = set(), roots, 0
        while level:
            reached.update(level)
            level = [_child_link(joint) for link in level for joint in self.child_joints[link]]
            chain += 1
        if loop := sorted(self.links.keys() - reached):
            raise ModelError(f"the joints form a loop, with the links {choices(loop)}")
        if chain > _MAX_CHAIN:
            raise ModelError(f"it has a chain of {chain} links; MuJoCo's limit is {_MAX_CHAIN}")
        return roots[0]

    def _first_moving(self, root: str) -> Iterator[Element]:
        """Yields the moving joints that have only fixed ones above them."""
        joints = list(self.child_joints[root])
        for joint in joints:
            if joint.get("type") == "fixed":
                joints += self.child_joints[_child_link(joint)]
            else:
                yield joint

    def _floating_base(self, root: str) -> mujoco.MjsBody:
        """Adds and returns a body on a free joint: the root link, or a new one for "world"."""
        body = self.spec.worldbody.add_body(name=FLOATING_BASE if root == "world" else root)
        body.add_freejoint(name=FLOATING_BASE)
        set_inertia(body, Element("inertial"))
        return body

    def _fill(self, body: mujoco.MjsBody, link: str) -> None:
        with errors_in(f"link '{link}'"):
            self.link_reader.fill(body, self.links[link])

    def _add_body(
        self, joint: Element, parent: mujoco.MjsBody, in_world: Origin | None
    ) -> tuple[mujoco.MjsBody, Origin | None]:
        """Adds a joint's child link. Returns its body, and its pose if it is fixed in the world."""
        name, kind, pose = joint.attrib["name"], joint.attrib["type"], origin(joint)
        if kind == "floating" and in_world:  # MuJoCo has free joints only directly under the world.
            parent, pose = self.spec.worldbody, _compose(in_world, pose)
        body = parent.add_body(name=_child_link(joint), pos=pose[0], quat=pose[1])
        if kind == "fixed":
            return body, in_world and _compose(in_world, pose)
        if kind in _SCALAR:
            self._add_scalar_joint(body, joint)
        elif kind == "planar":
            self._add_planar_joint(body, joint)
        elif in_world:
            body.add_freejoint(name=name)
        else:
            for letter, axis in zip("xyz", np.eye(3), strict=True):
                body.add_joint(name=f"{name}/{letter}", type=_Joint.mjJNT_SLIDE, axis=axis)
            body.add_joint(name=f"{name}/rotation", type=_Joint.mjJNT_BALL)
        return body, None

    def _add_scalar_joint(self, body: mujoco.MjsBody, joint: Element) -> None:
        name, kind, axis = joint.attrib["name"], joint.attrib["type"], _axis(joint, "1 0 0")
        added = body.add_joint(name=name, type=_SCALAR[kind], axis=axis)
        stated = numbers(child(joint, "axis"), "xyz", 3, "1 0 0")
        if kind == "prismatic" and abs(np.linalg.norm(stated) - 1) > 1e-3:
            self.notes.add(name, "the axis is scaled to length 1; MoveIt scales the travel instead")
        self.limits.store_rates(joint, [name])
        bounds = None if kind == "continuous" else self.limits.position_range(joint)

        if joint.find("mimic") is not None:
            leader, multiplier, offset = self._leader(joint)
            # `ref` makes qpos0 obey the mimic. MuJoCo takes the body's pose to be that at `ref`.
            added.ref = offset
            body.pos, body.quat = _compose((body.pos, body.quat), _motion(kind, axis, offset))
            if leader is None:
                bounds = (offset, offset)
            else:
                equality = self.spec.add_equality(name=name, name1=name, name2=leader)
                equality.type, equality.objtype = mujoco.mjtEq.mjEQ_JOINT, mujoco.mjtObj.mjOBJ_JOINT
                equality.data[:5] = [0, multiplier, 0, 0, 0]
                if bounds == (0, 0):  # A follower that states no range takes its leader's.
                    bounds = None
        if bounds:
            added.range = [bounds[0], max(bounds[1], bounds[0] + _LOCKED_RANGE)]

    def _add_planar_joint(self, body: mujoco.MjsBody, joint: Element) -> None:
        name, normal = joint.attrib["name"], _axis(joint, "0 0 1")
        if not child(joint, "axis").get("xyz"):
            self.notes.add(
                name, "a planar joint with no <axis> turns about z, as in MoveIt; urdfdom takes x"
            )
        elif normal[2] < 1 - 1e-9:
            self.notes.add(name, "this planar joint turns about its <axis>; MoveIt always takes z")
        if any(number(child(joint, "limit"), end, "0", finite=False) for end in ("lower", "upper")):
            self.notes.add(name, "a planar joint's 'lower' and 'upper' are ignored, as in MoveIt")
        x = np.eye(3)[(np.argmax(np.abs(normal)) + 1) % 3]
        x -= normal * (normal @ x)
        names = [f"{name}/{part}" for part in ("x", "y", "theta")]
        body.add_joint(name=names[0], type=_Joint.mjJNT_SLIDE, axis=x)
        body.add_joint(name=names[1], type=_Joint.mjJNT_SLIDE, axis=np.cross(normal, x))
        body.add_joint(name=names[2], type=_Joint.mjJNT_HINGE, axis=normal)
        self.limits.store_rates(joint, names)

    def _leader(self, joint: Element) -> tuple[str | None, float, float]:
        """Follows a chain of mimic joints, and returns its leader, multiplier and offset.

        Then q = multiplier·q_leader + offset. The leader is None if it is a fixed joint.
        """
        chain, multiplier, offset = [joint.attrib["name"]], 1.0, 0.0
        while joint.get("type") != "fixed" and (mimic := joint.find("mimic")) is not None:
            offset += multiplier * number(mimic, "offset", "0")
            multiplier *= number(mimic, "multiplier", "1")
            name = attribute(mimic, "joint")
            if name in chain:
                raise ModelError(f"the mimic joints {choices(chain)} form a loop")
            if name not in self.joints:
                raise ModelError(
                    f"there is no joint '{name}' to mimic; joints: {choices(self.joints)}"
                )
            chain.append(name)
            joint = self.joints[name]
        if joint.get("type") in ("planar", "floating"):
            raise ModelError(f"the {joint.get('type')} joint '{chain[-1]}' cannot be mimicked")
        return None if joint.get("type") == "fixed" else chain[-1], multiplier, offset


def _by_name(robot: Element, tag: str) -> dict[str, Element]:
    found: dict[str, Element] = {}
    for element in robot.findall(tag):
        name = attribute(element, "name")
        if found.setdefault(name, element) is not element:
            raise ModelError(f"two {tag}s are named '{name}'")
    return found


def _child_link(joint: Element) -> str:
    return attribute(child(joint, "child"), "link")


def _axis(joint: Element, default: str) -> np.ndarray:
    axis = numbers(child(joint, "axis"), "xyz", 3, default)
    if not axis.any():
        raise ModelError("its axis is zero")
    return axis / np.linalg.norm(axis)


def _motion(kind: str, axis: np.ndarray, q: float) -> Origin:
    """Returns the transform across a hinge or slide at position `q`."""
    quat, slides = np.empty(4), kind == "prismatic"
    mujoco.mju_axisAngle2Quat(quat, axis, 0 if slides else q)
    return axis * (q if slides else 0), quat


def _compose(first: Origin, second: Origin) -> Origin:
    """Returns the pose `second`, which is given in the frame `first`, in that frame's parent."""
    pos, quat = np.empty(3), np.empty(4)
    mujoco.mju_mulPose(pos, quat, *first, *second)
    return pos, quat
