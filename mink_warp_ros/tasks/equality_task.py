"""The task on a model's equality constraints."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.vectors import scale, sub

from ..exceptions import InvalidConstraint, TaskDefinitionError, choices
from ..model.frames import Frame, find_frame
from ..model.joints import WXYZ, Joints
from ..model.kinematics import Vector
from .robot import Robot
from .task import Task

_CONNECT, _WELD, _JOINT = range(3)  # MuJoCo's mjtEq
_ROWS = {_CONNECT: 3, _WELD: 6, _JOINT: 1}


class EqualityConstraintTask(Task):
    """A task that holds a model's equality constraints, such as the loops of a closed chain.

    Its errors are MuJoCo's residuals of connect (3 rows), weld (6) and joint (1) equalities.
    `equalities` are names or ids; by default, all that are active. `cost` is a scalar or one
    value for each of them.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        cost: Any,
        equalities: Sequence[int | str] | None = None,
        gain: float = 1.0,
        lm_damping: float = 0.0,
    ) -> None:
        self.model = model
        chosen = np.flatnonzero(model.eq_active0).tolist() if equalities is None else equalities
        self._ids = [_find_equality(model, equality) for equality in chosen]
        if not self._ids:
            raise TaskDefinitionError("EqualityConstraintTask has no active equality to hold")
        if len(set(self._ids)) < len(self._ids):
            raise TaskDefinitionError(f"an equality is listed twice among {self._ids}")
        self._rows = [_ROWS[int(model.eq_type[i])] for i in self._ids]
        self.k = sum(self._rows)
        mimics = [joint.equality for joint in Joints(model).followers]
        implied = np.isin(np.repeat(self._ids, self._rows), mimics)
        self.implied_rows = frozenset(np.flatnonzero(implied).tolist())
        super().__init__(cost, gain, lm_damping)

    def set_cost(self, cost: Any) -> None:
        """Set the weights: a scalar or one for each equality, or a row of either per world."""
        self.cost = np.repeat(self._costs(cost, len(self._ids), "cost"), self._rows, axis=-1)

    def error(self, robot: Robot) -> Vector:
        """The residuals, one equality after another."""
        if (robot.model.nq, robot.model.nbody) != (self.model.nq, self.model.nbody):
            raise TaskDefinitionError("EqualityConstraintTask was built for another model")
        return [row for i in self._ids for row in self._residual(robot, i)]

    def _residual(self, robot: Robot, i: int) -> Vector:
        """The rows of equality i. The layout of `data` for each kind is that of `eq_data`."""
        model = self.model
        kind, data = model.eq_type[i], model.eq_data[i].tolist()
        first, second = int(model.eq_obj1id[i]), int(model.eq_obj2id[i])
        if kind == _JOINT:

            def travel(joint: int) -> jit.Scalar:
                address = model.jnt_qposadr[joint]
                return robot.q[address] - float(model.qpos0[address])

            return [
                travel(first) - jit.polynomial(travel(second) if second >= 0 else 0.0, data[:5])
            ]

        if model.eq_objtype[i] == mujoco.mjtObj.mjOBJ_SITE:
            frames = find_frame(model, first, "site"), find_frame(model, second, "site")
        elif kind == _CONNECT:
            frames = Frame(first, tuple(data[:3])), Frame(second, tuple(data[3:6]))
        else:
            frames = (
                Frame(first, tuple(data[3:6]), tuple(data[6:10])),
                Frame(second, tuple(data[:3])),
            )
        a, b = (robot.pose(frame) for frame in frames)
        gap = sub(a.position, b.position)
        if kind == _CONNECT:
            return gap
        # Of the two quaternions this takes the one with w >= 0. MuJoCo may take the other, which
        # negates these rows and their Jacobian, and leaves every step as it is.
        _, *twist = glass.rot_to_quat(a.relative_to(b).rotation, layout=WXYZ)
        return (*gap, *scale(data[10], twist))


def _find_equality(model: mujoco.MjModel, equality: int | str) -> int:
    names = [model.equality(i).name for i in range(model.neq)]
    if isinstance(equality, str) and equality and equality in names:
        index = names.index(equality)
    elif isinstance(equality, int | np.integer) and 0 <= equality < model.neq:
        index = int(equality)
    else:
        raise InvalidConstraint(
            f"the model has no equality {equality!r}; it has {model.neq}, named: {choices(names)}"
        )
    if not model.eq_active0[index]:
        raise InvalidConstraint(f"equality {names[index] or index!r} is not active")
    if int(model.eq_type[index]) not in _ROWS:
        raise InvalidConstraint(
            f"equality {names[index] or index!r} is not a connect, weld or joint equality: "
            "leave it out by passing `equalities`"
        )
    return index
