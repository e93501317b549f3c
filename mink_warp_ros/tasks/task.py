"""The base classes of all tasks, and of those that users write."""

import copy
from typing import Any, NamedTuple

import numpy as np

from glass_kernels.jit import Scalar
from glass_kernels.vectors import dot, scale

from ..configuration import Configuration
from ..exceptions import InvalidDamping, InvalidGain, InvalidTarget, TaskDefinitionError
from ..model.kinematics import Kinematics, Matrix, Vector
from ..runtime.inputs import LARGE, PerWorld, numbers
from ..runtime.weights import Weight, weights_of
from .robot import Robot


class Residual(NamedTuple):
    """A task's share of a step: ``½‖rows Δq − rhs‖² + ½ mu ‖Δq‖²``."""

    rows: list[Vector]
    rhs: Vector
    mu: Scalar
    costs: Vector  # the weight that is in each row


class Task:
    """An error e(q) of `k` rows that a solver drives to zero, with the weights ``C = diag(cost)``.

    A differential step minimises ``½‖C(JΔq + gain·e)‖² + ½ μ‖Δq‖²``, with the Jacobian J and
    ``μ = lm_damping·‖gain·Ce‖²``. Each cost, `gain` and `lm_damping` may differ per world.

    A subclass sets `k` and writes `error`; its Jacobian is derived. `error` is traced once, so
    plain attributes that it reads become constants: declare those that change as `Setting`.
    """

    k: int = 0
    supports_cuda_graph = True
    implied_rows: frozenset[int] = frozenset()
    """Rows that are always met, since mimic joints are eliminated. Solvers skip them."""

    cost = Weight(LARGE, TaskDefinitionError, vector=True)
    gain = Weight(1.0, InvalidGain)
    lm_damping = Weight(LARGE, InvalidDamping)

    def __init__(self, cost: Any = 1.0, gain: float = 1.0, lm_damping: float = 0.0) -> None:
        if self.k < 1:
            raise TaskDefinitionError(f"{type(self).__name__} must set k, its number of rows")
        self.gain, self.lm_damping = gain, lm_damping
        self.set_cost(cost)

    def __copy__(self) -> "Task":
        """A copy with settings and a target of its own: shared ones would change both tasks."""
        model = getattr(self, "model", None)
        return copy.deepcopy(self, {id(model): model})

    def set_cost(self, cost: Any) -> None:
        """Set the weights: a scalar, one for each row, or per world (nworld, 1) or (nworld, k)."""
        self.cost = self._costs(cost, self.k, "cost")

    def error(self, robot: Robot) -> Vector:
        """The `k` errors of one world, from `robot`, by plain arithmetic and `glass_kernels`."""
        raise TaskDefinitionError(f"{type(self).__name__} must define error(self, robot)")

    def linearize(self, kinematics: Kinematics) -> tuple[Vector, Matrix]:
        """The traced error and its (k, nv) Jacobian. By default that is derived from `error`."""
        robot = Robot(kinematics)
        error = self.error(robot)
        error = error.tolist() if isinstance(error, np.ndarray) else error
        if not isinstance(error, tuple | list) or len(error) != self.k:
            raise TaskDefinitionError(
                f"{type(self).__name__}.error must give {self.k} scalars in a list"
            )
        return error, robot.jacobian(error)

    def residual(self, kinematics: Kinematics, *, differential: bool = True) -> Residual:
        """The traced ``(CJ, −gain·Ce, μ)``, or if not `differential`, ``(CJ, −Ce, 0)``."""
        error, jacobian = self.linearize(kinematics)
        weights = weights_of(self).load()
        gain, lm_damping = (weights["gain"], weights["lm_damping"]) if differential else (1.0, 0.0)
        costs = weights["cost"]
        rhs = [-(gain * c) * e for c, e in zip(costs, error, strict=True)]
        rows: list[Vector] = [scale(c, row) for c, row in zip(costs, jacobian, strict=True)]
        return Residual(rows, rhs, lm_damping * dot(rhs, rhs), costs)

    def compute_error(self, configuration: Configuration) -> Any:
        """The unweighted error of each world, of shape (nworld, k)."""
        shapes = [(self.k,)]
        return configuration.evaluate((self, "e"), shapes, lambda kin: self.linearize(kin)[0])[0]

    def compute_jacobian(self, configuration: Configuration) -> Any:
        """The error's Jacobian in each world, of shape (nworld, k, nv)."""
        shapes = [(self.k, configuration.nv)]
        return configuration.evaluate((self, "J"), shapes, lambda kin: self.linearize(kin)[1])[0]

    def compute_residual(self, configuration: Configuration) -> tuple[Any, ...]:
        """The weighted ``(CJ, −gain·Ce, μ)``, of shapes (nworld, k, nv), (nworld, k), (nworld,)."""
        shapes = [(self.k, configuration.nv), (self.k,), ()]
        return tuple(configuration.evaluate((self, "residual"), shapes, self.residual))

    compute_qp_residual = compute_residual

    def error_cost(self, configuration: Configuration) -> tuple[Any, Any]:
        """The unweighted error, and the weights: (k,), or (nworld, k) if they differ."""
        cost = configuration.evaluate((self, "C"), [(self.k,)], lambda _: self.cost)[0]
        return self.compute_error(configuration), cost if self.cost.ndim == 2 else cost[0]

    def error_jacobian_cost(self, configuration: Configuration) -> tuple[Any, Any, Any]:
        """The unweighted error and Jacobian, and the weights."""
        error, cost = self.error_cost(configuration)
        return error, self.compute_jacobian(configuration), cost

    def _costs(self, cost: Any, size: int, what: str) -> np.ndarray:
        """A caller's costs for `size` rows, as (size,) or (nworld, size)."""
        what = f"{type(self).__name__} {what}"
        array = numbers(cost, what, TaskDefinitionError)
        if array.ndim > 2 or array.shape[-1:] not in ((), (1,), (size,)):
            raise TaskDefinitionError(
                f"{what} must be a scalar or have shape ({size},), or per world (nworld, 1) or "
                f"(nworld, {size}), not {array.shape}"
            )
        rows = array.shape[:-1] if array.shape[:-1] != (1,) else ()
        return np.broadcast_to(array if rows else array.ravel(), (*rows, size))


class TargetedTask(Task):
    """A task with a target of `target_width` numbers per world, read by ``self.target.load()``."""

    target_width: int = 0

    def __init__(self, cost: Any = 1.0, gain: float = 1.0, lm_damping: float = 0.0) -> None:
        super().__init__(cost, gain, lm_damping)
        if self.target_width < 1:
            raise TaskDefinitionError(f"{type(self).__name__} must set target_width")
        self.target = PerWorld(
            self.target_width, f"the {type(self).__name__} target", InvalidTarget
        )

    def set_target(self, target: Any, *, configuration: Configuration | None = None) -> None:
        """Copy in one row for all worlds, or a row per world: of `configuration`, if given."""
        self.target.set(target, configuration.nworld if configuration else None)

    def reached_target(self, kinematics: Kinematics) -> Vector:
        """The traced target that one world already meets at its present q."""
        raise TaskDefinitionError(f"{type(self).__name__} cannot take its target from q")

    def set_target_from_configuration(self, configuration: Configuration) -> None:
        """Give each world a target that it already meets."""
        shapes = [(self.target_width,)]
        self.target.set(configuration.evaluate((self, "target"), shapes, self.reached_target)[0])
