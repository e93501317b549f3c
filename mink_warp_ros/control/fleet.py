"""The state of all robots as plain arrays, and one robot's view of them inside a kernel."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from glass_kernels import jit
from mink_warp_ros.control import status
from mink_warp_ros.control.governor import DARING, Limits
from mink_warp_ros.control.plan import WAYPOINTS, Plan

NEVER = -1e30  # the time of what has not happened

# What a frame is asked to do.
HOLD, POSE, JOG = range(3)

_KINDS = {"bool": jit.BOOL, "int32": jit.INT, "float32": jit.FLOAT32, "float64": jit.FLOAT64}


class Fleet:
    """An array has a row per robot, or one row that all share.

    There are `n` commanded coordinates and `nq` in the model. An *aim* is a frame, or the centre
    of mass. Poses are `wxyz_xyz` in the model's coordinates.
    """

    def __init__(self, robots: int, n: int, q: np.ndarray, aims: int) -> None:
        def each(*shape: int, fill: float = 0, dtype: Any = float) -> np.ndarray:
            return np.full((robots, *shape), fill, dtype)

        # Shared: the clock and the settings.
        self.now, self.elapsed, self.horizon = np.zeros((3, 1))
        self.paused = np.zeros(1, bool)
        self.limits = np.zeros((1, len(Limits._fields), n))
        self.reluctance = np.ones((1, n))  # how much slower than most a joint is
        self.costs = np.zeros((1, aims, 6))
        self.tolerances = np.zeros((1, 2))  # position, orientation
        self.pose_timeout, self.twist_timeout, self.state_timeout = np.zeros((3, 1))
        self.gain, self.max_tracking_error, self.posture_cost = np.zeros((3, 1))

        # Inputs.
        self.measured = np.tile(q, (robots, 1))
        self.measured_at = each(len(q), fill=NEVER)
        self.mode = each(aims, fill=HOLD, dtype=np.int32)
        self.heard_at = each(aims)
        self.target = each(aims, 7)
        self.twist = each(6)
        self.twist_in_tool = each(dtype=bool)
        self.posture = each(n, fill=np.nan)

        # Supervision.
        self.engaged = each(dtype=bool)  # The command leads, rather than follows, the robot.
        self.driving = each(dtype=bool)  # It is heading for a target.
        self.sending = each(dtype=bool)  # This tick's command has to go out.
        self.expired = each(dtype=bool)
        self.fault = each(fill=status.NO_FAULT, dtype=np.int32)
        self.rested = each()  # seconds for which the command has stood still
        self.stretch = each(2, n)  # between these two lies a robot that follows

        # Aiming.
        self.aimed_mode = each(aims, fill=HOLD, dtype=np.int32)
        self.aimed_target = each(aims, 7)
        self.jog_target = np.tile(np.eye(7)[0], (robots, 1))  # It outlives its jog.
        self.heading = each(6)  # of the twist that last moved the target
        self.pull = each()  # the error that the solver was given, in arm lengths or radians
        self.stagnant = each(dtype=bool)  # That error has stopped changing.
        self.distance = each()  # to the goal, of the joint that is furthest from it
        self.caution = each(fill=1)  # multiplies what holds the solver's step back
        self.turning = each(dtype=bool)  # The goal lies behind it.
        self.slow_for = each()  # s
        self.was_calm, self.calm = each(dtype=bool), each(dtype=bool)  # The goal is where it is.

        # The command: what is left of the last plan, and the one that replaces it.
        self.q = self.measured.copy()
        self.left, self.plan = each(3 * n + 2), each(3 * n + 2)
        self.goal = each(n)
        self.daring = each(fill=DARING)
        self.hindered = each(dtype=bool)  # An obstacle is close enough to be in the way.
        self.times = each(WAYPOINTS, 2, dtype=np.int32)  # seconds, nanoseconds
        self.points = each(WAYPOINTS, 2, n)  # positions, velocities

        # Status.
        self.reason = each(fill=status.NO_STATE, dtype=np.int32)
        self.errors = each(2, aims)  # position, orientation
        self.tips = each(aims, 7)

    def kernel(
        self, step: Callable[["Robot"], None], others: Mapping[Any, np.ndarray] | None = None
    ) -> jit.Program:
        """Compiles what `step` does to one robot into a program over all, in float64.

        `others` are the arrays, by key, that `step` declares for itself.
        """

        def trace() -> None:
            robot = Robot(self)
            step(robot)
            robot.flush()

        arrays = {**vars(self), **(others or {})}
        return jit.Program(jit.Kernel(trace, jit.FLOAT64), arrays, len(self.q))


class Robot:
    """One row of a `Fleet` as traced scalars, in nested lists. Assigning stores."""

    def __init__(self, fleet: Fleet) -> None:
        vars(self).update(_fleet=fleet, _written=[])

    def _rows(self, name: str) -> jit.Rows:
        array = getattr(self._fleet, name)
        return jit.rows(name, array[0].size, _KINDS[array.dtype.name])

    def __getattr__(self, name: str) -> Any:
        shape = getattr(self._fleet, name).shape[1:]
        vars(self)[name] = np.array(self._rows(name).load(), object).reshape(shape).tolist()
        return vars(self)[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self._written.append(name)
        vars(self)[name] = value

    def flush(self) -> None:
        for name in dict.fromkeys(self._written):
            self._rows(name).store(jit.flatten(vars(self)[name]))


def as_plan(row: list[Any]) -> Plan:
    """The plan in a row of `Fleet.plan` or `Fleet.left`."""
    n = len(row) // 3
    return Plan(row[:n], row[n : 2 * n], row[2 * n : 3 * n], *row[3 * n :])
