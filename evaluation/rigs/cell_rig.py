"""A fleet that shares a cell, with a model of joint_trajectory_controller for each arm."""

import functools
import math
from concurrent.futures import Future

import numpy as np

import mink_warp_ros as mw
from evaluation.oracles.arms import Arm, least_distance
from evaluation.oracles.drivers import Goal, Scaled
from evaluation.rigs.cycle_rig import PERIOD, Workers
from evaluation.rigs.ticking import Ticking
from mink_warp_ros.control.cell.cell import Cell
from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.drivers.driver import NOTICE, Answer
from mink_warp_ros.control.moves import goal as moves
from mink_warp_ros.control.scene.shared_parts import SharedParts
from mink_warp_ros.control.settings import Settings

NAMES = "abcd"
FINGER_SPEED = 0.1  # m/s


def round_a_point(count, radius):
    """Base poses on a circle about the origin, each facing that."""
    angles = math.tau * np.arange(count) / count
    return np.array(
        [
            [
                math.cos(a / 2),
                0,
                0,
                math.sin(a / 2),
                -radius * math.cos(a),
                -radius * math.sin(a),
                0,
            ]
            for a in angles
        ]
    )


class CellRig(Ticking):
    """The rig stands in for the node. Call `reset` first.

    Attributes:
        arms: The controllers' models. Setting the `factor` of one moves its speed slider.
        silent: The robots whose joint states do not arrive.
        stops: For each robot, the position at which a part stalls its closing gripper.
        path: The (robots, nq) true configurations after each tick.
        sentences: For each robot, the different statuses that it has had.
    """

    def __init__(self, robot_model, scene, bases, rate=200, wiring=(), **settings):
        self.robot_model, self.scene, self.bases = robot_model, scene, np.array(bases, float)
        self.now, self.rng, self.workers = 100.0, np.random.default_rng(0), Workers()
        self._rate, self._settings = rate, {"planning_timeout": 60.0} | settings
        self.robots = range(len(bases))
        self.controller = controller = Controller(
            robot_model,
            len(bases),
            Settings(**self._settings),
            lambda: self.now,
            wiring=wiring,
            scene=scene,
        )
        controller.join(Cell(), NAMES[: len(bases)], self.bases)
        self.parts = SharedParts(scene, self.bases, controller.measured_qpos)
        self.moves = controller.enable_moves(self.workers)
        self.moves.edit_scene = self._edit
        self._drivers = [drivers[0] for drivers in controller.roster.arms]
        self.arms, self._open = [], {}
        self.judged = [Arm(robot_model.model, base) for base in self.bases]

    def reset(self, starts, goals=False, lag=0.0, reports=False, **settings):
        """At rest at these joint positions. With `goals`, moves leave by an action."""
        controller = self.controller
        controller.stop()
        controller.pause(True)
        self.silent, self.workers.delay, self.noise = set(), 0.0, 0.0
        if self.arms:
            for arm in self.arms:
                arm.factor = 1.0
            self.until(lambda: not controller.is_moving())
            self.run(0.45, step=0.05)
        self.others = np.tile(self.robot_model.default_qpos(), (len(starts), 1))
        self.arms = [Scaled(q, self.now, self._rate, lag=lag, from_desired=True) for q in starts]
        self.by_action, self._grips, self.stops = goals, {}, [0.0] * len(starts)
        for grippers in controller.roster.grippers:
            for driver in grippers.values():
                driver.describe(takes_goals=True)
        self._reports, self._open = reports or goals, {}
        for driver, arm in zip(self._drivers, self.arms):
            driver.describe(reports=False, has_slider=False)
            driver.describe(
                takes_goals=goals,
                reports=self._reports,
                notice=NOTICE,
                period=arm.period * self._reports,
            )
            driver.delays.clear()
        controller.configure(Settings(**(self._settings | settings)))
        self.path, self.sentences = [], [[] for _ in self.robots]
        self.run(1.3, step=0.05)
        controller.pause(False)
        self.run(0.05)
        self.path, self.sentences = [], [[] for _ in self.robots]
        return self

    def q(self, robot):
        """The true configuration."""
        return self.robot_model.group.configurations(
            self.arms[robot].position[None], self.others[robot]
        )[0]

    def start(self, robot, *segments, **options):
        return self.moves.start(robot, self.goal(*segments, **options), self.controller.now())

    def goal(self, *segments, **options):
        """An array stands for a way to those joint positions."""
        joints = self.robot_model.joints
        segments = [
            mw.ToJoints(dict(zip(joints, each.tolist()))) if isinstance(each, np.ndarray) else each
            for each in segments
        ]
        return moves.Goal(segments, **options)

    def finish(self, *started, seconds=30.0):
        self.until(lambda: all(move.is_over for move in started), seconds)
        return [move.outcome for move in started]

    def least_distance(self, since=0):
        """Of any two arms, from that tick on."""
        return least_distance(self.judged, self.path[since:])

    def statuses(self):
        return [self.controller.status(robot) for robot in self.robots]

    def tick(self, step=None):
        controller = self.controller
        self.now = round(self.now + (step or PERIOD * self.rng.uniform(0.8, 1.2)), 6)
        for arm in self.arms:
            arm.run_until(self.now)
        for robot, ticket in self._grips.items():
            if ticket.is_open:
                self._move_fingers(robot, ticket)
        self.path.append([self.q(robot) for robot in self.robots])
        self._read()
        self.workers.run(self.now)
        controller.tick()
        controller.assess()
        for robot, said in enumerate(self.sentences):
            if (status := controller.status(robot)) not in said[-1:]:
                said.append(status)
        for robot, curve in controller.commands().items():
            stamp, knots = self.now - controller.time + curve.times[0], curve.knots.swapaxes(0, 1)
            self.arms[robot].deliver(self.now + 3e-4, stamp, curve.times - curve.times[0], *knots)
        while controller.roster.outbox:
            self._send(controller.roster.outbox.popleft())

    def _read(self):
        controller, needed = self.controller, self.robot_model.needed
        for robot, (driver, arm, q) in enumerate(zip(self._drivers, self.arms, self.path[-1])):
            if robot not in self.silent:
                q = q + self.rng.uniform(-self.noise, self.noise, len(q)) if self.noise else q
                controller.set_joint_states(
                    robot, [*needed], q[[*needed.values()]].tolist(), self.now
                )
            stamp = round(1e9 * arm.stamp)
            if self._reports and not (driver.sample and driver.sample.stamp == stamp):
                states = np.array([arm.command, *arm.reference])
                driver.hear(controller.now() - self.now + arm.stamp, stamp, 0.0, states, arm.factor)
        for ticket, goal in list(self._open.items()):
            if goal.status == "active" and ticket.answer is Answer.PENDING:
                ticket.answer = Answer.ACCEPTED
            elif goal.status not in ("sent", "active"):
                ticket.answer, ticket.detail = Answer[goal.status.upper()], goal.error
                del self._open[ticket]

    def _move_fingers(self, robot, ticket):
        tree, q, goal = self.robot_model.tree, self.others[robot], ticket.trajectory.knots.item(0)
        at, step = tree.named(ticket.driver.wiring.joints[0]).qpos, FINGER_SPEED * PERIOD
        if ticket.is_withdrawn:
            ticket.answer = Answer.CANCELED
            return
        q[at] = np.clip(max(goal, self.stops[robot]), q[at] - step, q[at] + step)
        q[:] = tree.couple(q.tolist())
        if q[at] == max(goal, self.stops[robot]):
            ticket.answer, ticket.has_stalled = Answer.SUCCEEDED, q[at] != goal

    def _send(self, ticket):
        if ticket.driver.wiring.is_gripper:
            if not ticket.is_withdrawn:
                owned = [ticket.driver in own.values() for own in self.controller.roster.grippers]
                ticket.answer, self._grips[owned.index(True)] = Answer.ACCEPTED, ticket
        elif ticket.is_withdrawn and ticket in self._open:
            self._open[ticket].wants_cancel = True
        elif not ticket.is_withdrawn:
            curve, arrival = (
                ticket.trajectory,
                self.now + 3e-4 + ticket.leaves_at - self.controller.time,
            )
            self._open[ticket] = Goal(1e-9 * ticket.stamp, curve.times, *curve.knots.swapaxes(0, 1))
            self.arms[self._drivers.index(ticket.driver)].submit(arrival, self._open[ticket])

    def _edit(self, robot, step, q):
        if isinstance(step, mw.Attach):
            self.parts.attach(step.part, robot, step.link, q, step.touching)
        else:
            self.parts.detach(step.part, robot, q)
        (done := Future()).set_result(step)
        return done


@functools.cache
def built_in_pair():
    """Two built-in arms that face each other, 0.9 m apart."""
    from evaluation.rigs.cycle_rig import ARM, robot_model

    return CellRig(robot_model(), mw.CollisionScene(ARM, margin=0.02), round_a_point(2, 0.45))
