"""The robots, made from the files of the PyPI package `example-robot-data`.

Every library gets the same bare skeleton. Shapes and fixed links would only slow the peers down:
our kernels drop what no task reads, and theirs do not.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

import mink_warp_ros as mw
from evaluation.oracles.collisions import example_robots
from mink_warp_ros.model.loader import BUILT_IN_ARM

from .environments import FOLDER

Frame = tuple[str, str]
"""A name and a type."""

_PANDA_HOME = (0.0, -0.3, 0.0, -2.0, 0.0, 1.8, 0.785)
_G1_BENDS = {"hip_pitch": -0.4, "knee": 0.8, "ankle_pitch": -0.4, "elbow": 0.5}


class BenchmarkRobot(NamedTuple):
    """MJCF text, a posture to move around, and the frames that tasks aim."""

    name: str
    mjcf: str
    home: np.ndarray
    tips: list[Frame]
    base: Frame | None = None

    def model(self) -> mujoco.MjModel:
        return mujoco.MjModel.from_xml_string(self.mjcf)


class Arm(NamedTuple):
    """URDF text that holds one serial chain."""

    name: str
    urdf: str
    base: str
    tip: str

    def model(self) -> mujoco.MjModel:
        """As MuJoCo's own URDF reader sees it, so that the judge owes nothing to our loader."""
        return _spec(self.urdf).compile()

    def file(self) -> Path:
        """The URDF on disk, since most peers take only a path."""
        FOLDER.mkdir(exist_ok=True)
        path = FOLDER / f"{self.name}.urdf"
        path.write_text(self.urdf)
        return path


def _description(path: str) -> ElementTree.Element:
    return ElementTree.parse(example_robots() / path).getroot()


def _skeleton(links: list[ElementTree.Element], joints: list[ElementTree.Element]) -> str:
    """A URDF of masses, joints and limits.

    pytracik would misread `safety_controller`, and cartan would refuse a mass of zero.
    """
    robot = ElementTree.Element("robot", name="robot")
    for element in (*links, *joints):
        kept = ("inertial", "parent", "child", "origin", "axis", "limit")
        element[:] = [child for child in element if child.tag in kept]
        mass = element.find("inertial/mass")
        if mass is not None and float(mass.get("value")) == 0:
            element.remove(element.find("inertial"))
        robot.append(element)
    return ElementTree.tostring(robot, "unicode")


def _arm(name: str, path: str, base: str, tip: str) -> Arm:
    robot = _description(path)
    above = {joint.find("child").get("link"): joint for joint in robot.findall("joint")}
    names, joints = [tip], []
    while names[0] != base:
        joints.insert(0, above[names[0]])
        names.insert(0, joints[0].find("parent").get("link"))
    links = [robot.find(f"link[@name='{link}']") for link in names]
    return Arm(name, _skeleton(links, joints), base, tip)


def _spec(urdf: str) -> mujoco.MjSpec:
    spec = mujoco.MjSpec.from_string(urdf)
    spec.compiler.fusestatic = False
    return spec


def _fused(spec: mujoco.MjSpec, tips: list[str]) -> tuple[str, list[Frame]]:
    """MJCF without fixed links, and the sites that stand where the links `tips` were."""
    for tip in tips:
        spec.body(tip).add_site(name=tip)
    spec.compiler.fusestatic = True
    spec.compile()
    return spec.to_xml(), [(tip, "site") for tip in tips]


@cache
def panda_arm() -> Arm:
    return _arm("Panda", "panda_description/urdf/panda.urdf", "panda_link0", "panda_hand")


@cache
def ur5_arm() -> Arm:
    return _arm("UR5", "ur_description/urdf/ur5_robot.urdf", "base_link", "tool0")


def panda() -> BenchmarkRobot:
    """Seven joints, without the fingers."""
    arm = panda_arm()
    mjcf, tips = _fused(_spec(arm.urdf), [arm.tip])
    return BenchmarkRobot("Panda", mjcf, np.array(_PANDA_HOME), tips)


def g1() -> BenchmarkRobot:
    """29 joints and a floating base, with bent knees and elbows."""
    robot = _description("g1_description/urdf/g1_29dof_rev_1_0.urdf")
    spec = _spec(_skeleton(robot.findall("link"), robot.findall("joint")))
    spec.body("pelvis").pos = (0.0, 0.0, 0.75)
    spec.body("pelvis").add_freejoint()
    ends = ("rubber_hand", "ankle_roll_link")
    mjcf, tips = _fused(spec, [f"{side}_{end}" for end in ends for side in ("left", "right")])
    model = mujoco.MjModel.from_xml_string(mjcf)
    home = model.qpos0.copy()
    for side in ("left", "right"):
        for joint, angle in _G1_BENDS.items():
            home[model.joint(f"{side}_{joint}_joint").qposadr] = angle
    return BenchmarkRobot("G1", mjcf, home, tips, ("pelvis", "body"))


