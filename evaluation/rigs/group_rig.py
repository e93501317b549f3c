"""The groups of one model, with a model of joint_trajectory_controller for each set of joints."""

import copy
import functools
from pathlib import Path

import numpy as np

import mink_warp_ros as mw
from evaluation.oracles.arms import Arm, least_distance
from evaluation.oracles.drivers import Goal, Scaled
from evaluation.oracles.judge import frame_pose
from evaluation.rigs.cycle_rig import PERIOD, Workers
from evaluation.rigs.ticking import Ticking
from mink_warp_ros.control.cell.cell import Cell
from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.drivers.driver import NOTICE, Answer
from mink_warp_ros.control.drivers.wiring import Wiring
from mink_warp_ros.control.groups.layout import Layout
from mink_warp_ros.control.groups.team import Team
from mink_warp_ros.control.moves import goal as moves
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.scene.editor import SceneEditor
from mink_warp_ros.control.scene.holding import change_hold
from mink_warp_ros.control.scene.placement import Placement
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.transforms import IDENTITY

DUAL_ARM = Path(__file__).parents[2] / "config" / "dual_arm.urdf.xacro"


def judged_arm(model, bodies):
    """The judge's copy of some links of a model."""
    only = copy.copy(model)
    others = ~np.isin(model.geom_bodyid, list(bodies))
    only.geom_contype[others] = only.geom_conaffinity[others] = 0
    return Arm(only, IDENTITY)


