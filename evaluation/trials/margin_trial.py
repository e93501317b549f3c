"""Seeded runs of the controller among thin obstacles. MuJoCo and coal judge each pair's margin."""

import bisect
import itertools
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.interpolate import CubicHermiteSpline

import mink_warp_ros as mw
from evaluation.oracles import triangles
from evaluation.oracles.collisions import ROBOTS, Judge, load, random_q
from evaluation.oracles.judge import frame_pose
from evaluation.rigs.cycle_rig import ARM, Workers
from evaluation.rigs.move_rig import to_joints
from mink_warp_ros.collision.snapshot.pair_table import link_gaps
from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.moves.goal import Outcome
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.solvers import SOLVERS

KINDS = ("poses", "joint targets", "twists", "joint jogs", "moves", "moves with tight ends")
MARGIN = 0.02
OWN_MARGINS = (0.004, 0.03)  # of the first two obstacles, from every link
JERKS = (20.0, 100.0, 1000.0)
ACCELERATIONS = (None, 15.0)
PERIOD = 0.01
LEGS = (0.7, 0.3, 0.9)  # seconds for which each of a run's targets or goals lasts
WHOLE_EVERY = 10  # ticks between two messages of a robot that are judged up to their end
FINEST = 1e-3  # s between two judged points
MEASURED = 0.06  # metres, up to which the judge knows a distance
KEPT = 0.8  # of each margin


class Run(NamedTuple):
    share: float  # the least ratio of any pair's distance to its margin
    travel: float  # radians that the busiest joint covered
    arrived: bool  # whether the last move succeeded


class MarginJudge(Judge):
    """Knows each pair's margin. It takes those from the scene, and none of the distances."""

    def __init__(self, scene):
        model = scene.model
        super().__init__(model, scene.obstacles)
        self.model.geom_margin[:] = self.model.body_margin[:] = MEASURED / 2  # A pair's two add up.
        # The copy keeps the order of the geoms, and has the obstacles after those of the world.
        own = np.flatnonzero(model.geom_contype)
        first, count = np.sum(model.geom_bodyid[own] == 0), len(scene.obstacles)
        copy = {geom: i + count * (i >= first) for i, geom in enumerate(own.tolist())}
        self.margins = np.full((self.model.ngeom,) * 2, np.nan)
        with scene.frozen() as snapshot:
            for (a, b), usual in link_gaps(snapshot.robot, snapshot.rules).items():
                self.margins[copy[a], copy[b]] = min(scene.margin, 0.5 * usual)
        for (i, name), geom in itertools.product(enumerate(scene.obstacles, first), copy):
            if model.body_weldid[body := model.geom_bodyid[geom]]:
                self.margins[copy[geom], i] = scene.margin_of(model.body(body).name, name)
        self.margins = np.fmin(self.margins, self.margins.T)
        # A bound on how far any point is from each joint: the links beyond it, and a shape.
        lengths = np.linalg.norm(model.body_pos, axis=1)
        shapes = (model.geom_rbound + np.linalg.norm(model.geom_pos, axis=1))[own].max()
        self._levers = np.array([lengths[body + 1 :].sum() + shapes for body in model.jnt_bodyid])
        # For each geom of the serial arm, how many of the joints carry it. Those move no pair.
        above = model.jnt_bodyid.searchsorted(self.model.geom_bodyid, "right")
        self._above = np.minimum(above, model.njnt - 1).tolist()

    def near(self, q, margins):
        """Each pair within `MEASURED`, with its distance. Inside `margins`, that is coal's."""
        model, data = self.model, self.data
        data.qpos[:] = q
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        for (a, b), distance in zip(data.contact.geom.tolist(), data.contact.dist.tolist()):
            if (margin := margins.item(a, b)) > 0:
                if distance < 0.9 * margin:
                    shapes = (self._shapes[g].on(data, model.geom_bodyid[g]) for g in (a, b))
                    distance = triangles.distance(*shapes)
                yield a, b, distance

    def lowered_to(self, q):
        """The margins, or the distances at q where those are less.

        As for `set_margin`, one side of a pair is a whole link, which may have several geoms.
        """
        margins, bodies = self.margins.copy(), self.model.geom_bodyid
        owners = np.where(bodies > 0, bodies, -np.arange(len(bodies)))  # An obstacle is its own.
        for a, b, distance in self.near(q, self.margins / 0.9):
            pair = np.outer(owners == owners[a], owners == owners[b])
            np.minimum(margins, distance, out=margins, where=pair | pair.T)
        return margins

    def share(self, path, margins):
        """The least ratio of a distance to its margin over rows of q, up to 1.

        Rows are passed over only as far as no pair could fall to `KEPT` of its margin.
        """
        # travels[k]: how far the joints from number k on may have moved any point, up to each row
        moved = np.cumsum(abs(np.diff(path, axis=0, prepend=path[:1])) * self._levers, axis=0)
        travels = np.cumsum(moved[:, ::-1], axis=1).T[::-1].tolist()
        least, row, unseen = 1.0, 0, MEASURED - KEPT * np.nanmax(margins)
        while row < len(path):
            spare = {0: unseen}
            for a, b, distance in self.near(path[row], margins):
                margin, k = margins.item(a, b), min(self._above[a], self._above[b])
                least = min(least, distance / margin)
                spare[k] = min(distance - KEPT * margin, spare.get(k, unseen))
            ends = (bisect.bisect(travels[k], travels[k][row] + x) for k, x in spare.items())
            row = max(row + 1, min(ends))
        return least


