"""Arms that start on a singularity. `Rig` checks every command against the limits."""

import numpy as np
import pytest
from toy_robots import CANDLE, SIX_AXES

import mink_warp_ros as mw
from evaluation.oracles.collisions import Judge
from evaluation.rigs.control_rig import Rig, pose_distance, shifted
from mink_warp_ros.control.status import Code

SIDEWAYS = [(0, 0.1, 0), (0, -0.1, 0), (0, 0.01, 0)]
DOWN = [(0, 0, -0.003), (0, 0, -0.02), (0, 0, -0.08), (0, 0.05, -0.05), (0, -0.1, -0.2)]
UPRIGHT_UR = np.array([0, -1, 0, -1, 0, 0]) * np.pi / 2


def assert_reaches(model, frame, offsets, **options):
    rig = Rig(model, [frame], len(offsets), judged=len(offsets), **options)
    targets = [shifted(rig.pose(), *offset) for offset in offsets]
    for robot, target in enumerate(targets):
        rig.controller.set_pose(robot, 0, target)
    rig.settle()
    for robot, target in enumerate(targets):
        distance, angle = pose_distance(rig.pose(rig.actual[robot]), target)
        assert distance < 1e-3 and angle < 1e-2, offsets[robot]
        assert rig.code(robot) == Code.REACHED


@pytest.mark.parametrize("solver", ["constrained", "dls", "lm", "lbfgs"])
def test_a_straight_wrist_turns_to_reach_sideways(solver):
    assert_reaches(mw.load_model(SIX_AXES), "tool", SIDEWAYS, solver=solver)


@pytest.mark.parametrize("options", [{}, {"speed_scale": 0.3}, {"gain": 0.3}, {"lag": 0.05}])
def test_an_upright_arm_bends_to_reach_down(options):
    assert_reaches(mw.load_model(CANDLE), "tool", DOWN, **options)


def test_an_elbow_that_starts_on_its_limit_passes_through_straight():
    model = mw.load_model()
    assert_reaches(model, "tool", DOWN[1:], start=np.clip(0, *model.jnt_range.T))


@pytest.mark.parametrize(
    ("file", "frame", "start"),
    [
        ("ur5", "tool0", UPRIGHT_UR),
        ("kuka_iiwa14", "tool0", None),
        ("kinova_gen3_2f85", "gen3_end_effector_link", None),
        ("panda", "panda_hand", None),
    ],
)
@pytest.mark.filterwarnings("ignore::mink_warp_ros.exceptions.ModelWarning")
def test_makers_arms_come_down_from_upright(shared_robots, file, frame, start):
    model = mw.load_model(shared_robots / "urdf" / f"{file}.urdf")
    assert_reaches(model, frame, [*DOWN[1:3], (0, 0.05, -0.15)], start=start)


@pytest.mark.parametrize(
    ("urdf", "heading"), [(SIX_AXES, (0, 1, 0)), (CANDLE, (0, 0, -1))], ids=["wrist", "elbow"]
)
def test_a_jog_gets_going_and_keeps_to_its_line(urdf, heading):
    rig = Rig(mw.load_model(urdf), ["tool"])
    start, twist = rig.pose(), [*0.05 * np.array(heading), 0, 0, 0]
    path = rig.run(4.0, lambda: rig.controller.set_twist(0, twist))[:, 0]
    for pose in map(rig.pose, path):
        along = (pose[4:] - start[4:]) @ heading
        distance, angle = pose_distance(pose, shifted(start, *along * np.array(heading)))
        assert distance < 0.005 and angle < 0.03
    assert along > 0.12


def test_an_arm_that_is_as_close_as_it_can_be_stays_there():
    rig = Rig(mw.load_model(CANDLE), ["tool"])
    rig.controller.set_pose(0, 0, shifted(rig.pose(), 0, 0, 0.1))
    rig.settle(3.0)
    rig.run(1.0)
    assert rig.code() == Code.UNREACHABLE
    assert abs(np.array(rig.path)).max() < 0.02


def test_a_pause_stops_the_way_out_and_it_goes_on_afterwards():
    rig = Rig(mw.load_model(SIX_AXES), ["tool"])
    target = shifted(rig.pose(), *SIDEWAYS[0])
    rig.controller.set_pose(0, 0, target)
    rig.run(0.9)
    rig.controller.pause(True)
    rig.run(0.5)
    assert 0.1 < abs(rig.actual[0, 3]) < 1.4 and not np.ptp(rig.run(0.5), axis=0).any()
    rig.controller.pause(False)
    rig.until(Code.REACHED)
    assert pose_distance(rig.pose(), target)[0] < 1e-3


@pytest.mark.parametrize(("gap", "code"), [(0.5, Code.REACHED), (0.05, Code.BLOCKED)])
def test_the_way_out_keeps_clear_of_obstacles(gap, code):
    """The arm stands in a shaft. A narrow one leaves its elbow no room to bend."""
    model = mw.load_model(CANDLE)
    scene = mw.CollisionScene(model)
    for x, y in [(1, 0), (-1, 0), (0, 1), (0, -1)]:
        centre = [x * (gap + 0.05), y * (gap + 0.05), 0.7]
        scene.add_box(f"wall {x} {y}", centre, [0.05 if x else 0.6, 0.05 if y else 0.6, 0.7])
    rig = Rig(model, ["tool"], controller={"scene": scene})
    rig.controller.set_pose(0, 0, shifted(rig.pose(), 0, 0, -0.1))
    path = rig.settle()[:, 0]
    assert rig.code() == code
    assert Judge(model, scene.obstacles).least(path) > 0
    assert not np.ptp(rig.run(1.0), axis=0).any()