class GroupRig(Ticking):
    """The rig stands in for the node. Call `reset` first.

    Args:
        runs: The joints of each trajectory controller.
        groups: For each, its frame and the names of its trajectory controllers.
        grippers: Pairs of a group and its gripper's joint. A gripper is there after one tick.

    Attributes:
        drives: The models of those controllers. Setting the `factor` of one moves its slider.
        silent: Those whose joint states do not arrive.
        path: The true configuration after each tick.
        senders: For each tick and trajectory controller, the groups that sent it something.
        said: For each group, the different statuses that it has had.
    """

    def __init__(self, model, runs, groups, grippers=(), **scene_options):
        self.model, self._runs, self._tree = model, runs, Joints(model)
        self.now, self.rng, self.workers = 100.0, np.random.default_rng(0), Workers()
        self.scene = mw.CollisionScene(model, margin=0.02, **scene_options)
        joints = {name: sum(map(runs.get, own), ()) for name, (_, own) in groups.items()}
        self.layout = layout = Layout(self._tree, joints)
        self.controllers = {
            name: Controller(
                RobotModel(model, [frame], joints[name], foreign=layout.foreign[name]),
                1,
                Settings(planning_timeout=60.0),
                lambda: self.now,
                wiring=[Wiring(each, runs[each]) for each in own]
                + [Wiring(joint, (joint,), True) for group, joint in grippers if group == name],
                scene=self.scene,
            )
            for name, (frame, own) in groups.items()
        }
        first, *others = self.controllers.values()
        placement = Placement(SceneEditor(self.scene, first, self.workers, others), None, None)
        self.team = Team(layout, self.controllers, placement, Cell(), np.array([IDENTITY]))
        for name, controller in self.controllers.items():
            edit = functools.partial(change_hold, placement, hands=self.team.hands[name])
            controller.enable_moves(self.workers).edit_scene = edit
        self._entries = {
            name: [self._tree.named(joint).qpos for joint in own] for name, own in runs.items()
        }
        self.drives = {}

    def reset(self, q, goals=False, lag=0.0):
        """At rest at q, in an empty scene. With `goals`, moves leave by the controllers' action."""
        controllers = self.controllers.values()
        for controller in controllers:
            controller.stop()
            controller.pause(True)
        self.silent, self.workers.delay = set(), 0.0
        if self.drives:
            for drive in self.drives.values():
                drive.factor = 1.0
            self.until(lambda: not any(controller.is_moving() for controller in controllers))
            self.run(0.45, step=0.05)
        for name in list(self.scene.obstacles):
            self.scene.remove(name)
        self._q, self._goals, self._open = np.array(q, float), goals, {}
        self.drives = {
            name: Scaled(self._q[entries], self.now, 200, lag=lag, from_desired=True)
            for name, entries in self._entries.items()
        }
        for driver in (each for controller in controllers for each in controller.roster.arms[0]):
            driver.describe(reports=False)
            driver.describe(takes_goals=goals, reports=goals, notice=NOTICE, period=goals / 200)
            driver.delays.clear()
        for controller in controllers:
            for driver in controller.roster.grippers[0].values():
                driver.describe(takes_goals=True)
        self._forget()
        self.run(1.3, step=0.05)
        for controller in controllers:
            controller.pause(False)
        self.run(0.05)
        self._forget()
        return self

    def q(self):
        """The true configuration."""
        for name, drive in self.drives.items():
            self._q[self._entries[name]] = drive.position
        return np.array(self._tree.couple(self._q.tolist()))

    def pose(self, group, q=None):
        frame = self.controllers[group].robot_model.frames[0]
        return frame_pose(self.model, frame, self.q() if q is None else q)

    def start(self, group, *segments, **options):
        """Starts a move. A whole configuration stands for a way to the group's part of that."""
        controller = self.controllers[group]
        robot_model = controller.robot_model
        segments = [
            mw.ToJoints(dict(zip(robot_model.joints, each[robot_model.addresses].tolist())))
            if isinstance(each, np.ndarray)
            else each
            for each in segments
        ]
        return controller.moves.start(0, moves.Goal(segments, **options), controller.now())

    def finish(self, *started, seconds=40.0):
        self.until(lambda: all(move.is_over for move in started), seconds)
        return [move.outcome for move in started]

    def status(self, group):
        return self.controllers[group].status(0)

    def travel(self, drive, since=0):
        """The most that a joint of one trajectory controller has moved, from that tick on."""
        return np.ptp(np.array(self.path[since:])[:, self._entries[drive]], axis=0).max()

    def least_distance(self, a, b):
        """Of the links of two groups that are not coupled."""
        arms = [judged_arm(self.model, self.layout.moved[name]) for name in (a, b)]
        return least_distance(arms, [(q, q) for q in self.path])

    def statuses(self):
        return [*map(self.status, self.controllers)]

    def tick(self, step=None):
        self.now = round(self.now + (step or PERIOD * self.rng.uniform(0.8, 1.2)), 6)
        for drive in self.drives.values():
            drive.run_until(self.now)
        self.path.append(q := self.q())
        self.senders.append({name: set() for name in self.drives})
        unheard = {joint for name in self.silent for joint in self._runs[name]}
        heard = [joint for joint in self._tree.independent(None) if joint.name not in unheard]
        states = [joint.name for joint in heard], [q[joint.qpos] for joint in heard]
        self._read_answers()
        self.workers.run(self.now)
        for name, controller in self.controllers.items():
            controller.set_joint_states(0, *states, self.now)
            self._read_reports(controller)
            controller.tick()
            controller.assess()
            self._send(name, controller)
            self.team.update()
            if (status := controller.status(0)) not in self.said[name][-1:]:
                self.said[name].append(status)

    def _forget(self):
        self.path, self.senders, self.said = [], [], {name: [] for name in self.controllers}

    def _read_reports(self, controller):
        for driver in controller.roster.arms[0] if self._goals else ():
            drive = self.drives[driver.wiring.name]
            stamp, at = round(1e9 * drive.stamp), controller.now() - self.now + drive.stamp
            if not (driver.sample and driver.sample.stamp == stamp):
                states = np.array([drive.command, *drive.reference])
                driver.hear(at, stamp, 0.0, states, drive.factor)

    def _read_answers(self):
        for ticket, goal in list(self._open.items()):
            if goal.status == "active" and ticket.answer is Answer.PENDING:
                ticket.answer = Answer.ACCEPTED
            elif goal.status not in ("sent", "active"):
                ticket.answer, ticket.detail = Answer[goal.status.upper()], goal.error
                del self._open[ticket]

    def _send(self, group, controller):
        epoch, arrival = self.now - controller.time, self.now + 3e-4
        for curve in controller.commands().values():
            for driver in controller.roster.arms[0]:
                name, knots = driver.wiring.name, curve.knots[..., driver.columns].swapaxes(0, 1)
                start = curve.times[0]
                self.drives[name].deliver(arrival, epoch + start, curve.times - start, *knots)
                self.senders[-1][name].add(group)
        while controller.roster.outbox:
            ticket = controller.roster.outbox.popleft()
            name, curve = ticket.driver.wiring.name, ticket.trajectory
            if ticket.driver.wiring.is_gripper:
                if not ticket.is_withdrawn:
                    self._q[self._tree.named(name).qpos] = curve.knots.item(0)
                    ticket.answer = Answer.SUCCEEDED
            elif ticket.is_withdrawn and ticket in self._open:
                self._open[ticket].wants_cancel = True
            elif not ticket.is_withdrawn:
                goal = Goal(1e-9 * ticket.stamp, curve.times, *curve.knots.swapaxes(0, 1))
                self._open[ticket] = goal
                self.drives[name].submit(epoch + ticket.leaves_at + 3e-4, goal)
                self.senders[-1][name].add(group)


@functools.cache
def dual_arm_rig():
    """The example robot: each arm alone, the waist alone, and the left arm with the waist."""
    model = mw.load_model(DUAL_ARM)
    names = [joint.name for joint in Joints(model)]
    runs = {
        part: tuple(name for name in names if name.startswith(part))
        for part in ("waist", "left", "right")
    }
    groups = {
        "left": ("left_hand", ["left"]),
        "right": ("right_hand", ["right"]),
        "waist": ("waist_link", ["waist"]),
        "reach": ("left_hand", ["waist", "left"]),
    }
    return GroupRig(model, runs, groups)