class MarginTrial:
    """A fleet in one scene, whose arms do exactly as they are told. Each arm makes one run."""

    def __init__(self, robots, name=None, solvers=tuple(SOLVERS)):
        self.model, self._frame = (load(name), ROBOTS[name][1]) if name else (ARM, "tool")
        self.scene = mw.CollisionScene(self.model, margin=MARGIN)
        self._robot_model, self._now = RobotModel(self.model, [self._frame]), 0.0
        self.controller = Controller(
            self._robot_model,
            robots,
            Settings(),
            lambda: self._now,
            scene=self.scene,
            backends=dict.fromkeys(solvers, {}),
        )
        self._solvers, self._workers, self._robots = solvers, Workers(), range(robots)
        self._moves = self.controller.enable_moves(self._workers)

    def run(self, kind, jerk_limited, seed):
        """One scene, which the seed chooses along with the backend and the limits."""
        self._rng = rng = np.random.default_rng([KINDS.index(kind), jerk_limited, seed])
        self._furnish()
        starts, judge = self._free(len(self._robots)), MarginJudge(self.scene)
        settings = Settings(
            solver=self._solvers[seed % len(self._solvers)],
            max_acceleration=ACCELERATIONS[rng.integers(len(ACCELERATIONS))],
            max_jerk=JERKS[seed % len(JERKS)] if jerk_limited else None,
            max_tracking_error=0,
            twist_timeout=0,
            planning_timeout=60.0,
        )
        self._restart(starts, settings)
        self._sent, margins = [[] for _ in self._robots], [judge.margins] * len(starts)
        if kind == "moves with tight ends":
            ends, starts = zip(*(self._tight_end() for _ in self._robots))
            self._restart(np.array(starts), settings)
            margins = [judge.lowered_to(end) for end in ends]
            arrived = self._move_to(ends) & self._move_to(starts)
        else:
            for seconds in LEGS:
                moves = [self._aim(kind, robot) for robot in self._robots]
                for _ in range(round(seconds / PERIOD)):
                    self._tick(PERIOD * rng.uniform(0.7, 1.3))
            arrived = self._finish(moves) if kind == "moves" else [False] * len(starts)
        return [self._judge(judge, *each) for each in zip(self._robots, margins, arrived)]

    def _furnish(self):
        """Plates 4 mm thick and rods 10 mm thick, where the tool can go."""
        scene, rng = self.scene, self._rng
        for name in list(scene.obstacles):
            scene.remove(name)
        for i, q in enumerate(self._draw(14)):
            pose = np.r_[rng.normal(size=4), frame_pose(self.model, self._frame, q)[4:]]
            pose[4:6] *= max(1.0, 0.35 / np.linalg.norm(pose[4:6]))  # away from the base column
            if i % 2:
                scene.add_box(f"plate {i}", pose, [0.08, 0.08, 0.002])
            else:
                scene.add_capsule(f"rod {i}", pose, 0.005, 0.15)
        bodies = set(self.model.geom_bodyid[self.model.geom_contype > 0].tolist())
        for (name, margin), body in itertools.product(zip(scene.obstacles, OWN_MARGINS), bodies):
            if self.model.body_weldid[body]:
                scene.set_margin(self.model.body(body).name, name, margin)

    def _draw(self, count):
        """Configurations in the middle half of the ranges, and at most 1.5 rad from the middle."""
        middle, rows = self.model.jnt_range.mean(axis=1), random_q(self.model, self._rng, count)
        return middle + (rows - middle) * np.minimum(0.6, 3 / np.ptp(self.model.jnt_range, axis=1))

    def _free(self, count):
        """Configurations that have every margin."""
        rows = self._draw(100 * count + 1000)
        return rows[self.scene.clearance(rows, stretched=True) > 1.01 * MARGIN][:count]

    def _tight_end(self):
        """A configuration that is 0.5 to 5 mm from something, and a free one to come from."""
        while True:
            start, wanted = self._free(1)[0], self._rng.uniform(5e-4, 5e-3)
            way = np.zeros(len(start))
            way[self._robot_model.addresses] = self._rng.uniform(
                -1, 1, len(self._robot_model.joints)
            )
            line = np.clip(start + np.linspace(0, 1, 2000)[:, None] * way, *self.model.jnt_range.T)
            if (near := self.scene.clearance(line) < wanted).any():
                return line[near.argmax() - 1], start

    def _restart(self, starts, settings):
        controller, self._sent = self.controller, None
        controller.stop()
        controller.pause(True)
        for _ in range(40):
            self._tick(0.1)
        controller.check(settings)
        controller.configure(settings)
        for _ in range(40):
            self._tick(0.05, starts)
        controller.pause(False)
        self._sent = [[] for _ in self._robots]

    def _aim(self, kind, robot):
        controller, rng, robot_model = self.controller, self._rng, self._robot_model
        q = self._free(1)[0] if kind == "moves" else self._draw(1)[0]
        if kind == "poses":
            controller.set_pose(robot, 0, frame_pose(self.model, self._frame, q))
        elif kind == "joint targets":
            controller.set_joints(robot, dict(zip(robot_model.joints, q[robot_model.addresses])))
        elif kind == "joint jogs":
            speeds = rng.uniform(-2, 2, len(robot_model.joints))
            controller.set_joints(robot, dict(zip(robot_model.joints, speeds)), jog=True)
        elif kind == "twists":
            place = rng.choice([each.pose[4:] for each in self.scene.obstacles.values()])
            way = place - controller.tips[robot, 0, 4:]
            controller.set_twist(robot, [*(0.8 * way / np.linalg.norm(way)), *rng.normal(size=3)])
        else:
            return self._moves.start(
                robot, to_joints(q[robot_model.addresses], robot_model.joints), controller.now()
            )

    def _move_to(self, goals):
        addresses, now = self._robot_model.addresses, self.controller.now()
        goals = [to_joints(q[addresses], self.controller.robot_model.joints) for q in goals]
        return self._finish([self._moves.start(r, goal, now) for r, goal in enumerate(goals)])

    def _finish(self, moves):
        while not all(move.is_over for move in moves):
            self._tick(PERIOD * self._rng.uniform(0.7, 1.3))
        return np.array([move.outcome == Outcome.SUCCEEDED for move in moves])

    def _tick(self, elapsed, states=None):
        controller, needed = self.controller, self._robot_model.needed
        self._now += elapsed
        states = controller.q if states is None else states
        for robot, q in enumerate(states[:, list(needed.values())].tolist()):
            controller.set_joint_states(robot, list(needed), q)
        self._workers.run(self._now)
        controller.tick()
        controller.assess()
        for robot, message in controller.commands().items() if self._sent else ():
            self._sent[robot].append(message)

    def _judge(self, judge, robot, margins, arrived):
        """Judges what the controller would follow, and the whole of some of the messages."""
        if not (sent := self._sent[robot]):
            return Run(1.0, 0.0, bool(arrived))
        kept = [old.times < new.times[0] - 1e-7 for old, new in itertools.pairwise(sent)] + [...]
        times = np.concatenate([message.times[k] for message, k in zip(sent, kept)])
        knots = np.concatenate([message.knots[k] for message, k in zip(sent, kept)])
        curves = [(m.times, m.knots) for m in sent[robot % WHOLE_EVERY :: WHOLE_EVERY]]
        paths = [self._path(robot, *curve) for curve in [(times, knots), *curves]]
        share = min(judge.share(path, margins) for path in paths)
        return Run(share, abs(np.diff(paths[0], axis=0)).sum(axis=0).max(), bool(arrived))

    def _path(self, robot, times, knots):
        dense = np.r_[np.arange(times[0], times[-1], FINEST), times[-1]]
        rows = np.tile(self.controller.q[robot], (len(dense), 1))
        rows[:, self._robot_model.addresses] = CubicHermiteSpline(times, *knots.swapaxes(0, 1))(
            dense
        )
        return rows
