"""Pose IK. Targets are turned into each library's own type before the clock starts."""

from pathlib import Path
from typing import Any

import numpy as np

from . import Player, transforms


class _Poses(Player):
    """Joints for each of `targets`, from `seed`. An answer has NaN where the library gave up."""

    pieces = 10

    def __init__(
        self,
        urdf: str,
        base: str,
        tip: str,
        targets: np.ndarray,
        seed: np.ndarray,
        tolerances: tuple[float, float],
        device: str = "cpu",
    ) -> None:
        self.urdf, self.base, self.tip, self.seed, self.device = urdf, base, tip, seed, device
        self.position_tolerance, self.orientation_tolerance = tolerances
        self.found: Any = None
        self.prepare()
        self.targets = [self.convert(part) for part in np.array_split(targets, self.pieces)]

    def prepare(self) -> None:
        """Build the solver."""
        raise NotImplementedError

    def convert(self, poses: np.ndarray) -> Any:
        """Rows of wxyz_xyz, as the library takes them."""
        return poses

    def answer(self) -> np.ndarray:
        return np.array([np.full_like(self.seed, np.nan) if q is None else q for q in self.found])


class Ours(_Poses):
    pieces = 1
    settings = "`PoseSolver` with its defaults"

    def prepare(self) -> None:
        import mink_warp_ros as mw

        self.solver = mw.PoseSolver(
            mw.load_model(self.urdf),
            [self.tip],
            position_tolerance=self.position_tolerance,
            orientation_tolerance=self.orientation_tolerance,
            device=self.device,
        )

    def play(self, piece: int) -> None:
        self.found = self.solver.solve(self.targets[piece]).q


class OursOneByOne(Ours):
    pieces = 10

    def convert(self, poses: np.ndarray) -> Any:
        return list(poses[:, None])

    def play(self, piece: int) -> None:
        solve = self.solver.solve
        self.found = [solve(target).q[0] for target in self.targets[piece]]


class Cartan(_Poses):
    ITERATIONS, WORK = 100, 5000
    settings = (
        f"`solve_ik_speed`, {ITERATIONS} iterations an attempt, {WORK:,} in all, "
        "the judge's tolerances"
    )

    def prepare(self) -> None:
        import cartan

        self.cartan, self.chain = cartan, cartan.load_urdf(self.urdf).chain
        self.config = cartan.IkConfig(
            max_iterations_per_attempt=self.ITERATIONS,
            max_total_work_units=self.WORK,
            max_total_iterations=self.WORK,
            position_tol=self.position_tolerance,
            orientation_tol=self.orientation_tolerance,
        )

    def convert(self, poses: np.ndarray) -> Any:
        return [self.cartan.SE3.from_matrix(matrix) for matrix in transforms(poses)]

    def play(self, piece: int) -> None:
        solve, chain, seed, config = self.cartan.solve_ik_speed, self.chain, self.seed, self.config
        self.found = [solve(chain, target, seed, config).q for target in self.targets[piece]]


class Optik(_Poses):
    ANGULAR_WEIGHT = 0.3
    settings = (
        "mode `speed`, parallelism 1, 0.1 s a target, `tol_f` the squared position tolerance, "
        f"angular weight {ANGULAR_WEIGHT}"
    )

    def prepare(self) -> None:
        import optik

        self.robot = optik.Robot.from_urdf_file(self.urdf, self.base, self.tip)
        self.robot.set_parallelism(1)
        self.config = optik.SolverConfig(
            solution_mode="speed",
            max_time=0.1,
            tol_f=self.position_tolerance**2,
            angular_weight=[self.ANGULAR_WEIGHT] * 3,
        )

    def convert(self, poses: np.ndarray) -> Any:
        return transforms(poses).tolist()

    def play(self, piece: int) -> None:
        solve, seed, config = self.robot.ik, self.seed.tolist(), self.config
        results = (solve(config, target, seed) for target in self.targets[piece])
        self.found = [result and result[0] for result in results]


