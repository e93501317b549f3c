"""A move's state machine: its table, its drawing, its time-outs, and the wait for the compiler."""

import re
import threading
from pathlib import Path

import numpy as np
import pytest

import mink_warp_ros as mw
from evaluation.rigs.control_rig import Rig, shifted
from evaluation.rigs.cycle_rig import ARM, JOINTS, Workers
from evaluation.rigs.move_rig import LEFT, RIGHT, given, shared_rig, to_joints, to_pose, tool
from mink_warp_ros.control.moves.goal import Goal, Outcome
from mink_warp_ros.control.moves.move import (
    ACTING,
    ARRIVING,
    COMPILING,
    FOLLOWING,
    PLANNING,
    TRANSITIONS,
    WAITING,
    Move,
)
from mink_warp_ros.control.status import Code
from mink_warp_ros.exceptions import InvalidArgument, MinkWarpError, ModelError
from mink_warp_ros.runtime.workers import Build

PAGE = Path(__file__).parents[2] / "docs" / "moves.md"
NEAR = LEFT - np.eye(7)[0] * 0.2
DOWN = shifted(tool(LEFT), 0, 0, -0.05)


@pytest.fixture
def rig():
    return shared_rig().reset()


@pytest.fixture
def compilers(rig, monkeypatch):
    """Returns a function that makes the builds unfinished. That returns one to finish the nth."""
    gates = []

    def begin(error=None):
        def build(gate):
            gate.wait()
            if error:
                raise error

        own = [threading.Event(), threading.Event()]
        gates.extend(own)
        builds = [Build("a kernel", lambda gate=gate: build(gate)) for gate in own]
        monkeypatch.setattr(rig.moves.planner, "_builds", builds)
        return lambda n: (own[n].set(), builds[n].start(), builds[n].exception())

    yield begin
    for gate in gates:
        gate.set()


def reach(rig, move, state):
    rig.until(lambda: move.state is state)
    return move


def preview(rig, goal):
    return rig.moves.preview(0, goal, rig.controller.now())


def push(rig, angle):
    """Turns the first joint during a pause."""
    rig.controller.pause(True)
    rig.run(1.0)
    rig.arm = type(rig.arm)(rig.arm.position + np.eye(7)[0] * angle, rig.now)
    rig.run(1.5)
    rig.controller.pause(False)


def test_the_diagram_in_the_docs_is_the_table():
    drawn = {
        (source, event, target)
        for source, target, events in re.findall(r"(\w+) --> (\w+): (.*)", PAGE.read_text())
        for event in events.split(", ")
    }
    assert drawn == {
        (source.name.title(), event, target.name.title())
        for event, (sources, target) in TRANSITIONS.items()
        for source in sources
    }


def test_every_transition_in_the_table_is_taken(rig, compilers, monkeypatch):
    taken, fire = set(), Move._fire

    def record(move, event):
        taken.add((move.state, event))
        fire(move, event)

    monkeypatch.setattr(Move, "_fire", record)
    for state in (PLANNING, FOLLOWING, ARRIVING, ACTING):
        for how in ("cancel", "pause", "push"):
            rig.reset(lag=0.1).workers.delay = 0.05
            wait = [mw.Wait(0.3)] * (state is ACTING)
            move = reach(rig, rig.start(Goal([*to_joints(NEAR).segments, *wait])), state)
            move.cancel() if how == "cancel" else push(rig, 0.05 * (how == "push"))
            assert rig.finish(move) == (Outcome.CANCELED if how == "cancel" else Outcome.SUCCEEDED)
            rig.run(0.2)
            assert how == "cancel" or abs(rig.arm.position - NEAR).max() < 1e-6

    move = reach(rig, rig.reset().start(to_pose(tool(RIGHT))), FOLLOWING)
    rig.scene.add_sphere(
        "ball", tool(move.trajectory.at(move.trajectory.duration / 2)[0][0])[4:], 0.05
    )
    reach(rig, reach(rig, move, PLANNING), FOLLOWING)
    rig.configure(offsets=((1, 0, 0, 0, 0, 0, 0.05),))
    assert rig.finish(move) == Outcome.SUCCEEDED
    assert rig.preview(to_joints(RIGHT)).outcome == Outcome.SUCCEEDED
    assert rig.finish(rig.start(Goal([mw.Wait(0.1), *to_joints(RIGHT).segments]))) == 0

    rig.controller.halt("obstacles", "Waiting.", Code.WAITING)
    moves = [rig.start(to_joints(NEAR)), preview(rig, to_joints(NEAR))]
    compilers()
    moves += [rig.start(to_joints(NEAR)), preview(rig, to_joints(NEAR))]
    assert [each.cancel() for each in moves] == [False, True, True, True]
    rig.controller.halt("obstacles", "")
    assert taken == {
        (each, event) for event, (sources, _) in TRANSITIONS.items() for each in sources
    }


