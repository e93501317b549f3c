"""Tasks in joint space. Their Jacobians are diagonal, which costs a solver next to nothing."""

from typing import Any

import mujoco

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import mat_vec

from ..configuration import Configuration
from ..exceptions import TaskDefinitionError
from ..model.joints import FREE
from ..model.kinematics import Kinematics, Matrix, Vector
from ..model.ranges import ranges_within
from ..runtime.inputs import Bounds
from .task import TargetedTask, Task


def _selection(task: Task, kinematics: Kinematics, dofs: set[int]) -> Matrix:
    """The (nv, nv) matrix with a 1 on the diagonal for each of `dofs`."""
    nv = kinematics.model.nv
    if task.k != nv:
        raise TaskDefinitionError(
            f"{type(task).__name__} was built for a model of {task.k} dofs; this one has {nv}"
        )
    return [[float(r == c and r in dofs) for c in range(nv)] for r in range(nv)]


def _posture_jacobian(task: Task, kinematics: Kinematics) -> Matrix:
    dofs = {dof for joint in kinematics.joints if joint.type != FREE for dof in joint.dofs}
    return _selection(task, kinematics, dofs)


class PostureTask(TargetedTask):
    """A task that draws joints to a posture: ``e = q ⊖ q_target``. Free joints are left out."""

    def __init__(
        self, model: mujoco.MjModel, cost: Any, gain: float = 1.0, lm_damping: float = 0.0
    ) -> None:
        self.model, self.k, self.target_width = model, model.nv, model.nq
        super().__init__(cost, gain, lm_damping)

    def set_target(self, target_q: Any, *, configuration: Configuration | None = None) -> None:
        """Set the posture: nq joint positions, or a row of them per world."""
        super().set_target(target_q, configuration=configuration)

    def reached_target(self, kinematics: Kinematics) -> Vector:
        return kinematics.q

    def linearize(self, kinematics: Kinematics) -> tuple[Vector, Matrix]:
        jacobian, q, target = _posture_jacobian(self, kinematics), kinematics.q, self.target.load()
        return mat_vec(jacobian, kinematics.joints.difference(q, target)), jacobian


class DampingTask(PostureTask):
    """A task that penalises joint speed: a posture task whose error is always zero."""

    def __init__(self, model: mujoco.MjModel, cost: Any) -> None:
        super().__init__(model, cost, gain=0.0)

    def set_target(self, target_q: Any = None, *, configuration: Any = None) -> None:
        """Does nothing, since a damping task has no target."""

    def set_target_from_configuration(self, configuration: Configuration) -> None:
        """Does nothing, so that a loop over all tasks may call it."""

    def linearize(self, kinematics: Kinematics) -> tuple[Vector, Matrix]:
        return [0.0] * self.k, _posture_jacobian(self, kinematics)


class SpringTask(TargetedTask):
    """A posture task on some `dofs` whose weights w come with the target: ``e = w·(q ⊖ centre)``.

    A world's target is its centre (nq numbers), then a weight for each of `dofs`.
    """

    def __init__(self, model: mujoco.MjModel, dofs: list[int]) -> None:
        self.dofs, self.k, self.target_width = dofs, len(dofs), model.nq + len(dofs)
        super().__init__()

    def linearize(self, kinematics: Kinematics) -> tuple[Vector, Matrix]:
        target, nv = self.target.load(), kinematics.model.nv
        offset = kinematics.joints.difference(kinematics.q, target)
        springs = list(zip(self.dofs, target[-self.k :]))
        rows = [[w if column == dof else 0.0 for column in range(nv)] for dof, w in springs]
        return [w * offset[dof] for dof, w in springs], rows


class JointLimitTask(Task):
    """A task that draws hinges and slides back into their ranges, as a soft limit.

    Its error is ``q − clip(q, lower, upper)``. The Jacobian is 1 inside the range too, so it also
    damps those joints.
    """

    lower = Bounds()
    upper = Bounds()

    def __init__(
        self,
        model: mujoco.MjModel,
        cost: Any = 1.0,
        gain: float = 1.0,
        lm_damping: float = 0.0,
        min_distance_from_limits: float = 0.0,
    ) -> None:
        self.model, self.k = model, model.nv
        super().__init__(cost, gain, lm_damping)
        self.lower, self.upper = ranges_within(model, min_distance_from_limits, TaskDefinitionError)

    def linearize(self, kinematics: Kinematics) -> tuple[Vector, Matrix]:
        limited = [joint for joint in kinematics.joints if joint.is_scalar and joint.limited]
        jacobian = _selection(self, kinematics, {joint.dof for joint in limited})
        error: list[Scalar] = [0.0] * self.k
        lower, upper = self.lower, self.upper
        for joint in limited:
            q = kinematics.q[joint.qpos]
            error[joint.dof] = q - jit.clip(q, lower[joint.dof], upper[joint.dof])
        return error, jacobian


ConfigurationLimitTask = JointLimitTask
