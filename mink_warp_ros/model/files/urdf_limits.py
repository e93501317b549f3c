"""Reads the position, velocity, acceleration and jerk limits of URDF joints.

Where urdfdom, MoveIt and the author of a file could mean different things, the more restrictive
reading is taken, unless it would lock the joint, and a warning says so.
"""

from collections.abc import Sequence
from math import inf
from xml.etree.ElementTree import Element

import mujoco

from mink_warp_ros.exceptions import ModelError
from mink_warp_ros.model import metadata
from mink_warp_ros.model.files.elements import child, number
from mink_warp_ros.model.files.notes import Notes

_SOFT_ENDS = ("soft_lower_limit", "soft_upper_limit")
_UNBOUNDED = 1e9  # rad or m. A position limit this far out means that there is none.


class LimitReader:
    """A reader of the `<limit>` and `<safety_controller>` of each joint of one robot.

    Attributes:
        soft_limits: Joint name to its soft range, where that is narrower than its hard range.
    """

    def __init__(self, spec: mujoco.MjSpec, version: str, notes: Notes) -> None:
        self._spec, self._notes = spec, notes
        self._before_1_2 = version in ("1.0", "1.1")
        self.soft_limits: dict[str, list[float]] = {}

    def store_rates(self, joint: Element, names: Sequence[str]) -> None:
        """Gives the MuJoCo joints `names` the velocity, acceleration and jerk limits of `joint`."""
        limit = child(joint, "limit")
        for kind, keys in metadata.RATE_LIMITS.items():
            stated = []
            for key in keys:
                value = number(limit, key, "0", finite=False)
                if value < 0:
                    self._note(joint, f"the {key} limit is negative, so its magnitude is used")
                if value and key != "velocity" and self._before_1_2:
                    needs = 'ROS needs <robot version="1.2"> for it'
                    self._note(joint, f"the {key} limit is read here, but {needs}")
                if 0 < abs(value) < inf:  # Zero means not stated.
                    stated.append(abs(value))
            for name in names if stated else ():
                self._spec.add_numeric(name=f"{kind}_limit/{name}", data=[min(stated)], size=1)

    def position_range(self, joint: Element) -> tuple[float, float] | None:
        """Returns the hard range of a revolute or prismatic joint, or None if it is unbounded."""
        limit = joint.find("limit")
        if limit is None:
            raise ModelError(f"a {joint.get('type')} joint needs a <limit>")
        lower, upper = (number(limit, end, "0", finite=False) for end in ("lower", "upper"))
        if lower > upper:
            raise ModelError(f"the lower limit {lower:g} is above the upper limit {upper:g}")
        if not (limit.get("lower") or limit.get("upper")) and joint.find("mimic") is None:
            self._note(joint, "<limit> has no 'lower' and 'upper', so the joint is locked at 0")
        lower, upper = max(lower, -_UNBOUNDED), min(upper, _UNBOUNDED)
        if (safety := joint.find("safety_controller")) is not None and lower < upper:
            self._read_soft_range(joint, safety, lower, upper)
        return None if upper - lower >= 2 * _UNBOUNDED else (lower, upper)

    def _read_soft_range(self, joint: Element, safety: Element, lower: float, upper: float) -> None:
        """Records the soft range if it is narrower. Before URDF 1.2, a missing end is 0."""

        def within_hard_range(*defaults: str) -> list[float]:
            ends = [number(safety, *end, finite=False) for end in zip(_SOFT_ENDS, defaults)]
            return [max(lower, ends[0]), min(upper, ends[1])]

        soft = within_hard_range("-inf", "inf")
        in_moveit = within_hard_range("0", "0") if self._before_1_2 else soft
        if in_moveit[0] >= in_moveit[1]:
            self._note(joint, "MoveIt would lock the joint; check its <safety_controller>")
        elif in_moveit != soft:
            self._note(joint, "<safety_controller> lacks a soft limit, which is 0, as in MoveIt")
            soft = in_moveit
        if soft[0] < soft[1] and soft != [lower, upper]:
            self.soft_limits[joint.attrib["name"]] = soft

    def _note(self, joint: Element, remark: str) -> None:
        self._notes.add(joint.attrib["name"], remark)