def test_a_goal_waits_for_its_own_kernels_however_long_they_take(rig, compilers):
    finish = compilers()
    move, planned = rig.start(to_joints(NEAR)), preview(rig, to_joints(NEAR))
    rig.run(11.0)
    assert move.state is COMPILING and planned.state is COMPILING
    assert rig.code() == Code.WAITING and "Compiling" in rig.sentences[-1]
    finish(0)
    assert rig.finish(move) == rig.finish(planned) == Outcome.SUCCEEDED

    line = rig.start(to_pose(DOWN, straight=True))
    rig.run(0.5)
    assert line.state is COMPILING
    finish(1)
    assert rig.finish(line) == Outcome.SUCCEEDED


def test_a_robot_brakes_while_its_new_goal_waits_for_the_compiler(rig, compilers):
    finish = compilers()
    finish(0)
    rig.start(to_joints(RIGHT))
    rig.run(0.5)
    line = rig.start(to_pose(DOWN, straight=True))
    rig.run(1.0)
    assert not rig.speeds()[-100:].any() and abs(rig.arm.command - RIGHT).max() > 0.5
    rig.controller.stop()
    assert rig.finish(line) == Outcome.STOPPED and max(rig.peaks()) <= 1.001


def test_goals_are_told_why_the_planner_could_not_be_built(rig, compilers):
    finish = compilers(ModelError("the planner is too large"))
    move = rig.start(to_joints(NEAR))
    finish(0)
    assert rig.finish(move) == Outcome.NOT_PLANNED and "too large" in move.sentence
    rig.aim(NEAR)
    with pytest.raises(ModelError, match="too large"):
        rig.start(to_joints(RIGHT))
    rig.until(lambda: rig.code() == Code.REACHED)


@pytest.mark.parametrize("accept", [lambda rig, goal: rig.start(goal), preview])
def test_a_goal_waits_ten_seconds_for_the_scene(rig, accept):
    rig.controller.halt("obstacles", "Waiting for a cloud.", Code.WAITING)
    move, began = accept(rig, to_joints(NEAR)), rig.now
    outcome = rig.finish(move)
    rig.controller.halt("obstacles", "")
    assert (outcome, move.sentence) == (Outcome.FAULT, "Waiting for a cloud.")
    assert 10.0 < rig.now - began < 10.1


def test_a_preview_waits_for_the_first_joint_states_and_plans_from_them():
    rig = Rig(ARM, ["tool"], start=LEFT)
    moves = rig.controller.enable_moves(workers := Workers())
    planned = moves.preview(0, to_joints(NEAR), rig.controller.now())
    assert planned.state is WAITING
    rig.stand()
    workers.run(rig.now)
    rig.tick()
    assert planned.outcome == Outcome.SUCCEEDED
    np.testing.assert_allclose(planned.trajectory.knots[0, 0], LEFT, atol=1e-6)


def test_a_preview_from_a_whole_state_needs_no_joint_states():
    rig = Rig(ARM, ["tool"], start=LEFT)
    moves, start = rig.controller.enable_moves(workers := Workers()), dict(zip(JOINTS, RIGHT))
    planned = moves.preview(0, to_joints(NEAR), rig.controller.now(), start)
    workers.run(rig.now)
    rig.controller.tick()
    rig.controller.assess()
    assert planned.outcome == Outcome.SUCCEEDED and rig.controller.measured_qpos(0) is None
    np.testing.assert_allclose(planned.trajectory.knots[0, 0], RIGHT, atol=1e-6)


def test_a_move_that_cannot_leave_its_start_fails_after_ten_seconds(rig, monkeypatch):
    monkeypatch.setattr(rig.moves.planner.scaler, "continued", lambda last, *_: last)
    move, began = rig.start(to_joints(NEAR)), rig.now
    assert rig.finish(move) == Outcome.FAULT and 10.0 < rig.now - began < 10.1


def test_an_arm_gets_three_seconds_to_arrive_and_short_halts_do_not_renew_them(rig):
    move = rig.reset(lag=0.1).start(to_joints(NEAR))
    reach(rig, move, ARRIVING)
    rig.arm, began = type(rig.arm)(NEAR + np.eye(7)[0] * 0.02, rig.now), rig.now
    rig.arm.active = False
    for _ in range(4):
        rig.run(0.5)
        rig.controller.halt("obstacles", "Waiting.", Code.WAITING)
        reach(rig, move, WAITING)
        rig.controller.halt("obstacles", "")
    assert rig.finish(move) == Outcome.FAULT and "outside the tolerances" in move.sentence
    assert 3.0 < rig.now - began < 3.2


def test_previews_use_three_threads_and_their_queue_is_bounded_and_has_no_time_out(rig):
    rig.workers.delay = 2.5
    previews = [preview(rig, to_joints(NEAR)) for _ in range(16)]
    assert sum(each.state is PLANNING for each in previews) == 3
    with pytest.raises(MinkWarpError, match="busy"):
        preview(rig, to_joints(NEAR))
    assert {rig.finish(each) for each in previews} == {Outcome.SUCCEEDED}


def test_a_list_of_segments_that_cannot_be_planned_is_refused(rig):
    (plan,) = given(rig.preview(to_joints(NEAR)).trajectory).segments
    for segments, cause in ([], "0 segments"), ([plan, plan], "the only segment"):
        with pytest.raises(InvalidArgument, match=cause):
            Goal(segments)
