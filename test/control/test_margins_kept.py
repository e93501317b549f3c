"""What is sent keeps 80% of each pair's margin. MuJoCo and coal judge the distances."""

import numpy as np
import pytest
from toy_robots import TWO_ARMS

import mink_warp_ros as mw
from evaluation.oracles.collisions import Judge
from evaluation.rigs.control_rig import Rig, shifted
from evaluation.rigs.cycle_rig import ARM, HOME, JOINTS
from evaluation.rigs.move_rig import LEFT, RIGHT, given, shared_rig, to_joints, to_pose, tool
from evaluation.trials.margin_trial import KEPT, KINDS, MarginJudge, MarginTrial
from mink_warp_ros.control.moves.goal import Outcome
from mink_warp_ros.control.output.command_proof import CommandProver
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.status import Code
from mink_warp_ros.trajectory import Trajectory


@pytest.fixture(scope="module")
def trial():
    return MarginTrial(8)


def share_kept(rig):
    judge = MarginJudge(rig.scene)
    return judge.share(rig.arm.commands, judge.margins)


@pytest.mark.parametrize("jerk_limited", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_sample_of_the_trial(trial, kind, jerk_limited):
    """The seeds take the backends in turn. The benchmark `margins` makes 1,000 runs."""
    share, travel, arrived = np.transpose(trial.run(kind, jerk_limited, KINDS.index(kind)))
    assert share.min() >= KEPT and np.median(travel) > 0.3
    assert arrived.all() or not kind.startswith("moves")


def test_a_piece_is_proved_only_if_it_keeps_the_margins_all_along(trial):
    """Random cubics past a needle. Their ends and their chords say little about them."""
    scene, rng = trial.scene, np.random.default_rng(0)
    for name in list(scene.obstacles):
        scene.remove(name)
    scene.add_sphere("tip", tool(HOME)[4:] - [0, 0, 0.03], 0.001)
    prover, judge, found = CommandProver(RobotModel(ARM, ["tool"]), scene), MarginJudge(scene), []
    while len(found) < 300:
        way, bow = rng.normal(0, 0.08, (2, 7))
        knots = np.array([[HOME - way, 2 * way + bow], [HOME + way, 2 * way - bow]])
        if scene.clearance(knots[:, 0], stretched=True).min() > scene.margin:
            curve = Trajectory(np.array([0.0, 1.0]), knots)
            share = judge.share(curve.at(np.linspace(0, 1, 400))[0], judge.margins)
            found.append((prover.prove(prover.rows(0, curve, HOME))[0], share))
    proved, share = np.transpose(found)
    assert share[proved == 1].min() >= KEPT and np.sum(share < KEPT) > 20
    assert proved[share > 0.9].all()


def test_averaging_for_a_jerk_limit_cuts_no_corner():
    """In this scene, a command that was checked before it was averaged went into a rod."""
    rig = shared_rig().reset(HOME, max_jerk=20.0, max_acceleration=15.0)
    rng, rig.rng = np.random.default_rng(1107), np.random.default_rng(1107)
    low, high = ARM.jnt_range.T

    def draw():
        spread = [1.5, 0.8, 1, 0.8, 1.5, 1, 2]
        return np.clip(HOME + rng.uniform(-1, 1, 7) * spread, low + 0.01, high - 0.01)

    for i in range(14):
        place = tool(draw())[4:]
        if i % 2:
            rig.scene.add_box(f"o{i}", place, rng.permutation([0.08, 0.08, 0.002]))
        else:
            rig.scene.add_capsule(f"o{i}", np.r_[rng.normal(size=4), place], 0.005, 0.15)
        if rig.scene.clearance(HOME) < 0.025:
            rig.scene.remove(f"o{i}")
    for _ in range(10):
        rig.aim(draw())
        rig.run(rng.choice([0.3, 0.6, 1]))
    assert KEPT <= share_kept(rig) < 1


@pytest.mark.parametrize("jerk", [None, 30.0])
def test_a_move_turns_back_under_a_millimetre_from_a_table(jerk):
    """The gap is 0.7 mm: a plan may itself leave its line by 0.5 mm."""
    rig = shared_rig().reset(max_jerk=jerk)
    down = shifted(tool(LEFT), 0, 0, -0.1)
    rig.scene.add_box("table", down[4:] - [0, 0, 0.0507], [0.1, 0.1, 0.05])
    poses = down, shifted(down, 0.05, 0, 0), shifted(down, 0.05, 0, 0.1)
    preview = rig.preview(to_pose(*poses, straight=True, tool_speed=0.25))
    plan = preview.trajectory
    planned = Judge(ARM, rig.scene.obstacles).least(plan.at(np.arange(0, plan.duration, 1e-3))[0])
    move = rig.start(given(plan))
    rig.run(1.0, each=lambda: rig.scene.add_sphere("far", [3, 0, rig.now % 1], 0.1))
    assert rig.finish(move) == Outcome.SUCCEEDED
    assert 0 < KEPT * planned <= rig.least_distance() < 1e-3
    assert max(rig.arm.peaks(rig.speed, rig.acceleration, jerk or np.inf)) <= 1.001


@pytest.mark.parametrize("jerk", [None, 100.0])
@pytest.mark.parametrize("gap", [-0.004, 0.002, 0.013])
def test_a_start_inside_the_margin_gets_no_deeper_and_can_leave(gap, jerk):
    rig = shared_rig().reset(HOME, max_jerk=jerk)
    rig.scene.add_box("table", tool(HOME)[4:] - [0, 0, 0.05 + gap], [0.1, 0.1, 0.05])
    start = rig.scene.clearance(HOME)
    for joint in ("joint2", "joint1", "joint6"):
        rig.run(0.3, lambda: rig.controller.set_joints(0, {joint: 0.8}, jog=True))  # noqa: B023
    rig.controller.set_joints(0, dict(zip(JOINTS, HOME + [0, -0.4, 0, 0, 0, 0, 0])))
    rig.until(lambda: rig.code() == Code.REACHED)
    assert rig.scene.clearance(rig.arm.commands).min() > start - 2e-5
    assert rig.scene.clearance(rig.arm.command) > rig.scene.margin


def test_being_near_one_part_of_a_mesh_gives_no_licence_near_another(trial):
    """The tool swings 8 mm above a floor, towards a rim that is part of the same mesh."""
    scene, (x, _, z) = trial.scene, tool(HOME)[4:]
    for name in list(scene.obstacles):
        scene.remove(name)
    floor = [(x + dx, y, z - 0.008) for dx in (-0.1, 0.1) for y in (-0.3, 0.3)]
    rim = [(x + dx, 0.065, z + dz) for dx in (-0.1, 0.1) for dz in (0, 0.03)]
    faces = [(0, 1, 2), (1, 2, 3)]
    scene.add_mesh("cell", (0, 0, 0), (rim, faces))
    ends = HOME + np.linspace(0.01, 0.14, 50)[:, None] * np.eye(7)[0]
    shares = scene.clearance(ends) / scene.margin
    scene.add_mesh("cell", (0, 0, 0), (floor + rim, [*faces, *np.add(faces, 4)]))
    prover = CommandProver(RobotModel(ARM, ["tool"]), scene)
    swings = [Trajectory(np.arange(2.0), np.array([[HOME, 0 * q], [q, 0 * q]])) for q in ends]
    proved = prover.prove(np.vstack([prover.rows(0, swing, HOME) for swing in swings]))
    nearest = np.minimum.accumulate(shares)
    assert proved[0] and proved[nearest > 1].all() and nearest[proved].min() >= KEPT
    assert scene.clearance(HOME) < 0.0081 and ((nearest > 0.45) & (nearest < KEPT)).any()


def test_a_target_is_not_reached_in_collision():
    rig = shared_rig().reset(HOME)
    rig.scene.add_sphere("ball", tool(HOME)[4:], 0.02)
    rig.controller.set_joints(0, dict(zip(JOINTS, HOME)))
    rig.run(1.0)
    assert rig.code() == Code.BLOCKED and "'ball'" in rig.sentences[-1]
    assert not any("reached" in sentence for sentence in rig.sentences[-100:])


def test_each_robot_of_a_fleet_rests_at_its_own_margin_of_a_pair():
    scene, margins = mw.CollisionScene(ARM, margin=0.02), [0.003, 0.02, 0.05]
    rig = Rig(ARM, ["tool"], 3, controller={"scene": scene})
    scene.add_box("table", tool(HOME)[4:] - [0, 0, 0.2], [0.1, 0.1, 0.05])
    for robot, margin in enumerate(margins):
        scene.set_margin("link7", "table", margin, world=robot)
        rig.controller.set_pose(robot, 0, shifted(tool(HOME), 0, 0, -0.25))
    distances = np.array([scene.clearance(q) for q in rig.settle()])
    assert (distances.min(axis=0)[:2] >= KEPT * np.array(margins[:2])).all()
    heights = np.array([tool(q)[6] for q in rig.actual]) - (tool(HOME)[6] - 0.15)
    np.testing.assert_allclose(heights, margins, rtol=0.1)


@pytest.mark.parametrize("jerk", [None, 100.0])
def test_a_floating_base_stops_at_a_thin_wall(jerk):
    model = mw.load_model(TWO_ARMS, floating_base=True)
    scene = mw.CollisionScene(model)
    scene.add_box("wall", [0.5, 0, 0], [0.001, 2, 2])
    rig = Rig(model, ["left"], controller={"scene": scene}, max_jerk=jerk).stand()
    rig.controller.set_pose(0, 0, shifted(rig.pose(), 0.6, 0, 0))
    distances = []
    rig.run(3.0, lambda: distances.append(scene.clearance(rig.controller.q[0], stretched=True)))
    assert KEPT * scene.margin <= min(distances) < 1.1 * scene.margin


@pytest.fixture
def undecided(monkeypatch):
    """A rig whose proofs of a route all run out of time, with a move under way."""
    rig = shared_rig().reset()
    monkeypatch.setattr(mw.MotionPlanner, "is_clear", lambda *_, **__: None)
    move = rig.start(to_joints(RIGHT))
    rig.run(0.2)
    return rig, move


def test_proofs_that_time_out_do_not_hold_up_a_free_move(undecided):
    rig, move = undecided
    rig.run(0.5, each=lambda: rig.scene.add_sphere("far", [3, 0, rig.now % 1], 0.1))
    assert rig.finish(move) == Outcome.SUCCEEDED
    assert (rig.speeds() > 0).sum() * rig.arm.period < move.trajectory.duration + 0.06


def test_proofs_that_time_out_neither_block_a_move_nor_let_it_into_an_obstacle(undecided):
    rig, move = undecided
    rig.scene.add_sphere("ball", tool(HOME)[4:], 0.05)
    rig.run(3.0)
    assert move.outcome is None and share_kept(rig) >= KEPT
    assert rig.finish(move) == Outcome.FAULT and "in time" in move.sentence


def test_a_tick_leaves_the_proof_of_a_route_to_a_worker(monkeypatch):
    rig, calls, is_clear = shared_rig().reset(), [], mw.MotionPlanner.is_clear
    move = rig.start(to_joints(RIGHT))
    rig.run(0.2)
    monkeypatch.setattr(
        mw.MotionPlanner, "is_clear", lambda *a, **k: calls.append(1) or is_clear(*a, **k)
    )
    rig.workers.delay = 2.0
    rig.scene.add_sphere("ball", tool(HOME)[4:], 0.05)
    rig.run(1.9)
    assert not calls and move.outcome is None
    rig.workers.delay = 0.0
    assert rig.finish(move) == Outcome.SUCCEEDED and calls
    assert share_kept(rig) >= KEPT
