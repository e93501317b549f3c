"""Random pose IK problems, and MuJoCo's verdict on their answers."""

import math

import mujoco
import numpy as np

import mink_warp_ros as mw
from mink_warp_ros.model.joints import Joints

from . import judge

MAKERS = [
    ("urdf/ur5.urdf", ["tool0"]),
    ("urdf/panda.urdf", ["panda_hand"]),
    ("urdf/panda_franka_ros.urdf", ["panda_hand_tcp"]),
    ("urdf/kinova_gen3_2f85.urdf", ["gen3_end_effector_link"]),
    ("urdf/kuka_iiwa14.urdf", ["tool0"]),
    ("urdf/dual_iiwa14.urdf", ["left_iiwa_link_ee"]),
    ("urdf/baxter.urdf", ["left_gripper"]),
    ("mjcf/panda.xml", ["attachment_site"]),
    ("mjcf/ur5e.xml", ["attachment_site"]),
    ("urdf/pr2.urdf", ["r_gripper_tool_frame", "l_gripper_tool_frame"]),
    ("urdf/baxter.urdf", ["left_gripper", "right_gripper"]),
    ("urdf/dual_iiwa14.urdf", ["left_iiwa_link_ee", "right_iiwa_link_ee"]),
    ("urdf/unitree_g1.urdf", ["left_rubber_hand", "right_rubber_hand"]),
    ("mjcf/g1.xml", ["left_palm", "right_palm"]),
]


def uniform_q(model: mujoco.MjModel, rng: np.random.Generator, count: int) -> np.ndarray:
    """Hinges and slides uniform in their ranges, or in a turn, with mimic joints in place."""
    joints, q = Joints(model), np.tile(model.qpos0, (count, 1))
    for joint in joints:
        if joint.is_scalar:
            lower, upper = joints.range_of(joint) if joint.limited else (-math.pi, math.pi)
            q[:, joint.qpos] = lower + (upper - lower) * rng.random(count)
    return np.column_stack(joints.couple(list(q.T)))


def poses(model: mujoco.MjModel, frames: list[str], q: np.ndarray) -> np.ndarray:
    """(n, frames, 7), by MuJoCo."""
    sites = {model.site(i).name for i in range(model.nsite)}
    typed = [(frame, "site" if frame in sites else "body") for frame in frames]
    return np.stack([judge.locate(model, q, frame) for frame in typed], axis=1)


def solves(solver: mw.PoseSolver, q: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Whether each row of q meets the solver's tolerances, with no joint past a limit at all."""
    reached = poses(solver.model, solver.frames, q)
    distance, angle = judge.pose_errors(reached.reshape(-1, 7), targets.reshape(-1, 7))
    near = (distance <= solver.position_tolerance) & (angle <= solver.orientation_tolerance)
    return near.reshape(len(q), -1).all(axis=1) & (judge.overshoot(solver.model, q) == 0)


def clutter(scene: mw.CollisionScene, rng: np.random.Generator) -> None:
    """Ten spheres, boxes and capsules within an arm's reach."""
    for i in range(10):
        bearing, distance = 2 * math.pi * i / 10, rng.uniform(0.35, 0.7)
        place = distance * math.cos(bearing), distance * math.sin(bearing), rng.uniform(0.1, 0.9)
        pose = [*rng.normal(size=4), *place]
        if i % 3 == 0:
            scene.add_sphere(f"{i}", pose, rng.uniform(0.06, 0.12))
        elif i % 3 == 1:
            scene.add_box(f"{i}", pose, rng.uniform(0.04, 0.12, 3))
        else:
            scene.add_capsule(f"{i}", pose, rng.uniform(0.03, 0.06), rng.uniform(0.1, 0.2))
