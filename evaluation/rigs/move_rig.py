"""The built-in arm on moves among obstacles, cycle by cycle. MuJoCo judges the distances."""

import functools

import numpy as np

import mink_warp_ros as mw
from evaluation.oracles.collisions import Judge
from evaluation.oracles.judge import frame_pose
from evaluation.oracles.trajectory_judge import CycleJudge
from evaluation.rigs.cycle_rig import ARM, HOME, JOINTS, CycleRig
from mink_warp_ros.control.moves.goal import GivenTrajectory, Goal, straight_lines
from mink_warp_ros.control.settings import Settings

LEFT, RIGHT = (HOME + np.eye(7)[0] * angle for angle in (1.2, -1.2))
PATIENT = {"planning_timeout": 60.0}  # so that no result depends on the machine's load


def tool(q):
    return frame_pose(ARM, "tool", q)


def to_pose(*poses, straight=False, tool_speed=0.1, **options):
    rows = [{"tool": pose} for pose in poses]
    segments = straight_lines(rows, tool_speed) if straight else [*map(mw.ToPose, rows)]
    return Goal(segments, **options)


def to_joints(q, names=JOINTS, **options):
    return Goal([mw.ToJoints(dict(zip(names, map(float, q))))], **options)


def given(trajectory):
    return Goal([GivenTrajectory(trajectory)])


class MoveRig(CycleRig):
    def __init__(self):
        self.scene = mw.CollisionScene(ARM, margin=0.02)
        super().__init__(scene=self.scene)
        self.moves = self.controller.enable_moves(self.workers)

    def reset(self, q=LEFT, lag=0.0, **settings):
        """At rest at q, in an empty scene, with a new judge."""
        self.controller.stop()
        self.controller.pause(True)
        self.frozen, self.reports, self.delay, self.workers.delay = False, False, 0.0, 0.0
        self.driver.describe(reports=False)
        self.until(lambda: not self.controller.is_moving())
        self.run(0.45)
        for name in list(self.scene.obstacles):
            self.scene.remove(name)
        self.arm = CycleJudge(q, self.now, lag=lag)
        self.configure(**settings)
        self.run(1.3)
        self.controller.pause(False)
        self.run(0.02)
        return self

    def configure(self, **settings):
        self.controller.check(changed := Settings(**(PATIENT | settings)))
        self.controller.configure(changed)

    def start(self, goal):
        return self.moves.start(0, goal, self.controller.now())

    def preview(self, goal):
        """A goal that is only planned, once that is over."""
        self.finish(preview := self.moves.preview(0, goal, self.controller.now()))
        return preview

    def until(self, condition, seconds=30.0):
        end = self.now + seconds
        while not condition():
            self.run(0.001)
            assert self.now < end, self.sentences[-1]

    def finish(self, move):
        self.until(lambda: move.is_over)
        return move.outcome

    def speeds(self):
        """Per cycle, of the fastest joint."""
        return abs(self.arm.rates(1)).max(axis=1)

    def least_distance(self, since=0):
        """To the obstacles that are there now, from that cycle on."""
        return Judge(ARM, self.scene.obstacles).least(self.arm.commands[since::2])


shared_rig = functools.cache(MoveRig)
