"""The fingers of two arms whose hands face each other. Coal judges the distances."""

import functools

import mujoco
import numpy as np
import pytest

import mink_warp_ros as mw
from evaluation.oracles.arms import Arm
from evaluation.oracles.collisions import load
from evaluation.oracles.judge import frame_pose
from evaluation.rigs.cell_rig import CellRig
from evaluation.rigs.group_rig import GroupRig
from evaluation.rigs.sequence_rig import FINGER, FINGERS, HAND, HOME, OPEN, TOOL
from evaluation.trials.bin_to_shelf import composed, inverted, shift
from mink_warp_ros.control.drivers.wiring import Wiring
from mink_warp_ros.control.moves.goal import Outcome
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.transforms import IDENTITY

SUCCEEDED, BLOCKED = Outcome.SUCCEEDED, Outcome.BLOCKED
FACING, CROSSWISE = (0, 0, 1, 0), (0, np.sqrt(0.5), np.sqrt(0.5), 0)


@functools.cache
def pandas():
    model, hand = load("Panda"), Wiring("hand", (FINGER,), True)
    scene = mw.CollisionScene(model, margin=0.02)
    return CellRig(RobotModel(model, [TOOL]), scene, [IDENTITY] * 2, wiring=(hand,))


def facing(turn, offset, openings):
    """Returns the rig with the second tool at that pose in the first."""
    rig = pandas()
    model = rig.robot_model.model
    if "part" in rig.scene.obstacles:
        rig.scene.remove("part")
        rig.parts.forget("part")
    tool = frame_pose(model, TOOL, np.r_[HOME, 0, 0])
    rig.bases[1] = composed(composed(tool, np.r_[turn, offset]), inverted(tool))
    rig.judged = [Arm(model, base) for base in rig.bases]
    rig.reset([HOME, HOME])
    rig.others[:, -2:] = np.array(openings)[:, None]
    rig.run(0.5, step=0.05)
    rig.path = []
    return rig


def lone_goal(position):
    return mw.ToJoints({FINGER: position})


def step(position):
    return mw.Grip({FINGER: position})


@pytest.mark.parametrize("kind", [lone_goal, step])
@pytest.mark.parametrize(("aside", "start", "goal"), [(0.06, 0.0, OPEN), (0.0, OPEN, 0.0)])
def test_fingers_neither_open_nor_close_into_an_arm_that_stands(kind, aside, start, goal):
    rig = facing(FACING, (0, aside, -0.005), [start, 0.0])
    move, began = rig.start(0, kind(goal)), rig.now
    outcomes = rig.finish(move)
    assert rig.least_distance() > 0.01
    assert outcomes == [BLOCKED] and "'b/panda_" in move.sentence, move.sentence
    assert rig.now - began < 3 and not rig.controller.members[0].strokes


@pytest.mark.parametrize("before", ["nothing", "allow", "attach"])
def test_fingers_close_on_a_part_between_the_givers_and_those_then_open(before):
    rig = facing(CROSSWISE, (0, 0, 0), [OPEN, 0.02])
    centre = frame_pose(rig.robot_model.model, TOOL, rig.q(0))
    rig.scene.add_box("part", centre, (0.02, 0.02, 0.02))
    rig.scene.move("part", [composed(inverted(base), centre) for base in rig.bases])
    rig.parts.attach("part", 1, HAND, rig.q(1), FINGERS)
    rig.stops[0] = 0.02
    for finger in FINGERS if before == "allow" else ():
        rig.scene.allow("part", finger)
    if before == "attach":
        rig.parts.attach("part", 0, HAND, rig.q(0), FINGERS)
    assert rig.finish(move := rig.start(0, lone_goal(0.0))) == [SUCCEEDED], move.sentence
    rig.parts.attach("part", 0, HAND, rig.q(0), FINGERS)
    assert rig.finish(move := rig.start(1, lone_goal(OPEN))) == [SUCCEEDED], move.sentence
    assert rig.least_distance() > 0.002


def test_two_sequences_hand_a_part_over_with_their_grippers():
    rig = facing(CROSSWISE, (0, 0, 0.05), [OPEN, 0.015])
    centre = composed(frame_pose(rig.robot_model.model, TOOL, rig.q(0)), shift(0, 0, 0.025))
    rig.scene.add_box("part", centre, (0.015, 0.015, 0.04))
    rig.scene.move("part", [composed(inverted(base), centre) for base in rig.bases])
    rig.parts.attach("part", 1, HAND, rig.q(1), FINGERS)
    rig.stops[0], back = 0.015, mw.Line(along_tool={TOOL: (0, 0, -0.05)})
    taking = rig.start(0, step(0.0), mw.Attach("part", HAND, FINGERS), back)
    rig.until(lambda: rig.scene.placement("part", 0)[0] or taking.is_over)
    moves = taking, rig.start(1, step(OPEN), mw.Detach("part"), back)
    assert rig.finish(*moves) == [SUCCEEDED] * 2, [move.sentence for move in moves]
    assert rig.least_distance() > 0.015