def cassie() -> BenchmarkRobot:
    """32 degrees of freedom and four closed loops, from the link poses and joints of an SDF.

    MuJoCo needs a tree. So each Achilles rod hangs from its hip by a ball joint, and `connect`
    equalities stand for the joints at the far ends of those rods and of the plantar rods.
    """
    sdf = _description("cassie_description/robots/cassie_v2.sdf").find("model")

    def numbers(element: ElementTree.Element, path: str) -> np.ndarray:
        return np.array(element.findtext(path).split(), float)

    links = {link.get("name"): link for link in sdf.findall("link")}
    origin = {name: numbers(link, "pose")[:3] for name, link in links.items()}
    turn = {n: Rotation.from_euler("xyz", numbers(link, "pose")[3:]) for n, link in links.items()}
    spec = mujoco.MjSpec()

    def add_body(above: mujoco.MjsBody, name: str, pos: np.ndarray, by: Rotation) -> mujoco.MjsBody:
        mass = numbers(links[name], "inertial/mass")[0]
        inertial = {"mass": mass, "ipos": (0, 0, 0), "inertia": [1e-3 * mass] * 3}
        quat = np.roll(by.as_quat(), 1)
        return above.add_body(name=name, pos=pos, quat=quat, explicitinertial=True, **inertial)

    add_body(spec.worldbody, "pelvis", origin["pelvis"], turn["pelvis"]).add_freejoint()
    for joint in sdf.findall("joint"):
        name, parent, child = joint.get("name"), joint.findtext("parent"), joint.findtext("child")
        if name.endswith(("achilles-spring-joint", "plantar-foot-joint")):
            loop = spec.add_equality(type=mujoco.mjtEq.mjEQ_CONNECT, name1=child, name2=parent)
            loop.objtype, loop.data[:3] = mujoco.mjtObj.mjOBJ_BODY, numbers(joint, "pose")[:3]
            continue
        if parent.endswith("achilles-rod"):
            parent, child = child, parent
        back = turn[parent].inv()
        offset = back.apply(origin[child] - origin[parent])
        body = add_body(spec.body(parent), child, offset, back * turn[child])
        if joint.get("type") == "ball":
            body.add_joint(name=name, type=mujoco.mjtJoint.mjJNT_BALL)
        else:
            body.add_joint(name=name, axis=numbers(joint, "axis/xyz"))
    home = spec.compile().qpos0.copy()
    feet = [("left-foot", "body"), ("right-foot", "body")]
    return BenchmarkRobot("Cassie", spec.to_xml(), home, feet, ("pelvis", "body"))


def capsule_arm() -> BenchmarkRobot:
    """The built-in arm, whose capsules both libraries can use as they are."""
    return BenchmarkRobot(
        "Built-in arm", BUILT_IN_ARM.read_text(), np.array(_PANDA_HOME), [("tool", "site")]
    )


def _bare(model: mujoco.MjModel) -> str:
    """MJCF of a model's bodies, joints, sites and equalities alone, which needs no other file."""
    spec = mujoco.MjSpec()
    spec.compiler.degree = False
    bodies = [spec.worldbody]
    for b in map(model.body, range(1, model.nbody)):
        inertial = {"mass": b.mass[0], "ipos": b.ipos, "iquat": b.iquat, "inertia": b.inertia}
        placed = {"name": b.name or f"body {b.id}", "pos": b.pos, "quat": b.quat}
        bodies.append(bodies[b.parentid[0]].add_body(explicitinertial=True, **placed, **inertial))
    for j in map(model.joint, range(model.njnt)):
        joint = bodies[j.bodyid[0]].add_joint(name=j.name or f"joint {j.id}", type=j.type[0])
        joint.pos, joint.axis, joint.range = j.pos, j.axis, j.range * j.limited
        joint.ref = j.qpos0[0] if len(j.qpos0) == 1 else 0.0
    for s in map(model.site, range(model.nsite)):
        bodies[s.bodyid[0]].add_site(name=s.name or f"site {s.id}", pos=s.pos, quat=s.quat)
    for e in map(model.equality, range(model.neq)):
        objtype = mujoco.mjtObj(model.eq_objtype[e.id])
        by_joint = e.type[0] == mujoco.mjtEq.mjEQ_JOINT
        ends = spec.joints if by_joint else bodies if objtype == objtype.mjOBJ_BODY else spec.sites
        first, second = (ends[i].name if i >= 0 else "" for i in (*e.obj1id, *e.obj2id))
        spec.add_equality(type=e.type[0], objtype=objtype, name1=first, name2=second, data=e.data)
    spec.compile()
    return spec.to_xml()


def from_file(path: Path) -> BenchmarkRobot:
    """An MJCF file, at its first keyframe. The tips go by their usual names."""
    model = mw.load_model(path)
    sites = [(model.site(i).name, "site") for i in range(model.nsite)]
    bodies = [(model.body(i).name, "body") for i in range(model.nbody)]
    usual = ("attachment_site", "tool", "palm", "hand", "foot")
    tips = [[frame for frame in frames if frame[0].endswith(usual)] for frames in (sites, bodies)]
    floats = model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE
    home = model.key_qpos[0] if model.nkey else model.qpos0
    base = bodies[model.jnt_bodyid[0]] if floats else None
    return BenchmarkRobot(
        path.name, _bare(model), home.copy(), tips[0] or tips[1] or bodies[-1:], base
    )
