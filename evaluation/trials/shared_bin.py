"""Two or four Pandas round one bin, with random goals, pauses and speed factors.

Each run is made twice: with the arms in one cell, and with their bases moved far apart. The second
gives the time that each needs alone, so the sum of those is the least for taking turns.
"""

import math
import time
from typing import NamedTuple

import numpy as np

import mink_warp_ros as mw
from evaluation.oracles.arms import least_distance
from evaluation.oracles.collisions import load
from evaluation.rigs.cell_rig import CellRig, round_a_point
from evaluation.trials.bin_to_shelf import HOME, LIMITS, SRDF, TOOL, composed, inverted, open_box
from mink_warp_ros.control.moves.goal import Outcome
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.model.files.joint_limits_yaml import JointLimits

MARGIN = 0.02  # the node's default, in metres as are the next
RADIUS = 0.6  # from the bin's centre to each base
BIN = np.array([0.3, 0.2, 0.06])  # half sizes
GOALS = 2  # of each arm in a run, one after the other
FACTORS, PAUSES, PAUSE_STARTS = (0.5, 1.0), (0.2, 0.8), (0.0, 2.0)  # the last two in seconds
_APART = 10.0


class Task(NamedTuple):
    """What one arm has to do in a run."""

    start: np.ndarray
    poses: list[np.ndarray]
    factor: float
    pause: tuple[float, float]  # from and until, in seconds of the run


class Done(NamedTuple):
    """What one arm did."""

    outcomes: list[Outcome]
    sentences: list[str]
    ends: list[np.ndarray]  # its configuration after each goal
    seconds: float


class Result(NamedTuple):
    """One run. Goals count if the arm reaches them alone, a margin from all goals of the others."""

    distance: float  # the least of two arms, up to the margin
    counted: int
    reached: int
    seconds: float  # until the last arm is done; NaN unless all goals were reached
    in_turns: float
    planning: list[float]  # CPU seconds of each request that was made while another arm moved
    planning_alone: list[float]
    failures: list[str]


