"""The built-in arm as an SRDF group, constraints for it, and SciPy as their judge."""

from functools import cache

import numpy as np
import pytest
from planning_support import ARM, HOME, PATIENT, arm_planner, gaps, poses_of
from scipy.spatial.transform import Rotation

import mink_warp_ros as mw
from evaluation.oracles.planning import limit_shares, sampled
from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.planning.arms import Arms
from mink_warp_ros.control.move_group.planning.constraints import (
    Constraints,
    JointWindow,
    Orientation,
    Position,
)
from mink_warp_ros.control.move_group.planning.moves import Moves
from mink_warp_ros.control.move_group.planning.regions import Region
from mink_warp_ros.control.move_group.planning.requests import Request
from mink_warp_ros.control.move_group.scene.view import SceneView
from mink_warp_ros.control.move_group.semantics import RobotSemantics
from mink_warp_ros.model.files.notes import Inline
from mink_warp_ros.transforms import IDENTITY

NAMES = [f"joint{i}" for i in range(1, 8)]
LIMITS = np.array([[2.0] * 7, [10.0] * 7, [400.0] * 7])
BENT = np.array([0.6, -0.3, 0.2, -1.9, 0.1, 1.7, 0.4])
_SRDF = """<robot name="arm">
  <group name="arm"><chain base_link="link0" tip_link="link7"/></group>
</robot>"""


@cache
def arms():
    planner, limits = arm_planner(), dict(zip(NAMES, LIMITS.T.tolist()))
    semantics = RobotSemantics(ARM, Inline("the SRDF", _SRDF))
    return Arms(semantics, planner.group, planner.collisions, lambda: limits, ["tool"])


def empty_scene(margin=0.02):
    arms()  # Its first call empties the scene too, so that must not come after a test's edits.
    scene = arm_planner().collisions
    scene.margin = margin
    return scene


def raise_until(scene, name, q, gap):
    """Moves an obstacle up until it is that near to the arm."""
    while (left := gaps(scene, np.array([q, q])).min() - gap) > 1e-4:
        scene.move(name, np.add(scene.obstacles[name][1][4:], (0.0, 0.0, left)))


def view(q=HOME):
    return SceneView.of(arms().scene, q)


def link(name="tool"):
    return arms().links.named(name)


def tool(q, name="tool"):
    """Poses of a frame: one for a configuration, or a row for each of several."""
    return poses_of(ARM, name, np.atleast_2d(q)).reshape(*np.shape(q)[:-1], 7)


def shifted(pose, *by):
    return (*pose[:4], *np.add(pose[4:], by).tolist())


def rotations(poses):
    return Rotation.from_quat(np.asarray(poses)[..., :4], scalar_first=True)


def turned(pose, rotation):
    """A pose, turned about the world's axes."""
    return (*(rotation * rotations(pose)).as_quat(scalar_first=True).tolist(), *pose[4:])


def joints(positions, tolerance=1e-4, source=None):
    named = positions if isinstance(positions, dict) else dict(zip(NAMES, positions))
    known = (source or arms()).links.joints
    return Constraints([JointWindow.of(known, *x, tolerance, tolerance) for x in named.items()])


def position(pose, shape="sphere", size=(1e-4,), on=None, **more):
    return Position(on or link(), [Region.primitive(shape, size, tuple(pose))], **more)


def orientation(pose, tolerances=(1e-3,) * 3, is_euler=False, frame=IDENTITY, on=None):
    return Orientation(on or link(), tuple(pose), tolerances, is_euler, frame)


def at_pose(pose, on=None):
    return Constraints((), [position(pose, on=on)], [orientation(pose, on=on)])


def turn_errors(constraint, poses):
    """The three coordinates that MoveIt compares with an orientation's tolerances."""
    target, actual = rotations(constraint.target), rotations(poses)
    if constraint.is_euler:
        return abs((target.inv() * actual).as_euler("XYZ"))
    return abs(rotations(constraint.frame).inv().apply((actual * target.inv()).as_rotvec()))


def request(*goals, **options):
    return Request("arm", goals, **{"timeout": PATIENT} | options)


def plan(*goals, start=HOME, **options):
    return Moves(arms()).plan(request(*goals, **options), view(start))


def checked(motion, start=HOME, scales=(1.0, 1.0, 1.0)):
    """Asserts the start, the rest at both ends and the limits. Gives positions along the motion."""
    knots = motion.trajectory.knots
    assert motion.names == NAMES and not knots[[0, -1], 1:].any()
    np.testing.assert_allclose(knots[0, 0], start, rtol=0, atol=1e-12)
    assert limit_shares(motion.trajectory, LIMITS * np.array(scales)[:, None]).max() <= 1
    assert max(mw.Trajectory.misses_of_cubics(motion.trajectory)) < 1e-5
    return sampled(motion.trajectory, max(motion.trajectory.duration / 1500, 1e-3))


def refused(code, words, call, *arguments, **options):
    with pytest.raises(Refusal, match=words) as raised:
        call(*arguments, **options)
    assert raised.value.code == ErrorCode[code], str(raised.value)
