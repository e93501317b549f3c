"""What arms of a cell hold, and who is whose neighbour. Coal judges the distances."""

import numpy as np
import pytest

import mink_warp_ros as mw
from evaluation.oracles.arms import Arm
from evaluation.oracles.judge import frame_pose
from evaluation.rigs.cell_rig import built_in_pair
from evaluation.rigs.cycle_rig import ARM
from evaluation.trials.bin_to_shelf import composed, inverted, shift
from mink_warp_ros.control.moves.goal import Outcome
from mink_warp_ros.control.scene import inventory
from mink_warp_ros.control.status import Code

MIDDLE, TURN = np.array([0, 0.1, 0, -2.0, 0, 2.1, 0.785]), np.eye(7)[0]
LEFT, RIGHT = MIDDLE + 1.3 * TURN, MIDDLE - 1.3 * TURN
HALF = np.sqrt(0.5)
ROD = (0.02, 0.02, 0.1)  # half sizes. It starts at the tool.
SUCCEEDED = Outcome.SUCCEEDED


@pytest.fixture
def rig():
    rig = built_in_pair()
    bases = rig.bases.copy()
    yield rig
    rig.bases[:], rig.judged = bases, [Arm(ARM, base) for base in bases]
    for name in rig.scene.obstacles:
        rig.scene.remove(name)
        rig.parts.forget(name)


def add_rod(rig, halves=ROD):
    """Puts a part at the first arm's tool, at one place in the world for both."""
    pose = composed(
        composed(rig.bases[0], frame_pose(ARM, "tool", rig.q(0))), shift(0, 0, halves[2])
    )
    rig.scene.add_box("rod", pose, halves)
    rig.scene.move("rod", [composed(inverted(base), pose) for base in rig.bases])


def to_pose(rig, robot, pose):
    return mw.ToPose({"tool": composed(inverted(rig.bases[robot]), np.array(pose, float))})


def line(metres):
    return mw.Line(along_tool={"tool": (0, 0, metres)}, speed=0.25)


def rod_in_world(rig, robot):
    link, pose = rig.scene.placement("rod", robot)
    assert link is None
    return composed(rig.bases[robot], np.array(pose))[4:]


@pytest.mark.parametrize("goals", [False, True], ids=["stream", "action"])
def test_a_part_is_taken_where_it_is_and_both_may_hold_it(rig, goals):
    rig.reset([LEFT, LEFT], goals)
    add_rod(rig)
    grasp = mw.Attach("rod", "link7", ["link7"])
    offer = to_pose(rig, 0, (HALF, 0, HALF, 0, -0.1, 0, 0.75))
    assert rig.finish(move := rig.start(0, grasp, offer)) == [SUCCEEDED], move.sentence
    (seen,) = inventory.obstacles(rig.scene.snapshot, 1)
    assert (seen.holder, seen.link) == (0, "link7")
    facing = to_pose(rig, 1, (0, HALF, 0, -HALF, 0.15, 0, 0.75))
    taking = rig.start(1, facing, line(0.05), grasp, line(-0.04), LEFT, mw.Detach("rod"))
    rig.until(lambda: rig.scene.placement("rod", 1)[0] or taking.is_over)
    rig.run(0.05)
    since = len(rig.path)
    rig.run(1.0)
    assert rig.controller.status(1) == (Code.WAITING, "Waiting: 'a' holds 'rod' too.")
    assert np.ptp(rig.path[since:], axis=0).max() == 0
    giving = rig.start(0, mw.Detach("rod"), line(-0.04), RIGHT)
    assert rig.finish(giving, taking) == [SUCCEEDED] * 2, (giving.sentence, taking.sentence)
    centre = composed(composed(rig.bases[1], frame_pose(ARM, "tool", LEFT)), shift(0, 0, ROD[2]))
    assert np.allclose([rod_in_world(rig, robot) for robot in rig.robots], centre[4:], atol=2e-3)
    assert rig.least_distance() > 0.015


@pytest.mark.parametrize("tracks", [False, True])
def test_an_arm_keeps_clear_of_what_another_holds(rig, tracks):
    halves = (0.25, 0.02, 0.02)
    rig.reset([MIDDLE + 0.9 * TURN, LEFT])
    add_rod(rig, halves)
    rig.parts.attach("rod", 0, "link7", rig.q(0), [])
    rig.judged[0].hold("link7", (0, 0, 0.107 + halves[2]), halves)
    goal = MIDDLE - 0.35 * TURN  # The bare arms are clear of each other there.
    assert rig.finish(rig.start(0, MIDDLE + [0.6, 0, 0, 0, 0, 0, -0.7])) == [SUCCEEDED]
    if tracks:
        rig.controller.set_joints(1, dict(zip(rig.robot_model.joints, RIGHT)))
        rig.run(2.0)
    else:
        rig.finish(rig.start(1, goal), rig.start(0, RIGHT))
    assert rig.least_distance() > 0.015


def test_tools_of_one_name_are_not_one_part(rig):
    rig.reset([LEFT, LEFT])
    rig.scene.add_box("rod", (0, 0, ROD[2]), ROD)
    rig.scene.fix("rod", "tool")
    for arm in rig.judged:
        arm.hold("link7", (0, 0, 0.107 + ROD[2]), ROD)
    assert rig.finish(rig.start(0, RIGHT), rig.start(1, RIGHT)) == [SUCCEEDED] * 2
    assert rig.least_distance() > 0.015


@pytest.mark.parametrize("apart", [0.0, 2.3])
def test_robots_at_one_base_or_out_of_reach_are_left_alone(rig, apart):
    rig.bases[1] = rig.bases[0] + [0, 0, 0, 0, apart, 0, 0]
    rig.reset([LEFT, MIDDLE])
    rig.silent = {1}
    add_rod(rig)
    rig.parts.attach("rod", 0, "link7", rig.q(0), [])
    assert apart or rig.scene.placement("rod", 1)[1][6] < 1.0  # It has its own.
    rig.parts.detach("rod", 0, rig.q(0))
    rig.scene.remove("rod")
    assert rig.finish(rig.start(0, MIDDLE)) == [SUCCEEDED]
    assert [(each.neighbours, each.shape) for each in rig.controller.members] == [([], None)] * 2


def test_a_base_that_comes_into_reach_stops_a_move_that_did_not_know_of_it(rig):
    there = rig.bases[1].copy()
    rig.bases[1, 4] += 5.0
    rig.reset([LEFT, MIDDLE])
    move = rig.start(0, RIGHT, speed_scale=0.3)
    rig.run(0.2)
    rig.bases[1] = there
    assert rig.finish(move) == [SUCCEEDED] and rig.least_distance() > 0.015


def test_a_preview_goes_round_a_neighbour_and_reserves_nothing(rig):
    rig.reset([LEFT, MIDDLE])
    goal = rig.goal(RIGHT)
    preview = rig.moves.preview(0, goal, rig.controller.now())
    assert rig.finish(preview) == [SUCCEEDED] and not rig.controller.members[0].claims
    rig.path = [(q, MIDDLE) for q in preview.trajectory.at(np.arange(0, 5, 0.01))[0]]
    assert rig.least_distance() > 0.015