class SharedBin:
    """The cell, which is built once for any number of runs."""

    def __init__(self, arms: int) -> None:
        model, names = load("Panda"), [f"panda_joint{i}" for i in range(1, 8)]
        stated = {key[4:]: dict(zip(names, values)) for key, values in LIMITS.items()}
        scene = mw.CollisionScene(model, srdf=SRDF, margin=MARGIN)
        self._bases = round_a_point(arms, RADIUS)
        self._to_model = [inverted(base) for base in self._bases]
        mesh, centre = open_box(BIN), np.array([1.0, 0, 0, 0, 0, 0, BIN[2]])
        scene.add_plane("table", (0, 0, 0))
        scene.add_mesh("bin", centre, (mesh.vertices, mesh.faces))
        scene.move("bin", [composed(back, centre) for back in self._to_model])
        robot_model = RobotModel(model, [TOOL], stated=JointLimits(**stated))
        self.rig = CellRig(robot_model, scene, self._bases, rate=100, planning_timeout=1.0)
        self._solver = mw.PoseSolver(model, TOOL, collisions=scene)
        self._home = np.append(HOME[:7], robot_model.default_qpos()[7:])
        self._planning: list[tuple[bool, float]] = []
        self._time_planning()

    def run(self, seed: int) -> Result:
        """Even seeds send moves to the controllers' action, and odd ones stream them."""
        rng, rig = np.random.default_rng(seed), self.rig
        tasks = self._tasks(rng)
        rig.bases[:, 4] += _APART * np.arange(len(tasks))
        alone = self._do(tasks, seed)
        planning_alone = [seconds for _, seconds in self._planning]
        rig.bases[:] = self._bases
        together = self._do(tasks, seed)
        planning = [seconds for others_move, seconds in self._planning if others_move]

        counted = [
            (arm, goal)
            for arm, done in enumerate(alone)
            for goal, end in enumerate(done.ends)
            if done.outcomes[goal] is Outcome.SUCCEEDED
            and all(
                self._are_clear({arm: end, other: theirs})
                for other in {*rig.robots} - {arm}
                for theirs in alone[other].ends
            )
        ]
        failed = [(a, g) for a, g in counted if together[a].outcomes[g] is not Outcome.SUCCEEDED]
        is_whole = not any(outcome for done in alone + together for outcome in done.outcomes)
        return Result(
            least_distance(rig.judged, rig.path, MARGIN),
            len(counted),
            len(counted) - len(failed),
            max(done.seconds for done in together) if is_whole else math.nan,
            sum(done.seconds for done in alone),
            planning,
            planning_alone,
            [f"arm {arm}, goal {goal}: {together[arm].sentences[goal]}" for arm, goal in failed],
        )

    def _do(self, tasks: list[Task], seed: int) -> list[Done]:
        by_action = seed % 2 == 0
        rig = self.rig.reset([task.start[:7] for task in tasks], by_action, reports=True)
        rig.rng, self._planning = np.random.default_rng(seed), []
        began, moves = rig.now, [None] * len(tasks)
        done = [Done([], [], [], math.nan) for _ in tasks]
        while any(len(each.ends) < GOALS for each in done):
            elapsed = rig.now - began
            assert elapsed < 120.0, "a goal waits for ever"
            for arm, (task, move, own) in enumerate(zip(tasks, moves, done)):
                is_paused = task.pause[0] < elapsed < task.pause[1]
                rig.arms[arm].factor = 0.0 if is_paused else task.factor if by_action else 1.0
                if move and move.is_over:
                    for values, value in zip(own, (move.outcome, move.sentence, rig.q(arm))):
                        values.append(value)
                    done[arm], moves[arm] = own._replace(seconds=elapsed), None
                if moves[arm] is None and len(own.ends) < GOALS:
                    goal = mw.ToPose({TOOL: task.poses[len(own.ends)]})
                    moves[arm] = rig.start(arm, goal, speed_scale=1.0 if by_action else task.factor)
            rig.tick()
        return done

    def _tasks(self, rng: np.random.Generator) -> list[Task]:
        """The starts are clear of each other, and so are the last goals. Others need not be."""
        starts, ends = self._clear_places(rng), self._clear_places(rng)
        tasks = []
        for arm, ((_, start), (end, _)) in enumerate(zip(starts, ends)):
            poses, begin = (
                [*(self._place(rng, arm)[0] for _ in range(GOALS - 1)), end],
                rng.uniform(*PAUSE_STARTS),
            )
            pause = begin, begin + rng.uniform(*PAUSES) * rng.integers(2)
            tasks.append(Task(start, poses, rng.uniform(*FACTORS), pause))
        return tasks

    def _clear_places(self, rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
        places = {}
        for arm in rng.permutation(len(self._bases)).tolist():
            places[arm] = self._place(rng, arm)
            while not self._are_clear({each: q for each, (_, q) in places.items()}):
                places[arm] = self._place(rng, arm)
        return [places[arm] for arm in sorted(places)]

    def _place(self, rng: np.random.Generator, arm: int) -> tuple[np.ndarray, np.ndarray]:
        """A pose that points down, and a solution: with even odds in the bin or over the table."""
        is_in_bin = rng.integers(2)
        while True:
            spin = rng.uniform(0.0, math.pi)
            pose = np.array([0.0, math.cos(spin), math.sin(spin), 0.0, 0.0, 0.0, 0.0])
            if is_in_bin:
                pose[4:] = *(BIN[:2] * rng.uniform(-1, 1, 2)), rng.uniform(0.05, 0.12)
                pose = composed(self._to_model[arm], pose)
            else:
                angle, reach = rng.uniform(-2.0, 2.0), rng.uniform(0.35, 0.65)
                pose[4:] = reach * math.cos(angle), reach * math.sin(angle), rng.uniform(0.1, 0.5)
            with self.rig.scene.frozen(world=arm):
                found = self._solver.solve([pose], self._home)
                if (
                    found.success[0]
                    and self.rig.scene.clearance(found.q[0], stretched=True) > MARGIN
                ):
                    return pose, np.array(found.q[0], float)

    def _are_clear(self, configurations: dict[int, np.ndarray]) -> bool:
        arms = [self.rig.judged[arm] for arm in configurations]
        return least_distance(arms, [configurations.values()], MARGIN) >= MARGIN

    def _time_planning(self) -> None:
        """Has each request's CPU time noted, with all that the worker does for it."""
        planner, members = self.rig.moves.planner, self.rig.controller.members
        job = planner.job

        def timed_job(robot, work):
            others_move = any(other.open_booking for other in members[robot].neighbours)

            def timed():
                before, answer = time.thread_time(), work()
                if hasattr(answer, "legs"):  # and not a proof of the way ahead
                    self._planning.append((others_move, time.thread_time() - before))
                return answer

            return job(robot, timed)

        planner.job = timed_job