class TracIk(_Poses):
    settings = (
        "`Speed`, 0.1 s a target, `epsilon` the position tolerance over √3 (it is per axis), "
        "called without its Python wrapper; its two threads share the core"
    )

    def prepare(self) -> None:
        import pytracik

        text, epsilon = Path(self.urdf).read_text(), self.position_tolerance / 3**0.5
        speed = pytracik.SolveType.Speed
        self.solver = pytracik.TRAC_IK(self.base, self.tip, text, 0.1, epsilon, speed)
        self.solve = pytracik.ik

    def convert(self, poses: np.ndarray) -> Any:
        return poses[:, [4, 5, 6, 1, 2, 3, 0]].tolist()

    def play(self, piece: int) -> None:
        results = (self.solve(self.solver, self.seed, *target) for target in self.targets[piece])
        self.found = [result[1:] if result[0] >= 0 else None for result in results]


class Newton(_Poses):
    """Newton runs a fixed count on a fixed batch. Retrying only the failures is its best use."""

    pieces = 1
    SLOTS, ITERATIONS, ATTEMPTS, DAMPING, ROTATION_WEIGHT = 1024, 15, 200, 0.07, 0.3
    settings = (
        f"LM with analytic Jacobians, initial damping {DAMPING}, rotation weight "
        f"{ROTATION_WEIGHT}, batches of {SLOTS:,} and {ITERATIONS} iterations; a target that fails "
        f"gets a random seed in the next batch, up to {ATTEMPTS} times"
    )

    def prepare(self) -> None:
        import newton
        import warp as wp
        from newton import ik

        wp.set_device(self.device)
        builder = newton.ModelBuilder()
        builder.add_urdf(self.urdf, floating=False)
        model = builder.finalize()
        link = [label.rpartition("/")[2] for label in model.body_label].index(self.tip)
        self.slots = slots = self.SLOTS if self.device == "cpu" else 4 * self.SLOTS
        self.positions, self.rotations = wp.zeros(slots, wp.vec3), wp.zeros(slots, wp.vec4)
        self.q = wp.zeros((slots, model.joint_coord_count), float)
        # Its limits are soft, so they are drawn in by what a converged cost leaves room for.
        self.lower = model.joint_limit_lower.numpy() + self.position_tolerance
        self.upper = model.joint_limit_upper.numpy() - self.position_tolerance
        objectives = [
            ik.IKObjectivePosition(link, wp.vec3(), self.positions),
            ik.IKObjectiveRotation(
                link, wp.quat_identity(), self.rotations, weight=self.ROTATION_WEIGHT
            ),
            ik.IKObjectiveJointLimit(wp.array(self.lower), wp.array(self.upper), weight=1.0),
        ]
        self.solver = ik.IKSolver(
            model, slots, objectives, jacobian_mode="analytic", lambda_initial=self.DAMPING
        )

    def play(self, piece: int) -> None:
        targets, random = self.targets[piece].astype(np.float32), np.random.default_rng(piece)
        self.found = np.full((len(targets), len(self.seed)), np.nan)
        attempts, waiting = np.zeros(len(targets), int), np.arange(len(targets))
        while len(waiting):
            rows = np.resize(waiting, self.slots)  # the last few targets get several slots each
            seeds = random.uniform(self.lower, self.upper, self.q.shape)
            seeds[(attempts[rows] == 0) & (np.arange(self.slots) < len(waiting))] = self.seed
            self.q.assign(seeds.astype(np.float32))
            self.positions.assign(targets[rows, 4:])
            self.rotations.assign(targets[rows][:, [1, 2, 3, 0]])
            self.solver.step(self.q, self.q, iterations=self.ITERATIONS)
            good = self.solver.costs.numpy() < (0.99 * self.position_tolerance) ** 2
            self.found[rows[good]] = self.q.numpy()[good]
            np.add.at(attempts, rows, 1)
            waiting = np.flatnonzero(np.isnan(self.found[:, 0]) & (attempts < self.ATTEMPTS))