def test_fingers_wait_for_an_arm_that_is_leaving():
    rig = facing(FACING, (0, 0.07, -0.005), [0.0, 0.0])
    leaving = rig.start(1, mw.Line(along_tool={TOOL: (0, 0, -0.1)}, speed=0.05))
    rig.until(lambda: leaving.trajectory or leaving.is_over)
    moves = leaving, rig.start(0, lone_goal(OPEN))
    assert rig.finish(*moves) == [SUCCEEDED] * 2, [move.sentence for move in moves]
    assert rig.least_distance() > 0.01


def test_an_arm_that_moves_and_opens_at_once_keeps_its_fingers_clear():
    rig = facing(FACING, (0, 0.075, -0.005), [0.0, 0.0])
    joints = dict(zip(rig.robot_model.joints, (HOME + 0.02 * np.eye(7)[6]).tolist()))
    move = rig.start(0, mw.ToJoints(joints | {FINGER: OPEN}))
    outcomes = rig.finish(move)
    assert rig.least_distance() > 0.002 and move.trajectory
    assert outcomes == [BLOCKED] and rig.q(0)[-1] == 0


def test_an_arm_does_not_enter_a_stroke_that_is_under_way():
    rig = facing(FACING, (0, 0.06, 0.045), [0.0, 0.0])
    opening = rig.start(0, lone_goal(OPEN))
    rig.until(lambda: rig.q(0)[-1] > 0)
    coming = rig.start(1, mw.Line(along_tool={TOOL: (0, 0, 0.05)}))
    assert rig.finish(opening, coming) == [SUCCEEDED, BLOCKED]
    assert rig.least_distance() > 0.015


def test_no_goal_waits_for_ever_for_a_gripper_that_hangs(monkeypatch):
    rig = facing(FACING, (0, 0.085, 0.045), [0.0, 0.0])
    monkeypatch.setattr("evaluation.rigs.cell_rig.FINGER_SPEED", 0.0)
    monkeypatch.setattr("mink_warp_ros.control.cell.right_of_way.LONGEST_QUEUE", 1.0)
    opening = rig.start(0, step(OPEN))
    rig.run(0.2)
    coming = rig.start(1, mw.Line(along_tool={TOOL: (0, 0, 0.05)}))
    assert rig.finish(coming, seconds=5.0) == [BLOCKED] and not opening.is_over
    assert "'a' did not make way" in coming.sentence


@functools.cache
def gantries(are_coupled):
    """Two hands on one beam, which slide along x and whose jaws slide along y."""

    def hand(name, x, sign):
        def jaw(side, y):
            joint = f'<joint name="{name}_{side}" type="slide" axis="0 {y} 0" range="0 0.08"/>'
            box = f'<geom type="box" size="0.05 0.005 0.01" pos="{0.08 * sign} {0.01 * y} 0"/>'
            return f'<body name="{name}_{side}">{joint}{box}</body>'

        return f"""<body name="{name}" pos="{x} 0 0">
            <joint name="{name}" type="slide" axis="{sign} 0 0" range="-0.3 0.3"/>
            <geom type="box" size="0.02 0.1 0.02"/>{jaw("jaw", 1)}{jaw("twin", -1)}</body>"""

    mimics = "".join(f'<joint joint1="{name}_twin" joint2="{name}_jaw"/>' for name in "ab")
    model = mujoco.MjModel.from_xml_string(
        f"""<mujoco><worldbody><body name="beam"><joint name="lift" type="slide" range="-1 1"/>
        <geom size="0.02" pos="0 0 0.5"/>{hand("a", -0.3, 1)}{hand("b", 0.3, -1)}</body>
        </worldbody><equality>{mimics}</equality></mujoco>"""
    )
    shared = ["lift"] * are_coupled
    runs = {name: (name,) for name in [*shared, "a", "b"]}
    groups = {name: (name, [*shared, name]) for name in "ab"}
    return GroupRig(model, runs, groups, [(name, f"{name}_jaw") for name in "ab"])


@pytest.mark.parametrize("are_coupled", [False, True])
def test_a_group_does_not_close_its_fingers_on_anothers(are_coupled):
    rig = gantries(are_coupled).reset([0, 0.2, 0.08, 0.08, 0.2, 0, 0])
    move = rig.start("a", mw.ToJoints({"a_jaw": 0.0}))
    assert rig.finish(move) != [SUCCEEDED] and "would hit" in move.sentence, move.sentence
    assert rig.q()[2] == 0.08
    assert rig.finish(rig.start("a", mw.ToJoints({"a_jaw": 0.04}))) == [SUCCEEDED]


@pytest.mark.parametrize("are_coupled", [False, True])
def test_a_groups_fingers_wait_for_another_that_passes_between_them(are_coupled):
    rig = gantries(are_coupled).reset([0, 0.2, 0.08, 0.08, 0.2, 0, 0])
    leaving = rig.start("b", mw.ToJoints({"b": 0.0}), speed_scale=0.2)
    rig.until(lambda: leaving.trajectory or leaving.is_over)
    moves = leaving, rig.start("a", mw.ToJoints({"a_jaw": 0.0}))
    assert rig.finish(*moves) == [SUCCEEDED] * 2, [move.sentence for move in moves]
    assert next(q[4] for q in rig.path if q[2] < 0.08) < 0.13  # The tips pass each other at 0.14.
