"""A Panda that runs sequences with a model of its gripper, cycle by cycle.

The rig keeps its own account of where the part truly is, by MuJoCo's kinematics.
"""

import functools

import numpy as np

import mink_warp_ros as mw
from evaluation.oracles.collisions import Judge, load
from evaluation.oracles.judge import frame_pose
from evaluation.rigs.cycle_rig import PERIOD
from evaluation.rigs.driver_rig import DriverRig
from mink_warp_ros.control.drivers.driver import Answer
from mink_warp_ros.control.drivers.wiring import Wiring
from mink_warp_ros.control.moves.goal import Goal
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.scene.editor import SceneEditor
from mink_warp_ros.control.scene.holding import change_hold
from mink_warp_ros.control.scene.placement import Placement

TOOL, HAND, FINGER = "panda_hand_tcp", "panda_hand", "panda_finger_joint1"
FINGERS = ["panda_leftfinger", "panda_rightfinger"]
HOME = np.array([0.0, -0.785, 0.0, -2.356, 0.0, 1.571, 0.785])
OPEN, FINGER_SPEED = 0.04, 0.1  # m and m/s
PART = np.array([0.02, 0.02, 0.04])  # half sizes
TABLE = "box", (1, 0, 0, 0, 0.55, 0.0, 0.1), (0.2, 0.6, 0.1)
PICK, PLACE = (np.array([1, 0, 0, 0, 0.5, y, 0.2 + PART[2]]) for y in (-0.3, 0.3))
CLOSE, RELEASE = 3, 8  # the indices of those grips in `cycle`


def raised(pose, dz):
    return pose + np.eye(7)[6] * dz


def cycle(edits_first=False):
    """A pick and place. The first of its grasps is out of reach."""
    grasps = [[0, 1, 0, 0, 2.0, 0.0, 0.5], [0, 1, 0, 0, *raised(PICK, 0.12)[4:]]]
    take = [mw.Grip({FINGER: 0.0}), mw.Attach("part", HAND, FINGERS)]
    leave = [mw.Grip({FINGER: OPEN}), mw.Detach("part")]
    order = slice(None, None, -1 if edits_first else 1)
    segments = [
        mw.Grip({FINGER: OPEN}),
        mw.ToPose({TOOL: grasps}, blend=0.04),
        mw.Line(along_tool={TOOL: (0, 0, 0.1)}, speed=0.25),
        *take[order],
        mw.Line(shift={TOOL: (0, 0, 0.12)}, speed=0.25, blend=0.04),
        mw.ToPose(raised(PLACE, 0.1), part="part", blend=0.04),
        mw.Line(PLACE, part="part", speed=0.25),
        *leave[order],
        mw.Line(along_tool={TOOL: (0, 0, -0.1)}, speed=0.25, blend=0.04),
        mw.ToJoints({f"panda_joint{i}": x for i, x in enumerate(HOME, 1)}),
    ]
    return Goal(segments)


def let_edit(rig):
    """Lets a rig's sequences edit its scene, as the node does."""
    editor = SceneEditor(rig.scene, rig.controller, rig.workers)
    rig.moves.edit_scene = functools.partial(change_hold, Placement(editor, None, None))


class SequenceRig(DriverRig):
    """The fingers stall on the part, and then hold it until they open.

    Attributes:
        part: Its true pose: in the world or, while it `is_held`, in the hand.
        obeys_cancel: Whether the gripper stops for a cancel.
        is_jammed: Whether it stalls wherever it is.
        record: For each tick, the whole q and the part's true pose, and whether it is held.
    """

    def __init__(self, move_output):
        self.model = load("Panda")
        arm, hand = RobotModel(self.model, [TOOL]), Wiring("hand", (FINGER,), True)
        super().__init__((hand,), move_output, arm, HOME)
        let_edit(self)

    def reset(self, q=HOME, **options):
        self.others, self.grips, self.record = {FINGER: 0.01}, [], []
        self.part, self.is_held, self.obeys_cancel, self.is_jammed = PICK, False, True, False
        self.controller.roster.grippers[0][FINGER].describe(takes_goals=True)
        super().reset(q, **options)
        self.scene.add_box("table", *TABLE[1:])
        self.scene.add_box("part", PICK, PART)
        self.record = []
        return self

    def qpos(self):
        return np.r_[self.arm.position, [self.others[FINGER]] * 2]

    def link(self, name=HAND):
        return mw.SE3(frame_pose(self.model, name, self.qpos()))

    def true_part(self):
        """The part's pose in the world."""
        return (self.link() @ mw.SE3(self.part)).wxyz_xyz if self.is_held else self.part

    def believed_part(self):
        """The link that holds the part and its pose in the world, as the scene has them."""
        link, pose = self.scene.placement("part")
        return link, (self.link(link) @ mw.SE3(np.array(pose))).wxyz_xyz if link else np.array(pose)

    def least_distance(self):
        """Of the robot from itself and from everything but the part."""
        others = {name: each for name, each in self.scene.obstacles.items() if name != "part"}
        return Judge(self.model, others).least(q for q, *_ in self.record[::2])

    def read(self):
        if self.grips and (ticket := self.grips[-1]).is_open:
            self._move_fingers(ticket)
        self.record.append((self.qpos(), self.true_part(), self.is_held))
        super().read()

    def _move_fingers(self, ticket):
        if ticket.is_withdrawn and self.obeys_cancel:
            ticket.answer = Answer.CANCELED
            return
        here, goal = self.others[FINGER], ticket.trajectory.knots.item(0)
        step = np.clip(goal - here, -FINGER_SPEED * PERIOD, FINGER_SPEED * PERIOD)
        is_between = np.linalg.norm(self.link(TOOL).wxyz_xyz[4:] - self.true_part()[4:]) < 0.04
        if self.is_jammed or (is_between and here + step < PART[1]):
            ticket.answer, ticket.has_stalled = Answer.ABORTED, True
            if not (self.is_jammed or self.is_held):
                self.others[FINGER], self.is_held = PART[1], True
                self.part = (self.link().inverse() @ mw.SE3(self.part)).wxyz_xyz
            return
        self.others[FINGER] = here + step
        if self.is_held and here + step > PART[1] + 1.5e-3:  # The pads are soft.
            self.part, self.is_held = self.true_part(), False
        if abs(goal - here - step) < 1e-9:
            ticket.answer = Answer.SUCCEEDED

    def _send(self, ticket, arrival):
        if not ticket.driver.wiring.is_gripper:
            super()._send(ticket, arrival)
        elif not ticket.is_withdrawn:
            ticket.answer = Answer.ACCEPTED
            self.grips.append(ticket)


shared_rig = functools.cache(SequenceRig)
