"""Moves through clutter that the arm knows only from the depth camera at its tool.

The judge keeps its own record of what was seen: the true place of every pixel that had a reading.
"""

from typing import NamedTuple

import mujoco
import numpy as np
from scipy.spatial import KDTree

from evaluation.oracles.collisions import Judge
from evaluation.rigs.cycle_rig import ARM, HOME
from evaluation.rigs.move_rig import to_joints, to_pose, tool
from mink_warp_ros.control.moves.goal import Outcome

FLOOR = "box", (1, 0, 0, 0, 0.0, 0.0, -0.06), (2.0, 2.0, 0.05)
LOOKOUT = np.array([0.0, -0.35, 0.0, -1.45, 0.0, 1.3, 0.785])  # The tool looks down from 0.8 m.
GOAL_CLEARANCE = 0.05  # m between the arm at a goal and the true obstacles, at least
PLANNING_TIME = 0.015  # s by which each plan, proof and frame is held back
STOPPED = 0.05  # rad/s of the fastest joint
_GRAIN = 0.004  # m between the points of the judge's record


class Run(NamedTuple):
    is_obstructed: bool  # whether the straight way in joint space touches an obstacle
    arrived: bool
    to_seen: float  # the least distance from a point that had been seen by then, in m
    touched_anything: bool
    plans: int
    stops: int  # on the way
    sentence: str


class Record:
    """The points that have been seen, each with the count of the arm's cycles at that time."""

    def __init__(self, rig):
        self._rig, self._keys, self._parts = rig, np.zeros(0, np.int64), []

    def add(self, points):
        points = points[abs(points).max(axis=1) < 1.3]
        cells = np.floor(points / _GRAIN).astype(np.int64) + 2**19
        keys, first = np.unique(cells @ [1, 2**20, 2**40], return_index=True)
        known = self._keys.take(self._keys.searchsorted(keys), mode="clip") if self._parts else -1
        if (is_new := known != keys).any():
            self._keys = np.insert(self._keys, self._keys.searchsorted(keys[is_new]), keys[is_new])
            self._parts.append(np.c_[points[first[is_new]], [self._rig.now] * is_new.sum()])

    def least_distance(self, times, rows):
        """Of the moving capsules at each row of q, from the points seen by its time. Up to 0.1."""
        seen, data, least = np.vstack(self._parts), mujoco.MjData(ARM), 0.1
        tree = KDTree(seen[:, :3], balanced_tree=False)
        for time, q in zip(times, rows):
            data.qpos[:] = q
            mujoco.mj_kinematics(ARM, data)
            for geom in np.flatnonzero(ARM.geom_bodyid > 1):
                (radius, half, _), centre = ARM.geom_size[geom], data.geom_xpos[geom]
                near = seen[tree.query_ball_point(centre, radius + half + max(least, 0.0))]
                offsets, axis = near[near[:, 3] <= time, :3] - centre, data.geom_xmat[geom, 2::3]
                offsets -= np.outer((offsets @ axis).clip(-half, half), axis)
                least = min(least, np.linalg.norm(offsets, axis=1).min(initial=1.0) - radius)
        return least


def clutter(rng):
    """A floor, with boxes, posts and balls in front of the arm."""
    obstacles = {"floor": FLOOR}
    for i, angle in enumerate(np.linspace(-1.1, 1.1, 6) + rng.uniform(-0.12, 0.12, 6)):
        x, y = rng.uniform(0.42, 0.65) * np.array([np.cos(angle), np.sin(angle)])
        height, (a, b), turn = (
            rng.uniform(0.06, 0.21),
            rng.uniform(0.025, 0.07, 2),
            rng.uniform(0, 3),
        )
        shape, size, z = [
            ("box", (a, b, height), height),
            ("cylinder", (0.6 * a, height), height),
            ("sphere", (a,), 2 * height - a),
        ][rng.integers(3)]
        obstacles[f"{i}"] = shape, (np.cos(turn), 0, 0, np.sin(turn), x, y, z - 0.01), size
    return obstacles


def run_scene(watched, seed, moves):
    """Yields a `Run` for each move. First the arm looks once from side to side, from above."""
    rig, rng = watched.rig, np.random.default_rng(seed)
    obstacles = clutter(rng)
    watched.show(obstacles)
    watched.mount = None
    rig.reset(LOOKOUT)
    watched.clear()
    record = Record(rig)
    watched.mount, watched.on_frame, watched.rng = "tool", record.add, rng
    rig.workers.delay = PLANNING_TIME
    for angle in (1.2, -1.2):
        rig.finish(rig.start(to_joints(LOOKOUT + angle * np.eye(7)[0])))
    for _ in range(moves):
        goal, first = _goal(rng, obstacles, rig.arm.position), len(rig.arm.commands)
        began, move, courses = rig.now, rig.start(to_pose(tool(goal))), []
        while not move.is_over:
            rig.run(0.001)
            courses += [move.course] * (move.course is not (courses or [None])[-1])
            assert rig.now < began + 60.0, rig.sentences[-1]
        rows = rig.arm.commands[first:]
        times = np.linspace(began, rig.now, len(rows))[::4]
        is_moving = np.r_[False, rig.speeds()[first:] > STOPPED]
        error = np.linalg.norm(tool(rig.arm.position)[4:] - tool(goal)[4:])
        yield Run(
            bool(watched.world.least(np.linspace(rows[0], rig.arm.position, 100)) <= 0.0),
            bool(move.outcome == Outcome.SUCCEEDED and error < 2e-3),
            record.least_distance(times, rows[::4]),
            bool(watched.world.least(rows[::4]) <= 0.0),
            len(courses),
            max(int((is_moving[1:] & ~is_moving[:-1]).sum()) - 1, 0),
            move.sentence,
        )


def _goal(rng, obstacles, start):
    """Returns a q with the tool down among the obstacles, well away from where it is."""
    grown = {name: (a, b, np.add(size, GOAL_CLEARANCE)) for name, (a, b, size) in obstacles.items()}
    grown["floor"] = "box", (1, 0, 0, 0, 1.2, 0.0, -0.06), (1.0, 2.0, 0.05 + GOAL_CLEARANCE)
    judge = Judge(ARM, grown)
    while True:
        q = (
            HOME
            + [0, 0.9, 0, 0.2, 0, 0.7, 0]
            + rng.uniform(-1, 1, 7) * [1.2, 0.6, 0.2, 0.6, 0.3, 0.6, 1]
        )
        pose = tool(q)
        points_down = 1 - 2 * (pose[1] ** 2 + pose[2] ** 2) < -0.8
        is_among = pose[6] < 0.3 and 0.38 < np.hypot(*pose[4:6]) < 0.7
        if points_down and is_among and abs(q[0] - start[0]) > 0.5 and judge.least([q]) > 0.005:
            return q
