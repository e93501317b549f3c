"""Arms with fewer than six joints, with the default costs."""

import mujoco
import numpy as np
import pytest
from toy_robots import FIVE_AXES

import mink_warp_ros as mw
from evaluation.rigs.control_rig import Rig, pose_distance, shifted
from mink_warp_ros.control.settings import Costs
from mink_warp_ros.control.status import Code

ARM = mw.load_model(FIVE_AXES)
BENT = np.array([0, -0.3, 0.4, 0.3, 0])


def send(rig, targets):
    for robot, target in enumerate(targets):
        rig.controller.set_pose(robot, 0, target)
    rig.settle()
    return np.array([pose_distance(rig.pose(q), t) for q, t in zip(rig.actual, targets)]).T


def nearby_poses(rig):
    return [rig.pose(q) for q in rig.actual + rig.rng.uniform(-0.4, 0.4, rig.actual.shape)]


def test_a_sideways_jog_pans_the_arm_and_does_not_roll_the_wrist():
    rig = Rig(ARM, ["tool"]).stand()
    start = rig.pose()
    rig.run(2.0, lambda: rig.controller.set_twist(0, [0, 0.05, 0, 0, 0, 0]))
    rig.controller.set_twist(0, [0] * 6)
    rig.settle()
    moved = rig.pose()[4:] - start[4:]
    assert 0.09 < moved[1] < 0.101 and abs(moved[::2]).max() < 1e-3
    assert abs(rig.actual[0, 4]) < 0.05


def test_the_arm_rests_on_the_position_at_the_closest_orientation_and_says_so():
    rig = Rig(ARM, ["tool"])
    target = shifted(rig.pose(), -0.05, 0.1, 0)
    (distance,), (angle,) = send(rig, [target])
    assert distance < 1e-3
    assert angle == pytest.approx(np.arctan2(target[5], target[4]), abs=0.005)  # the pan alone
    code, message = rig.controller.status(0)
    assert code == Code.UNREACHABLE and "position is reached" in message
    assert not np.ptp(rig.run(2.0), axis=0).any() and set(rig.codes[-200:]) == {code}


@pytest.mark.parametrize("joints", [3, 4, 5])
def test_no_orientation_holds_the_tip_from_its_position(joints):
    names = [f"joint{i + 1}" for i in range(joints)]
    rig = Rig(ARM, ["tool"], 16, start=BENT[:joints], axes={"joints": names})
    targets = nearby_poses(rig)
    for target in targets:
        mujoco.mju_quatIntegrate(target[:4], rig.rng.normal(size=3), 0.5)
    distances, angles = send(rig, targets)
    assert distances.max() < 1e-3 and np.median(angles) > 0.1
    assert {rig.code(r) for r in range(16)} <= {Code.REACHED, Code.UNREACHABLE, Code.AT_LIMIT}


def test_a_pose_that_the_arm_can_have_is_reached_in_full():
    rig = Rig(ARM, ["tool"], 16, start=BENT)
    distances, angles = send(rig, nearby_poses(rig))
    assert distances.max() < 1e-3 and angles.max() < 1e-2
    assert {rig.code(robot) for robot in range(16)} == {Code.REACHED}


@pytest.mark.parametrize(
    "settings", [{"position_first": False}, {"costs": (Costs(orientation=(2, 2, 2)),)}]
)
def test_the_costs_decide_when_asked_to(settings):
    rig = Rig(ARM, ["tool"], **settings)
    (distance,), (angle,) = send(rig, [shifted(rig.pose(), -0.05, 0.1, 0)])
    assert distance > 0.03 and angle < 0.2
