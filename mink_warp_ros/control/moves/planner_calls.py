"""Calls the planner for a request, with the scales and tolerances of its goal and the settings."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mink_warp_ros.control.moves.plans import PlanRequest
from mink_warp_ros.control.moves.time_scaling import PLANNED_SHARE
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.planning.planner import MotionPlanner
from mink_warp_ros.planning.result import MotionResult, PlanStatus
from mink_warp_ros.planning.sequence.segments import Moving, Posed, ToJoints

# Seconds of full effort for a robot in motion, which brakes unless its plan is ready within 40 ms.
REPLANNING_TIME = 0.01
PLAN_TOLERANCES = {"position_tolerance": 1e-4, "orientation_tolerance": 1e-3}  # m and rad

_MISSES_TOLERANCE = (PlanStatus.OUT_OF_REACH, PlanStatus.CANNOT_FOLLOW)


class PlannerCalls:
    """A `MotionPlanner` that is asked as the settings say. It needs `configure` first."""

    def __init__(self, planner: MotionPlanner) -> None:
        self._planner = planner
        self._loosened = threading.Lock()

    def configure(self, settings: Settings) -> None:
        """Applies settings to later calls."""
        self._settings = settings
        self._set_tolerances(loose=False)

    def through(self, request: PlanRequest) -> MotionResult:
        """Plans the whole goal."""
        goal = request.goal
        segments: list[Any] = list(goal.segments)
        for index, each in enumerate(segments):
            if isinstance(each, Moving) and (each.speed_scale or each.acceleration_scale):
                scales = self.scales(request, each.speed_scale, each.acceleration_scale)
                segments[index] = replace(each, **scales)
        if isinstance(first := segments[0], ToJoints):
            segments[0] = replace(first, goal=self._joint_goal(request, first.goal))
        options = self.scales(request) | _start(request)
        options.update(keep_level=goal.keep_level, up=goal.up, upright=request.first_q)
        return self._tolerant(
            request, partial(self._planner.through, request.q, segments, **options)
        )

    def resume(self, request: PlanRequest, motion: MotionResult, time: float) -> MotionResult:
        """Plans the rest of a motion anew, from that time of it."""
        resume = partial(self._planner.resume, motion, time, request.q, **_start(request))
        return self._tolerant(request, resume)

    def lead_in(self, request: PlanRequest, q: np.ndarray) -> MotionResult:
        """Plans the short way onto a path, at the configuration q."""
        return self._planner.to_joints(request.q, q, **self.scales(request))

    def _tolerant(self, request: PlanRequest, call: Callable[[], MotionResult]) -> MotionResult:
        """Returns the result of a call. If that misses a pose, raised tolerances get their turn."""
        segments, result = request.goal.segments, call()
        is_raised = any(getattr(self._settings, n) > getattr(Settings, n) for n in PLAN_TOLERANCES)
        has_poses = any(isinstance(segment, Posed) for segment in segments)
        if result.status in _MISSES_TOLERANCE and is_raised and has_poses:
            # An arm with few joints may need the looser tolerances. A plan that another robot makes
            # meanwhile may use them too, and is then still within the settings.
            with self._loosened:
                self._set_tolerances(loose=True)
                try:
                    result = call()
                finally:
                    self._set_tolerances(loose=False)
        return result

    def _set_tolerances(self, loose: bool) -> None:
        """Sets the planner's tolerances, which leave the robot a part of the settings'."""
        for name, usual in PLAN_TOLERANCES.items():
            given, default = getattr(self._settings, name), getattr(Settings, name)
            tolerance = given - default / 2 if loose and given > default else min(given / 2, usual)
            setattr(self._planner, name, tolerance)

    def _joint_goal(self, request: PlanRequest, named: Mapping[str, float]) -> dict[str, float]:
        """Returns the named positions, and the rest of their limbs as the move found them."""
        moved = {name for limb in self._planner.limbs if named.keys() & set(limb) for name in limb}
        rest = {}
        for joint, lower, upper, *_ in self._planner.group.ranges:
            if joint.name in moved:
                first, here = request.first_q.item(joint.qpos), request.q.item(joint.qpos)
                rest[joint.name] = min(max(first, min(lower, here)), max(upper, here))
        return rest | dict(named)

    def scales(
        self, request: PlanRequest, speed: float | None = None, acceleration: float | None = None
    ) -> dict[str, Any]:
        """Returns the planner's arguments for a segment's shares of the limits, or else the goal's.

        The planner's acceleration limits already have the settings' scale. The lower one counts.
        """
        goal, settings = request.goal, self._settings
        speed = speed or goal.speed_scale or settings.move_speed_scale
        acceleration = acceleration or goal.acceleration_scale or settings.move_acceleration_scale
        share = PLANNED_SHARE * min(acceleration / settings.acceleration_scale, 1.0)
        return {
            "speed_scale": max(min(speed, settings.speed_scale), 1e-3) if request.points else speed,
            "acceleration_scale": max(share, 1e-3),  # the least that the planner takes
        }


def _start(request: PlanRequest) -> dict[str, Any]:
    """Returns the planner's arguments for a start in motion, or for a plan that must be quick."""
    if request.rates is None:
        return {"timeout": request.timeout}
    velocity, acceleration = request.rates
    return {"velocity": velocity, "acceleration": acceleration, "hurry_after": REPLANNING_TIME}
