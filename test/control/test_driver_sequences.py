"""Seeded random sequences of events during moves that leave as goals.

Whatever happens, the commands keep the limits, a stop stops, every move ends, and a move that
succeeds is on its goal. For a longer trial, raise the counts of seeds.
"""

import numpy as np
import pytest

from evaluation.oracles.drivers import Fanuc, MotoRos2, Passthrough, Scaled, StockController
from evaluation.rigs.cycle_rig import HOME
from evaluation.rigs.driver_rig import TWO_CONTROLLERS, shared_rig
from evaluation.rigs.move_rig import to_joints, to_pose, tool
from mink_warp_ros.control.moves.goal import Outcome

KINDS = [StockController, Fanuc, Passthrough, MotoRos2, Scaled]
GAPS = [0.0, 0.01, 0.02, 0.04, 0.1, 0.2, 0.4]  # s between two events
STOP_TIME = 0.9  # s
COMMON = ("goal", "goals", "line", "cancel", "hiccup")


class Trial:
    """The events, each as a method. `log` has those that have happened."""

    EVENTS = (*COMMON, "same_goal", "stop", "pause", "stall", "scene", "limit", "track")
    LAGS = (0.0, 0.03)

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.kind = KINDS[seed % len(KINDS)]
        self.rig = rig = shared_rig(TWO_CONTROLLERS) if seed // len(KINDS) % 2 else shared_rig()
        rig.rng = rng
        self.jerk = rng.choice([None, None, 100.0])
        judge = {"lag": rng.choice(self.LAGS), "rate": rng.choice([500, 500, 100])}
        is_on_wall_clock = self.kind is StockController and len(rig.drivers) == 1
        judge["wander"] = 1e-4 * is_on_wall_clock
        rig.reset(HOME, self.kind, judge, max_jerk=self.jerk)
        if is_on_wall_clock:
            rig.delivery, rig.jitter, rig.factor_jitter = 0.002, 0.008, 0.001
        self.factor = rng.choice([1.0, 1.0, 0.5])
        if self.factor < 1.0:
            rig.set_factor(self.factor)
            rig.run(2.0 if self.kind.has_slider else 0.05)
        rig.workers.delay = rng.choice([0.0, 0.0, 0.03, 0.08])
        rig.answer_delay, rig.noise = rng.choice([0.0, 0.05]), rng.choice([0.0, 2e-5])
        self.moves, self.q = [], HOME
        self.log = [f"seed {seed}: {self.kind.__name__} {judge['rate']} Hz at {self.factor}"]

    def goal(self):
        self.q = HOME + self.rng.uniform(-0.5, 0.5, 7) * (self.rng.random(7) < 0.6)
        self.same_goal()

    def same_goal(self):
        self.moves.append((self.rig.start(to_joints(self.q)), tool(self.q)))

    def goals(self):
        for _ in range(4):
            self.rig.run(self.rng.choice(GAPS[1:4]))
            self.goal()

    def track(self):
        self.rig.aim(self.rig.arm.command + 0.1)
        self.rig.run(self.rng.choice(GAPS))
        self.goal()

    def limit(self):
        scales = self.rng.choice([0.5, 1.0], 2).tolist()
        self.rig.configure(max_jerk=self.jerk, speed_scale=scales[0], acceleration_scale=scales[1])

    def line(self):
        pose = tool(self.rig.arm.command) + np.r_[0, 0, 0, 0, self.rng.uniform(-0.05, 0.05, 3)]
        self.moves.append((self.rig.start(to_pose(pose, straight=True, tool_speed=0.3)), pose))

    def cancel(self):
        self.moves[-1][0].cancel()
        self._check_stop()

    def stop(self):
        self.rig.controller.stop()
        self._check_stop()

    def pause(self):
        self.rig.controller.pause(True)
        self._check_stop()
        self.rig.controller.pause(False)

    def hiccup(self):
        self.rig.controller.pause(True)
        self.rig.run(self.rng.choice(GAPS[1:4]))
        self.rig.controller.pause(False)

    def stall(self):
        self.rig.wait(self.rng.choice([0.05, 0.3]))

    def scene(self):
        """An obstacle that is out of reach moves at 30 Hz."""
        for _ in range(8):
            self.rig.scene.add_sphere("far", self.rng.uniform(3.0, 4.0, 3), 0.1)
            self.rig.run(0.03)

    def _check_stop(self):
        if self.rng.random() < 0.5:  # Otherwise the next event interrupts the stop.
            self.rig.run(STOP_TIME)
            assert not self.rig.speeds()[-4:].any(), self.log

    def run(self):
        rig = self.rig
        for event in ["goal", *self.rng.choice(self.EVENTS, 5).tolist()]:
            self.log.append(f"{event} {rig.now:.3f}")
            getattr(self, event)()
            rig.run(self.rng.choice(GAPS))
        self._finish()
        move, pose = self.moves[-1]
        ended_at = rig.arm.command
        rig.run(0.1)
        assert abs(rig.arm.command - ended_at).max() < 1e-9, self.log
        if move.outcome == Outcome.SUCCEEDED:
            assert np.linalg.norm(tool(rig.arm.command)[4:] - pose[4:]) < 1e-3, self.log
        self._judge()

    def _finish(self):
        self.rig.until(lambda: all(each.is_over for each, _ in self.moves), 15.0)

    def _judge(self):
        rig = self.rig
        for each, _ in self.moves:
            assert each.outcome not in (Outcome.FAULT, Outcome.BLOCKED), (each.sentence, self.log)
        speed, acceleration = rig.peaks()
        assert speed <= 1.02 * self.factor, (speed, self.log)
        is_braked_by_driver = any(goal.status == "canceled" for goal in rig.goals)
        assert not (is_braked_by_driver and self.kind.reports), self.log
        starts_from_noise = rig.noise and not self.kind.reports
        assert is_braked_by_driver or starts_from_noise or acceleration <= 1.2, self.log


class RoughTrial(Trial):
    """Events that jolt the arm by themselves. It must still not jump, and then take a goal."""

    EVENTS = (*COMMON, "slider", "slider", "inactive", "gone", "obstacle", "noise")
    LAGS = (0.0,)  # A controller that is canceled steps back to an arm that lags.

    def slider(self):
        self.rig.set_factor(self.rng.choice([0.0, 0.2, 1.0]))

    def inactive(self):
        self.rig.parts[-1].active = False
        self.rig.run(self.rng.choice(GAPS))
        self.rig.parts[-1].active = True

    def gone(self):
        self.rig.drivers[0].describe(takes_goals=False)
        self.rig.run(0.1)
        self.rig.drivers[0].describe(takes_goals=True)

    def obstacle(self):
        self.rig.scene.add_sphere("ball", tool(self.q)[4:] + [0, 0, 0.05], 0.04)
        self.rig.run(0.1)
        self.rig.scene.remove("ball")

    def noise(self):
        self.rig.noise = 4e-4 * self.kind.reports  # The others start from the measured state.

    def _check_stop(self):
        pass

    def _finish(self):
        self.rig.set_factor(1.0)
        super()._finish()
        self.goal()
        super()._finish()

    def _judge(self):
        move = self.moves[-1][0]
        assert move.outcome == Outcome.SUCCEEDED, (move.sentence, self.log)
        steps = abs(self.rig.arm.rates(1)) / self.rig.speed
        assert steps.max() <= 1.02, (steps.max(), self.log)


@pytest.mark.parametrize(("trial", "seeds"), [(Trial, 20), (RoughTrial, 5)])
def test_any_sequence_of_events_keeps_the_limits_and_ends(trial, seeds):
    for seed in range(seeds):
        trial(seed).run()
