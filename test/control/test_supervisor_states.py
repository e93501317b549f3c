"""The supervisor's state machine: its diagram, and the states that a robot passes through."""

import re
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest

from evaluation.oracles.judge import frame_pose
from evaluation.rigs.control_rig import Rig
from evaluation.rigs.cycle_rig import ARM, FAR, HOME, CycleRig
from mink_warp_ros.control.status import Code
from mink_warp_ros.control.supervision.states import TRANSITIONS, Conditions, State

EDGES = {
    (source.name, target.name, condition)
    for sources, condition, target in TRANSITIONS
    for source in sources
}


def states(rig, seconds):
    """The names of the states from now on, without repeats. Each change must be in the table."""
    seen = [rig.controller.state(0)]
    rig.run(seconds, lambda: seen.append(rig.controller.state(0)))
    names = [state.name for state, _ in groupby([*seen, rig.controller.state(0)])]
    assert set(zip(names, names[1:])) <= {edge[:2] for edge in EDGES}
    return " ".join(names)


def driving(rig):
    rig.controller.set_pose(0, 0, frame_pose(ARM, "tool", FAR))
    assert states(rig, 0.4) == "IDLE PROBING DRIVING"
    return rig


def test_the_diagram_in_the_docs_is_the_table():
    page = (Path(__file__).parents[2] / "docs/controller.md").read_text()
    diagram = re.search(r"stateDiagram-v2\n(.*?)```", page, re.DOTALL)[1]
    arrows = re.findall(r"(\w+) --> (\w+): (\w+)", diagram)
    assert len(arrows) == diagram.count("-->") - 1 and "[*] --> IDLE" in diagram
    assert sorted(arrows) == sorted(EDGES)
    assert re.findall(r"^\| `([A-Z]+)` \|", page, re.MULTILINE) == [state.name for state in State]


def test_every_condition_is_used_and_every_state_can_be_entered_and_left():
    sources, targets, conditions = map(set, zip(*EDGES))
    assert sources == targets == set(State.__members__)
    assert conditions == set(Conditions._fields)


def test_a_stop_brakes_and_an_arm_that_has_followed_is_not_probed_again():
    rig = driving(CycleRig())
    rig.controller.stop()
    assert states(rig, 1.5) == "DRIVING BRAKING IDLE"
    rig.aim(HOME)
    assert states(rig, 0.4) == "IDLE DRIVING"


def test_a_pause_comes_to_rest_first_but_a_halt_goes_straight_on():
    rig = driving(CycleRig())
    rig.controller.halt("test", "Halted.")
    assert states(rig, 0.05) == "DRIVING BRAKING" and rig.sentences[-1] == "Halted."
    rig.controller.halt("test", "")
    assert states(rig, 0.05) == "BRAKING DRIVING" and rig.code() == Code.TRACKING

    rig.controller.pause(True)
    assert states(rig, 0.05) == "DRIVING BRAKING" and rig.code() == Code.PAUSED
    rig.controller.pause(False)
    assert states(rig, 1.5) == "BRAKING IDLE DRIVING"

    rig.controller.pause(True)  # Once it is idle, another controller may be switched in.
    assert states(rig, 1.5).endswith("IDLE")
    rig.controller.pause(False)
    rig.aim(HOME)
    assert states(rig, 0.4) == "IDLE PROBING DRIVING"
    rig.assert_smooth()


def test_a_halt_does_not_hide_the_fault_that_came_before_it():
    rig = driving(Rig(ARM, ["tool"]).stand())
    rig.held = {0}
    rig.until(Code.STALE)
    rig.controller.halt("test", "Halted.")
    rig.run(0.03)
    rig.controller.halt("test", "")
    assert states(rig, 0.03) in ("BRAKING", "COASTING")
    assert "lags" in rig.controller.status(0)[1]


def test_an_arm_that_does_not_answer_is_rejoined_before_the_next_probe():
    rig = CycleRig()
    rig.arm.active = False
    rig.aim(FAR)
    assert states(rig, 1.0) == "IDLE PROBING AWAITING COASTING IDLE"
    assert "lags" in rig.sentences[-1]
    assert states(rig, 2.0).startswith("IDLE REJOINING IDLE PROBING AWAITING")
    rig.arm.active = True
    assert states(rig, 4.0).endswith("DRIVING")


def test_an_arm_that_answers_late_drives_on_or_stays_if_its_target_has_gone():
    for stop, then in [(False, "AWAITING DRIVING"), (True, "AWAITING COASTING BRAKING IDLE")]:
        rig = CycleRig(lag=0.25)
        rig.aim(FAR)
        assert states(rig, 0.2) == "IDLE PROBING AWAITING"
        if stop:
            rig.controller.stop()
        assert states(rig, 0.6) == then


def test_a_controller_that_falls_silent_is_sent_nothing_more():
    rig = CycleRig()
    rig.reports = True
    driving(rig).reports = False
    assert states(rig, 0.2) == "DRIVING DETACHED"
    assert not rig.controller.commands() and "active" in rig.sentences[-1]
    assert states(rig, 1.0) == "DETACHED IDLE"


@pytest.mark.parametrize("halted", [False, True])
def test_a_clock_that_jumps_back_detaches_the_robot_on_the_next_tick(halted):
    rig = driving(Rig(ARM, ["tool"]).stand())
    rig.controller.halt("test", "Halted." * halted)
    rig.tick()
    before, rig.now = (rig.controller.state(0), rig.controller.status(0)), 0.0
    rig.controller.now()
    rig.controller.assess()
    assert (rig.controller.state(0), rig.controller.status(0)) == before

    rig.controller.halt("test", "")
    rig.tick()
    rig.place(HOME)
    assert rig.controller.state(0) == State.DETACHED and not rig.controller.commands()
    assert "clock jumped" in rig.controller.status(0)[1]
    rig.until(Code.TRACKING)
    np.testing.assert_array_equal(rig.command(), HOME)
