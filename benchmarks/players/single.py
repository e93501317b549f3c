"""One arm from Python: set the target, take a step within position and speed limits, read q."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from . import Player, transforms


class _Single(Player):
    """`work` is a plain `Tracking` of one world and one frame. The one piece is all its steps."""

    def __init__(self, work: dict[str, Any], urdf: str) -> None:
        self.work, self.urdf = SimpleNamespace(**work), urdf
        ((self.frame, path),) = self.work.targets.items()
        self.start = self.work.start[0].astype(float)
        self.path: list[np.ndarray] = []
        self.prepare(path[:, 0])

    def prepare(self, poses: np.ndarray) -> None:
        """Build the solver, and turn the poses into the library's own type."""
        raise NotImplementedError

    def answer(self) -> np.ndarray:
        return np.vstack(self.path)[:, None, -len(self.start) :]


class Ours(_Single):
    settings = (
        "constrained: `set_target` of a NumPy float32 row, `solve_and_integrate`, `q.numpy()`"
    )

    def prepare(self, poses: np.ndarray) -> None:
        import mink_warp_ros as mw

        model = mw.load_model(self.work.mjcf)
        configuration = mw.Configuration(model, device="cpu")
        self.configuration, self.targets = configuration, list(poses.astype(np.float32))
        self.tasks = [
            mw.FrameTask(*self.frame, 1, 1),
            mw.PostureTask(model, self.work.posture_cost),
        ]
        self.tasks[1].set_target(self.start)
        limits = [mw.ConfigurationLimit(model), mw.VelocityLimit(model, self.work.speeds)]
        self.solver = mw.make_solver(configuration, "constrained", limits=limits)

    def rewind(self) -> None:
        self.configuration.update(self.start)
        self.path = []

    def play(self, piece: int) -> None:
        solver, tasks, dt, path = self.solver, self.tasks, self.work.dt, self.path
        configuration = self.configuration
        for target in self.targets:
            tasks[0].set_target(target)
            solver.solve_and_integrate(tasks, dt)
            path.append(configuration.q.numpy().copy())


class Placo(_Single):
    settings = "`KinematicsSolver` with a masked base, soft frame and joints tasks, no shapes"

    def prepare(self, poses: np.ndarray) -> None:
        import placo

        work, self.targets = self.work, list(transforms(poses))
        self.robot = placo.RobotWrapper(self.urdf, placo.Flags.ignore_collisions)
        self.solver = solver = placo.KinematicsSolver(self.robot)
        solver.mask_fbase(True)
        solver.dt = work.dt
        solver.enable_joint_limits(True)
        solver.enable_velocity_limits(True)
        for joint, speed in work.speeds.items():
            self.robot.set_velocity_limit(joint, speed)
        self.task = solver.add_frame_task(self.frame[0], self.targets[0])
        self.task.configure("tip", "soft", 1.0, 1.0)
        posture = solver.add_joints_task()
        posture.set_joints(dict(zip(work.speeds, self.start.tolist())))
        posture.configure("posture", "soft", work.posture_cost**2)  # its weights are not squared

    def rewind(self) -> None:
        for joint, value in zip(self.work.speeds, self.start):
            self.robot.set_joint(joint, value)
        self.robot.update_kinematics()
        self.path = []

    def play(self, piece: int) -> None:
        solver, task, robot, path = self.solver, self.task, self.robot, self.path
        state = robot.state
        for target in self.targets:
            task.T_world_frame = target
            solver.solve(True)
            robot.update_kinematics()
            path.append(state.q.copy())


class Mink(_Single):
    settings = "`solve_ik` with DAQP"

    def prepare(self, poses: np.ndarray) -> None:
        import mink
        import mujoco

        model, work = mujoco.MjModel.from_xml_string(self.work.mjcf), self.work
        self.configuration, self.solve_ik = mink.Configuration(model), mink.solve_ik
        self.targets = [mink.SE3(pose) for pose in poses.astype(float)]
        self.tasks = [mink.FrameTask(*self.frame, 1, 1), mink.PostureTask(model, work.posture_cost)]
        self.tasks[1].set_target(self.start)
        self.limits = [mink.ConfigurationLimit(model), mink.VelocityLimit(model, work.speeds)]

    def rewind(self) -> None:
        self.configuration.update(self.start)
        self.path = []

    def play(self, piece: int) -> None:
        configuration, dt = self.configuration, self.work.dt
        for target in self.targets:
            self.tasks[0].set_target(target)
            velocity = self.solve_ik(configuration, self.tasks, dt, "daqp", limits=self.limits)
            configuration.integrate_inplace(velocity, dt)
            self.path.append(configuration.q)
