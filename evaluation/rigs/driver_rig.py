"""Moves on models of makers' drivers, cycle by cycle. The rig stands in for `nodes/drivers`."""

import functools

import numpy as np

import mink_warp_ros as mw
from evaluation.oracles.drivers import Goal, StockController
from evaluation.rigs.cycle_rig import JOINTS, PERIOD, Workers, robot_model
from evaluation.rigs.move_rig import LEFT, PATIENT, MoveRig
from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.drivers.driver import NOTICE, Answer
from mink_warp_ros.control.drivers.wiring import Wiring
from mink_warp_ros.control.settings import Settings

TWO_CONTROLLERS = (Wiring("rail", tuple(JOINTS[:1])), Wiring("arm", tuple(JOINTS[:0:-1])))


class Parts:
    """Several controllers, seen as the one arm that they run."""

    def __init__(self, parts, columns):
        self._parts, self._order = parts, np.argsort(np.concatenate(columns))
        self.period = parts[0].period

    @property
    def periods(self):
        return self._parts[0].periods

    def __getattr__(self, name):
        return np.hstack([getattr(part, name) for part in self._parts])[..., self._order]

    rates, peaks = StockController.rates, StockController.peaks


class DriverRig(MoveRig):
    """The built-in arm, with a model for each controller in `parts`.

    Attributes:
        delivery: Seconds that a goal takes, and `jitter` at most more.
        factor_jitter: Likewise for a message on `speed_scaling_input`, which is a few bytes.
        state_period: Seconds between two new joint states. `restamp_period` is that of messages.
        answer_delay: Seconds that the result of a goal takes.
        noise: The most rad by which a joint state is wrong.
        streamed: How many messages have gone out on a controller's topic.
    """

    def __init__(self, wiring=(), move_output="auto", arm=None, start=LEFT, collisions=True):
        self.robot_model = arm or robot_model()
        self.scene = mw.CollisionScene(self.robot_model.model, margin=0.02) if collisions else None
        self.now, self.rng, self.workers = 100.0, np.random.default_rng(0), Workers()
        self.controller = Controller(
            self.robot_model,
            1,
            Settings(),
            lambda: self.now,
            wiring=wiring,
            move_output=move_output,
            scene=self.scene,
        )
        self.moves = self.controller.enable_moves(self.workers)
        self.drivers = self.controller.roster.arms[0]
        self.others = {}  # The positions of joints that no trajectory controller runs.
        self._open, self._ended_at, self.parts, self._overheard = {}, {}, [], []
        self.reset(start)

    def reset(self, q=LEFT, kind=StockController, judge=None, **settings):
        """At rest at q, in an empty scene, with new controllers."""
        self.controller.stop()
        self.controller.pause(True)
        self.delivery, self.jitter, self.workers.delay = 3e-4, 0.0, 0.0
        self.answer_delay = self.noise = self.factor_jitter = 0.0
        self.state_period = self.restamp_period = self._sampled_at = self._stamped_at = 0.0
        self.sentences, self.streamed = [], 0
        for part in self.parts:
            part.factor = part.slider = 1.0
        if self.parts:
            self.until(lambda: not self.controller.is_moving())
            self.run(0.45)
        self._overheard = []
        for name in list(self.scene.obstacles) if self.scene else ():
            self.scene.remove(name)
        columns = [driver.columns for driver in self.drivers]
        self.parts = [kind(np.array(q)[each], self.now, **(judge or {})) for each in columns]
        self.arm = self.parts[0] if len(columns) == 1 else Parts(self.parts, columns)
        for driver, part in zip(self.drivers, self.parts):
            driver.describe(reports=False, has_slider=False)
            driver.describe(
                takes_goals=True,
                reports=part.reports,
                has_slider=part.has_slider,
                takes_factor=part.takes_factor,
                refusal="" if part.takes_stream else "takes only whole trajectories",
                notice=NOTICE,
                period=part.period * part.reports,
            )
            driver.delays.clear()
            driver.scaling.publish = functools.partial(self._publish_factor, driver, part)
        self.configure(**(PATIENT | settings))
        self.speed, self.acceleration = np.array(self.controller.limits[2:])
        self.run(1.3)
        self.controller.pause(False)
        self.run(0.02)
        self.sentences, self.streamed = [], 0
        return self

    @property
    def goals(self):
        return [goal for part in self.parts for goal in part.goals]

    def set_factor(self, factor):
        """Moves the operator's slider."""
        for driver, part in zip(self.drivers, self.parts):
            if part.takes_factor:
                self._publish_factor(driver, part, factor)
            else:
                setattr(part, "slider" if part.has_slider else "factor", factor)

    def _publish_factor(self, driver, part, factor):
        part.scale(self.now + 3e-4 + self.rng.uniform(0, self.factor_jitter), factor)
        self._overheard.append((driver, factor))

    def run(self, seconds, each=None):
        """Reports are read once in a tick, or in every cycle while a driver waits for them."""
        end = self.now + seconds
        while self.now < end:
            tick_at = self.now + PERIOD * self.rng.uniform(0.8, 1.2)
            while any(driver.scaling.is_awaited for driver in self.drivers):
                reported_at = self.parts[0].time + self.arm.period + StockController.UPDATE_TIME
                if reported_at >= tick_at:
                    break
                self.wait(reported_at - self.now)
                self._read_reports()
            self.wait(tick_at - self.now)
            self.read()
            if each:
                each()
            self.tick()

    def wait(self, seconds):
        self.now = round(self.now + seconds, 6)
        for part in self.parts:
            part.run_until(self.now)

    def read(self):
        if self.now >= self._sampled_at + self.state_period - PERIOD / 2:
            self._sampled_at, self._sample = self.now, self.arm.position
            if self.noise:
                self._sample = self._sample + self.noise * self.rng.uniform(
                    -1, 1, len(self._sample)
                )
        if self.now >= self._stamped_at + (self.restamp_period or self.state_period) - PERIOD / 2:
            self._stamped_at = self.now
            names, positions = [*self.robot_model.joints, *self.others], self.others.values()
            self.controller.set_joint_states(0, names, [*self._sample, *positions], self.now)
        self._read_reports()
        for ticket, goal in list(self._open.items()):
            if goal.status not in ("sent", "rejected") and ticket.answer is Answer.PENDING:
                ticket.answer = Answer.ACCEPTED
            if goal.status in ("sent", "active"):
                continue
            if self.now >= self._ended_at.setdefault(ticket, self.now) + self.answer_delay:
                ticket.answer, ticket.detail = Answer[goal.status.upper()], goal.error
                del self._open[ticket], self._ended_at[ticket]

    def _read_reports(self):
        now, overheard, self._overheard = self.controller.now(), self._overheard, []
        for driver, factor in overheard:
            driver.scaling.overhear(now, factor)
        for driver, part in zip(self.drivers, self.parts):
            if part.has_slider:
                driver.set_slider(part.slider)
            stamp = round(1e9 * part.stamp)
            if (
                part.reports
                and part.active
                and not (driver.sample and driver.sample.stamp == stamp)
            ):
                states = np.array([part.command, *part.reference])
                factor = 1.0 if part.has_slider else part.factor
                # As if it had come at once, at the cycle's time.
                driver.hear(now - self.now + part.stamp, stamp, 0.0, states, factor)

    def tick(self):
        controller = self.controller
        self.workers.run(self.now)
        controller.tick()
        controller.assess()
        self.sentences.append(controller.status(0)[1])
        arrival = self.now + self.delivery + self.rng.uniform(0, self.jitter)
        for curve in controller.commands().values():
            self.streamed += 1
            stamp = self.now - controller.time + curve.times[0]
            for driver, part in zip(self.drivers, self.parts):
                knots = curve.knots[..., driver.columns].swapaxes(0, 1)
                if part.takes_stream:
                    part.deliver(arrival, stamp, curve.times - curve.times[0], *knots)
        while controller.roster.outbox:
            self._send(controller.roster.outbox.popleft(), arrival)

    def _send(self, ticket, arrival):
        if ticket.is_withdrawn and ticket in self._open:
            self._open[ticket].wants_cancel = True
        elif not ticket.is_withdrawn:
            curve = ticket.trajectory
            arrival += ticket.leaves_at - self.controller.time
            self._open[ticket] = Goal(1e-9 * ticket.stamp, curve.times, *curve.knots.swapaxes(0, 1))
            self.parts[self.drivers.index(ticket.driver)].submit(arrival, self._open[ticket])


shared_rig = functools.cache(DriverRig)
